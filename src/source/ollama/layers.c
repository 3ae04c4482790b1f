#include "source/ollama/layers.h"

#include "architecture/classes.h"
#include "base/number.h"

#define MEDIA_TYPE "application/vnd.ollama.image."
#define DIGEST "sha256"

enum { DIGEST_DIGITS = 64, MOST_PARTS = 64 };

typedef struct {
    const char *kind; /* the end of its media type */
    const char *name; /* of a tensor or a JSON file; or "" */
    const char *path;
} Layer;

typedef struct {
    const Opening *opening;
    const OllamaModel *model;
    VEC(Layer) layers;
    Map part_numbers; /* by name */
    VEC(Opening) parts;
} Pulled;

/* Only this form is taken, so a manifest cannot name a file outside the store. */
static bool is_digest(const char *text) {
    if (!text || !(text_starts(text, DIGEST ":") || text_starts(text, DIGEST "-")))
        return false;
    const char *digits = text + strlen(DIGEST ":");
    return strspn(digits, "0123456789abcdefABCDEF") == DIGEST_DIGITS && !digits[DIGEST_DIGITS];
}

static bool read_layers(Pulled *pulled, Error *error) {
    const Opening *opening = pulled->opening;
    const char *manifest = pulled->model->manifest;
    const cJSON *json = read_json(opening, manifest, error);
    if (!json)
        return false;
    const cJSON *layer;
    cJSON_ArrayForEach(layer, json_get(json, "layers")) {
        const char *type = json_string(layer, "mediaType");
        const char *digest = json_string(layer, "digest");
        const char *name = json_string(layer, "name");
        if (!type || !text_starts(type, MEDIA_TYPE))
            continue;
        if (pulled->layers.count == LIMIT_FILES)
            return fail(error, "%s: over the limit of %s files", manifest,
                        number_grouped(LIMIT_FILES).text);
        if (!is_digest(digest))
            return fail_damaged(error, "%s: the digest of a layer is no SHA-256", manifest);
        const char *path = arena_printf(&opening->model->arena, "%s/" DIGEST "-%s",
                                        pulled->model->blobs, digest + strlen(DIGEST ":"));
        vec_push(&pulled->layers, {type + strlen(MEDIA_TYPE), name ? name : "", path});
    }
    return true;
}

static bool is_main(const Layer *layer) {
    return text_equal(layer->kind, "model") || text_equal(layer->kind, "tensor");
}

static bool is_addition(const Layer *layer) {
    return text_equal(layer->kind, "projector") || text_equal(layer->kind, "adapter");
}

/* The layers of a pipeline are named as in "vae/decoder.weight" and "vae/config.json". */
static const char *component_of(const Pulled *pulled, const Layer *layer) {
    size_t length = strchr(layer->name, '/') ? strcspn(layer->name, "/") : 0;
    return arena_substring(&pulled->opening->memory->scratch, layer->name, length);
}

/* Valid until the next is made. Layers past the most parts go into the whole. */
static const Opening *part_named(Pulled *pulled, const char *name) {
    bool is_new = map_get(&pulled->part_numbers, name) == NONE;
    if (!*name || (is_new && pulled->parts.count == MOST_PARTS))
        return pulled->opening;
    int *number = map_at(&pulled->part_numbers, name);
    if (is_new) {
        *number = pulled->parts.count;
        vec_push(&pulled->parts, opening_within(pulled->opening, name));
    }
    return &pulled->parts.items[*number];
}

/* Two adapters have the same tensors, so the second is "adapter_2". */
static const char *name_addition(const Pulled *pulled, const Layer *layer, Map *counts) {
    int count = map_count(counts, layer->kind, strlen(layer->kind));
    if (count == 1)
        return layer->kind;
    return arena_printf(&pulled->opening->memory->scratch, "%s_%d", layer->kind, count);
}

/* A layer that cannot be read is a problem, and the others still open. */
static bool open_layer(Pulled *pulled, const char *part, const Layer *layer, Error *error) {
    if (open_one_file(part_named(pulled, part), layer->path, error))
        return true;
    if (error->kind == ERROR_MISSING)
        error_set_as(error, ERROR_MISSING, "%s: this %s layer is missing; run ollama pull %s",
                     layer->path, layer->kind, pulled->model->name);
    model_add_problem(pulled->opening->model, "%s", error->text);
    return false;
}

/* Fails, with the last layer's error, unless some of the main weights open. */
static bool open_main_layers(Pulled *pulled, Error *error) {
    error_set_as(error, ERROR_MISSING,
                 "%s: it lists no weights; a cloud model has none on this machine",
                 pulled->model->manifest);
    bool any = false;
    for (int i = 0; i < pulled->layers.count; i++) {
        const Layer *layer = &pulled->layers.items[i];
        if (is_main(layer) && open_layer(pulled, component_of(pulled, layer), layer, error))
            any = true;
        if (!progress_check(error))
            return false;
    }
    return any;
}

static void open_additions(Pulled *pulled) {
    Map counts = {0};
    Error error;
    for (int i = 0; i < pulled->layers.count && progress_check(&error); i++) {
        const Layer *layer = &pulled->layers.items[i];
        if (is_addition(layer))
            open_layer(pulled, name_addition(pulled, layer, &counts), layer, &error);
    }
    map_free(&counts);
}

static bool add_config(Pulled *pulled, const Layer *layer, Error *error) {
    const char *component = component_of(pulled, layer);
    if (*component && map_get(&pulled->part_numbers, component) == NONE)
        return true; /* it has no weights */
    const Opening *opening = part_named(pulled, component);
    if (meta_find(opening->part->metadata, "config"))
        return true;
    const cJSON *json = read_json(opening, layer->path, error);
    if (json) {
        meta_add_json(&opening->model->arena, opening->part->metadata, "config", json);
        classes_from_config(opening->model, opening->part, json);
    }
    return json;
}

/* Of those that a Modelfile sets. A template is left out: it takes pages. */
static bool add_parameters(const Pulled *pulled, const Layer *layer, Meta *group, Error *error) {
    const cJSON *json = read_json(pulled->opening, layer->path, error);
    if (json && !meta_find(group, "parameters"))
        meta_add_json(&pulled->opening->model->arena, group, "parameters", json);
    return json;
}

static void add_metadata(Pulled *pulled) {
    Model *model = pulled->opening->model;
    Meta *group = meta_group(&model->arena, pulled->opening->part->metadata, "ollama");
    meta_add(&model->arena, group, "manifest", META_TEXT, pulled->model->manifest);
    for (int i = 0; i < pulled->layers.count; i++) {
        const Layer *layer = &pulled->layers.items[i];
        Error error;
        bool ok = true;
        if (text_equal(layer->kind, "params"))
            ok = add_parameters(pulled, layer, group, &error);
        else if (text_equal(text_after_last(layer->name, '/'), "config.json"))
            ok = add_config(pulled, layer, &error);
        if (!ok)
            model_add_note(model, "%s; it is ignored", error.text);
    }
}

bool open_ollama(const Opening *opening, const char *name, Error *error) {
    Pulled pulled = {.opening = opening, .model = ollama_find(opening->store, name, error)};
    if (!pulled.model)
        return false;
    bool ok = read_layers(&pulled, error) && open_main_layers(&pulled, error);
    if (ok) {
        open_additions(&pulled);
        add_metadata(&pulled);
        Model *model = opening->model;
        model_edit_module(model, ROOT_MODULE)->label =
            arena_string(&model->arena, pulled.model->name);
    }
    vec_free(&pulled.layers);
    vec_free(&pulled.parts);
    map_free(&pulled.part_numbers);
    return ok || fail_in(error, OLLAMA "%s", name);
}
