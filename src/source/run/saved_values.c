/* Reads the files of one snapshot, and gives their values to the run's model. */
#include "base/number.h"
#include "source/run/saved_parts.h"

#define NOT_SAVED "it was not saved; tenscope save keeps the tensors that it is given"

/* It lasts as long as the run's model. */
static Model *new_inner_model(Model *model, const char *source) {
    Model *inner = model_new(source);
    inner->store = model->store;
    model_release_with(&model->arena, inner);
    return inner;
}

/* NULL, with a problem, for one that cannot be read: the rest of the run still opens. */
static Model *open_file(const Opening *opening, const char *path) {
    Opening inner = *opening;
    inner.model = new_inner_model(opening->model, path);
    inner.part = model_whole(inner.model);
    Error error;
    bool opened = open_one_file(&inner, path, &error);
    if (!opened)
        model_add_problem(opening->model, "%s", error.text);
    for (int i = 0; i < inner.model->problems.count; i++)
        model_add_problem(opening->model, "%s", inner.model->problems.items[i]);
    return opened ? inner.model : NULL;
}

static const char *fact_of(const Model *file, const char *key) {
    return meta_text(meta_find(&file->metadata, "safetensors"), key);
}

bool saved_is_of_process(const Opening *opening, const char *path, const cJSON *process) {
    Opening inner = *opening;
    inner.model = model_new(path);
    inner.part = model_whole(inner.model);
    const char *name =
        arena_printf(&inner.model->arena, "%lld-%lld", (long long)json_int(process, "pid", 0),
                     (long long)json_int(process, "started", 0));
    bool is_its = open_one_file(&inner, path, &(Error){0}) &&
                  text_equal(fact_of(inner.model, "process"), name);
    model_release(inner.model);
    return is_its;
}

/* A fact that is a JSON object of texts by tensor. */
static const cJSON *texts_of(const Opening *opening, const Model *file, const char *key) {
    const char *text = fact_of(file, key);
    const cJSON *json =
        text ? json_parse(&opening->memory->scratch, text, strlen(text), &(Error){0}) : NULL;
    return cJSON_IsObject(json) ? json : NULL;
}

static void keep_notes(Model *kept, const cJSON *notes) {
    const cJSON *note;
    cJSON_ArrayForEach(note, notes) {
        int index = model_find_tensor(kept, note->string);
        if (index != NONE && cJSON_IsString(note))
            tensor_edit(model_edit_tensor(kept, index))->note =
                model_intern(kept, note->valuestring);
    }
}

/* A tensor that is there twice has the same values, and keeps its first place. */
static bool keep_tensors(const Opening *opening, const Model *file, Model *kept, Error *error) {
    int place = model_add_file(opening->model, file->source, file->files.items[0].bytes);
    for (int i = 0; i < model_tensor_count(file); i++) {
        const Tensor *stored = model_tensor(file, i);
        if (model_find_tensor(kept, tensor_path(stored)) != NONE)
            continue;
        Tensor *tensor = model_add_tensor(kept, tensor_path(stored), error);
        if (!tensor)
            return false;
        tensor_describe(tensor,
                        &(Traits){.array = *tensor_array(stored), .bytes = tensor_bytes(stored)});
        tensor->file = place;
    }
    keep_notes(kept, texts_of(opening, file, "notes"));
    return true;
}

static bool keep_absences(const cJSON *absent, Model *kept, Error *error) {
    const cJSON *reason;
    cJSON_ArrayForEach(reason, absent) {
        if (!cJSON_IsString(reason) || model_find_tensor(kept, reason->string) != NONE)
            continue;
        Tensor *tensor = model_add_tensor(kept, reason->string, error);
        if (!tensor)
            return false;
        tensor_describe(tensor, &(Traits){.array = {.rank = NONE, .absence = reason->valuestring}});
    }
    return true;
}

/* Calls are counted only while someone watches, so two of them may have one number. */
static bool is_of_a_call(const Model *file) {
    if (!file || !text_equal(fact_of(file, "counts"), "calls"))
        return false;
    for (int i = 0; i < model_tensor_count(file); i++)
        if (strchr(tensor_path(model_tensor(file, i)), '@'))
            return true;
    return false;
}

/* Another process may have come to the same step with other values, so only the last one counts. */
static bool keep_files(const Opening *opening, const SnapshotFile *names, int count, Model *kept,
                       Error *error) {
    Model **files = arena_array(&opening->memory->scratch, Model *, count);
    const char *last = NULL;
    int last_call = NONE;
    for (int i = 0; i < count; i++) {
        files[i] = open_file(opening, names[i].path);
        if (files[i])
            last = fact_of(files[i], "process");
        if (is_of_a_call(files[i]))
            last_call = i;
    }
    for (int i = 0; i < count; i++) {
        bool is_outdated = i < last_call && is_of_a_call(files[i]);
        if (is_outdated || (files[i] && !text_equal(fact_of(files[i], "process"), last))) {
            model_add_note(opening->model, "%s is of an earlier %s; --alone opens it",
                           names[i].path, is_outdated ? "call" : "process");
            files[i] = NULL;
        }
        if (files[i] && text_equal(fact_of(files[i], "counts"), "calls"))
            opening->model->saved_counts_calls = true;
        if (files[i] && !keep_tensors(opening, files[i], kept, error))
            return false;
    }
    for (int i = 0; i < count; i++)
        if (files[i] && !keep_absences(texts_of(opening, files[i], "absent"), kept, error))
            return false;
    return true;
}

/* A packed weight keeps its size, though its values were saved decoded. */
static void give_values(Tensor *tensor, const Tensor *saved) {
    Traits traits = *tensor_traits(tensor);
    const Array *array = tensor_array(saved);
    if (array->rank == NONE) {
        traits.array.absence = array->absence;
    } else {
        if (!array_same_shape(&traits.array, array))
            traits.bytes = tensor_bytes(saved);
        traits.array = *array;
        tensor->file = saved->file;
    }
    tensor_describe(tensor, &traits);
}

static void mark_unsaved(Tensor *tensor) {
    Traits traits = *tensor_traits(tensor);
    if (traits.array.reader || traits.array.absence || tensor_array(tensor)->reader)
        return;
    traits.array.absence = NOT_SAVED;
    traits.array.is_left_out = true;
    tensor_describe(tensor, &traits);
}

/* Tied weights are saved once, under any of their names. */
static void share_among_ties(Model *model) {
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < model_tensor_count(model); i++) {
            Tensor *tensor = model_edit_tensor(model, i);
            if (tensor->tied_to == NONE)
                continue;
            Tensor *original = model_edit_tensor(model, tensor->tied_to);
            if (original->file == NONE && tensor->file != NONE)
                give_values(original, tensor);
            else if (original->file != NONE && tensor->file == NONE)
                give_values(tensor, original);
        }
}

static bool attach_weights(Model *model, const Model *kept, Error *error) {
    int unlisted = 0;
    for (int i = 0; i < model_tensor_count(kept); i++) {
        const Tensor *saved = model_tensor(kept, i);
        int index = model_find_tensor(model, tensor_path(saved));
        if (index == NONE && strchr(tensor_path(saved), '@')) {
            unlisted++;
            continue;
        }
        Tensor *tensor = index == NONE ? model_add_tensor(model, tensor_path(saved), error)
                                       : model_edit_tensor(model, index);
        if (!tensor)
            return false;
        give_values(tensor, saved);
    }
    share_among_ties(model);
    for (int i = 0; i < model_tensor_count(model); i++)
        mark_unsaved(model_edit_tensor(model, i));
    if (model_tensor_count(kept))
        model_add_note(model, "step %s has the values of %s%s",
                       number_grouped(model->saved->step).text,
                       number_counted(model_tensor_count(kept), "tensor").text,
                       unlisted ? "; the glob '*@*' finds those that are not in the tree" : "");
    return true;
}

bool saved_attach_values(const Opening *opening, const SnapshotFile *files, int count,
                         Error *error) {
    Model *model = opening->model;
    Saved *saved = arena_new(&model->arena, Saved);
    *saved = (Saved){count ? files->step : NONE, .kept = new_inner_model(model, model->source)};
    model->saved = saved;
    model->find_unlisted = saved_find;
    if (!keep_files(opening, files, count, saved->kept, error))
        return false;
    for (int i = 0; i < model_tensor_count(saved->kept); i++)
        saved->has_gradients |= text_ends(model_tensor(saved->kept, i)->label, "@grad");
    return attach_weights(model, saved->kept, error);
}
