/* Shares the traits of tensors that are alike, and makes a tensor's own when they are asked for. */
#include "model/model.h"
#include "tensor/stored.h"

const char *const kind_names[] = {"parameter", "buffer", "array", NULL};

static uint64_t hash_traits(const Traits *traits) {
    const Array *array = &traits->array;
    uint64_t hash = hash_seed() + (uintptr_t)array->dtype + traits->bytes + array->long_run;
    hash = hash_bytes(hash, (const char *)array->shape, MAX(array->rank, 0) * sizeof *array->shape);
    const char *texts[] = {array->absence, traits->device, traits->note};
    for (int i = 0; i < COUNT_OF(texts); i++)
        if (texts[i])
            hash = hash_string(hash + i, texts[i]);
    return hash;
}

static bool are_alike(const Traits *a, const Traits *b) {
    return a->bytes == b->bytes && a->array.dtype == b->array.dtype &&
           array_same_shape(&a->array, &b->array) && a->array.long_run == b->array.long_run &&
           text_equal(a->array.absence, b->array.absence) && text_equal(a->device, b->device) &&
           text_equal(a->note, b->note);
}

static Traits keep_traits(Model *model, const Traits *traits) {
    Traits kept = *traits;
    const Array *array = &traits->array;
    kept.array.shape =
        arena_copy(&model->arena, array->shape, MAX(array->rank, 0), sizeof *array->shape);
    kept.array.absence = model_intern(model, array->absence);
    kept.device = model_intern(model, traits->device);
    kept.note = model_intern(model, traits->note);
    kept.path = NULL;
    kept.model = model;
    return kept;
}

Traits *model_share_traits(Model *model, const Traits *traits) {
    uint64_t hash = hash_traits(traits);
    HashSearch search = hash_search(hash);
    for (int at; (at = hash_index_next(&model->traits_by_hash, &search)) != NONE;)
        if (are_alike(model->shared_traits.items[at], traits))
            return model->shared_traits.items[at];
    Traits *shared = arena_new(&model->arena, Traits);
    *shared = keep_traits(model, traits);
    shared->array.reader = NULL;
    hash_index_add(&model->traits_by_hash, hash, model->shared_traits.count);
    vec_push(&model->shared_traits, shared);
    return shared;
}

static void attach_reader(const Tensor *tensor, Array *array, Model *model) {
    if (!tensor->lies_in_file) {
        array->reader = tensor->reader;
        return;
    }
    Storage storage = {.bytes = model->files.items[tensor->file].bytes, .offset = tensor->offset};
    stored_attach(array, &model->made_later, storage, "it lies outside its file");
}

/* Under the model's lock. */
static Traits *make_own_traits(const Tensor *tensor, const Traits *shared) {
    Model *model = shared->model;
    Traits *own = arena_copy(&model->made_later, shared, 1, sizeof *own);
    own->path = tensor->label;
    if (!tensor->label_is_path) {
        Text path = {0};
        own->path = arena_string(&model->made_later, tensor_add_path(&path, tensor));
        text_free(&path);
    }
    attach_reader(tensor, &own->array, model);
    return own;
}

static Traits *own_traits(const Tensor *tensor) {
    Tensor *cache = (Tensor *)tensor;
    Traits *traits = cache->traits;
    if (traits->path)
        return traits;
    Model *model = traits->model;
    pthread_mutex_lock(&model->lock);
    traits = cache->traits; /* another thread may have been first */
    if (!traits->path) {
        traits = make_own_traits(tensor, traits);
        cache->traits = traits;
    }
    pthread_mutex_unlock(&model->lock);
    return traits;
}

const Array *tensor_array(const Tensor *tensor) {
    return &own_traits(tensor)->array;
}

const char *tensor_path(const Tensor *tensor) {
    return tensor->label_is_path ? tensor->label : own_traits(tensor)->path;
}

Traits *tensor_edit(Tensor *tensor) {
    return own_traits(tensor);
}

Tensor *tensor_with_note(const Tensor *tensor, const char *note, Arena *arena) {
    Traits *traits = arena_copy(arena, own_traits(tensor), 1, sizeof *traits);
    traits->note = note;
    /* A tensor with traits of its own no longer changes, so it can be copied. */
    Tensor *copy = arena_copy(arena, tensor, 1, sizeof *copy);
    copy->traits = traits;
    return copy;
}

void tensor_describe(Tensor *tensor, const Traits *traits) {
    const Traits *before = tensor_traits(tensor);
    if (before->path) {
        Traits kept = keep_traits(before->model, traits);
        kept.path = before->path;
        *tensor_edit(tensor) = kept;
        return;
    }
    tensor->lies_in_file = false;
    tensor->reader = traits->array.reader;
    atomic_store_explicit(&tensor->traits, model_share_traits(before->model, traits),
                          memory_order_relaxed);
}

void tensor_describe_stored(Tensor *tensor, const Traits *traits, int64_t offset) {
    tensor_describe(tensor, traits);
    tensor->lies_in_file = true;
    tensor->offset = offset;
    if (tensor_traits(tensor)->path) {
        Traits *own = tensor_edit(tensor);
        attach_reader(tensor, &own->array, own->model);
    }
}

void tensor_mark_undecoded(Tensor *tensor, const char *why) {
    Text note = {0};
    text_addf(&note, "%s: its shape, count and values are of stored elements", why);
    Traits *own = tensor_edit(tensor);
    own->note = model_intern(own->model, note.data);
    tensor->undecoded = true;
    if (tensor->kind == KIND_UNRECORDED) { /* as integers, they would be taken for a buffer */
        tensor->kind = KIND_PARAMETER;
        tensor->kind_guessed = true;
    }
    text_free(&note);
}
