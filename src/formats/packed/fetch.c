/* Wanting and loading. */
#include "formats/packed/fetch.h"

#include "tensor/slab.h"

enum {
    CHEAP_GAP = 4 << 10,    /* bytes; reading over so many costs less than another call */
    SMALL_PIECE = 32 << 10, /* bytes; one of these is read whole, and so only once */
    MOST_CODES = 4 << 20,   /* bytes that are wanted before they are read */
    MOST_OTHERS = 32 << 20,
    KEPT_MEMORY = 1 << 20, /* of a piece, from one weight to the next */
};

/* A pickle may hold a transposed view, which has values but no bytes in order. Those of integers
 * can be made from the values. */
static bool has_only_wide_integers(const Array *array) {
    const DType *dtype = array->dtype;
    bool integers = dtype->repr == REPR_I64 || dtype->repr == REPR_U64;
    return integers && dtype->block_elements == 1 && slab_type(array) != dtype;
}

static void turn_holding(Holding *holding, Piece piece) {
    if (holding->capacity > KEPT_MEMORY) {
        free(holding->memory);
        holding->memory = NULL;
        holding->capacity = 0;
    }
    holding->piece = piece;
    holding->loaded.count = 0;
    if (!piece.array)
        return;
    holding->type =
        has_only_wide_integers(piece.array) ? piece.array->dtype : slab_type(piece.array);
    holding->widen = kernels_up_to(KERNELS_BEST, piece.meant ? piece.meant : holding->type).widen;
}

void fetch_turn_to(Fetch *fetch, const void *weight, const Piece *pieces) {
    fetch->weight = weight;
    fetch->kernels = code_kernels_up_to(KERNELS_BEST);
    for (int role = 0; role < PIECE_COUNT; role++)
        turn_holding(&fetch->holdings[role], pieces[role]);
}

void fetch_free(Fetch *fetch) {
    for (int role = 0; role < PIECE_COUNT; role++) {
        vec_free(&fetch->holdings[role].wanted);
        vec_free(&fetch->holdings[role].loaded);
        free(fetch->holdings[role].memory);
    }
    free(fetch->groups);
}

static int64_t span_bytes(const Holding *holding, PieceSpan span) {
    return dtype_bytes(holding->type, span.end - span.first);
}

/* Makes `into` cover both, if they are near. */
static bool join_spans(const Holding *holding, PieceSpan *into, PieceSpan more) {
    int64_t gap = MAX(into->first, more.first) - MIN(into->end, more.end);
    if (gap > 0 && dtype_bytes(holding->type, gap) > CHEAP_GAP)
        return false;
    into->first = MIN(into->first, more.first);
    into->end = MAX(into->end, more.end);
    return true;
}

void fetch_want(Fetch *fetch, PieceRole role, int64_t first, int64_t count) {
    Holding *holding = &fetch->holdings[role];
    const Array *array = holding->piece.array;
    if (!array)
        return;
    PieceSpan span = {first - first % holding->type->block_elements,
                      MIN(first + count, array->count), 0};
    if (role != PIECE_CODES && dtype_bytes(holding->type, array->count) <= SMALL_PIECE)
        span = (PieceSpan){0, array->count, 0};
    int64_t before = holding->wanted.count ? span_bytes(holding, *vec_last(&holding->wanted)) : 0;
    if (!holding->wanted.count || !join_spans(holding, vec_last(&holding->wanted), span)) {
        vec_push(&holding->wanted, span);
        before = 0;
    }
    holding->wanted_bytes += span_bytes(holding, *vec_last(&holding->wanted)) - before;
}

void fetch_want_bytes(Fetch *fetch, PieceRole role, int64_t at, int64_t size) {
    const DType *dtype = fetch_array(fetch, role)->dtype;
    int64_t first = elements_in(dtype, at);
    int64_t end = ceil_div(at + size, dtype->block_bytes) * dtype->block_elements;
    fetch->holdings[role].wants_bytes = true;
    fetch_want(fetch, role, first, end - first);
}

void fetch_want_all(Fetch *fetch, PieceRole role) {
    const Array *array = fetch_array(fetch, role);
    if (array)
        fetch_want(fetch, role, 0, array->count);
}

void fetch_may_want_all(Fetch *fetch, PieceRole role) {
    fetch->holdings[role].may_want_all = true;
}

bool fetch_is_full(const Fetch *fetch) {
    for (int role = 0; role < PIECE_COUNT; role++)
        if (fetch->holdings[role].wanted_bytes >= (role == PIECE_CODES ? MOST_CODES : MOST_OTHERS))
            return true;
    return false;
}

static int by_first(const void *a, const void *b) {
    return COMPARE(((const PieceSpan *)a)->first, ((const PieceSpan *)b)->first);
}

static void merge_wanted(Holding *holding) {
    PieceSpans *spans = &holding->wanted;
    if (spans->count < 2)
        return;
    qsort(spans->items, spans->count, sizeof *spans->items, by_first);
    int last = 0;
    for (int i = 1; i < spans->count; i++)
        if (!join_spans(holding, &spans->items[last], spans->items[i]))
            spans->items[++last] = spans->items[i];
    spans->count = last + 1;
}

static void add_wanted_needs(const Holding *holding, Needs *needs) {
    for (int i = 0; i < holding->wanted.count; i++) {
        PieceSpan span = holding->wanted.items[i];
        array_add_run_needs(holding->piece.array, span.first, span.end - span.first, needs);
    }
}

static void add_unsure_needs(const Array *array, Needs *needs) {
    Needs whole = {0};
    array_add_needs(array, NULL, &whole);
    for (int i = 0; i < whole.count; i++) {
        whole.items[i].is_unsure = true;
        vec_push(needs, whole.items[i]);
    }
    vec_free(&whole);
}

void fetch_add_needs(Fetch *fetch, Needs *needs) {
    for (int role = 0; role < PIECE_COUNT; role++) {
        Holding *holding = &fetch->holdings[role];
        merge_wanted(holding);
        add_wanted_needs(holding, needs);
        if (holding->may_want_all)
            add_unsure_needs(holding->piece.array, needs);
    }
}

/* Both lists are in order. */
static bool is_at_hand(const Holding *holding) {
    const PieceSpans *loaded = &holding->loaded;
    for (int i = 0, at = 0; i < holding->wanted.count; i++) {
        PieceSpan span = holding->wanted.items[i];
        while (at < loaded->count && loaded->items[at].end < span.end)
            at++;
        if (at == loaded->count || loaded->items[at].first > span.first)
            return false;
    }
    return true;
}

static bool read_span(const Holding *holding, PieceSpan span, Error *error) {
    const Array *array = holding->piece.array;
    int64_t count = span.end - span.first;
    uint8_t *out = holding->memory + span.at;
    if (!has_only_wide_integers(array))
        return slab_read_into(array, span.first, count, out, error);
    int size = array->dtype->block_bytes;
    int64_t *values = mem_resize(NULL, count, sizeof *values);
    bool ok = array_read_run(array, span.first, count, values, error);
    for (int64_t i = 0; ok && i < count; i++)
        memcpy(out + i * size, &values[i], size);
    free(values);
    return ok;
}

static bool read_wanted(Holding *holding, Error *error) {
    if (!array_check_readable(holding->piece.array, error))
        return false;
    if (holding->wants_bytes && holding->type != holding->piece.array->dtype)
        return fail(error, "'%s' is not stored in row-major order",
                    tensor_path(holding->piece.tensor));
    PieceSpans spans = holding->wanted;
    size_t size = 0;
    for (int i = 0; i < spans.count; i++) {
        spans.items[i].at = (int64_t)size;
        size += span_bytes(holding, spans.items[i]);
    }
    if (size > holding->capacity) {
        free(holding->memory);
        holding->memory = mem_resize(NULL, size + FIELDS_SLACK, 1);
        holding->capacity = size;
    }
    memset(holding->memory + size, 0, FIELDS_SLACK);
    holding->loaded.count = 0;
    for (int i = 0; i < spans.count; i++)
        if (!read_span(holding, spans.items[i], error))
            return false;
    holding->wanted = holding->loaded;
    holding->loaded = spans;
    return true;
}

static bool check_span_of_groups(const Holding *holding, PieceSpan span, int32_t *out,
                                 Error *error) {
    enum { STEP = 1024 };
    const DType *type = holding->type;
    int64_t entries[STEP];
    for (int64_t done = 0; done < span.end - span.first; done += STEP) {
        int count = (int)MIN(STEP, span.end - span.first - done);
        type->decode(holding->memory + span.at + dtype_bytes(type, done),
                     ceil_div(count, type->block_elements), entries);
        for (int i = 0; i < count; i++) {
            if (entries[i] < 0 || entries[i] >= holding->piece.groups)
                return fail(error, "'%s' names group %lld, but there are %lld",
                            tensor_path(holding->piece.tensor), (long long)entries[i],
                            (long long)holding->piece.groups);
            out[done + i] = (int32_t)entries[i];
        }
    }
    return true;
}

/* Kernels index with groups, so none is at hand unless all are in range. */
static bool check_groups(Fetch *fetch, Error *error) {
    Holding *holding = &fetch->holdings[PIECE_GROUPS];
    const PieceSpan *last = vec_last(&holding->loaded);
    int64_t count = elements_in(holding->type, last->at) + last->end - last->first;
    fetch->groups = mem_resize(fetch->groups, count, sizeof *fetch->groups);
    fetch->groups_rise = true;
    for (int i = 0; i < holding->loaded.count; i++) {
        PieceSpan span = holding->loaded.items[i];
        int32_t *out = fetch->groups + elements_in(holding->type, span.at);
        if (!check_span_of_groups(holding, span, out, error)) {
            holding->loaded.count = 0;
            return false;
        }
        for (int64_t at = 1; at < span.end - span.first; at++)
            fetch->groups_rise &= out[at] >= out[at - 1];
    }
    return true;
}

/* Codes are always read, which is how a file that has changed is noticed. */
static void drop_what_is_at_hand(Fetch *fetch) {
    for (int role = 0; role < PIECE_COUNT; role++) {
        Holding *holding = &fetch->holdings[role];
        merge_wanted(holding);
        if (role != PIECE_CODES && is_at_hand(holding))
            holding->wanted.count = 0;
    }
}

/* So that a slow source fetches the spans side by side. */
static void expect_wanted(const Fetch *fetch) {
    int spans = 0;
    for (int role = 0; role < PIECE_COUNT; role++)
        spans += fetch->holdings[role].wanted.count;
    Needs needs = {0};
    for (int role = 0; spans > 1 && role < PIECE_COUNT; role++)
        add_wanted_needs(&fetch->holdings[role], &needs);
    needs_expect(&needs);
    vec_free(&needs);
}

bool fetch_load(Fetch *fetch, Error *error) {
    drop_what_is_at_hand(fetch);
    expect_wanted(fetch);
    bool ok = true;
    for (int role = 0; role < PIECE_COUNT; role++) {
        Holding *holding = &fetch->holdings[role];
        if (ok && holding->wanted.count)
            ok =
                read_wanted(holding, error) && (role != PIECE_GROUPS || check_groups(fetch, error));
        holding->wanted.count = 0;
        holding->wanted_bytes = 0;
        holding->wants_bytes = false;
    }
    return ok;
}
