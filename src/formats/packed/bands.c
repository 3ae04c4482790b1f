#include "formats/packed/bands.h"

enum { MOST_IDLE = 16 }; /* past this many, a new thread takes the band of another */

struct Bands {
    pthread_mutex_t lock;
    Band *first;
};

static void bands_free(void *object) {
    Bands *bands = object;
    for (Band *band = bands->first, *next; band; band = next) {
        next = band->next;
        free(band->values);
        free(band);
    }
    pthread_mutex_destroy(&bands->lock);
}

Bands *bands_new(Arena *arena) {
    Bands *bands = arena_new(arena, Bands);
    pthread_mutex_init(&bands->lock, NULL);
    arena_defer(arena, bands_free, bands);
    return bands;
}

static Band *choose(Bands *bands, const void *weight, int64_t number) {
    Band *own = NULL;
    Band *other = NULL;
    int idle = 0;
    for (Band *band = bands->first; band; band = band->next) {
        if (band->taken)
            continue;
        if (band->weight == weight && band->number == number)
            return band;
        *(pthread_equal(band->taker, pthread_self()) ? &own : &other) = band;
        idle++;
    }
    if (own || idle > MOST_IDLE)
        return own ? own : other;
    Band *band = mem_new(Band);
    band->next = bands->first;
    return bands->first = band;
}

Band *bands_take(Bands *bands, const void *weight, int64_t number) {
    pthread_mutex_lock(&bands->lock);
    Band *band = choose(bands, weight, number);
    band->taken = true;
    if (band->weight != weight || band->number != number)
        band->taker = pthread_self();
    pthread_mutex_unlock(&bands->lock);
    return band;
}

void bands_give_back(Bands *bands, Band *band) {
    pthread_mutex_lock(&bands->lock);
    band->taken = false;
    pthread_mutex_unlock(&bands->lock);
}
