/* What is read for a window, a picture or a scan: how often, and whether it was foretold. */
#include "analysis/values/histogram.h"
#include "analysis/values/nonfinite.h"
#include "analysis/values/pool.h"
#include "analysis/values/scan.h"
#include "io/json.h"
#include "io/local.h"
#include "source/source.h"
#include "tensor/ahead.h"
#include "tensor/edges.h"
#include "tensor/entry.h"
#include "tensor/printer.h"
#include "tensor/shifted.h"
#include "tensor/slice.h"
#include "tensor/stored.h"
#include "tensor/strided.h"
#include "tensor/transposed.h"

#undef fail /* cmocka has its own */
#include "unit.h"

/* A file in memory that keeps account. */
typedef struct {
    Bytes bytes;
    uint8_t *data;
    uint8_t *hinted; /* a flag for each byte, if it is remote */
    bool is_broken;
    atomic_int reads;
    _Atomic int64_t bytes_read;
    int64_t bytes_hinted, unhinted_reads;
    int64_t first_lead, longest_lead; /* bytes that were hinted and not yet read */
} Disk;

static bool read_disk(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Disk *disk = (Disk *)bytes;
    if (disk->is_broken) {
        error_set(error, "the disk is broken");
        return false;
    }
    if (disk->hinted) {
        if (memchr(disk->hinted + offset, 0, size))
            disk->unhinted_reads++;
        if (!disk->reads)
            disk->first_lead = disk->bytes_hinted;
        disk->longest_lead = MAX(disk->longest_lead, disk->bytes_hinted - disk->bytes_read);
    }
    disk->reads++;
    disk->bytes_read += (int64_t)size;
    memcpy(out, disk->data + offset, size);
    return true;
}

static void expect_disk(Bytes *bytes, int64_t offset, int64_t size) {
    Disk *disk = (Disk *)bytes;
    if (!disk->hinted)
        return;
    disk->bytes_hinted += size;
    memset(disk->hinted + offset, 1, size);
}

static int64_t random_below(uint64_t *state, int64_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((*state >> 33) % (uint64_t)bound);
}

/* Its bytes are finite numbers in every type, with few different values. */
static uint8_t *new_noise(Arena *arena, int64_t size) {
    uint8_t *data = arena_array(arena, uint8_t, size + sizeof(uint64_t));
    uint64_t state = 7;
    for (int64_t at = 0; at < size; at += sizeof state) {
        random_below(&state, 1);
        uint64_t word = (state ^ state >> 32) & 0xb3b3b3b3b3b3b3b3;
        memcpy(data + at, &word, sizeof word);
    }
    return data;
}

static Disk *new_disk(Arena *arena, uint8_t *data, int64_t size, bool is_remote) {
    Disk *disk = arena_new(arena, Disk);
    disk->bytes = (Bytes){.name = "disk",
                          .size = size,
                          .read = read_disk,
                          .expect = expect_disk,
                          .is_remote = is_remote};
    disk->data = data;
    disk->hinted = is_remote ? arena_array(arena, uint8_t, size) : NULL;
    return disk;
}

static const Array *new_array(Arena *arena, const DType *dtype, const int64_t *shape, int rank,
                              Storage storage) {
    Array *array = arena_new(arena, Array);
    array->dtype = dtype;
    assert_true(array_set_shape(array, arena, shape, rank, &(Error){0}));
    assert_true(stored_attach(array, arena, storage, ""));
    return array;
}

static const Array *new_matrix(Arena *arena, Disk *disk, int64_t rows, int64_t columns,
                               bool is_transposed) {
    int64_t strides[] = {1, rows};
    Storage storage = {&disk->bytes, .strides = is_transposed ? strides : NULL};
    return new_array(arena, DTYPE(BF16), (int64_t[]){rows, columns}, 2, storage);
}

enum { RANDOM_DISK = 4 << 20 };

/* Its axes are in any order, with gaps short or long, and may repeat their values. */
static const Array *random_array(Arena *arena, Disk *disk, uint64_t *state) {
    const DType *const types[] = {DTYPE(U8),  DTYPE(BF16), DTYPE(F32),
                                  DTYPE(F64), DTYPE(I4),   DTYPE(C128)};
    const DType *dtype = types[random_below(state, COUNT_OF(types))];
    int rank = 1 + (int)random_below(state, 3);
    int64_t shape[3], strides[3], stride;
    do {
        int turn = (int)random_below(state, rank);
        stride = 1 + random_below(state, 5) / 4;
        for (int i = rank - 1; i >= 0; i--) {
            int axis = (i + turn) % rank;
            shape[axis] = 1 + random_below(state, random_below(state, 2) ? 9 : 200);
            strides[axis] = random_below(state, 12) ? stride : 0;
            stride =
                stride * shape[axis] + (random_below(state, 3) ? 0 : random_below(state, 3000));
        }
    } while (dtype_bytes(dtype, stride + 64) > RANDOM_DISK);
    Storage storage = {&disk->bytes, random_below(state, 8), random_below(state, 8),
                       .strides = strides};
    return new_array(arena, dtype, shape, rank, storage);
}

static const Array *random_view(Arena *arena, const Array *base, uint64_t *state) {
    static const char *const slices[] = {"[::-1]", "[..., ::3]", "[None, -1]"};
    int64_t choice = random_below(state, 8);
    if (choice == 0 && base->rank)
        return slice_parse(arena, base, slices[random_below(state, COUNT_OF(slices))], NULL,
                           &(Error){0});
    if (choice == 1 && base->rank == 2)
        return transposed_view(arena, base);
    if (choice == 2 && base->rank > 1)
        return entry_view(arena, base, random_below(state, base->shape[0]));
    if (choice == 3)
        return shifted_view(arena, base, 1);
    if (choice == 4 && base->count > 4)
        return strided_view(arena, base, &(Strides){1, 2, {2, (base->count - 1) / 2}, {1, 2}});
    return base;
}

static Window random_window(const Array *array, uint64_t *state) {
    Window window;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t size = array->shape[axis];
        int64_t start = random_below(state, size);
        int64_t step = random_below(state, 3) ? 1 : 1 + random_below(state, 4);
        int64_t count = 1 + random_below(state, ceil_div(size - start, step));
        if (random_below(state, 4))
            window.axes[axis] = (Range){start, count, step};
        else
            window.axes[axis] = (Range){size - 1 - start, count, -step};
    }
    return window;
}

TEST(needs_cover_what_is_read) {
    Arena files = {0};
    Disk *disk = new_disk(&files, new_noise(&files, RANDOM_DISK), RANDOM_DISK, true);
    uint64_t seed = 1;
    for (int round = 0; round < 1500; round++) {
        Arena arena = {0};
        const Array *array = random_array(&arena, disk, &seed);
        array = random_view(&arena, random_view(&arena, array, &seed), &seed);
        Window window = random_window(array, &seed);
        bool reads_run = round % 2;
        if (round % 6 == 1)
            array = edges_view(&arena, array, 3);
        int64_t first = random_below(&seed, array->count);
        int64_t count = 1 + random_below(&seed, array->count - first);
        Needs needs = {0};
        int reads = disk->reads;
        if (reads_run)
            array_add_run_needs(array, first, count, &needs);
        else
            array_add_needs(array, &window, &needs);
        assert_int_equal(disk->reads, reads);
        needs_expect(&needs);
        void *out = mem_resize(NULL, array->count, REPR_LARGEST);
        assert_true(reads_run ? array_read_run(array, first, count, out, &(Error){0})
                              : array_read_window(array, &window, out, &(Error){0}));
        assert_true(disk->reads > reads);
        assert_int_equal(disk->unhinted_reads, 0);
        for (int i = 0; i < needs.count; i++)
            memset(disk->hinted + needs.items[i].offset, 0, needs.items[i].size);
        free(out);
        vec_free(&needs);
        arena_free(&arena);
    }
    arena_free(&files);
}

/* Local files, each as a remote Disk. */
typedef struct {
    Store store;
    Store *local;
    VEC(Disk *) disks;
} Shelf;

static Bytes *open_on_shelf(Store *store, const char *path, Error *error) {
    Shelf *shelf = (Shelf *)store;
    Bytes *file = store_open(shelf->local, path, error);
    if (!file)
        return NULL;
    uint8_t *data = arena_array(store->arena, uint8_t, file->size);
    assert_true(bytes_read(file, 0, data, file->size, error));
    vec_push(&shelf->disks, new_disk(store->arena, data, file->size, true));
    return &(*vec_last(&shelf->disks))->bytes;
}

static bool stat_on_shelf(Store *store, const char *path, FolderEntry *entry, Error *error) {
    return store_stat(((Shelf *)store)->local, path, entry, error);
}

static bool list_shelf(Store *store, const char *folder, FolderEntries *entries, Error *error) {
    FolderListing listing;
    bool ok = store_list(((Shelf *)store)->local, folder, &listing, error);
    for (int i = 0; i < listing.count; i++)
        vec_push(entries, listing.items[i]);
    return ok;
}

/* Returns how many reads it took. */
static int check_foretold(Shelf *shelf, const Tensor *tensor, uint64_t *seed) {
    const Array *array = tensor_array(tensor);
    if (!array_check_readable(array, &(Error){0}) || !array->count)
        return 0;
    for (int i = 0; i < shelf->disks.count; i++) {
        Disk *disk = shelf->disks.items[i];
        memset(disk->hinted, 0, disk->bytes.size);
        disk->unhinted_reads = 0;
        disk->reads = 0;
    }
    Window window = random_window(array, seed);
    void *values = mem_resize(NULL, array->count, REPR_LARGEST);
    assert_true(array_fetch_window(array, &window, values, &(Error){0}));
    free(values);
    int reads = 0;
    for (int i = 0; i < shelf->disks.count; i++) {
        const Disk *disk = shelf->disks.items[i];
        if (disk->unhinted_reads)
            fail_msg("%s: a read was not hinted", tensor_path(tensor));
        reads += disk->reads;
    }
    return reads;
}

TEST(the_readers_of_formats_hint_what_they_read) {
    static const StoreOps ops = {.open = open_on_shelf, .stat = stat_on_shelf, .list = list_shelf};
    static const char *const sources[] = {
        "pytorch/views.pt",
        "pytorch/views_legacy.pt",
        "pytorch/quantized.pt",
        "pytorch/unusual.pt",
        "pytorch/fsdp",
        "pytorch/sharded",

        "megatron/core_0_14",
        "megatron/core_0_21",
        "deepspeed/stage2_bf16_3",
        "deepspeed/stage3_fp16_2",
        "onnx/stored.onnx",
        "onnx/external.onnx",
    };
    uint64_t seed = 3;
    for (int i = 0; i < COUNT_OF(sources); i++) {
        Arena arena = {0};
        Shelf shelf = {.local = local_store_new(&arena)};
        store_init(&shelf.store, &ops, &arena);
        Error error;
        const char *path = path_join(&arena, "tests/fixtures", sources[i]);
        Model *model = source_open(path, &(SourceOptions){.store = &shelf.store}, NULL, &error);
        assert_non_null(model);
        int reads = 0;
        for (int round = 0; round < 4; round++)
            for (int tensor = 0; tensor < model_tensor_count(model); tensor++)
                reads += check_foretold(&shelf, model_tensor(model, tensor), &seed);
        if (!reads)
            fail_msg("%s: nothing was read", path);
        model_release(model);
        arena_free(&arena);
        vec_free(&shelf.disks);
    }
}

/* By the definition of strides, one element at a time. */
static void check_value(const Array *array, const Disk *disk, int64_t position, const void *value) {
    const Storage *storage = stored_find(array);
    const DType *dtype = array->dtype;
    int64_t index[LIMIT_RANK];
    array_unravel(array, position, index);
    int64_t at = storage->first + (storage->strides ? 0 : position);
    for (int axis = 0; storage->strides && axis < array->rank; axis++)
        at += index[axis] * storage->strides[axis];
    _Alignas(double) char block[2 * REPR_LARGEST];
    dtype->decode(disk->data + storage->offset + at / dtype->block_elements * dtype->block_bytes, 1,
                  block);
    size_t size = repr_size(dtype->repr);
    assert_true(memcmp(block + at % dtype->block_elements * size, value, size) == 0);
}

static void check_run(const Array *array, const Disk *disk, int64_t first, int64_t count) {
    size_t size = repr_size(array->dtype->repr);
    char *values = mem_resize(NULL, count, size);
    assert_true(array_fetch_run(array, first, count, values, &(Error){0}));
    for (int64_t i = 0; i < count; i++)
        check_value(array, disk, first + i, values + i * size);
    if (array->dtype->block_elements == 1) {
        uint8_t *raw = mem_resize(NULL, count, array->dtype->block_bytes);
        char *decoded = mem_resize(NULL, count, size);
        assert_true(array->reader->ops->stored(array, first, count, raw, &(Error){0}));
        array->dtype->decode(raw, count, decoded);
        assert_true(memcmp(decoded, values, count * size) == 0);
        free(decoded);
        free(raw);
    }
    free(values);
}

TEST(fetched_values_are_where_their_strides_say) {
    Arena arena = {0};
    Disk *disk = new_disk(&arena, new_noise(&arena, RANDOM_DISK), RANDOM_DISK, false);
    uint64_t seed = 2;
    for (int round = 0; round < 300; round++) {
        const Array *array = random_array(&arena, disk, &seed);
        if (array->rank == 2 && round % 2)
            array = transposed_view(&arena, array);
        int64_t first = round % 3 ? random_below(&seed, array->count) : 0;
        check_run(array, disk, first, MIN(array->count - first, 30000));
    }
    const Array *large = new_matrix(&arena, disk, 1100, 700, true);
    check_run(large, disk, 5, large->count - 9);
    arena_free(&arena);
}

enum { ROWS = 2048, COLUMNS = 4096, MATRIX_BYTES = 2 * ROWS * COLUMNS };

TEST(a_print_and_a_page_take_few_reads) {
    Arena arena = {0};
    uint8_t *data = new_noise(&arena, MATRIX_BYTES);
    for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
        Disk *disk = new_disk(&arena, data, MATRIX_BYTES, false);
        const Array *array = new_matrix(&arena, disk, ROWS, COLUMNS, is_transposed);
        Printer *printer = printer_new(array);
        assert_true(printer_prepare(printer, &print_presets[PRESET_DEFAULT], NULL, &(Error){0}));
        printer_free(printer);
        assert_int_equal(atomic_exchange(&disk->reads, 0), 2);

        Plane plane = plane_through(array, (Axes){{0, 1}}, 0, 1);
        Region page = {{700, 900}, {100, 40}};
        float values[100 * 40];
        assert_true(plane_read(&plane, &page, values, &(Error){0}));
        assert_int_equal(disk->reads, 1);
        check_value(array, disk, 799 * COLUMNS + 939, &values[COUNT_OF(values) - 1]);

        Error error;
        disk->is_broken = true;
        assert_false(plane_read(&plane, &page, values, &error));
        assert_string_equal(error.text, "the disk is broken");
    }
    arena_free(&arena);
}

static Pool fill_pool(const Array *array, Axes axes) {
    Pool pool = {.plane = plane_through(array, axes, 0, 1), .per = {23, 41}};
    pool.region = (Region){{3, 1}, {pool.plane.sizes[DOWN] - 3, pool.plane.sizes[ACROSS] - 1}};
    assert_true(pool_fill(&pool, NULL, &(Error){0}));
    return pool;
}

TEST(a_transposed_picture_is_the_plain_one_in_as_few_reads) {
    Arena arena = {0};
    uint16_t *data = (uint16_t *)new_noise(&arena, MATRIX_BYTES);
    uint16_t *turned = arena_array(&arena, uint16_t, MATRIX_BYTES / 2);
    data[5 * COLUMNS + 35] = data[6 * COLUMNS + 2] = 0x7fc0; /* NaN in one cell and two tiles */
    for (int64_t i = 0; i < MATRIX_BYTES / 2; i++)
        turned[i % COLUMNS * ROWS + i / COLUMNS] = data[i];
    for (int down = 0; down < 2; down++) {
        Disk *disk = new_disk(&arena, (uint8_t *)data, MATRIX_BYTES, false);
        Disk *other = new_disk(&arena, (uint8_t *)turned, MATRIX_BYTES, down);
        Axes axes = {{down, !down}};
        Pool plain = fill_pool(new_matrix(&arena, disk, ROWS, COLUMNS, false), axes);
        Pool transposed = fill_pool(new_matrix(&arena, other, ROWS, COLUMNS, true), axes);
        assert_true(plain.nan);
        assert_memory_equal(plain.peaks, transposed.peaks,
                            sizeof(Peak) * plain.cells[DOWN] * plain.cells[ACROSS]);
        assert_true(other->reads <= 2 * disk->reads);
        assert_true(other->bytes_read <= MATRIX_BYTES);
        assert_int_equal(other->unhinted_reads, 0);
        pool_free(&plain);
        pool_free(&transposed);
    }
    arena_free(&arena);
}

static void keep_stats(void *context, int index, const Scanned *scanned) {
    ((Stats *)context)[index] = scanned->failure ? stats_none() : scanned->stats;
}

enum { SMALL_COUNT = 2000, SMALL_BYTES = 4096, SCAN_BYTES = 56 << 20 };

/* Many small tensors, one that cannot be read, a transposed one and a large one. */
static Stats *scan_disk(Arena *arena, Disk *disk) {
    const Array *arrays[SMALL_COUNT + 3];
    int64_t at = 0;
    for (int i = 0; i < SMALL_COUNT; i++, at += SMALL_BYTES)
        arrays[i] = new_array(arena, DTYPE(BF16), &(int64_t){SMALL_BYTES / 2}, 1,
                              (Storage){&disk->bytes, .offset = at});
    Disk *broken = new_disk(arena, disk->data, MATRIX_BYTES, disk->bytes.is_remote);
    broken->is_broken = true;
    arrays[SMALL_COUNT] = new_matrix(arena, broken, ROWS, COLUMNS, false);
    arrays[SMALL_COUNT + 1] =
        new_array(arena, DTYPE(BF16), (int64_t[]){1024, 1024}, 2,
                  (Storage){&disk->bytes, at, .strides = (int64_t[]){1, 1024}});
    at += 2 << 20;
    arrays[SMALL_COUNT + 2] = new_array(arena, DTYPE(F32), &(int64_t){(SCAN_BYTES - at) / 4}, 1,
                                        (Storage){&disk->bytes, .offset = at});
    Stats *stats = arena_array(arena, Stats, COUNT_OF(arrays));
    assert_true(scan_arrays(arrays, COUNT_OF(arrays), false, keep_stats, stats, NULL, &(Error){0}));
    return stats;
}

TEST(a_remote_scan_hints_a_bounded_way_ahead) {
    Arena arena = {0};
    uint8_t *data = new_noise(&arena, SCAN_BYTES);
    Disk *remote = new_disk(&arena, data, SCAN_BYTES, true);
    const Stats *stats = scan_disk(&arena, remote);
    assert_int_equal(remote->unhinted_reads, 0);
    assert_int_equal(remote->bytes_read, SCAN_BYTES);
    assert_int_equal(remote->bytes_hinted, SCAN_BYTES);
    assert_true(remote->first_lead > (int64_t)SMALL_COUNT * SMALL_BYTES);
    assert_in_range(remote->longest_lead, 16 << 20, 36 << 20);
    assert_int_equal(stats[SMALL_COUNT].count, 0);
    assert_memory_equal(stats, scan_disk(&arena, new_disk(&arena, data, SCAN_BYTES, false)),
                        (SMALL_COUNT + 3) * sizeof(Stats));
    arena_free(&arena);
}

enum { STEP_BYTES = 64 << 10 };

typedef struct {
    Bytes bytes;
    int64_t steps_hinted;
} Ranks;

/* As a chunk does: the end of its archive again, and then new values. */
static void add_chunk_needs(void *context, int64_t step, Needs *needs) {
    Ranks *ranks = context;
    needs_add(needs, &ranks->bytes, ranks->bytes.size - (1 << 20), 1 << 20);
    needs_add(needs, &ranks->bytes, step * STEP_BYTES, STEP_BYTES);
    ranks->steps_hinted++;
}

TEST(hints_come_in_batches_and_repeated_ones_take_no_room) {
    Ranks ranks = {.bytes = {.size = 1 << 30, .is_remote = true}};
    Ahead *ahead = ahead_new(4096, add_chunk_needs, &ranks);
    int batches = 0;
    for (int64_t step = 0; step < 1024; step++) {
        int64_t before = ranks.steps_hinted;
        ahead_reach(ahead, step);
        if (ranks.steps_hinted > before)
            batches++;
        assert_in_range((ranks.steps_hinted - step) * STEP_BYTES, 24 << 20, 33 << 20);
    }
    assert_int_equal(batches, 8);
    ahead_free(ahead);
}

TEST(a_histogram_and_a_search_hint_what_they_read) {
    Arena arena = {0};
    uint8_t *data = new_noise(&arena, MATRIX_BYTES);
    Disk *disk = new_disk(&arena, data, MATRIX_BYTES, true);
    const Array *array = new_matrix(&arena, disk, ROWS, COLUMNS, false);
    int64_t found;
    assert_true(nonfinite_next(array, 3000000, &found, NULL, &(Error){0}));
    Stats stats = {.count = array->count, .min = -1, .max = 1};
    memset(disk->hinted, 0, MATRIX_BYTES);
    histogram_free(histogram_scan(array, &stats, NULL, &(Error){0}));
    assert_int_equal(disk->bytes_read, 2 * MATRIX_BYTES);
    assert_int_equal(disk->unhinted_reads, 0);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(needs_cover_what_is_read),
        cmocka_unit_test(the_readers_of_formats_hint_what_they_read),
        cmocka_unit_test(fetched_values_are_where_their_strides_say),
        cmocka_unit_test(a_print_and_a_page_take_few_reads),
        cmocka_unit_test(a_transposed_picture_is_the_plain_one_in_as_few_reads),
        cmocka_unit_test(a_remote_scan_hints_a_bounded_way_ahead),
        cmocka_unit_test(hints_come_in_batches_and_repeated_ones_take_no_room),
        cmocka_unit_test(a_histogram_and_a_search_hint_what_they_read),
    };
    json_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
