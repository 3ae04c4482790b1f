#include "formats/torch/megatron.h"

#include "formats/formats.h"
#include "formats/torch/walk.h"

enum { LARGEST_SETTINGS = 10000 };

void megatron_expect(const Load *load, const char *folder) {
    Arena scratch = {0};
    store_expect(load->store, path_join(&scratch, folder, "metadata.json"), 0, LARGEST_SETTINGS);
    formats_expect_header(load->store, path_join(&scratch, folder, "common.pt"),
                          USUAL_LISTING_BYTES);
    arena_free(&scratch);
}

bool megatron_wrote(const Load *load, const char *folder) {
    Arena scratch = {0};
    Error ignored;
    const char *path = path_join(&scratch, folder, "metadata.json");
    Bytes *bytes = store_has(load->store, path) ? store_open(load->store, path, &ignored) : NULL;
    bool wrote =
        bytes && bytes->size <= LARGEST_SETTINGS &&
        json_string(json_read(&scratch, bytes, 0, bytes->size, &ignored), "sharded_backend");
    arena_free(&scratch);
    return wrote;
}

/* Layers that differ from each other are saved apart, under their numbers. */
static bool stacks_layers(const char *name) {
    const char *layers = strstr(name, ".layers.");
    return layers && !text_is_digit(layers[strlen(".layers.")]);
}

/* With one axis more, a norm would be guessed to be a Linear. */
void megatron_mark_stacked(Model *model, Tensor *tensor, const char *name) {
    static const char stacked[] = "the first axis runs over the layers";
    Traits *traits = tensor_edit(tensor);
    if (traits->array.rank < 1 || !stacks_layers(name))
        return;
    traits->note =
        traits->note ? arena_printf(&model->arena, "%s; %s", stacked, traits->note) : stacked;
    if (tensor->module != ROOT_MODULE && text_equal(tensor->label, "weight"))
        model_edit_module(model, tensor->module)->type = "Stacked";
}

typedef struct {
    Reader reader;
    Array flat;
} Blocks;

/* The window on `flat` of the values that follow `index` along the last axis, `step` apart, in the
 * same block: `most` of them at most. */
static int64_t find_run(const Array *array, const Array *flat, const int64_t *index, int64_t step,
                        int64_t most, Window *run) {
    int64_t position = 0;
    int64_t count = most;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t size = array->shape[axis] / flat->shape[axis];
        int64_t within = index[axis] % size;
        run->axes[axis] = (Range){index[axis] / size, 1, 1};
        position = position * size + within;
        count = MIN(most, (step > 0 ? size - 1 - within : within) / llabs(step) + 1);
    }
    run->axes[array->rank] = (Range){position, count, step};
    return count;
}

static bool read_blocks(const Array *array, const Window *window, void *out, Error *error) {
    const Array *flat = &((const Blocks *)array->reader)->flat;
    int last = array->rank - 1;
    Range row = window->axes[last];
    int64_t step = row.count > 1 ? row.step : 1;
    int64_t counted[LIMIT_RANK] = {0};
    char *next = out;
    do {
        int64_t index[LIMIT_RANK];
        for (int axis = 0; axis < last; axis++)
            index[axis] = window->axes[axis].start + counted[axis] * window->axes[axis].step;
        for (int64_t done = 0; done < row.count;) {
            index[last] = row.start + done * step;
            Window run;
            int64_t count = find_run(array, flat, index, step, row.count - done, &run);
            if (!array_read_window(flat, &run, next, error))
                return false;
            next += count * repr_size(array->dtype->repr);
            done += count;
        }
    } while (window_advance(window, last, counted));
    return true;
}

/* In each block that the window meets, all from the first value that it may take to the last. */
static void add_needs(const Array *array, const Window *window, Needs *needs) {
    const Array *flat = &((const Blocks *)array->reader)->flat;
    Window blocks;
    int64_t first = 0;
    int64_t last = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        Range range = window->axes[axis];
        int64_t size = array->shape[axis] / flat->shape[axis];
        int64_t end = range.start + (range.count - 1) * range.step;
        int64_t low = MIN(range.start, end);
        int64_t high = MAX(range.start, end);
        bool in_one = low / size == high / size;
        blocks.axes[axis] = (Range){low / size, high / size - low / size + 1, 1};
        first = first * size + (in_one ? low % size : 0);
        last = last * size + (in_one ? high % size : size - 1);
    }
    blocks.axes[array->rank] = (Range){first, last - first + 1, 1};
    array_add_needs(flat, &blocks, needs);
}

static bool blocks_fit(const Array *flat, const Array *whole) {
    if (!whole->rank || flat->rank != whole->rank + 1 || flat->count != whole->count)
        return false;
    for (int axis = 0; axis < whole->rank; axis++)
        if (!flat->shape[axis] || whole->shape[axis] % flat->shape[axis])
            return false;
    return true;
}

bool megatron_unflatten(Array *array, Arena *arena, const int64_t *shape, int rank, Error *error) {
    static const ReaderOps ops = {.window = read_blocks, .needs = add_needs};
    Array whole = *array;
    if (!array_set_shape(&whole, arena, shape, rank, error))
        return false;
    if (!blocks_fit(array, &whole))
        return fail_damaged(error, "its flattened blocks do not make up its shape");
    if (array->reader) {
        Blocks *blocks = arena_new(arena, Blocks);
        *blocks = (Blocks){{&ops}, *array};
        whole.reader = &blocks->reader;
    }
    *array = whole;
    return true;
}

void megatron_load_common(Load *load, const char *folder) {
    Model *model = load->model;
    const char *path = path_join(&model->arena, folder, "common.pt");
    if (!store_has(load->store, path))
        return;
    int first = model_tensor_count(model);
    Load common;
    Error error;
    if (!load_open_beside(load, path, &common, &error) ||
        !torch_load_beside(&common, "common_state", &error))
        load_report_unread(model, path, &error);
    for (int i = first; i < model_tensor_count(model); i++)
        model_edit_tensor(model, i)->kind = KIND_ARRAY;
}
