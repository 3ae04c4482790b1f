/* What there is to know about values that were printed. It goes to standard error, so that
 * standard output holds the values alone. */
#pragma once

#include "model/model.h"

/* The step of a live process that it was read at, and its note. */
void tell_provenance(const Tensor *tensor);

/* The first of the model's doubts, in full. */
void tell_doubts(const Model *model);

/* The steps that any of the model's values were read at. */
void tell_steps(const Model *model);

/* True for a doubt other than that a run's other checkpoints are left out. */
bool has_doubts_of_its_own(const Model *model);
