#include "live/pair.h"

#include "live/channel.h"
#include "live/live.h"

static LivePair *pair_of(const Array *stand_in) {
    return ((const PairSide *)stand_in->reader)->pair;
}

static size_t bytes_of(const Array *array, const Window *window) {
    return window_count(window, array->rank) * repr_size(array->dtype->repr);
}

static bool read_first(const Array *stand_in, const Window *window, void *out, Error *error) {
    LivePair *pair = pair_of(stand_in);
    const Array *arrays[] = {pair->sides[0].real, pair->sides[1].real};
    size_t before = pair->size;
    pair->size += bytes_of(arrays[1], window);
    pair->ahead = mem_resize(pair->ahead, pair->size, 1);
    return channel_read(arrays, 2, window, (void *[]){out, pair->ahead + before}, error);
}

static bool read_second(const Array *stand_in, const Window *window, void *out, Error *error) {
    LivePair *pair = pair_of(stand_in);
    size_t size = bytes_of(stand_in, window);
    if (size > pair->size - pair->taken)
        return fail(error, "it was not read in the same step as the other");
    memcpy(out, pair->ahead + pair->taken, size);
    pair->taken += size;
    return true;
}

static bool keep_in_step(const Channel *a, const Channel *b) {
    if (!a || !b || a == b)
        return false;
    bool is_one_process = text_equal(a->process.address, b->process.address);
    return is_one_process || live_are_of_one_job(&a->process, &b->process);
}

bool live_keep_in_step(const Model *a, const Model *b) {
    return keep_in_step(a->channel, b->channel);
}

void live_pair_begin(LivePair *pair, const Array *arrays[2]) {
    static const ReaderOps ops[] = {{.window = read_first}, {.window = read_second}};
    *pair = (LivePair){0};
    if (!keep_in_step(channel_of(arrays[0]), channel_of(arrays[1])) ||
        !array_same_shape(arrays[0], arrays[1]))
        return;
    if (channel_of(arrays[0])->together && channel_of(arrays[1])->together)
        return; /* captures stay as they were taken */
    for (int i = 0; i < 2; i++) {
        PairSide *side = &pair->sides[i];
        *side = (PairSide){{&ops[i]}, pair, arrays[i], *arrays[i]};
        side->stand_in.reader = &side->reader;
        arrays[i] = &side->stand_in;
    }
}

void live_pair_end(LivePair *pair) {
    free(pair->ahead);
}
