/* A mock of ggml, and of a llama.cpp on top of it, for testing the agent without either.
 *
 *     x = token_embd[tokens]
 *     for each of 2 layers: x = (x * blk.N.gain + position) + x
 *     result_output = x[the last rows]
 *
 * The position is added in place, by an op called ROPE, which gives Inf at position 13. The last
 * gain is repacked: its bytes are negated, and asking ggml for them aborts. */
#pragma once

#include "agent/ggml/ggml.h"

enum { MOCK_VOCABULARY = 8, MOCK_WIDTH = 32, MOCK_LAYERS = 2, MOCK_TENSORS = 32 };
enum { MOCK_NONE, MOCK_GET_ROWS, MOCK_MUL, MOCK_ROPE, MOCK_ADD, MOCK_TRANSPOSE };

typedef enum { MOCK_HOST, MOCK_REPACKED, MOCK_DEVICE } MockMemory;

struct GgmlBuffer {
    MockMemory memory;
    int usage;
    size_t used;
    _Alignas(16) char bytes[1 << 16];
};

struct GgmlContext {
    GgmlTensor tensors[MOCK_TENSORS];
    int count;
};

struct GgmlGraph {
    GgmlTensor *nodes[MOCK_TENSORS];
    int count;
    GgmlTensor *original, *copy; /* an input that the scheduler brings to the device */
};

struct GgmlScheduler {
    bool has_device;
    GgmlCallback *callback;
    void *data;
    int splits, waits; /* evaluations that had a callback, and calls to synchronize */
};

#define MOCK_DECLARE(prefix, name, Result, ...) Result prefix##name(__VA_ARGS__);
GGML_FUNCTIONS(MOCK_DECLARE)

Gguf *gguf_init_from_file(const char *path, GgufOptions options);
void gguf_free(Gguf *header);
void ggml_backend_buffer_set_usage(GgmlBuffer *buffer, int usage);
void ggml_backend_buffer_free(GgmlBuffer *buffer);
bool ggml_backend_sched_reserve(GgmlScheduler *scheduler, GgmlGraph *graph);
int ggml_backend_sched_graph_compute_async(GgmlScheduler *scheduler, GgmlGraph *graph);
void ggml_backend_sched_free(GgmlScheduler *scheduler);

GgmlBuffer *mock_buffer(MockMemory memory);
void mock_allocate(GgmlTensor *tensor, GgmlBuffer *buffer);

/* Where its bytes really are: the address of one on a device cannot be read. */
void *mock_bytes(const GgmlTensor *tensor);

/* The mock of llama.cpp. */

typedef struct MockLlama MockLlama;

/* The file has the weights as f32, one after another. */
MockLlama *mock_load(const char *path, bool on_device);
void mock_unload(MockLlama *llama);

/* Returns the sum of the result. With `outputs` 0 it does not wait for the device. */
double mock_decode(MockLlama *llama, const int32_t *tokens, const int32_t *positions, int count,
                   int outputs);

/* From now on a callback of the program's own asks for each l_out, and counts what it gets. */
void mock_use_callback(MockLlama *llama);

/* Evaluations that were split, waits for the device, and nodes that its own callback got. */
void mock_counts(const MockLlama *llama, int *counts);
