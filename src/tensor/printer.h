/* Lays a tensor out as PyTorch does, one line at a time and in any order, so that the full print
 * of a billion values needs no more memory than a screenful. For one thread at a time. */
#pragma once

#include "base/progress.h"
#include "tensor/array.h"
#include "tensor/notation.h"

typedef struct Printer Printer;

/* The array must outlive the printer. */
Printer *printer_new(const Array *array);
void printer_free(Printer *printer);

/* Must succeed before lines are asked for. It reads every value that will be shown, unless those
 * are the same as before. */
bool printer_prepare(Printer *printer, const PrintOptions *options, Progress *progress,
                     Error *error);

int64_t printer_line_count(const Printer *printer);

/* Appends line `number`, without its newline. */
bool printer_line(Printer *printer, int64_t number, Text *text, Error *error);
