#include "analysis/shapes/rulebook.h"
#include "architecture/words.h"

enum { DOMAINS = NONE, OWN_DOMAIN = 0 };

void rulebook_add(Rulebook *book, const Rule *table) {
    for (const Rule *rule = table; rule->types; rule++) {
        vec_push(&book->rules, rule);
        int scope = OWN_DOMAIN;
        if (rule->domain) {
            int *entry = map_entry(&book->indices, DOMAINS, rule->domain, strlen(rule->domain));
            if (*entry == NONE)
                *entry = book->rules.count;
            scope = *entry;
        }
        const char *types = rule->types;
        size_t length;
        for (const char *type; (type = words_next(&types, &length));)
            *map_entry(&book->indices, scope, type, length) = book->rules.count - 1;
    }
}

void rulebook_free(Rulebook *book) {
    map_free(&book->indices);
    vec_free(&book->rules);
}

const Rule *rulebook_find(const Rulebook *book, const Op *op) {
    int scope =
        op->domain ? map_find(&book->indices, DOMAINS, op->domain, strlen(op->domain)) : OWN_DOMAIN;
    if (scope == NONE)
        return NULL;
    size_t length = strlen(op->type);
    const char *type = text_equal(op->domain, "aten") ? op_plain_type(op, &length) : op->type;
    int index = map_find(&book->indices, scope, type, length);
    return index == NONE ? NULL : book->rules.items[index];
}
