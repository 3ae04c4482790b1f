#include "agent/ggml/stage.h"

#include "agent/ggml/output.h"

/* The tokens and their positions are used by the first layer at the latest. */
enum { FIRST_NODES = 96 };

static bool looks_up(const GgmlTensor *node, const char *table) {
    return tensor_is_op(node, "GET_ROWS") && strstr(node->src[0]->name, table);
}

Landmarks stage_landmarks(GgmlGraph *graph) {
    Landmarks found = {0};
    int count = ggml.graph_n_nodes(graph);
    bool has_marks = graph_marks_computed(graph);
    for (int i = 0; i < MIN(count, FIRST_NODES) && !found.positions; i++) {
        const GgmlTensor *node = ggml.graph_node(graph, i);
        const GgmlTensor *indices = node->src[1];
        bool is_skipped = has_marks && !(node->flags & GGML_FLAG_COMPUTE);
        if (is_skipped || !indices || indices->type != GGML_I32)
            continue;
        if (!found.tokens && looks_up(node, "token_embd"))
            found.tokens = indices;
        else if (tensor_is_op(node, "ROPE") || looks_up(node, "position_embd"))
            found.positions = indices;
    }
    for (int i = count - 1; i >= 0 && !found.logits; i--)
        if (strcmp(ggml.graph_node(graph, i)->name, "result_output") == 0)
            found.logits = ggml.graph_node(graph, i);
    return found;
}

/* NULL where they are a copy on a device, which is filled only during the evaluation. */
static const int32_t *positions_of(const Landmarks *landmarks) {
    const GgmlTensor *positions = landmarks->positions;
    bool is_readable = positions && !positions->op && !strchr(positions->name, '#') &&
                       tensor_is_in_memory(positions);
    bool is_whole = is_readable && positions->ne[0] >= landmarks->tokens->ne[0];
    return is_whole ? positions->data : NULL;
}

/* Of tokens that follow one another. */
static int64_t count_runs(const int32_t *positions, int64_t count) {
    int64_t runs = 1;
    for (int64_t i = 1; i < count; i++)
        runs += positions[i] != positions[i - 1] + INT64_C(1);
    return runs;
}

/* It scores a run of tokens that goes on from the cache, as a later part of a scored text does too.
 * So there must be a sign of a draft: the context that made it, or more tokens than sequences. */
static bool checks_draft(const Stage *stage, int64_t runs, const Stage *before, bool after_other) {
    bool may_have_run = stage->tokens > 1 && runs != stage->tokens;
    if (!may_have_run || stage->outputs != stage->tokens || stage->position == 0 ||
        before->kind == STAGE_OTHER)
        return false;
    if (after_other || before->has_draft)
        return true;
    bool was_generating = before->kind == STAGE_DECODE || before->outputs == 1;
    return runs != NONE && was_generating && stage->tokens > before->outputs;
}

/* A server that generates for several slots has one token of each, and scores them all. So does a
 * program that scores a text, but its tokens follow one another. */
static bool generates(const Stage *stage, int64_t runs, const Stage *before) {
    if (stage->outputs != stage->tokens || stage->position == 0)
        return false;
    if (stage->tokens == 1)
        return true;
    if (runs == NONE)
        return stage->tokens <= before->outputs + 1 && before->kind != STAGE_OTHER;
    return runs > 1 || stage->position == before->position + 1;
}

Stage stage_of(const Landmarks *landmarks, const Stage *before, bool after_other) {
    Stage stage = {.outputs = NONE, .position = NONE};
    if (!landmarks->tokens || !landmarks->tokens->ne[0])
        return stage;
    const int32_t *positions = positions_of(landmarks);
    stage.kind = STAGE_PREFILL;
    stage.tokens = landmarks->tokens->ne[0];
    if (landmarks->logits)
        stage.outputs = landmarks->logits->ne[1] * landmarks->logits->ne[2];
    if (positions)
        stage.position = positions[0];
    int64_t runs = positions ? count_runs(positions, stage.tokens) : NONE;
    stage.has_draft = checks_draft(&stage, runs, before, after_other);
    if (stage.has_draft || generates(&stage, runs, before)) {
        stage.kind = STAGE_DECODE;
        stage.number = before->number + 1;
    }
    return stage;
}

void stage_describe(const Stage *stage, char *text, size_t room) {
    long long tokens = stage->tokens, position = stage->position;
    char rest[64] = "";
    if (stage->kind == STAGE_PREFILL) {
        if (position > 0)
            PRINT(rest, " after %lld in the cache", position);
        print_within(text, room, "the prefill, with %lld token%s%s", tokens, tokens == 1 ? "" : "s",
                     rest);
    } else if (stage->kind == STAGE_DECODE) {
        if (stage->has_draft)
            PRINT(rest, ", which checks a draft, with %lld tokens", tokens);
        else if (tokens > 1)
            PRINT(rest, ", for %lld sequences", tokens);
        else if (position > 0)
            PRINT(rest, ", at position %lld", position);
        print_within(text, room, "decode step %lld%s", (long long)stage->number, rest);
    } else {
        print_within(text, room, stage->kind == STAGE_WARM_UP ? "the warm-up" : "an evaluation");
    }
}
