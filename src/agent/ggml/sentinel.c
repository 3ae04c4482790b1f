#include "agent/ggml/sentinel.h"

enum { HAS_NAN = 1, HAS_PLUS_INF = 2, HAS_MINUS_INF = 4 };

bool sentinel_checks(const Graph *graph, int index) {
    const Node *node = &graph->nodes.items[index];
    /* The result of SET_ROWS is the whole KV cache. Whatever reads that is checked. */
    return !node->is_view && form_is_floating(&node->form) && strcmp(node->op, "SET_ROWS") != 0;
}

/* `inf` has the bits of infinity, and `sign` the sign's. */
static inline int classify(const char *bytes, int64_t count, size_t size, uint32_t inf) {
    uint32_t sign = UINT32_C(1) << (8 * size - 1);
    uint32_t nan = 0, plus = 0, minus = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)load_le(bytes + i * size, size);
        nan |= (bits & ~sign) > inf;
        plus |= bits == inf;
        minus |= bits == (inf | sign);
    }
    return (int)(nan * HAS_NAN | plus * HAS_PLUS_INF | minus * HAS_MINUS_INF);
}

static int classify_copy(const Pass *pass, int index) {
    const Form *form = &pass->graph->nodes.items[index].form;
    const char *bytes = pass->copies[index].bytes;
    if (!bytes || !form_is_floating(form))
        return 0;
    if (form->type == GGML_F32)
        return classify(bytes, form_count(form), 4, 0x7f800000);
    return classify(bytes, form_count(form), 2, form->type == GGML_F16 ? 0x7c00 : 0x7f80);
}

/* Masks hold -Inf rightly, and so does what they are added to. From a product it is an overflow. */
static bool is_bad(int found, const Node *node) {
    bool is_product = strncmp(node->op, "MUL_MAT", 7) == 0;
    return found & (HAS_NAN | HAS_PLUS_INF) || (found && is_product);
}

static bool overlap(const GgmlTensor *a, const GgmlTensor *b) {
    uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return tensor_buffer(a) == tensor_buffer(b) && first < second + ggml.nbytes(b) &&
           second < first + ggml.nbytes(a);
}

/* Copies a node's values even if no viewer wants them. */
static void lend(Pass *pass, int index, const GgmlTensor *tensor) {
    Copy *copy = &pass->copies[index];
    if (copy->want == WANT_VALUES || pass->graph->nodes.items[index].kind == NODE_WEIGHT)
        return;
    Copy before = *copy;
    *copy = (Copy){.want = WANT_VALUES};
    pass_take(pass, index, tensor);
    copy->want = before.want;
    copy->moments = before.moments;
}

/* Gives back what `lend` has copied. */
static void take_back(Pass *pass, int index) {
    Copy *copy = &pass->copies[index];
    if (copy->want == WANT_VALUES || !copy->bytes)
        return;
    Copy kept = {copy->want, copy->moments != NULL, NULL, copy->moments, NULL};
    copy->moments = NULL;
    pass_drop(pass, index);
    *copy = kept;
}

static void lend_inputs(Pass *pass, const Node *node, bool overwritten_only) {
    for (int i = 0; i < node->input_count; i++) {
        const GgmlTensor *source = node->tensor->src[i];
        int input = node->inputs[i];
        if (input != NONE && !pass->copies[input].bytes &&
            (!overwritten_only || overlap(source, node->tensor)))
            lend(pass, input, source);
    }
}

void sentinel_prepare(Pass *pass, int index) {
    lend_inputs(pass, &pass->graph->nodes.items[index], true);
}

static bool weight_is_bad(Model *model, const char *path) {
    Values values;
    Moments moments;
    Error error;
    bool is_read =
        values_of_weight(&values, model, path, &error) && values_measure(&values, &moments, &error);
    values_close(&values);
    return is_read && (moments.nan || moments.inf);
}

static int find_origin(const Pass *pass, const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        int input = node->inputs[i];
        if (input == NONE)
            continue;
        const Node *weight = graph_weight_behind(pass->graph, input);
        if (weight && weight_is_bad(pass->model, weight->name))
            return (int)(weight - pass->graph->nodes.items);
        if (classify_copy(pass, input) & (HAS_NAN | HAS_PLUS_INF))
            return input;
    }
    return NONE;
}

void sentinel_check(Pass *pass, int index, Fault *fault) {
    const Node *node = &pass->graph->nodes.items[index];
    lend(pass, index, node->tensor);
    int found = classify_copy(pass, index);
    if (is_bad(found, node)) {
        lend_inputs(pass, node, false);
        *fault = (Fault){pass, index, found & HAS_NAN ? "NaN" : "Inf", find_origin(pass, node)};
        return;
    }
    take_back(pass, index);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != NONE)
            take_back(pass, node->inputs[i]);
}

static void describe_origin(const Fault *fault, char *text, size_t room) {
    const Node *origin = &fault->pass->graph->nodes.items[fault->inherited_from];
    print_within(text, room, "%s %s", origin->kind == NODE_WEIGHT ? "the weight" : "its input",
                 origin->name);
}

void fault_describe(const Fault *fault, char *text, size_t room) {
    const Node *node = &fault->pass->graph->nodes.items[fault->node];
    char origin[128] = "";
    if (fault->inherited_from != NONE)
        describe_origin(fault, origin, sizeof origin);
    print_within(text, room, "%s in step %lld: %s gave it as %s%s%s%s%s%s", fault->kind,
                 (long long)fault->pass->step, node->op, node->name, *node->module ? ", in " : "",
                 node->module, *origin ? "; " : "", origin, *origin ? " was not finite" : "");
}

static void write_names(Output *out, const char *key, const Fault *fault, const char *glob) {
    Picks picks = {0};
    fault_pick(fault, glob, &picks, &(Error){0});
    out_list(out, key);
    for (int i = 0; i < picks.count; i++)
        out_text(out, NULL, picks.items[i].name);
    out_end_list(out);
    vec_free(&picks);
}

void fault_write(Output *out, const char *key, const Fault *fault) {
    if (!fault->pass) {
        out_null(out, key);
        return;
    }
    const Node *node = &fault->pass->graph->nodes.items[fault->node];
    char text[512];
    fault_describe(fault, text, sizeof text);
    out_object(out, key);
    out_text(out, "text", text);
    out_text(out, "kind", fault->kind);
    out_int(out, "step", fault->pass->step);
    out_int(out, "rank", 0);
    out_text(out, "phase", "forward");
    out_text(out, "op", node->op);
    out_text(out, "module", node->module);
    out_bool(out, "inherited", fault->inherited_from != NONE);
    if (fault->inherited_from != NONE) {
        describe_origin(fault, text, sizeof text);
        out_text(out, "origin", text);
    }
    write_names(out, "tensors", fault, "@fault:[io]*");
    write_names(out, "batch", fault, "@fault:batch:*");
    out_end_object(out);
}

static bool pick_if(Picks *picks, const char *glob, const char *name, int node, int order) {
    return node == NONE || !name_matches(glob, name) || picks_add(picks, node, order, "%s", name);
}

bool fault_pick(const Fault *fault, const char *glob, Picks *picks, Error *error) {
    if (!fault->pass)
        return fail(error, "the process has not broken on a NaN or Inf");
    const Graph *graph = fault->pass->graph;
    const Node *node = &graph->nodes.items[fault->node];
    int before = picks->count;
    for (int i = 0; i < node->input_count; i++) {
        char name[32];
        PRINT(name, "@fault:input%d", i);
        pick_if(picks, glob, name, node->inputs[i], i);
    }
    pick_if(picks, glob, "@fault:output", fault->node, GGML_SOURCES);
    pick_if(picks, glob, "@fault:batch:input_ids", graph->tokens, GGML_SOURCES + 1);
    return picks->count > before ||
           fail(error, "no tensor '%s'; the break has @fault:input0 and @fault:output", glob);
}
