/* Deals things out to devices in order, so that the fullest is as empty as it can be. */
#pragma once

#include "base/memory.h"

typedef struct {
    double held;    /* bytes that add up on a device */
    double passing; /* bytes of which it needs only the most */
} Burden;

/* Sets `placed` to the device of each burden. `rooms` are in bytes. */
void balance(const Burden *burdens, int count, const int64_t *rooms, int device_count, int *placed);
