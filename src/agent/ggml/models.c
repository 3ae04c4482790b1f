#include "agent/ggml/models.h"

#include "agent/ggml/graph.h"
#include "agent/ggml/keys.h"
#include "agent/ggml/vec.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Model *models; /* the latest first */
static int64_t revisions;

void models_lock(void) {
    pthread_mutex_lock(&lock);
}

void models_unlock(void) {
    pthread_mutex_unlock(&lock);
}

Model *model_retain(Model *model) {
    if (model)
        model->references++;
    return model;
}

void model_release(Model *model) {
    if (!model || --model->references)
        return;
    for (int i = 0; i < model->files.count; i++)
        free(model->files.items[i].path);
    vec_free(&model->files);
    vec_free(&model->weights);
    vec_free(&model->buffers);
    out_free(&model->keys);
    graph_release(model->graph);
    free(model);
}

bool model_is_freed(const Model *model) {
    models_lock();
    bool is_freed = model->is_freed;
    models_unlock();
    return is_freed;
}

static Model *add_model(const Gguf *header) {
    Model *model = calloc(1, sizeof *model);
    if (!model)
        return NULL;
    *model = (Model){.references = 1, .next = models, .header = header, .loader = pthread_self()};
    PRINT(model->name, "ggml");
    models = model;
    return model;
}

static void remove_model(Model *model) {
    Model **link = &models;
    while (*link && *link != model)
        link = &(*link)->next;
    *link = model->next;
    model->is_freed = true;
    model_release(model);
}

/* A program that reads no GGUF file is taken to be loading until a graph uses the weights. */
static Model *being_loaded(void) {
    for (Model *model = models; model; model = model->next) {
        bool is_open = model->header || (!model->files.count && !model->is_ready);
        if (is_open && pthread_equal(model->loader, pthread_self()))
            return model;
    }
    return NULL;
}

static Weight *add_weight(Model *model, const GgmlTensor *tensor) {
    Weight *weight = vec_try_push(&model->weights);
    if (!weight)
        return NULL;
    *weight = (Weight){.form = form_of(tensor, 1), .file = NONE};
    PRINT(weight->path, "%.*s", GGML_NAME_BYTES, tensor->name);
    model->params += form_count(&weight->form);
    model->revision = ++revisions;
    return weight;
}

static void add_file(Model *model, const char *path, const Gguf *header, GgmlContext *tensors) {
    ModelFile found = {.path = realpath(path, NULL)};
    bool exists = found.path && stat(found.path, &found.status) == 0;
    ModelFile *file = exists ? vec_try_push(&model->files) : NULL;
    if (!file) {
        free(found.path);
        return;
    }
    *file = found;
    for (int64_t i = 0; i < ggml.get_n_tensors(header); i++) {
        const GgmlTensor *tensor = ggml.get_tensor(tensors, ggml.get_tensor_name(header, i));
        Weight *weight = tensor ? add_weight(model, tensor) : NULL;
        if (weight) {
            weight->file = model->files.count - 1;
            weight->offset = ggml.get_data_offset(header) + ggml.get_tensor_offset(header, i);
        }
    }
}

static Model *add_described_model(const char *path, const Gguf *header) {
    Model *model = add_model(header);
    if (!model)
        return NULL;
    const char *slash = strrchr(path, '/');
    const char *architecture = keys_text(header, "general.architecture");
    PRINT(model->name, "%s", slash ? slash + 1 : path);
    PRINT(model->architecture, "%s", architecture ? architecture : "");
    keys_write(&model->keys, header);
    return model;
}

void models_read_header(const char *path, const Gguf *header, GgmlContext *tensors) {
    models_lock();
    bool continues = keys_are_of_later_part(header);
    Model *model = continues ? being_loaded() : add_described_model(path, header);
    if (model)
        add_file(model, path, header, tensors);
    models_unlock();
}

void models_free_header(const Gguf *header) {
    models_lock();
    Model *model = models;
    while (model && model->header != header)
        model = model->next;
    if (model)
        model->header = NULL;
    if (model && !model->buffers.count)
        remove_model(model); /* an adapter, or a model that was only measured */
    models_unlock();
}

static Model *owner_of(const GgmlBuffer *buffer) {
    for (Model *model = models; model; model = model->next)
        for (int i = 0; i < model->buffers.count; i++)
            if (model->buffers.items[i] == buffer)
                return model;
    return NULL;
}

void models_add_buffer(GgmlBuffer *buffer) {
    models_lock();
    if (!owner_of(buffer)) {
        Model *model = being_loaded();
        model = model ? model : add_model(NULL);
        GgmlBuffer **place = model ? vec_try_push(&model->buffers) : NULL;
        if (place)
            *place = buffer;
    }
    models_unlock();
}

void models_free_buffer(GgmlBuffer *buffer) {
    models_lock();
    Model *model = owner_of(buffer);
    if (model)
        remove_model(model);
    models_unlock();
}

Model *models_of_graph(GgmlGraph *graph) {
    Model *model = NULL;
    models_lock();
    for (int i = 0, count = ggml.graph_n_nodes(graph); !model && i < count; i++) {
        const GgmlTensor *node = ggml.graph_node(graph, i);
        if (tensor_is_op(node, "ROPE")) /* its factors also serve to shift the KV cache */
            continue;
        for (int j = 0; !model && j < GGML_SOURCES; j++)
            if (node->src[j] && tensor_is_of_weights(node->src[j]))
                model = owner_of(tensor_buffer(node->src[j]));
    }
    model_retain(model);
    models_unlock();
    return model;
}

/* Of equal ones, the earlier comes first. */
static int64_t number_of(const Model *model) {
    int64_t number = 0;
    bool is_earlier = false;
    for (const Model *other = models; other; other = other->next) {
        bool leads =
            other->params > model->params || (is_earlier && other->params == model->params);
        if (other->is_ready && leads)
            number++;
        is_earlier |= other == model;
    }
    return number;
}

Model *models_numbered(int64_t number) {
    models_lock();
    Model *model = models;
    while (model && !(model->is_ready && number_of(model) == number))
        model = model->next;
    model_retain(model);
    models_unlock();
    return model;
}

/* Graphs use weights in nearly the order of the file, so a search starts where the last ended. */
static Weight *find(Model *model, bool (*matches)(const Weight *, const void *), const void *what) {
    for (int i = 0; i < model->weights.count; i++) {
        int index = (model->last_found + i) % model->weights.count;
        if (matches(&model->weights.items[index], what)) {
            model->last_found = index;
            return &model->weights.items[index];
        }
    }
    return NULL;
}

static bool has_path(const Weight *weight, const void *path) {
    return strcmp(weight->path, path) == 0;
}

/* A weight of a file may be loaded twice, as a tied output is. Others need not have names. */
static bool is_tensor(const Weight *weight, const void *what) {
    const GgmlTensor *tensor = what;
    if (weight->file == NONE)
        return weight->address == tensor->data;
    if (!has_path(weight, tensor->name))
        return false;
    Form form = form_of(tensor, 1);
    return weight->form.type == form.type && form_count(&weight->form) == form_count(&form);
}

const Weight *model_weight_at(Model *model, const char *path) {
    return find(model, has_path, path);
}

const Weight *model_weight_of(Model *model, const GgmlTensor *tensor) {
    return find(model, is_tensor, tensor);
}

static Weight *add_unlisted_weight(Model *model, const GgmlTensor *tensor) {
    bool is_taken = !*tensor->name || model_weight_at(model, tensor->name);
    Weight *weight = add_weight(model, tensor);
    if (weight && is_taken)
        PRINT(weight->path, "%.*s:%d", GGML_NAME_BYTES, tensor->name, model->weights.count);
    return weight;
}

static void place(Model *model, const GgmlTensor *tensor) {
    Weight *weight = find(model, is_tensor, tensor);
    weight = weight ? weight : add_unlisted_weight(model, tensor);
    if (!weight)
        return;
    weight->is_trained |= tensor->flags & GGML_FLAG_TRAINED;
    if (!weight->memory && tensor_is_in_memory(tensor))
        weight->memory = tensor->data;
    if (!*weight->device) {
        tensor_device(tensor, weight->device);
        weight->address = tensor->data;
        model->revision = ++revisions;
    }
}

void model_learn(Model *model, GgmlGraph *graph) {
    models_lock();
    model->is_ready = true;
    for (int i = 0, count = ggml.graph_n_nodes(graph); i < count; i++) {
        const GgmlTensor *node = ggml.graph_node(graph, i);
        for (int j = 0; j < GGML_SOURCES; j++) {
            const GgmlTensor *source = node->src[j];
            if (source && !source->op && source->data && owner_of(tensor_buffer(source)) == model)
                place(model, source);
        }
    }
    models_unlock();
}
