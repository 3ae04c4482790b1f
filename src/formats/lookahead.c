#include "formats/lookahead.h"

#include "io/file.h"

#include <stdatomic.h>
#include <uv.h>

enum { SLOTS = 3, LENGTH_BYTES = 8, LARGEST_HEADER = 4 << 20 }; /* larger ones are not held twice */

typedef struct {
    Arena arena;
    ParsedHeader header;
} Slot;

struct Lookahead {
    const char *const *paths;
    int count, taken;
    Slot slots[SLOTS];
    uv_sem_t vacant, filled;
    uv_thread_t thread;
    bool running;
    atomic_bool stopping;
};

static void parse(Slot *slot, const char *path) {
    Arena files = {0};
    Error ignored;
    char head[LENGTH_BYTES + 1];
    arena_free(&slot->arena);
    slot->header = (ParsedHeader){0};
    Bytes *bytes = file_open(file_pool_new(&files), path, &ignored);
    if (bytes && bytes_read(bytes, 0, head, sizeof head, &ignored) && head[LENGTH_BYTES] == '{' &&
        load_le(head, LENGTH_BYTES) <= LARGEST_HEADER) {
        slot->header.length = (int64_t)load_le(head, LENGTH_BYTES);
        slot->header.json =
            json_read(&slot->arena, bytes, LENGTH_BYTES, slot->header.length, &ignored);
    }
    arena_free(&files);
}

static void work(void *data) {
    Lookahead *lookahead = data;
    for (int i = 0; i < lookahead->count; i++) {
        uv_sem_wait(&lookahead->vacant);
        if (lookahead->stopping)
            return;
        parse(&lookahead->slots[i % SLOTS], lookahead->paths[i]);
        uv_sem_post(&lookahead->filled);
    }
}

Lookahead *lookahead_start(const char *const *paths, int count) {
    Lookahead *lookahead = mem_new(Lookahead);
    lookahead->paths = paths;
    lookahead->count = count;
    uv_sem_init(&lookahead->vacant, SLOTS);
    uv_sem_init(&lookahead->filled, 0);
    lookahead->running =
        count > SLOTS && uv_thread_create(&lookahead->thread, work, lookahead) == 0;
    return lookahead;
}

ParsedHeader lookahead_next(Lookahead *lookahead) {
    if (!lookahead->running)
        return (ParsedHeader){0};
    if (lookahead->taken)
        uv_sem_post(&lookahead->vacant);
    uv_sem_wait(&lookahead->filled);
    return lookahead->slots[lookahead->taken++ % SLOTS].header;
}

void lookahead_stop(Lookahead *lookahead) {
    lookahead->stopping = true;
    uv_sem_post(&lookahead->vacant);
    if (lookahead->running)
        uv_thread_join(&lookahead->thread);
    for (int i = 0; i < SLOTS; i++)
        arena_free(&lookahead->slots[i].arena);
    uv_sem_destroy(&lookahead->vacant);
    uv_sem_destroy(&lookahead->filled);
    free(lookahead);
}
