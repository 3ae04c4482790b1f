/* Added tokens whose rows of the embedding are still as resizing left them: zero, the mean of the
 * older rows, or like the rows that only pad it. A row drawn at random looks like a trained one. */
#include "analysis/health/tokenizer.h"
#include "base/number.h"

enum { SAMPLE_RUNS = 8, RUN_ROWS = 32, READ_VALUES = 1 << 18, WIDEST_ROW = 1 << 20 };

/* Distances, as shares of the root mean square of the whole embedding. */
#define SAME 1e-3
#define NEAR_SAMPLE 0.25 /* the mean of a sample is off by about a sixteenth */

typedef enum { SIGN_ZERO, SIGN_MEAN, SIGN_PADDING, SIGN_COUNT } Sign;

static const char *const signs[] = {
    [SIGN_ZERO] = "zero",
    [SIGN_MEAN] = "the mean of the older rows",
    [SIGN_PADDING] = "the same as the unused rows at the end",
};

typedef struct {
    const TokenCheck *tokens;
    const Array *array;
    int64_t width;
    double scale;
    void *values; /* room for READ_VALUES, or one row */
    double *row, *zero, *padding, *sampled, *mean;
    bool has_mean;
    int first_new; /* resizing adds rows only after the last learned token */
    IntVec found[SIGN_COUNT];
    Error *error;
} Search;

/* Adds `share` of each of these rows to `sum`. */
static bool add_rows(Search *search, int64_t first, int64_t count, double share, double *sum) {
    int64_t width = search->width;
    int64_t step = MAX(READ_VALUES / width, 1);
    for (int64_t row = first; row < first + count; row += step) {
        int64_t values = MIN(step, first + count - row) * width;
        if (!progress_check(search->error) ||
            !array_fetch_run(search->array, row * width, values, search->values, search->error))
            return false;
        for (int64_t start = 0; start < values; start += width)
            for (int64_t i = 0; i < width; i++)
                sum[i] += share * repr_real(search->array->dtype->repr, search->values, start + i);
    }
    return true;
}

static bool take_sample(Search *search) {
    int64_t rows = MIN(search->tokens->rows, vocabulary_count(search->tokens->vocabulary));
    if (rows <= (int64_t)SAMPLE_RUNS * RUN_ROWS)
        return add_rows(search, 0, rows, 1.0 / (double)rows, search->sampled);
    for (int i = 0; i < SAMPLE_RUNS; i++) {
        int64_t middle = rows * (2 * i + 1) / SAMPLE_RUNS / 2;
        if (!add_rows(search, middle - RUN_ROWS / 2, RUN_ROWS, 1.0 / SAMPLE_RUNS / RUN_ROWS,
                      search->sampled))
            return false;
    }
    return true;
}

static double distance(const Search *search, const double *a, const double *b) {
    double sum = 0;
    for (int64_t i = 0; i < search->width; i++)
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sqrt(sum / (double)search->width) / search->scale;
}

/* But for the rounding of the stored type. */
static bool row_equals(const Search *search, const double *other) {
    double rounding = blueprint_computes_in(search->array->dtype) ? 0.004 : 0.15;
    return distance(search, search->row, other) <
           SAME + rounding * distance(search, other, search->zero);
}

/* Healthy models carry many tags that they never learned, and never meet. */
static bool is_in_use(const Vocabulary *vocabulary, int id) {
    const Token *token = vocabulary_token(vocabulary, id);
    if (!token_is_markup(token))
        return true;
    for (int i = 0; i < vocabulary->claims.count; i++) {
        const TokenClaim *claim = &vocabulary->claims.items[i];
        if (claim->use == USE_END && (claim->id == id || text_equal(claim->piece, token->piece)))
            return true;
    }
    return token->is_special && vocabulary->chat_template &&
           strstr(vocabulary->chat_template, token->piece);
}

/* nn.Embedding keeps the row of its padding token at zero. */
static bool is_padding(const TokenCheck *tokens, int id) {
    const Vocabulary *vocabulary = tokens->vocabulary;
    for (int i = 0; i < vocabulary->claims.count; i++) {
        const TokenClaim *claim = &vocabulary->claims.items[i];
        if (claim->use == USE_PADDING &&
            (claim->id == id || text_equal(claim->piece, vocabulary_token(vocabulary, id)->piece)))
            return true;
    }
    return setting_as_int(tokens_stated(tokens->blueprint, USE_PADDING), NONE) == id;
}

static bool judge_token(Search *search, int id) {
    const TokenCheck *tokens = search->tokens;
    memset(search->row, 0, search->width * sizeof(double));
    if (!add_rows(search, id, 1, 1, search->row))
        return false;
    if (row_equals(search, search->zero)) {
        if (is_in_use(tokens->vocabulary, id) && !is_padding(tokens, id))
            vec_push(&search->found[SIGN_ZERO], id);
        return true;
    }
    /* The true mean takes a pass over the embedding, which a healthy model is spared. */
    if (!search->has_mean && id >= search->first_new &&
        distance(search, search->row, search->sampled) < NEAR_SAMPLE) {
        search->has_mean = true;
        if (!add_rows(search, 0, id, 1.0 / id, search->mean))
            return false;
    }
    if (search->has_mean && row_equals(search, search->mean))
        vec_push(&search->found[SIGN_MEAN], id);
    else if (row_equals(search, search->padding) && is_in_use(tokens->vocabulary, id))
        vec_push(&search->found[SIGN_PADDING], id);
    return true;
}

static bool judge_tokens(Search *search) {
    const TokenCheck *tokens = search->tokens;
    int count = vocabulary_count(tokens->vocabulary);
    search->first_new = MAX(vocabulary_learned(tokens->vocabulary), 1);
    if (!take_sample(search) ||
        (tokens->rows > count && !add_rows(search, tokens->rows - 1, 1, 1, search->padding)))
        return false;
    for (int id = 0; id < MIN(count, tokens->rows); id++) {
        const Token *token = vocabulary_token(tokens->vocabulary, id);
        if (token && token->is_added && !token_is_idle(token) && !judge_token(search, id))
            return false;
    }
    return true;
}

static void report(const Search *search, Sign sign) {
    const TokenCheck *tokens = search->tokens;
    const IntVec *ids = &search->found[sign];
    if (!ids->count)
        return;
    Text names = {0};
    health_add_tokens(&names, tokens->vocabulary, ids);
    health_add(tokens->check,
               tensor_finding(SEVERITY_WARNING, RULE_UNTRAINED_TOKEN, tokens->table,
                              ids->items[0] * search->width),
               "%s never trained: %s; %s %s", number_counted(ids->count, "added token").text,
               names.data, ids->count == 1 ? "its row is" : "their rows are", signs[sign]);
    text_free(&names);
}

bool health_find_untrained(const TokenCheck *tokens, Error *error) {
    const Check *check = tokens->check;
    const Tensor *table = model_tensor(check->model, tokens->table);
    const Stats *stats = check->stats[table->tied_to == NONE ? tokens->table : table->tied_to];
    int64_t width = tensor_form(table)->shape[1];
    if (!stats || stats->nan || stats->inf || !health_scale_of(stats) || width > WIDEST_ROW)
        return true; /* other rules tell of these */
    Arena arena = {0};
    Search search = {tokens, tensor_array(table), width, health_scale_of(stats), .error = error};
    search.values =
        arena_alloc(&arena, MAX(READ_VALUES, width), repr_size(search.array->dtype->repr));
    double **rows[] = {&search.row, &search.zero, &search.padding, &search.sampled, &search.mean};
    for (int i = 0; i < COUNT_OF(rows); i++)
        *rows[i] = arena_array(&arena, double, width);
    bool ok = judge_tokens(&search);
    for (Sign sign = 0; sign < SIGN_COUNT; sign++) {
        report(&search, sign);
        vec_free(&search.found[sign]);
    }
    arena_free(&arena);
    return ok;
}
