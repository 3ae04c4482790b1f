/* Weights in several files: a Hugging Face index with its shards, or numbered parts. */
#include "base/number.h"
#include "formats/numbering.h"
#include "source/opening.h"

#define ABSENT_SHARD "its shard is missing or unreadable"

/* A shard that cannot be read is a problem; the others still open. Fails only when cancelled. */
static bool open_shard(const Opening *opening, const char *path, bool *opened, Error *error) {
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

typedef struct {
    const char *name;
    int file;
    bool opened;
} Shard;

/* An index's JSON is too large to keep while its shards are read. It leaves a checksum, and is read
 * again only if the shards turn out to differ from it. */
typedef struct {
    const Opening *opening;
    const char *path;
    Arena arena;
    VEC(Shard) shards;
    Map shard_numbers;
    int entries;
    uint64_t checksum; /* the sum of entry_hash over them */
} Index;

static uint64_t entry_hash(const char *tensor, int shard) {
    return hash_string((uint64_t)shard, tensor);
}

/* NONE for a name that leaves the folder. */
static int add_shard(Index *index, const char *written) {
    const char *name = path_simplify(&index->arena, written);
    if (*written == '/' || !path_stays_inside(name))
        return NONE;
    int known = map_get(&index->shard_numbers, name);
    if (known != NONE)
        return known;
    name = arena_string(&index->arena, name);
    vec_push(&index->shards, {name, NONE, false});
    return *map_at(&index->shard_numbers, name) = index->shards.count - 1;
}

static bool list_shards(Index *index, const cJSON *weight_map, Error *error) {
    const cJSON *entry = weight_map->child;
    for (int shard = NONE; entry && cJSON_IsString(entry); entry = entry->next, index->entries++) {
        if (shard == NONE || !text_equal(entry->valuestring, entry->prev->valuestring))
            shard = add_shard(index, entry->valuestring);
        if (shard == NONE)
            break;
        index->checksum += entry_hash(entry->string, shard);
    }
    if (index->shards.count > LIMIT_FILES)
        return fail(error, "%s: over the limit of %s files", index->path,
                    number_grouped(LIMIT_FILES).text);
    return !entry || fail(error, "%s: the shard of '%s' is not a file in its folder", index->path,
                          entry->string);
}

static int by_name(int a, int b, void *context) {
    const Shard *shards = context;
    return text_compare_naturally(shards[a].name, shards[b].name);
}

static void take_from_checksum(Index *index, int shard, int first_tensor) {
    const Model *model = index->opening->model;
    const char *prefix = index->opening->prefix;
    for (int i = first_tensor; i < model->tensors.count; i++) {
        const char *path = model->tensors.items[i].path;
        index->checksum -=
            entry_hash(path + (text_starts(path, prefix) ? strlen(prefix) : 0), shard);
    }
}

static bool open_shards(Index *index, Error *error) {
    Model *model = index->opening->model;
    const char *folder = path_folder(&index->arena, index->path);
    int count = index->shards.count, *order = arena_array(&index->arena, int, count);
    for (int i = 0; i < count; i++)
        order[i] = i;
    sort_indices(order, count, by_name, index->shards.items);
    progress_start(index->opening->progress, count);
    const char **paths = arena_array(&index->arena, const char *, count);
    for (int i = 0; i < count; i++)
        paths[i] = path_join(&index->arena, folder, index->shards.items[order[i]].name);
    Lookahead *lookahead = lookahead_start(paths, count);
    Opening opening = *index->opening;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        Shard *shard = &index->shards.items[order[i]];
        shard->file = MIN(model->files.count, LIMIT_FILES - 1);
        opening.parsed = lookahead_next(lookahead);
        int first = model->tensors.count;
        ok = open_shard(&opening, paths[i], &shard->opened, error);
        take_from_checksum(index, order[i], first);
    }
    lookahead_stop(lookahead);
    return ok;
}

/* Lists a tensor that only the index knows of. */
static bool add_absent(const Index *index, const char *path, Shard shard, Error *error) {
    Model *model = index->opening->model;
    if (shard.opened)
        model_add_problem(model, "%s: lists '%s' in %s, which lacks it", index->path, path,
                          shard.name);
    Tensor *tensor = model_add_tensor(model, path, error);
    if (!tensor)
        return fail_in(error, "%s", index->path);
    tensor->file = shard.file;
    tensor->array.absence = shard.opened ? "the index lists it, but no shard has it" : ABSENT_SHARD;
    return true;
}

/* Sets `*json` if the file is a shard index. Fails if it looks like one and cannot be read. */
static bool read_index(Model *model, const char *path, Arena *arena, const cJSON **json,
                       Error *error) {
    enum { HEAD = 1024 };
    char head[HEAD + 1] = "";
    *json = NULL;
    Bytes *bytes = file_open(model->pool, path, error);
    if (!bytes || !bytes_read(bytes, 0, head, MIN(bytes->size, HEAD), error))
        return false;
    bool named = strstr(text_after_last(path, '/'), ".index.") && text_ends(path, ".json");
    if (head[strspn(head, "\xef\xbb\xbf \t\r\n")] != '{' ||
        !(named || strstr(head, "\"weight_map\"")))
        return true;
    *json = json_read(arena, bytes, 0, bytes->size, error);
    if (!*json || cJSON_IsObject(json_get(*json, "weight_map")))
        return *json;
    *json = NULL;
    return !named || fail(error, "%s: a shard index without a weight_map", path);
}

static bool compare_with_shards(Index *index, const cJSON *weight_map, int first_tensor,
                                Error *error) {
    Model *model = index->opening->model;
    int loaded = model->tensors.count;
    bool *listed = mem_array(bool, loaded), ok = true;
    Text path = {0};
    for (const cJSON *entry = weight_map->child; ok && entry; entry = entry->next) {
        const char *name = cJSON_IsString(entry) ? entry->valuestring : "";
        int number = map_get(&index->shard_numbers, path_simplify(&index->arena, name));
        if (number == NONE || !index->shards.items)
            continue;
        Shard shard = index->shards.items[number];
        text_clear(&path);
        text_addf(&path, "%s%s", index->opening->prefix, entry->string);
        int found = model_find_tensor(model, text_string(&path));
        if (found == NONE)
            ok = add_absent(index, text_string(&path), shard, error);
        else if (found < loaded)
            listed[found] = true;
        if (found != NONE && model->tensors.items[found].file != shard.file)
            model_add_mismatch(model, "%s: lists '%s' in %s, but it is in another shard",
                               index->path, text_string(&path), shard.name);
    }
    for (int i = first_tensor; ok && i < loaded; i++)
        if (!listed[i])
            model_add_mismatch(model, "%s: does not list '%s', which a shard has", index->path,
                               model->tensors.items[i].path);
    text_free(&path);
    free(listed);
    return ok;
}

static bool report_differences(Index *index, int first_tensor, Error *error) {
    const cJSON *json;
    return read_index(index->opening->model, index->path, &index->arena, &json, error) &&
           (json || fail(error, "%s: was written to after it was opened", index->path)) &&
           compare_with_shards(index, json_get(json, "weight_map"), first_tensor, error);
}

/* Frees `parsed`, the arena of the JSON, before the shards are read. */
static bool open_index(const Opening *opening, const char *path, const cJSON *json, Arena *parsed,
                       Error *error) {
    Model *model = opening->model;
    Index index = {.opening = opening, .path = path};
    if (json_get(json, "metadata"))
        meta_add_json(&model->arena, opening->metadata, "index", json_get(json, "metadata"));
    int first_tensor = model->tensors.count;
    bool ok = list_shards(&index, json_get(json, "weight_map"), error);
    arena_free(parsed);
    model_expect(model, index.entries);
    ok = ok && open_shards(&index, error) &&
         (!index.checksum || report_differences(&index, first_tensor, error));
    if (!model->format) {
        model->format = "shard index";
        model->unordered = true;
    }
    vec_free(&index.shards);
    map_free(&index.shard_numbers);
    arena_free(&index.arena);
    return ok;
}

static bool index_lists(const cJSON *index, const char *shard) {
    const cJSON *weight_map = json_get(index, "weight_map");
    for (const cJSON *entry = weight_map ? weight_map->child : NULL; entry; entry = entry->next)
        if (text_equal(entry->valuestring, shard))
            return true;
    return false;
}

bool index_omits(Model *model, const char *path, const char *name) {
    Arena scratch = {0};
    const cJSON *json;
    bool omits = !read_index(model, path, &scratch, &json, &(Error){0}) || !index_lists(json, name);
    arena_free(&scratch);
    return omits;
}

/* The index beside `shard` that lists it, with its content in `*json`; or NULL. */
static const char *find_index(Model *model, const char *shard, Arena *arena, const cJSON **json) {
    const char *folder = path_folder(arena, shard), *found = NULL;
    Names names = {0};
    Error ignored;
    list_folder(model, folder, &names, &ignored);
    for (int i = 0; i < names.count && !found; i++) {
        const char *path = path_join(&model->arena, folder, names.items[i]);
        if (strstr(names.items[i], ".index.") && read_index(model, path, arena, json, &ignored) &&
            index_lists(*json, text_after_last(shard, '/')))
            found = path;
    }
    vec_free(&names);
    return found;
}

static bool open_with(const Opening *opening, const char *path, Arena *scratch, Error *error) {
    const cJSON *json;
    if (!read_index(opening->model, path, scratch, &json, error))
        return false;
    if (json)
        return open_index(opening, path, json, scratch, error);
    Numbering numbering;
    if (opening->options->alone || !numbering_parse(path, &numbering))
        return open_one_file(opening, path, error);
    const char *index = find_index(opening->model, path, scratch, &json);
    return index ? open_index(opening, index, json, scratch, error)
                 : open_parts(opening, &numbering, error);
}

bool open_weights(const Opening *opening, const char *path, Error *error) {
    Arena scratch = {0};
    bool ok = open_with(opening, path, &scratch, error);
    arena_free(&scratch);
    return ok;
}
