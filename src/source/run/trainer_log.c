#include "source/run/trainer_log.h"

#include "run/spikes.h"
#include "source/names.h"
#include "source/training.h"

enum { MOST_LOGS = 4 };

static const char *scalar_name(const char *key) {
    static const char *const renames[][2] = {
        {"learning_rate", "lr"}, {"seconds", "seconds_"}, {"phases", "phases_"}};
    for (int i = 0; i < COUNT_OF(renames); i++)
        if (text_equal(key, renames[i][0]))
            return renames[i][1];
    return key;
}

static void add_scalars(Run *run, int64_t step, const cJSON *entry) {
    run_add_step(run, step);
    double number;
    for (const cJSON *item = entry->child; item; item = item->next)
        if (!text_equal(item->string, "step") && json_to_real(item, &number))
            run_set_scalar(run, scalar_name(item->string), number);
}

/* `run` is NULL for an entry whose events are known. One of an evaluation is not judged. */
static void judge_entry(Judge *judge, const cJSON *entry, int64_t step, Run *run) {
    double numbers[JUDGED_SCALARS];
    const double *values[JUDGED_SCALARS] = {0};
    bool has_any = false;
    for (int i = 0; i < JUDGED_SCALARS; i++)
        if (json_to_real(json_get(entry, judged_names[i]), &numbers[i])) {
            values[i] = &numbers[i];
            has_any = true;
        }
    Text spike = {0};
    Text nan = {0};
    if (has_any)
        judge_step(judge, values, &spike, &nan);
    if (run && spike.length)
        run_add_event(run, step, "spike", spike.data);
    if (run && nan.length)
        run_add_event(run, step, "nan", nan.data);
    text_free(&spike);
    text_free(&nan);
}

/* Of the figures of the first `count`. */
static uint64_t hash_entries(const cJSON *entries, int64_t count) {
    uint64_t hash = 0;
    for (const cJSON *entry = entries->child; entry && count-- > 0; entry = entry->next)
        for (const cJSON *item = entry->child; item; item = item->next)
            hash = hash_bytes(hash, (const char *)&item->valuedouble, sizeof item->valuedouble);
    return hash;
}

/* A later log starts with the entries of an earlier one, which the cursor's offset counts; but not
 * after a resume from an earlier checkpoint. */
static bool add_entries(const cJSON *entries, Run *run, RunCursor *cursor) {
    if (hash_entries(entries, cursor->offset) != cursor->hash)
        return false;
    Judge judge = {0};
    int64_t count = 0;
    for (const cJSON *entry = entries->child; entry; entry = entry->next) {
        bool is_new = count++ >= cursor->offset;
        int64_t step;
        if (!json_to_int(json_get(entry, "step"), &step))
            continue;
        if (is_new)
            add_scalars(run, step, entry);
        judge_entry(&judge, entry, step, is_new ? run : NULL);
    }
    cursor->offset = count;
    cursor->hash = hash_entries(entries, count);
    return true;
}

static bool read_log(Bytes *log, Run *run, RunCursor *cursor, Error *error) {
    Arena scratch = {0};
    const cJSON *json = json_read(&scratch, log, 0, log->size, error);
    const cJSON *entries = json_get(json, "log_history");
    bool ok = json;
    if (cJSON_IsArray(entries) && !add_entries(entries, run, cursor))
        ok =
            fail_as(error, ERROR_CHANGED, "%s: does not continue the log that was read", log->name);
    if (ok)
        cursor->size = log->size;
    arena_free(&scratch);
    return ok;
}

/* The last folder that is named as `known` is, but for its number. It may have been written since
 * the model was opened. */
static const char *find_newest(const Model *model, const char *known, Arena *arena) {
    const char *name = text_after_last(known, '/');
    size_t stem = strcspn(name, "0123456789");
    const char *folder = path_folder(arena, known);
    FolderListing listing;
    store_list(store_another(model->store, arena), folder, &listing, &(Error){0});
    for (int i = listing.count - 1; i >= 0; i--) {
        const FolderEntry *entry = &listing.items[i];
        if (entry->kind == ENTRY_FOLDER && strncmp(entry->name, name, stem) == 0 &&
            text_is_digit(entry->name[stem]))
            return path_join(arena, folder, entry->name);
    }
    return known;
}

/* Besides the model's own: that of a newer checkpoint, and older ones for when it is half written.
 */
static int list_logs(const Model *model, Arena *arena, const char **paths) {
    int count = 0;
    paths[count++] = model->run_log;
    int last = model->snapshots.count - 1;
    for (int i = last; i >= MAX(last - 1, 0); i--)
        paths[count++] = path_join(arena, model->snapshots.items[i].path, TRAINING_LOG);
    if (last >= 0 && !model->store->is_remote) {
        const char *newest = find_newest(model, model->snapshots.items[last].path, arena);
        paths[count++] = path_join(arena, newest, TRAINING_LOG);
    }
    return count;
}

static Bytes *largest_under(Bytes *const *logs, int count, int64_t limit) {
    Bytes *largest = NULL;
    for (int i = 0; i < count; i++)
        if (logs[i] && logs[i]->size < limit && (!largest || logs[i]->size > largest->size))
            largest = logs[i];
    return largest;
}

/* A log only grows, so the largest that can be read is the latest. */
bool trainer_log_read(const Model *model, Run *run, RunCursor *cursor, Error *error) {
    Arena arena = {0};
    const char *paths[MOST_LOGS];
    Bytes *logs[MOST_LOGS];
    int count = list_logs(model, &arena, paths);
    error_set(error, "%s: it is empty", model->run_log);
    for (int i = 0; i < count; i++)
        logs[i] = training_open(model, paths[i], &arena, i ? &(Error){0} : error);
    Bytes *log = largest_under(logs, count, INT64_MAX);
    bool was_replaced = false;
    while (log && log->size > cursor->size && !read_log(log, run, cursor, error)) {
        was_replaced |= cursor->offset && error->kind == ERROR_CHANGED;
        bool may_be_unfinished = error->kind == ERROR_DAMAGED || !log->is_remote;
        log = may_be_unfinished && !was_replaced ? largest_under(logs, count, log->size) : NULL;
    }
    arena_free(&arena);
    return cursor->size > 0 && !was_replaced;
}
