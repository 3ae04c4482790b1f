/* Mutations that keep an input well-formed, and so get past its parser's first checks. Each
 * changes `input` in one place, and may leave it as it is. */
#pragma once

#include "base/text.h"

/* Gives a number another value, or a quoted string that of another in the input. */
void mutate_text(Text *input, unsigned *seed);

/* Changes, copies or drops a field of a protobuf message, at any depth. */
void mutate_protobuf(Text *input, unsigned *seed);

/* Of libFuzzer. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
