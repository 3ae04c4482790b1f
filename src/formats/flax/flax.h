/* What flax.serialization writes: a tree of msgpack maps, with arrays and plain values as leaves.
 */
#pragma once

#include "formats/format.h"

extern const Format format_flax;
