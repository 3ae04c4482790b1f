/* What opening asks of a store, and what comes of its faults and delays. */
#include "mock_store.h"

#include "base/platform.h"
#include "io/local.h"
#include "io/zip.h"
#include "source/source.h"
#include "tensor/stored.h"

#undef fail /* cmocka has its own */
#include "unit.h"

#include <unistd.h>
#include <uv.h>

enum { SHARDS = 20, FOREVER_MS = 600000 };

static void add_text(MockStore *mock, const char *path, const char *text) {
    mock_store_add(mock, path, text, strlen(text));
}

/* A safetensors file with one tensor of one byte. */
static void add_weights(MockStore *mock, const char *path, const char *tensor) {
    Text file = {0};
    text_repeat(&file, ' ', sizeof(uint64_t));
    text_addf(&file, "{\"%s\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}", tensor);
    uint64_t length = file.length - sizeof length;
    memcpy(file.data, &length, sizeof length);
    text_add(&file, "\7");
    mock_store_add(mock, path, file.data, file.length);
    text_free(&file);
}

/* The folder "m", without the shard `absent`. */
static MockStore *sharded_folder(Arena *arena, int absent) {
    MockStore *mock = mock_store_new(arena);
    Text index = {0};
    text_add(&index, "{\"weight_map\":{");
    for (int i = 1; i <= SHARDS; i++) {
        const char *name = arena_printf(arena, "model-%05d-of-%05d.safetensors", i, SHARDS);
        const char *tensor = arena_printf(arena, "layers.%d.weight", i);
        text_addf(&index, "\"%s\":\"%s\"%s", tensor, name, i < SHARDS ? "," : "}}");
        if (i != absent)
            add_weights(mock, path_join(arena, "m", name), tensor);
    }
    add_text(mock, "m/model.safetensors.index.json", index.data);
    add_text(mock, "m/config.json", "{\"architectures\":[\"Tiny\"]}");
    text_free(&index);
    return mock;
}

static Model *open_in(MockStore *mock, const char *source, Progress *progress, Error *error) {
    return source_open(source, &(SourceOptions){.store = &mock->store}, progress, error);
}

TEST(a_sharded_folder_costs_one_open_and_two_reads_a_shard) {
    enum { INDEX = 1, CONFIGS_TRIED = 8 };
    Arena arena = {0};
    Error error;
    MockStore *mock = sharded_folder(&arena, NONE);
    Model *model = open_in(mock, "m", NULL, &error);
    assert_int_equal(model_tensor_count(model), SHARDS);
    assert_string_equal(model_module(model, ROOT_MODULE)->type, "Tiny");
    assert_int_equal(mock->stats, 1);
    assert_int_equal(mock->lists, 1);
    assert_int_equal(mock->opens, SHARDS + INDEX + CONFIGS_TRIED);
    assert_int_equal(mock->reads, 2 * (SHARDS + INDEX) + 1);
    assert_int_equal(mock->unhinted_reads, 0);
    model_release(model);
    arena_free(&arena);
}

TEST(naming_one_shard_opens_no_file_twice) {
    Arena arena = {0};
    Error error;
    MockStore *by_folder = sharded_folder(&arena, NONE);
    MockStore *by_shard = sharded_folder(&arena, NONE);
    model_release(open_in(by_folder, "m", NULL, &error));
    Model *model = open_in(by_shard, "m/model-00003-of-00020.safetensors", NULL, &error);
    assert_int_equal(model_tensor_count(model), SHARDS);
    assert_int_equal(by_shard->opens, by_folder->opens);
    model_release(model);
    arena_free(&arena);
}

TEST(a_missing_shard_is_known_by_its_error) {
    Arena arena = {0};
    Error error;
    MockStore *mock = sharded_folder(&arena, 4);
    Model *model = open_in(mock, "m", NULL, &error);
    assert_int_equal(model->problems.count, 1);
    assert_string_equal(model->problems.items[0],
                        "m/model-00004-of-00020.safetensors: this shard is missing");
    assert_int_equal(mock->stats, 1);
    model_release(model);
    arena_free(&arena);
}

TEST(each_part_has_its_own_format_and_config) {
    Arena arena = {0};
    Error error;
    MockStore *mock = mock_store_new(&arena);
    add_text(mock, "p/model_index.json", "{\"_class_name\":\"Pipeline\"}");
    add_weights(mock, "p/a/model.safetensors", "weight");
    add_text(mock, "p/a/config.json", "{\"width\":3}");
    mock_store_copy(mock, "p/b/model.gguf", "tests/fixtures/gguf/little.gguf");
    mock_store_copy(mock, "p/c/model.pt", "tests/fixtures/pytorch/script.pt");
    add_text(mock, "p/c/config.json", "{\"width\":5}");
    Model *model = open_in(mock, "p", NULL, &error);
    assert_int_equal(model->parts.count, 4);
    ModelPart **parts = model->parts.items;
    assert_null(parts[0]->format);
    assert_string_equal(parts[1]->format, "safetensors");
    assert_string_equal(parts[2]->format, "GGUF");
    assert_string_equal(parts[3]->format, "TorchScript");
    assert_string_equal(model->format, "safetensors");
    assert_int_equal(meta_int(parts[1]->config, "width", 0), 3);
    assert_null(parts[2]->config);
    assert_int_equal(meta_int(parts[3]->config, "width", 0), 5);
    model_release(model);
    arena_free(&arena);
}

TEST(a_failure_to_open_has_the_kind_of_its_cause) {
    static const struct {
        const char *content;
        size_t size;
        ErrorKind kind;
    } cases[] = {
        {"", 0, ERROR_DAMAGED},
        {"\x40\0\0\0\0\0\0\0{\"a\"", 12, ERROR_DAMAGED},
        {"\x03\0\0\0\0\0\0\0{a}", 11, ERROR_DAMAGED},
        {"GGUF\3\0\0\0\1", 9, ERROR_DAMAGED},
        {"PK\3\4 and no directory after it", 30, ERROR_DAMAGED},
        {"\x80\2}q", 4, ERROR_DAMAGED},
        {"\x80\2h\7.", 5, ERROR_DAMAGED},
        {"\x80\5\x97.", 4, ERROR_OTHER},    /* sound, with its buffers elsewhere */
        {"GGUF\x63\0\0\0", 8, ERROR_OTHER}, /* may be sound, and of a later version */
        {"\x89PNG", 4, ERROR_OTHER},
        {"\x89HDF\r\n\x1a\n", 8, ERROR_DAMAGED},
    };
    Arena arena = {0};
    Error error;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        MockStore *mock = mock_store_new(&arena);
        mock_store_add(mock, "f", cases[i].content, cases[i].size);
        assert_null(open_in(mock, "f", NULL, &error));
        assert_int_equal(error.kind, cases[i].kind);
    }
    assert_null(source_open("data/digits.pt/inside", &(SourceOptions){0}, NULL, &error));
    assert_int_equal(error.kind, ERROR_MISSING);
    assert_null(source_open("nobody/nothing", &(SourceOptions){0}, NULL, &error));
    assert_int_equal(error.kind, ERROR_MISSING);
    arena_free(&arena);
}

static bool names_fault(const Messages *messages) {
    for (int i = 0; i < messages->count; i++)
        if (strstr(messages->items[i], MOCK_FAULT))
            return true;
    return false;
}

/* A sum over all that a reader of the model is told: its tensors, their types and their values. */
static bool digest_model(const Model *model, uint64_t *digest, Error *error) {
    enum { FEW = 4 };
    *digest = hash_string(model_module_count(model), model_module(model, ROOT_MODULE)->type);
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        const Array *array = tensor_array(tensor);
        double values[2 * FEW] = {0};
        bool has_values = array_check_readable(array, error) && array->count;
        if (has_values && !array_read_run(array, 0, MIN(array->count, FEW), values, error))
            return false;
        *digest = hash_string(*digest, tensor_path(tensor));
        *digest = hash_string(*digest, array->dtype ? array->dtype->name : NULL);
        *digest = hash_bytes(*digest, (const char *)values, sizeof values);
    }
    return true;
}

/* Returns how many calls there were. Without a fault it sets `*digest`. With one, the fault must
 * be told, or else change nothing. */
static int open_with_fault(const char *local_path, int failing_call, uint64_t *digest) {
    Arena arena = {0};
    Error error;
    MockStore *mock = mock_store_new(&arena);
    mock_store_copy(mock, "/f", local_path);
    mock->failing_call = failing_call;
    mock->fault = ERROR_DENIED;
    Model *model = open_in(mock, "/f", NULL, &error);
    uint64_t found = 0;
    bool read = model && digest_model(model, &found, &error);
    if (!failing_call) {
        assert_true(read);
        *digest = found;
    } else if (!read) {
        if (error.kind != ERROR_DENIED || !strstr(error.text, MOCK_FAULT))
            fail_msg("%s, call %d: kind %d, %s", local_path, failing_call, error.kind, error.text);
    } else if (found != *digest && !names_fault(&model->problems) && !names_fault(&model->notes)) {
        fail_msg("%s, call %d: another model, and no word of why", local_path, failing_call);
    }
    int calls = mock->calls;
    model_release(model);
    arena_free(&arena);
    return calls;
}

TEST(a_fault_in_any_call_is_told_or_harmless) {
    static const char *const paths[] = {
        "data/digits",
        "tests/fixtures/core/types.npz",
        "tests/fixtures/gguf/little.gguf",
        "tests/fixtures/onnx/control.onnx",
        "tests/fixtures/packed/gptq4-v1",
        "tests/fixtures/packed/nf4",
        "tests/fixtures/pytorch/big_endian.pt",
        "tests/fixtures/pytorch/export.pt2",
        "tests/fixtures/pytorch/fsdp",
        "tests/fixtures/pytorch/script.pt",
        "tests/fixtures/pytorch/sharded",
        "tests/fixtures/pytorch/tar.pth",
        "tests/fixtures/pytorch/views_legacy.pt",
    };
    for (int i = 0; i < COUNT_OF(paths); i++) {
        uint64_t digest;
        int calls = open_with_fault(paths[i], 0, &digest);
        assert_true(calls > 2);
        for (int call = 1; call <= calls; call++)
            open_with_fault(paths[i], call, &digest);
    }
}

typedef struct {
    MockStore *mock;
    Progress progress;
    uv_thread_t thread;
} Canceller;

static void cancel_once_waiting(void *data) {
    Canceller *canceller = data;
    while (!canceller->mock->waiting)
        uv_sleep(1);
    canceller->progress.cancelled = true;
}

TEST(cancelling_ends_a_slow_read_and_asks_for_no_more) {
    Arena arena = {0};
    Error error;
    Canceller canceller = {.mock = sharded_folder(&arena, NONE)};
    canceller.mock->delay_ms = FOREVER_MS;
    uv_thread_create(&canceller.thread, cancel_once_waiting, &canceller);
    assert_null(open_in(canceller.mock, "m", &canceller.progress, &error));
    uv_thread_join(&canceller.thread);
    assert_int_equal(error.kind, ERROR_CANCELLED);
    assert_int_equal(canceller.mock->opens, 1);
    assert_int_equal(canceller.mock->reads, 0);
    arena_free(&arena);
}

static void add_number(Text *text, uint64_t number, size_t size) {
    text_append(text, (const char *)&number, size);
}

static uint32_t checksum_of_repeats(unsigned char byte, size_t count) {
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        sum ^= byte;
        for (int bit = 0; bit < 8; bit++)
            sum = sum & 1 ? (sum >> 1) ^ 0xedb88320 : sum >> 1;
    }
    return ~sum;
}

enum { DEFLATE_BLOCK = 50000, DEFLATE_BLOCKS = 40, INFLATED = DEFLATE_BLOCK * DEFLATE_BLOCKS };

/* A zip whose one member, "a", is all 'x', in deflate's blocks of plain bytes. */
static void add_deflated(MockStore *mock, const char *path) {
    Text fields = {0}; /* those that both of a member's headers have */
    text_append(&fields, "\x14\0\0\0\x08\0\0\0\0\0", 10);
    add_number(&fields, checksum_of_repeats('x', INFLATED), 4);
    add_number(&fields, INFLATED + 5 * DEFLATE_BLOCKS, 4);
    add_number(&fields, INFLATED, 4);
    add_number(&fields, strlen("a"), 4);
    Text zip = {0};
    text_add(&zip, "PK\3\4");
    text_append(&zip, fields.data, fields.length);
    text_add(&zip, "a");
    for (int i = 1; i <= DEFLATE_BLOCKS; i++) {
        add_number(&zip, i == DEFLATE_BLOCKS, 1);
        add_number(&zip, DEFLATE_BLOCK, 2);
        add_number(&zip, (uint16_t)~DEFLATE_BLOCK, 2);
        text_repeat(&zip, 'x', DEFLATE_BLOCK);
    }
    size_t directory = zip.length;
    text_append(&zip, "PK\1\2\x14\0", 6);
    text_append(&zip, fields.data, fields.length);
    text_repeat(&zip, '\0', 14);
    text_add(&zip, "a");
    size_t directory_size = zip.length - directory;
    text_append(&zip, "PK\5\6\0\0\0\0\1\0\1\0", 12);
    add_number(&zip, directory_size, 4);
    add_number(&zip, directory, 4);
    add_number(&zip, 0, 2);
    mock_store_add(mock, path, zip.data, zip.length);
    text_free(&fields);
    text_free(&zip);
}

TEST(cancelling_stops_inflation_and_keeps_what_is_inflated) {
    Arena arena = {0};
    Error error;
    MockStore *mock = mock_store_new(&arena);
    add_deflated(mock, "z");
    Zip *zip = zip_archive_open(&arena, store_open(&mock->store, "z", &error), &error);
    assert_non_null(zip);
    Bytes *member = zip_member_open(zip, 0, &error);
    char byte;
    assert_true(bytes_read(member, INFLATED / 2, &byte, 1, &error));

    Progress progress = {.cancelled = true};
    int64_t before = mock->bytes_read;
    progress_adopt(&progress);
    assert_false(bytes_read(member, INFLATED - 1, &byte, 1, &error));
    progress_adopt(NULL);
    assert_int_equal(error.kind, ERROR_CANCELLED);
    assert_int_equal(mock->bytes_read, before);

    assert_true(bytes_read(member, INFLATED - 1, &byte, 1, &error));
    assert_int_equal(byte, 'x');
    assert_true(mock->bytes_read - before < INFLATED * 2 / 3);
    arena_free(&arena);
}

/* A remote file whose bytes from `stall_at` on never come. Whoever waits for them is cancelled. */
typedef struct {
    Bytes bytes;
    Bytes *content;
    int64_t stall_at;
    Progress progress;
    int deaf_waits; /* that cancelling would not have ended */
} Stalling;

static bool read_or_stall(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Stalling *file = (Stalling *)bytes;
    if (offset + (int64_t)size > file->stall_at) {
        file->progress.cancelled = true;
        if (!progress_check(error))
            return false;
        file->deaf_waits++;
    }
    return bytes_read(file->content, offset, out, size, error);
}

TEST(cancelling_ends_inflation_that_waits_for_a_server) {
    for (int64_t stall_at = 100; stall_at < INFLATED; stall_at += 49999) {
        Arena arena = {0};
        Error error;
        MockStore *mock = mock_store_new(&arena);
        add_deflated(mock, "z");
        Bytes *content = store_open(&mock->store, "z", &error);
        Stalling file = {
            {"z", content->size, read_or_stall, .is_remote = true}, content, .stall_at = INT64_MAX};
        Bytes *member = zip_member_open(zip_archive_open(&arena, &file.bytes, &error), 0, &error);
        char byte;
        file.stall_at = stall_at;
        progress_adopt(&file.progress);
        assert_false(bytes_read(member, INFLATED - 1, &byte, 1, &error));
        progress_adopt(NULL);
        assert_int_equal(error.kind, ERROR_CANCELLED);
        assert_int_equal(file.deaf_waits, 0);

        file.stall_at = INT64_MAX;
        assert_true(bytes_read(member, INFLATED - 1, &byte, 1, &error));
        assert_int_equal(byte, 'x');
        arena_free(&arena);
    }
}

TEST(a_window_of_many_reads_looks_for_a_change_once) {
    enum { ROWS = 50, COLUMNS = 4000 };
    Arena arena = {0};
    Error error;
    MockStore *mock = mock_store_new(&arena);
    mock_store_add(mock, "f", arena_array(&arena, float, ROWS *COLUMNS),
                   ROWS * COLUMNS * sizeof(float));
    Bytes *file = store_open(&mock->store, "f", &error);
    Array array = {.dtype = DTYPE(F32)};
    assert_true(array_set_shape(&array, &arena, (int64_t[]){ROWS, COLUMNS}, 2, &error));
    Storage storage = {.bytes = bytes_part(&arena, file, 0, file->size)};
    assert_true(stored_attach(&array, &arena, storage, NULL));
    float column[ROWS];
    assert_true(array_read_window(&array, &(Window){{{0, ROWS, 1}, {7, 1, 1}}}, column, &error));
    assert_int_equal(mock->reads, ROWS);
    assert_int_equal(mock->confirms, 1);
    arena_free(&arena);
}

TEST(a_local_folder_lists_kinds_and_sizes_in_natural_order) {
    char folder[] = "/tmp/tenscope-unit-XXXXXX";
    assert_non_null(mkdtemp(folder));
    Arena arena = {0};
    Error error;
    const char *paths[] = {path_join(&arena, folder, "a2"), path_join(&arena, folder, "a10"),
                           path_join(&arena, folder, "b"), path_join(&arena, folder, "c"),
                           path_join(&arena, folder, "d")};
    FILE *file = fopen(paths[0], "w");
    fputs("12345", file);
    fclose(file);
    assert_int_equal(symlink("a2", paths[1]), 0);
    assert_int_equal(mkdir(paths[2], 0700), 0);
    assert_int_equal(mkfifo(paths[3], 0600), 0);
    assert_int_equal(symlink("nothing", paths[4]), 0);

    static const FolderEntry expected[] = {{"a2", ENTRY_FILE, .size = 5},
                                           {"a10", ENTRY_FILE, .size = 5},
                                           {"b", ENTRY_FOLDER, .size = 0},
                                           {"c", ENTRY_OTHER, .size = 0},
                                           {"d", ENTRY_BROKEN, .size = 0}};
    Store *store = local_store_new(&arena);
    FolderListing listing;
    assert_true(store_list(store, folder, &listing, &error));
    assert_int_equal(listing.count, COUNT_OF(expected));
    for (int i = 0; i < COUNT_OF(expected); i++) {
        assert_string_equal(listing.items[i].name, expected[i].name);
        assert_int_equal(listing.items[i].kind, expected[i].kind);
        assert_int_equal(listing.items[i].size, expected[i].size);
    }
    assert_null(store_open(store, paths[4], &error));
    assert_int_equal(error.kind, ERROR_MISSING);

    Bytes *bytes = store_open(store, paths[0], &error);
    assert_true(store_holds(store, paths[1]));
    char byte;
    Progress progress = {.cancelled = true};
    progress_adopt(&progress);
    assert_false(bytes_read(bytes, 0, &byte, 1, &error));
    progress_adopt(NULL);
    assert_int_equal(error.kind, ERROR_CANCELLED);

    for (int i = 0; i < COUNT_OF(paths); i++)
        remove(paths[i]);
    assert_false(bytes_read(bytes, 0, &byte, 1, &error));
    assert_int_equal(error.kind, ERROR_CHANGED);
    rmdir(folder);
    arena_free(&arena);
}

int main(void) {
    json_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sharded_folder_costs_one_open_and_two_reads_a_shard),
        cmocka_unit_test(naming_one_shard_opens_no_file_twice),
        cmocka_unit_test(a_missing_shard_is_known_by_its_error),
        cmocka_unit_test(each_part_has_its_own_format_and_config),
        cmocka_unit_test(a_failure_to_open_has_the_kind_of_its_cause),
        cmocka_unit_test(a_fault_in_any_call_is_told_or_harmless),
        cmocka_unit_test(cancelling_ends_a_slow_read_and_asks_for_no_more),
        cmocka_unit_test(cancelling_stops_inflation_and_keeps_what_is_inflated),
        cmocka_unit_test(cancelling_ends_inflation_that_waits_for_a_server),
        cmocka_unit_test(a_window_of_many_reads_looks_for_a_change_once),
        cmocka_unit_test(a_local_folder_lists_kinds_and_sizes_in_natural_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
