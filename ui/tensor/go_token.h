/* Moves the cursor of a grid or a heatmap to a token. */
#pragma once

#include "ui/tensor/plane_view.h"

/* True if what was typed after / means a token, and no index. */
bool go_token_is_meant(const PlaneView *view, const char *text);

/* The text is a token in quotes, or else just its bytes. If the tokenizer has to be read first, a
 * job does that, and tells of a failure itself. */
bool go_token(PlaneView *view, const char *text, Error *error);
