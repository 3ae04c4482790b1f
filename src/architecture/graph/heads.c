/* From the last states to the outputs, which are named as transformers names them. */
#include "architecture/graph/builder.h"

#include <math.h>

/* The state at one position of each sequence: the first or the last where `marks` is highest. */
static int state_at_highest(Emitter *out, int x, int marks, bool takes_last) {
    int position = emit(out, "ArgMax", "position", OF(marks));
    with_int(out, "axis", 1);
    if (takes_last)
        with_int(out, "select_last_index", 1);
    int state = emit(out, "GatherND", "pooled", OF(x, position));
    with_int(out, "batch_dims", 1);
    return state;
}

static int token_marks(Emitter *out, int ids, int64_t token, bool marks_others) {
    int marks = emit(out, "Equal", "is_token", OF(ids, emit_int(out, "token", token)));
    if (marks_others)
        marks = emit(out, "Not", "is_other", OF(marks));
    return emit_cast(out, "marks", marks, DTYPE(I64));
}

int clip_pooled(Tower *tower, int x) {
    Emitter *out = tower->out;
    tower_enter(tower);
    emit_enter(out, module_above(tower->builder, weights_of(tower, SLOT_FINAL_NORM).module));
    if (tower->ids == NONE)
        return norm(tower, SLOT_FINAL_NORM, "pooled", emit_pick(out, "class", x, 1, 0),
                    tower->width);
    /* The first configs had a wrong end token, and the true one is the highest there is. */
    enum { WRONG_END = 2, USUAL_END = 49407 };
    int64_t end = token_number(tower, "eos_token_id", USUAL_END);
    int marks = end == WRONG_END ? tower->ids : token_marks(out, tower->ids, end, false);
    return state_at_highest(out, x, marks, false);
}

int clip_projected(Tower *tower, int pooled) {
    Slot slot = tower->ids == NONE ? SLOT_IMAGE_PROJECTION : SLOT_TEXT_PROJECTION;
    return linear(tower, slot, "projected", pooled, tower->width, ANY, WITHOUT_BIAS);
}

static const Activation *activation_or(Tower *tower, const char *name, const Activation *usual) {
    return name ? activation_named(tower->out, name) : usual;
}

static int pooler(Tower *tower, int x) {
    Emitter *out = tower->out;
    const Meta *name = setting_raw(tower->settings, "pooler_act");
    int outer =
        emit_enter(out, module_above(tower->builder, weights_of(tower, SLOT_POOLER).module));
    x = emit_pick(out, "first", x, 1, 0);
    x = linear(tower, SLOT_POOLER, "pooler", x, tower->width, ANY, WITH_BIAS);
    x = activate(out, activation_named(out, name ? name->text : "tanh"), "pooled", x);
    emit_enter(out, outer);
    return x;
}

/* Where the dense layer of a head lies, with its activation. */
static void enter_head(Tower *tower) {
    int dense = weights_of(tower, SLOT_HEAD_DENSE).module;
    emit_enter(tower->out, module_above(tower->builder, dense));
}

static int head_matrix(Tower *tower, bool *is_in_out) {
    Builder *builder = tower->builder;
    bool is_tied = setting_bool(tower->settings, SETTING_TIED_HEAD, true);
    int tensor = tower->embedding;
    builder->filled[SLOT_HEAD] = true;
    if (!is_tied || has_weight(tower, SLOT_HEAD))
        tensor = weights_needed(tower, SLOT_HEAD).weight;
    int64_t vocabulary = size_along(builder, tower->embedding, 0);
    *is_in_out = is_kernel(builder, tensor);
    return take(builder, tensor,
                *is_in_out ? INTS(tower->width, vocabulary) : INTS(vocabulary, tower->width));
}

/* BERT has it twice, and BART as a row. */
static int head_bias(Tower *tower) {
    Builder *builder = tower->builder;
    int64_t vocabulary = size_along(builder, tower->embedding, 0);
    int own = weights_of(tower, SLOT_HEAD).bias;
    int apart = weights_of(tower, SLOT_HEAD_BIAS).weight;
    builder->filled[SLOT_HEAD_BIAS] = true;
    if (tower->design.norms != NORMS_ON_SUM)
        return NONE;
    spare_tensor(builder, apart);
    if (own != NONE)
        return take(builder, own, INTS(vocabulary));
    return take(builder, apart,
                size_along(builder, apart, 1) ? INTS(1, vocabulary) : INTS(vocabulary));
}

static bool scales_output(const Tower *tower) {
    bool is_tied = setting_bool(tower->settings, SETTING_TIED_HEAD, true);
    return tower->design.may_scale_output &&
           setting_as_bool(setting_raw(tower->settings, "scale_decoder_outputs"), is_tied);
}

static int language_head(Tower *tower, int x) {
    Emitter *out = tower->out;
    if (tower->design.norms == NORMS_ON_SUM && tower->design.assembly == ASSEMBLY_TEXT) {
        enter_head(tower);
        x = linear(tower, SLOT_HEAD_DENSE, "dense", x, tower->width, tower->width, WITH_BIAS);
        const char *own = tower->design.head_activation;
        x = activate(out, activation_or(tower, own, tower->activation), "activated", x);
        x = norm(tower, SLOT_HEAD_NORM, "transformed", x, tower->width);
    }
    if (scales_output(tower))
        x = emit_scaled(out, "scaled", x, 1 / sqrt((double)tower->width));
    emit_enter(out, weights_of(tower, SLOT_HEAD_BIAS).module);
    emit_enter(out, weights_of(tower, SLOT_HEAD).module);
    bool is_in_out;
    int matrix = head_matrix(tower, &is_in_out);
    x = emit(out, "Gemm", "scores", OF(x, matrix, head_bias(tower)));
    if (!is_in_out)
        with_int(out, "transB", 1);
    double cap = positive_raw(tower, "final_logit_softcapping", 0);
    if (!cap)
        return x;
    x = emit(out, "Tanh", "squashed", OF(emit_scaled(out, "shrunk", x, 1 / cap)));
    return emit_scaled(out, "capped", x, cap);
}

static int classifier(Tower *tower, int x, int64_t labels) {
    return linear(tower, SLOT_CLASSIFIER, "classes", x, tower->width, labels, BIAS_AS_STORED);
}

static int classify_through_dense(Tower *tower, int x) {
    const char *name = tower->design.classifier_activation;
    x = linear(tower, SLOT_HEAD_DENSE, "dense", x, tower->width, tower->width, WITH_BIAS);
    x = activate(tower->out, activation_named(tower->out, name ? name : "tanh"), "activated", x);
    return classifier(tower, x, ANY);
}

static int classify_sequence(Tower *tower, int x) {
    Emitter *out = tower->out;
    Pooling pooling = tower->design.pooling;
    if (pooling == POOLING_POOLER)
        return classifier(tower, pooler(tower, x), ANY);
    enter_head(tower);
    if (pooling == POOLING_FIRST) {
        x = emit_pick(out, "first", x, 1, 0);
        return tower->ids == NONE ? classifier(tower, x, ANY) : classify_through_dense(tower, x);
    }
    if (pooling == POOLING_END) {
        int64_t end = token_number(tower, "eos_token_id", NONE);
        if (end == NONE)
            emit_refusal(out, "the setting eos_token_id is missing");
        int marks = token_marks(out, tower->ids, end, false);
        return classify_through_dense(tower, state_at_highest(out, x, marks, true));
    }
    x = classifier(tower, x, ANY);
    int64_t padding = token_number(tower, "pad_token_id", NONE);
    if (padding == NONE)
        return emit_pick(out, "last", x, 1, -1);
    return state_at_highest(out, x, token_marks(out, tower->ids, padding, true), true);
}

static void answer(Tower *tower, int x) {
    Emitter *out = tower->out;
    int both = classifier(tower, x, 2);
    emit_output(out, emit_pick(out, "starts", both, 2, 0), "start_logits");
    emit_output(out, emit_pick(out, "ends", both, 2, 1), "end_logits");
}

static void leave_headless(Tower *tower, int x, bool is_projected) {
    Emitter *out = tower->out;
    if (tower->design.pooling == POOLING_CLIP) {
        int pooled = clip_pooled(tower, x);
        const char *name = tower->ids == NONE ? "image_embeds" : "text_embeds";
        emit_output(out, is_projected ? clip_projected(tower, pooled) : pooled,
                    is_projected ? name : "pooler_output");
    }
    emit_output(out, x, "last_hidden_state");
    if (tower->design.is_encoder && has_weight(tower, SLOT_POOLER))
        emit_output(out, pooler(tower, x), "pooler_output");
}

/* Only a language head can be told from its weights. */
static Task task_of(const Tower *tower) {
    bool is_tied = setting_bool(tower->settings, SETTING_TIED_HEAD, true);
    bool has_head = is_tied || has_weight(tower, SLOT_HEAD);
    if (tower->builder->task == TASK_LANGUAGE && !has_head &&
        blueprint_is_base(tower->builder->blueprint, tower->stack))
        return TASK_BASE;
    if (tower->builder->task != TASK_UNSTATED)
        return tower->builder->task;
    if (tower->design.pooling == POOLING_CLIP || tower->embedding == NONE)
        return TASK_BASE;
    if (tower->design.is_encoder)
        return has_weight(tower, SLOT_HEAD_NORM) ? TASK_LANGUAGE : TASK_BASE;
    return has_head ? TASK_LANGUAGE : TASK_BASE;
}

static bool can_have(const Tower *tower, Task task) {
    if (tower->design.pooling == POOLING_CLIP)
        return task == TASK_BASE || task == TASK_PROJECTION;
    if (tower->embedding == NONE)
        return task == TASK_BASE || task == TASK_SEQUENCE;
    return task != TASK_PROJECTION;
}

void add_head(Tower *tower, int x) {
    Emitter *out = tower->out;
    Task task = task_of(tower);
    emit_enter(out, tower->builder->layout->root);
    out->scope = "head.";
    if (!can_have(tower, task)) {
        emit_refusal(out, "the head of its class is not known");
    } else if (task == TASK_LANGUAGE) {
        emit_output(out, language_head(tower, x), "logits");
    } else if (task == TASK_PRETRAINING) {
        int pooled = pooler(tower, x);
        emit_output(out, language_head(tower, x), "prediction_logits");
        emit_output(out, classifier(tower, pooled, 2), "seq_relationship_logits");
    } else if (task == TASK_SEQUENCE) {
        emit_output(out, classify_sequence(tower, x), "logits");
    } else if (task == TASK_TOKEN) {
        emit_output(out, classifier(tower, x, ANY), "logits");
    } else if (task == TASK_ANSWER) {
        answer(tower, x);
    } else {
        leave_headless(tower, x, task == TASK_PROJECTION);
    }
}
