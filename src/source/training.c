#include "source/training.h"

#include "io/archive_store.h"
#include "source/names.h"
#include "source/source.h"

Messages training_list_files(const Model *model) {
    Messages paths = {0};
    for (int i = 0; i < model->spares.count; i++)
        if (model->spares.items[i].reason == SPARE_TRAINING_STATE)
            vec_push(&paths, model->spares.items[i].path);
    return paths;
}

void training_expect_from(const Model *model, const Messages *paths, int index) {
    enum { TOGETHER = 64, SMALL_BYTES = 256 << 10 };
    if (!model->store->is_remote || index % TOGETHER)
        return;
    Arena scratch = {0};
    Store *store = store_another(model->store, &scratch);
    for (int i = index; i < MIN(index + TOGETHER, paths->count); i++) {
        FolderEntry entry;
        if (store_stat(store, paths->items[i], &entry, &(Error){0}) && entry.size <= SMALL_BYTES)
            store_expect(store, paths->items[i], 0, entry.size);
    }
    arena_free(&scratch);
}

bool training_is_log(const char *path) {
    return text_equal(text_after_last(path, '/'), TRAINING_LOG);
}

static Bytes *open_through_archives(Store *store, const char *path, Error *error) {
    for (int level = 0; store && level <= DEEPEST_ARCHIVE; level++) {
        Bytes *bytes = store_open(store, path, error);
        if (bytes || error->kind != ERROR_MISSING)
            return bytes;
        store = archive_store_above(store, path, &(const Error *){0}, error);
    }
    return NULL;
}

Bytes *training_open(const Model *model, const char *path, Arena *arena, Error *error) {
    return open_through_archives(store_another(model->store, arena), path, error);
}

const Meta *training_read_log(const Model *model, const char *path, Arena *arena, Error *error) {
    Arena scratch = {0};
    Bytes *bytes = training_open(model, path, &scratch, error);
    const cJSON *json = bytes ? json_read(&scratch, bytes, 0, bytes->size, error) : NULL;
    const Meta *log = json ? meta_add_json(arena, &(Meta){0}, NULL, json) : NULL;
    arena_free(&scratch);
    return log;
}
