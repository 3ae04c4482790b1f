#include "model/select.h"

#include "base/nearest.h"

#define DIGITS "0123456789"

static const Meta *meta_at(const Meta *meta, const char *path) {
    char *copy = mem_string(path);
    for (char *rest = copy; rest && meta;)
        meta = meta_find(meta, strsep(&rest, "."));
    free(copy);
    return meta;
}

const Tensor *select_find(const Model *model, const char *path, Arena *arena, Error *error) {
    int index = model_find_named(model, path);
    if (index != NONE)
        return model_tensor(model, index);
    if (!*path && model_tensor_count(model) == 1)
        return model_tensor(model, 0);
    if (model->find_unlisted && strchr(path, '@'))
        return model->find_unlisted(model, path, arena, error);
    if (meta_at(&model->metadata, path) && model_find_module(model, path) == NONE)
        return fail_null(error, "%s: '%s' is metadata, not a tensor; tenscope info shows it",
                         model->source, path);
    Nearest nearest = {.wanted = path};
    Text alias = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, model->order[i]);
        if (tensor->aliased)
            nearest_consider(&nearest, arena_string(arena, tensor_peek_name(tensor, &alias)));
        nearest_consider(&nearest, tensor_path(tensor));
    }
    text_free(&alias);
    nearest_fail(&nearest, model->source, "tensor", error);
    return NULL;
}

bool select_blame(const Model *model, const Tensor *tensor, Error *error) {
    const char *file = tensor->file == NONE ? model->source : model->files.items[tensor->file].path;
    Text name = {0};
    if (!text_starts(error->text, file))
        error_prefix(error, "%s: tensor '%s'", file, tensor_add_name(&name, tensor));
    text_free(&name);
    return false;
}

/* Numbers in a glob, as in "layers.3-60.mlp". */
typedef struct {
    const char *start, *end;
    int64_t low, high;
} NumberRange;

static const char *next_digit(const char *text) {
    return text + strcspn(text, DIGITS);
}

/* The first that ends a label. */
static bool find_range(const char *glob, NumberRange *range) {
    char *end;
    for (const char *at = next_digit(glob); *at; at = next_digit(end)) {
        int64_t low = strtoll(at, &end, 10);
        if (*end != '-' || !text_is_digit(end[1]))
            continue;
        int64_t high = strtoll(end + 1, &end, 10);
        if (!*end || *end == '.') {
            *range = (NumberRange){at, end, low, high};
            return true;
        }
    }
    return false;
}

bool select_matches(const char *glob, const char *path) {
    if (text_glob_path(glob, path))
        return true;
    NumberRange range;
    if (!find_range(glob, &range))
        return false;
    /* Each of the path's own numbers that lies in the range takes its place in turn. */
    Text single = {0};
    bool matches = false;
    const char *at = next_digit(path);
    while (*at && !matches) {
        size_t digits = strspn(at, DIGITS);
        int64_t number = strtoll(at, NULL, 10);
        if (number >= range.low && number <= range.high) {
            text_clear(&single);
            text_append(&single, glob, range.start - glob);
            text_append(&single, at, digits);
            text_add(&single, range.end);
            matches = select_matches(text_string(&single), path);
        }
        at = next_digit(at + digits);
    }
    text_free(&single);
    return matches;
}

bool select_matches_tensor(const char *glob, const Tensor *tensor, Text *scratch) {
    if (select_matches(glob, tensor_peek_path(tensor, scratch)))
        return true;
    bool path_spells_place = !tensor->label_is_path && !tensor_traits(tensor)->path;
    if (path_spells_place || tensor->is_chained)
        return false;
    text_clear(scratch);
    return select_matches(glob, tensor_add_place(scratch, tensor));
}

bool select_matches_any(const Model *model, const char *glob) {
    Text path = {0};
    bool found = false;
    for (int i = 0; i < model_tensor_count(model) && !found; i++)
        found = select_matches_tensor(glob, model_tensor(model, i), &path);
    text_free(&path);
    return found;
}
