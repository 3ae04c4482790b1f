/* The models that the process has loaded.
 *
 * A model begins when the program reads a GGUF header. The buffers that the same thread marks as
 * weights before it frees that header are the model's, and the model ends when one is freed. Where
 * in them each weight lies is learned from the graphs that use it. */
#pragma once

#include "agent/ggml/form.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

enum { PATH_BYTES = GGML_NAME_BYTES + 16 };

typedef struct {
    char *path;
    struct stat status; /* when it was loaded */
} ModelFile;

typedef struct {
    char path[PATH_BYTES];
    Form form;
    int file; /* NONE if it came from none */
    int64_t offset;
    char device[DEVICE_BYTES]; /* empty until a graph uses it */
    const void *address;       /* on that device */
    const char *memory;        /* NULL unless the CPU can read it there */
    bool is_trained;
} Weight;

/* All but `references` is guarded by models_lock. */
typedef struct Model {
    atomic_int references;
    struct Model *next;
    const Gguf *header; /* while it is being loaded */
    pthread_t loader;
    bool is_ready, is_freed; /* ready: a graph has used it */
    char name[128], architecture[64];
    Output keys;
    VEC(ModelFile) files;
    VEC(Weight) weights;
    VEC(GgmlBuffer *) buffers;
    int last_found;
    int64_t params, revision, evaluations;
    struct Graph *graph; /* of some recent evaluation */
} Model;

/* The program's threads take it too, so hold it briefly. */
void models_lock(void);
void models_unlock(void);

/* For the hooks. */
void models_read_header(const char *path, const Gguf *header, GgmlContext *tensors);
void models_free_header(const Gguf *header);
void models_add_buffer(GgmlBuffer *buffer);
void models_free_buffer(GgmlBuffer *buffer);

/* These three return a reference, or NULL. Models that are ready are numbered from the largest. */
Model *models_of_graph(GgmlGraph *graph);
Model *models_numbered(int64_t number);
Model *model_retain(Model *model);
void model_release(Model *model); /* takes NULL */

bool model_is_freed(const Model *model);

/* Notes where the graph's weights lie. */
void model_learn(Model *model, GgmlGraph *graph);

/* Under the lock. The first finds the weight that a tensor is, and the second one by its path. */
const Weight *model_weight_of(Model *model, const GgmlTensor *tensor);
const Weight *model_weight_at(Model *model, const char *path);
