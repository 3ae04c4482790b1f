/* The store of a host's files. It merges near ranges, keeps many requests in flight, and holds what
 * it has fetched within a bound. What is read as headers is also kept on disk, by its version. */
#pragma once

#include "io/remote/host.h"

/* It takes the host, and frees it with the last store that uses it. */
Store *remote_store_new(Arena *arena, Host *host);
