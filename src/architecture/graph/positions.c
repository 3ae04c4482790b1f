/* Positions that are learned, absolute or relative. */
#include "architecture/graph/builder.h"

#include <math.h>

enum { FARTHEST_BUCKETED = 65536 };

int position_numbers(Emitter *out, int x) {
    int start = emit_int(out, "start", 0);
    int length = emit_size(out, "length", x, 1);
    return emit(out, "Range", "positions", OF(start, length, emit_int(out, "step", 1)));
}

int distances(Emitter *out, int x) {
    int keys = position_numbers(out, x);
    return emit(out, "Sub", "distances", OF(keys, emit_unsqueeze(out, "queries", keys, INTS(1))));
}

/* Padding is not counted, and has its own number for a position. */
static int positions_past_padding(Tower *tower) {
    Emitter *out = tower->out;
    int padding = emit_int(out, "padding", token_number(tower, "pad_token_id", 1));
    int is_padding = emit(out, "Equal", "is_padding", OF(tower->ids, padding));
    int counted =
        emit_cast(out, "counted", emit(out, "Not", "is_token", OF(is_padding)), DTYPE(I64));
    int counts = emit(out, "CumSum", "counts", OF(counted, emit_int(out, "axis", 1)));
    counts = emit(out, "Mul", "counts", OF(counts, counted));
    return emit(out, "Add", "positions", OF(counts, padding));
}

int add_learned_positions(Tower *tower, int x) {
    Emitter *out = tower->out;
    Weights weights = weights_needed(tower, SLOT_POSITION_EMBEDDING);
    int table = take(tower->builder, weights.weight, INTS(ANY, tower->width));
    int outer = emit_enter(out, weights.module);
    bool skips_padding = tower->design.positions == POSITIONS_PAST_PADDING;
    int positions =
        skips_padding ? positions_past_padding(tower) : position_numbers(out, tower->ids);
    if (tower->design.position_offset)
        positions = emit(out, "Add", "rows",
                         OF(positions, emit_int(out, "offset", tower->design.position_offset)));
    int rows = emit_as_activation(out, emit(out, "Gather", "position", OF(table, positions)));
    emit_enter(out, outer);
    return emit(out, "Add", "placed", OF(x, rows));
}

/* Near ones have a bucket each, and the others share theirs ever more widely. The arithmetic is in
 * floats, as it was when the weights were trained: it decides the distances on a border. */
static int64_t bucket_of(int64_t distance, int64_t buckets, int64_t farthest) {
    int64_t exact = buckets / 2;
    if (distance < exact)
        return distance;
    float share =
        logf((float)distance / (float)exact) / (float)log((double)farthest / (double)exact);
    return MIN(exact + (int64_t)(share * (float)(buckets - exact)), buckets - 1);
}

/* For each distance from -farthest to farthest. */
static int bucket_table(Tower *tower, int64_t buckets, int64_t farthest) {
    bool both_ways = tower->design.is_encoder;
    int64_t each_way = both_ways ? buckets / 2 : buckets;
    if (each_way < 2 || farthest <= each_way / 2 || farthest > FARTHEST_BUCKETED)
        return emit_refusal(tower->out, "%lld buckets cannot cover distances of up to %lld",
                            (long long)buckets, (long long)farthest);
    int64_t *table = mem_array(int64_t, 2 * farthest + 1);
    for (int64_t distance = 1; distance <= farthest; distance++) {
        int64_t bucket = bucket_of(distance, each_way, farthest);
        table[farthest - distance] = bucket;
        table[farthest + distance] = both_ways ? each_way + bucket : 0;
    }
    int value = emit_ints(tower->out, "bucket_table", (Ints){table, (int)(2 * farthest + 1)});
    free(table);
    return value;
}

int relative_bias(Tower *tower, int x) {
    Emitter *out = tower->out;
    int64_t buckets = count_raw(tower, "relative_attention_num_buckets", NAN);
    int64_t farthest = count_raw(tower, "relative_attention_max_distance", NAN);
    Weights weights = weights_needed(tower, SLOT_RELATIVE_BIAS);
    int biases = take(tower->builder, weights.weight, INTS(buckets, tower->sizes->heads));
    int outer = emit_enter(out, weights.module);
    int all = distances(out, x);
    int least = emit_int(out, "least", -farthest);
    int most = emit_int(out, "most", farthest);
    int clipped = emit(out, "Clip", "clipped", OF(all, least, most));
    int entries = emit(out, "Add", "entries", OF(clipped, most));
    int chosen =
        emit(out, "Gather", "buckets", OF(bucket_table(tower, buckets, farthest), entries));
    int bias = emit_as_activation(out, emit(out, "Gather", "biases", OF(biases, chosen)));
    bias = emit_transpose(out, "position_bias", bias, INTS(2, 0, 1));
    emit_enter(out, outer);
    return bias;
}
