#include "lines/search.h"

#include <fnmatch.h>

static bool word_matches(const char *word, size_t length, const char *text) {
    enum { LONGEST_WORD = 257 }; /* the rest of a longer one is ignored */
    char pattern[LONGEST_WORD + sizeof "**"];
    length = MIN(length, LONGEST_WORD);
    if (!memchr(word, '*', length)) {
        memcpy(pattern, word, length);
        pattern[length] = '\0';
        return strcasestr(text, pattern);
    }
    pattern[0] = '*';
    memcpy(pattern + 1, word, length);
    memcpy(pattern + 1 + length, "*", sizeof "*");
    return fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

bool query_matches(const char *query, const char *text) {
    const char *word = query + strspn(query, " ");
    while (*word) {
        size_t length = strcspn(word, " ");
        if (!word_matches(word, length, text))
            return false;
        word += length;
        word += strspn(word, " ");
    }
    return true;
}

void tensors_filter(const Model *model, const char *query, IntVec *tensors) {
    Text row = {0};
    int kept = 0;
    for (int i = 0; i < tensors->count; i++) {
        const Tensor *tensor = model_tensor(model, tensors->items[i]);
        text_clear(&row);
        tensor_add_name(&row, tensor);
        if (tensor->aliased)
            text_addf(&row, " %s", tensor_path(tensor));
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

/* A tensor that is shown by its alias is found by its path too. */
static bool path_matches(const Search *search, int node) {
    Target target = outline_target(search->outline, node);
    if (target.kind != TARGET_TENSOR)
        return false;
    const Tensor *tensor = model_tensor(search->outline->subject->model, target.index);
    return tensor->aliased && tensor->piece_of == NONE &&
           query_matches(search->query, tensor_path(tensor));
}

/* Names are often paths, so every node inside a match has the query in its name too. Such a node
 * counts only if its own part of the name matches. */
static bool node_matches(Search *search, int node) {
    Outline *outline = search->outline;
    text_clear(&search->name);
    outline_name(outline, node, &search->name);
    if (outline->ops->keywords)
        outline->ops->keywords(outline, node, &search->name);
    const char *name = text_string(&search->name);
    if (!query_matches(search->query, name))
        return path_matches(search, node);
    int parent = outline->nodes.items[node].parent;
    if (parent == NONE)
        return true;
    text_clear(&search->parent_name);
    outline_name(outline, parent, &search->parent_name);
    const char *prefix = text_string(&search->parent_name);
    bool inside_match = text_starts(name, prefix) && query_matches(search->query, prefix);
    return !inside_match || query_matches(search->query, name + search->parent_name.length);
}

void search_start(Search *search, Outline *outline, const char *query, int start, int direction) {
    search_free(search);
    *search = (Search){.outline = outline,
                       .query = mem_string(query),
                       .start = start,
                       .direction = direction,
                       .found = NONE};
}

bool search_step(Search *search, int nodes) {
    int count = search->outline->nodes.count;
    for (int i = 0; i < nodes && search->tried < count; i++) {
        int64_t unwrapped = search->start + (int64_t)search->tried * search->direction;
        int node = (int)((unwrapped + count) % count);
        search->tried++;
        if (node_matches(search, node)) {
            search->found = node;
            return true;
        }
    }
    return search->tried >= count;
}

double search_fraction(const Search *search) {
    return (double)search->tried / MAX(search->outline->nodes.count, 1);
}

void search_free(Search *search) {
    free(search->query);
    text_free(&search->name);
    text_free(&search->parent_name);
    *search = (Search){0};
}
