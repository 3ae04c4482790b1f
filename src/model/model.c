/* A model's life, and its parts, files and messages. */
#include "model/model.h"

#include "base/number.h"

static ModelPart *add_part(Model *model, const char *prefix, Meta *metadata) {
    ModelPart *part = arena_new(&model->arena, ModelPart);
    *part = (ModelPart){.prefix = prefix, .metadata = metadata};
    vec_push(&model->parts, part);
    return part;
}

Model *model_new(const char *source) {
    Model *model = mem_new(Model);
    model->references = 1;
    model->source = arena_string(&model->arena, source);
    pthread_mutex_init(&model->lock, NULL);
    add_part(model, "", &model->metadata);
    model->arena.may_grow_huge = true;
    model->snapshot = NONE;
    vec_push(&model->modules, {.label = model->source, .parent = NONE});
    return model;
}

static Model *owner_of(Model *model) {
    return model->original && !model->is_late ? model->original : model;
}

Model *model_retain(const Model *model) {
    Model *shared = (Model *)model;
    owner_of(shared)->references++;
    return shared;
}

static void free_messages(Model *model) {
    vec_free(&model->problems);
    vec_free(&model->mismatches);
    vec_free(&model->notes);
    doubts_free(&model->doubts);
}

/* Returns the model that it held a reference to. */
static Model *free_late_twin(Model *twin) {
    Model *original = twin->original;
    free_messages(twin);
    arena_free(&twin->arena);
    free(twin);
    return original;
}

void model_release(Model *model) {
    if (!model)
        return;
    model = owner_of(model);
    if (--model->references)
        return;
    if (model->is_late) {
        model_release(free_late_twin(model));
        return;
    }
    vec_free(&model->parts);
    vec_free(&model->files);
    vec_free(&model->spares);
    vec_free(&model->snapshots);
    vec_free(&model->imports);
    vec_free(&model->devices);
    free_messages(model);
    vec_free(&model->modules);
    vec_free(&model->tensors);
    vec_free(&model->shared_traits);
    hash_index_free(&model->modules_by_label);
    hash_index_free(&model->tensors_by_path);
    hash_index_free(&model->traits_by_hash);
    map_free(&model->texts);
    map_free(&model->copies);
    text_free(&model->latest.prefix);
    text_free(&model->latest.label);
    pthread_mutex_destroy(&model->lock);
    arena_free(&model->made_later);
    arena_free(&model->arena);
    free(model);
}

static void release(void *model) {
    model_release(model);
}

void model_release_with(Arena *arena, Model *model) {
    arena_defer(arena, release, model);
}

ModelPart *model_add_part_of(Model *model, const ModelPart *outer, Meta *group) {
    return add_part(model, arena_printf(&model->arena, "%s%s.", outer->prefix, group->key), group);
}

ModelPart *model_add_part(Model *model, const ModelPart *outer, const char *name) {
    Meta *group = meta_add(&model->arena, outer->metadata, name, META_GROUP, NULL);
    return model_add_part_of(model, outer, group);
}

const ModelPart *model_part_around(const Model *model, const char *path,
                                   bool (*counts)(const ModelPart *part)) {
    const ModelPart *innermost = model_whole(model);
    for (int i = 1; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        if ((!counts || counts(part)) && text_starts(path, part->prefix) &&
            strlen(part->prefix) > strlen(innermost->prefix))
            innermost = part;
    }
    return innermost;
}

const char *model_intern(Model *model, const char *text) {
    return text ? map_intern(&model->texts, &model->arena, text, strlen(text)) : NULL;
}

int model_add_file(Model *model, const char *path, Bytes *bytes) {
    vec_push(&model->files, {arena_string(&model->arena, path), bytes ? bytes->size : NONE, bytes});
    return model->files.count - 1;
}

/* A message is as short as an error, or one long name could fill memory by being in them all. */
static void add_message(Model *model, Messages *list, const char *format, va_list arguments) {
    if (list->count > LIMIT_MESSAGES)
        return;
    Error message;
    if (list->count < LIMIT_MESSAGES)
        error_vset(&message, format, arguments);
    else
        error_set(&message, "and more, past the limit of %s that are listed",
                  number_grouped(LIMIT_MESSAGES).text);
    vec_push(list, arena_string(&model->arena, message.text));
}

void model_add_problem(Model *model, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_message(model, &model->problems, format, arguments);
    va_end(arguments);
}

void model_add_mismatch(Model *model, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_message(model, &model->mismatches, format, arguments);
    va_end(arguments);
}

void model_add_note(Model *model, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_message(model, &model->notes, format, arguments);
    va_end(arguments);
}

void model_add_doubt(Model *model, DoubtKind kind, int count, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    doubts_vadd(&model->doubts, &model->arena, kind, count, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    add_message(model, &model->notes, format, arguments);
    va_end(arguments);
}
