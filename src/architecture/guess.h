/* Guesses from names and shapes, for sources that record neither. Each is marked as a guess. */
#pragma once

#include "model/model.h"

/* For model_finish. */
extern const Guesses guesses_from_names;

/* For a loader that needs a kind before that. */
void guess_kind(Tensor *tensor);
