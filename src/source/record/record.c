#include "source/record/record.h"

#include "model/document/document.h"
#include "source/record/cache.h"
#include "source/record/python.h"

/* transformers, timm and diffusers each name the model under a key of their own. */
static bool can_record(const ModelPart *part) {
    bool is_named = meta_text(part->config, "model_type") ||
                    meta_text(part->config, "architecture") ||
                    meta_text(part->config, "_class_name");
    return is_named && part->format && !part->graph;
}

bool record_is_possible(const Model *model) {
    for (int i = 0; i < model->parts.count; i++)
        if (can_record(model->parts.items[i]))
            return true;
    return false;
}

/* The request. */

static cJSON *tensor_to_json(const char *name, const Array *form) {
    cJSON *json = cJSON_CreateArray();
    cJSON_AddItemToArray(json, json_new_text(name));
    cJSON_AddItemToArray(json, json_new_text(dtype_name(form->dtype)));
    cJSON_AddItemToArray(json, form->rank == NONE ? cJSON_CreateArray() : shape_to_json(form));
    return json;
}

static bool add_part(cJSON *parts, const Model *model, const ModelPart *part, Error *error) {
    cJSON *config = meta_to_json(part->config, error);
    if (!config)
        return false;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddItemToArray(parts, json);
    json_add_text(json, "prefix", part->prefix);
    json_add(json, "config", config);
    cJSON *tensors = json_add(json, "tensors", cJSON_CreateArray());
    Text scratch = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        const char *path = tensor_peek_path(tensor, &scratch);
        if (tensor->piece_of == NONE && model_part_around(model, path, NULL) == part)
            cJSON_AddItemToArray(tensors,
                                 tensor_to_json(path + strlen(part->prefix), tensor_form(tensor)));
    }
    text_free(&scratch);
    return true;
}

static bool add_size(cJSON *sizes, const char *binding, Arena *arena, Error *error) {
    const char *equals = strrchr(binding, '=');
    int64_t size = 0;
    if (!equals || !text_to_int(equals + 1, &size) || size < 1 || size > INT32_MAX)
        return fail(error, "'%s' is not a size's name and a number from 1 up, as in batch=8",
                    binding);
    json_add_int(sizes, arena_substring(arena, binding, equals - binding), size);
    return true;
}

static bool write_request(Text *text, const Model *model, const SourceOptions *options,
                          Arena *arena, Error *error) {
    cJSON *request = cJSON_CreateObject();
    cJSON *sizes = json_add(request, "sizes", cJSON_CreateObject());
    cJSON *parts = json_add(request, "parts", cJSON_CreateArray());
    bool ok = true;
    for (int i = 0; ok && i < options->size_count; i++)
        ok = add_size(sizes, options->sizes[i], arena, error);
    for (int i = 0; ok && i < model->parts.count; i++)
        if (can_record(model->parts.items[i]))
            ok = add_part(parts, model, model->parts.items[i], error);
    json_print(text, request);
    return ok;
}

/* The reply. */

static bool read_modules(Model *model, const cJSON *list, IntVec *ranks, Error *error) {
    int rank = 0;
    const cJSON *json;
    cJSON_ArrayForEach(json, list) {
        const char *path = json_string(json, "path");
        if (!path)
            return fail(error, "a module has no path");
        int index = document_module(model, path);
        Module *module = model_edit_module(model, index);
        module->type = document_text(model, json, "type");
        module->type_guessed = false;
        module->config = document_text(model, json, "config");
        while (ranks->count < model_module_count(model))
            vec_push(ranks, NONE);
        /* The file may have levels that the library has not. A part keeps its place. */
        for (int at = index; rank && at != NONE && ranks->items[at] == NONE;) {
            ranks->items[at] = rank;
            at = model_module(model, at)->parent;
        }
        if (!rank)
            ranks->items[index] = INT32_MAX;
        rank++;
    }
    return true;
}

static bool read_part(Model *model, const cJSON *json, IntVec *ranks, Error *error) {
    for (int i = 0; i < model->parts.count; i++) {
        ModelPart *part = model->parts.items[i];
        if (can_record(part) && text_equal(part->prefix, json_string(json, "prefix")))
            return read_modules(model, json_get(json, "modules"), ranks, error) &&
                   document_read_graph(model, part, json_get(json, "graph"), error);
    }
    return fail(error, "it is of a part that was not asked for");
}

static bool read_reply(Model *model, const cJSON *reply, IntVec *ranks, Error *error) {
    const cJSON *parts = json_get(reply, "parts");
    if (!cJSON_GetArraySize(parts))
        return fail(error, "it has no graph");
    const cJSON *part;
    cJSON_ArrayForEach(part, parts) {
        if (!read_part(model, part, ranks, error))
            return false;
    }
    return document_read_remarks(model, reply, error);
}

/* Only what has succeeded is kept. */
static const cJSON *ask(const Python *python, const Text *request, Arena *arena, Error *error) {
    Text text = {0};
    python_add_identity(&text, python);
    text_add(&text, text_string(request));
    const char *kept = cache_path(arena, python->program, &text);
    const cJSON *reply = kept ? cache_read(arena, kept) : NULL;
    text_clear(&text);
    if (!reply && python_ask(python, request, &text, error)) {
        reply = json_parse(arena, text.data, text.length, error);
        if (!reply)
            error_prefix(error, "the recording is damaged");
        else if (json_string(reply, "error"))
            reply = fail_null(error, "%s", json_string(reply, "error"));
        else if (kept)
            cache_write(kept, reply, &text);
    }
    text_free(&text);
    return reply;
}

static bool explain_impossible(const Model *model, Error *error) {
    if (model->graph)
        return fail(error, "%s: it has a graph of its own, so there is none to record",
                    model->source);
    return fail(error,
                "%s: --record needs a live process, or a checkpoint with the config.json of "
                "transformers, timm or diffusers",
                model->source);
}

bool record_checkpoint(Model *model, const SourceOptions *options, IntVec *ranks, Error *error) {
    if (!record_is_possible(model))
        return explain_impossible(model, error);
    Arena arena = {0};
    Text request = {0};
    Python python;
    const cJSON *reply = NULL;
    if (write_request(&request, model, options, &arena, error) &&
        python_find(model, &arena, &python, error))
        reply = ask(&python, &request, &arena, error);
    bool ok = reply && (read_reply(model, reply, ranks, error) ||
                        fail_in(error, "the recording is damaged"));
    text_free(&request);
    arena_free(&arena);
    return ok || fail_in(error, "%s", model->source);
}
