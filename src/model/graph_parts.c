#include "model/graph_parts.h"

static size_t path_length(const ModelPart *part) {
    return *part->prefix ? strlen(part->prefix) - 1 : 0;
}

const char *graph_part_add_path(Text *text, const ModelPart *part) {
    text_append(text, part->prefix, path_length(part));
    return text_string(text);
}

void graph_parts_finish(Model *model) {
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        if (part->graph && part->graph != model->graph)
            model_add_note(model,
                           "'%.*s' has a graph of its own: name it after the source in "
                           "graph or plan, or press o on it",
                           (int)path_length(part), part->prefix);
    }
    for (int i = 0; i < model->parts.count; i++) {
        ModelPart *part = model->parts.items[i];
        part->view = model;
        if (!part->graph || part->graph == model->graph)
            continue;
        Model *twin = arena_copy(&model->arena, model, 1, sizeof *model);
        twin->original = model;
        twin->graph = part->graph;
        part->view = twin;
    }
}

static Messages copy_messages(const Messages *messages) {
    Messages copy = {0};
    for (int i = 0; i < messages->count; i++)
        vec_push(&copy, messages->items[i]);
    return copy;
}

Model *graph_twin_new(const Model *model, const ModelPart *part, GraphOrigin origin) {
    const Model *original = model->original ? model->original : model;
    Model *twin = mem_new(Model);
    /* What lies outside this range is its own, or is changed by other threads. */
    size_t start = offsetof(Model, source);
    memcpy((char *)twin + start, (const char *)original + start, offsetof(Model, latest) - start);
    twin->store = original->store;
    twin->references = 1;
    twin->original = model_retain(original);
    twin->is_late = true;
    twin->problems = copy_messages(&original->problems);
    twin->mismatches = copy_messages(&original->mismatches);
    twin->notes = copy_messages(&original->notes);
    twin->doubts = (Doubts){0};
    doubts_merge(&twin->doubts, &original->doubts);
    graph_begin(twin);
    twin->graph->origin = origin;
    twin->graph->part = part;
    return twin;
}

const ModelPart *graph_part_in_view(const Model *model) {
    if (model->graph && model->graph->part)
        return *model->graph->part->prefix ? model->graph->part : NULL;
    const ModelPart *in_view = NULL;
    bool has_others = false;
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        if (part->graph == model->graph)
            in_view = part;
        else if (part->graph)
            has_others = true;
    }
    return has_others ? in_view : NULL;
}

static bool holds_path(const ModelPart *part, const char *path) {
    size_t length = path_length(part);
    if (!length)
        return true;
    return strncmp(path, part->prefix, length) == 0 && (!path[length] || path[length] == '.');
}

const ModelPart *graph_part_around(const Model *model, const char *path) {
    const ModelPart *innermost = NULL;
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        if (!part->graph || !holds_path(part, path))
            continue;
        if (!innermost || path_length(part) > path_length(innermost))
            innermost = part;
    }
    return innermost;
}

const ModelPart *graph_part_named(const Model *model, const char *path, Error *error) {
    const ModelPart *named = graph_part_around(model, path);
    if (named && path_length(named) == strlen(path))
        return named;
    Text paths = {0};
    for (int i = 0; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        if (!part->graph || !*part->prefix)
            continue;
        text_add(&paths, paths.length ? ", " : "; those with one are ");
        graph_part_add_path(&paths, part);
    }
    error_set(error, "%s: it has no part '%s' with a graph%s", model->source, path,
              text_string(&paths));
    text_free(&paths);
    return NULL;
}
