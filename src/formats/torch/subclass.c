/* The attributes of torchao's tensor subclasses, by which their pieces are decoded. */
#include "formats/torch/rebuild.h"

enum { MOST_ATTRIBUTES = 32, ATTRIBUTE_BYTES = 256, LONGEST_NAME = 100 };

static void add_attribute(Arena *arena, Meta *group, const char *name, const Pickled *value) {
    int64_t numbers[LIMIT_RANK];
    int count = pickle_ints(value, numbers, LIMIT_RANK);
    if (count == NONE && text_equal(pickle_class(value), "torch.Size"))
        count = pickle_ints(pickle_argument(value, 0), numbers, LIMIT_RANK);
    const char *text = *pickle_global(value) ? pickle_global(value) : pickle_text(value);
    if (pickle_is(value, PICKLE_BOOL)) {
        meta_add(arena, group, name, META_BOOL, pickle_true(value) ? "true" : "false");
    } else if (pickle_int(value, numbers) || /* or a member of an enum */
               (text_starts(pickle_class(value), "torchao.") &&
                pickle_int(pickle_argument(value, 0), numbers))) {
        meta_add_int(arena, group, name, numbers[0]);
    } else if (count != NONE && count <= LIMIT_RANK) {
        Meta *list = meta_add(arena, group, name, META_LIST, NULL);
        for (int i = 0; i < count; i++)
            meta_add_int(arena, list, NULL, numbers[i]);
    } else if (*text && strlen(text) <= LONGEST_NAME) {
        meta_add(arena, group, name, META_TEXT, text);
    }
}

bool walk_subclass(Walker *walker, const char *path, const Rebuilt *rebuilt) {
    const Pickled *attributes = rebuilt->attributes;
    if (!pickle_is(attributes, PICKLE_DICT) || !text_starts(rebuilt->class_name, "torchao."))
        return true;
    int count = MIN(attributes->count / 2, MOST_ATTRIBUTES);
    if (!walk_spend(walker, (int64_t)(strlen(path) + strlen(rebuilt->class_name)) +
                                count * ATTRIBUTE_BYTES))
        return false;
    Arena *arena = &walker->load->model->arena;
    Meta *all = meta_group(arena, walker->load->part->metadata, "torchao");
    Meta *group = meta_add(arena, all, path, META_GROUP, text_after_last(rebuilt->class_name, '.'));
    for (int i = 0; i < count; i++) {
        const char *name = pickle_text(attributes->items[2 * i]);
        if (*name && strlen(name) <= LONGEST_NAME)
            add_attribute(arena, group, name, attributes->items[2 * i + 1]);
    }
    return true;
}
