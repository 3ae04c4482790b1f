#include "io/remote/traffic.h"

#include "base/number.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define REFUSAL "this would download more than the limit"

static atomic_bool is_possible;
static _Atomic int64_t total;
static _Atomic int64_t limit = INT64_MAX;

static pthread_mutex_t delay_lock = PTHREAD_MUTEX_INITIALIZER;
static char delay[128];

void traffic_make_possible(void) {
    is_possible = true;
}

bool traffic_is_possible(void) {
    return is_possible;
}

void traffic_add(int64_t bytes) {
    total += bytes;
}

int64_t traffic_total(void) {
    return total;
}

void traffic_set_limit(int64_t bytes) {
    limit = bytes;
}

int64_t traffic_limit(void) {
    return limit;
}

bool traffic_allows(int64_t bytes, Error *error) {
    return capped_add(total, bytes) <= limit ||
           fail(error, REFUSAL " of %s; raise it with --max-download", number_bytes(limit).text);
}

bool traffic_is_refusal(const char *message) {
    return strstr(message, REFUSAL);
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
