/* The choice between a source's variants, such as the quantizations in a repository of GGUF files.
 */
#pragma once

#include "ui/app.h"

typedef void VariantChosen(App *app, const char *source, const char *variant);

/* Opens it on top, and takes over `variants`. It stays until `chosen` has led elsewhere. */
void variants_screen_push(App *app, const char *source, SourceVariants *variants,
                          VariantChosen *chosen);
