/* What an adapter alone is, at the top of the overview. Both do nothing for another model. */
#pragma once

#include "lines/page.h"

void adapter_add_section(Page *page, const Model *model, int width);
void adapter_to_json(JsonWriter *writer, const Model *model);
