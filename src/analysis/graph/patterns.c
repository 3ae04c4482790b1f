#include "analysis/graph/patterns.h"

#include "analysis/graph/verbs.h"
#include "architecture/words.h"
#include "base/indices.h"

#include <ctype.h>
#include <math.h>

/* A formula is a word of verbs.c with its first operands, the name of another formula, or:
 *
 *     X         a capital: the same value wherever it stands
 *     0.5       a constant, as nearly as half precision holds it
 *     epsilon   a small constant
 *     factor    a value that does not depend on the inputs' elements
 *     data      one that does
 *     vector    a weight with one axis
 *     any       anything
 *
 * Formulas of one name are tried in turn, and the first that fits stands. So in a sum or a product,
 * a capital must be bound before it is the only thing that tells the operands apart. */
typedef struct {
    const char *name, *formula;
} Formula;

static const Formula formulas[] = {
    {"centred", "sub(X, mean(X))"},
    {"variance", "mean(pow(centred, 2))"},
    {"variance", "mean(mul(centred, centred))"},
    {"variance", "mean(square(centred))"},
    {"standard", "div(centred, sqrt(add(variance, epsilon)))"},
    {"standard", "mul(centred, rsqrt(add(variance, epsilon)))"},
    {"standard", "mul(centred, reciprocal(sqrt(add(variance, epsilon))))"},
    /* Without a weight for each column, it could be an instance or a group norm. */
    {"LayerNorm", "add(mul(standard, vector), vector)"},
    {"LayerNorm", "add(mul(standard, add(vector, 1)), vector)"},
    {"LayerNorm", "mul(standard, vector)"},
    {"LayerNorm", "mul(standard, add(vector, 1))"},

    {"power", "add(mean(pow(X, 2)), epsilon)"},
    {"power", "add(mean(mul(X, X)), epsilon)"},
    {"power", "add(mean(square(X)), epsilon)"},
    {"unit", "mul(rsqrt(power), X)"},
    {"unit", "mul(reciprocal(sqrt(power)), X)"},
    {"unit", "mul(div(1, sqrt(power)), X)"},
    {"unit", "mul(pow(power, -0.5), X)"},
    {"unit", "div(X, sqrt(power))"},
    {"RMSNorm", "mul(unit, vector)"},
    {"RMSNorm", "mul(unit, add(vector, 1))"},
    {"RMSNorm", "unit"},

    {"cube", "pow(X, 3)"},
    {"cube", "mul(mul(X, X), X)"},
    {"bend", "erf(div(X, 1.41421))"},
    {"bend", "erf(mul(X, 0.707107))"},
    {"bend", "tanh(mul(add(mul(cube, 0.044715), X), 0.797885))"},
    {"bend", "tanh(mul(mul(X, 0.797885), add(mul(mul(X, 0.044715), X), 1)))"},
    {"GELU", "mul(mul(add(bend, 1), X), 0.5)"},
    {"GELU", "mul(add(bend, 1), mul(X, 0.5))"},
    {"GELU", "mul(mul(add(bend, 1), 0.5), X)"},
    {"QuickGELU", "mul(sigmoid(mul(X, 1.702)), X)"},
    {"SiLU", "mul(sigmoid(X), X)"},

    {"Rotary", "add(mul(concat(neg(tail(X)), head(X)), any), mul(X, any))"},
    {"Rotary", "concat(sub(mul(head(X), C), mul(tail(X), S)), "
               "add(mul(tail(X), C), mul(head(X), S)))"},

    {"side", "own_mul(data, factor)"},
    {"side", "own_div(data, factor)"},
    {"side", "data"},
    {"scores", "matmul(side, side)"},
    {"scores", "mul(factor, scores)"},
    {"scores", "div(scores, factor)"},
    {"scores", "add(scores, any)"},
    {"scores", "tanh(scores)"},
    {"scores", "fill(scores)"},
    {"scores", "where(any, scores)"},
    {"scores", "where(any, any, scores)"},
    {"shares", "softmax(scores)"},
    {"shares", "dropout(shares)"},
    {"shares", "where(isnan(shares), factor, shares)"},
    {"Attention", "matmul(shares, data)"},
};

/* The formulas that are looked for, in turn. */
static const struct {
    const char *name;
    const char *gist;   /* or NULL */
    bool through_views; /* else only through casts, since the axes matter */
    bool is_decoy;      /* it only keeps a later one from taking its ops */
} patterns[] = {
    {.name = "LayerNorm"},
    {.name = "standard", .is_decoy = true},
    {.name = "RMSNorm"},
    {.name = "GELU"},
    {.name = "QuickGELU"},
    {.name = "SiLU"},
    {.name = "Rotary", .through_views = true},
    {.name = "Attention", .gist = "Softmax(QK)V", .through_views = true},
};

enum { MOST_OPERANDS = 3, MOST_STEPS = 600, MOST_MEMBERS = 64, MOST_HOPS = 8, CAPITALS = 26 };

#define LARGEST_EPSILON 1e-2
#define PRECISION 4e-3

typedef enum {
    TERM_EPSILON,
    TERM_FACTOR,
    TERM_DATA,
    TERM_VECTOR,
    TERM_ANY,
    TERM_NUMBER,
    TERM_CAPITAL,
    TERM_VERB,
    TERM_FORMULA,
} TermKind;

static const char *const leaves[] = {"epsilon", "factor", "data", "vector", "any", NULL};

typedef struct {
    TermKind kind;
    int index; /* of the capital, the verb, or the first formula of the name */
    int operands[MOST_OPERANDS];
    int operand_count;
    double number;
    uint32_t families; /* a bit for each that the op must be of; 0 if there need be no op */
} Term;

/* A value, or else a number that PyTorch has in an attribute. */
typedef struct {
    int value;
    bool is_number;
    double number;
} Operand;

typedef struct {
    const Model *model;
    const Graph *graph;
    const Plumbing *plumbing;
    int *homes;
    Patterns found;
    VEC(Term) terms;
    int roots[COUNT_OF(formulas)];
    uint8_t *families; /* by op: 1 + the first verb that has its type, or 0 */

    /* Of the attempt in hand. */
    int last; /* the op that makes its result */
    bool through_views;
    int steps;
    int capitals[CAPITALS];
    int bound[CAPITALS], bound_count;
    int members[MOST_MEMBERS], member_count;
} Matcher;

const char *pattern_name(int pattern) {
    return patterns[pattern].name;
}

const char *pattern_gist(int pattern) {
    return patterns[pattern].gist;
}

static int family_of(int verb) {
    while (verb && verbs[verb - 1].types == verbs[verb].types)
        verb--;
    return 1 + verb;
}

static bool is_word(const char *word, const char *text, size_t length) {
    return strncmp(word, text, length) == 0 && !word[length];
}

static Term term_for_word(const char *word, size_t length) {
    for (int i = 0; leaves[i]; i++)
        if (is_word(leaves[i], word, length))
            return (Term){.kind = i};
    for (int i = 0; i < verb_count; i++)
        if (is_word(verbs[i].word, word, length))
            return (Term){.kind = TERM_VERB, .index = i, .families = 1U << family_of(i)};
    for (int i = 0; i < COUNT_OF(formulas); i++)
        if (is_word(formulas[i].name, word, length))
            return (Term){.kind = TERM_FORMULA, .index = i};
    if (isupper((unsigned char)*word))
        return (Term){.kind = TERM_CAPITAL, .index = *word - 'A'};
    return (Term){.kind = TERM_NUMBER, .number = strtod(word, NULL)};
}

static int parse(Matcher *matcher, const char **text) {
    size_t length = strcspn(*text, "(,)");
    Term term = term_for_word(*text, length);
    *text += length;
    if (**text == '(') {
        while (**text != ')' && term.operand_count < MOST_OPERANDS) {
            *text += strspn(*text, "(, ");
            term.operands[term.operand_count++] = parse(matcher, text);
        }
        (*text)++;
    }
    vec_push(&matcher->terms, term);
    return matcher->terms.count - 1;
}

static bool has_name_of(int formula, int first) {
    return formula < COUNT_OF(formulas) && text_equal(formulas[formula].name, formulas[first].name);
}

/* Lets most attempts end at the first op that they look at. */
static uint32_t families_of(const Matcher *matcher, const Term *term) {
    if (term->kind != TERM_FORMULA)
        return term->families;
    uint32_t families = 0;
    for (int i = term->index; has_name_of(i, term->index); i++) {
        uint32_t more = families_of(matcher, &matcher->terms.items[matcher->roots[i]]);
        if (!more)
            return 0;
        families |= more;
    }
    return families;
}

static void read_formulas(Matcher *matcher, int *starts) {
    for (int i = 0; i < COUNT_OF(formulas); i++)
        matcher->roots[i] = parse(matcher, &(const char *){formulas[i].formula});
    for (int i = 0; i < COUNT_OF(patterns); i++)
        starts[i] = parse(matcher, &(const char *){patterns[i].name});
    for (int i = 0; i < matcher->terms.count; i++)
        matcher->terms.items[i].families = families_of(matcher, &matcher->terms.items[i]);
}

static bool has_known_domain(const Op *op) {
    return !op->domain || text_equal(op->domain, "aten") || text_equal(op->domain, "com.microsoft");
}

static void find_families(Matcher *matcher) {
    Map known = {0};
    for (int i = 0; i < verb_count; i++) {
        const char *types = verbs[i].types;
        size_t length;
        for (const char *type; (type = words_next(&types, &length));)
            *map_entry(&known, 0, type, length) = family_of(i);
    }
    for (int i = 0; i < matcher->graph->ops.count; i++) {
        const Op *op = &matcher->graph->ops.items[i];
        size_t length;
        const char *type = op_plain_type(op, &length);
        int family = map_find(&known, 0, type, length);
        if (family != NONE && op->function == NONE && has_known_domain(op) &&
            !matcher->plumbing->kinds[i])
            matcher->families[i] = family;
    }
    map_free(&known);
}

/* The input of the view that makes the value, if the pattern in hand may look through it. */
static int step_back(const Matcher *matcher, int value) {
    int producer = matcher->graph->values.items[value].producer;
    PlumbingKind kind = producer == NONE ? PLUMBING_NOT : matcher->plumbing->kinds[producer];
    bool passes = kind == PLUMBING_COPY || (kind == PLUMBING_VIEW && matcher->through_views);
    return passes ? matcher->graph->ops.items[producer].inputs.items[0] : NONE;
}

static Operand operand_of(const Matcher *matcher, const Op *op, const Verb *verb, int index) {
    Operand operand = {.value = index < op->inputs.count ? op->inputs.items[index] : NONE};
    if (operand.value == NONE && index == 1 && verb->scalar)
        operand.is_number = attribute_scalar(op, verb->scalar, &operand.number);
    for (int hops = 0; operand.value != NONE && hops < MOST_HOPS; hops++) {
        int before = step_back(matcher, operand.value);
        if (before == NONE)
            break;
        operand.value = before;
    }
    return operand;
}

static bool number_of(const Matcher *matcher, Operand operand, double *number) {
    *number = operand.number;
    return operand.is_number ||
           value_scalar(matcher->model, matcher->plumbing, operand.value, number);
}

static bool may_join(const Matcher *matcher, int op) {
    const Op *own = &matcher->graph->ops.items[op];
    const Op *last = &matcher->graph->ops.items[matcher->last];
    if (matcher->found.of_op[op] != NONE || own->block != last->block ||
        !ops_compute_together(own, last))
        return false;
    const Module *home = model_module(matcher->model, matcher->homes[op]);
    return matcher->homes[op] == matcher->homes[matcher->last] ||
           (home->parent == matcher->homes[matcher->last] && !home->child_count &&
            home->first == home->end);
}

static bool fits(Matcher *matcher, int index, Operand operand);

static void go_back(Matcher *matcher, int bound_count, int member_count) {
    while (matcher->bound_count > bound_count)
        matcher->capitals[matcher->bound[--matcher->bound_count]] = NONE;
    matcher->member_count = member_count;
}

static bool operands_fit(Matcher *matcher, const Term *term, int index, bool swapped) {
    const Op *op = &matcher->graph->ops.items[index];
    int bound_count = matcher->bound_count;
    int member_count = matcher->member_count;
    bool all = member_count < MOST_MEMBERS;
    if (all)
        matcher->members[matcher->member_count++] = index;
    for (int i = 0; all && i < term->operand_count; i++)
        all = fits(matcher, term->operands[i],
                   operand_of(matcher, op, &verbs[term->index], swapped ? 1 - i : i));
    if (!all)
        go_back(matcher, bound_count, member_count);
    return all;
}

static bool verb_fits(Matcher *matcher, const Term *term, int value) {
    const Verb *verb = &verbs[term->index];
    int index = matcher->graph->values.items[value].producer;
    if (!may_join(matcher, index) ||
        (verb->holds &&
         !verb->holds(matcher->model, matcher->plumbing, &matcher->graph->ops.items[index], value)))
        return false;
    return operands_fit(matcher, term, index, false) ||
           (verb->commutes && operands_fit(matcher, term, index, true));
}

static bool capital_fits(Matcher *matcher, int capital, int value) {
    if (value != NONE && matcher->capitals[capital] == NONE) {
        matcher->capitals[capital] = value;
        matcher->bound[matcher->bound_count++] = capital;
    }
    return value != NONE && matcher->capitals[capital] == value;
}

static bool leaf_fits(Matcher *matcher, const Term *term, Operand operand) {
    bool is_data = operand.value != NONE && matcher->plumbing->from_data[operand.value];
    double number;
    switch (term->kind) {
    case TERM_NUMBER:
        return number_of(matcher, operand, &number) &&
               fabs(number - term->number) <= PRECISION * fabs(term->number);
    case TERM_EPSILON:
        return number_of(matcher, operand, &number) && number >= 0 && number <= LARGEST_EPSILON;
    case TERM_FACTOR:
        return !is_data;
    case TERM_DATA:
        return is_data;
    case TERM_VECTOR:
        return operand.value != NONE && value_is_vector(matcher->model, operand.value);
    case TERM_CAPITAL:
        return capital_fits(matcher, term->index, operand.value);
    default:
        return true;
    }
}

/* What does not fit leaves nothing bound. MOST_STEPS bounds the recursion. */
static bool fits(Matcher *matcher, int index, Operand operand) {
    const Term *term = &matcher->terms.items[index];
    if (term->families) {
        int op =
            operand.value == NONE ? NONE : matcher->graph->values.items[operand.value].producer;
        if (op == NONE || !(term->families >> matcher->families[op] & 1))
            return false;
    }
    if (++matcher->steps > MOST_STEPS)
        return false;
    if (term->kind == TERM_VERB)
        return verb_fits(matcher, term, operand.value);
    if (term->kind != TERM_FORMULA)
        return leaf_fits(matcher, term, operand);
    for (int i = term->index; has_name_of(i, term->index); i++)
        if (fits(matcher, matcher->roots[i], operand))
            return true;
    return false;
}

static void claim(Matcher *matcher, int op) {
    if (matcher->found.of_op[op] != NONE)
        return;
    matcher->found.of_op[op] = matcher->found.found.count - 1;
    matcher->homes[op] = matcher->homes[matcher->last];
    vec_last(&matcher->found.found)->op_count++;
}

/* Those that lead to the value from another op of the latest match. */
static void claim_views(Matcher *matcher, int value) {
    const Value *values = matcher->graph->values.items;
    int maker = value == NONE ? NONE : values[matcher->plumbing->sources[value]].producer;
    if (maker == NONE || matcher->found.of_op[maker] != matcher->found.found.count - 1)
        return;
    for (int hops = 0; hops < MOST_HOPS && step_back(matcher, value) != NONE; hops++) {
        if (may_join(matcher, values[value].producer))
            claim(matcher, values[value].producer);
        value = step_back(matcher, value);
    }
}

static void keep_match(Matcher *matcher, int pattern, bool views) {
    vec_push(&matcher->found.found, {pattern, 0});
    for (int i = 0; i < matcher->member_count; i++)
        claim(matcher, matcher->members[i]);
    for (int i = 0; views && i < matcher->member_count; i++) {
        const Op *op = &matcher->graph->ops.items[matcher->members[i]];
        for (int k = 0; k < op->inputs.count; k++)
            claim_views(matcher, op->inputs.items[k]);
    }
}

/* From the end, so that a pattern with a weight is found before the one within it that has none.
 * A backward pass has lookalikes: the gradient of attention's values is a softmax times data. */
static void match_block(Matcher *matcher, const Indices *ops, const int *starts, bool views) {
    for (int i = ops->count - 1; i >= 0; i--) {
        matcher->last = ops->items[i];
        const Op *last = &matcher->graph->ops.items[matcher->last];
        if (!matcher->families[matcher->last] || (last->backward && !last->recomputed))
            continue;
        const Indices *results = &last->outputs;
        for (int k = 0; k < COUNT_OF(patterns) && results->count == 1; k++) {
            matcher->through_views = patterns[k].through_views;
            matcher->steps = 0;
            if (fits(matcher, starts[k], (Operand){.value = results->items[0]})) {
                if (!patterns[k].is_decoy)
                    keep_match(matcher, k, views);
                go_back(matcher, 0, 0);
                break;
            }
        }
    }
}

Patterns patterns_find(const Model *model, const Plumbing *plumbing, int *homes, bool views) {
    const Graph *graph = model->graph;
    Matcher matcher = {.model = model,
                       .graph = graph,
                       .plumbing = plumbing,
                       .found.of_op = mem_nones(graph->ops.count),
                       .families = mem_array(uint8_t, graph->ops.count)};
    matcher.homes = homes;
    fill_with_none(matcher.capitals, CAPITALS);
    int starts[COUNT_OF(patterns)];
    read_formulas(&matcher, starts);
    find_families(&matcher);
    for (int i = 0; i < graph->blocks.count; i++)
        match_block(&matcher, &graph->blocks.items[i].ops, starts, views);
    vec_free(&matcher.terms);
    free(matcher.families);
    return matcher.found;
}

void patterns_free(Patterns *found) {
    vec_free(&found->found);
    free(found->of_op);
}
