/* A rank's folder, its mark, and files that appear whole. */
#include "io/local.h"
#include "save/parts.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_MARK_BYTES = 1 << 20, MOST_EARLIER = 100 };

static const cJSON *read_mark(Store *store, const Place *place) {
    Bytes *bytes = store_open(store, path_join(place->arena, place->path, SAVED_MARK), &(Error){0});
    if (!bytes || bytes->size > MOST_MARK_BYTES)
        return NULL;
    const cJSON *mark = json_read(place->arena, bytes, 0, bytes->size, &(Error){0});
    return json_get(mark, SAVED_VERSION_KEY) ? mark : NULL;
}

static bool check_free(const Place *place, FolderListing listing, Error *error) {
    static const char *const ours[] = {SAVED_MARK, SAVED_STEPS, SAVED_MODEL};
    for (int i = 0; i < COUNT_OF(ours); i++)
        if (listing_find(listing, ours[i]))
            return fail(error, "%s: has a %s that is not of a saved run; name another folder",
                        place->path, ours[i]);
    return true;
}

Place place_of(Arena *arena, const char *folder, const LiveProcess *process) {
    const char *name = arena_printf(arena, SAVED_RANK_PREFIX "%d", process->rank);
    return (Place){arena, process->rank ? path_join(arena, folder, name) : folder, process, NULL};
}

/* The listing comes first, since a process that starts its log meanwhile writes the mark first. */
bool place_inspect(Place *place, Error *error) {
    Store *store = local_store_new(place->arena);
    FolderListing listing;
    if (store_has(store, place->path) && !store_has_folder(store, place->path))
        return fail(error, "%s: is not a folder", place->path);
    if (!store_list(store, place->path, &listing, error) && error->kind != ERROR_MISSING)
        return false;
    place->mark = read_mark(store, place);
    store_rest(store);
    if (!place->mark)
        return check_free(place, listing, error);
    /* Snapshots of one process are read as one, and its models may have the same names. */
    long long held = json_int(json_get(place->mark, "process"), "model", 0);
    if (place_is_own(place) && held != place->process->model)
        return fail(error, "%s: has model #%lld of this process; name another folder", place->path,
                    held);
    return json_int(place->mark, SAVED_VERSION_KEY, NONE) == SAVED_VERSION ||
           fail(error, "%s: has a run of another version; name another folder", place->path);
}

bool place_is_own(const Place *place) {
    const cJSON *last = json_get(place->mark, "process");
    return json_int(last, "pid", NONE) == place->process->pid &&
           json_int(last, "started", 0) == place->process->started;
}

static bool make_folder(const Place *place, Error *error) {
    for (const char *slash = place->path; slash;) {
        slash = *slash ? strchr(slash + 1, '/') : NULL;
        const char *path =
            slash ? arena_substring(place->arena, place->path, slash - place->path) : place->path;
        if (!local_has(path) && mkdir(path, 0777) != 0 && errno != EEXIST)
            return fail_system(error, path, errno);
    }
    return true;
}

static cJSON *process_to_json(const LiveProcess *process) {
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "pid", process->pid);
    json_add_int(json, "started", process->started);
    json_add_text(json, "command", process->command);
    if (process->model)
        json_add_int(json, "model", process->model);
    if (process->world > 1) {
        json_add_int(json, "rank", process->rank);
        json_add_int(json, "world", process->world);
    }
    return json;
}

static void write_earlier(JsonWriter *writer, const cJSON *mark) {
    const cJSON *earlier = json_get(mark, "earlier");
    int excess = cJSON_GetArraySize(earlier) + 1 - MOST_EARLIER;
    const cJSON *process;
    json_begin_array(writer, "earlier");
    cJSON_ArrayForEach(process, earlier) {
        if (excess-- <= 0)
            json_write(writer, NULL, cJSON_Duplicate(process, true));
    }
    if (json_get(mark, "process"))
        json_write(writer, NULL, cJSON_Duplicate(json_get(mark, "process"), true));
    json_end(writer);
}

bool place_claim(const Place *place, Error *error) {
    if (place_is_own(place))
        return true;
    Draft draft;
    if (!make_folder(place, error) || !draft_open(&draft, place, error))
        return false;
    JsonWriter writer = {.file = draft.file};
    json_begin_object(&writer, NULL);
    json_write(&writer, SAVED_VERSION_KEY, json_new_int(SAVED_VERSION));
    json_write(&writer, "process", process_to_json(place->process));
    write_earlier(&writer, place->mark);
    json_end(&writer);
    return draft_finish(&draft, true, path_join(place->arena, place->path, SAVED_MARK), error);
}

bool draft_open(Draft *draft, const Place *place, Error *error) {
    static atomic_int drafts;
    draft->partial = arena_printf(place->arena, "%s/.tenscope-%ld-%d.part", place->path,
                                  (long)getpid(), drafts++);
    draft->file = fopen(draft->partial, "wbe");
    return draft->file || fail_system(error, place->path, errno);
}

bool draft_finish(Draft *draft, bool is_whole, const char *path, Error *error) {
    bool was_written = fflush(draft->file) == 0 && !ferror(draft->file);
    was_written &= fclose(draft->file) == 0;
    if (is_whole && was_written && rename(draft->partial, path) == 0)
        return true;
    if (is_whole)
        error_set_system(error, path, errno);
    unlink(draft->partial);
    return false;
}
