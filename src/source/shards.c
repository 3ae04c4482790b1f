/* Weights in several files: a Hugging Face index with its shards, or numbered parts. */
#include "base/number.h"
#include "formats/numbering.h"
#include "formats/shard_index.h"
#include "source/opening.h"

void expect_weights(const Opening *opening, const char *path) {
    if (shard_index_has_name(path))
        store_expect(opening->store, path, 0, LIMIT_HEADER_BYTES);
    else
        formats_expect_header(opening->store, path, USUAL_LISTING_BYTES);
}

bool open_shard(const Opening *opening, const char *path, bool *opened, Error *error) {
    *opened = open_one_file(opening, path, error);
    if (!*opened && error->kind == ERROR_MISSING)
        model_add_problem(opening->model, "%s: this shard is missing", path);
    else if (!*opened)
        model_add_problem(opening->model, "%s", error->text);
    return progress_step(opening->progress, 1, error);
}

static const char *part_path(const Opening *opening, const Numbering *numbering, int part) {
    return numbering_path(&opening->model->arena, numbering, part);
}

static bool part_exists(const Opening *opening, const Numbering *numbering, int part) {
    return store_has(opening->store, part_path(opening, numbering, part));
}

/* A shard that is a whole file may have been copied without the others. */
static bool stands_alone(const Opening *opening, const Numbering *numbering, int first, int last) {
    if (opening->from_folder || formats_needs_other_parts(numbering->path))
        return false;
    for (int part = first; part <= last; part++)
        if (part != numbering->part && part_exists(opening, numbering, part))
            return false;
    return true;
}

static bool open_parts(const Opening *opening, const Numbering *numbering, Error *error) {
    for (int part = 0; part <= numbering->total; part++)
        expect_weights(opening, part_path(opening, numbering, part));
    /* Some count from 0: up to the number in the name, as gpt-oss does, or to one less. */
    bool from_zero = part_exists(opening, numbering, 0);
    int first = from_zero ? 0 : 1;
    int last = numbering->total;
    if (from_zero && !part_exists(opening, numbering, last))
        last--;
    if (stands_alone(opening, numbering, first, last)) {
        if (numbering->total > 1)
            model_add_note(opening->model, "%s: one of %s, and the others are not beside it",
                           numbering->path, number_counted(numbering->total, "shard").text);
        return open_one_file(opening, numbering->path, error);
    }
    progress_start(opening->progress, last - first + 1);
    bool any = false;
    for (int part = first; part <= last; part++) {
        bool opened;
        if (!open_shard(opening, part_path(opening, numbering, part), &opened, error))
            return false;
        any = any || opened;
    }
    return any;
}

/* The index beside `shard` that lists it, or NULL. */
static const char *find_index(const Opening *opening, const char *shard) {
    const char *folder = path_folder(&opening->model->arena, shard);
    FolderListing listing;
    store_list(opening->store, folder, &listing, &(Error){0});
    for (int i = 0; i < listing.count; i++) {
        const FolderEntry *entry = &listing.items[i];
        if (entry_is_hidden(entry) || !strstr(entry->name, ".index."))
            continue;
        const char *path = opening_join(opening, folder, entry->name);
        if (index_lists(opening->store, path, text_after_last(shard, '/')))
            return path;
    }
    return NULL;
}

bool open_weights(const Opening *opening, const char *path, Error *error) {
    if (formats_has_own_index(path))
        return open_one_file(opening, path, error);
    bool is_index;
    if (!open_if_index(opening, path, &is_index, error))
        return false;
    if (is_index)
        return true;
    Numbering numbering;
    if (opening->options->alone || !numbering_parse(path, &numbering))
        return open_file_or_archive(opening, path, error);
    const char *index = find_index(opening, path);
    if (index)
        return open_if_index(opening, index, &is_index, error);
    return open_parts(opening, &numbering, error);
}
