/* Pairs what has other names in a port by its place: inside modules that are a pair, those of one
 * label, and those that ran in the same order and made the same shapes.
 * That is a guess, which the values can refute. */
#include "analysis/diff/pass.h"
#include "analysis/diff/steps.h"
#include "base/indices.h"

/* The tensors of one side, each under that of the nearest module around it. */
typedef struct {
    const Model *model;
    IntVec *inner; /* by tensor and for `top`, in the order of their making */
    int *partners; /* by tensor, or NONE */
    int top;
} Nesting;

typedef struct {
    Diff *diff;
    Nesting sides[SIDES];
} Placing;

static const char *path_of(const Nesting *side, int tensor) {
    return tensor_path(model_tensor(side->model, tensor));
}

/* For "a.b.c@output", that is "a.b@output", or else "a@output". The root's counts as none. */
static int find_outer(const Model *model, int tensor) {
    const char *path = tensor_path(model_tensor(model, tensor));
    const char *at = path + strcspn(path, "@");
    Text outer = {0};
    int found = NONE;
    for (const char *end = at; *at && found == NONE && end > path; end--) {
        if (*end != '.')
            continue;
        text_clear(&outer);
        text_append(&outer, path, end - path);
        text_add(&outer, at);
        found = model_find_tensor(model, outer.data);
    }
    text_free(&outer);
    return found;
}

static void nest(Nesting *side, const char *port) {
    for (int i = 0; i <= side->top; i++)
        side->inner[i].count = 0;
    for (int i = 0; i < side->top; i++) {
        const char *path = path_of(side, i);
        if (!(text_ends(port, ".") ? text_starts(path, port) : text_ends(path, port)))
            continue;
        int outer = find_outer(side->model, i);
        vec_push(&side->inner[outer == NONE ? side->top : outer], i);
    }
}

static bool have_same_numbers(const char *a, const char *b) {
    for (;;) {
        a = strchr(a, '.');
        b = strchr(b, '.');
        while (a && !text_is_digit(*++a))
            a = strchr(a, '.');
        while (b && !text_is_digit(*++b))
            b = strchr(b, '.');
        if (!a || !b)
            return true;
        if (strtoll(a, NULL, 10) != strtoll(b, NULL, 10))
            return false;
    }
}

static bool could_be_one(const Placing *placing, int a, int b) {
    const Nesting *sides = placing->sides;
    return array_same_shape(tensor_form(model_tensor(sides[SIDE_FIRST].model, a)),
                            tensor_form(model_tensor(sides[SIDE_SECOND].model, b))) &&
           have_same_numbers(path_of(&sides[SIDE_FIRST], a), path_of(&sides[SIDE_SECOND], b));
}

/* A stretch of the tensors inside one module. */
typedef struct {
    const int *items;
    int count;
} Stretch;

static void join(Placing *placing, int a, int b) {
    placing->sides[SIDE_FIRST].partners[a] = b;
    placing->sides[SIDE_SECOND].partners[b] = a;
    placing->diff->placed[a] = true;
}

static void join_if_alike(Placing *placing, Stretch first, Stretch second) {
    if (first.count != second.count)
        return;
    for (int i = 0; i < first.count; i++)
        if (!could_be_one(placing, first.items[i], second.items[i]))
            return;
    for (int i = 0; i < first.count; i++)
        join(placing, first.items[i], second.items[i]);
}

/* Those without a partner that have modules inside, or else that end with a number. */
static IntVec list_blocks(const Nesting *side, const IntVec *tensors, bool by_number) {
    IntVec blocks = {0};
    for (int i = 0; i < tensors->count; i++) {
        int tensor = tensors->items[i];
        const char *path = path_of(side, tensor);
        const char *label = text_find_last(path, '.', strcspn(path, "@"));
        bool is_block = by_number ? label && text_is_digit(label[1]) : side->inner[tensor].count;
        if (is_block && side->partners[tensor] == NONE)
            vec_push(&blocks, tensor);
    }
    return blocks;
}

static void join_blocks(Placing *placing, const IntVec *first, const IntVec *second,
                        bool by_number) {
    IntVec a = list_blocks(&placing->sides[SIDE_FIRST], first, by_number);
    IntVec b = list_blocks(&placing->sides[SIDE_SECOND], second, by_number);
    join_if_alike(placing, (Stretch){a.items, a.count}, (Stretch){b.items, b.count});
    vec_free(&a);
    vec_free(&b);
}

/* What follows the path of the module around it. */
static const char *label_of(const Nesting *side, int tensor, int outer) {
    return path_of(side, tensor) + (outer == side->top ? 0 : strcspn(path_of(side, outer), "@"));
}

static void join_labels(Placing *placing, Pair outer) {
    const Nesting *first = &placing->sides[SIDE_FIRST];
    const Nesting *second = &placing->sides[SIDE_SECOND];
    Map labels = {0};
    for (int i = 0; i < second->inner[outer.second].count; i++) {
        int b = second->inner[outer.second].items[i];
        *map_at(&labels, label_of(second, b, outer.second)) = b;
    }
    for (int i = 0; i < first->inner[outer.first].count; i++) {
        int a = first->inner[outer.first].items[i];
        int b = map_get(&labels, label_of(first, a, outer.first));
        if (b != NONE && first->partners[a] == NONE && second->partners[b] == NONE)
            join(placing, a, b);
    }
    map_free(&labels);
}

/* Those from `*at` up to the next that has a partner, which `*at` moves past. */
static Stretch next_gap(const Nesting *side, const IntVec *tensors, int *at) {
    Stretch gap = {tensors->items + *at, 0};
    while (*at + gap.count < tensors->count && side->partners[gap.items[gap.count]] == NONE)
        gap.count++;
    *at += gap.count + 1;
    return gap;
}

static void join_gaps(Placing *placing, const IntVec *first, const IntVec *second) {
    const int *partners = placing->sides[SIDE_FIRST].partners;
    for (int i = 0, j = 0; i < first->count && j < second->count;) {
        Stretch a = next_gap(&placing->sides[SIDE_FIRST], first, &i);
        Stretch b = next_gap(&placing->sides[SIDE_SECOND], second, &j);
        bool have_ends = i <= first->count && j <= second->count;
        if (have_ends && partners[first->items[i - 1]] != second->items[j - 1])
            return;
        join_if_alike(placing, a, b);
    }
}

/* Outer modules first, since their pairs say where to look for the inner ones. */
static void join_level_by_level(Placing *placing) {
    Nesting *sides = placing->sides;
    Pairs pairs = {0};
    vec_push(&pairs, {sides[SIDE_FIRST].top, sides[SIDE_SECOND].top});
    for (int at = 0; at < pairs.count; at++) {
        const IntVec *first = &sides[SIDE_FIRST].inner[pairs.items[at].first];
        const IntVec *second = &sides[SIDE_SECOND].inner[pairs.items[at].second];
        join_labels(placing, pairs.items[at]);
        join_gaps(placing, first, second);
        join_blocks(placing, first, second, false);
        join_blocks(placing, first, second, true);
        join_gaps(placing, first, second);
        for (int i = 0; i < first->count; i++)
            if (sides[SIDE_FIRST].partners[first->items[i]] != NONE)
                vec_push(&pairs, {first->items[i], sides[SIDE_FIRST].partners[first->items[i]]});
    }
    vec_free(&pairs);
}

static Nesting new_side(Diff *diff, const Model *model) {
    int count = model_tensor_count(model);
    return (Nesting){model, arena_array(&diff->arena, IntVec, count + 1),
                     arena_nones(&diff->arena, count), count};
}

void places_pair(Diff *diff, int *partners) {
    static const char *const ports[] = {"@output", "@input", "@grad", "@input."};
    diff->placed = arena_array(&diff->arena, bool, model_tensor_count(diff->first));
    if (diff->pass->steps[SIDE_FIRST] == NONE || diff->pass->steps[SIDE_SECOND] == NONE)
        return; /* a file keeps no order */
    Placing placing = {diff, {new_side(diff, diff->first), new_side(diff, diff->second)}};
    Nesting *sides = placing.sides;
    sides[SIDE_FIRST].partners = partners;
    for (int i = 0; i < sides[SIDE_FIRST].top; i++)
        if (partners[i] != NONE)
            sides[SIDE_SECOND].partners[partners[i]] = i;
    for (int i = 0; i < COUNT_OF(ports); i++) {
        nest(&sides[SIDE_FIRST], ports[i]);
        nest(&sides[SIDE_SECOND], ports[i]);
        join_level_by_level(&placing);
    }
    for (int side = 0; side < SIDES; side++)
        for (int i = 0; i <= sides[side].top; i++)
            vec_free(&sides[side].inner[i]);
}

void places_mark(Diff *diff) {
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        entry->by_place = entry->first != NONE && diff->placed && diff->placed[entry->first];
    }
}

/* The same for a module in every layer. */
static const char *without_numbers(Arena *arena, const char *path) {
    char *bare = arena_string(arena, path);
    char *end = bare;
    for (; *path; path++)
        if (!text_is_digit(*path))
            *end++ = *path;
    *end = '\0';
    return bare;
}

static bool is_inside_agreement(const Diff *diff, int tensor, const bool *agrees) {
    if (pass_port_of(tensor_path(model_tensor(diff->first, tensor))) != PORT_OUTPUT)
        return false;
    int outer = find_outer(diff->first, tensor);
    while (outer != NONE && !agrees[outer])
        outer = find_outer(diff->first, outer);
    return outer != NONE;
}

void places_refute(Diff *diff) {
    bool *agrees = mem_array(bool, model_tensor_count(diff->first));
    DiffEntry *end = vec_end(&diff->entries);
    for (const DiffEntry *entry = diff->entries.items; entry < end; entry++)
        if (entry->status == DIFF_SAME || entry->status == DIFF_CLOSE)
            agrees[entry->first] = true;
    Arena arena = {0};
    Map refuted = {0};
    for (DiffEntry *entry = diff->entries.items; entry < end; entry++) {
        if (!entry->by_place)
            continue;
        const char *path = tensor_path(diff_tensor(diff, entry, SIDE_FIRST));
        int *is_refuted = map_at(&refuted, without_numbers(&arena, path));
        bool is_far = entry->status == DIFF_CHANGED && change_error(&entry->change) > 0.5;
        if (is_far && is_inside_agreement(diff, entry->first, agrees))
            *is_refuted = true;
        entry->harmless = entry->status == DIFF_CHANGED && *is_refuted != NONE;
    }
    map_free(&refuted);
    arena_free(&arena);
    free(agrees);
}
