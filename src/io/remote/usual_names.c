#include "io/remote/usual_names.h"

#include "io/json.h"
#include "io/remote/together.h"

/* Each folder that a manifest names costs a round trip. */
enum { MOST_PARTS = 32 };

static const char *const names[] = {
    "config.json",
    "model_index.json",
    "modules.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model.fp16.safetensors",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.fp16.safetensors",
    "diffusion_pytorch_model.bin",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "consolidated.safetensors",
    "model.gguf",
    "model.onnx",
    "model.pt",
    ".metadata",
};

typedef struct {
    Host *host;
    const char *path;
    Arena arena;
    bool exists;
    HostEntry file;
    Error error;
} Guess;

static void try_name(void *context, int number) {
    Guess *guess = (Guess *)context + number;
    Host *host = guess->host;
    guess->exists = host->ops->stat(host, &guess->arena, guess->path, &guess->file, &guess->error);
}

/* A pipeline has "FOLDER": [LIBRARY, CLASS], and sentence-transformers has {"path": FOLDER}. */
static const char *part_name(const cJSON *item) {
    bool is_component = cJSON_IsArray(item) && cJSON_IsString(item->child);
    const char *name = is_component ? item->string : json_string(item, "path");
    return name && *name && !strpbrk(name, "./") ? name : NULL;
}

static bool is_found(const HostEntries *found, const char *name) {
    for (int i = 0; i < found->count; i++)
        if (text_equal(found->items[i].entry.name, name))
            return true;
    return false;
}

static void add_parts(Arena *arena, const HostEntry *manifest, HostEntries *found) {
    if (!manifest->head)
        return;
    const cJSON *json = json_parse(arena, manifest->head, manifest->head_size, &(Error){0});
    int most = found->count + MOST_PARTS;
    for (const cJSON *item = json ? json->child : NULL; item; item = item->next) {
        const char *name = part_name(item);
        if (name && found->count < most && !is_found(found, name))
            vec_push(found, {.entry = {name, .kind = ENTRY_FOLDER}});
    }
}

static void add_file(Arena *arena, const char *name, HostEntry file, HostEntries *found) {
    file.entry.name = name;
    if (file.version)
        file.version = arena_string(arena, file.version);
    if (file.head)
        file.head = arena_substring(arena, file.head, file.head_size);
    vec_push(found, file);
    if (text_equal(name, "model_index.json") || text_equal(name, "modules.json"))
        add_parts(arena, &file, found);
}

bool usual_names_list(Host *host, Arena *arena, const char *folder, HostEntries *found,
                      Error *refusal, Error *error) {
    Guess *guesses = mem_array(Guess, COUNT_OF(names));
    for (int i = 0; i < COUNT_OF(names); i++) {
        guesses[i].host = host;
        guesses[i].path = path_join(&guesses[i].arena, folder, names[i]);
    }
    together(COUNT_OF(names), try_name, guesses);
    bool ok = true;
    for (int i = 0; i < COUNT_OF(names); i++) {
        Guess *guess = &guesses[i];
        if (guess->exists) {
            add_file(arena, names[i], guess->file, found);
        } else if (guess->error.kind == ERROR_DENIED) {
            *refusal = guess->error;
        } else if (guess->error.kind != ERROR_MISSING) {
            *error = guess->error;
            ok = false;
        }
        arena_free(&guess->arena);
    }
    free(guesses);
    return ok;
}
