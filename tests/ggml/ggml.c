/* MOCK_VERSION, MOCK_OVERHEAD and MOCK_MOVED make it a ggml that the agent does not know. */
#include "tests/ggml/mock.h"

#include <math.h>
#include <stdio.h>

#define DEVICE_BIT ((uintptr_t)1 << 60)
#define MUST(condition) ((condition) ? (void)0 : abort())
#define UNUSED __attribute__((unused))

static void *zeroed(size_t size) {
    void *block = calloc(1, size);
    MUST(block);
    return block;
}

const char *ggml_version(void) {
    const char *version = getenv("MOCK_VERSION");
    return version ? version : "0.12.0";
}

size_t ggml_tensor_overhead(void) {
    return getenv("MOCK_OVERHEAD") ? 400 : 368;
}

GgmlContext *ggml_init(UNUSED GgmlOptions options) {
    return zeroed(sizeof(GgmlContext));
}

void ggml_free(GgmlContext *context) {
    free(context);
}

static void never_decodes(UNUSED const void *blocks, UNUSED float *values, UNUSED int64_t count) {
    abort();
}

const GgmlTraits *ggml_get_type_traits(int type) {
    static const GgmlTraits traits[] = {[GGML_F32] = {"f32", 1, 0, 4, false, NULL},
                                        [GGML_F16] = {"f16", 1, 0, 2, false, never_decodes},
                                        [8] = {"q8_0", 32, 0, 34, true, never_decodes},
                                        [GGML_I32] = {"i32", 1, 0, 4, false, NULL}};
    MUST(type >= 0 && type < COUNT_OF(traits) && traits[type].name);
    return &traits[type];
}

GgmlTensor *ggml_new_tensor_2d(GgmlContext *context, int type, int64_t columns, int64_t rows) {
    MUST(context->count < MOCK_TENSORS);
    size_t size = ggml_get_type_traits(type)->block_bytes;
    size_t all = size * columns * rows;
    GgmlTensor *tensor = &context->tensors[context->count++];
    *tensor =
        (GgmlTensor){type, NULL, {columns, rows, 1, 1}, {size, size * columns, all, all}, .op = 0};
    return tensor;
}

GgmlTensor *ggml_transpose(GgmlContext *context, GgmlTensor *base) {
    GgmlTensor *view = ggml_new_tensor_2d(context, base->type, base->ne[1], base->ne[0]);
    view->nb[0] = base->nb[1];
    view->nb[1] = base->nb[0];
    view->op = MOCK_TRANSPOSE;
    view->src[getenv("MOCK_MOVED") ? 1 : 0] = base;
    view->view_src = base;
    view->data = base->data;
    return view;
}

void ggml_set_input(GgmlTensor *tensor) {
    tensor->flags |= GGML_FLAG_INPUT;
}

const char *ggml_get_name(const GgmlTensor *tensor) {
    return tensor->name;
}

void *ggml_get_data(const GgmlTensor *tensor) {
    return tensor->data;
}

GgmlTensor *ggml_get_tensor(GgmlContext *context, const char *name) {
    for (int i = 0; i < context->count; i++)
        if (strcmp(context->tensors[i].name, name) == 0)
            return &context->tensors[i];
    return NULL;
}

size_t ggml_nbytes(const GgmlTensor *tensor) {
    return tensor->nb[2];
}

const char *ggml_op_desc(const GgmlTensor *tensor) {
    static const char *const names[] = {"NONE", "GET_ROWS", "MUL", "ROPE", "ADD", "TRANSPOSE"};
    return names[tensor->op];
}

int ggml_graph_n_nodes(GgmlGraph *graph) {
    return graph->count;
}

GgmlTensor *ggml_graph_node(GgmlGraph *graph, int index) {
    MUST(index >= 0 && index < graph->count);
    return graph->nodes[index];
}

/* Buffers. One is its own type and its own device, and a backend is its name. */

GgmlBuffer *mock_buffer(MockMemory memory) {
    GgmlBuffer *buffer = zeroed(sizeof *buffer);
    buffer->memory = memory;
    return buffer;
}

void mock_allocate(GgmlTensor *tensor, GgmlBuffer *buffer) {
    MUST(buffer->used + ggml_nbytes(tensor) <= sizeof buffer->bytes);
    tensor->buffer = buffer;
    tensor->data = buffer->bytes + buffer->used;
    if (buffer->memory == MOCK_DEVICE)
        tensor->data = (void *)((uintptr_t)tensor->data | DEVICE_BIT); /* NOLINT(performance-*) */
    buffer->used += ggml_nbytes(tensor);
}

void *mock_bytes(const GgmlTensor *tensor) {
    return (void *)((uintptr_t)tensor->data & ~DEVICE_BIT); /* NOLINT(performance-*) */
}

void ggml_backend_tensor_get(const GgmlTensor *tensor, void *out, size_t offset, size_t size) {
    const GgmlBuffer *buffer = tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
    MUST(buffer->memory != MOCK_REPACKED && offset + size <= ggml_nbytes(tensor));
    memcpy(out, (char *)mock_bytes(tensor) + offset, size);
}

void ggml_backend_buffer_set_usage(GgmlBuffer *buffer, int usage) {
    buffer->usage = usage;
}

void ggml_backend_buffer_free(GgmlBuffer *buffer) {
    explicit_bzero(buffer, sizeof *buffer);
    free(buffer);
}

const char *ggml_backend_buffer_name(GgmlBuffer *buffer) {
    return buffer->memory == MOCK_DEVICE ? "Mock0" : "CPU";
}

bool ggml_backend_buffer_is_host(GgmlBuffer *buffer) {
    return buffer->memory == MOCK_HOST;
}

size_t ggml_backend_buffer_get_size(GgmlBuffer *buffer) {
    return sizeof buffer->bytes;
}

int ggml_backend_buffer_get_usage(GgmlBuffer *buffer) {
    return buffer->usage;
}

GgmlBufferType *ggml_backend_buffer_get_type(GgmlBuffer *buffer) {
    return (GgmlBufferType *)buffer;
}

GgmlDevice *ggml_backend_buft_get_device(GgmlBufferType *type) {
    return (GgmlDevice *)type;
}

const char *ggml_backend_dev_name(GgmlDevice *device) {
    return ggml_backend_buffer_name((GgmlBuffer *)device);
}

const char *ggml_backend_name(GgmlBackend *backend) {
    return (const char *)backend;
}

/* The scheduler. */

int ggml_backend_sched_get_n_backends(GgmlScheduler *scheduler) {
    return scheduler->has_device ? 2 : 1;
}

GgmlBackend *ggml_backend_sched_get_backend(GgmlScheduler *scheduler, int index) {
    return (GgmlBackend *)(scheduler->has_device && index == 0 ? "Mock0" : "CPU");
}

void ggml_backend_sched_set_eval_callback(GgmlScheduler *scheduler, GgmlCallback *callback,
                                          void *data) {
    scheduler->callback = callback;
    scheduler->data = data;
}

void ggml_backend_sched_synchronize(GgmlScheduler *scheduler) {
    scheduler->waits++;
}

bool ggml_backend_sched_reserve(UNUSED GgmlScheduler *scheduler, UNUSED GgmlGraph *graph) {
    return true;
}

void ggml_backend_sched_free(GgmlScheduler *scheduler) {
    free(scheduler);
}

static float element(const GgmlTensor *node, int64_t row, int64_t column) {
    const float *a = mock_bytes(node->src[0]), *b = mock_bytes(node->src[1]);
    const int32_t *indices = mock_bytes(node->src[1]);
    int64_t at = row * MOCK_WIDTH + column;
    if (node->op == MOCK_GET_ROWS)
        return a[indices[row] * MOCK_WIDTH + column];
    if (node->op == MOCK_MUL)
        return a[at] * (node->src[1]->buffer->memory == MOCK_REPACKED ? -b[column] : b[column]);
    if (node->op == MOCK_ROPE)
        return indices[row] == 13 ? INFINITY : a[at] + (float)indices[row];
    return a[at] + b[at];
}

static void compute(const GgmlTensor *node) {
    float *out = mock_bytes(node);
    for (int64_t i = 0; node->op != MOCK_TRANSPOSE && i < node->ne[1] * MOCK_WIDTH; i++)
        out[i] = element(node, i / MOCK_WIDTH, i % MOCK_WIDTH);
}

int ggml_backend_sched_graph_compute_async(GgmlScheduler *scheduler, GgmlGraph *graph) {
    if (graph->copy)
        memcpy(mock_bytes(graph->copy), graph->original->data, ggml_nbytes(graph->copy));
    scheduler->splits += scheduler->callback != NULL;
    for (int i = 0, done = 0; i < graph->count; i++) {
        GgmlTensor *node = graph->nodes[i];
        bool is_wanted = scheduler->callback && scheduler->callback(node, true, scheduler->data);
        while ((is_wanted || i + 1 == graph->count) && done <= i)
            compute(graph->nodes[done++]);
        if (is_wanted)
            MUST(scheduler->callback(node, false, scheduler->data));
    }
    return 0;
}

/* Every file has the same header: one key, and the weights without gaps. */

static const char *const weights[] = {"token_embd.weight", "blk.0.gain.weight",
                                      "blk.1.gain.weight"};

Gguf *gguf_init_from_file(UNUSED const char *path, GgufOptions options) {
    *options.context = ggml_init((GgmlOptions){0});
    for (int i = 0; i < COUNT_OF(weights); i++) {
        GgmlTensor *tensor =
            ggml_new_tensor_2d(*options.context, GGML_F32, MOCK_WIDTH, i ? 1 : MOCK_VOCABULARY);
        snprintf(tensor->name, sizeof tensor->name, "%s", weights[i]);
    }
    return zeroed(1);
}

void gguf_free(Gguf *header) {
    free(header);
}

#define HEADER UNUSED const Gguf *header
#define INDEX UNUSED int64_t index

int64_t gguf_get_n_kv(HEADER) {
    return 1;
}

const char *gguf_get_key(HEADER, INDEX) {
    return "general.architecture";
}

int gguf_get_kv_type(HEADER, INDEX) {
    enum { STRING = 8 };
    return STRING;
}

const char *gguf_get_val_str(HEADER, INDEX) {
    return "mock \"\xff\n";
}

size_t gguf_get_data_offset(HEADER) {
    return 0;
}

int64_t gguf_get_n_tensors(HEADER) {
    return COUNT_OF(weights);
}

const char *gguf_get_tensor_name(HEADER, int64_t index) {
    return weights[index];
}

size_t gguf_get_tensor_offset(HEADER, int64_t index) {
    return index ? (MOCK_VOCABULARY + index - 1) * MOCK_WIDTH * sizeof(float) : 0;
}

/* As the real ones do, these abort for a key of another type. */

const void *gguf_get_val_data(HEADER, INDEX) {
    abort();
}

int gguf_get_arr_type(HEADER, INDEX) {
    abort();
}

size_t gguf_get_arr_n(HEADER, INDEX) {
    abort();
}

const char *gguf_get_arr_str(HEADER, INDEX, UNUSED size_t item) {
    abort();
}

const void *gguf_get_arr_data(HEADER, INDEX) {
    abort();
}
