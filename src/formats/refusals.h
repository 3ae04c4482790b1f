/* What a file is, when it is nothing that can be opened. */
#pragma once

#include "formats/format.h"

/* Names the thing and the next step in `error`. False if it is not known. */
bool refusal_explain(const Load *load, Error *error);
