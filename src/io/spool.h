/* Blocks of bytes that were costly to make, kept within a bound: the latest in memory, and older
 * ones in an unnamed temporary file. A block that has been read whole is unlikely to be wanted
 * again, so it is soon dropped, and one pass over any amount writes nothing to disk.
 * All zeros is an empty spool. For one thread at a time. */
#pragma once

#include "base/memory.h"
#include "base/queue.h"

enum { SPOOL_BLOCK_BYTES = 256 << 10 };

typedef enum {
    BLOCK_ABSENT,
    BLOCK_FRESH,
    BLOCK_SPENT, /* as many bytes have been read as it has */
    BLOCK_SPILLED,
    BLOCK_STATES,
} BlockState;

/* Its owner gives it its memory, which starts as zeros and must not move. */
typedef struct Block {
    QueueLink link;
    void *owner;
    char *data; /* NULL once it is spilled, and for zeros */
    bool is_zeros;
    int size, unread;
    int slot; /* in the file */
    BlockState state;
} Block;

typedef struct {
    Queue blocks; /* the oldest first */
    int64_t bytes;
} BlockQueue;

typedef struct {
    /* Is told of each block that the spool drops to keep its bound, and may free it. */
    void (*dropped)(Block *block);

    BlockQueue queues[BLOCK_STATES];
    bool has_file;
    int descriptor, slots;
    IntVec free_slots;
} Spool;

/* Takes `data`, which is on the heap. A block that is there already is replaced. With `keep`, it is
 * never taken for spent. */
void spool_put(Spool *spool, Block *block, char *data, int size, bool keep);

/* False if the block is absent, or the file cannot be read. */
bool spool_read(Spool *spool, Block *block, int offset, void *out, int size);

/* Drops or spills the oldest blocks, until the rest are within the bounds. */
void spool_trim(Spool *spool);

/* Drops all of its blocks. */
void spool_free(Spool *spool);
