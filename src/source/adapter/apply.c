/* Gives the base's tensors readers that add the adapter's change. */
#include "architecture/gguf/conversion.h"
#include "architecture/guess.h"
#include "base/number.h"
#include "source/adapter/shapes.h"

#define HEAD "lm_head.weight"

typedef struct {
    Model *base;
    Adapter adapter;
    Matcher matcher;
    FactorCache *cache;
    AdaptedTensor *tensors;
    const char **patched_by;  /* by tensor: the adapter's module, or NULL */
    VEC(const DType *) types; /* that adapted_type has made */
} Applying;

static void keep_alive(Model *model, const Model *other) {
    model_release_with(&model->arena, model_retain(other));
}

/* The values are floats that the stored type may not hold, but sizes stay those of the base. */
static const DType *adapted_type(Applying *applying, const DType *stored) {
    const char *name = arena_printf(applying->adapter.arena, "%s+lora", stored->name);
    for (int i = 0; i < applying->types.count; i++)
        if (text_equal(applying->types.items[i]->name, name))
            return applying->types.items[i];
    DType *type = arena_new(&applying->base->arena, DType);
    *type = (DType){.name = arena_string(&applying->base->arena, name),
                    .block_elements = stored->block_elements,
                    .block_bytes = stored->block_bytes,
                    .repr = REPR_F32,
                    .numpy = DTYPE(F32)->numpy};
    vec_push(&applying->types, type);
    return type;
}

static const Array *copy_array(Model *model, int tensor) {
    return arena_copy(&model->arena, tensor_array(model_tensor(model, tensor)), 1, sizeof(Array));
}

static void replace_values(Applying *applying, int index, const Array *values) {
    AdaptedTensor *adapted = &applying->tensors[index];
    Tensor *tensor = model_edit_tensor(applying->base, index);
    if (!adapted->is_changed && array_same_shape(tensor_form(tensor), values))
        adapted->before = copy_array(applying->base, index);
    adapted->is_changed = true;
    tensor_edit(tensor)->array = *values;
}

static void add_change(Applying *applying, int index, LowRank change) {
    Model *base = applying->base;
    change.weight = copy_array(base, index);
    Array values = *low_rank_view(&base->arena, applying->cache, &change);
    values.dtype = adapted_type(applying, change.weight->dtype);
    replace_values(applying, index, &values);
    model_edit_tensor(base, index)->tied_to = NONE;
    applying->tensors[index].factors = change.left->dtype;
    applying->tensors[index].is_rescaled = change.lengths;
}

static bool fail_to_find(const char *path, int found, Error *error) {
    if (found == MATCH_SEVERAL)
        return fail(error, "several tensors could be '%s'; open the part that it is for", path);
    return fail(error, "there is no '%s'", path);
}

static int find_target(Applying *applying, const Patch *patch, const char *label, Error *error) {
    const char *path = arena_printf(applying->adapter.arena, "%s.%s", patch->module, label);
    int index = matcher_find(&applying->matcher, path);
    if (index < 0) {
        fail_to_find(path, index, error);
        return NONE;
    }
    if (applying->patched_by[index]) {
        error_set(error, "both '%s' and '%s' are for '%s'", applying->patched_by[index],
                  patch->module, tensor_path(model_tensor(applying->base, index)));
        return NONE;
    }
    applying->patched_by[index] = patch->module;
    return index;
}

static bool apply_patch(Applying *applying, const Patch *patch, Error *error) {
    Model *base = applying->base;
    LowRank change;
    int weight = find_target(applying, patch, "weight", error);
    if (weight == NONE || !patch_fit(&applying->adapter, patch, base, weight, &change, error))
        return false;
    add_change(applying, weight, change);
    if (!patch->shares[SHARE_UP_BIAS])
        return true;
    int bias = find_target(applying, patch, "bias", error);
    if (bias == NONE ||
        !patch_fit_bias(patch, model_tensor(base, bias), &base->arena, &change, error))
        return false;
    add_change(applying, bias, change);
    return true;
}

static bool is_in_a_layer(const char *path) {
    for (const char *dot = path; (dot = strchr(dot, '.')); dot++)
        if (text_is_digit(dot[1]))
            return true;
    return false;
}

/* A vocabulary may have grown, and a head may have other classes. */
static bool can_replace(const Array *old, const Array *own, const char *path) {
    if (array_same_shape(old, own))
        return true;
    bool has_rows = old->rank > 1 || text_ends(path, "bias");
    return !is_in_a_layer(path) && has_rows && old->rank == own->rank &&
           memcmp(old->shape + 1, own->shape + 1, (old->rank - 1) * sizeof *old->shape) == 0;
}

static bool fail_to_replace(const Tensor *old, const Tensor *new, Error *error) {
    Text shapes = {0};
    array_add_shape(&shapes, tensor_form(old));
    text_add(&shapes, ", and the adapter's own is ");
    array_add_shape(&shapes, tensor_form(new));
    error_set(error, "'%s' is %s", tensor_path(old), shapes.data);
    text_free(&shapes);
    return false;
}

/* A new head, or one that was tied and so not stored, is added. */
static bool apply_saved(Applying *applying, const Saved *saved, Error *error) {
    Model *base = applying->base;
    const Array *values = tensor_array(saved->tensor);
    int index = matcher_find(&applying->matcher, saved->path);
    if (index == NONE && !is_in_a_layer(saved->path)) {
        index = model_tensor_count(base);
        if (!model_add_tensor(base, saved->path, error))
            return false;
    } else if (index < 0) {
        return fail_to_find(saved->path, index, error);
    } else if (!can_replace(tensor_form(model_tensor(base, index)), values, saved->path)) {
        return fail_to_replace(model_tensor(base, index), saved->tensor, error);
    }
    replace_values(applying, index, values);
    Tensor *tensor = model_edit_tensor(base, index);
    tensor_edit(tensor)->bytes = tensor_bytes(saved->tensor);
    tensor->tied_to = NONE;
    return true;
}

/* A merge changes a weight in place, and so whatever is tied to it. A module that is saved whole
 * is a copy, which leaves the others as they were. */
static void follow_ties(Applying *applying) {
    Model *base = applying->base;
    for (int i = 0; i < model_tensor_count(base); i++) {
        int owner = model_tensor(base, i)->tied_to;
        if (owner == NONE || !applying->tensors[owner].is_changed)
            continue;
        const Array *values = tensor_array(model_tensor(base, owner));
        if (applying->patched_by[owner] &&
            array_same_shape(values, tensor_form(model_tensor(base, i)))) {
            replace_values(applying, i, values);
            applying->tensors[i] = applying->tensors[owner];
        } else {
            model_edit_tensor(base, i)->tied_to = NONE;
        }
    }
}

static bool is_true(const Meta *config, const char *key) {
    return text_equal(meta_text(config, key), "true");
}

static bool is_copied(const Adapter *adapter, const char *label) {
    const Meta *modules = meta_find(adapter->config, "modules_to_save");
    for (const Meta *module = modules ? modules->first : NULL; module; module = module->next)
        if (module->text && text_equal(text_after_last(module->text, '.'), label))
            return true;
    return false;
}

/* PEFT saves a resized embedding under the head's name too, though neither was trained. */
static bool is_only_resized(const Applying *applying, int embedding, int head, const char *label) {
    return !applying->patched_by[embedding] && !applying->patched_by[head] &&
           !is_copied(&applying->adapter, label) && !is_copied(&applying->adapter, "lm_head") &&
           array_same_shape(tensor_form(model_tensor(applying->base, embedding)),
                            tensor_form(model_tensor(applying->base, head)));
}

/* A checkpoint does not store a head that is tied to its embedding. If PEFT is told to keep the
 * tie, it saves both. If not, training a copy of the embedding leaves the head as it was. */
static bool settle_head(Applying *applying, int stored, Error *error) {
    static const char *const labels[] = {"embed_tokens", "wte", NULL};
    Model *base = applying->base;
    int head = model_find_tensor(base, HEAD);
    for (int i = 0; i < stored && (head == NONE || head >= stored); i++) {
        const char *label = model_module(base, model_tensor(base, i)->module)->label;
        const AdaptedTensor *embedding = &applying->tensors[i];
        if (!embedding->is_changed || text_index(label, labels) == NONE)
            continue;
        bool stays_tied = is_true(applying->adapter.config, "ensure_weight_tying");
        if (head != NONE && (stays_tied || is_only_resized(applying, i, head, label)))
            model_edit_tensor(base, head)->tied_to = i;
        if (stays_tied || head != NONE || !embedding->before ||
            !is_copied(&applying->adapter, label))
            return true;
        Tensor *added = model_add_tensor(base, HEAD, error);
        if (!added)
            return false;
        const Array *old = embedding->before;
        int64_t bytes = old->dtype ? dtype_bytes(old->dtype, old->count) : 0;
        tensor_describe(added, &(Traits){.array = *old, .bytes = bytes});
        return true;
    }
    return true;
}

/* It goes on after a misfit, to say how many there are. */
static bool apply_all(Applying *applying, Error *error) {
    const Adapter *adapter = &applying->adapter;
    int stored = model_tensor_count(applying->base);
    int misfits = 0;
    Error later;
    for (int i = 0; i < adapter->saved.count; i++)
        if (!apply_saved(applying, &adapter->saved.items[i], misfits ? &later : error))
            misfits++;
    for (int i = 0; i < adapter->patches.count; i++)
        if (!apply_patch(applying, &adapter->patches.items[i], misfits ? &later : error))
            misfits++;
    if (misfits > 1)
        error_append(error, " (and %s more of %s)", number_grouped(misfits - 1).text,
                     number_grouped(adapter->saved.count + adapter->patches.count).text);
    follow_ties(applying);
    bool is_tied = is_true(model_whole(applying->base)->config, "tie_word_embeddings");
    return !misfits && (!is_tied || settle_head(applying, stored, error));
}

static bool is_export(const Model *model) {
    for (int i = 0; i < model->parts.count; i++)
        if (meta_find(model->parts.items[i]->metadata, "onnx"))
            return true;
    return false;
}

/* llama.cpp's converter reorders rows, in a model and in an adapter alike. */
static bool check_formats(const Adapter *adapter, const Model *original, Error *error) {
    if (is_export(original))
        return fail(error, "an export may hold its weights transposed or folded; apply it to the "
                           "checkpoint");
    Conversion base = conversion_of(model_whole(original));
    if (base.keys && !adapter->gguf)
        return fail(error, "a GGUF model takes a GGUF adapter; make one with llama.cpp's "
                           "convert_lora_to_gguf.py");
    const char *architecture = meta_text(adapter->gguf, "general.architecture");
    if (base.keys && architecture && !text_equal(architecture, base.architecture))
        return fail(error, "it is for %s, not %s", architecture, base.architecture);
    return true;
}

static void add_notes(const Applying *applying) {
    const Adapter *adapter = &applying->adapter;
    Model *base = applying->base;
    int changed = 0;
    for (int i = 0; i < model_tensor_count(base); i++)
        if (applying->tensors[i].is_changed)
            changed++;
    model_add_note(base, "the adapter %s changes %s%s", adapter->model->source,
                   number_counted(changed, "tensor").text,
                   adapter->lacks_alpha ? "; it gives no alpha, so its scale is 1" : "");
}

/* `original` has the metadata: it is the base, or what that is a copy of. */
static bool apply(Model *base, const Model *original, const Model *model, Error *error) {
    if (!adapter_is_alone(model))
        return fail(error,
                    "%s: not an adapter: it holds no factors of a LoRA, or a whole model too",
                    model->source);
    keep_alive(base, model);
    Arena scratch = {0};
    int room = model_tensor_count(base) + model_tensor_count(model) + 1; /* for a head */
    Applying applying = {.base = base,
                         .matcher = {.base = base, .arena = &scratch},
                         .cache = factor_cache_new(&base->arena),
                         .tensors = arena_array(&base->arena, AdaptedTensor, room),
                         .patched_by = arena_array(&scratch, const char *, room)};
    bool ok = adapter_read(&applying.adapter, model, &scratch, error) ||
              fail_in(error, "%s cannot be applied", model->source);
    if (ok && !(check_formats(&applying.adapter, original, error) && apply_all(&applying, error)))
        ok = fail_in(error, "%s does not fit %s", model->source, original->source);
    if (ok) {
        Adapted adapted = {model->source, applying.tensors};
        base->adapted = arena_copy(&base->arena, &adapted, 1, sizeof adapted);
        add_notes(&applying);
    }
    adapter_free(&applying.adapter);
    map_free(&applying.matcher.by_key);
    vec_free(&applying.types);
    arena_free(&scratch);
    return ok;
}

bool adapter_apply(Model *base, const Model *adapter, Error *error) {
    if (model_is_live(base))
        return fail(error, "--adapter is for a checkpoint, and %s is a process", base->source);
    if (adapter_is_alone(base))
        return fail(error, "%s is an adapter too; name the base model first", base->source);
    return apply(base, base, adapter, error);
}

static bool copy_tensors(Model *copy, const Model *base, Error *error) {
    model_expect(copy, model_tensor_count(base));
    for (int i = 0; i < model_tensor_count(base); i++) {
        const Tensor *old = model_tensor(base, i);
        Tensor *tensor = model_add_tensor(copy, tensor_path(old), error);
        if (!tensor)
            return false;
        Traits traits = {.array = *tensor_array(old), .bytes = tensor_bytes(old)};
        tensor_describe(tensor, &traits);
        tensor->tied_to = old->tied_to;
        tensor->piece_of = old->piece_of;
        tensor->kind = old->kind;
        tensor->undecoded = old->undecoded;
    }
    return true;
}

Model *adapter_applied_copy(const Model *base, const Model *adapter, Error *error) {
    Model *copy = model_new(adapter->source);
    keep_alive(copy, base);
    copy->store = adapter->store;
    ModelPart *whole = model_whole(copy);
    whole->format = base->format;
    whole->metadata = model_whole(base)->metadata;
    whole->config = model_whole(base)->config;
    if (!copy_tensors(copy, base, error) || !apply(copy, base, adapter, error)) {
        model_release(copy);
        return NULL;
    }
    model_finish(copy, &guesses_from_names);
    return copy;
}
