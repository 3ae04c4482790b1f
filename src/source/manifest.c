#include "source/manifest.h"

typedef VEC(ListedPart) ListedParts;

static bool has_file(const Folder *folder, const char *name) {
    const FolderEntry *entry = listing_find(folder->listing, name);
    return entry && entry->kind == ENTRY_FILE;
}

static bool has_any(const char *text, const char *const *words) {
    for (; *words; words++)
        if (strstr(text, *words))
            return true;
    return false;
}

bool manifest_is_pipeline(const Folder *folder) {
    return has_file(folder, "model_index.json");
}

/* Each component is "NAME": [LIBRARY, CLASS], with nulls for one that is turned off. */
static void read_components(const cJSON *json, ListedParts *parts) {
    static const char *const weightless[] = {"Tokenizer", "Scheduler", "Processor",
                                             "Extractor", "Guid",      NULL};
    for (const cJSON *item = json->child; item; item = item->next) {
        const char *class_name =
            cJSON_IsArray(item) ? cJSON_GetStringValue(cJSON_GetArrayItem(item, 1)) : NULL;
        if (class_name && *item->string && *item->string != '_')
            vec_push(parts, {item->string, class_name, !has_any(class_name, weightless)});
    }
}

/* Each module is {"path": FOLDER, "type": CLASS}. */
static void read_modules(const cJSON *json, ListedParts *parts, bool *lists_top) {
    static const char *const weighted[] = {"Transformer", "Dense", "LayerNorm", "LSTM",
                                           "CNN",         "Embed", "CLIP",      NULL};
    for (const cJSON *item = json->child; item; item = item->next) {
        const char *path = json_string(item, "path");
        const char *type = json_string(item, "type");
        const char *class_name = type ? text_after_last(type, '.') : NULL;
        if (text_equal(path, "") || text_equal(path, ".") || text_equal(path, "./"))
            *lists_top = true;
        else if (path)
            vec_push(parts, {path, class_name, class_name && has_any(class_name, weighted)});
    }
}

bool manifest_read(const Opening *opening, const Folder *folder, Manifest *manifest) {
    Arena *scratch = &opening->memory->scratch;
    bool is_pipeline = manifest_is_pipeline(folder);
    const char *name = is_pipeline ? "model_index.json" : "modules.json";
    if (!has_file(folder, name))
        return false;
    *manifest = (Manifest){.path = path_join(scratch, folder->path, name)};
    Error error;
    const cJSON *json = read_json(opening, manifest->path, &error);
    if (!json && is_pipeline) /* read_config tells why */
        model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1,
                        "%s cannot be read, so folders that it does not list may be counted; "
                        "info has the cause",
                        manifest->path);
    else if (!json)
        model_add_note(opening->model, "%s; it is ignored", error.text);
    ListedParts parts = {0};
    if (json && is_pipeline && cJSON_IsObject(json))
        read_components(json, &parts);
    else if (json && !is_pipeline && cJSON_IsArray(json))
        read_modules(json, &parts, &manifest->lists_top);
    manifest->parts = arena_copy_vec(scratch, &parts);
    manifest->count = parts.count;
    vec_free(&parts);
    return manifest->count;
}

const char *manifest_weights(const Opening *opening, const Folder *folder) {
    if (!has_file(folder, "config.json"))
        return NULL;
    Arena *scratch = &opening->memory->scratch;
    const char *config = path_join(scratch, folder->path, "config.json");
    const char *name = json_string(read_json(opening, config, &(Error){0}), "transformers_weights");
    if (!name)
        return NULL;
    const char *path = opening_join(opening, folder->path, path_simplify(scratch, name));
    if (path_stays_inside(name) && store_has(opening->store, path) &&
        !store_has_folder(opening->store, path))
        return path;
    model_add_mismatch(opening->model,
                       "%s: transformers_weights names '%s', which is not a file in its folder",
                       config, name);
    return NULL;
}

bool manifest_holds_revisions(const Folder *folder) {
    return text_equal(folder->name, "snapshots");
}

/* The first line of a small file, if it could be a folder's name; or NULL. */
static const char *read_name(const Opening *opening, const char *folder, const char *file) {
    Arena *scratch = &opening->memory->scratch;
    char line[256] = "";
    Error ignored;
    Bytes *bytes = store_open(opening->store, path_join(scratch, folder, file), &ignored);
    if (!bytes || bytes->size >= (int64_t)sizeof line ||
        !bytes_read(bytes, 0, line, bytes->size, &ignored))
        return NULL;
    line[strcspn(line, "\r\n")] = '\0';
    const char *name = text_skip_mark(text_trim(line));
    return path_stays_inside(name) && !text_equal(name, ".") ? arena_string(scratch, name) : NULL;
}

const char *manifest_current(const Opening *opening, const Folder *folder) {
    if (manifest_holds_revisions(folder))
        return folder->parent ? read_name(opening, folder->parent->path, "refs/main")
                              : read_name(opening, folder->path, "../refs/main");
    const char *pointer = formats_pointer_file(folder->listing);
    const char *name = pointer ? read_name(opening, folder->path, pointer) : NULL;
    return name ? formats_pointed_folder(&opening->memory->scratch, pointer, name) : NULL;
}
