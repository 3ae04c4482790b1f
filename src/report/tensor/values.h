/* A tensor's values as text and JSON. */
#pragma once

#include "lines/line.h"
#include "model/select.h"
#include "tensor/printer.h"

/* A line from the printer, with its punctuation quiet and NaN and infinities loud. */
void values_style(Line *line, const char *printed);

/* "Tensor[[2, 3], f32, cuda:0]" */
void values_footer(Line *line, const Selection *selection);

/* "Tensor[1.5, 2, 3; f32]" for under ten values on one axis, else "Tensor[dims 64, 8; f32]". */
bool values_brief(Line *line, const Selection *selection, Error *error);

/* The object of a readable selection: what says which it is, and at the end, its step. */
void values_begin_json(JsonWriter *writer, const Selection *selection);
void values_end_json(JsonWriter *writer, const Selection *selection);

/* Writes "values": each with every digit, in nested lists. */
bool values_to_json(JsonWriter *writer, const Array *array, Error *error);
