#include "io/hops.h"

enum {
    REMEMBERED = 256, /* stays; a pattern may be half as long */
    MOST_FORESEEN = 64,
    FORESEEN_FOR_A_MATCH = 4,
    ALIKE_BYTES = 64, /* by which two distances may differ, as names do in length */
    MARGIN_BYTES = 1024,
    LONGEST_FORESEEN_STAY = 256 << 10,
    LONGEST_UNFORESEEN_STAY = 64 << 10,
};

/* What was read between two hops. */
typedef struct {
    int64_t size;
    int64_t distance; /* from its start to that of the next */
} Stay;

/* Both arrays are rings, by the number of a stay. */
typedef struct HopHistory {
    Stay stays[REMEMBERED];
    int64_t count; /* of those that have ended, and so the number of the current one */
    int64_t foreseen_starts[MOST_FORESEEN];
    int64_t last_foreseen;
} HopHistory;

/* 1 is the latest that has ended. */
static const Stay *earlier(const HopHistory *history, int back) {
    return &history->stays[(history->count - back) % REMEMBERED];
}

/* How many of the latest hops repeat those that came `period` before them. */
static int count_repeats(const HopHistory *history, int period) {
    int most = (int)MIN(history->count - period, REMEMBERED / 2);
    int repeats = 0;
    while (repeats < most) {
        int64_t distance = earlier(history, repeats + 1)->distance;
        if (llabs(distance - earlier(history, repeats + 1 + period)->distance) > ALIKE_BYTES)
            break;
        repeats++;
    }
    return repeats;
}

/* The longest period wins a tie: a layer's first weight is followed as the last layer's first was,
 * and not as the last of that size. */
static int find_period(const HopHistory *history, int *repeats) {
    int best = 0;
    *repeats = 0;
    for (int period = REMEMBERED / 2; period > 0 && *repeats < REMEMBERED / 2; period--) {
        int own = count_repeats(history, period);
        if (own > *repeats) {
            *repeats = own;
            best = period;
        }
    }
    return best;
}

static void hint_around(Bytes *bytes, int64_t start, int64_t size) {
    int64_t first = MAX(start - MARGIN_BYTES, 0);
    bytes_expect(bytes, first, MIN(size + 2 * (int64_t)MARGIN_BYTES, bytes->size - first));
}

/* The longer a pattern has held, the further it is trusted. */
static void foresee(HopHistory *history, Bytes *bytes, int64_t start) {
    int repeats;
    int period = find_period(history, &repeats);
    int depth = MIN(repeats * FORESEEN_FOR_A_MATCH, MOST_FORESEEN);
    for (int step = 1; step <= depth; step++) {
        int64_t distance = earlier(history, period - (step - 1) % period)->distance;
        if (distance <= 0 || distance >= bytes->size - start)
            return;
        start += distance;
        if (history->count + step <= history->last_foreseen)
            continue;
        history->last_foreseen = history->count + step;
        history->foreseen_starts[history->last_foreseen % MOST_FORESEEN] = start;
        int64_t size = earlier(history, period - step % period)->size;
        hint_around(bytes, start, MIN(size, LONGEST_FORESEEN_STAY));
    }
}

static void hop(Hops *hops, Bytes *bytes, int64_t offset) {
    if (!hops->history)
        hops->history = mem_new(HopHistory);
    HopHistory *history = hops->history;
    history->stays[history->count++ % REMEMBERED] =
        (Stay){hops->end - hops->start, offset - hops->start};
    int64_t foreseen = history->foreseen_starts[history->count % MOST_FORESEEN];
    if (history->count > history->last_foreseen || llabs(offset - foreseen) > MARGIN_BYTES) {
        history->last_foreseen = history->count;
        /* Without a hint, a remote store would fetch a block that may be most of the content. */
        if (offset > hops->end)
            hint_around(bytes, offset, MIN((offset - hops->end) / 8, LONGEST_UNFORESEEN_STAY));
    }
    foresee(history, bytes, offset);
}

/* A reader may go back for a name, once it has seen the end of the content. */
static bool is_in_last_stay(const Hops *hops, int64_t offset) {
    if (!hops->history)
        return false;
    const Stay *last = earlier(hops->history, 1);
    int64_t inside = offset - (hops->start - last->distance);
    return last->distance > 0 && inside >= 0 && inside < last->size;
}

void hops_note(Hops *hops, Bytes *bytes, int64_t offset, int64_t size) {
    bool stays = offset > hops->start - HOP_BYTES && offset - HOP_BYTES < hops->end;
    if (stays && hops->end) {
        hops->end = MAX(hops->end, offset + size);
    } else if (!is_in_last_stay(hops, offset)) {
        if (hops->end)
            hop(hops, bytes, offset);
        hops->start = offset;
        hops->end = offset + size;
    }
}

void hops_free(Hops *hops) {
    free(hops->history);
    *hops = (Hops){0};
}
