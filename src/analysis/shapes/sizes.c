#include "analysis/shapes/sizes.h"

#include "base/text.h"

/* Past these a size is unknown, or has no text: nobody would read it. */
enum { MOST_TERMS = 6, MOST_FACTORS = 6, LONGEST_TEXT = 100 };

typedef enum { ATOM_NAME, ATOM_QUOTIENT, ATOM_MIN, ATOM_MAX, KNOWN_SUM } AtomKind;

/* What polynomials are made of. None is negative. */
typedef struct Atom {
    AtomKind kind;
    Size a, b;
    int64_t least;
    const char *text; /* NULL if anything in it is anonymous */
    uint64_t waits;
} Atom;

typedef struct {
    int64_t coefficient;
    int factors[MOST_FACTORS]; /* 1 + an atom's index, ascending; then zeros */
} Term;

typedef struct Sum {
    const char *text;
    int64_t least;
    uint64_t waits;
    int count;
    Term terms[];
} Sum;

/* A sum in the making. */
typedef struct {
    Term terms[MOST_TERMS * MOST_TERMS];
    int count;
    bool unknown;
} Terms;

void algebra_free(Algebra *algebra) {
    vec_free(&algebra->atoms);
    vec_free(&algebra->sums);
    vec_free(&algebra->names);
    map_free(&algebra->known);
}

static void add_term(Terms *terms, Term term) {
    for (int i = 0; i < terms->count; i++)
        if (memcmp(terms->terms[i].factors, term.factors, sizeof term.factors) == 0) {
            int64_t *sum = &terms->terms[i].coefficient;
            terms->unknown |= !checked_add(*sum, term.coefficient, sum);
            return;
        }
    terms->terms[terms->count++] = term;
}

static Terms terms_of(Size size) {
    Terms terms = {.unknown = size.kind != SIZE_NUMBER && size.kind != SIZE_SYMBOLIC};
    if (size.kind == SIZE_NUMBER)
        add_term(&terms, (Term){.coefficient = size.number});
    for (int i = 0; size.kind == SIZE_SYMBOLIC && i < size.sum->count; i++)
        add_term(&terms, size.sum->terms[i]);
    return terms;
}

/* The zeros that end a term's factors sort after every atom. */
static int compare_factors(int a, int b) {
    return COMPARE(a ? a : INT32_MAX, b ? b : INT32_MAX);
}

/* The constant comes last. */
static int by_factors(const void *left, const void *right) {
    const Term *a = left;
    const Term *b = right;
    for (int i = 0; i < MOST_FACTORS; i++)
        if (a->factors[i] != b->factors[i])
            return compare_factors(a->factors[i], b->factors[i]);
    return 0;
}

static int64_t least_of(const Algebra *algebra, const Sum *sum) {
    int64_t least = 0;
    for (const Term *term = sum->terms; term < sum->terms + sum->count; term++) {
        int64_t product = term->coefficient;
        if (product < 0 && term->factors[0])
            return NO_BOUND;
        for (int i = 0; i < MOST_FACTORS && term->factors[i]; i++)
            product = capped_mul(product, algebra->atoms.items[term->factors[i] - 1].least);
        if (!checked_add(least, product, &least))
            return NO_BOUND;
    }
    return least;
}

static bool add_term_text(const Algebra *algebra, Text *text, const Term *term) {
    bool bare = term->factors[0] && (term->coefficient == 1 || term->coefficient == -1);
    bool alone = bare && !term->factors[1] && (term->coefficient == 1 || text->length);
    if (term->coefficient > 0 && text->length)
        text_add(text, "+");
    else if (term->coefficient < 0 && bare)
        text_add(text, "-");
    if (!bare)
        text_add_int(text, term->coefficient);
    for (int i = 0; i < MOST_FACTORS && term->factors[i]; i++) {
        const Atom *atom = &algebra->atoms.items[term->factors[i] - 1];
        if (!atom->text)
            return false;
        bool brackets = atom->kind == ATOM_QUOTIENT && !alone;
        if (i || !bare)
            text_add(text, "*");
        text_addf(text, brackets ? "(%s)" : "%s", atom->text);
    }
    return true;
}

static const char *text_of(const Algebra *algebra, const Sum *sum) {
    Text text = {0};
    bool named = true;
    for (int i = 0; named && i < sum->count; i++)
        named = add_term_text(algebra, &text, &sum->terms[i]);
    bool readable = named && text.length <= LONGEST_TEXT;
    const char *kept = readable ? arena_string(algebra->arena, text_string(&text)) : NULL;
    text_free(&text);
    return kept;
}

static Size size_of(Algebra *algebra, Terms *terms) {
    int count = 0;
    for (int i = 0; i < terms->count; i++)
        if (terms->terms[i].coefficient)
            terms->terms[count++] = terms->terms[i];
    if (terms->unknown || count > MOST_TERMS)
        return UNKNOWN;
    if (!count)
        return NUMBER(0);
    if (count == 1 && !terms->terms[0].factors[0])
        return NUMBER(terms->terms[0].coefficient);
    size_t bytes = count * sizeof(Term);
    qsort(terms->terms, count, sizeof(Term), by_factors);
    int index = map_find(&algebra->known, KNOWN_SUM, (const char *)terms->terms, bytes);
    if (index != NONE)
        return (Size){SIZE_SYMBOLIC, {.sum = algebra->sums.items[index]}};
    Sum *sum = arena_alloc(algebra->arena, 1, sizeof *sum + bytes);
    memcpy(sum->terms, terms->terms, bytes);
    sum->count = count;
    sum->least = least_of(algebra, sum);
    sum->text = text_of(algebra, sum);
    for (const Term *term = sum->terms; term < sum->terms + count; term++)
        for (int i = 0; i < MOST_FACTORS && term->factors[i]; i++)
            sum->waits |= algebra->atoms.items[term->factors[i] - 1].waits;
    *map_entry(&algebra->known, KNOWN_SUM, (const char *)sum->terms, bytes) = algebra->sums.count;
    vec_push(&algebra->sums, sum);
    return (Size){SIZE_SYMBOLIC, {.sum = sum}};
}

static Size size_of_atom(Algebra *algebra, int index) {
    return size_of(algebra, &(Terms){.terms = {{1, {index + 1}}}, .count = 1});
}

Size size_named(Algebra *algebra, const char *name, size_t length) {
    int *entry = map_entry(&algebra->known, ATOM_NAME, name, length);
    if (*entry == NONE) {
        *entry = algebra->atoms.count;
        const char *text = arena_substring(algebra->arena, name, length);
        vec_push(&algebra->atoms,
                 {.least = 1, .text = text, .waits = size_name_bit(algebra->names.count)});
        vec_push(&algebra->names, text);
    }
    return size_of_atom(algebra, *entry);
}

Size size_anonymous(Algebra *algebra) {
    vec_push(&algebra->atoms, {.kind = ATOM_NAME, .waits = OTHER_SIZES});
    return size_of_atom(algebra, algebra->atoms.count - 1);
}

static const char *operand_text(const Algebra *algebra, Size size) {
    return size.kind == SIZE_NUMBER ? arena_printf(algebra->arena, "%lld", (long long)size.number)
                                    : size.sum->text;
}

static const char *compound_text(const Algebra *algebra, AtomKind kind, Size a, Size b) {
    const char *left = operand_text(algebra, a);
    const char *right = operand_text(algebra, b);
    if (!left || !right)
        return NULL;
    if (kind == ATOM_QUOTIENT)
        return arena_printf(algebra->arena, a.sum->count > 1 ? "(%s)//%s" : "%s//%s", left, right);
    return arena_printf(algebra->arena, "%s(%s,%s)", kind == ATOM_MIN ? "min" : "max", left, right);
}

static Size compound(Algebra *algebra, AtomKind kind, Size a, Size b, int64_t least) {
    if (least < 0)
        return UNKNOWN;
    const int64_t key[] = {a.kind, a.number, b.kind, b.number};
    int index = map_find(&algebra->known, kind, (const char *)key, sizeof key);
    if (index != NONE)
        return size_of_atom(algebra, index);
    Atom atom = {
        kind, a, b, least, compound_text(algebra, kind, a, b), size_waits(a) | size_waits(b)};
    const char *kept_key = arena_copy(algebra->arena, key, 1, sizeof key);
    *map_entry(&algebra->known, kind, kept_key, sizeof key) = algebra->atoms.count;
    vec_push(&algebra->atoms, atom);
    return size_of_atom(algebra, algebra->atoms.count - 1);
}

Size size_add(Algebra *algebra, Size a, Size b) {
    int64_t sum;
    if (a.kind == SIZE_NUMBER && b.kind == SIZE_NUMBER)
        return checked_add(a.number, b.number, &sum) ? NUMBER(sum) : UNKNOWN;
    Terms terms = terms_of(a);
    Terms more = terms_of(b);
    terms.unknown |= more.unknown;
    for (int i = 0; i < more.count; i++)
        add_term(&terms, more.terms[i]);
    return size_of(algebra, &terms);
}

Size size_subtract(Algebra *algebra, Size a, Size b) {
    return size_add(algebra, a, size_multiply(algebra, b, NUMBER(-1)));
}

static int factor_at(const Term *term, int i) {
    return i < MOST_FACTORS ? term->factors[i] : 0;
}

static bool multiply_terms(const Term *a, const Term *b, Term *product) {
    *product = (Term){0};
    int i = 0;
    int k = 0;
    while (factor_at(a, i) || factor_at(b, k)) {
        int next = i + k;
        if (next == MOST_FACTORS)
            return false;
        if (compare_factors(factor_at(a, i), factor_at(b, k)) < 0)
            product->factors[next] = a->factors[i++];
        else
            product->factors[next] = b->factors[k++];
    }
    return checked_mul(a->coefficient, b->coefficient, &product->coefficient);
}

Size size_multiply(Algebra *algebra, Size a, Size b) {
    int64_t number;
    if (a.kind == SIZE_NUMBER && b.kind == SIZE_NUMBER)
        return checked_mul(a.number, b.number, &number) ? NUMBER(number) : UNKNOWN;
    Terms left = terms_of(a);
    Terms right = terms_of(b);
    Terms terms = {.unknown = left.unknown || right.unknown};
    for (int i = 0; i < left.count; i++)
        for (int k = 0; k < right.count; k++) {
            Term product;
            terms.unknown |= !multiply_terms(&left.terms[i], &right.terms[k], &product);
            add_term(&terms, product);
        }
    return size_of(algebra, &terms);
}

/* False unless it leaves nothing over. */
static bool divide_terms(const Term *a, const Term *b, Term *quotient) {
    if (b->coefficient <= 0 || a->coefficient % b->coefficient)
        return false;
    *quotient = (Term){.coefficient = a->coefficient / b->coefficient};
    int cancelled = 0;
    for (int i = 0; factor_at(a, i); i++)
        if (a->factors[i] == factor_at(b, cancelled))
            cancelled++;
        else
            quotient->factors[i - cancelled] = a->factors[i];
    return !factor_at(b, cancelled);
}

/* Tries the quotient by the divisor's first term, whole and then term by term. */
static Size divide_exactly(Algebra *algebra, Size a, Size b) {
    Terms terms = terms_of(a);
    Terms whole = {0};
    for (int i = 0; i < terms.count; i++) {
        Terms one = {.count = 1};
        if (!divide_terms(&terms.terms[i], &b.sum->terms[0], one.terms))
            continue;
        add_term(&whole, one.terms[0]);
        Size quotient = size_of(algebra, &one);
        if (size_equal(size_multiply(algebra, quotient, b), a))
            return quotient;
    }
    Size quotient = size_of(algebra, &whole);
    return size_equal(size_multiply(algebra, quotient, b), a) ? quotient : UNKNOWN;
}

static int64_t floor_div(int64_t a, int64_t b) {
    bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return was_rounded_up ? a / b - 1 : a / b;
}

/* The atom that a term is, if it is no more than that. */
static const Atom *sole_atom(const Algebra *algebra, const Term *term) {
    bool sole = term->coefficient == 1 && term->factors[0] && !term->factors[1];
    return sole ? &algebra->atoms.items[term->factors[0] - 1] : NULL;
}

/* `rest` has no term that the divisor divides. (x//a + c)//b is (x + a*c)//(a*b), which keeps the
 * sizes after a stack of strided layers short. */
static Size quotient_of(Algebra *algebra, Size rest, int64_t divisor) {
    if (rest.kind != SIZE_SYMBOLIC)
        return rest.kind == SIZE_NUMBER ? NUMBER(0) : UNKNOWN;
    const Sum *sum = rest.sum;
    const Atom *inner = sole_atom(algebra, &sum->terms[0]);
    bool plus_constant = sum->count == 2 && !sum->terms[1].factors[0];
    if (inner && inner->kind == ATOM_QUOTIENT && (sum->count == 1 || plus_constant)) {
        if (!checked_mul(divisor, inner->b.number, &divisor))
            return UNKNOWN;
        int64_t constant = plus_constant ? sum->terms[1].coefficient : 0;
        rest = size_add(algebra, inner->a, NUMBER(constant * inner->b.number));
    }
    if (size_least(rest) < 0)
        return UNKNOWN;
    return compound(algebra, ATOM_QUOTIENT, rest, NUMBER(divisor), size_least(rest) / divisor);
}

Size size_divide(Algebra *algebra, Size a, Size b) {
    if (b.kind == SIZE_SYMBOLIC)
        return divide_exactly(algebra, a, b);
    if (b.kind != SIZE_NUMBER || !b.number)
        return UNKNOWN;
    if (a.kind == SIZE_NUMBER)
        return b.number == -1 ? size_multiply(algebra, a, b)
                              : NUMBER(floor_div(a.number, b.number));
    if (a.kind != SIZE_SYMBOLIC || b.number < 0)
        return UNKNOWN;
    Terms whole = terms_of(a);
    Terms rest = whole;
    for (int i = 0; i < whole.count; i++) {
        int64_t coefficient = whole.terms[i].coefficient;
        int64_t over = coefficient % b.number;
        bool is_constant = !whole.terms[i].factors[0];
        if (is_constant || !over) {
            whole.terms[i].coefficient = floor_div(coefficient, b.number);
            rest.terms[i].coefficient = over < 0 ? over + b.number : over;
        } else {
            whole.terms[i].coefficient = 0;
        }
    }
    Size quotient = quotient_of(algebra, size_of(algebra, &rest), b.number);
    return size_add(algebra, quotient, size_of(algebra, &whole));
}

Size size_divide_up(Algebra *algebra, Size a, Size b) {
    if (b.kind != SIZE_NUMBER)
        return size_divide(algebra, a, b);
    return b.number > 0 ? size_divide(algebra, size_add(algebra, a, NUMBER(b.number - 1)), b)
                        : UNKNOWN;
}

int64_t size_least(Size size) {
    if (size.kind == SIZE_NUMBER)
        return size.number;
    return size.kind == SIZE_SYMBOLIC ? size.sum->least : NO_BOUND;
}

/* True when `size` is the least or the greatest, as `kind` says, of `operand` and another. */
static bool chooses_from(const Algebra *algebra, Size size, AtomKind kind, Size operand) {
    bool single = size.kind == SIZE_SYMBOLIC && size.sum->count == 1;
    const Atom *atom = single ? sole_atom(algebra, size.sum->terms) : NULL;
    return atom && atom->kind == kind &&
           (size_equal(atom->a, operand) || size_equal(atom->b, operand));
}

bool size_exceeds(Algebra *algebra, Size a, Size b, bool strictly) {
    if (a.kind == SIZE_NUMBER && b.kind == SIZE_NUMBER)
        return strictly ? a.number > b.number : a.number >= b.number;
    if (!strictly &&
        (chooses_from(algebra, a, ATOM_MAX, b) || chooses_from(algebra, b, ATOM_MIN, a)))
        return true;
    int64_t least_lead = size_least(size_subtract(algebra, a, b));
    return strictly ? least_lead > 0 : least_lead >= 0;
}

static Size choose(Algebra *algebra, AtomKind kind, Size a, Size b) {
    if (size_exceeds(algebra, a, b, false))
        return kind == ATOM_MAX ? a : b;
    if (size_exceeds(algebra, b, a, false))
        return kind == ATOM_MAX ? b : a;
    if (terms_of(a).unknown || terms_of(b).unknown)
        return UNKNOWN;
    int64_t least =
        kind == ATOM_MAX ? MAX(size_least(a), size_least(b)) : MIN(size_least(a), size_least(b));
    bool swapped = a.kind == SIZE_NUMBER ||
                   (b.kind == SIZE_SYMBOLIC && by_factors(a.sum->terms, b.sum->terms) > 0);
    return compound(algebra, kind, swapped ? b : a, swapped ? a : b, least);
}

Size size_min(Algebra *algebra, Size a, Size b) {
    return choose(algebra, ATOM_MIN, a, b);
}

Size size_max(Algebra *algebra, Size a, Size b) {
    return choose(algebra, ATOM_MAX, a, b);
}

bool size_equal(Size a, Size b) {
    if (a.kind != b.kind || a.kind == SIZE_UNKNOWN)
        return false;
    return a.kind == SIZE_SYMBOLIC ? a.sum == b.sum : a.number == b.number;
}

const char *size_text(Size size) {
    return size.kind == SIZE_SYMBOLIC ? size.sum->text : NULL;
}

uint64_t size_waits(Size size) {
    if (size.kind == SIZE_SYMBOLIC)
        return size.sum->waits;
    return size.kind == SIZE_UNKNOWN ? OTHER_SIZES : 0;
}
