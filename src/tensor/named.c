#include "tensor/named.h"

#include "base/quoted.h"

size_t named_span(const char *text, const char *stops) {
    const char *at = text;
    while (*at && !strchr(stops, *at)) {
        at = quoted_starts(at) ? quoted_end(at) : at + 1;
        if (!at)
            return strlen(text);
    }
    return at - text;
}

bool named_is_item(const char *item) {
    return quoted_starts(item) || strchr(item, '=');
}

static bool read_number(const char *item, int64_t count, const char *things, int64_t *number,
                        Error *error) {
    const char *text = strchr(item, '=') + 1;
    text += strspn(text, " \t");
    if (!text_to_int(text, number))
        return fail(error, "'%s' is not a whole number; a name takes one, as in [head=3]", text);
    if (*number < -count || *number >= count)
        return fail(error, "%s is out of range: its %s are 0 to %lld", item, things,
                    (long long)count - 1);
    if (*number < 0)
        *number += count;
    return true;
}

static bool has_name(const char *item, const char *name) {
    size_t length = strcspn(item, " \t=");
    return name && length == strlen(name) && text_starts(item, name);
}

static const Meaning *find_heads(const Meanings *meanings, Named *named, Error *error) {
    named->axis = meanings_find(meanings, AXIS_HEADS);
    if (named->axis != NONE)
        return &meanings->axes[named->axis];
    const char *why = meanings ? meanings->why_no_heads : NULL;
    error_set_as(error, ERROR_MISSING, "%s",
                 why ? why : "it has no heads; only attention's projections have them");
    return NULL;
}

static void add_run(Named *named, Range run) {
    Range *last = named->run_count ? &named->runs[named->run_count - 1] : NULL;
    if (last && last->start + last->count == run.start)
        last->count += run.count;
    else
        named->runs[named->run_count++] = run;
}

/* Of a fused projection: a query head, and the key and value that it reads. */
static bool take_head(const Meanings *meanings, const char *item, Named *named, Error *error) {
    const Meaning *meaning = find_heads(meanings, named, error);
    int64_t head;
    if (!meaning || !read_number(item, meaning->projections[0].count, "heads", &head, error))
        return false;
    for (int i = 0; i < meaning->projection_count; i++) {
        const Heads *heads = &meaning->projections[i];
        int64_t sharing = meaning->projections[0].count / heads->count;
        add_run(named, heads_range(heads, head / sharing));
    }
    return true;
}

static bool take_projection(const Meanings *meanings, const char *item, Named *named,
                            Error *error) {
    const Meaning *meaning = find_heads(meanings, named, error);
    if (!meaning)
        return false;
    for (int i = 0; i < meaning->projection_count; i++) {
        const Heads *heads = &meaning->projections[i];
        int64_t head;
        if (!has_name(item, heads->name))
            continue;
        if (!read_number(item, heads->count, "heads", &head, error))
            return false;
        add_run(named, heads_range(heads, head));
        return true;
    }
    return fail_as(error, ERROR_MISSING, "it is not a fused projection that holds %c; use head=N",
                   *item);
}

static void take_entry(Named *named, int64_t index) {
    add_run(named, (Range){index, 1, 1});
    named->drops_axis = true;
}

static bool take_own_expert(const Meanings *meanings, const char *item, Error *error) {
    int64_t expert;
    if (!read_number(item, INT32_MAX, "experts", &expert, error))
        return false;
    return expert == meanings->expert ||
           fail_as(error, ERROR_MISSING,
                   "it is expert %d's alone; here each expert has its number in its path",
                   meanings->expert);
}

static bool take_expert(const Array *array, const Meanings *meanings, const char *item,
                        Named *named, Error *error) {
    named->axis = meanings_find(meanings, AXIS_EXPERTS);
    if (meanings && meanings->is_one_expert)
        return take_own_expert(meanings, item, error);
    if (named->axis == NONE)
        return fail_as(error, ERROR_MISSING,
                       "it has no axis of experts; stacked experts and their router do");
    int64_t expert;
    if (!read_number(item, array->shape[named->axis], "experts", &expert, error))
        return false;
    take_entry(named, expert);
    return true;
}

static bool take_token(const Array *array, const Meanings *meanings, const char *item, Named *named,
                       Error *error) {
    named->axis = meanings_find(meanings, AXIS_TOKENS);
    if (named->axis == NONE || !meanings->find_token)
        return fail_as(error, ERROR_MISSING,
                       "it has no axis of tokens; an embedding, its head and logits do");
    int64_t id;
    if (!meanings->find_token(meanings, item, &id, error))
        return false;
    if (id >= array->shape[named->axis])
        return fail(error, "token %s has id %lld, but the tensor has only %lld tokens", item,
                    (long long)id, (long long)array->shape[named->axis]);
    take_entry(named, id);
    return true;
}

bool named_parse(const Array *array, const Meanings *meanings, const char *item, Named *named,
                 Error *error) {
    *named = (Named){0};
    if (quoted_starts(item))
        return take_token(array, meanings, item, named, error);
    if (has_name(item, "head"))
        return take_head(meanings, item, named, error);
    if (has_name(item, "q") || has_name(item, "k") || has_name(item, "v"))
        return take_projection(meanings, item, named, error);
    if (has_name(item, "expert"))
        return take_expert(array, meanings, item, named, error);
    return fail(error, "'%.*s' names no axis; the names are head, q, k, v and expert",
                (int)strcspn(item, "="), item);
}
