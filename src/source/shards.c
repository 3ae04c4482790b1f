/* Weights in several files: a Hugging Face index with its shards, or numbered parts. */
#include "base/number.h"
#include "formats/numbering.h"
#include "source/opening.h"

bool open_shard(const Opening *opening, const char *path, bool *opened, Error *error) {
    *opened = open_one_file(opening, path, error);
    if (!*opened && !path_exists(path))
        model_add_problem(opening->model, "%s: this shard is missing", path);
    else if (!*opened)
        model_add_problem(opening->model, "%s", error->text);
    return progress_step(opening->progress, 1, error);
}

static bool open_parts(const Opening *opening, const Numbering *numbering, Error *error) {
    Model *model = opening->model;
    /* Some count from 0: up to the number in the name, as gpt-oss does, or to one less. */
    int first = !path_exists(numbering_path(&model->arena, numbering, 0)), last = numbering->total;
    last -= !first && !path_exists(numbering_path(&model->arena, numbering, last));
    int present = 0;
    for (int part = first; part <= last; part++)
        present += path_exists(numbering_path(&model->arena, numbering, part));
    /* A GGUF part declares its split. Any other shard is a whole file, and may be copied alone. */
    if (present <= 1 && !opening->from_folder && !text_ends(numbering->suffix, ".gguf")) {
        if (numbering->total > 1)
            model_add_note(model, "%s: one of %s, and the others are not beside it",
                           numbering->path, number_counted(numbering->total, "shard").text);
        return open_one_file(opening, numbering->path, error);
    }
    progress_start(opening->progress, last - first + 1);
    bool any = false, opened;
    for (int part = first; part <= last; part++, any |= opened)
        if (!open_shard(opening, numbering_path(&model->arena, numbering, part), &opened, error))
            return false;
    return any;
}

/* The index beside `shard` that lists it, or NULL. */
static const char *find_index(Model *model, const char *shard) {
    const char *folder = path_folder(&model->arena, shard);
    const char *found = NULL;
    Names names = {0};
    Error ignored;
    list_folder(model, folder, &names, &ignored);
    for (int i = 0; i < names.count && !found; i++) {
        const char *path = path_join(&model->arena, folder, names.items[i]);
        if (strstr(names.items[i], ".index.") &&
            index_lists(model, path, text_after_last(shard, '/')))
            found = path;
    }
    vec_free(&names);
    return found;
}

bool open_weights(const Opening *opening, const char *path, Error *error) {
    bool is_index;
    if (!open_if_index(opening, path, &is_index, error))
        return false;
    if (is_index)
        return true;
    Numbering numbering;
    if (opening->options->alone || !numbering_parse(path, &numbering))
        return open_one_file(opening, path, error);
    const char *index = find_index(opening->model, path);
    if (index)
        return open_if_index(opening, index, &is_index, error);
    return open_parts(opening, &numbering, error);
}
