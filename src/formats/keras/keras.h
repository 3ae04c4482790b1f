/* Keras models: .keras, .weights.h5, sharded .weights.json and the older .h5. */
#pragma once

#include "formats/format.h"

extern const Format format_keras;
