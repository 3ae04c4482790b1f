/* How PyTorch spells values in its pickles. */
#pragma once

#include "formats/pickle/pickle.h"

extern const PickleDialect torch_dialect;
