/* The items of a slice that name what they take, wherever its axis is: head=3, k=3, expert=11 and
 * " Paris". */
#pragma once

#include "tensor/meaning.h"

typedef struct {
    int axis; /* NONE if it takes all of the array, as an expert does of its own weight */
    Range runs[MOST_PROJECTIONS];
    int run_count;
    bool drops_axis; /* as an index does */
} Named;

bool named_is_item(const char *item);

/* Fails with ERROR_MISSING if the array has no axis of that kind. `meanings` may be NULL. */
bool named_parse(const Array *array, const Meanings *meanings, const char *item, Named *named,
                 Error *error);

/* As strcspn, but it passes over what is in quotes. */
size_t named_span(const char *text, const char *stops);
