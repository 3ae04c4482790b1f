/* A tar or zip archive as a folder. What is in it has paths such as model.nemo/weights.ckpt. */
#include "io/archive_store.h"
#include "io/tar.h"
#include "source/opening.h"

enum { DEEPEST_ARCHIVE = 3 }; /* an archive can hold itself */

static bool enter(const Opening *opening, Bytes *bytes, Zip *zip, Opening *inner, Error *error) {
    if (opening->archives == DEEPEST_ARCHIVE)
        return fail(error, "%s: over the limit of %d archives in one another; unpack it first",
                    bytes->name, DEEPEST_ARCHIVE);
    const Error *damage = NULL;
    *inner = *opening;
    inner->archives++;
    inner->from_folder = true;
    inner->store = archive_store_new(&opening->model->arena, bytes, zip, &damage, error);
    if (damage)
        model_add_problem(opening->model, "%s", damage->text);
    vec_push(&opening->memory->followed, bytes->name);
    return inner->store;
}

bool open_archive(const Opening *opening, Bytes *bytes, Zip *zip, Error *error) {
    const Messages *problems = &opening->model->problems;
    int before = problems->count;
    Opening inner;
    if (!enter(opening, bytes, zip, &inner, error))
        return false;
    bool is_damaged = problems->count > before;
    if (open_folder(&inner, bytes->name, error))
        return true;
    if (is_damaged && error->kind == ERROR_MISSING)
        error_set_as(error, ERROR_DAMAGED, "%s", problems->items[before]);
    return false;
}

/* The file that `path` goes through as if it were a folder, or NULL. */
static Bytes *find_file_above(const Opening *opening, const char *path) {
    Arena *scratch = &opening->memory->scratch;
    while (strchr(path, '/') && !text_equal(path, "/")) {
        path = path_folder(scratch, path);
        FolderEntry entry;
        Error ignored;
        if (store_stat(opening->store, path, &entry, &ignored))
            return entry.kind == ENTRY_FILE ? store_open(opening->store, path, &ignored) : NULL;
    }
    return NULL;
}

bool enter_archive_above(const Opening *opening, const char *path, Opening *inner, Error *error) {
    char head[HEAD_BYTES] = "";
    Bytes *bytes = find_file_above(opening, path);
    if (!bytes || !bytes_read(bytes, 0, head, MIN(bytes->size, HEAD_BYTES), error))
        return false;
    Zip *zip = zip_has_magic(head) ? zip_archive_open(&opening->model->arena, bytes, error) : NULL;
    if ((!zip && !tar_has_magic(head)) || !enter(opening, bytes, zip, inner, error))
        return false;
    inner->from_folder = opening->from_folder;
    return true;
}
