/* A language model that sees: each sequence has one image, whose features take the places of its
 * image tokens. */
#include "architecture/graph/builder.h"

#include <math.h>

enum { MOST_FEATURE_LAYERS = 64 };

typedef struct {
    Tower vision, text;
    Tower joint;           /* the vision tower, with the settings of the whole */
    int64_t rows, columns; /* of patches */
} Seeing;

static int state_after(Seeing *seeing, const Meta *number, bool drops_first) {
    Emitter *out = seeing->joint.out;
    int count = seeing->vision.stack->layer_count + 1;
    int64_t index = number ? setting_as_int(number, count) : -2;
    if (index < -count || index >= count)
        return emit_refusal(out, "the setting vision_feature_layer names no layer");
    int state = seeing->vision.states[index < 0 ? index + count : index];
    if (!drops_first)
        return state;
    int starts = emit_ints(out, "starts", INTS(1));
    int ends = emit_ints(out, "ends", INTS(INT32_MAX));
    return emit(out, "Slice", "patches", OF(state, starts, ends, emit_ints(out, "axes", INTS(1))));
}

/* LLaVA takes the states of some layers, and not the tower's result. */
static int project_states(Seeing *seeing) {
    Tower *joint = &seeing->joint;
    Emitter *out = joint->out;
    const Meta *strategy = setting_raw(joint->settings, "vision_feature_select_strategy");
    bool drops_first = !strategy || text_equal(strategy->text, "default");
    if (!drops_first && !text_equal(strategy->text, "full"))
        emit_refusal(out, "the setting vision_feature_select_strategy is not supported");
    const Meta *layers = setting_raw(joint->settings, "vision_feature_layer");
    int states[MOST_FEATURE_LAYERS];
    int count = 0;
    if (!layers || layers->kind != META_LIST)
        states[count++] = state_after(seeing, layers, drops_first);
    else if (layers->count < 1 || layers->count > MOST_FEATURE_LAYERS)
        return emit_refusal(out, "the setting vision_feature_layer is not supported");
    else
        for (const Meta *item = layers->first; item; item = item->next)
            states[count++] = state_after(seeing, item, drops_first);
    int x = count == 1 ? states[0] : emit_concat(out, "states", (Operands){states, count}, -1);

    bool has_bias =
        setting_as_bool(setting_raw(joint->settings, "multimodal_projector_bias"), true);
    Biased bias = has_bias ? WITH_BIAS : WITHOUT_BIAS;
    const Meta *name = setting_raw(joint->settings, "projector_hidden_act");
    int64_t width = seeing->text.width;
    x = linear(joint, SLOT_PROJECTOR, "up", x, count * joint->width, width, bias);
    x = activate(out, activation_named(out, name ? name->text : "gelu"), "activated", x);
    return linear(joint, SLOT_PROJECTOR_2, "features", x, width, width, bias);
}

/* Gemma averages squares of patches, down to a fixed number of tokens. */
static int project_pooled(Seeing *seeing, int x) {
    Tower *joint = &seeing->joint;
    Emitter *out = joint->out;
    int64_t side = (int64_t)sqrt((double)count_raw(joint, "mm_tokens_per_image", 256));
    int64_t square = seeing->rows / side;
    if (!square || seeing->rows != seeing->columns || joint->design.has_class_token)
        return emit_refusal(out, "its patches cannot be pooled to mm_tokens_per_image");
    side = seeing->rows / square;
    x = emit_transpose(out, "by_channel", x, INTS(0, 2, 1));
    x = emit_reshape(out, "grid", x, INTS(0, 0, seeing->rows, seeing->columns));
    x = emit(out, "AveragePool", "pooled", OF(x));
    with_ints(out, "kernel_shape", INTS(square, square));
    with_ints(out, "strides", INTS(square, square));
    x = emit_reshape(out, "flat", x, INTS(0, 0, side * side));
    x = emit_transpose(out, "by_token", x, INTS(0, 2, 1));
    joint->design.is_rms = true;
    joint->design.norms_add_one = true;
    x = norm(joint, SLOT_PROJECTOR_NORM, "normed", x, joint->width);
    int matrix = take(joint->builder, weights_needed(joint, SLOT_PROJECTOR).weight,
                      INTS(joint->width, seeing->text.width));
    return emit(out, "MatMul", "features", OF(x, matrix));
}

/* SigLIP may come with the head that it was trained with. */
static void spare_pooling_head(Tower *vision) {
    Builder *builder = vision->builder;
    Weights inside = layout_at_home(builder->layout, vision->stack->place, SLOT_HEAD_NORM);
    int head = module_above(builder, inside.module);
    if (head != NONE && role_of_module(builder->model, head).slot == SLOT_CLASSIFIER)
        spare_module(builder, head);
}

static int image_features(Seeing *seeing) {
    Tower *vision = &seeing->vision;
    Builder *builder = vision->builder;
    int x = tower_run(vision, embed_image(vision, &seeing->rows, &seeing->columns));
    if (vision->design.pooling == POOLING_CLIP)
        clip_pooled(vision, x); /* transformers runs the whole tower, whatever it takes of it */
    spare_pooling_head(vision);

    seeing->joint = *vision;
    seeing->joint.settings = builder->settings;
    bool pools = builder->design->pools_patches;
    Slot inner = pools ? SLOT_PROJECTOR_NORM : SLOT_PROJECTOR;
    emit_enter(vision->out, module_above(builder, weights_of(vision, inner).module));
    vision->out->scope = "projector.";
    return pools ? project_pooled(seeing, x) : project_states(seeing);
}

static int running_count(Emitter *out, const char *name, int marks, int axis) {
    int ones = emit_cast(out, "ones", marks, DTYPE(I64));
    return emit(out, "CumSum", name, OF(ones, emit_int(out, "axis", axis)));
}

/* The n-th image token of the batch gets the n-th feature. */
static int merge(Seeing *seeing, int features, int is_image, int tokens) {
    Emitter *out = seeing->text.out;
    int counts = running_count(out, "counts", emit_reshape(out, "flat", is_image, INTS(-1)), 0);
    int rows = emit(out, "Sub", "rows", OF(counts, emit_int(out, "one", 1)));
    rows = emit(out, "Reshape", "rows", OF(rows, emit(out, "Shape", "shape", OF(is_image))));
    features = emit_reshape(out, "features", features, INTS(-1, seeing->text.width));
    int placed = emit(out, "Gather", "placed", OF(features, rows));
    int where = emit_unsqueeze(out, "where", is_image, INTS(2));
    return emit(out, "Where", "merged", OF(where, placed, tokens));
}

/* The tokens of an image also see its later ones: those with as much text before them. */
static void mask_by_image(Tower *text) {
    Emitter *out = text->out;
    int types = input_tokens(text, "token_type_ids", "sequence");
    int is_image = emit(out, "Equal", "in_image", OF(types, emit_int(out, "one", 1)));
    int blocks = running_count(out, "blocks", emit(out, "Not", "in_text", OF(is_image)), 1);
    int of_queries = emit_unsqueeze(out, "of_queries", blocks, INTS(1, 3));
    int of_keys = emit_unsqueeze(out, "of_keys", blocks, INTS(1, 2));
    int same = emit(out, "Equal", "same_block", OF(of_queries, of_keys));
    same = emit(out, "And", "same_image",
                OF(same, emit_unsqueeze(out, "image_queries", is_image, INTS(1, 3))));
    int ahead = distances(out, types);
    int past = emit(out, "LessOrEqual", "is_past", OF(ahead, emit_int(out, "zero", 0)));
    text->masks[GLOBAL] = emit(out, "Or", "mask", OF(past, same));
    text->masks_are_whole = true;
    int64_t window = blueprint_cache(text->stack).window;
    if (window < 1)
        return;
    int near = emit(out, "Greater", "is_near", OF(ahead, emit_int(out, "window", -window)));
    text->masks[LOCAL] = emit(out, "And", "local_mask", OF(text->masks[GLOBAL], near));
}

static void enter_merging(Seeing *seeing) {
    const Layout *layout = seeing->text.builder->layout;
    emit_enter(seeing->text.out,
               module_around(seeing->text.builder, layout->stacks[seeing->vision.stack->place].home,
                             layout->stacks[seeing->text.stack->place].home));
    seeing->text.out->scope = "merge.";
}

static int embed_with_images(Seeing *seeing, int features) {
    Tower *text = &seeing->text;
    Emitter *out = text->out;
    int64_t token = token_number(&seeing->joint, "image_token_index image_token_id", NONE);
    if (token == NONE)
        emit_refusal(out, "the setting image_token_index is missing");
    int ids = input_tokens(text, "input_ids", "sequence");
    enter_merging(seeing);
    int is_image = emit(out, "Equal", "is_image", OF(ids, emit_int(out, "image_token", token)));
    if (token >= size_along(text->builder, weights_of(text, SLOT_TOKEN_EMBEDDING).weight, 0))
        ids = emit(out, "Where", "known_ids", OF(is_image, emit_int(out, "zero", 0), ids));
    int tokens = embed_tokens(text, ids);
    enter_merging(seeing);
    if (text->builder->design->pools_patches)
        mask_by_image(text);
    return merge(seeing, features, is_image, tokens);
}

void assemble_vision_text(Builder *builder, const BlueprintStack *vision,
                          const BlueprintStack *text) {
    Seeing seeing = {0};
    if (!tower_init(&seeing.vision, builder, vision, "vision") ||
        !tower_init(&seeing.text, builder, text, ""))
        return;
    const Design *design = &seeing.text.design;
    bool is_plain =
        design->positions == POSITIONS_ROTARY && !design->is_encoder && !design->has_sinks;
    /* transformers caps the logits of such a language model only when it stands alone. */
    bool caps = setting_raw(seeing.text.settings, "final_logit_softcapping");
    if (seeing.vision.design.assembly != ASSEMBLY_IMAGE || !is_plain || caps) {
        emit_refusal(&builder->out, "these towers are not known together");
        return;
    }
    int x = embed_with_images(&seeing, image_features(&seeing));
    add_head(&seeing.text, tower_run(&seeing.text, x));
}
