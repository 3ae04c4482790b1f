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

const char *hub_folder(Arena *arena, const char *name) {
    const char *slash = strchr(name, '/'), *cache = cache_folder(arena);
    if (!slash || strchr(slash + 1, '/') || !cache)
        return NULL;
    const char *folder = path_join(
        arena, cache, arena_printf(arena, CACHED "%.*s--%s", (int)(slash - name), name, slash + 1));
    return path_is_folder(folder) ? folder : NULL;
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
