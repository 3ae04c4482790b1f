/* From tokens, pixels or audio to the states that the first layer takes. */
#include "architecture/graph/builder.h"

#include <math.h>

#define BATCH ((Dim){NONE, "batch"})

int input_tokens(Tower *tower, const char *name, const char *length_name) {
    Dim dims[] = {BATCH, {NONE, length_name}};
    return emit_input(tower->out, name, DTYPE(I64), dims, COUNT_OF(dims));
}

static int look_up(Tower *tower, Slot slot, const char *name, int ids) {
    Emitter *out = tower->out;
    Weights weights = weights_needed(tower, slot);
    int table = take(tower->builder, weights.weight, INTS(ANY, tower->width));
    emit_enter(out, weights.module);
    return emit_as_activation(out, emit(out, "Gather", name, OF(table, ids)));
}

int embed_tokens(Tower *tower, int ids) {
    tower_enter(tower);
    tower->ids = ids;
    tower->embedding = weights_of(tower, SLOT_TOKEN_EMBEDDING).weight;
    int x = look_up(tower, SLOT_TOKEN_EMBEDDING, "tokens", ids);
    if (tower->design.scales_embedding)
        x = emit_scaled(tower->out, "scaled", x, sqrt((double)tower->width));
    return x;
}

/* What joins embeddings goes in the module that holds them, if they have one to themselves. */
static void enter_embeddings(Tower *tower) {
    int module = weights_of(tower, SLOT_POSITION_EMBEDDING).module;
    bool is_bare = module != NONE && model_module(tower->builder->model, module)->child_count;
    emit_enter(tower->out, is_bare ? module : module_above(tower->builder, module));
}

/* With only one type, no tokenizer gives any. */
static int add_types(Tower *tower, int x) {
    Weights weights = weights_of(tower, SLOT_TYPE_EMBEDDING);
    int rows;
    if (size_along(tower->builder, weights.weight, 0) == 1)
        rows = take(tower->builder, weights.weight, INTS(1, tower->width));
    else
        rows = look_up(tower, SLOT_TYPE_EMBEDDING, "types",
                       input_tokens(tower, "token_type_ids", "sequence"));
    enter_embeddings(tower);
    return emit(tower->out, "Add", "typed", OF(x, rows));
}

static int finish(Tower *tower, int x) {
    if (!tower->design.has_embedding_norm)
        return x;
    return norm(tower, SLOT_EMBEDDING_NORM, "embedded", x, tower->width);
}

int embed_text(Tower *tower, int ids) {
    int x = embed_tokens(tower, ids);
    if (tower->design.has_types)
        x = add_types(tower, x);
    Positions positions = tower->design.positions;
    if (positions == POSITIONS_LEARNED || positions == POSITIONS_PAST_PADDING) {
        enter_embeddings(tower);
        x = add_learned_positions(tower, x);
    }
    return finish(tower, x);
}

/* For inputs of one length, which have a row for each position. */
static int add_all_positions(Tower *tower, int x, int64_t count) {
    Builder *builder = tower->builder;
    Weights weights = weights_needed(tower, SLOT_POSITION_EMBEDDING);
    bool has_batch_axis = size_along(builder, weights.weight, 2);
    int table = take(builder, weights.weight,
                     has_batch_axis ? INTS(1, count, tower->width) : INTS(count, tower->width));
    emit_enter(tower->out, weights.module);
    return emit(tower->out, "Add", "placed", OF(x, table));
}

/* A setting that is one number, or a height and a width. */
static int64_t side_of(Tower *tower, Setting setting, const char *meaning, int axis) {
    int64_t side = setting_int_at(tower->settings, setting, axis, 0);
    if (side > 0 && side <= INT32_MAX)
        return side;
    emit_refusal(tower->out, "the size of %s is not known", meaning);
    return 1;
}

static int put_class_token_first(Tower *tower, int x) {
    Emitter *out = tower->out;
    int tensor = weights_needed(tower, SLOT_CLASS_TOKEN).weight;
    bool is_vector = !size_along(tower->builder, tensor, 1);
    int token =
        take(tower->builder, tensor, is_vector ? INTS(tower->width) : INTS(1, 1, tower->width));
    int batch = emit(out, "Shape", "batch", OF(x));
    with_int(out, "end", 1);
    int shape = emit_concat(out, "shape", OF(batch, emit_ints(out, "ones", INTS(1, 1))), 0);
    int tokens = emit_as_activation(out, emit(out, "Expand", "class_tokens", OF(token, shape)));
    return emit_concat(out, "tokens", OF(tokens, x), 1);
}

int embed_image(Tower *tower, int64_t *rows, int64_t *columns) {
    Builder *builder = tower->builder;
    Emitter *out = tower->out;
    int64_t height = side_of(tower, SETTING_IMAGE_SIZE, "images", 0);
    int64_t width = side_of(tower, SETTING_IMAGE_SIZE, "images", 1);
    int64_t patch[] = {side_of(tower, SETTING_PATCH_SIZE, "patches", 0),
                       side_of(tower, SETTING_PATCH_SIZE, "patches", 1)};
    *rows = height / patch[0];
    *columns = width / patch[1];
    if (!*rows || !*columns)
        emit_refusal(out, "its patches are larger than its images");
    Weights weights = weights_needed(tower, SLOT_PATCH_EMBEDDING);
    int kernel =
        take_convolution(builder, weights.weight, INTS(tower->width, ANY, patch[0], patch[1]));
    int bias = take(builder, weights.bias, INTS(tower->width));
    Dim dims[] = {BATCH, {inputs_of(builder, weights.weight), NULL}, {height, NULL}, {width, NULL}};
    int x = emit_input(out, "pixel_values", out->dtype, dims, COUNT_OF(dims));
    tower_enter(tower);
    emit_enter(out, weights.module);
    x = emit(out, "Conv", "patches", OF(x, kernel, bias));
    with_ints(out, "strides", INTS(patch[0], patch[1]));
    enter_embeddings(tower);
    int64_t count = *rows * *columns;
    x = emit_reshape(out, "flat", x, INTS(0, 0, count));
    x = emit_transpose(out, "by_patch", x, INTS(0, 2, 1));
    if (tower->design.has_class_token) {
        x = put_class_token_first(tower, x);
        count++;
    }
    return finish(tower, add_all_positions(tower, x, count));
}

static int convolve_frames(Tower *tower, Slot slot, int x, int64_t channels, int stride) {
    Emitter *out = tower->out;
    Weights weights = weights_needed(tower, slot);
    int kernel = take_convolution(tower->builder, weights.weight, INTS(tower->width, channels, 3));
    int bias = take_bias(tower->builder, weights, INTS(tower->width));
    int outer = emit_enter(out, weights.module);
    x = emit(out, "Conv", "convolved", OF(x, kernel, bias));
    with_ints(out, "pads", INTS(1, 1));
    with_ints(out, "strides", INTS(stride));
    emit_enter(out, outer);
    return emit(out, "Gelu", "activated", OF(x));
}

/* Two frames of a mel spectrogram make one position. */
int embed_audio(Tower *tower) {
    Emitter *out = tower->out;
    int64_t bins = inputs_of(tower->builder, weights_of(tower, SLOT_STEM_1).weight);
    int64_t count = count_raw(tower, "max_source_positions", NAN);
    Dim dims[] = {BATCH, {bins, NULL}, {2 * count, NULL}};
    int x = emit_input(out, "input_features", out->dtype, dims, COUNT_OF(dims));
    tower_enter(tower);
    x = convolve_frames(tower, SLOT_STEM_1, x, bins, 1);
    x = convolve_frames(tower, SLOT_STEM_2, x, tower->width, 2);
    return add_all_positions(tower, emit_transpose(out, "by_frame", x, INTS(0, 2, 1)), count);
}
