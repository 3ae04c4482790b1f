#include "lines/search.h"

#include <fnmatch.h>

bool query_matches(const char *query, const char *text) {
    char pattern[260];
    for (size_t length; *(query += strspn(query, " ")); query += length) {
        length = strcspn(query, " ");
        size_t used = MIN(length, sizeof pattern - 3);
        bool glob = memchr(query, '*', used);
        pattern[0] = '*';
        memcpy(pattern + 1, query, used);
        memcpy(pattern + 1 + used, glob ? "*" : "\0", 2);
        if (glob ? fnmatch(pattern, text, FNM_CASEFOLD) != 0 : !strcasestr(text, pattern + 1))
            return false;
    }
    return true;
}

void tensors_filter(const Model *model, const char *query, IntVec *tensors) {
    Text row = {0};
    int kept = 0;
    for (int i = 0; i < tensors->count; i++, text_clear(&row)) {
        const Tensor *tensor = model_tensor(model, tensors->items[i]);
        tensor_add_path(&row, tensor);
        const char *words[] = {dtype_name(tensor_form(tensor)->dtype), kind_names[tensor->kind],
                               tensor->trainable == TRAINABLE_NO ? "frozen" : ""};
        for (int k = 0; k < COUNT_OF(words); k++) {
            text_add(&row, " ");
            text_add(&row, words[k]);
        }
        text_add(&row, " ");
        array_add_shape(&row, tensor_form(tensor));
        if (query_matches(query, row.data))
            tensors->items[kept++] = tensors->items[i];
    }
    tensors->count = kept;
    text_free(&row);
}

/* Names are often paths. What lies inside a match counts only if its own part matches too. */
static bool node_matches(Outline *outline, int node, const char *query, Text *name, Text *above) {
    text_clear(name);
    outline_name(outline, node, name);
    if (outline->ops->keywords)
        outline->ops->keywords(outline, node, name);
    if (!query_matches(query, text_string(name)))
        return false;
    if (outline->nodes.items[node].parent == NONE)
        return true;
    text_clear(above);
    outline_name(outline, outline->nodes.items[node].parent, above);
    return !text_starts(text_string(name), text_string(above)) ||
           !query_matches(query, text_string(above)) ||
           query_matches(query, text_string(name) + above->length);
}

int outline_search(Outline *outline, const char *query, int start, int direction) {
    int count = outline->nodes.count, found = NONE;
    Text name = {0}, above = {0};
    for (int i = 0; i < count && found == NONE; i++) {
        int node = (int)(((int64_t)start + count + (int64_t)i * direction) % count);
        if (node_matches(outline, node, query, &name, &above))
            found = node;
    }
    text_free(&name);
    text_free(&above);
    return found;
}
