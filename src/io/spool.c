#include "io/spool.h"

#include "base/limits.h"
#include "base/platform.h"

#include <unistd.h>

enum {
    SPENT_BYTES = 16 << 20,
    OVERHEAD = 512, /* about what a block and its owner take, besides the data */
    MOST_SLOTS = LIMIT_SPOOL_DISK / SPOOL_BLOCK_BYTES,
};

static int64_t cost_of(const Block *block) {
    return OVERHEAD + (block->data ? block->size : 0);
}

static void leave_queue(Spool *spool, Block *block) {
    BlockQueue *queue = &spool->queues[block->state];
    queue_remove(&queue->blocks, &block->link);
    queue->bytes -= cost_of(block);
}

static void join_queue(Spool *spool, Block *block, BlockState state) {
    BlockQueue *queue = &spool->queues[state];
    block->state = state;
    queue_append(&queue->blocks, &block->link, block);
    queue->bytes += cost_of(block);
}

static void clear(Spool *spool, Block *block) {
    leave_queue(spool, block);
    if (block->state == BLOCK_SPILLED)
        vec_push(&spool->free_slots, block->slot);
    free(block->data);
    *block = (Block){.owner = block->owner};
}

static void drop(Spool *spool, Block *block) {
    clear(spool, block);
    spool->dropped(block);
}

void spool_put(Spool *spool, Block *block, char *data, int size, bool keep) {
    if (block->state != BLOCK_ABSENT)
        clear(spool, block);
    /* Zeros take no room, since they are what inflates to the largest sizes. */
    block->is_zeros = !*data && memcmp(data, data + 1, size - 1) == 0;
    if (block->is_zeros) {
        free(data);
        data = NULL;
    }
    block->data = data;
    block->size = size;
    block->unread = keep ? NONE : size;
    join_queue(spool, block, BLOCK_FRESH);
}

static off_t offset_of(int slot) {
    return (off_t)slot * SPOOL_BLOCK_BYTES;
}

bool spool_read(Spool *spool, Block *block, int offset, void *out, int size) {
    BlockState state = block->state;
    if (state == BLOCK_ABSENT)
        return false;
    if (block->data)
        memcpy(out, block->data + offset, size);
    else if (block->is_zeros)
        memset(out, 0, size);
    else if (pread(spool->descriptor, out, size, offset_of(block->slot) + offset) != size)
        return false;
    if (block->unread > 0)
        block->unread = MAX(block->unread - size, 0);
    leave_queue(spool, block);
    join_queue(spool, block, state == BLOCK_FRESH && !block->unread ? BLOCK_SPENT : state);
    return true;
}

static int take_slot(Spool *spool) {
    if (!spool->has_file) {
        spool->descriptor = platform_temporary_file();
        spool->has_file = spool->descriptor >= 0;
    }
    if (spool->free_slots.count)
        return spool->free_slots.items[--spool->free_slots.count];
    return spool->has_file ? spool->slots++ : NONE;
}

static bool write_block(const Spool *spool, const Block *block, int slot) {
    return block->is_zeros ||
           pwrite(spool->descriptor, block->data, block->size, offset_of(slot)) == block->size;
}

/* Where the disk has no room, the block is dropped, and its owner makes it again. */
static void spill(Spool *spool, Block *block) {
    Block *oldest = queue_first(&spool->queues[BLOCK_SPILLED].blocks);
    bool is_full = spool->slots - spool->free_slots.count >= MOST_SLOTS;
    if (oldest && (!oldest->unread || is_full))
        drop(spool, oldest);
    int slot = take_slot(spool);
    if (slot == NONE || !write_block(spool, block, slot)) {
        if (slot != NONE)
            vec_push(&spool->free_slots, slot);
        drop(spool, block);
        return;
    }
    leave_queue(spool, block);
    free(block->data);
    block->data = NULL;
    block->slot = slot;
    join_queue(spool, block, BLOCK_SPILLED);
}

void spool_trim(Spool *spool) {
    const BlockQueue *spent = &spool->queues[BLOCK_SPENT];
    const BlockQueue *fresh = &spool->queues[BLOCK_FRESH];
    while (spent->bytes > SPENT_BYTES)
        drop(spool, queue_first(&spent->blocks));
    while (fresh->bytes > LIMIT_SPOOL_MEMORY - SPENT_BYTES)
        spill(spool, queue_first(&fresh->blocks));
}

void spool_free(Spool *spool) {
    for (int state = 0; state < BLOCK_STATES; state++)
        for (Block *block; (block = queue_first(&spool->queues[state].blocks));)
            drop(spool, block);
    if (spool->has_file)
        close(spool->descriptor);
    vec_free(&spool->free_slots);
}
