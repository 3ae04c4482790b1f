#include "io/remote/cache.h"

#include "io/remote/piece.h"
#include "io/remote/remote.h"
#include "io/remote/traffic.h"

enum {
    /* Unread bytes that may be held or on their way. What has just been read needs room too. */
    AHEAD_BYTES = LIMIT_REMOTE_MEMORY * 3 / 8,
    /* What follows a piece is sent with it even when others have taken up that room. */
    NEAR_BYTES = 2 * REMOTE_PIECE_BYTES,
    /* Reads that run on without hints fetch this many times more with each miss. */
    MISS_GROWTH = 4,
    LONGEST_MISS = 8 << 20,
    MOST_HINTED = 1 << 16,
};

void cache_init(Cache *cache, Pool *pool, Host *host) {
    *cache = (Cache){.pool = pool, .host = host};
}

/* The first piece that ends after `offset`, or NULL. */
static Piece *piece_from(const CachedFile *file, int64_t offset) {
    int at = piece_search(file, offset);
    return at < file->pieces.count ? file->pieces.items[at] : NULL;
}

/* True for a hint that `work` would not come to: another's, or one that reading has gone past. */
static bool is_astray(const Piece *piece, uint64_t work) {
    return piece->task.work != work || piece->place < piece->file->cache->read_place;
}

static bool may_join(const Piece *piece, uint64_t work) {
    return piece->task.state == TASK_IDLE && !piece->task.users && !is_astray(piece, work);
}

/* Makes one of the pieces at `at` and after it, if they are near. It takes the earlier place. */
static void join(CachedFile *file, int at, uint64_t work) {
    if (at < 0 || at + 1 >= file->pieces.count)
        return;
    Piece *left = file->pieces.items[at];
    Piece *right = file->pieces.items[at + 1];
    int64_t offset = left->offset;
    int64_t size = piece_end(right) - offset;
    int64_t gap = right->offset - piece_end(left);
    if (!may_join(left, work) || !may_join(right, work) || size > REMOTE_PIECE_BYTES ||
        gap > REMOTE_MERGED_GAP)
        return;
    file->cache->next_place += gap;
    Piece *kept = left->place < right->place ? left : right;
    piece_drop(kept == left ? right : left);
    kept->offset = offset;
    kept->size = size;
}

static void add_piece(CachedFile *file, int64_t offset, int64_t size, uint64_t work) {
    piece_new(file, offset, size, work);
    int at = piece_search(file, offset);
    join(file, at, work);
    join(file, at - 1, work);
}

static void want_again(Piece *piece, uint64_t work) {
    if (piece->task.state != TASK_IDLE) {
        piece->task.work = work;
        piece_touch(piece);
    } else if (is_astray(piece, work)) {
        piece_hint_again(piece, work);
    }
}

/* False if there are too many hints, and the oldest may still be read. */
static bool has_room_for_hint(Cache *cache, uint64_t work) {
    if (cache->hinted_count < MOST_HINTED)
        return true;
    Piece *oldest = queue_first(&cache->hinted);
    if (oldest->task.users || !is_astray(oldest, work))
        return false;
    piece_drop(oldest);
    return true;
}

void cached_hint(CachedFile *file, int64_t offset, int64_t size, uint64_t work) {
    int64_t end = offset + size;
    while (offset < end && has_room_for_hint(file->cache, work)) {
        Piece *next = piece_from(file, offset);
        if (!next || next->offset > offset) {
            int64_t gap = MIN(end, next ? next->offset : end) - offset;
            add_piece(file, offset, MIN(gap, REMOTE_PIECE_BYTES), work);
            offset += MIN(gap, REMOTE_PIECE_BYTES);
        } else if (next->task.failure && next->task.work != work) {
            piece_drop(next);
        } else {
            want_again(next, work);
            offset = piece_end(next);
        }
    }
}

static bool is_affordable(const Cache *cache, int64_t size) {
    return traffic_total() + cache->coming_bytes + size <= traffic_limit();
}

/* While the link is busy, a short last hint waits for those that will join it. */
static bool may_go_ahead(const Cache *cache, const Piece *piece) {
    bool may_grow = !queue_next(&piece->link) && piece->size < REMOTE_PIECE_BYTES / 2;
    if (may_grow && cache->unread_bytes >= NEAR_BYTES)
        return false;
    return cache->unread_bytes + piece_weight(piece) <= AHEAD_BYTES;
}

/* Those placed before `near` go whether there is room or not. */
static void send_hints(Cache *cache, uint64_t work, int64_t near) {
    cache->has_new_hints = false;
    for (Piece *piece = queue_first(&cache->hinted), *next; piece; piece = next) {
        next = queue_next(&piece->link);
        if (is_astray(piece, work))
            continue;
        if (piece->place >= near && !may_go_ahead(cache, piece))
            return;
        if (!is_affordable(cache, piece->size))
            return;
        piece_send(piece);
    }
}

void cache_send(Cache *cache, uint64_t work) {
    if (cache->has_new_hints)
        send_hints(cache, work, 0);
}

void cache_abandon(Cache *cache, uint64_t work) {
    for (Piece *piece = queue_first(&cache->hinted), *next; piece; piece = next) {
        next = queue_next(&piece->link);
        if (piece->task.work == work && !piece->task.users)
            piece_drop(piece);
    }
    pool_abandon(cache->pool, work);
    for (Piece *piece = queue_first(&cache->held); piece; piece = queue_next(&piece->link))
        if (piece->task.work == work)
            piece_mark_read(piece);
}

/* Hints what a read lacks from `offset` on, and more if that is short: up to a block, or to the
 * next piece. The block grows while one miss follows on another. */
static void add_miss(CachedFile *file, int64_t offset, int64_t end) {
    int64_t skipped = offset - file->miss_end;
    bool runs_on = file->miss_size && skipped >= 0 && skipped <= REMOTE_MERGED_GAP;
    int64_t block = runs_on ? MIN(file->miss_size * MISS_GROWTH, LONGEST_MISS) : REMOTE_MISS_BYTES;
    const Piece *next = piece_from(file, offset);
    int64_t gap = (next ? next->offset : file->found.entry.size) - offset;
    int64_t size = MIN(block, gap);
    if (size < end - offset || !is_affordable(file->cache, size))
        size = end - offset;
    file->miss_end = offset + size;
    file->miss_size = block;
    /* The first piece is added however many hints there are. */
    add_piece(file, offset, MIN(MIN(size, gap), REMOTE_PIECE_BYTES), progress_work());
    cached_hint(file, offset, size, progress_work());
}

static void cover(CachedFile *file, int64_t offset, int64_t end) {
    while (offset < end) {
        const Piece *piece = piece_from(file, offset);
        if (!piece || piece->offset > offset) {
            add_miss(file, offset, end);
            return;
        }
        offset = piece_end(piece);
    }
}

/* What is on its way is in the total in part, so only a quiet link says what is left to spend. */
static bool send_now(Piece *piece, Error *error) {
    Cache *cache = piece->file->cache;
    while (piece->task.state == TASK_IDLE && cache->coming_bytes &&
           !is_affordable(cache, piece->size))
        if (!pool_pause(cache->pool, error))
            return false;
    if (piece->task.state != TASK_IDLE)
        return true;
    if (!traffic_allows(piece->size, error))
        return false;
    piece_send(piece);
    return true;
}

/* Beginning a piece makes room for the hints that came after it. */
static bool await(Piece *piece, Error *error) {
    Cache *cache = piece->file->cache;
    if (!send_now(piece, error))
        return false;
    cache_send(cache, progress_work());
    if (piece->is_unread) {
        piece_mark_read(piece);
        cache->read_place = piece->place;
        send_hints(cache, piece->task.work, piece->place + piece_weight(piece) + NEAR_BYTES);
    }
    return pool_wait(cache->pool, &piece->task, error);
}

static void copy_out(Piece *piece, int64_t offset, int64_t size, char *out) {
    uv_mutex_t *lock = &piece->file->cache->pool->lock;
    piece_touch(piece);
    uv_mutex_unlock(lock);
    memcpy(out, piece->data + (offset - piece->offset), size);
    uv_mutex_lock(lock);
}

/* How many bytes it gave: 0 if the piece is to be fetched again, and NONE on failure. */
static int64_t read_piece(Piece *piece, int64_t offset, int64_t end, char *out, Error *error) {
    Task *task = &piece->task;
    int64_t size = MIN(end, piece_end(piece)) - offset;
    task->users++;
    if (!await(piece, error)) {
        size = NONE;
    } else if (task_is_void(task)) {
        size = 0;
    } else if (task->failure) {
        *error = *task->failure;
        size = NONE;
    } else {
        copy_out(piece, offset, size, out);
    }
    task->users--;
    if (task->failure || (task->state == TASK_IDLE && !task->users))
        piece_drop(piece);
    return size;
}

bool cached_read(CachedFile *file, int64_t offset, int64_t size, char *out, Error *error) {
    int64_t end = offset + size;
    for (int64_t at = offset; at < end;) {
        if (!progress_check(error))
            return false;
        cover(file, at, end);
        int64_t got = read_piece(piece_from(file, at), at, end, out + (at - offset), error);
        if (got == NONE)
            return false;
        at += got;
    }
    return true;
}

/* The heads of all shards come at once, and the last would push out the first before they are read.
 * What is hinted of one that is not taken is fetched again, in its turn. */
void cached_offer_head(CachedFile *file, const char *head, int64_t size) {
    if (file->cache->head_bytes + size > AHEAD_BYTES)
        return;
    file->cache->head_bytes += size + PIECE_OVERHEAD;
    Piece *piece = piece_new(file, 0, size, 0);
    piece_hold(piece);
    memcpy(piece->data, head, size);
    piece->task.state = TASK_DONE;
    file->miss_end = size;
    file->miss_size = REMOTE_MISS_BYTES;
}

void cached_free(CachedFile *file) {
    for (int i = 0; i < file->pieces.count; i++)
        piece_free(file->pieces.items[i]);
    vec_free(&file->pieces);
}
