#include "formats/packed/fetch.h"

#include <pthread.h>

/* It has no more fetches than there were ever threads reading at once. */
struct FetchPool {
    pthread_mutex_t lock;
    Fetch *idle; /* the latest first */
};

static void free_pool(void *object) {
    FetchPool *pool = object;
    for (Fetch *fetch = pool->idle, *next; fetch; fetch = next) {
        next = fetch->next;
        fetch_free(fetch);
        free(fetch);
    }
    pthread_mutex_destroy(&pool->lock);
}

FetchPool *fetch_pool_new(Arena *arena) {
    FetchPool *pool = arena_new(arena, FetchPool);
    pthread_mutex_init(&pool->lock, NULL);
    arena_defer(arena, free_pool, pool);
    return pool;
}

Fetch *fetch_pool_take(FetchPool *pool, const void *weight) {
    pthread_mutex_lock(&pool->lock);
    Fetch **link = &pool->idle;
    while (*link && (*link)->weight != weight && (*link)->next)
        link = &(*link)->next;
    Fetch *fetch = *link;
    if (fetch)
        *link = fetch->next;
    pthread_mutex_unlock(&pool->lock);
    return fetch ? fetch : mem_new(Fetch);
}

void fetch_pool_give_back(FetchPool *pool, Fetch *fetch) {
    pthread_mutex_lock(&pool->lock);
    fetch->next = pool->idle;
    pool->idle = fetch;
    pthread_mutex_unlock(&pool->lock);
}
