/* What a convolutional network is made of, as a section and as JSON. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "lines/page.h"

/* Nothing, and null, for any other model. */
void convolutions_add_section(Page *page, const Blueprint *blueprint);
cJSON *convolutions_to_json(const Blueprint *blueprint);
