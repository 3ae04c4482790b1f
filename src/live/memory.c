#include "live/memory.h"

enum { MOST_DEVICES_OF_PROCESS = 64 };

static int64_t bytes_of(const Meta *device, const char *key) {
    return MAX(meta_int(device, key, NONE), NONE);
}

void live_memory_read(const Model *model, LiveMemories *memories) {
    const Meta *all = meta_find(meta_find(&model->metadata, "process"), "memory");
    const Meta *device = all && all->kind == META_GROUP ? all->first : NULL;
    for (; device && memories->count < MOST_DEVICES_OF_PROCESS; device = device->next)
        vec_push(memories, {device->key, bytes_of(device, "weights"), bytes_of(device, "gradients"),
                            bytes_of(device, "optimizer"), bytes_of(device, "peak")});
}
