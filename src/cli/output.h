/* Reports on standard output: coloured on a terminal, plain in a pipe. */
#pragma once

#include "lines/outline.h"

/* Call once, before anything is written. */
void output_init(void);

/* Before this process becomes another program, which would inherit an ignored signal. */
void output_hand_over(void);

/* The terminal's width; `otherwise` in a pipe. */
int output_columns(int otherwise);
int output_columns_of(int descriptor, int otherwise);

/* Then none of it reaches the terminal, as what goes through a pipe may. */
bool output_is_file(void);

/* Writes the line and clears it. On a terminal a long one wraps between words. False once output
 * has failed, so that long reports can stop. */
bool output_line(Line *line);
void output_text(Style style, const char *text);

/* The head, every row and the foot. */
void output_outline(Outline *outline);
void output_and_free(Outline *outline);
void output_rows(Outline *outline); /* with the head */
void output_foot(Outline *outline);

/* One line on standard error, safe whatever the text holds. */
void output_message(const char *text);

/* Fails if anything could not be written. */
bool output_finish(Error *error);

/* True when a write has failed because the pipe was closed, as by `head`. That is no error. */
bool output_has_no_reader(void);
