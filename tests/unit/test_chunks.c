/* Arrays in a grid of chunks, against values that follow from their positions. */
#include "io/inflate.h"
#include "io/remote/estimate.h"
#include "tensor/chunks/grid.h"
#include "tensor/slab.h"

#include <uv.h>
#include <zlib.h>
#include <zstd.h>

#undef fail /* cmocka has its own */
#include "unit.h"

enum { RANK = 3, FILL = -7 };

/* Memory that counts what is read of it. */
typedef struct {
    Bytes bytes;
    Text data;
    _Atomic int64_t taken;
} File;

typedef struct {
    Arena arena;
    File file;
    Array array;
    ChunkGrid grid;
    int64_t cells[RANK];
    VEC(ChunkPlace) places;
    int missing_every; /* chunk, or 0 */
    bool is_indexed;   /* else nothing can be located without reading */
    int located;
} Sample;

static bool read_file(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    (void)error;
    File *file = (File *)bytes;
    file->taken += (int64_t)size;
    memcpy(out, file->data.data + offset, size);
    return true;
}

static bool locate(void *context, const int64_t *cell, bool may_read, ChunkPlace *place,
                   Error *error) {
    (void)error;
    Sample *sample = context;
    sample->located++;
    *place =
        sample->places.items[(cell[0] * sample->cells[1] + cell[1]) * sample->cells[2] + cell[2]];
    return may_read || sample->is_indexed;
}

static void add_filtered(Sample *sample, const int32_t *values, size_t size) {
    Text *data = &sample->file.data;
    size_t start = data->length;
    uLongf made = size + size / 8 + 512;
    char *out = text_extend(data, made);
    if (!sample->grid.pipeline.count)
        memcpy(out, values, made = size);
    else if (sample->grid.pipeline.filters[0] == FILTER_ZSTD)
        made = ZSTD_compress(out, made, values, size, 1);
    else
        assert_int_equal(compress2((Bytef *)out, &made, (const Bytef *)values, size, 1), Z_OK);
    text_truncate(data, start + made);
    vec_push(&sample->places, {&sample->file.bytes, (int64_t)start, (int64_t)made, 0});
}

static bool is_missing(const Sample *sample, int64_t chunk) {
    return sample->missing_every && chunk % sample->missing_every == 0;
}

/* Neighbours are alike, so that it compresses quickly, and no two blocks are. */
static int32_t value_at(const Sample *sample, int64_t i, int64_t j, int64_t k) {
    const int64_t *shape = sample->array.shape;
    int64_t position = (i * shape[1] + j) * shape[2] + k;
    return (int32_t)(sample->array.count > 1 << 22 ? position >> 8 : position);
}

static void add_chunk(Sample *sample, int64_t chunk, int32_t *values) {
    const int64_t *size = sample->grid.shape;
    const int64_t *cells = sample->cells;
    int64_t corner[] = {chunk / cells[2] / cells[1] * size[0],
                        chunk / cells[2] % cells[1] * size[1], chunk % cells[2] * size[2]};
    for (int64_t i = 0; i < size[0]; i++)
        for (int64_t j = 0; j < size[1]; j++)
            for (int64_t k = 0; k < size[2]; k++) {
                int64_t at = sample->grid.order ? (k * size[1] + j) * size[0] + i
                                                : (i * size[1] + j) * size[2] + k;
                values[at] = value_at(sample, corner[0] + i, corner[1] + j, corner[2] + k);
            }
    if (is_missing(sample, chunk))
        vec_push(&sample->places, {0});
    else
        add_filtered(sample, values, size[0] * size[1] * size[2] * sizeof *values);
}

static void make_sample(Sample *sample, const int64_t *shape) {
    static const int32_t fill = FILL;
    Error error;
    sample->array.dtype = DTYPE(I32);
    assert_true(array_set_shape(&sample->array, &sample->arena, shape, RANK, &error));
    const int64_t *size = sample->grid.shape;
    for (int axis = 0; axis < RANK; axis++)
        sample->cells[axis] = ceil_div(shape[axis], size[axis]);
    int32_t *values = mem_array(int32_t, size[0] * size[1] * size[2]);
    for (int64_t i = 0; i < sample->cells[0] * sample->cells[1] * sample->cells[2]; i++)
        add_chunk(sample, i, values);
    free(values);
    sample->file.bytes = (Bytes){"file", (int64_t)sample->file.data.length, read_file,
                                 .is_remote = sample->grid.is_remote};
    sample->grid.fill = &fill;
    sample->grid.locate = locate;
    sample->grid.context = sample;
    sample->grid.name = "sample";
    assert_true(grid_attach(&sample->array, &sample->arena, chunk_cache_new(&sample->arena),
                            &sample->grid, &error));
}

static void free_sample(Sample *sample) {
    arena_free(&sample->arena);
    text_free(&sample->file.data);
    vec_free(&sample->places);
}

static int32_t expected_at(const Sample *sample, const int64_t *index) {
    int64_t chunk = 0;
    for (int axis = 0; axis < RANK; axis++)
        chunk = chunk * sample->cells[axis] + index[axis] / sample->grid.shape[axis];
    return is_missing(sample, chunk) ? FILL : value_at(sample, index[0], index[1], index[2]);
}

static void check_window(const Sample *sample, const Window *window) {
    int64_t *values = mem_array(int64_t, window_count(window, RANK));
    Error error;
    assert_true(array_fetch_window(&sample->array, window, values, &error));
    int64_t step[RANK] = {0};
    int64_t at = 0;
    do {
        int64_t index[RANK];
        for (int axis = 0; axis < RANK; axis++)
            index[axis] = window->axes[axis].start + step[axis] * window->axes[axis].step;
        assert_int_equal(values[at++], expected_at(sample, index));
    } while (window_advance(window, RANK, step));
    free(values);
}

static int64_t draw(uint64_t *seed, int64_t below) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*seed >> 33) % below;
}

static Range draw_range(uint64_t *seed, int64_t size) {
    Range range = {draw(seed, size), 0, 1 + draw(seed, 2) * draw(seed, 6)};
    int64_t room = size - 1 - range.start;
    if (draw(seed, 2)) {
        room = range.start;
        range.step = -range.step;
    }
    range.count = 1 + draw(seed, room / llabs(range.step) + 1);
    return range;
}

/* Reads the array as a sweep does, and looks at a few values of each slab. */
static bool sweep(const Sample *sample, int64_t first, int64_t end) {
    const Array *array = &sample->array;
    Slab slab = {0};
    Error error;
    bool ok = true;
    for (int64_t grain = slab_grain(array); ok && first < end; first += grain) {
        ok = slab_read(&slab, array, first, MIN(grain, end - first), &error);
        for (int64_t at = 0; ok && at < slab.count; at += 1 + slab.count / 500) {
            int64_t index[RANK];
            array_unravel(array, first + at, index);
            ok = (int32_t)load_le(slab_stored(&slab, at), 4) == expected_at(sample, index);
        }
    }
    slab_free(&slab);
    return ok;
}

TEST(any_window_of_any_grid_has_its_values) {
    static const int reversed[] = {2, 1, 0};
    uint64_t seed = 1;
    for (int trial = 0; trial < 120; trial++) {
        int64_t shape[RANK];
        int64_t chunk[RANK];
        for (int axis = 0; axis < RANK; axis++) {
            shape[axis] = 1 + draw(&seed, 12);
            chunk[axis] = 1 + draw(&seed, shape[axis] + 2);
        }
        Sample sample = {.grid = {chunk, trial % 5 ? NULL : reversed, .is_remote = trial % 2},
                         .missing_every = (int)draw(&seed, 5),
                         .is_indexed = draw(&seed, 2)};
        if (trial % 3)
            sample.grid.pipeline =
                (Pipeline){{trial % 3 == 1 ? FILTER_ZSTD : FILTER_DEFLATE}, 1, 0};
        make_sample(&sample, shape);
        assert_int_equal(array_is_remote(&sample.array), trial % 2);
        for (int i = 0; i < 20; i++) {
            Window window;
            for (int axis = 0; axis < RANK; axis++)
                window.axes[axis] = draw_range(&seed, shape[axis]);
            check_window(&sample, &window);
        }
        assert_true(sweep(&sample, 0, sample.array.count));
        free_sample(&sample);
    }
}

TEST(a_window_locates_only_the_chunks_that_it_meets) {
    Sample sample = {.grid.shape = (int64_t[]){2, 2, 2}};
    make_sample(&sample, (int64_t[]){40, 40, 40});
    assert_int_equal(sample.located, 0);
    int64_t values[6];
    Window window = {{{39, 2, -30}, {7, 1, 1}, {0, 3, 17}}};
    assert_true(array_read_window(&sample.array, &window, values, &(Error){0}));
    assert_int_equal(sample.located, 6);
    free_sample(&sample);
}

typedef struct {
    const Sample *sample;
    int64_t first, end;
    bool ok;
} Part;

static void sweep_part(void *data) {
    Part *part = data;
    part->ok = sweep(part->sample, part->first, part->end);
}

TEST(threads_that_share_streams_inflate_them_once) {
    enum { THREADS = 4 };
    for (Filter filter = FILTER_ZSTD; filter <= FILTER_DEFLATE; filter++) {
        Sample sample = {.grid = {(int64_t[]){1, 2048, 520}, .pipeline = {{filter}, 1, 0}}};
        make_sample(&sample, (int64_t[]){1, 2048, 1040});
        uv_thread_t threads[THREADS];
        Part parts[THREADS];
        for (int i = 0; i < THREADS; i++) {
            int64_t share = sample.array.count / THREADS;
            parts[i] = (Part){&sample, i * share, (i + 1) * share, false};
            assert_int_equal(uv_thread_create(&threads[i], sweep_part, &parts[i]), 0);
        }
        for (int i = 0; i < THREADS; i++)
            uv_thread_join(&threads[i]);
        for (int i = 0; i < THREADS; i++)
            assert_true(parts[i].ok);
        assert_int_equal(sample.file.taken, sample.file.bytes.size);
        free_sample(&sample);
    }
}

TEST(a_stream_larger_than_memory_is_read_backwards_from_disk) {
    enum { ROW = 1 << 18, ROWS = LIMIT_SPOOL_MEMORY / 4 / ROW + 8 };
    Sample sample = {.grid = {(int64_t[]){1, ROWS, ROW}, .pipeline = {{FILTER_ZSTD}, 1, 0}}};
    make_sample(&sample, sample.grid.shape);
    for (int64_t row = ROWS - 1; row >= 0; row--)
        assert_true(sweep(&sample, row * ROW, (row + 1) * ROW));
    assert_int_equal(sample.file.taken, sample.file.bytes.size);
    assert_true(sweep(&sample, 0, sample.array.count));
    assert_in_range(sample.file.taken, 0, 2 * sample.file.bytes.size);
    free_sample(&sample);
}

TEST(a_whole_chunk_larger_than_memory_is_swept_without_a_disk) {
    enum { ROW = 1 << 18, ROWS = LIMIT_SPOOL_MEMORY / 4 / ROW };
    Sample sample = {
        .grid = {(int64_t[]){1, ROWS, ROW}, .pipeline = {{FILTER_ZSTD, FILTER_SHUFFLE}, 2, 1}}};
    make_sample(&sample, sample.grid.shape);
    char usual[PATH_MAX];
    assert_int_equal(uv_os_tmpdir(usual, &(size_t){sizeof usual}), 0);
    setenv("TMPDIR", "/dev/null", true);
    bool is_right = sweep(&sample, 0, sample.array.count);
    setenv("TMPDIR", usual, true);
    assert_true(is_right);
    assert_int_equal(sample.file.taken, 2 * sample.file.bytes.size);
    free_sample(&sample);
}

static int64_t estimate_of(const Sample *sample, const Window *window) {
    Needs needs = {0};
    Estimate estimate = {0};
    array_add_needs(&sample->array, window, &needs);
    estimate_add(&estimate, &needs);
    return estimate_finish(&estimate);
}

TEST(downloads_are_estimated_in_stored_bytes) {
    Sample sample = {
        .grid = {(int64_t[]){1, 1100, 1024}, .pipeline = {{FILTER_ZSTD}, 1, 0}, .is_remote = true},
        .is_indexed = true};
    make_sample(&sample, (int64_t[]){2, 1100, 1024});
    int64_t first = sample.places.items[0].size;
    Window last_row = {{{0, 1, 1}, {1099, 1, 1}, {0, 1024, 1}}};
    Window first_row = {{{0, 1, 1}, {0, 1, 1}, {0, 1024, 1}}};
    assert_int_equal(estimate_of(&sample, NULL), sample.file.bytes.size);
    assert_int_equal(estimate_of(&sample, &last_row), first);
    assert_in_range(estimate_of(&sample, &first_row), 1, first / 100);
    assert_int_equal(sample.file.taken, 0);
    check_window(&sample, &last_row);
    assert_int_equal(estimate_of(&sample, NULL), sample.file.bytes.size - first);
    sample.is_indexed = false;
    assert_int_equal(estimate_of(&sample, NULL), sample.array.count * 4);
    assert_in_range(estimate_of(&sample, &first_row), 4095, 4096);
    free_sample(&sample);
}

/* Reads a sample's one chunk as if it had `claimed` values, with its end cut off. */
static void check_refusal(Filter filter, int64_t count, int64_t claimed, int cut,
                          const char *words) {
    Sample sample = {.grid = {(int64_t[]){1, 1, count}, .pipeline = {{filter}, 1, 0}}};
    make_sample(&sample, sample.grid.shape);
    sample.places.items[0].size -= cut;
    sample.grid.shape = (int64_t[]){1, 1, claimed};
    Error error;
    assert_true(array_set_shape(&sample.array, &sample.arena, sample.grid.shape, RANK, &error));
    assert_true(grid_attach(&sample.array, &sample.arena, chunk_cache_new(&sample.arena),
                            &sample.grid, &error));
    assert_false(array_read_run(&sample.array, claimed - 1, 1, &(int64_t){0}, &error));
    assert_non_null(strstr(error.text, "sample: the chunk at [0, 0, 0]: "));
    assert_non_null(strstr(error.text, words));
    assert_int_equal(error.kind, ERROR_DAMAGED);
    free_sample(&sample);
}

TEST(a_chunk_of_another_size_is_damage) {
    enum { STREAM = (1 << 20) + 100 };
    for (Filter filter = FILTER_ZSTD; filter <= FILTER_DEFLATE; filter++) {
        check_refusal(filter, 100, 99, 0, "more bytes");
        check_refusal(filter, 100, 101, 0, "fewer bytes");
        check_refusal(filter, 100, 100, 2, "cut short");
    }
    check_refusal(FILTER_ZSTD, 100, INT64_C(1) << 32, 0, "cannot inflate to");
    check_refusal(FILTER_ZSTD, STREAM, STREAM - 1, 0, "more bytes");
    check_refusal(FILTER_ZSTD, STREAM, STREAM + 1, 0, "fewer bytes");
    check_refusal(FILTER_ZSTD, STREAM, STREAM, 2, "cut short");
}

TEST(inflating_stops_at_its_limit) {
    enum { SIZE = 100000 };
    char *zeros = mem_zeroed(SIZE, 1);
    char packed[200];
    int64_t packed_size = (int64_t)ZSTD_compress(packed, sizeof packed, zeros, SIZE, 1);
    int64_t size = 0;
    Error error;
    assert_null(inflate_all(CODEC_ZSTD, packed, packed_size, SIZE - 1, &size, &error));
    assert_non_null(strstr(error.text, "over the limit"));
    char *plain = inflate_all(CODEC_ZSTD, packed, packed_size, SIZE, &size, &error);
    assert_int_equal(size, SIZE);
    assert_memory_equal(plain, zeros, SIZE);
    free(plain);
    free(zeros);
}

TEST(crc32c_has_its_published_check_value) {
    assert_int_equal(crc32c("123456789", 9), 0xe3069283);
    assert_true(crc32c_ends("123456789\x83\x92\x06\xe3", 13));
    assert_false(crc32c_ends("123456780\x83\x92\x06\xe3", 13));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_window_of_any_grid_has_its_values),
        cmocka_unit_test(a_window_locates_only_the_chunks_that_it_meets),
        cmocka_unit_test(threads_that_share_streams_inflate_them_once),
        cmocka_unit_test(a_stream_larger_than_memory_is_read_backwards_from_disk),
        cmocka_unit_test(a_whole_chunk_larger_than_memory_is_swept_without_a_disk),
        cmocka_unit_test(downloads_are_estimated_in_stored_bytes),
        cmocka_unit_test(a_chunk_of_another_size_is_damage),
        cmocka_unit_test(inflating_stops_at_its_limit),
        cmocka_unit_test(crc32c_has_its_published_check_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
