/* What this process has downloaded, and what it may. Any thread may call these. */
#pragma once

#include "base/error.h"

/* Bytes of bodies, as they arrive. */
void traffic_add(int64_t bytes);
int64_t traffic_total(void);

/* There is no limit until one is set. */
void traffic_set_limit(int64_t bytes);

/* Fails, and says how much it would be, if this many more bytes would pass the limit. */
bool traffic_allows(int64_t bytes, Error *error);

/* Why requests are waiting, as in "rate-limited: trying again in 8 s", for whoever shows progress.
 * Setting NULL clears it. Getting copies it, and is false if there is none. */
void traffic_set_delay(const char *why);
bool traffic_delay(char *why, size_t size);
