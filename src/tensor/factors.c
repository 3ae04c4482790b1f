#include "tensor/factors.h"

#include "tensor/kernels/product.h"

#include <math.h>

enum {
    KEPT_BYTES = 16 << 20, /* besides those in use, and the latest */
    KEPT_COUNT = 64,
    MEASURED_AT_ONCE = 1 << 17, /* elements */
};

struct FactorCache {
    pthread_mutex_t lock;
    Factors *latest;
};

static void free_factors(Factors *factors) {
    free(factors->left);
    free(factors->right);
    free(factors->gains);
    free(factors);
}

static void free_cache(void *object) {
    FactorCache *cache = object;
    for (Factors *factors = cache->latest, *older; factors; factors = older) {
        older = factors->older;
        free_factors(factors);
    }
    pthread_mutex_destroy(&cache->lock);
}

FactorCache *factor_cache_new(Arena *arena) {
    FactorCache *cache = arena_new(arena, FactorCache);
    pthread_mutex_init(&cache->lock, NULL);
    arena_defer(arena, free_cache, cache);
    return cache;
}

/* NULL on failure. */
static float *read_factor(const Array *array, int64_t matrix, int64_t rows, int64_t columns,
                          bool is_transposed, Error *error) {
    int64_t count = rows * columns;
    float *stored = mem_array(float, count);
    if (!array_read_floats(array, matrix * count, count, stored, error)) {
        free(stored);
        return NULL;
    }
    if (!is_transposed)
        return stored;
    float *turned = mem_array(float, count);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            turned[row * columns + column] = stored[column * rows + row];
    free(stored);
    return turned;
}

static void add_squares(const LowRankView *view, const float *values, int64_t row,
                        double *squares) {
    if (view->change.lengths_of_columns) {
        for (int64_t i = 0; i < view->columns; i++)
            squares[i] += (double)values[i] * values[i];
        return;
    }
    double sum = 0;
    for (int64_t i = 0; i < view->columns; i++)
        sum += (double)values[i] * values[i];
    squares[row] = sum;
}

static bool measure(const LowRankView *view, const Factors *factors, double *squares,
                    Error *error) {
    int64_t rank = view->change.rank;
    int64_t columns = view->columns;
    int64_t most = MAX(MEASURED_AT_ONCE / columns, 1);
    float *values = mem_array(float, most *columns);
    bool ok = true;
    for (int64_t row = 0; ok && row < view->rows; row += most) {
        int64_t rows = MIN(most, view->rows - row);
        ok = array_read_floats(view->change.weight, row * columns, rows * columns, values, error);
        Product product = {
            factors->left + row * rank, factors->right, rank, columns, rows, rank, columns};
        product_add(&product, values);
        for (int64_t i = 0; i < rows; i++)
            add_squares(view, values + i * columns, row + i, squares);
    }
    free(values);
    return ok;
}

static bool find_gains(const LowRankView *view, Factors *factors, Error *error) {
    const Array *lengths = view->change.lengths;
    Needs needs = {0};
    array_add_needs(view->change.weight, NULL, &needs);
    needs_expect(&needs);
    vec_free(&needs);
    factors->gains = mem_array(float, lengths->count);
    double *squares = mem_array(double, lengths->count);
    bool ok = array_read_floats(lengths, 0, lengths->count, factors->gains, error) &&
              measure(view, factors, squares, error);
    for (int64_t i = 0; ok && i < lengths->count; i++)
        factors->gains[i] = (float)(factors->gains[i] / sqrt(squares[i]));
    free(squares);
    return ok;
}

static bool read_factors(const LowRankView *view, Factors *factors, Error *error) {
    const LowRank *change = &view->change;
    float alpha = 1;
    if (change->alpha && !array_read_floats(change->alpha, 0, 1, &alpha, error))
        return false;
    factors->left = read_factor(change->left, factors->matrix, view->rows, change->rank,
                                change->left_is_transposed, error);
    if (!factors->left)
        return false;
    factors->right = read_factor(change->right, factors->matrix, change->rank, view->columns,
                                 change->right_is_transposed, error);
    if (!factors->right)
        return false;
    for (int64_t i = 0; i < view->rows * change->rank; i++)
        factors->left[i] = (float)(factors->left[i] * change->scale * alpha);
    return !change->lengths || find_gains(view, factors, error);
}

/* Under the lock: the link that leads to them, or the NULL at the end. */
static Factors **find(const LowRankView *view, int64_t matrix) {
    Factors **link = &view->cache->latest;
    while (*link && ((*link)->view != view || (*link)->matrix != matrix))
        link = &(*link)->older;
    return link;
}

/* Under the lock. */
static void use(FactorCache *cache, Factors *factors) {
    factors->users++;
    factors->older = cache->latest;
    cache->latest = factors;
    int64_t size = 0;
    int count = 0;
    for (Factors **link = &factors->older; *link;) {
        Factors *old = *link;
        size += old->size;
        if (!old->users && (size > KEPT_BYTES || ++count > KEPT_COUNT)) {
            *link = old->older;
            free_factors(old);
        } else {
            link = &old->older;
        }
    }
}

static Factors *take_cached(const LowRankView *view, int64_t matrix) {
    pthread_mutex_lock(&view->cache->lock);
    Factors **link = find(view, matrix);
    Factors *factors = *link;
    if (factors) {
        *link = factors->older;
        use(view->cache, factors);
    }
    pthread_mutex_unlock(&view->cache->lock);
    return factors;
}

static Factors *take_new(const LowRankView *view, int64_t matrix, Error *error) {
    Factors *factors = mem_new(Factors);
    factors->view = view;
    factors->matrix = matrix;
    factors->size = (view->rows + view->columns) * view->change.rank * (int64_t)sizeof(float);
    if (!read_factors(view, factors, error)) {
        free_factors(factors);
        return NULL;
    }
    pthread_mutex_lock(&view->cache->lock);
    use(view->cache, factors);
    pthread_mutex_unlock(&view->cache->lock);
    return factors;
}

Factors *factors_take(LowRankView *view, int64_t matrix, Error *error) {
    pthread_mutex_lock(&view->loading);
    Factors *factors = take_cached(view, matrix);
    if (!factors)
        factors = take_new(view, matrix, error);
    pthread_mutex_unlock(&view->loading);
    return factors;
}

void factors_give_back(Factors *factors) {
    FactorCache *cache = factors->view->cache;
    pthread_mutex_lock(&cache->lock);
    factors->users--;
    pthread_mutex_unlock(&cache->lock);
}

/* Counted, but left for find_gains to fetch: hints for each step would repeat it. */
static void count_whole_weight(const Array *weight, Needs *needs) {
    Needs whole = {0};
    array_add_needs(weight, NULL, &whole);
    for (int i = 0; i < whole.count; i++) {
        whole.items[i].is_unsure = true;
        vec_push(needs, whole.items[i]);
    }
    vec_free(&whole);
}

void factors_add_needs(const LowRankView *view, int64_t matrix, Needs *needs) {
    pthread_mutex_lock(&view->cache->lock);
    bool is_cached = *find(view, matrix);
    pthread_mutex_unlock(&view->cache->lock);
    if (is_cached)
        return;
    const LowRank *change = &view->change;
    int64_t left = view->rows * change->rank;
    int64_t right = view->columns * change->rank;
    if (change->alpha)
        array_add_needs(change->alpha, NULL, needs);
    array_add_run_needs(change->left, matrix * left, left, needs);
    array_add_run_needs(change->right, matrix * right, right, needs);
    if (change->lengths) {
        array_add_needs(change->lengths, NULL, needs);
        count_whole_weight(change->weight, needs);
    }
}
