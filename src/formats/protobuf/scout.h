/* Hopping over thousands of large fields takes a short read for each. A scout makes those reads on
 * a thread of its own, ahead of the reader, which then finds them in memory. It changes no result:
 * what the scout has not read, or failed to, the reader reads for itself. */
#pragma once

#include "base/progress.h"
#include "formats/protobuf/wire.h"

typedef struct Scout Scout;

/* Goes through what is left of a message, and through the fields of those in it that have `tag`.
 * NULL if there is no thread for it. */
Scout *scout_start(Wire *wire, Span rest, uint32_t tag, Progress *progress);

/* Takes NULL. */
void scout_stop(Scout *scout);
