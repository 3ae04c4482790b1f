/* The order of a forward pass, guessed from names, for sources that have no order of their own. */
#pragma once

#include "model/model.h"

/* These two are for Guesses. */
void order_modules(Model *model);
int order_compare_tensors(const char *label, const char *other);

/* For `--sort name`: a module's weight, and then its other tensors by their labels. */
int order_compare_names(const char *label, const char *other);
