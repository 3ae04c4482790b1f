/* Records a checkpoint's graph, by running its library's model on fake tensors in the user's
 * Python. The agent's side, and what the two say to each other, is in tenscope/pytorch/dry/. */
#pragma once

#include "source/source.h"

/* For a model that is not finished yet. Each part with a config gets a graph, and its modules their
 * classes. `ranks` gets the modules' order, for model_finish_ranked. Stops when this thread's work
 * is cancelled. */
bool record_checkpoint(Model *model, const SourceOptions *options, IntVec *ranks, Error *error);

/* Whether some part has a config, and no graph of its own. */
bool record_is_possible(const Model *model);
