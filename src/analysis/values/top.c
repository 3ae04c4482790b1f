#include "analysis/values/top.h"

#include "tensor/ahead.h"
#include "tensor/slab.h"

#include <math.h>

enum { RUN = 1 << 18 };

/* Candidates gather until they are twice as many as wanted. Then the lower half goes. */
typedef struct {
    const Top *top;
    TopValue *values;
    int count;
    bool is_full; /* then a value must beat `bar` */
    double bar;
    double highest, sum; /* of a row's scores so far: the sum of exp(score - highest) */
} Ranking;

static int compare_values(const void *left, const void *right) {
    const TopValue *a = left;
    const TopValue *b = right;
    int order = COMPARE(isnan(b->rank) != 0, isnan(a->rank) != 0);
    if (!order)
        order = COMPARE(b->rank, a->rank);
    return order ? order : COMPARE(a->position, b->position);
}

static void cut_down(Ranking *ranking) {
    qsort(ranking->values, ranking->count, sizeof(TopValue), compare_values);
    if (ranking->count < ranking->top->count)
        return;
    ranking->count = ranking->top->count;
    ranking->is_full = true;
    ranking->bar = ranking->values[ranking->count - 1].rank;
}

static void add_score(Ranking *ranking, double score) {
    if (score > ranking->highest) {
        ranking->sum = ranking->sum * exp(ranking->highest - score) + 1;
        ranking->highest = score;
    } else if (score != -INFINITY) {
        ranking->sum += exp(score - ranking->highest);
    }
}

static void offer(Ranking *ranking, const char *values, int64_t first, int64_t count) {
    Repr repr = ranking->top->array->dtype->repr;
    size_t size = repr_size(repr);
    bool are_scores = ranking->top->scores;
    for (int64_t i = 0; i < count; i++) {
        double rank = repr == REPR_F32 ? ((const float *)values)[i] : repr_real(repr, values, i);
        if (are_scores)
            add_score(ranking, rank);
        else
            rank = fabs(rank);
        if (ranking->is_full && (rank <= ranking->bar || isnan(ranking->bar)))
            continue;
        TopValue *value = &ranking->values[ranking->count++];
        *value = (TopValue){.position = first + i, .rank = rank};
        memcpy(value->value, values + i * size, size);
        if (ranking->count == 2 * ranking->top->count)
            cut_down(ranking);
    }
}

/* False if no more is wanted. */
static bool end_row(Ranking *ranking) {
    const Top *top = ranking->top;
    cut_down(ranking);
    for (int i = 0; i < ranking->count; i++) {
        TopValue *value = &ranking->values[i];
        bool has_share = top->scores && isfinite(ranking->highest);
        value->share = has_share ? exp(value->rank - ranking->highest) / ranking->sum : NAN;
    }
    bool goes_on = top->found(top->context, ranking->values, ranking->count);
    *ranking = (Ranking){top, ranking->values, .highest = -INFINITY};
    return goes_on;
}

static bool offer_run(Ranking *ranking, const char *values, int64_t first, int64_t count) {
    const Array *array = ranking->top->array;
    int64_t row = ranking->top->scores ? ranking->top->scores : array->count;
    for (int64_t at = first; at < first + count;) {
        int64_t part = MIN(first + count - at, row - at % row);
        offer(ranking, values + (at - first) * repr_size(array->dtype->repr), at, part);
        at += part;
        if (at % row == 0 && !end_row(ranking))
            return false;
    }
    return true;
}

bool top_find(const Top *top, Progress *progress, Error *error) {
    const Array *array = top->array;
    if (!array_check_readable(array, error))
        return false;
    if (array->dtype->repr == REPR_TEXT)
        return fail(error, "its values are text, which has no magnitude");
    if (!array->count)
        return true;
    size_t size = repr_size(array->dtype->repr);
    int64_t run = MIN(MAX(RUN, slab_long_run(array, size)), array->count);
    char *values = mem_resize(NULL, run, size);
    Ranking ranking = {top, mem_array(TopValue, 2 * (size_t)top->count), .highest = -INFINITY};
    Ahead *ahead = ahead_of_runs(array, run);
    progress_start(progress, array->count);
    bool ok = true;
    for (int64_t first = 0; ok && first < array->count; first += run) {
        int64_t count = MIN(run, array->count - first);
        ahead_reach(ahead, first / run);
        ok = array_fetch_run(array, first, count, values, error) &&
             progress_step(progress, count, error);
        if (ok && !offer_run(&ranking, values, first, count))
            break;
    }
    ahead_free(ahead);
    free(ranking.values);
    free(values);
    return ok;
}
