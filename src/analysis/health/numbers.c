/* The rules for plain numbers in the metadata: losses, learning rates and loss scales. */
#include "analysis/health/rules.h"
#include "architecture/purpose.h"
#include "base/number.h"

#include <strings.h>

/* The bad values of one quantity, such as the loss of each entry in a log. */
typedef struct {
    const char *key, *value, *step; /* of the first; the step may be NULL */
    NumberPurpose purpose;
    int count;
} Quantity;

typedef struct {
    const Check *check;
    Text path;
    Text pattern; /* the path without its places in lists */
    Map patterns;
    VEC(Quantity) quantities;
} Search;

/* "NaN", "Inf" or "-Inf", or NULL for any other value. Text counts: safetensors has nothing else.
 */
static const char *non_finite(const Meta *leaf) {
    if (leaf->kind != META_NUMBER && leaf->kind != META_TEXT)
        return NULL;
    bool negative = *leaf->text == '-';
    const char *word = negative ? leaf->text + 1 : leaf->text;
    if (strcasecmp(word, "nan") == 0)
        return "NaN";
    if (strcasecmp(word, "inf") != 0 && strcasecmp(word, "infinity") != 0)
        return NULL;
    return negative ? "-Inf" : "Inf";
}

static void add_bad(Search *search, const Meta *parent, NumberPurpose purpose, const char *value) {
    Arena *arena = &search->check->health->arena;
    int known = map_get(&search->patterns, text_string(&search->pattern));
    if (known != NONE) {
        search->quantities.items[known].count++;
        return;
    }
    if (search->quantities.count == LIMIT_MESSAGES)
        return;
    int64_t step = meta_int(parent, "step", NONE);
    *map_at(&search->patterns, arena_string(arena, text_string(&search->pattern))) =
        search->quantities.count;
    vec_push(&search->quantities,
             {arena_string(arena, text_string(&search->path)), value,
              step == NONE ? NULL : arena_string(arena, number_grouped(step).text), purpose, 1});
}

static void judge_leaf(Search *search, const Meta *parent, const Meta *leaf) {
    const char *value = non_finite(leaf);
    if (purpose_is_loss_scale(parent, leaf)) {
        bool is_zero = leaf->kind == META_NUMBER && strtod(leaf->text, NULL) == 0;
        if (value || is_zero)
            add_bad(search, parent, NUMBER_LOSS_SCALE, value ? value : "0");
        return;
    }
    if (!value)
        return;
    NumberPurpose purpose = purpose_of_number(text_string(&search->pattern));
    bool is_unset = purpose == NUMBER_BEST_LOSS && !text_equal(value, "NaN");
    if (purpose != NUMBER_OTHER && !is_unset)
        add_bad(search, parent, purpose, value);
}

static void add_step(Text *path, const char *key) {
    text_add(path, path->length ? "." : "");
    text_add(path, key);
}

static void search_inside(Search *search, const Meta *parent) {
    size_t path_length = search->path.length;
    size_t pattern_length = search->pattern.length;
    int64_t place = 0;
    for (const Meta *child = parent->first; child; child = child->next, place++) {
        add_step(&search->path, child->key ? child->key : "");
        if (!child->key)
            text_add_int(&search->path, place);
        else if (!text_to_int(child->key, &(int64_t){0}))
            add_step(&search->pattern, child->key);
        if (child->kind < META_TEXT)
            search_inside(search, child);
        else
            judge_leaf(search, parent, child);
        text_truncate(&search->path, path_length);
        text_truncate(&search->pattern, pattern_length);
    }
}

static void add_finding(const Check *check, const Quantity *quantity) {
    static const char *const names[] = {
        [NUMBER_LOSS] = "the saved loss",
        [NUMBER_BEST_LOSS] = "the saved loss",
        [NUMBER_LEARNING_RATE] = "the learning rate",
        [NUMBER_LOSS_SCALE] = "the loss scale",
    };
    bool is_loss = quantity->purpose == NUMBER_LOSS || quantity->purpose == NUMBER_BEST_LOSS;
    Finding finding = is_loss ? source_finding(SEVERITY_WARNING, RULE_LOSS)
                              : source_finding(SEVERITY_ERROR, RULE_SETTING);
    finding.key = quantity->key;
    Text text = {0};
    text_addf(&text, "%s is %s", names[quantity->purpose], quantity->value);
    if (quantity->step)
        text_addf(&text, " at step %s", quantity->step);
    if (quantity->count > 1)
        text_addf(&text, ", the first of %s that are not finite",
                  number_grouped(quantity->count).text);
    health_add(check, finding, "%s", text.data);
    text_free(&text);
}

void health_judge_numbers(const Check *check, const Meta *metadata) {
    Search search = {.check = check};
    search_inside(&search, metadata);
    for (int i = 0; i < search.quantities.count; i++)
        add_finding(check, &search.quantities.items[i]);
    text_free(&search.path);
    text_free(&search.pattern);
    map_free(&search.patterns);
    vec_free(&search.quantities);
}
