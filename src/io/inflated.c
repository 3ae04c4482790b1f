#include "io/inflated.h"

#include "base/hash.h"
#include "base/limits.h"
#include "base/progress.h"
#include "io/inflate.h"
#include "io/spool.h"

#include <uv.h>

enum {
    LARGEST_WHOLE = 4 << 20, /* a larger range is a stream, where its filters allow */
    HUGE_WHOLE = 16 << 20,   /* threads take turns at those, or their memory would add up */
    BUCKETS = 1 << 16,
    INPUT_AHEAD = 512 << 10,     /* that an inflater may read beyond its share of the input */
    WAIT_NANOSECONDS = 50000000, /* between looks at whether the work is cancelled */
    /* Two passes are usual, as for a histogram. A stream that is started more often is read in some
       other order, and all of it is then kept. */
    USUAL_STARTS = 2,
};

typedef struct Entry {
    Bytes plain;
    Inflations *all;
    struct Entry *next; /* in its bucket */
    Filtered filtered;
    int users;
    bool is_busy; /* a thread is inflating it, without the lock */
    Block *blocks;
    int block_count, present;

    /* Of a stream. */
    Inflater *inflater;
    int next_block;
    int starts, interruptions;
    int64_t memory, last_use; /* of the inflater */
    Compressed compressed;
    _Atomic int64_t hinted; /* of its stored bytes */
} Entry;

struct Inflations {
    uv_mutex_t lock;      /* guards all here, and all that changes in the entries */
    uv_mutex_t huge_turn; /* is taken before `lock` */
    uv_cond_t inflated;
    Spool spool;
    Entry **buckets;
    VEC(Entry *) streams; /* those that have an inflater */
    int64_t stream_memory, uses;
};

bool filtered_is_stream(const Filtered *filtered) {
    const Pipeline *pipeline = &filtered->pipeline;
    return filtered->plain_size > LARGEST_WHOLE && pipeline->count == 1 &&
           (pipeline->filters[0] == FILTER_ZSTD || pipeline->filters[0] == FILTER_DEFLATE);
}

static bool are_same(const Filtered *a, const Filtered *b) {
    return a->bytes == b->bytes && a->offset == b->offset && a->size == b->size &&
           a->plain_size == b->plain_size && a->pipeline.count == b->pipeline.count &&
           a->pipeline.shuffled_size == b->pipeline.shuffled_size &&
           !memcmp(a->pipeline.filters, b->pipeline.filters, a->pipeline.count * sizeof(Filter));
}

/* Where its entry is linked, or would be. */
static Entry **find_link(Inflations *all, const Filtered *filtered) {
    uint64_t hash = hash_int(hash_int(hash_seed(), (uintptr_t)filtered->bytes), filtered->offset);
    Entry **link = &all->buckets[hash_int(hash, filtered->size) % BUCKETS];
    while (*link && !are_same(&(*link)->filtered, filtered))
        link = &(*link)->next;
    return link;
}

/* A stream's entry stays, since needs point to it. */
static void free_if_unused(Entry *entry) {
    if (entry->users || entry->present)
        return;
    free(entry->blocks);
    entry->blocks = NULL;
    if (filtered_is_stream(&entry->filtered))
        return;
    *find_link(entry->all, &entry->filtered) = entry->next;
    free(entry);
}

static void note_dropped(Block *block) {
    Entry *entry = block->owner;
    entry->present--;
    entry->compressed.inflated = 0;
    free_if_unused(entry);
}

static int size_of_block(const Entry *entry, int index) {
    return (int)MIN(entry->plain.size - (int64_t)index * SPOOL_BLOCK_BYTES, SPOOL_BLOCK_BYTES);
}

static void put_block(Entry *entry, int index, char *data) {
    if (!entry->blocks)
        entry->blocks = mem_array(Block, entry->block_count);
    Block *block = &entry->blocks[index];
    int size = size_of_block(entry, index);
    if (block->state == BLOCK_ABSENT)
        entry->present++;
    block->owner = entry;
    spool_put(&entry->all->spool, block, data, size, entry->starts > USUAL_STARTS);
    if (entry->compressed.inflated == (int64_t)index * SPOOL_BLOCK_BYTES)
        entry->compressed.inflated += size;
}

/* The functions from here to read_block are called with the lock, and give it up while they work.
 */

/* The wanted block is put last, and those after it just before. If the spool has no room for all,
 * it then keeps those that a sweep reads next. */
static bool inflate_whole(Entry *entry, int wanted, Error *error) {
    const Filtered *filtered = &entry->filtered;
    bool is_huge = filtered->plain_size > HUGE_WHOLE;
    uv_mutex_unlock(&entry->all->lock);
    if (is_huge)
        uv_mutex_lock(&entry->all->huge_turn);
    char *data = pipeline_undo(&filtered->pipeline, filtered->bytes, filtered->offset,
                               filtered->size, filtered->plain_size, error);
    uv_mutex_lock(&entry->all->lock);
    if (is_huge)
        uv_mutex_unlock(&entry->all->huge_turn);
    if (!data)
        return false;
    for (int ahead = entry->block_count - 1; ahead >= 0; ahead--) {
        int i = (wanted + ahead) % entry->block_count;
        int size = size_of_block(entry, i);
        put_block(entry, i,
                  memcpy(mem_resize(NULL, size, 1), data + (size_t)i * SPOOL_BLOCK_BYTES, size));
    }
    entry->compressed.inflated = filtered->plain_size;
    free(data);
    return true;
}

static void close_stream(Entry *entry) {
    Inflations *all = entry->all;
    for (int i = 0; i < all->streams.count; i++)
        if (all->streams.items[i] == entry)
            all->streams.items[i] = all->streams.items[--all->streams.count];
    inflater_free(entry->inflater);
    all->stream_memory -= entry->memory;
    entry->inflater = NULL;
    entry->memory = 0;
    entry->hinted = 0;
}

static void close_old_streams(Inflations *all) {
    while (all->stream_memory > LIMIT_INFLATER_MEMORY) {
        Entry *oldest = NULL;
        for (int i = 0; i < all->streams.count; i++) {
            Entry *entry = all->streams.items[i];
            if (!entry->is_busy && (!oldest || entry->last_use < oldest->last_use))
                oldest = entry;
        }
        if (!oldest)
            return;
        oldest->interruptions++;
        close_stream(oldest);
    }
}

static bool start_stream(Entry *entry, Error *error) {
    const Filtered *filtered = &entry->filtered;
    if (entry->inflater)
        close_stream(entry);
    Codec codec = filtered->pipeline.filters[0] == FILTER_ZSTD ? CODEC_ZSTD : CODEC_DEFLATE;
    entry->inflater = inflater_new(codec, filtered->bytes, filtered->offset, filtered->size, error);
    if (!entry->inflater)
        return false;
    vec_push(&entry->all->streams, entry);
    entry->next_block = 0;
    entry->starts++;
    return true;
}

/* All before the range is inflated too, but only once. */
static void expect_stream(Bytes *plain, int64_t offset, int64_t size) {
    Entry *entry = (Entry *)plain;
    const Filtered *filtered = &entry->filtered;
    double share = (double)(offset + size) / (double)plain->size;
    int64_t wanted = MIN((int64_t)(share * (double)filtered->size) + INPUT_AHEAD, filtered->size);
    int64_t hinted = entry->hinted;
    if (wanted <= hinted || offset + size <= entry->compressed.inflated)
        return;
    entry->hinted = wanted;
    bytes_expect(filtered->bytes, filtered->offset + hinted, wanted - hinted);
}

static bool inflate_next_block(Entry *entry, int wanted, Error *error) {
    Inflations *all = entry->all;
    int size = size_of_block(entry, entry->next_block);
    bool is_last = entry->next_block == entry->block_count - 1;
    uv_mutex_unlock(&all->lock);
    if (entry->plain.is_remote)
        expect_stream(&entry->plain, (int64_t)wanted * SPOOL_BLOCK_BYTES,
                      size_of_block(entry, wanted));
    char *data = mem_resize(NULL, size, 1);
    bool ok = inflater_read(entry->inflater, data, size, error) &&
              (!is_last || inflater_finish(entry->inflater, error));
    int64_t memory = inflater_memory(entry->inflater);
    uv_mutex_lock(&all->lock);
    all->stream_memory += memory - entry->memory;
    entry->memory = memory;
    entry->last_use = ++all->uses;
    if (ok)
        put_block(entry, entry->next_block++, data);
    else
        free(data);
    if (!ok || is_last)
        close_stream(entry);
    close_old_streams(all);
    return ok;
}

/* Where more streams are read side by side than can stay open, each is inflated to its end. */
static bool inflate_stream(Entry *entry, int wanted, Error *error) {
    if ((!entry->inflater || entry->next_block > wanted) && !start_stream(entry, error))
        return false;
    int last = entry->interruptions >= USUAL_STARTS ? entry->block_count - 1 : wanted;
    while (entry->inflater && entry->next_block <= last) {
        spool_trim(&entry->all->spool);
        if (!progress_check(error) || !inflate_next_block(entry, last, error))
            return false;
        uv_cond_broadcast(&entry->all->inflated);
    }
    return true;
}

static bool is_present(const Entry *entry, int index) {
    return entry->blocks && entry->blocks[index].state != BLOCK_ABSENT;
}

static bool make_block(Entry *entry, int index, Error *error) {
    entry->is_busy = true;
    bool ok = filtered_is_stream(&entry->filtered) ? inflate_stream(entry, index, error)
                                                   : inflate_whole(entry, index, error);
    entry->is_busy = false;
    uv_cond_broadcast(&entry->all->inflated);
    if (ok && !is_present(entry, index))
        return fail(error, "there is no room to inflate it into a temporary file; set TMPDIR");
    return ok;
}

static bool read_block(Entry *entry, int index, int offset, void *out, int size, Error *error) {
    Inflations *all = entry->all;
    while (!is_present(entry, index) && entry->is_busy) {
        if (!progress_check(error))
            return false;
        (void)uv_cond_timedwait(&all->inflated, &all->lock, WAIT_NANOSECONDS);
    }
    if (!is_present(entry, index) && !make_block(entry, index, error))
        return false;
    bool ok = spool_read(&all->spool, &entry->blocks[index], offset, out, size);
    spool_trim(&all->spool);
    return ok || fail(error, "its temporary file cannot be read; set TMPDIR");
}

static bool read_plain(Bytes *plain, int64_t offset, void *out, size_t size, Error *error) {
    Entry *entry = (Entry *)plain;
    bool ok = true;
    for (size_t done = 0; ok && done < size;) {
        int64_t at = offset + (int64_t)done;
        int inside = (int)(at % SPOOL_BLOCK_BYTES);
        int part = (int)MIN(size - done, (size_t)(SPOOL_BLOCK_BYTES - inside));
        uv_mutex_lock(&entry->all->lock);
        ok = read_block(entry, (int)(at / SPOOL_BLOCK_BYTES), inside, (char *)out + done, part,
                        error);
        uv_mutex_unlock(&entry->all->lock);
        done += part;
    }
    return ok;
}

static Entry *new_entry(Inflations *all, const Filtered *filtered) {
    const Bytes *stored = filtered->bytes;
    Entry *entry = mem_new(Entry);
    entry->plain = (Bytes){stored->name, filtered->plain_size, read_plain, .expect = expect_stream,
                           .is_remote = stored->is_remote};
    entry->all = all;
    entry->filtered = *filtered;
    entry->block_count = (int)ceil_div(filtered->plain_size, SPOOL_BLOCK_BYTES);
    entry->compressed.size = filtered->plain_size;
    entry->compressed.stored_size = filtered->size;
    entry->plain.within = stored->within ? stored->within : &entry->compressed;
    if (stored->within)
        entry->plain.within_at = capped_add(stored->within_at, filtered->offset);
    return entry;
}

Bytes *inflated_open(Inflations *all, const Filtered *filtered) {
    uv_mutex_lock(&all->lock);
    if (!all->buckets)
        all->buckets = mem_array(Entry *, BUCKETS);
    Entry **link = find_link(all, filtered);
    if (!*link)
        *link = new_entry(all, filtered);
    Entry *entry = *link;
    entry->users++;
    uv_mutex_unlock(&all->lock);
    return &entry->plain;
}

void inflated_close(Bytes *plain) {
    Entry *entry = (Entry *)plain;
    Inflations *all = entry->all;
    uv_mutex_lock(&all->lock);
    entry->users--;
    free_if_unused(entry);
    uv_mutex_unlock(&all->lock);
}

bool inflated_is_at_hand(Bytes *plain) {
    return ((Entry *)plain)->compressed.inflated == plain->size;
}

static void free_inflations(void *data) {
    Inflations *all = data;
    while (all->streams.count)
        close_stream(all->streams.items[0]);
    spool_free(&all->spool);
    for (int i = 0; all->buckets && i < BUCKETS; i++)
        for (Entry *entry = all->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    free(all->buckets);
    vec_free(&all->streams);
    uv_cond_destroy(&all->inflated);
    uv_mutex_destroy(&all->huge_turn);
    uv_mutex_destroy(&all->lock);
}

Inflations *inflations_new(Arena *arena) {
    Inflations *all = arena_new(arena, Inflations);
    all->spool.dropped = note_dropped;
    uv_mutex_init(&all->lock);
    uv_mutex_init(&all->huge_turn);
    uv_cond_init(&all->inflated);
    arena_defer(arena, free_inflations, all);
    return all;
}
