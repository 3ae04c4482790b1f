#include "analysis/plan/devices.h"

#include "analysis/fit/workload.h"
#include "base/number.h"

char *split_setting(Arena *arena, const char *text, const char **value) {
    char *name = arena_string(arena, text);
    char *equals = strrchr(name, '=');
    if (!equals || equals == name || !equals[1])
        return NULL;
    *equals = '\0';
    *value = equals + 1;
    return name;
}

/* The size in "8x80GiB", or all of "24GiB", which is one device; or NULL. */
static const char *size_after_count(const char *text) {
    const char *after = text + strspn(text, "0123456789");
    if (after == text || strchr(text, '='))
        return NULL;
    if (text_starts(after, "×"))
        return after + strlen("×");
    if (*after == 'x' || *after == 'X')
        return after + 1;
    return strpbrk(after, "KMGTPkmgtp") ? text : NULL; /* a bare 24 is not meant as bytes */
}

bool devices_are_counted(char *const *capacities, int count) {
    for (int i = 0; i < count; i++)
        if (size_after_count(capacities[i]))
            return true;
    return false;
}

static void set_device(Devices *devices, Map *places, const char *name, int64_t capacity) {
    int *place = map_at(places, name);
    if (*place == NONE) {
        *place = devices->count;
        vec_push(devices, {.name = name, .used = NONE});
    }
    devices->items[*place].capacity = capacity;
}

static bool read_one(const char *text, Arena *arena, Devices *devices, Map *places, Error *error) {
    const char *size = size_after_count(text);
    const char *name = size ? "" : split_setting(arena, text, &size);
    int64_t capacity;
    if (!name || strchr(name, '=') || !number_parse_bytes(size, &capacity))
        return fail(error,
                    "'%s' is not SIZE, NxSIZE or DEVICE=SIZE, as in 24GiB, 8x80GiB or cpu=64GiB",
                    text);
    if (*name) {
        set_device(devices, places, name, capacity);
        return true;
    }
    int64_t count = size == text ? 1 : strtoll(text, NULL, 10);
    if (count < 1 || count > MOST_DEVICES)
        return fail(error, "'%s': the number of devices must be from 1 to %s", text,
                    number_grouped(MOST_DEVICES).text);
    for (int i = 0; i < count; i++)
        set_device(devices, places, arena_printf(arena, "cuda:%d", i), capacity);
    return true;
}

bool devices_read(char *const *capacities, int count, Arena *arena, Devices *devices,
                  Error *error) {
    Map places = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = read_one(capacities[i], arena, devices, &places, error);
    map_free(&places);
    return ok;
}
