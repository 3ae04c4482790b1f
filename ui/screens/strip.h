/* The overview of the model, above its tree. */
#pragma once

#include "model/model.h"
#include "ui/term/terminal.h"

/* All zeros is an empty one. */
typedef struct {
    Model *model;
    struct Blueprint *blueprint; /* NULL if nothing is known */
} Strip;

/* With NULL, it frees what it holds. */
void strip_set_model(Strip *strip, const Model *model);

/* How many of these rows it takes. */
int strip_rows(const Strip *strip, int rows);

/* Takes them from the top of the area. */
void strip_draw(const Strip *strip, Rect *area);
