#include "io/remote/traffic.h"

#include "base/number.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static _Atomic int64_t total;
static _Atomic int64_t limit = INT64_MAX;

static pthread_mutex_t delay_lock = PTHREAD_MUTEX_INITIALIZER;
static char delay[128];

void traffic_add(int64_t bytes) {
    total += bytes;
}

int64_t traffic_total(void) {
    return total;
}

void traffic_set_limit(int64_t bytes) {
    limit = bytes;
}

bool traffic_allows(int64_t bytes, Error *error) {
    int64_t needed = capped_add(total, bytes);
    return needed <= limit ||
           fail(error, "this would download %s, and the limit is %s; raise it with --max-download",
                number_bytes(needed).text, number_bytes(limit).text);
}

void traffic_set_delay(const char *why) {
    pthread_mutex_lock(&delay_lock);
    snprintf(delay, sizeof delay, "%s", why ? why : "");
    pthread_mutex_unlock(&delay_lock);
}

bool traffic_delay(char *why, size_t size) {
    pthread_mutex_lock(&delay_lock);
    snprintf(why, size, "%s", delay);
    pthread_mutex_unlock(&delay_lock);
    return *why != '\0';
}
