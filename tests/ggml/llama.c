#include "tests/ggml/mock.h"

#include <stdio.h>

struct MockLlama {
    GgmlContext *weights;
    GgmlBuffer *plain, *special, *inputs, *results;
    GgmlScheduler *scheduler;
    GgmlContext nodes;
    GgmlGraph graph;
    int calls;
};

static GgmlTensor *add_input(MockLlama *llama, const char *name, const int32_t *values, int count,
                             GgmlBuffer *buffer) {
    GgmlTensor *tensor = ggml_new_tensor_2d(&llama->nodes, GGML_I32, count, 1);
    snprintf(tensor->name, sizeof tensor->name, "%s", name);
    ggml_set_input(tensor);
    mock_allocate(tensor, buffer);
    for (int i = 0; i < count; i++)
        ((int32_t *)mock_bytes(tensor))[i] = values ? values[i] : 0;
    return tensor;
}

static GgmlTensor *add_node(MockLlama *llama, GgmlTensor *node, const char *name, int layer) {
    if (layer == NONE)
        snprintf(node->name, sizeof node->name, "%s", name);
    else
        snprintf(node->name, sizeof node->name, "%s-%d", name, layer);
    llama->graph.nodes[llama->graph.count++] = node;
    return node;
}

static GgmlTensor *op(MockLlama *llama, int kind, GgmlTensor *a, GgmlTensor *b) {
    int64_t rows = kind == MOCK_GET_ROWS ? b->ne[0] : a->ne[1];
    GgmlTensor *node = ggml_new_tensor_2d(&llama->nodes, GGML_F32, MOCK_WIDTH, rows);
    node->op = kind;
    node->src[0] = a;
    node->src[1] = b;
    mock_allocate(node, llama->results);
    if (kind == MOCK_ROPE)
        node->data = a->data;
    return node;
}

static GgmlTensor *build(MockLlama *llama, const int32_t *tokens, const int32_t *positions,
                         int count, int outputs) {
    llama->nodes.count = 0;
    llama->inputs->used = 0;
    llama->results->used = 0;
    llama->graph = (GgmlGraph){0};
    GgmlTensor *ids = add_input(llama, "inp_tokens", tokens, count, llama->inputs);
    GgmlTensor *places = add_input(llama, "leaf_1", positions, count, llama->inputs);
    GgmlTensor *rows = add_input(llama, "leaf_2", NULL, outputs, llama->inputs);
    for (int i = 0; i < outputs; i++)
        ((int32_t *)rows->data)[i] = count - outputs + i;
    if (llama->scheduler->has_device) {
        llama->graph.original = places;
        places = add_input(llama, "Mock0#leaf_1#0", NULL, count, llama->results);
        llama->graph.copy = places;
    }
    GgmlTensor *weights = llama->weights->tensors;
    GgmlTensor *x = add_node(llama, op(llama, MOCK_GET_ROWS, weights, ids), "embd", NONE);
    add_node(llama, ggml_transpose(&llama->nodes, x), "turned", NONE);
    for (int i = 0; i < MOCK_LAYERS; i++) {
        GgmlTensor *q = add_node(llama, op(llama, MOCK_MUL, x, &weights[1 + i]), "Qcur", i);
        q = add_node(llama, op(llama, MOCK_ROPE, q, places), "Qcur", i);
        x = add_node(llama, op(llama, MOCK_ADD, q, x), "l_out", i);
    }
    return add_node(llama, op(llama, MOCK_GET_ROWS, x, rows), "result_output", NONE);
}

static void read_weights(MockLlama *llama, FILE *file) {
    for (int i = 0; i < llama->weights->count; i++) {
        GgmlTensor *weight = &llama->weights->tensors[i];
        mock_allocate(weight, i == MOCK_LAYERS ? llama->special : llama->plain);
        float *values = mock_bytes(weight);
        if (fread(values, ggml_nbytes(weight), 1, file) != 1)
            abort();
        for (int j = 0; weight->buffer->memory == MOCK_REPACKED && j < MOCK_WIDTH; j++)
            values[j] = -values[j];
    }
}

MockLlama *mock_load(const char *path, bool on_device) {
    MockLlama *llama = calloc(1, sizeof *llama);
    GgmlScheduler *scheduler = calloc(1, sizeof *scheduler);
    FILE *file = fopen(path, "rb");
    if (!llama || !scheduler || !file)
        abort();
    Gguf *header = gguf_init_from_file(path, (GgufOptions){true, &llama->weights});
    llama->plain = mock_buffer(MOCK_HOST);
    llama->special = mock_buffer(on_device ? MOCK_DEVICE : MOCK_REPACKED);
    llama->inputs = mock_buffer(MOCK_HOST);
    llama->results = mock_buffer(on_device ? MOCK_DEVICE : MOCK_HOST);
    ggml_backend_buffer_set_usage(llama->plain, GGML_USAGE_WEIGHTS);
    ggml_backend_buffer_set_usage(llama->special, GGML_USAGE_WEIGHTS);
    read_weights(llama, file);
    fclose(file);
    gguf_free(header);
    scheduler->has_device = on_device;
    llama->scheduler = scheduler;
    build(llama, NULL, NULL, 4, 1);
    ggml_backend_sched_reserve(scheduler, &llama->graph);
    return llama;
}

void mock_unload(MockLlama *llama) {
    ggml_backend_sched_free(llama->scheduler);
    GgmlBuffer *buffers[] = {llama->inputs, llama->results, llama->special, llama->plain};
    for (int i = 0; i < COUNT_OF(buffers); i++)
        ggml_backend_buffer_free(buffers[i]);
    ggml_free(llama->weights);
    free(llama);
}

double mock_decode(MockLlama *llama, const int32_t *tokens, const int32_t *positions, int count,
                   int outputs) {
    const GgmlTensor *result = build(llama, tokens, positions, count, outputs);
    ggml_backend_sched_graph_compute_async(llama->scheduler, &llama->graph);
    if (outputs)
        ggml_backend_sched_synchronize(llama->scheduler);
    double sum = 0;
    for (int i = 0; i < outputs * MOCK_WIDTH; i++)
        sum += ((const float *)mock_bytes(result))[i];
    return sum;
}

static bool count_layers(GgmlTensor *node, bool ask, void *data) {
    MockLlama *llama = data;
    llama->calls += !ask;
    return strncmp(node->name, "l_out", 5) == 0;
}

void mock_use_callback(MockLlama *llama) {
    ggml_backend_sched_set_eval_callback(llama->scheduler, count_layers, llama);
    llama->calls = 0;
}

void mock_counts(const MockLlama *llama, int *counts) {
    counts[0] = llama->scheduler->splits;
    counts[1] = llama->scheduler->waits;
    counts[2] = llama->calls;
}
