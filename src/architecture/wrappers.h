/* What gets into paths when one module is put inside another, and means nothing to the model. */
#pragma once

#include <stdbool.h>

/* What DataParallel, torch.compile, PEFT, FSDP and checkpointing put anywhere in a path. Each has
 * its dot. Ends with NULL. */
extern const char *const wrapper_prefixes[];

/* True for what a model with a head puts before the paths of the same model without one. */
bool wrapper_is_base_model(const char *prefix);

/* True for the label of a module that may stand above a model's encoders and decoders. */
bool wrapper_holds_model(const char *label);
