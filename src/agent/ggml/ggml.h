/* The few facts about ggml that the agent relies on. Its headers are not needed to build, so
 * ggml_bind checks them against the library that the process has. */
#pragma once

#include "base/error.h"

enum { GGML_AXES = 4, GGML_SOURCES = 10, GGML_NAME_BYTES = 64, GGML_PARAMS = 16 };
enum { GGML_FLAG_INPUT = 1, GGML_FLAG_TRAINED = 4, GGML_FLAG_COMPUTE = 16 };
enum { GGML_USAGE_WEIGHTS = 1 };

/* These numbers are part of the GGUF format, and so do not change. */
enum {
    GGML_F32 = 0,
    GGML_F16 = 1,
    GGML_I8 = 24,
    GGML_I16 = 25,
    GGML_I32 = 26,
    GGML_I64 = 27,
    GGML_F64 = 28,
    GGML_BF16 = 30,
};

typedef struct GgmlBackend GgmlBackend;
typedef struct GgmlBuffer GgmlBuffer;
typedef struct GgmlBufferType GgmlBufferType;
typedef struct GgmlContext GgmlContext;
typedef struct GgmlDevice GgmlDevice;
typedef struct GgmlGraph GgmlGraph;
typedef struct GgmlScheduler GgmlScheduler;
typedef struct Gguf Gguf;

typedef struct GgmlTensor {
    int type;
    GgmlBuffer *buffer;
    int64_t ne[GGML_AXES]; /* sizes, from the innermost axis */
    size_t nb[GGML_AXES];  /* strides, in bytes */
    int op;                /* 0 for a leaf; the other numbers change between versions */
    int32_t op_params[GGML_PARAMS];
    int32_t flags;
    struct GgmlTensor *src[GGML_SOURCES];
    struct GgmlTensor *view_src;
    size_t view_offs;
    void *data;
    char name[GGML_NAME_BYTES];
    void *extra;
    char padding[8];
} GgmlTensor;

typedef struct {
    const char *name;
    int64_t block_elements, interleave;
    size_t block_bytes;
    bool is_quantized;
    void (*to_float)(const void *blocks, float *values, int64_t count);
} GgmlTraits;

typedef struct {
    size_t size;
    void *memory;
    bool no_alloc;
} GgmlOptions;

typedef struct {
    bool no_alloc;
    GgmlContext **context;
} GgufOptions;

/* It is asked whether it wants each node, and called again when one that it wants is computed. */
typedef bool GgmlCallback(GgmlTensor *node, bool ask, void *data);

/* Each: the prefix and the rest of its name, its result, and its parameters. */
#define GGML_FUNCTIONS(F)                                                                    \
    F(ggml_, version, const char *, void)                                                    \
    F(ggml_, tensor_overhead, size_t, void)                                                  \
    F(ggml_, init, GgmlContext *, GgmlOptions)                                               \
    F(ggml_, free, void, GgmlContext *)                                                      \
    F(ggml_, new_tensor_2d, GgmlTensor *, GgmlContext *, int, int64_t, int64_t)              \
    F(ggml_, transpose, GgmlTensor *, GgmlContext *, GgmlTensor *)                           \
    F(ggml_, set_input, void, GgmlTensor *)                                                  \
    F(ggml_, get_name, const char *, const GgmlTensor *)                                     \
    F(ggml_, get_data, void *, const GgmlTensor *)                                           \
    F(ggml_, get_tensor, GgmlTensor *, GgmlContext *, const char *)                          \
    F(ggml_, get_type_traits, const GgmlTraits *, int)                                       \
    F(ggml_, nbytes, size_t, const GgmlTensor *)                                             \
    F(ggml_, op_desc, const char *, const GgmlTensor *)                                      \
    F(ggml_, graph_n_nodes, int, GgmlGraph *)                                                \
    F(ggml_, graph_node, GgmlTensor *, GgmlGraph *, int)                                     \
    F(ggml_, backend_name, const char *, GgmlBackend *)                                      \
    F(ggml_backend_, tensor_get, void, const GgmlTensor *, void *, size_t, size_t)           \
    F(ggml_backend_, buffer_name, const char *, GgmlBuffer *)                                \
    F(ggml_backend_, buffer_is_host, bool, GgmlBuffer *)                                     \
    F(ggml_backend_, buffer_get_size, size_t, GgmlBuffer *)                                  \
    F(ggml_backend_, buffer_get_usage, int, GgmlBuffer *)                                    \
    F(ggml_backend_, buffer_get_type, GgmlBufferType *, GgmlBuffer *)                        \
    F(ggml_backend_, buft_get_device, GgmlDevice *, GgmlBufferType *)                        \
    F(ggml_backend_, dev_name, const char *, GgmlDevice *)                                   \
    F(ggml_backend_, sched_get_n_backends, int, GgmlScheduler *)                             \
    F(ggml_backend_, sched_get_backend, GgmlBackend *, GgmlScheduler *, int)                 \
    F(ggml_backend_, sched_set_eval_callback, void, GgmlScheduler *, GgmlCallback *, void *) \
    F(ggml_backend_, sched_synchronize, void, GgmlScheduler *)                               \
    F(gguf_, get_n_kv, int64_t, const Gguf *)                                                \
    F(gguf_, get_key, const char *, const Gguf *, int64_t)                                   \
    F(gguf_, get_kv_type, int, const Gguf *, int64_t)                                        \
    F(gguf_, get_val_str, const char *, const Gguf *, int64_t)                               \
    F(gguf_, get_val_data, const void *, const Gguf *, int64_t)                              \
    F(gguf_, get_arr_type, int, const Gguf *, int64_t)                                       \
    F(gguf_, get_arr_n, size_t, const Gguf *, int64_t)                                       \
    F(gguf_, get_arr_str, const char *, const Gguf *, int64_t, size_t)                       \
    F(gguf_, get_arr_data, const void *, const Gguf *, int64_t)                              \
    F(gguf_, get_data_offset, size_t, const Gguf *)                                          \
    F(gguf_, get_n_tensors, int64_t, const Gguf *)                                           \
    F(gguf_, get_tensor_name, const char *, const Gguf *, int64_t)                           \
    F(gguf_, get_tensor_offset, size_t, const Gguf *, int64_t)

#define GGML_MEMBER(prefix, name, Result, ...) Result (*name)(__VA_ARGS__);
typedef struct {
    GGML_FUNCTIONS(GGML_MEMBER)
} Ggml;

/* The library's own functions, never the agent's hooks. Set by ggml_bind, and constant then. */
extern Ggml ggml;

/* `library` is from host_library_at. Fails if it is not laid out as above. */
bool ggml_bind(void *library, Error *error);

/* What follows reads a tensor of the program's, so it is for the thread that is using that. */

enum { DEVICE_BYTES = 24 };

GgmlBuffer *tensor_buffer(const GgmlTensor *tensor);
bool tensor_is_op(const GgmlTensor *tensor, const char *op);

/* Whether it is a weight, or a view of one. */
bool tensor_is_of_weights(const GgmlTensor *tensor);

/* Whether `data` points to its values, as its type describes them. Repacked ones are not so. */
bool tensor_is_in_memory(const GgmlTensor *tensor);

/* A graph may hold branches that are not taken, in a version that marks those that are. */
bool graph_marks_computed(GgmlGraph *graph);

/* As PyTorch would call it: "cpu", "cuda:1". Empty if it has no memory yet. */
void tensor_device(const GgmlTensor *tensor, char device[DEVICE_BYTES]);
