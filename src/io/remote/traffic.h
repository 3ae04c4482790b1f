/* What this process has downloaded, and what it may. Any thread may call these. */
#pragma once

#include "base/error.h"

/* A remote store says that it exists. Until one does, nobody need work out what would be fetched.
 */
void traffic_make_possible(void);
bool traffic_is_possible(void);

/* Bytes of bodies, as they arrive. */
void traffic_add(int64_t bytes);
int64_t traffic_total(void);

/* There is no limit until one is set. */
void traffic_set_limit(int64_t bytes);
int64_t traffic_limit(void);

/* Fails if this many more bytes would pass the limit. */
bool traffic_allows(int64_t bytes, Error *error);

/* Whether a message tells of that failure, for work that keeps only the texts of its errors. */
bool traffic_is_refusal(const char *message);

/* Why requests are waiting, as in "rate-limited: trying again in 8 s", for whoever shows progress.
 * Setting NULL clears it. Getting copies it, and is false if there is none. */
void traffic_set_delay(const char *why);
bool traffic_delay(char *why, size_t size);
