/* Hugging Face's download cache, which keeps ORG/NAME in a folder named models--ORG--NAME. */
#include "source/opening.h"

#define CACHED "models--"

static const char *cache_folder(Arena *arena) {
    static const char *const places[][2] = {{"HF_HUB_CACHE", "."},
                                            {"HF_HOME", "hub"},
                                            {"XDG_CACHE_HOME", "huggingface/hub"},
                                            {"HOME", ".cache/huggingface/hub"}};
    for (int i = 0; i < COUNT_OF(places); i++) {
        const char *base = getenv(places[i][0]);
        if (base && *base)
            return i ? path_join(arena, base, places[i][1]) : base;
    }
    return NULL;
}

static bool could_be_name(const char *text) {
    return !strchr("./", *text) && strchr(text, '/') == strrchr(text, '/');
}

const char *hub_folder(Arena *arena, const char *name) {
    const char *slash = strchrnul(name, '/'), *cache = cache_folder(arena);
    if (!could_be_name(name) || !cache)
        return NULL;
    const char *folder = arena_printf(arena, "%s/" CACHED "%.*s%s%s", cache, (int)(slash - name),
                                      name, *slash ? "--" : "", slash + !!*slash);
    return path_is_folder(folder) ? folder : NULL;
}

void hub_explain(Model *model, const char *name, Error *error) {
    enum { SLIPS = 2 };
    const char *cache = cache_folder(&model->arena), *meant = NULL;
    Names entries = {0};
    if (could_be_name(name) && cache)
        list_folder(model, cache, &entries, &(Error){0});
    for (int i = 0; i < entries.count && !meant; i++) {
        const char *cached = hub_name(&model->arena, entries.items[i]);
        if (cached && (text_distance(name, cached) <= SLIPS ||
                       text_equal(name, text_after_last(cached, '/'))))
            meant = cached;
    }
    vec_free(&entries);
    if (meant)
        error_set(error, "%s; the Hugging Face cache has %s", error->text, meant);
    else if (could_be_name(name) && strchr(name, '/') &&
             !path_exists(path_folder(&model->arena, name)))
        error_set(error, "%s, and no such model in the Hugging Face cache", error->text);
}

const char *hub_name(Arena *arena, const char *folder) {
    const char *name = strstr(folder, CACHED);
    if (!name)
        return NULL;
    name += strlen(CACHED);
    int length = (int)strcspn(name, "/");
    const char *dashes = memmem(name, length, "--", 2);
    if (!dashes)
        return arena_substring(arena, name, length);
    return arena_printf(arena, "%.*s/%.*s", (int)(dashes - name), name,
                        (int)(name + length - dashes - 2), dashes + 2);
}
