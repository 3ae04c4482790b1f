#include "agent/ggml/pass.h"

#include "agent/ggml/bounds.h"

static atomic_size_t copied_bytes; /* by all passes */

#define NO_ROOM "the agent's copies would take over 1 GiB; ask for fewer, or for a shorter prompt"

Pass *pass_new(Model *model, Graph *graph) {
    Pass *pass = calloc(1, sizeof *pass);
    Copy *copies = calloc(graph->nodes.count, sizeof *copies);
    if (!pass || !copies) {
        free(pass);
        free(copies);
        return NULL;
    }
    *pass = (Pass){.references = 1,
                   .model = model_retain(model),
                   .graph = graph_retain(graph),
                   .copies = copies};
    return pass;
}

Pass *pass_retain(Pass *pass) {
    if (pass)
        pass->references++;
    return pass;
}

static size_t size_of(const Pass *pass, int node) {
    const Form *form = &pass->graph->nodes.items[node].form;
    return form_bytes(form, form_count(form));
}

static char *borrow(size_t size) {
    char *bytes = NULL;
    if (size <= MOST_COPY_BYTES && atomic_fetch_add(&copied_bytes, size) <= MOST_COPY_BYTES - size)
        bytes = malloc(MAX(size, 1));
    if (!bytes && size <= MOST_COPY_BYTES)
        copied_bytes -= size;
    return bytes;
}

static void give_back(char *bytes, size_t size) {
    if (bytes)
        copied_bytes -= size;
    free(bytes);
}

void pass_drop(Pass *pass, int node) {
    Copy *copy = &pass->copies[node];
    if (copy->bytes)
        give_back(copy->bytes, size_of(pass, node));
    free(copy->moments);
    *copy = (Copy){0};
}

void pass_release(Pass *pass) {
    if (!pass || --pass->references)
        return;
    for (int i = 0; i < pass->graph->nodes.count; i++)
        pass_drop(pass, i);
    free(pass->copies);
    graph_release(pass->graph);
    model_release(pass->model);
    free(pass);
}

void pass_want(Pass *pass, int node, Want want) {
    if (node != NONE && pass->graph->nodes.items[node].kind != NODE_WEIGHT)
        pass->copies[node].want = MAX(pass->copies[node].want, want);
}

static bool keep(Pass *pass, int node, size_t *room) {
    if (node == NONE)
        return false;
    if (pass->copies[node].want == WANT_VALUES)
        return true;
    if (size_of(pass, node) > *room) {
        pass->left_out++;
        return false;
    }
    *room -= size_of(pass, node);
    pass_want(pass, node, WANT_VALUES);
    return true;
}

/* The KV cache is large, and is no result of this evaluation. */
static bool is_state(const Graph *graph, const Node *node) {
    const GgmlTensor *base = node->tensor->view_src ? node->tensor->view_src : node->tensor;
    int index = graph_find(graph, base);
    bool is_made = index != NONE && graph->nodes.items[index].kind == NODE_OP;
    return !is_made && !(base->flags & GGML_FLAG_INPUT);
}

void pass_want_for_pause(Pass *pass, bool layers_only) {
    const Graph *graph = pass->graph;
    size_t room = MOST_KEPT_BYTES;
    pass->kept_inputs = keep(pass, graph->tokens, &room);
    pass->kept_outputs = keep(pass, graph->output, &room);
    for (const Module *one = graph->modules.items; one < vec_end(&graph->modules); one++) {
        if (layers_only && !one->is_layer)
            continue;
        pass->kept_outputs += keep(pass, one->output, &room);
        pass->kept_inputs += keep(pass, one->input, &room);
    }
    int left_out = pass->left_out; /* only modules' are counted */
    for (int i = 0; !layers_only && i < graph->nodes.count; i++)
        if (!is_state(graph, &graph->nodes.items[i]))
            keep(pass, i, &room);
    pass->left_out = left_out;
}

/* Reading any of these would abort the program, or give other bytes than the values. */
static const char *why_unreadable(const GgmlTensor *tensor, const Form *form) {
    GgmlBuffer *buffer = tensor_buffer(tensor);
    if (!form_can_decode(form))
        return "ggml has no decoder for its type";
    if (form_is_packed(form) && tensor->nb[0] != ggml.get_type_traits(form->type)->block_bytes)
        return "it is a view across the blocks of a quantized tensor";
    if (!form_count(form) || tensor_is_in_memory(tensor))
        return NULL;
    if (!buffer || !tensor->data)
        return "it had no memory yet when the evaluation began";
    if (tensor_is_of_weights(tensor))
        return "it is a view of a weight that is repacked or on a device; ask for the weight";
    if (strncmp(ggml.buffer_name(buffer), "Meta", 4) == 0)
        return "it is split over several devices";
    return NULL;
}

static void gather(const GgmlTensor *tensor, const Form *form, const char *from, char *to) {
    const size_t *nb = tensor->nb;
    size_t block = ggml.get_type_traits(form->type)->block_bytes;
    size_t row_bytes = form_bytes(form, form->ne[0]);
    size_t run = nb[0] == block ? row_bytes : block;
    for (int64_t row = 0; row_bytes && row < form->ne[1] * form->ne[2] * form->ne[3]; row++) {
        int64_t plane = row / form->ne[1];
        const char *at = from + row % form->ne[1] * nb[1] + plane % form->ne[2] * nb[2] +
                         plane / form->ne[2] * nb[3];
        for (size_t i = 0; i < row_bytes / run; i++, to += run)
            memcpy(to, at + i * nb[0], run);
    }
}

static char *copy_rows(const GgmlTensor *tensor, const Form *form, size_t size) {
    char *rows = borrow(size);
    if (!rows || !size)
        return rows;
    if (tensor_is_in_memory(tensor)) {
        gather(tensor, form, tensor->data, rows);
        return rows;
    }
    size_t span = ggml.nbytes(tensor);
    char *fetched = borrow(span);
    if (!fetched) {
        give_back(rows, size);
        return NULL;
    }
    ggml.tensor_get(tensor, fetched, 0, span);
    gather(tensor, form, fetched, rows);
    give_back(fetched, span);
    return rows;
}

static void reduce(Copy *copy, const Form *form, size_t size) {
    copy->moments = malloc(sizeof *copy->moments);
    if (copy->moments)
        values_measure(&(Values){.form = *form, .bytes = copy->bytes}, copy->moments, &(Error){0});
    else
        copy->absence = NO_ROOM;
    give_back(copy->bytes, size);
    copy->bytes = NULL;
}

void pass_take(Pass *pass, int node, const GgmlTensor *tensor) {
    Copy *copy = &pass->copies[node];
    const Form *form = &pass->graph->nodes.items[node].form;
    if (!copy->want || copy->is_taken)
        return;
    copy->is_taken = true;
    bool is_alike = tensor->type == form->type && !memcmp(tensor->ne, form->ne, sizeof form->ne);
    copy->absence = is_alike ? why_unreadable(tensor, form) : "its copy on a device is not found";
    if (copy->absence)
        return;
    copy->bytes = copy_rows(tensor, form, size_of(pass, node));
    if (!copy->bytes)
        copy->absence = NO_ROOM;
    else if (copy->want == WANT_STATISTICS)
        reduce(copy, form, size_of(pass, node));
}

const char *pass_absence(const Pass *pass, int node) {
    const Copy *copy = &pass->copies[node];
    if (copy->is_taken || pass->graph->nodes.items[node].kind == NODE_WEIGHT)
        return copy->absence;
    return copy->want ? "the program gave the evaluation up before it was computed"
                      : "it was not kept of this step; ask for it, and then step or resume";
}
