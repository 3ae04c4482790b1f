#include "io/remote/piece.h"

int piece_search(const CachedFile *file, int64_t offset) {
    int low = 0;
    for (int high = file->pieces.count; low < high;) {
        int middle = low + (high - low) / 2;
        if (piece_end(file->pieces.items[middle]) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool fetch(Task *task, Error *error) {
    Piece *piece = (Piece *)task;
    const CachedFile *file = piece->file;
    Host *host = file->cache->host;
    return host->ops->fetch(host, file->path, &file->found, piece->offset, piece->size, piece->data,
                            error);
}

/* A failure stays until its reader comes, who would otherwise go through all the tries again. */
static void arrive(Task *task) {
    Piece *piece = (Piece *)task;
    piece->file->cache->coming_bytes -= piece->size;
    piece_touch(piece);
    if (task->failure)
        piece_mark_read(piece);
    if (task->failure && task->failure->kind == ERROR_CANCELLED)
        piece_drop(piece);
}

static void place_last(Piece *piece) {
    Cache *cache = piece->file->cache;
    piece->place = cache->next_place;
    cache->next_place += piece_weight(piece);
    cache->has_new_hints = true;
    queue_append(&cache->hinted, &piece->link, piece);
}

Piece *piece_new(CachedFile *file, int64_t offset, int64_t size, uint64_t work) {
    static const TaskOps ops = {fetch, arrive};
    Piece *piece = mem_new(Piece);
    *piece = (Piece){{&ops, .work = work}, file, .offset = offset, .size = size};
    int at = piece_search(file, offset);
    vec_push(&file->pieces, piece);
    Piece **items = file->pieces.items;
    memmove(items + at + 1, items + at, (file->pieces.count - 1 - at) * sizeof(Piece *));
    items[at] = piece;
    place_last(piece);
    file->cache->hinted_count++;
    return piece;
}

void piece_hint_again(Piece *piece, uint64_t work) {
    piece->task.work = work;
    queue_remove(&piece->file->cache->hinted, &piece->link);
    place_last(piece);
}

static void make_room(Cache *cache, int64_t bytes) {
    Piece *piece = queue_first(&cache->held);
    while (piece && cache->held_bytes + bytes > LIMIT_REMOTE_MEMORY) {
        Piece *next = queue_next(&piece->link);
        if (piece->task.state == TASK_DONE && !piece->task.users)
            piece_drop(piece);
        piece = next;
    }
}

void piece_hold(Piece *piece) {
    Cache *cache = piece->file->cache;
    make_room(cache, piece_weight(piece));
    piece->data = mem_resize(NULL, piece->size, 1);
    queue_remove(&cache->hinted, &piece->link);
    cache->hinted_count--;
    queue_append(&cache->held, &piece->link, piece);
    cache->held_bytes += piece_weight(piece);
}

void piece_send(Piece *piece) {
    Cache *cache = piece->file->cache;
    piece_hold(piece);
    piece->is_unread = true;
    cache->unread_bytes += piece_weight(piece);
    cache->coming_bytes += piece->size;
    pool_start(cache->pool, &piece->task);
}

void piece_touch(Piece *piece) {
    Queue *held = &piece->file->cache->held;
    queue_remove(held, &piece->link);
    queue_append(held, &piece->link, piece);
}

void piece_mark_read(Piece *piece) {
    if (piece->is_unread)
        piece->file->cache->unread_bytes -= piece_weight(piece);
    piece->is_unread = false;
}

static void take_out(Piece *piece) {
    CachedFile *file = piece->file;
    Cache *cache = file->cache;
    int at = piece_search(file, piece->offset);
    file->pieces.count--;
    Piece **items = file->pieces.items;
    memmove(items + at, items + at + 1, (file->pieces.count - at) * sizeof(Piece *));
    piece_mark_read(piece);
    if (piece->task.state == TASK_IDLE) {
        queue_remove(&cache->hinted, &piece->link);
        cache->hinted_count--;
    } else {
        queue_remove(&cache->held, &piece->link);
        cache->held_bytes -= piece_weight(piece);
    }
    piece->is_dropped = true;
}

void piece_drop(Piece *piece) {
    if (!piece->is_dropped)
        take_out(piece);
    if (!piece->task.users)
        piece_free(piece);
}

void piece_free(Piece *piece) {
    free(piece->task.failure);
    free(piece->data);
    free(piece);
}
