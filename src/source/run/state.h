/* An optimizer's saved state under the names of its parameters, as a live process has it:
 * "layers.0.weight@exp_avg". It is in the checkpoint itself, or in a file beside the weights.
 * architecture/optimizer.h says when a name is certain. */
#pragma once

#include "model/model.h"

/* Sets `find_unlisted`, if the model may have such state and has no other use for it. */
void state_offer(Model *model);

bool state_is_offered(const Model *model);

/* A finished model of just the tensors that the globs name, such as "*@exp_avg". It keeps what it
 * needs alive. It reads headers, and any thread may call it. */
Model *state_select(const Model *model, char *const *globs, int count, Error *error);
