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

static bool is_one_run(const int32_t *positions, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (positions[i] != positions[0] + i)
            return false;
    return true;
}

/* A server that generates for several slots has one token of each, and scores them all. So does a
 * program that scores a text, but its tokens follow one another. */
static bool generates(const Stage *stage, const int32_t *positions, const Stage *before) {
    if (stage->outputs != stage->tokens || stage->position == 0)
        return false;
    if (stage->tokens == 1)
        return true;
    if (!positions)
        return stage->tokens <= before->outputs + 1 && before->kind != STAGE_OTHER;
    return !is_one_run(positions, stage->tokens) || stage->position == before->position + 1;
}

Stage stage_of(const Landmarks *landmarks, const Stage *before) {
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
    if (generates(&stage, positions, before)) {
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
        if (tokens > 1)
            PRINT(rest, ", for %lld sequences", tokens);
        else if (position > 0)
            PRINT(rest, ", at position %lld", position);
        print_within(text, room, "decode step %lld%s", (long long)stage->number, rest);
    } else {
        print_within(text, room, stage->kind == STAGE_WARM_UP ? "the warm-up" : "an evaluation");
    }
}
