/* Sorts an adapter's tensors by the module that they change. */
#include "architecture/gguf/conversion.h"
#include "source/adapter/patches.h"

#define PEFT_PREFIX "base_model.model."

enum {
    SAMPLED = 64,         /* tensors that tell whether a model is an adapter */
    FACTORS_TO_OTHER = 3, /* an adapter has more than this many for each other tensor */
};

static const struct Ending {
    const char *text;
    Share share;
    bool is_embedding;
} endings[] = {
    /* PEFT, and diffusers today */
    {".lora_A.weight", SHARE_DOWN, false},
    {".lora_B.weight", SHARE_UP, false},
    {".lora_B.bias", SHARE_UP_BIAS, false},
    {".lora_embedding_A", SHARE_DOWN, true},
    {".lora_embedding_B", SHARE_UP, true},
    {".lora_magnitude_vector", SHARE_LENGTHS, false},
    {".lora_magnitude_vector.weight", SHARE_LENGTHS, false},
    {".lora_A.default.weight", SHARE_DOWN, false},
    {".lora_B.default.weight", SHARE_UP, false},
    /* older diffusers */
    {".lora.down.weight", SHARE_DOWN, false},
    {".lora.up.weight", SHARE_UP, false},
    {".lora_linear_layer.down.weight", SHARE_DOWN, false},
    {".lora_linear_layer.up.weight", SHARE_UP, false},
    {"_lora.down.weight", SHARE_DOWN, false},
    {"_lora.up.weight", SHARE_UP, false},
    /* kohya */
    {".lora_down.weight", SHARE_DOWN, false},
    {".lora_up.weight", SHARE_UP, false},
    {".alpha", SHARE_ALPHA, false},
    /* GGUF */
    {".weight.lora_a", SHARE_DOWN, false},
    {".weight.lora_b", SHARE_UP, false},
};

static const struct {
    const char *sign, *kind;
} other_kinds[] = {
    {".hada_w", "LoHa"},
    {".lokr_", "LoKr"},
    {".oft_", "OFT"},
    {".lora_mid.", "LoCon with a Tucker core"},
    {".dora_scale", "LyCORIS DoRA"},
};

static const struct Ending *ending_of(const char *path) {
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (text_ends(path, endings[i].text))
            return &endings[i];
    return NULL;
}

static const char *other_kind_of(const char *path) {
    for (int i = 0; i < COUNT_OF(other_kinds); i++)
        if (strstr(path, other_kinds[i].sign))
            return other_kinds[i].kind;
    return NULL;
}

/* A folder with one subfolder has its files in a part. */
static const ModelPart *part_with_weights(const Model *model) {
    for (int i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->format)
            return model->parts.items[i];
    return model_whole(model);
}

static const Meta *peft_config(const Model *model) {
    return meta_find(part_with_weights(model)->metadata, "adapter_config");
}

static bool has_only_files_of_peft(const Model *model) {
    for (int i = 0; i < model->files.count; i++)
        if (!text_starts(text_after_last(model->files.items[i].path, '/'), "adapter_model"))
            return false;
    return model->files.count;
}

/* A model that is saved with its adapter inside has more weights than factors, or PEFT's
 * base_layer beside each pair. */
static bool is_mostly_factors(const Model *model) {
    int count = model_tensor_count(model);
    int sampled = MIN(count, SAMPLED);
    int factors = 0;
    Text scratch = {0};
    for (int i = 0; i < sampled; i++) {
        int stride = count / sampled; /* its place within moves, since names repeat in turns */
        const Tensor *tensor =
            model_tensor(model, (int)((int64_t)i * count / sampled) + i % stride);
        const char *path = tensor_peek_path(tensor, &scratch);
        const struct Ending *ending = ending_of(path);
        if (other_kind_of(path) || (ending && ending->share != SHARE_ALPHA))
            factors++;
        else if (!ending)
            factors -= FACTORS_TO_OTHER;
    }
    text_free(&scratch);
    return factors > 0;
}

bool adapter_is_alone(const Model *model) {
    if (model_is_live(model) || model->adapted)
        return false;
    const Meta *keys = conversion_of(part_with_weights(model)).keys;
    if (text_equal(meta_text(keys, "general.type"), "adapter"))
        return true;
    if (meta_text(peft_config(model), "peft_type") && has_only_files_of_peft(model))
        return true;
    return is_mostly_factors(model);
}

bool adapter_is_inside(const Model *model) {
    Text scratch = {0};
    bool found = adapter_is_alone(model);
    for (int i = 0; !found && i < model_tensor_count(model); i++)
        found = strstr(tensor_peek_path(model_tensor(model, i), &scratch), ".lora_");
    text_free(&scratch);
    return found;
}

/* `path` without the first `word` in it. */
static const char *without(Arena *arena, const char *path, const char *word) {
    const char *at = strstr(path, word);
    return at ? arena_printf(arena, "%.*s%s", (int)(at - path), path, at + strlen(word)) : path;
}

/* A state dict that PEFT did not tidy still has the wrappers of a module that is saved whole. */
static const char *saved_path(Arena *arena, const char *path) {
    static const char *const wrappers[] = {".base_layer", ".modules_to_save.default",
                                           ".modules_to_save"};
    for (int i = 0; i < COUNT_OF(wrappers); i++)
        path = without(arena, path, wrappers[i]);
    return path;
}

/* The attention processors of older diffusers stand between a module and its name. */
static const char *module_of(Arena *arena, const char *path, const struct Ending *ending) {
    const char *module = arena_substring(arena, path, strlen(path) - strlen(ending->text));
    if (ending->text[0] != '_')
        return module;
    module = without(arena, module, ".processor");
    return text_ends(module, ".to_out") ? arena_printf(arena, "%s.0", module) : module;
}

static bool add_share(Adapter *adapter, Map *places, const char *path, const Tensor *tensor,
                      Error *error) {
    const struct Ending *ending = ending_of(path);
    const char *module = module_of(adapter->arena, path, ending);
    int *place = map_at(places, module);
    if (*place == NONE) {
        *place = adapter->patches.count;
        vec_push(&adapter->patches, {.module = module});
    }
    Patch *patch = &adapter->patches.items[*place];
    if (patch->shares[ending->share])
        return fail(error, "'%s' and '%s' are the same factor", tensor_path(tensor),
                    tensor_path(patch->shares[ending->share]));
    patch->shares[ending->share] = tensor;
    patch->is_embedding |= ending->is_embedding;
    return true;
}

/* PEFT may save both halves of its wrapper of a saved module: the base's own, and the trained one,
 * which it may have under the plain name too. */
static bool is_spare_copy(const Adapter *adapter, const Tensor *tensor) {
    const char *path = tensor_path(tensor);
    if (strstr(path, ".modules_to_save."))
        return model_find_tensor(adapter->model, saved_path(adapter->arena, path)) != NONE;
    return strstr(path, ".original_module.");
}

/* A module's copy under another adapter's name would pass for a new head. */
static bool is_of_another_adapter(const char *path) {
    static const char wrapper[] = ".modules_to_save.";
    const char *at = strstr(path, wrapper);
    return at && !text_starts(at + strlen(wrapper), "default.") &&
           strchr(at + strlen(wrapper), '.');
}

static bool sort_tensor(Adapter *adapter, Map *places, const Tensor *tensor, Error *error) {
    const char *path = tensor_path(tensor);
    const char *prefix = part_with_weights(adapter->model)->prefix;
    if (text_starts(path, prefix))
        path += strlen(prefix);
    if (text_starts(path, PEFT_PREFIX)) {
        adapter->has_peft_names = true;
        path += strlen(PEFT_PREFIX);
    }
    adapter->kind = other_kind_of(path);
    if (adapter->kind)
        return fail(error, "it is a %s, by '%s', and only LoRA is applied", adapter->kind, path);
    if (ending_of(path))
        return add_share(adapter, places, path, tensor, error);
    if (!adapter->config || strstr(path, ".lora_") || is_of_another_adapter(path))
        return fail(error, "'%s' is not a tensor of any known kind of LoRA", tensor_path(tensor));
    if (!is_spare_copy(adapter, tensor))
        vec_push(&adapter->saved, {saved_path(adapter->arena, path), tensor});
    return true;
}

static bool check_values(const Patch *patch, Error *error) {
    for (Share share = 0; share < SHARES; share++) {
        const Tensor *tensor = patch->shares[share];
        if (!tensor)
            continue;
        const Array *array = tensor_array(tensor);
        if (!array_check_readable(array, error))
            return fail_in(error, "'%s'", tensor_path(tensor));
        Repr repr = array->dtype->repr;
        bool is_alpha = share == SHARE_ALPHA;
        bool is_usable = repr_is_floating(repr) || (is_alpha && repr == REPR_I64);
        if (!is_usable || repr == REPR_C128 || !array->count || (is_alpha && array->count != 1))
            return fail(error, "'%s' does not have the dtype and shape of a LoRA's factor",
                        tensor_path(tensor));
    }
    return true;
}

static bool complete_patch(const Adapter *adapter, Patch *patch, Error *error) {
    if (!patch->shares[SHARE_DOWN] || !patch->shares[SHARE_UP])
        return fail(error, "'%s' lacks its factor %s", patch->module,
                    patch->shares[SHARE_DOWN] ? "B" : "A");
    if (!check_values(patch, error))
        return false;
    const Array *up = tensor_form(patch->shares[SHARE_UP]);
    if (up->rank < 2 || tensor_form(patch->shares[SHARE_DOWN])->rank < 2)
        return fail(error, "the factors of '%s' are not matrices", patch->module);
    patch->rank = up->shape[adapter->gguf ? up->rank - 1 : 1];
    if (adapter->gguf)
        patch->is_embedding = text_equal(patch->module, "token_embd");
    return true;
}

static bool check_kind(Adapter *adapter, Error *error) {
    const char *kind = meta_text(adapter->config, "peft_type");
    if (adapter->gguf)
        kind = meta_text(adapter->gguf, "adapter.type");
    if (!kind || !*kind || text_equal(kind, "LORA") || text_equal(kind, "lora"))
        return true;
    adapter->kind = kind;
    return fail(error, "it is of the kind %s, and only LoRA is applied", kind);
}

bool adapter_read(Adapter *adapter, const Model *model, Arena *arena, Error *error) {
    *adapter = (Adapter){.model = model,
                         .arena = arena,
                         .config = peft_config(model),
                         .gguf = conversion_of(part_with_weights(model)).keys};
    if (model->problems.count)
        return fail_damaged(error, "%s", model->problems.items[0]);
    if (adapter->gguf)
        adapter->config = NULL; /* that of its original may lie beside it */
    Map places = {0};
    bool ok = check_kind(adapter, error);
    for (int i = 0; ok && i < model_tensor_count(model); i++)
        ok = sort_tensor(adapter, &places, model_tensor(model, model->order[i]), error);
    map_free(&places);
    for (int i = 0; ok && i < adapter->patches.count; i++)
        ok = complete_patch(adapter, &adapter->patches.items[i], error);
    if (!ok || !adapter_read_settings(adapter, error))
        return false;
    return adapter->patches.count || fail(error, "it has no factors");
}

void adapter_free(Adapter *adapter) {
    vec_free(&adapter->patches);
    vec_free(&adapter->saved);
}
