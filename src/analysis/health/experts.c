/* The rules for experts that are stacked in one tensor. Each gets those of a matrix of its own. */
#include "analysis/health/rules.h"
#include "base/number.h"

enum { MOST_NAMED = 8, FEWEST_EXPERTS = 3 };

typedef bool Symptom(const Scanned *expert);

static bool has_nan(const Scanned *expert) {
    return expert->stats.nan;
}

static bool has_inf(const Scanned *expert) {
    return expert->stats.inf;
}

static bool is_zero(const Scanned *expert) {
    return expert->stats.zeros == expert->stats.count;
}

static bool is_constant(const Scanned *expert) {
    const Stats *stats = &expert->stats;
    return !is_zero(expert) && stats->min == stats->max && stats_finite(stats) == stats->count;
}

static bool has_dead_rows(const Scanned *expert) {
    return !is_zero(expert) && expert->dead_rows;
}

/* Appends "expert 3 of 16" or "experts 3, 7 and 9 of 16". Returns the first, or NONE. */
static int add_names(Text *text, const Check *check, int tensor, Symptom *shows) {
    const Scanned *experts = check->measured[tensor].experts;
    int all = (int)tensor_form(model_tensor(check->model, tensor))->shape[0];
    int named[MOST_NAMED];
    int count = 0;
    for (int i = 0; i < all; i++) {
        if (!shows(&experts[i]))
            continue;
        if (count < MOST_NAMED)
            named[count] = i;
        count++;
    }
    if (!count)
        return NONE;
    if (count == all) {
        text_addf(text, "all %s experts", number_grouped(all).text);
        return 0;
    }
    text_addf(text, "%s %d", count > 1 ? "experts" : "expert", named[0]);
    for (int i = 1; i < MIN(count, MOST_NAMED); i++)
        text_addf(text, "%s%d", i == count - 1 ? " and " : ", ", named[i]);
    if (count > MOST_NAMED)
        text_addf(text, " and %d more", count - MOST_NAMED);
    text_addf(text, " of %s", number_grouped(all).text);
    return named[0];
}

void health_add_spoiled_experts(Text *text, const Check *check, int tensor, Rule rule) {
    if (!check->measured[tensor].experts)
        return;
    text_add(text, ", in ");
    add_names(text, check, tensor, rule == RULE_NAN ? has_nan : has_inf);
}

static void find_flat(const Check *check, int tensor, Rule rule, Symptom *shows, const char *what) {
    Text names = {0};
    int first = add_names(&names, check, tensor, shows);
    if (first != NONE) {
        int64_t start = first * check->measured[tensor].experts->stats.count;
        health_add(check, tensor_finding(SEVERITY_WARNING, rule, tensor, start), "%s: %s",
                   names.data, what);
    }
    text_free(&names);
}

static void find_dead_rows(const Check *check, int tensor) {
    const Scanned *experts = check->measured[tensor].experts;
    const int64_t *shape = tensor_form(model_tensor(check->model, tensor))->shape;
    Text names = {0};
    int first = add_names(&names, check, tensor, has_dead_rows);
    if (first != NONE) {
        int64_t rows = 0;
        for (int i = first; i < shape[0]; i++)
            if (has_dead_rows(&experts[i]))
                rows += experts[i].dead_rows;
        int64_t start = (first * shape[1] + experts[first].first_dead_row) * shape[2];
        health_add(check, tensor_finding(SEVERITY_WARNING, RULE_DEAD_ROWS, tensor, start),
                   "%s: %s, all zeros", names.data, number_counted(rows, "dead row").text);
    }
    text_free(&names);
}

static void find_odd_scales(const Check *check, int tensor) {
    const Measured *measured = &check->measured[tensor];
    int all = (int)tensor_form(model_tensor(check->model, tensor))->shape[0];
    int scaled = 0;
    for (int i = 0; i < all; i++)
        if (health_scale_of(&measured->experts[i].stats) > 0)
            scaled++;
    for (int i = 0; i < all && scaled >= FEWEST_EXPERTS; i++) {
        const Stats *stats = &measured->experts[i].stats;
        char who[48];
        snprintf(who, sizeof who, "expert %d of %d: ", i, all);
        if (health_scale_of(stats) > 0)
            health_judge_scale(check, tensor, i * stats->count, who, health_scale_of(stats),
                               measured->scale);
    }
}

void health_judge_experts(const Check *check, int tensor) {
    find_flat(check, tensor, RULE_ALL_ZERO, is_zero, "all values are zero");
    find_flat(check, tensor, RULE_CONSTANT, is_constant, "all values are the same");
    find_dead_rows(check, tensor);
    find_odd_scales(check, tensor);
}
