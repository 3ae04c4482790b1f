/* Finds the tokens that llama.cpp's batch shares with the other side's. A server keeps the start of
 * a prompt that it has seen, and cuts a long one into pieces, so the two are rarely all the same.
 */
#include "analysis/diff/pass.h"
#include "analysis/diff/steps.h"
#include "architecture/gguf/activations.h"
#include "base/number.h"

enum { MOST_TOKENS = 1 << 20 };

typedef struct {
    int64_t *ids;
    int64_t count;
    int64_t start; /* the first one's position, or NONE */
    bool is_mixed; /* its positions jump, as where a server takes several requests at once */
} Sequence;

/* The first row of a tensor, which may be NULL. NULL if it cannot be had. */
static int64_t *read_row(const Tensor *tensor, Arena *arena, int64_t *count) {
    Error ignored;
    if (!tensor || !array_check_readable(tensor_array(tensor), &ignored))
        return NULL;
    const Array *array = tensor_array(tensor);
    int64_t length = array->shape[array->rank - 1];
    int64_t *values = length <= MOST_TOKENS ? arena_array(arena, int64_t, length) : NULL;
    if (!values || !array_fetch_run(array, 0, length, values, &ignored))
        return NULL;
    *count = length;
    return values;
}

static bool counts_up(const int64_t *values, int64_t count) {
    if (values[0] < 0 || values[0] > INT32_MAX)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (values[i] != values[0] + i)
            return false;
    return true;
}

/* Of a batch of several rows, the first. */
static Sequence read_sequence(const Model *captured, Arena *arena) {
    Sequence sequence = {.start = NONE};
    sequence.ids = read_row(activations_token_ids(captured), arena, &sequence.count);
    int64_t count = 0;
    const int64_t *positions = read_row(activations_positions(captured), arena, &count);
    if (positions && counts_up(positions, MIN(count, sequence.count)))
        sequence.start = positions[0];
    else if (positions)
        sequence.is_mixed = true;
    return sequence;
}

static int64_t count_scored_at_end(const Model *captured, int64_t tokens, Arena *arena) {
    int64_t count = 0;
    const int64_t *rows = read_row(activations_output_rows(captured), arena, &count);
    return rows && counts_up(rows, count) && rows[count - 1] == tokens - 1 ? count : 0;
}

/* A call that names no positions starts at 0, unless it goes on from a cache, with one token. */
static void assume_starts(Sequence *sides) {
    for (int side = 0; side < SIDES; side++)
        if (sides[side].start == NONE && sides[side].count > 1)
            sides[side].start = 0;
    for (int side = 0; side < SIDES; side++) {
        const Sequence *other = &sides[diff_other_side(side)];
        if (sides[side].start == NONE)
            sides[side].start = other->start == NONE ? 0 : other->start + other->count - 1;
    }
}

static void tell_apart(Pass *pass, const Sequence *sides) {
    pass->inputs = INPUTS_DIFFER;
    error_set(&pass->about_inputs,
              "the inputs differ: the first has %s from position %s, and the second %s from %s "
              "('*@output#prefill' waits for a prompt)",
              number_counted(sides[SIDE_FIRST].count, "token").text,
              number_grouped(sides[SIDE_FIRST].start).text,
              number_grouped(sides[SIDE_SECOND].count).text,
              number_grouped(sides[SIDE_SECOND].start).text);
}

static void compare_sequences(Pass *pass, const Sequence *sides) {
    const Sequence *first = &sides[SIDE_FIRST];
    const Sequence *second = &sides[SIDE_SECOND];
    int64_t start = MAX(first->start, second->start);
    int64_t end = MIN(first->start + first->count, second->start + second->count);
    if (start >= end) {
        tell_apart(pass, sides);
        return;
    }
    pass->tokens.count = end - start;
    for (int side = 0; side < SIDES; side++)
        pass->tokens.after[side] = sides[side].start + sides[side].count - end;
    for (int64_t at = start; at < end; at++) {
        long long own = first->ids[at - first->start];
        long long other = second->ids[at - second->start];
        if (own == other)
            continue;
        pass->inputs = INPUTS_DIFFER;
        error_set(
            &pass->about_inputs,
            "the inputs differ: the token at position %s is %lld in the first and %lld in the "
            "second%s",
            number_grouped(at).text, own, other, at ? "" : " (does only one add a BOS token?)");
        return;
    }
    pass->inputs = start ? INPUTS_UNKNOWN : INPUTS_SAME;
    if (start)
        error_set(&pass->about_inputs,
                  "compared %s from position %s; those before came from a cache, and are not known "
                  "to be the same",
                  number_counted(end - start, "token").text, number_grouped(start).text);
    else if (first->count != second->count)
        error_set(&pass->about_inputs, "compared the first %s, which both have",
                  number_counted(end, "token").text);
}

void tokens_compare(Pass *pass) {
    Arena arena = {0};
    Sequence sides[SIDES];
    for (int side = 0; side < SIDES; side++) {
        sides[side] = read_sequence(pass->models[side], &arena);
        pass->tokens.totals[side] = sides[side].count;
    }
    int converted = pass->converted;
    pass->tokens.scored =
        count_scored_at_end(pass->models[converted], sides[converted].count, &arena);
    if (sides[SIDE_FIRST].is_mixed || sides[SIDE_SECOND].is_mixed) {
        pass->inputs = INPUTS_DIFFER;
        error_set(&pass->about_inputs,
                  "the inputs differ: the %s has several sequences in its batch, or padding",
                  sides[SIDE_FIRST].is_mixed ? "first" : "second");
    } else if (sides[SIDE_FIRST].ids && sides[SIDE_SECOND].ids) {
        assume_starts(sides);
        compare_sequences(pass, sides);
    }
    arena_free(&arena);
}
