#include "formats/deepspeed/dealt.h"

typedef struct {
    Bytes bytes;
    Deal deal;
} Dealt;

/* A run of bytes that one rank holds. */
typedef struct {
    int64_t rank, offset, size;
} Run;

/* The run that starts at `position` in the range, and is at most `size` long. */
static Run run_at(const Deal *deal, int64_t position, int64_t size) {
    int64_t at = capped_add(deal->start, position);
    int64_t within = at % deal->share;
    return (Run){at / deal->share, capped_add(deal->offset, within),
                 MIN(size, deal->share - within)};
}

int deal_find_gap(const Deal *deal) {
    if (deal->size && !deal->share)
        return 0;
    for (int64_t position = 0; position < deal->size;) {
        Run run = run_at(deal, position, deal->size - position);
        if (run.rank >= deal->ranks)
            return deal->ranks;
        const Bytes *hand = deal->hands[run.rank];
        if (!hand || !bytes_holds(hand, run.offset, run.size))
            return (int)run.rank;
        position += run.size;
    }
    return NONE;
}

int deal_count_ranks(const Deal *deal) {
    if (!deal->size)
        return 0;
    return (int)(run_at(deal, deal->size - 1, 1).rank - run_at(deal, 0, 1).rank + 1);
}

/* Each run is confirmed as it is read, since only this call knows which of the files it used. */
static bool read_dealt(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    const Deal *deal = &((Dealt *)bytes)->deal;
    for (int64_t done = 0; done < (int64_t)size;) {
        Run run = run_at(deal, offset + done, (int64_t)size - done);
        if (!bytes_read(deal->hands[run.rank], run.offset, (char *)out + done, run.size, error))
            return false;
        done += run.size;
    }
    return true;
}

static void expect_dealt(Bytes *bytes, int64_t offset, int64_t size) {
    const Deal *deal = &((Dealt *)bytes)->deal;
    for (int64_t done = 0; done < size;) {
        Run run = run_at(deal, offset + done, size - done);
        bytes_expect(deal->hands[run.rank], run.offset, run.size);
        done += run.size;
    }
}

Bytes *deal_open(const Deal *deal, Arena *arena, const char *name) {
    Dealt *dealt = arena_new(arena, Dealt);
    Bytes bytes = {.name = name, .size = deal->size, .read = read_dealt, .expect = expect_dealt};
    bytes.is_remote = deal->size && deal->hands[run_at(deal, 0, 1).rank]->is_remote;
    *dealt = (Dealt){bytes, *deal};
    return &dealt->bytes;
}
