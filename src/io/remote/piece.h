/* One piece's life, for cache.c: it is hinted, sent, held, and at last dropped. */
#pragma once

#include "io/remote/cache.h"

struct Piece {
    Task task; /* idle while the piece is only hinted */
    CachedFile *file;
    int64_t offset, size;
    char *data;
    int64_t place;
    bool is_unread, is_dropped;
    QueueLink link; /* among the hinted or the held */
};

/* What a piece counts for besides its bytes, which bounds the number of small ones. */
enum { PIECE_OVERHEAD = 4096 };

static inline int64_t piece_end(const Piece *piece) {
    return piece->offset + piece->size;
}

static inline int64_t piece_weight(const Piece *piece) {
    return piece->size + PIECE_OVERHEAD;
}

/* The index of the file's first piece that ends after `offset`. */
int piece_search(const CachedFile *file, int64_t offset);

/* A hinted piece, for a range that no other overlaps. */
Piece *piece_new(CachedFile *file, int64_t offset, int64_t size, uint64_t work);

/* Makes a hinted piece the latest hint, of this work. */
void piece_hint_again(Piece *piece, uint64_t work);

/* Gives a hinted piece its memory, which others may have to give up. It is then held. */
void piece_hold(Piece *piece);

/* The same, and asks the host for it. */
void piece_send(Piece *piece);

/* Makes a held piece the last to be dropped. */
void piece_touch(Piece *piece);

void piece_mark_read(Piece *piece);

/* For one that is hinted or done. Its last user frees it, by calling this again. */
void piece_drop(Piece *piece);

void piece_free(Piece *piece);
