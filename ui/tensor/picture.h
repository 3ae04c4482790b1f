/* Pooled values on the terminal, with their indices above and on the left, and a legend below. */
#pragma once

#include "analysis/values/pool.h"
#include "ui/tensor/guides.h"
#include "ui/term/terminal.h"

typedef struct {
    Pool pool;
    int pixels[2]; /* that a cell takes, down and across */
    Guides guides;
} Picture;

/* The part of the area that is left for the pixels. */
Rect picture_canvas(const Picture *picture, Rect area);

/* `cursor` is a cell, or NULL. */
void picture_draw(const Picture *picture, Rect area, const Spot *cursor);

/* The row-major position of the largest value under a character, or NONE. */
int64_t picture_position_at(const Picture *picture, Rect area, int x, int y);
