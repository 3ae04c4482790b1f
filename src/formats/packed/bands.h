/* Keeps the band of rows that each thread last decoded. GPTQ and AWQ store a weight transposed,
 * so one row costs nearly as many reads as hundreds do, and readers go on to the next rows. */
#pragma once

#include "base/arena.h"

#include <pthread.h>

typedef struct Bands Bands;

typedef struct Band {
    const void *weight; /* NULL when `values` hold nothing */
    int64_t number;
    float *values; /* from malloc; whoever has the band may resize it */

    bool taken;
    pthread_t taker;
    struct Band *next;
} Band;

Bands *bands_new(Arena *arena);

/* A band for this thread alone, until it gives it back: the one asked for if that is at hand. */
Band *bands_take(Bands *bands, const void *weight, int64_t number);
void bands_give_back(Bands *bands, Band *band);
