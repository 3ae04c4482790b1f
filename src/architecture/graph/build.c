/* Chooses the design, and puts the model together from its towers. */
#include "architecture/graph/build.h"

#include "architecture/graph/builder.h"
#include "model/graph_parts.h"

enum { IDLE_MODULES_NAMED = 3 };

/* The first stack with weights that takes this input and, unless that is STACK_UNNAMED, has this
 * kind. A language model often has no sign of its input. */
static const BlueprintStack *find_stack(const Builder *builder, Modality modality, StackKind kind) {
    for (int i = 0; i < builder->blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &builder->blueprint->stacks.items[i];
        if (stack->place == NONE)
            continue;
        const Stack *own = &builder->layout->stacks[stack->place];
        Modality input = own->modality ? own->modality : MODALITY_TEXT;
        if (input == modality && (!kind || own->kind == kind))
            return stack;
    }
    return NULL;
}

static int run_on_text(Tower *tower, int ids) {
    return tower_run(tower, embed_text(tower, ids));
}

static int run_on_image(Tower *tower) {
    int64_t rows, columns;
    return tower_run(tower, embed_image(tower, &rows, &columns));
}

static void assemble_text(Builder *builder) {
    Tower tower;
    if (tower_init(&tower, builder, find_stack(builder, MODALITY_TEXT, STACK_UNNAMED), ""))
        add_head(&tower, run_on_text(&tower, input_tokens(&tower, "input_ids", "sequence")));
}

static void assemble_image(Builder *builder) {
    Tower tower;
    if (tower_init(&tower, builder, find_stack(builder, MODALITY_IMAGE, STACK_UNNAMED), ""))
        add_head(&tower, run_on_image(&tower));
}

/* To classify a text, the decoder reads it again, one token late. */
static int shifted_input(Tower *decoder, int ids) {
    Emitter *out = decoder->out;
    int64_t first = token_number(decoder, "decoder_start_token_id", NONE);
    if (first == NONE || ids == NONE)
        return emit_refusal(out, "the setting decoder_start_token_id is missing");
    tower_enter(decoder);
    int pads = emit_ints(out, "pads", INTS(0, 1, 0, 0));
    int longer = emit(out, "Pad", "started", OF(ids, pads, emit_int(out, "start_token", first)));
    int starts = emit_ints(out, "starts", INTS(0));
    int ends = emit_ints(out, "ends", INTS(-1));
    return emit(out, "Slice", "ids", OF(longer, starts, ends, emit_ints(out, "axes", INTS(1))));
}

static void assemble_pair(Builder *builder) {
    const BlueprintStack *audio = find_stack(builder, MODALITY_AUDIO, STACK_ENCODER);
    const BlueprintStack *first = audio ? audio : find_stack(builder, MODALITY_TEXT, STACK_ENCODER);
    const BlueprintStack *second = find_stack(builder, MODALITY_TEXT, STACK_DECODER);
    Tower encoder, decoder;
    if (!tower_init(&encoder, builder, first, "encoder"))
        return;
    encoder.design.is_encoder = true;
    int memory = audio ? tower_run(&encoder, embed_audio(&encoder))
                       : run_on_text(&encoder, input_tokens(&encoder, "input_ids", "sequence"));
    if (builder->task == TASK_ENCODER_ONLY) {
        spare_module(builder, second ? builder->layout->stacks[second->place].home : NONE);
        emit_output(&builder->out, memory, "last_hidden_state");
        return;
    }
    if (!tower_init(&decoder, builder, second, "decoder"))
        return;
    if (decoder.width != encoder.width)
        emit_refusal(&builder->out, "its encoder and its decoder differ in width");
    decoder.design.is_encoder = false;
    decoder.memory = memory;
    bool rereads = builder->task == TASK_SEQUENCE || builder->task == TASK_ANSWER;
    int ids = rereads ? shifted_input(&decoder, encoder.ids)
                      : input_tokens(&decoder, "decoder_input_ids", "target");
    int x = run_on_text(&decoder, ids);
    if (rereads)
        decoder.ids = encoder.ids; /* where the head looks for the end */
    add_head(&decoder, x);
}

static int direction_of(Tower *tower, int x) {
    int projected = clip_projected(tower, clip_pooled(tower, x));
    emit_enter(tower->out, tower->builder->layout->root);
    return emit(tower->out, "LpNormalization", "direction", OF(projected));
}

static void assemble_contrast(Builder *builder) {
    Emitter *out = &builder->out;
    Tower vision, text;
    if (!tower_init(&vision, builder, find_stack(builder, MODALITY_IMAGE, STACK_UNNAMED),
                    "vision") ||
        !tower_init(&text, builder, find_stack(builder, MODALITY_TEXT, STACK_UNNAMED), "text"))
        return;
    int of_images = weights_of(&vision, SLOT_IMAGE_PROJECTION).weight;
    bool is_in_out = is_kernel(builder, of_images);
    int64_t common = size_along(builder, of_images, is_in_out ? 1 : 0);
    take(builder, weights_of(&text, SLOT_TEXT_PROJECTION).weight,
         is_in_out ? INTS(text.width, common) : INTS(common, text.width));
    if (builder->task != TASK_BASE && builder->task != TASK_UNSTATED)
        emit_refusal(out, "the head of its class is not known");
    int images = direction_of(&vision, run_on_image(&vision));
    int texts =
        direction_of(&text, run_on_text(&text, input_tokens(&text, "input_ids", "sequence")));
    out->scope = "head.";
    int cosines = emit(out, "Gemm", "cosines", OF(images, texts));
    with_int(out, "transB", 1);
    int logarithm = take(builder, weights_needed(&text, SLOT_LOGIT_SCALE).weight, (Ints){0});
    int logits = emit(out, "Mul", "scores", OF(cosines, emit(out, "Exp", "scale", OF(logarithm))));
    emit_output(out, logits, "logits_per_image");
    emit_output(out, emit_transpose(out, "turned", logits, INTS(1, 0)), "logits_per_text");
}

static void assemble_seeing(Builder *builder) {
    assemble_vision_text(builder, find_stack(builder, MODALITY_IMAGE, STACK_UNNAMED),
                         find_stack(builder, MODALITY_TEXT, STACK_UNNAMED));
}

static const DType *plain_float_of(const Builder *builder, Slot slot) {
    int tensor = layout_outside(builder->layout, NONE, slot).weight;
    const DType *dtype =
        tensor == NONE ? NULL : tensor_form(model_tensor(builder->model, tensor))->dtype;
    return blueprint_computes_in(dtype) ? dtype : NULL;
}

/* That of the first of these that is not packed. */
static const DType *activation_dtype(const Builder *builder) {
    static const Slot slots[] = {SLOT_TOKEN_EMBEDDING, SLOT_PATCH_EMBEDDING, SLOT_FINAL_NORM,
                                 SLOT_EMBEDDING_NORM};
    for (int i = 0; i < COUNT_OF(slots); i++)
        if (plain_float_of(builder, slots[i]))
            return plain_float_of(builder, slots[i]);
    return DTYPE(F32);
}

static const char *provenance_of(Builder *builder) {
    Text text = {0};
    text_addf(&text, "built from the %s architecture", builder->settings->family);
    for (int i = 0; i < MIN(builder->idle.count, IDLE_MODULES_NAMED); i++) {
        text_add(&text, i ? ", " : "; not run: ");
        model_add_path(&text, builder->model, ROOT_MODULE, builder->idle.items[i]);
    }
    if (builder->idle.count > IDLE_MODULES_NAMED)
        text_addf(&text, " and %d more", builder->idle.count - IDLE_MODULES_NAMED);
    const char *provenance = arena_string(&builder->out.twin->arena, text.data);
    text_free(&text);
    return provenance;
}

static void assemble(Builder *builder) {
    static void (*const assemblers[])(Builder *) = {
        [ASSEMBLY_TEXT] = assemble_text,          [ASSEMBLY_IMAGE] = assemble_image,
        [ASSEMBLY_PAIR] = assemble_pair,          [ASSEMBLY_CONTRAST] = assemble_contrast,
        [ASSEMBLY_VISION_TEXT] = assemble_seeing,
    };
    Emitter *out = &builder->out;
    const Messages *mismatches = &builder->blueprint->mismatches;
    if (mismatches->count > builder->blueprint->resized) {
        emit_refusal(out, "%s", mismatches->items[0]);
        return;
    }
    out->dtype = builder->settings->prefix ? DTYPE(F32) : activation_dtype(builder);
    assemblers[builder->design->assembly](builder);
    if (!out->refused)
        account_for_weights(builder);
    out->twin->graph->provenance = provenance_of(builder);
}

static bool explain_no_family(const Model *model, const ModelPart *part, Error *why) {
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *inner = model->parts.items[i];
        if (part == model_whole(model) && *inner->prefix &&
            design_find(meta_text(inner->config, "model_type")))
            return fail(why, "it has several parts, so name one, such as %.*s",
                        (int)strlen(inner->prefix) - 1, inner->prefix);
    }
    if (part->config)
        return fail(why, "its config names no model_type");
    if (meta_find(part->metadata, "adapter_config"))
        return fail(why, "it is an adapter, and the graph is its base model's");
    return fail(why, "it has no config (--config FILE gives one)");
}

static bool choose_design(Builder *builder, Error *why) {
    const Settings *settings = builder->settings;
    if (!settings->family)
        return explain_no_family(builder->model, builder->part, why);
    builder->design = design_find(settings->family);
    if (!builder->design || !*builder->design->classes)
        return fail(why, "the family '%.100s' is not known", settings->family);
    const char *name = settings->class_name;
    builder->task = design_task(builder->design, name);
    if (builder->task == TASK_UNKNOWN)
        return fail(why, "the class %.100s is not known", name);
    return check_conversion(builder, why);
}

Model *architecture_graph(const Model *model, const ModelPart *part, Error *why) {
    Arena arena = {0};
    Builder builder = {
        .model = model, .part = part, .settings = settings_new(&arena, part, SETTINGS_OF_WHOLE)};
    Model *twin = NULL;
    if (choose_design(&builder, why)) {
        Blueprint *blueprint = blueprint_new(model, part);
        builder.blueprint = blueprint;
        builder.layout = blueprint->layout;
        builder.spared = arena_array(&arena, bool, model_tensor_count(model));
        twin = graph_twin_new(model, part, ORIGIN_ARCHITECTURE);
        emitter_init(&builder.out, twin, why);
        assemble(&builder);
        if (!emitter_finish(&builder.out)) {
            model_release(twin);
            twin = NULL;
        }
        vec_free(&builder.idle);
        blueprint_free(blueprint);
    }
    arena_free(&arena);
    return twin;
}

const ModelPart *architecture_part_around(const Model *model, const char *path) {
    const ModelPart *innermost = model_whole(model);
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        size_t length = strlen(part->prefix);
        if (!part->config || length <= strlen(innermost->prefix))
            continue;
        if (strncmp(path, part->prefix, length - 1) == 0 &&
            (!path[length - 1] || path[length - 1] == '.'))
            innermost = part;
    }
    return innermost;
}
