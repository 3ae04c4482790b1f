/* Finds what is packed in a way that no scheme knows: by types, shapes, neighbours and settings. */
#pragma once

#include "formats/packed/settings.h"

/* Marks those tensors as not decoded, and doubts a decoded weight that has a scale left over.
 * `settings` are of each module. */
void evidence_mark(Model *model, const Settings **settings, Arena *scratch);
