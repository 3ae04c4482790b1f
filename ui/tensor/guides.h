/* The rules between heads, and the names of heads and tokens, along the two sides of a plane. */
#pragma once

#include "analysis/values/plane.h"
#include "lines/line.h"
#include "tensor/meaning.h"

typedef struct {
    const Meanings *meanings;
    int axes[2];       /* whose indices are named, down and across; or NONE */
    int name_width;    /* of the names of rows, with a space after them; 0 without any */
    int64_t head_size; /* the smallest, or 0 where neither side has heads */
} Guides;

/* `width` is that of the view. The rows of a folded axis are named by their first index. */
Guides guides_of(const Meanings *meanings, Axes axes, int width);

/* NULL unless that side runs through heads. */
const Meaning *guides_heads(const Guides *guides, int direction);

/* Adds the name of an index in at most `width` columns. */
void guides_add_name(Line *line, Style style, const Guides *guides, int direction, int64_t index,
                     int width);
