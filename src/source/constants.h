/* A graph's rows are made from its constants, as when a GELU is recognised by its 0.5. Whoever
 * draws them must not wait for a server, so these few values can be fetched with the headers. */
#pragma once

#include "model/model.h"

/* For a model that is not finished yet. What cannot be read stays as it was. */
void constants_keep_in_memory(Model *model);
