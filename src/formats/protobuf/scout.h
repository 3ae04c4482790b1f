/* Hopping over thousands of large fields means reading through them, or a read for each. A scout
 * does that on a thread of its own, ahead of the reader, which then finds the fields' starts in
 * memory. It changes no result: what the scout has not read, or failed to, the reader reads for
 * itself. */
#pragma once

#include "base/progress.h"
#include "formats/protobuf/wire.h"

typedef struct Scout Scout;

/* Goes through what is left of a message, and through the fields of those in it that have `tag`.
 * NULL if there is no thread for it, and for a remote source, which has threads of its own. */
Scout *scout_start(Wire *wire, Span rest, uint32_t tag, Progress *progress);

/* Takes NULL. */
void scout_stop(Scout *scout);
