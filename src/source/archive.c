/* A tar or zip archive as a folder. What is in it has paths such as model.nemo/weights.ckpt. */
#include "io/archive_store.h"
#include "source/opening.h"

/* Links can give one archive any number of names, on each level. */
enum { MOST_INNER_ARCHIVES = 64 };

static Opening enter(const Opening *opening, Store *store, const Error *damage) {
    Opening inner = *opening;
    inner.archives++;
    inner.store = store;
    if (damage)
        model_add_problem(opening->model, "%s", damage->text);
    return inner;
}

bool open_archive(const Opening *opening, Bytes *bytes, Zip *zip, Error *error) {
    if (opening->archives == DEEPEST_ARCHIVE)
        return fail(error, "%s: over the limit of %d archives in one another; unpack it first",
                    bytes->name, DEEPEST_ARCHIVE);
    if (opening->archives && ++opening->memory->inner_archives > MOST_INNER_ARCHIVES)
        return fail(error, "%s: over the limit of %d archives inside others; unpack it first",
                    bytes->name, MOST_INNER_ARCHIVES);
    const Error *damage = NULL;
    Store *store = archive_store_new(&opening->model->arena, bytes, zip, &damage, error);
    if (!store)
        return false;
    vec_push(&opening->memory->followed, bytes->name);
    Opening inner = enter(opening, store, damage);
    inner.from_folder = true;
    if (open_folder(&inner, bytes->name, error))
        return true;
    if (damage && error->kind == ERROR_MISSING)
        *error = *damage;
    return false;
}

bool enter_archive_above(const Opening *opening, const char *path, Opening *inner, Error *error) {
    if (opening->archives == DEEPEST_ARCHIVE)
        return false;
    const Error *damage = NULL;
    Store *store = archive_store_above(opening->store, path, &damage, error);
    if (store)
        *inner = enter(opening, store, damage);
    return store;
}
