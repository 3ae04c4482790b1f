/* The classes of modules, from a Hugging Face config. */
#pragma once

#include "model/model.h"

/* Names the part's root, and the towers that the config has sections for, unless they have a type
 * already. A name that is made from `model_type` is marked as a guess. */
void classes_from_config(Model *model, const ModelPart *part, const cJSON *config);
