/* Says where the metadata differs. It is no difference of the models, but "the same" alone would
 * hide another step or learning rate. */
#include "analysis/diff/steps.h"
#include "base/number.h"

enum { NAMED = 3 };

typedef struct {
    Text path, named;
    int64_t count;
} Differences;

static void add_difference(Differences *found) {
    found->count++;
    if (found->count <= NAMED)
        text_addf(&found->named, "%s%.100s", found->named.length ? ", " : "",
                  text_string(&found->path));
}

/* A list is one value. Of one that is read on demand, only the length is known. */
static bool are_equal(const Meta *a, const Meta *b) {
    if (a->kind != b->kind || a->count != b->count || !text_equal(a->text, b->text))
        return false;
    const Meta *other = b->first;
    for (const Meta *own = a->first; own && other; own = own->next) {
        if (!text_equal(own->key, other->key) || !are_equal(own, other))
            return false;
        other = other->next;
    }
    return true;
}

static const char *key_of(const Meta *meta) {
    return meta->key ? meta->key : "";
}

static void compare_groups(Differences *found, const Meta *a, const Meta *b);

/* Either may be NULL. */
static void compare_values(Differences *found, const char *key, const Meta *a, const Meta *b) {
    size_t length = found->path.length;
    text_addf(&found->path, "%s%.100s", length ? "." : "", key);
    if (a && b && a->kind == META_GROUP && b->kind == META_GROUP)
        compare_groups(found, a, b);
    else if (!a || !b || !are_equal(a, b))
        add_difference(found);
    text_truncate(&found->path, length);
}

static void compare_groups(Differences *found, const Meta *a, const Meta *b) {
    VEC(const Meta *) others = {0};
    Map places = {0};
    for (const Meta *other = b->first; other; other = other->next) {
        int *place = map_at(&places, key_of(other));
        if (*place == NONE) {
            *place = others.count;
            vec_push(&others, other);
        }
    }
    bool *taken = mem_array(bool, others.count);
    for (const Meta *own = a->first; own; own = own->next) {
        int place = others.items ? map_get(&places, key_of(own)) : NONE;
        if (place == NONE) {
            compare_values(found, key_of(own), own, NULL);
        } else if (!taken[place]) {
            compare_values(found, key_of(own), own, others.items[place]);
            taken[place] = true;
        }
    }
    for (int i = 0; i < others.count; i++)
        if (!taken[i])
            compare_values(found, key_of(others.items[i]), NULL, others.items[i]);
    free(taken);
    map_free(&places);
    vec_free(&others);
}

void diff_note_metadata(Diff *diff) {
    if (!text_equal(diff->first->format, diff->second->format))
        return;
    Differences found = {0};
    compare_groups(&found, &diff->first->metadata, &diff->second->metadata);
    if (found.count > NAMED)
        text_addf(&found.named, " and %s more", number_grouped(found.count - NAMED).text);
    if (found.count)
        diff_add_note(diff, "the metadata differs, which does not count: %s", found.named.data);
    text_free(&found.path);
    text_free(&found.named);
}
