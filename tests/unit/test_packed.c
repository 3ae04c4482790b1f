/* Random windows of packed weights: their values are those of the whole, and their needs cover what
 * they read. The weights are noise, and large enough for each piece to be read in parts. */
#include "mock_store.h"

#include "analysis/values/pool.h"
#include "source/source.h"

#undef fail /* cmocka has its own */
#include "unit.h"

enum { WINDOWS = 60, MOST_STORED = 6 };

typedef struct {
    const char *name, *dtype;
    int size; /* of an element */
    int64_t shape[3];
    const char *content; /* its first bytes; or NULL for noise */
    int groups;          /* if not 0, it is indices below this: in order, or if negative in none */
} Stored;

typedef struct {
    const char *dtype, *config;
    Stored pieces[MOST_STORED];
} Case;

#define METHOD(rest) "{\"quantization_config\":{\"quant_method\":" rest "}}"
#define NF4_STATE \
    "{\"blocksize\":16,\"shape\":[1001,999],\"nested_blocksize\":4,\"nested_offset\":0.5}"
#define MXFP8_MARK "{\"format\":\"mxfp8\"}"

static const Case cases[] = {
    {"gptq4",
     METHOD("\"gptq\",\"meta\":{\"quantizer\":[\"gptqmodel:2\"]}"),
     {{"qweight", "I32", 4, .shape = {32, 5000}},
      {"qzeros", "I32", 4, .shape = {16, 625}},
      {"scales", "F16", 2, .shape = {16, 5000}},
      {"g_idx", "I32", 4, {256}, .groups = -16}}},
    {"gptq3",
     METHOD("\"gptq\""),
     {{"qweight", "I32", 4, .shape = {864, 96}},
      {"qzeros", "I32", 4, .shape = {1152, 9}},
      {"scales", "F16", 2, .shape = {1152, 96}},
      {"g_idx", "I32", 4, {9216}, .groups = 1152}}},
    {"awq4",
     METHOD("\"awq\""),
     {{"qweight", "I32", 4, .shape = {96, 1100}},
      {"qzeros", "I32", 4, .shape = {12, 1100}},
      {"scales", "F16", 2, .shape = {12, 8800}}}},
    {"int3",
     METHOD("\"compressed-tensors\""),
     {{"weight_packed", "I32", 4, .shape = {96, 864}},
      {"weight_scale", "F16", 2, .shape = {96, 1152}},
      {"weight_zero_point", "I32", 4, .shape = {9, 1152}},
      {"weight_g_idx", "I32", 4, {9216}, .groups = -1152},
      {"weight_shape", "I32", 4, {2}, .content = "\x60\0\0\0\0\x24\0\0"}}},
    {"fp8",
     METHOD("\"fp8\""), /* matrices that share their scales */
     {{"weight", "F8_E4M3", 1, .shape = {5, 300, 700}},
      {"weight_scale", "F32", 4, .shape = {1, 150, 100}}}},
    {"fp8",
     "{}", /* tiled scales */
     {{"weight", "U8", 1, .shape = {380, 3168}},
      {"weight_scale", "U8", 1, .shape = {384, 100}},
      {"comfy_quant", "U8", 1, {sizeof MXFP8_MARK - 1}, .content = MXFP8_MARK}}},
    {"nvfp4",
     METHOD("\"modelopt\""), /* pairs of rows */
     {{"weight", "U8", 1, .shape = {3, 160, 1001}},
      {"weight_scale", "F8_E4M3", 1, .shape = {3, 20, 1001}},
      {"weight_scale_2", "F32", 4, .shape = {3}}}},
    {"int5",
     "{\"quantization\":{\"bits\":5,\"group_size\":32}}",
     {{"weight", "U32", 4, .shape = {4, 700, 45}},
      {"scales", "F16", 2, .shape = {4, 700, 9}},
      {"biases", "F16", 2, .shape = {4, 700, 9}}}},
    {"int2",
     "{}", /* bands of rows, the last of them short */
     {{"weight._data._data", "U8", 1, .shape = {2251, 100}},
      {"weight._scale", "F32", 4, .shape = {9001, 1}},
      {"weight._shift", "F32", 4, .shape = {9001, 1}}}},
    {"nf4",
     "{}",
     {{"weight", "U8", 1, .shape = {500000, 1}},
      {"weight.absmax", "U8", 1, .shape = {62500}},
      {"weight.quant_map", "F32", 4, .shape = {16}},
      {"weight.nested_absmax", "F32", 4, .shape = {15625}},
      {"weight.nested_quant_map", "F32", 4, .shape = {256}},
      {"weight.quant_state.bitsandbytes__nf4",
       "U8",
       1,
       {sizeof NF4_STATE - 1},
       .content = NF4_STATE}}},
};

static uint64_t seed = 1;

static int64_t below(int64_t limit) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(seed >> 33) % limit;
}

/* Bytes that lack bit 6 make no NaN in any type. */
static void add_content(Text *data, const Stored *stored, int64_t count) {
    if (stored->content) {
        text_append(data, stored->content, count * stored->size);
        return;
    }
    for (int64_t i = 0; stored->groups && i < count; i++) {
        int64_t group = stored->groups < 0 ? below(-stored->groups) : i * stored->groups / count;
        text_append(data, (const char *)&group, stored->size);
    }
    for (int64_t i = 0; !stored->groups && i < count * stored->size; i++)
        text_append(data, &(char){(char)(below(256) & 0xbf)}, 1);
}

static void add_case(MockStore *mock, const Case *own) {
    Text file = {0};
    Text data = {0};
    text_repeat(&file, ' ', sizeof(uint64_t));
    for (int i = 0; i < MOST_STORED && own->pieces[i].name; i++) {
        const Stored *stored = &own->pieces[i];
        int64_t count = 1;
        size_t start = data.length;
        text_addf(&file, "%c\"a.%s\":{\"dtype\":\"%s\",\"shape\":", i ? ',' : '{', stored->name,
                  stored->dtype);
        for (int axis = 0; axis < COUNT_OF(stored->shape) && stored->shape[axis]; axis++) {
            text_addf(&file, "%c%lld", axis ? ',' : '[', (long long)stored->shape[axis]);
            count *= stored->shape[axis];
        }
        add_content(&data, stored, count);
        text_addf(&file, "],\"data_offsets\":[%zu,%zu]}", start, data.length);
    }
    text_add(&file, "}");
    memcpy(file.data, &(uint64_t){file.length - sizeof(uint64_t)}, sizeof(uint64_t));
    text_append(&file, data.data, data.length);
    mock_store_add(mock, "m/model.safetensors", file.data, file.length);
    mock_store_add(mock, "m/config.json", own->config, strlen(own->config));
    text_free(&file);
    text_free(&data);
}

/* While `needed` has a flag for each byte of the file, all that is read must have one. */
static bool (*read_of_mock)(Bytes *, int64_t, void *, size_t, Error *);
static char *needed;

static bool read_if_needed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    if (needed)
        assert_null(memchr(needed + offset, 0, size));
    return read_of_mock(bytes, offset, out, size, error);
}

static Range random_range(int64_t size) {
    static const int64_t steps[] = {1, 1, 1, 1, -1, 3, -7, 130, 1100};
    if (!below(5))
        return (Range){0, size, 1};
    Range range = {below(size), 1, steps[below(COUNT_OF(steps))]};
    int64_t most = (range.step > 0 ? size - 1 - range.start : range.start) / llabs(range.step) + 1;
    range.count += below(below(2) ? most : MIN(most, 4));
    return range;
}

static void assert_part_of(const Array *array, const float *whole, const Window *window,
                           const float *values) {
    int64_t counter[LIMIT_RANK] = {0};
    do {
        int64_t index[LIMIT_RANK];
        for (int axis = 0; axis < array->rank; axis++)
            index[axis] = window->axes[axis].start + counter[axis] * window->axes[axis].step;
        float wanted = whole[array_ravel(array, index)];
        if (*values++ != wanted)
            fail_msg("%s: %a, not %a", array->dtype->name, values[-1], wanted);
    } while (window_advance(window, array->rank, counter));
}

static Model *open_case(MockStore *mock) {
    Model *model = source_open("m", &(SourceOptions){.store = &mock->store}, NULL, &(Error){0});
    assert_non_null(model);
    return model;
}

static const Array *weight_of(const Model *model) {
    return tensor_array(model_tensor(model, model_find_tensor(model, "a.weight")));
}

/* A new model has nothing at hand from earlier windows. */
static void check_window(MockStore *mock, const Bytes *file, const Array *kept,
                         const float *whole) {
    Model *model = open_case(mock);
    Window window;
    for (int axis = 0; axis < kept->rank; axis++)
        window.axes[axis] = random_range(kept->shape[axis]);
    Needs needs = {0};
    int reads = mock->reads;
    array_add_needs(weight_of(model), &window, &needs);
    assert_int_equal(mock->reads, reads);
    needed = mem_array(char, file->size);
    for (int i = 0; i < needs.count; i++)
        memset(needed + needs.items[i].offset, 1, needs.items[i].size);
    float *values = mem_array(float, window_count(&window, kept->rank));
    const Array *both[] = {weight_of(model), kept};
    for (int i = 0; i < COUNT_OF(both); i++) {
        assert_true(array_read_window(both[i], &window, values, &(Error){0}));
        assert_part_of(kept, whole, &window, values);
    }
    free(values);
    free(needed);
    needed = NULL;
    vec_free(&needs);
    model_release(model);
}

TEST(windows_agree_with_the_whole_and_read_only_what_they_need) {
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Arena arena = {0};
        Error error;
        MockStore *mock = mock_store_new(&arena);
        add_case(mock, &cases[i]);
        Bytes *file = mock->store.ops->open(&mock->store, "m/model.safetensors", &error);
        read_of_mock = file->read;
        file->read = read_if_needed;
        Model *model = open_case(mock);
        const Array *array = weight_of(model);
        assert_string_equal(array->dtype->name, cases[i].dtype);
        float *whole = arena_array(&arena, float, array->count);
        assert_true(array_read_run(array, 0, array->count, whole, &error));
        for (int round = 0; round < WINDOWS; round++)
            check_window(mock, file, array, whole);
        model_release(model);
        arena_free(&arena);
    }
}

TEST(a_read_that_fails_leaves_nothing_wrong_at_hand) {
    Arena arena = {0};
    Error error;
    MockStore *mock = mock_store_new(&arena);
    add_case(mock, &cases[0]);
    Window window = {{{4000, 2, 1}, {100, 3, 1}}};
    float wanted[6];
    float got[6];
    Model *model = open_case(mock);
    int reads = mock->reads;
    assert_true(array_read_window(weight_of(model), &window, wanted, &error));
    reads = mock->reads - reads;
    model_release(model);
    for (int failing = 1; failing <= reads; failing++) {
        model = open_case(mock);
        mock->failing_call = mock->calls + failing;
        assert_false(array_read_window(weight_of(model), &window, got, &error));
        assert_non_null(strstr(error.text, MOCK_FAULT));
        assert_true(array_read_window(weight_of(model), &window, got, &error));
        assert_memory_equal(got, wanted, sizeof got);
        model_release(model);
    }
    arena_free(&arena);
}

/* Strips across their storage take few reads too, but each of those is of the whole piece. */
TEST(a_heatmap_reads_each_byte_about_once) {
    static const Case large[] = {
        {"mxfp4",
         "{}",
         {{"weight_blocks", "U8", 1, .shape = {2048, 128, 16}},
          {"weight_scales", "U8", 1, .shape = {2048, 128}}}},
        {"awq4",
         METHOD("\"awq\""),
         {{"qweight", "I32", 4, .shape = {2048, 512}},
          {"qzeros", "I32", 4, .shape = {16, 512}},
          {"scales", "F16", 2, .shape = {16, 4096}}}},
    };
    for (int i = 0; i < COUNT_OF(large); i++) {
        Arena arena = {0};
        MockStore *mock = mock_store_new(&arena);
        add_case(mock, &large[i]);
        Model *model = open_case(mock);
        const Array *array = weight_of(model);
        Pool pool = {.plane = plane_through(array, axes_choose(array), 0, 1),
                     .region = {.count = {array->shape[0], array->shape[1]}},
                     .per = {64, 64}};
        mock->bytes_read = 0;
        assert_true(pool_fill(&pool, NULL, &(Error){0}));
        assert_in_range(mock->bytes_read, array->count / 2, array->count * 3 / 4);
        pool_free(&pool);
        model_release(model);
        arena_free(&arena);
    }
}

int main(void) {
    json_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_agree_with_the_whole_and_read_only_what_they_need),
        cmocka_unit_test(a_read_that_fails_leaves_nothing_wrong_at_hand),
        cmocka_unit_test(a_heatmap_reads_each_byte_about_once),
    };
    return cmocka_run_group_tests_name("packed", tests, NULL, NULL);
}
