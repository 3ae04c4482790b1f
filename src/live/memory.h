/* What a process has said that it holds on each device. A document that was dumped has it too. */
#pragma once

#include "model/model.h"

/* In bytes, and NONE for what it did not say. */
typedef struct {
    const char *device;
    int64_t weights; /* of parameters, if this rank has only shards of them */
    int64_t gradients, optimizer;
    int64_t peak; /* as measured: of tensors on an accelerator, of the whole process on the host */
} LiveMemory;

typedef VEC(LiveMemory) LiveMemories;

/* The names belong to the model. */
void live_memory_read(const Model *model, LiveMemories *memories);
