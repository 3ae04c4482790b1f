#include "base/nearest.h"

#include "base/text.h"

/* A name that only lacks its start or its end is nearer than any misspelling, and nearest if it
 * lacks just one module, such as "params". */
static int remoteness(const char *wanted, const char *name) {
    if (strchr(name, '.') && text_equal(strchr(name, '.') + 1, wanted))
        return -3;
    if (text_ends(name, wanted))
        return -2;
    return strstr(name, wanted) ? -1 : text_distance(wanted, name);
}

void nearest_consider(Nearest *nearest, const char *name) {
    struct Near near = {name, remoteness(nearest->wanted, name)};
    int at = nearest->count;
    for (; at && nearest->best[at - 1].remoteness > near.remoteness; at--)
        nearest->best[at] = nearest->best[at - 1];
    nearest->best[at] = near;
    nearest->count = MIN(nearest->count + 1, SUGGESTIONS);
}

void nearest_append(const Nearest *nearest, const char *prefix, Error *error) {
    for (int i = 0; i < nearest->count; i++)
        error_append(error, "%s%s%s", i ? ", " : "; nearest: ", prefix, nearest->best[i].name);
}

bool nearest_fail(const Nearest *nearest, const char *source, const char *what, Error *error) {
    error_set(error, "%s: no %s '%s'%s", source, what, nearest->wanted,
              nearest->count ? "" : "; it has none");
    nearest_append(nearest, "", error);
    return false;
}

static bool is_swap(const char *typed, const char *name) {
    while (*typed && *typed == *name) {
        typed++;
        name++;
    }
    return *typed && *name && typed[0] == name[1] && typed[1] == name[0] &&
           text_equal(typed + 2, name + 2);
}

bool nearest_is_slip(const char *typed, const char *name) {
    enum { MOST_EDITS = 2 };
    return text_distance(typed, name) <= (int)MIN(strlen(typed) / 3, MOST_EDITS) ||
           is_swap(typed, name);
}
