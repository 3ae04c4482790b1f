#include "tensor/factors.h"
#include "tensor/kernels/product.h"

/* A window as matrices, rows and columns. The columns are all axes after the rows. */
typedef struct {
    Range matrices, rows;
    int64_t columns;
    int64_t first_column; /* if they follow each other */
    int64_t *listed;      /* or else each of them */
} Cut;

static int row_axis(const LowRank *change) {
    return change->is_stack ? 1 : 0;
}

static Range matrices_of(const LowRank *change, const Window *window) {
    return change->is_stack ? window->axes[0] : (Range){0, 1, 1};
}

static bool is_one_run(const Array *tail, const Window *window) {
    bool is_whole = true;
    for (int axis = tail->rank - 1; axis >= 0; axis--) {
        Range range = window->axes[axis];
        if (range.count > 1 && (!is_whole || range.step != 1))
            return false;
        is_whole = is_whole && range.count == tail->shape[axis];
    }
    return true;
}

static int64_t column_at(const Array *tail, const Window *window, const int64_t *counter) {
    int64_t index[LIMIT_RANK];
    for (int axis = 0; axis < tail->rank; axis++)
        index[axis] = window->axes[axis].start + counter[axis] * window->axes[axis].step;
    return array_ravel(tail, index);
}

static Cut cut_window(const LowRank *change, const Window *window) {
    int leading = row_axis(change) + 1;
    Array tail = {.shape = change->weight->shape + leading, .rank = change->weight->rank - leading};
    Window rest;
    memcpy(rest.axes, window->axes + leading, tail.rank * sizeof(Range));
    int64_t counter[LIMIT_RANK] = {0};
    Cut cut = {.matrices = matrices_of(change, window),
               .rows = window->axes[leading - 1],
               .columns = window_count(&rest, tail.rank),
               .first_column = column_at(&tail, &rest, counter)};
    if (is_one_run(&tail, &rest))
        return cut;
    cut.listed = mem_array(int64_t, cut.columns);
    for (int64_t i = 0; i < cut.columns; i++) {
        cut.listed[i] = column_at(&tail, &rest, counter);
        window_advance(&rest, tail.rank, counter);
    }
    return cut;
}

static void add_product(const LowRankView *view, const Factors *factors, const Cut *cut,
                        float *out) {
    int64_t rank = view->change.rank;
    Product product = {.left = factors->left + cut->rows.start * rank,
                       .right = factors->right + cut->first_column,
                       .left_step = cut->rows.count > 1 ? cut->rows.step * rank : 0,
                       .right_step = view->columns,
                       .rows = cut->rows.count,
                       .rank = rank,
                       .columns = cut->columns};
    float *gathered = NULL;
    if (cut->listed) {
        gathered = mem_array(float, rank * cut->columns);
        for (int64_t k = 0; k < rank; k++)
            for (int64_t i = 0; i < cut->columns; i++)
                gathered[k * cut->columns + i] = factors->right[k * view->columns + cut->listed[i]];
        product.right = gathered;
        product.right_step = cut->columns;
    }
    product_add(&product, out);
    free(gathered);
}

static void apply_gains(const LowRankView *view, const float *gains, const Cut *cut, float *out) {
    for (int64_t row = 0; row < cut->rows.count; row++, out += cut->columns) {
        if (view->change.lengths_of_columns) {
            for (int64_t i = 0; i < cut->columns; i++)
                out[i] *= gains[cut->listed ? cut->listed[i] : cut->first_column + i];
            continue;
        }
        float gain = gains[cut->rows.start + row * cut->rows.step];
        for (int64_t i = 0; i < cut->columns; i++)
            out[i] *= gain;
    }
}

static bool read_weight(const Array *weight, const Window *window, float *out, Error *error) {
    if (weight->dtype->repr == REPR_F32)
        return array_read_window(weight, window, out, error);
    int64_t count = window_count(window, weight->rank);
    double *wide = mem_array(double, count);
    bool ok = array_read_window(weight, window, wide, error);
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)wide[i];
    free(wide);
    return ok;
}

static bool add_change(LowRankView *view, const Cut *cut, float *out, Error *error) {
    for (int64_t i = 0; i < cut->matrices.count; i++, out += cut->rows.count * cut->columns) {
        Factors *factors = factors_take(view, cut->matrices.start + i * cut->matrices.step, error);
        if (!factors)
            return false;
        add_product(view, factors, cut, out);
        if (factors->gains)
            apply_gains(view, factors->gains, cut, out);
        factors_give_back(factors);
    }
    return true;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    LowRankView *view = (LowRankView *)array->reader;
    if (!read_weight(view->change.weight, window, out, error))
        return false;
    Cut cut = cut_window(&view->change, window);
    bool ok = add_change(view, &cut, out, error);
    free(cut.listed);
    return ok;
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    const LowRankView *view = (const LowRankView *)array->reader;
    array_add_needs(view->change.weight, window, needs);
    Range matrices = matrices_of(&view->change, window);
    for (int64_t i = 0; i < matrices.count; i++)
        factors_add_needs(view, matrices.start + i * matrices.step, needs);
}

static void free_view(void *view) {
    pthread_mutex_destroy(&((LowRankView *)view)->loading);
}

const Array *low_rank_view(Arena *arena, FactorCache *cache, const LowRank *change) {
    static const ReaderOps ops = {.window = read_window, .needs = add_needs};
    const Array *weight = change->weight;
    LowRankView *view = arena_new(arena, LowRankView);
    *view = (LowRankView){.reader = {&ops}, .change = *change, .cache = cache, .columns = 1};
    view->rows = weight->shape[row_axis(change)];
    for (int axis = row_axis(change) + 1; axis < weight->rank; axis++)
        view->columns *= weight->shape[axis];
    pthread_mutex_init(&view->loading, NULL);
    arena_defer(arena, free_view, view);
    Array *array = arena_copy(arena, weight, 1, sizeof *weight);
    array->dtype = DTYPE(F32);
    array->reader = &view->reader;
    return array;
}
