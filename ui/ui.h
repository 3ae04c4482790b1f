/* The explorer. */
#pragma once

#include "source/source.h"

typedef struct {
    bool browses;          /* there is no source, and the start screen offers some */
    const char *source;    /* NULL to choose among the live processes */
    const char *other;     /* to compare it with, or NULL */
    SourceOptions options; /* its step is that of `other` */
    int64_t step;          /* of `source`, or NONE */
    int64_t max_download;  /* for a view, without asking; NONE for the usual */
} UiStart;

/* Fails, with the reason, unless standard output is a terminal that can hold a screen. */
bool ui_possible(Error *error);

/* Runs until the user quits. Fails if the source cannot be opened. */
bool ui_run(const UiStart *start, Error *error);

/* Prints every key as Markdown tables, for the manual. */
void ui_print_keys(void);
