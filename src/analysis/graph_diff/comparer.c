/* How two paired vertices differ. */
#include "analysis/graph_diff/comparer.h"
#include "base/number.h"

/* Of Comparer.origins: each pair sets one bit in each third. */
#define THIRD ((UINT64_C(1) << 21) - 1)

typedef struct {
    Comparer *comparer;
    Flow *flows;
    const Vertex *vertices[BOTH];
    const Op *ops[BOTH]; /* NULL for ports */
    Indices reads[BOTH];
    uint32_t taken[BOTH]; /* the inputs that are among the settings */
} Couple;

static const char *keep(Comparer *comparer) {
    const char *kept = arena_string(&comparer->diff->arena, text_string(&comparer->text));
    text_clear(&comparer->text);
    return kept;
}

static void note(Comparer *comparer, Aspect aspect, const char *what, const char *from,
                 const char *to) {
    vec_push(&comparer->found, {aspect, what, from, to});
}

static const char *type_text(Comparer *comparer, const ValueType *type) {
    value_type_add_text(&comparer->text, type);
    return keep(comparer);
}

static const Value *value_at(const Couple *couple, int side, int value) {
    return &couple->flows[side].graph->values.items[value];
}

bool types_differ(const ValueType *first, const ValueType *second, bool strict) {
    if (first->dtype && second->dtype &&
        (!text_equal(first->dtype->name, second->dtype->name) ||
         !text_equal(first->container, second->container)))
        return true;
    if (first->rank == NONE || second->rank == NONE)
        return false;
    bool differ = first->rank != second->rank;
    for (int axis = 0; !differ && axis < first->rank; axis++) {
        int64_t a = first->dims[axis].size;
        int64_t b = second->dims[axis].size;
        differ = a != b && (strict || (a >= 0 && b >= 0));
    }
    return differ;
}

int stored_tensor(const Flow *flow, int value) {
    int tensor = value == NONE ? NONE : flow->graph->values.items[value].tensor;
    if (tensor == NONE || flow->sources[value] != NONE)
        return NONE;
    int tied_to = model_tensor(flow->model, tensor)->tied_to;
    return tied_to == NONE ? tensor : tied_to;
}

/* A constant that many ops share, and that has changed for all of them, is told at the first. */
static bool is_told(const Couple *couple, int first, int second) {
    if (first == NONE || second == NONE ||
        value_at(couple, FIRST, first)->consumer_count !=
            value_at(couple, SECOND, second)->consumer_count)
        return false;
    bool was = couple->comparer->told[first] == second + 1;
    couple->comparer->told[first] = second + 1;
    return was;
}

static const char *with_sharers(const Couple *couple, const char *what, int first, int second) {
    int count = first == NONE ? 0 : value_at(couple, FIRST, first)->consumer_count;
    if (count < 2 || second == NONE || count != value_at(couple, SECOND, second)->consumer_count)
        return what;
    return arena_printf(&couple->comparer->diff->arena, "%s (shared by %s)", what,
                        number_counted(count, "op").text);
}

/* Settings. */

static const char *setting_text(const Couple *couple, int side, const OpSetting *setting,
                                const char *name) {
    Comparer *comparer = couple->comparer;
    if (setting) {
        setting_add_text(&comparer->text, setting);
        return keep(comparer);
    }
    const char *usual = op_default(&couple->flows[side].reader, couple->ops[side], name);
    return usual ? arena_printf(&comparer->diff->arena, "%s (default)", usual) : "none";
}

/* Either may be NULL. */
static void compare_setting(const Couple *couple, const char *name, const OpSetting *first,
                            const OpSetting *second) {
    if ((first && !first->is_read) || (second && !second->is_read)) {
        couple->comparer->diff->unread++;
        return;
    }
    int a = first ? first->value : NONE;
    int b = second ? second->value : NONE;
    if ((first && second && first->digest == second->digest) || is_told(couple, a, b))
        return;
    const char *from = setting_text(couple, FIRST, first, name);
    const char *to = setting_text(couple, SECOND, second, name);
    note(couple->comparer, ASPECT_ATTRIBUTE, with_sharers(couple, name, a, b), from,
         text_equal(from, to) ? "others, further on" : to);
}

static const OpSetting *find_setting(const OpSettings *settings, const char *name) {
    for (int i = 0; i < settings->count; i++)
        if (text_equal(settings->items[i].name, name))
            return &settings->items[i];
    return NULL;
}

/* A trace writes the sizes that it saw into its views. They follow from what comes in. */
static bool follows_input(const Couple *couple, const char *name) {
    static const char *const sizes[] = {"size", "shape", "sizes", "input_sizes", NULL};
    const Indices *reads = couple->reads;
    if (text_index(name, sizes) == NONE || !reads[FIRST].count || !reads[SECOND].count ||
        reads[FIRST].items[0] == NONE || reads[SECOND].items[0] == NONE)
        return false;
    const ValueType *first = &value_at(couple, FIRST, reads[FIRST].items[0])->type;
    ValueType second = value_at(couple, SECOND, reads[SECOND].items[0])->type;
    second.dtype = NULL;
    return types_differ(first, &second, false);
}

/* What one side computes is a plain input on the other too. */
static void demote_settings(Couple *couple, int side) {
    OpSettings *settings = &couple->comparer->settings[side];
    Indices others = couple->reads[!side];
    for (int port = 0; couple->taken[side] && port < MIN(others.count, 32); port++) {
        uint32_t bit = 1U << port;
        if (!(couple->taken[side] & bit) || couple->taken[!side] & bit ||
            others.items[port] == NONE)
            continue;
        couple->taken[side] &= ~bit;
        for (int i = 0; i < settings->count; i++)
            if (settings->items[i].port == port)
                settings->items[i] = settings->items[--settings->count];
    }
}

static void compare_settings(Couple *couple) {
    OpSettings *settings = couple->comparer->settings;
    for (int side = FIRST; side < BOTH; side++)
        couple->taken[side] =
            op_settings(&couple->flows[side].reader, couple->ops[side], &settings[side]);
    demote_settings(couple, FIRST);
    demote_settings(couple, SECOND);
    for (int i = 0; i < settings[FIRST].count; i++) {
        const OpSetting *own = &settings[FIRST].items[i];
        if (!follows_input(couple, own->name))
            compare_setting(couple, own->name, own, find_setting(&settings[SECOND], own->name));
    }
    for (int i = 0; i < settings[SECOND].count; i++) {
        const OpSetting *own = &settings[SECOND].items[i];
        if (!find_setting(&settings[FIRST], own->name))
            compare_setting(couple, own->name, NULL, own);
    }
}

/* Inputs. */

static int read_at(const Couple *couple, int side, int port) {
    bool is_setting = port < 32 && couple->taken[side] >> port & 1;
    return port >= couple->reads[side].count || is_setting ? NONE : couple->reads[side].items[port];
}

static int source_of(const Couple *couple, int side, int value) {
    return value == NONE ? NONE : couple->flows[side].sources[value];
}

static bool is_single(const Couple *couple, int side, int source) {
    return source != NONE && couple->comparer->pairing->partners[side][source] == NONE;
}

/* True also where the ops that were added or removed on the way are the whole difference. */
static bool is_same_input(const Couple *couple, int first, int second) {
    const Comparer *comparer = couple->comparer;
    int a = source_of(couple, FIRST, first);
    int b = source_of(couple, SECOND, second);
    if (first == NONE || second == NONE)
        return first == second;
    if (is_single(couple, FIRST, a) || is_single(couple, SECOND, b)) {
        uint64_t from = a == NONE ? 0 : comparer->origins[FIRST][a];
        uint64_t to = b == NONE ? 0 : comparer->origins[SECOND][b];
        uint64_t common = from & to;
        return !from || !to || (common & THIRD && common >> 21 & THIRD && common >> 42);
    }
    if (a == NONE || b == NONE)
        return a == b;
    return comparer->pairing->partners[FIRST][a] == b &&
           couple->flows[FIRST].results[first] == couple->flows[SECOND].results[second];
}

static void add_input_text(const Couple *couple, int side, int value) {
    Text *text = &couple->comparer->text;
    bool is_fixed = value != NONE && source_of(couple, side, value) == NONE;
    FixedInput fixed = is_fixed ? fixed_input(&couple->flows[side].reader, value) : (FixedInput){0};
    if (fixed.is_setting)
        setting_add_text(text, &fixed.setting);
    else
        text_add(text, value == NONE ? "none" : value_at(couple, side, value)->name);
}

static const char *inputs_text(const Couple *couple, int side, int start, int end) {
    enum { NAMED = 4 };
    Text *text = &couple->comparer->text;
    for (int i = start; i < MIN(end, start + NAMED); i++) {
        text_add(text, i > start ? ", " : "");
        add_input_text(couple, side, read_at(couple, side, i));
    }
    if (end > start + NAMED)
        text_addf(text, " and %s more", number_grouped(end - start - NAMED).text);
    return end > start ? keep(couple->comparer) : "none";
}

static const char *port_text(const Couple *couple, int port) {
    if (!couple->ops[FIRST])
        return "value";
    return arena_printf(&couple->comparer->diff->arena, "input %d", port);
}

static const char *weight_text(const Couple *couple, int port, int second) {
    const Value *value = value_at(couple, SECOND, second);
    if (value->tensor == NONE)
        return port_text(couple, port);
    return text_ends(value->name, "bias") ? "bias" : "weight";
}

static void compare_sharing(const Couple *couple, int port, int first, int second) {
    Comparer *comparer = couple->comparer;
    int a = stored_tensor(&couple->flows[FIRST], first);
    int b = stored_tensor(&couple->flows[SECOND], second);
    if (a == NONE || b == NONE || comparer->weights[FIRST][a] == b)
        return;
    const char *from = value_at(couple, FIRST, first)->name;
    const char *to = value_at(couple, SECOND, second)->name;
    if (comparer->weights[FIRST][a] != NONE)
        from = arena_printf(&comparer->diff->arena, "%s (shared)", from);
    if (comparer->weights[SECOND][b] != NONE)
        to = arena_printf(&comparer->diff->arena, "%s (shared)", to);
    note(comparer, ASPECT_INPUT, port_text(couple, port), from, to);
}

static void compare_fixed(const Couple *couple, int port, int first, int second) {
    Comparer *comparer = couple->comparer;
    FixedInput a = fixed_input(&couple->flows[FIRST].reader, first);
    FixedInput b = fixed_input(&couple->flows[SECOND].reader, second);
    bool are_settings = a.is_setting && b.is_setting;
    bool are_read = are_settings && a.setting.is_read && b.setting.is_read;
    bool other_values = are_read && a.setting.digest != b.setting.digest;
    if (types_differ(&a.type, &b.type, false) && (!other_values || a.type.dtype != b.type.dtype)) {
        const char *what =
            are_settings ? port_text(couple, port) : weight_text(couple, port, second);
        if (!is_told(couple, first, second))
            note(comparer, ASPECT_SHAPE, with_sharers(couple, what, first, second),
                 type_text(comparer, &a.type), type_text(comparer, &b.type));
    } else if (are_settings && (other_values || !are_read)) {
        compare_setting(couple, port_text(couple, port), &a.setting, &b.setting);
    } else if (!a.is_setting && !b.is_setting) {
        compare_sharing(couple, port, first, second);
    }
}

static int input_count(const Couple *couple, int side) {
    int count = couple->reads[side].count;
    while (count && read_at(couple, side, count - 1) == NONE)
        count--;
    return count;
}

/* Whether the input at `port` of the first is the one `shift` further on in the second. */
static bool keeps_input(const Couple *couple, int port, int shift) {
    return is_same_input(couple, read_at(couple, FIRST, port),
                         read_at(couple, SECOND, port + shift));
}

static void compare_kept(const Couple *couple, int port, int shift) {
    int first = read_at(couple, FIRST, port);
    int second = read_at(couple, SECOND, port + shift);
    if (first != NONE && second != NONE && source_of(couple, FIRST, first) == NONE &&
        source_of(couple, SECOND, second) == NONE)
        compare_fixed(couple, port + shift, first, second);
}

static void compare_port_by_port(const Couple *couple, int count) {
    int wrong[2] = {0};
    int wrong_count = 0;
    for (int i = 0; i < count; i++)
        if (!keeps_input(couple, i, 0) && wrong_count++ < 2)
            wrong[wrong_count - 1] = i;
    bool is_swap = wrong_count == 2 && keeps_input(couple, wrong[0], wrong[1] - wrong[0]) &&
                   keeps_input(couple, wrong[1], wrong[0] - wrong[1]);
    if (is_swap)
        note(couple->comparer, ASPECT_INPUT,
             arena_printf(&couple->comparer->diff->arena, "inputs %d and %d swapped", wrong[0],
                          wrong[1]),
             inputs_text(couple, FIRST, wrong[0], wrong[1] + 1),
             inputs_text(couple, SECOND, wrong[0], wrong[1] + 1));
    for (int i = 0; i < count; i++) {
        if (keeps_input(couple, i, 0))
            compare_kept(couple, i, 0);
        else if (!is_swap)
            note(couple->comparer, ASPECT_INPUT, port_text(couple, i),
                 inputs_text(couple, FIRST, i, i + 1), inputs_text(couple, SECOND, i, i + 1));
    }
}

/* A list that has gained or lost inputs is told by what lies between its like ends. */
static void compare_inputs(const Couple *couple) {
    int count = input_count(couple, FIRST);
    int shift = input_count(couple, SECOND) - count;
    if (!shift) {
        compare_port_by_port(couple, count);
        return;
    }
    int start = 0;
    int end = count;
    for (; start < MIN(count, count + shift) && keeps_input(couple, start, 0); start++)
        compare_kept(couple, start, 0);
    for (; MIN(end, end + shift) > start && keeps_input(couple, end - 1, shift); end--)
        compare_kept(couple, end - 1, shift);
    note(couple->comparer, ASPECT_INPUT, port_text(couple, start),
         inputs_text(couple, FIRST, start, end), inputs_text(couple, SECOND, start, end + shift));
}

/* The rest. */

static const char *full_type(Comparer *comparer, const Op *op, const Op *other) {
    bool needs_domain = op->domain && text_equal(op->type, other->type);
    return needs_domain ? arena_printf(&comparer->diff->arena, "%s.%s", op->domain, op->type)
                        : op->type;
}

/* Whether the ports of its function or subgraphs are paired with those of some other op's. */
static bool has_other_body(const Couple *couple) {
    const Vertex *first = couple->vertices[FIRST];
    const Op *second = couple->ops[SECOND];
    for (int i = first->in_count - 1; i >= 0; i--) {
        const Arc *arc = flow_in(&couple->flows[FIRST], first, i);
        int partner = couple->comparer->pairing->partners[FIRST][arc->from];
        if (arc->port >= 0)
            break;
        if (partner == NONE)
            continue;
        int block = flow_vertex(&couple->flows[SECOND], partner)->block;
        int owner = couple->flows[SECOND].graph->blocks.items[block].owner;
        if (block != second->function && owner != couple->vertices[SECOND]->ref)
            return true;
    }
    return false;
}

static void compare_ops(Couple *couple) {
    Comparer *comparer = couple->comparer;
    const Op *first = couple->ops[FIRST];
    const Op *second = couple->ops[SECOND];
    bool same_kind = couple->vertices[FIRST]->kind == couple->vertices[SECOND]->kind;
    if (first->backward != second->backward)
        note(comparer, ASPECT_TYPE, "pass", first->backward ? "backward" : "forward",
             second->backward ? "backward" : "forward");
    else if (!same_kind)
        note(comparer, ASPECT_TYPE, "type", full_type(comparer, first, second),
             full_type(comparer, second, first));
    else if (has_other_body(couple))
        note(comparer, ASPECT_TYPE, "body", first->type,
             text_equal(first->type, second->type) ? "that of another op" : second->type);
    compare_settings(couple);
}

static void compare_type(const Couple *couple, const char *what, int first, int second) {
    if (first == NONE || second == NONE)
        return;
    const ValueType *a = &value_at(couple, FIRST, first)->type;
    const ValueType *b = &value_at(couple, SECOND, second)->type;
    if (types_differ(a, b, !couple->ops[FIRST]))
        note(couple->comparer, ASPECT_SHAPE, what, type_text(couple->comparer, a),
             type_text(couple->comparer, b));
}

/* Only what nothing else explains. The type of the graph's output is told at its port. */
static void compare_results(const Couple *couple) {
    if (!couple->ops[FIRST]) {
        if (couple->vertices[FIRST]->block == MAIN_BLOCK)
            compare_type(couple, "shape", couple->vertices[FIRST]->ref,
                         couple->vertices[SECOND]->ref);
        return;
    }
    Indices first = couple->ops[FIRST]->outputs;
    Indices second = couple->ops[SECOND]->outputs;
    Arena *arena = &couple->comparer->diff->arena;
    if (first.count != second.count)
        note(couple->comparer, ASPECT_SHAPE, "results", arena_printf(arena, "%d", first.count),
             arena_printf(arena, "%d", second.count));
    for (int i = 0; first.count == second.count && i < first.count; i++) {
        const Value *value =
            second.items[i] == NONE ? NULL : value_at(couple, SECOND, second.items[i]);
        if (value && !(value->is_output && value->block == MAIN_BLOCK))
            compare_type(couple, "result", first.items[i], second.items[i]);
    }
}

void compare_vertices(Comparer *comparer, int first, int second) {
    Couple couple = {.comparer = comparer, .flows = comparer->pairing->flows};
    for (int side = FIRST; side < BOTH; side++) {
        const Flow *flow = &couple.flows[side];
        couple.vertices[side] = flow_vertex(flow, side == FIRST ? first : second);
        couple.ops[side] = flow_op(flow, couple.vertices[side]);
        couple.reads[side] = flow_reads(flow, couple.vertices[side]);
    }
    comparer->found.count = 0;
    if (couple.ops[FIRST])
        compare_ops(&couple);
    compare_inputs(&couple);
    int from = couple.vertices[FIRST]->position;
    int to = couple.vertices[SECOND]->position;
    if (from != to && couple.vertices[FIRST]->block != MAIN_BLOCK)
        note(comparer, ASPECT_INPUT, "position", arena_printf(&comparer->diff->arena, "%d", from),
             arena_printf(&comparer->diff->arena, "%d", to));
    if (!comparer->found.count && !comparer->follows_edit[second])
        compare_results(&couple);
}
