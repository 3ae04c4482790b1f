#include "source/run/step_metrics.h"

#include "formats/formats.h"
#include "io/archive_store.h"
#include "source/training.h"

enum { TOGETHER = 64 }; /* files that a remote store is asked for at once */

bool step_metrics_are_log(const Model *model) {
    return model->run_log && formats_metrics_file(model->run_log);
}

/* An archive is entered once, for all steps. */
static Store *enter_store(const Model *model, Arena *arena) {
    Store *store = store_another(model->store, arena);
    const char *path = model->snapshots.items->path;
    for (int level = 0; level < DEEPEST_ARCHIVE && !store_has(store, path); level++) {
        Store *inner = archive_store_above(store, path, &(const Error *){0}, &(Error){0});
        if (!inner)
            break;
        store = inner;
    }
    return store;
}

/* Inner objects give names such as "eval.loss". */
static void add_scalars(Run *run, int64_t step, const cJSON *object, Text *name) {
    size_t length = name->length;
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item;
         item = item->next) {
        text_addf(name, "%s%s", length ? "." : "", item->string);
        double number;
        if (json_to_real(item, &number) && !text_is(name, "step")) {
            run_add_step(run, step);
            run_set_scalar(run, name->data, number);
        } else if (name->length < LIMIT_WORD_BYTES) {
            add_scalars(run, step, item, name);
        }
        text_truncate(name, length);
    }
}

/* A step may have been saved without metrics, or been removed since. */
static bool add_step(Store *store, const char *path, int64_t step, Run *run, Error *error) {
    Bytes *bytes = store_open(store, path, error);
    if (!bytes)
        return error->kind == ERROR_MISSING;
    if (bytes->size > LIMIT_RECORD_BYTES)
        return fail(error, "%s: over the limit of %d bytes", path, LIMIT_RECORD_BYTES);
    Arena scratch = {0};
    Text name = {0};
    const cJSON *json = json_read(&scratch, bytes, 0, bytes->size, error);
    add_scalars(run, step, json, &name);
    text_free(&name);
    arena_free(&scratch);
    return json;
}

bool step_metrics_read(const Model *model, Run *run, RunCursor *cursor, Error *error) {
    const Snapshot *all = model->snapshots.items;
    int count = model->snapshots.count;
    if (cursor->offset >= count)
        return true;
    Arena arena = {0};
    Store *store = enter_store(model, &arena);
    const char *file = formats_metrics_file(model->run_log);
    bool ok = true;
    for (int at = (int)cursor->offset; ok && at < count; at++) {
        for (int i = at; at % TOGETHER == 0 && i < MIN(at + TOGETHER, count); i++)
            store_expect(store, path_join(&arena, all[i].path, file), 0, LIMIT_RECORD_BYTES);
        Error fault;
        if (add_step(store, path_join(&arena, all[at].path, file), all[at].step, run, &fault))
            continue;
        if (fault.kind == ERROR_DAMAGED) /* the other steps still have theirs */
            run->left_out = fault;
        else
            *error = fault;
        ok = fault.kind == ERROR_DAMAGED;
    }
    if (ok)
        cursor->offset = count;
    arena_free(&arena);
    return ok;
}
