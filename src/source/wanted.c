#include "source/wanted.h"

#include "model/select.h"
#include "tensor/slice.h"

static bool is_found(const Model *model, const char *name) {
    if (model->find_unlisted && strchr(name, '@'))
        return true;
    char *unsliced = mem_string(name);
    size_t length = slice_start(name);
    unsliced[length] = '\0';
    bool found =
        select_matches_any(model, unsliced) || (name[length] && select_matches_any(model, name));
    free(unsliced);
    return found;
}

int wanted_count_found(const Model *model, char *const *wanted, int count) {
    int found = 0;
    for (int i = 0; i < count; i++)
        if (is_found(model, wanted[i]))
            found++;
    return found;
}

/* The path from the first folder or file on that no open file is under. */
static const char *own_part(const Model *model, const char *path) {
    size_t shared = 0;
    for (int i = 0; i < model->files.count; i++) {
        const char *open = model->files.items[i].path;
        for (size_t at = 0; path[at] && path[at] == open[at]; at++)
            if (path[at] == '/')
                shared = MAX(shared, at + 1);
    }
    return path + shared;
}

/* A sibling's module is called as its folder is, or as its file without ending or shard number. */
static bool names_sibling(const Model *model, const char *name) {
    for (int i = 0; i < model->spares.count; i++) {
        const char *own = own_part(model, model->spares.items[i].path);
        if (memmem(name, strlen(name), own, strcspn(own, "./-")))
            return true;
    }
    return false;
}

/* Beside its siblings, the model itself becomes a module. */
static bool is_found_inside(const Model *model, const char *name) {
    enum { MOST_LEVELS = 4 };
    for (int level = 0; level < MOST_LEVELS && (name = strchr(name, '.')); level++)
        if (*++name && is_found(model, name))
            return true;
    return false;
}

bool wanted_may_be_left_out(const Model *model, char *const *wanted, int count) {
    for (int i = 0; i < count; i++) {
        const char *name = wanted[i];
        bool starts_wild = memchr(name, '*', strcspn(name, "."));
        if (!is_found(model, name) &&
            (starts_wild || names_sibling(model, name) || is_found_inside(model, name)))
            return true;
    }
    return false;
}
