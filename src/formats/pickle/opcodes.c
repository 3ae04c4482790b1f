/* The table of opcodes, and those that work on the stack. */
#include "formats/pickle/machine.h"

enum { LONGEST_GLOBAL = 500 };

/* Pops `count` values, which stay where they are until the next push. */
static Pickled **take(Machine *machine, int count) {
    if (!machine_has(machine, count))
        return NULL;
    machine->stack.count -= count;
    return vec_end(&machine->stack);
}

/* Pops the last mark too, which also stays where it is. */
static Pickled **take_marked(Machine *machine, int *count) {
    if (!machine->marks.count) {
        error_set_as(machine->error, ERROR_DAMAGED, "a mark is missing");
        return NULL;
    }
    *count = machine->stack.count - machine->floor;
    machine->marks.count--;
    machine->floor = machine->marks.count ? vec_last(&machine->marks)->height : 0;
    machine->pinned_marks = MIN(machine->pinned_marks, machine->marks.count);
    return take(machine, *count);
}

static bool skip(Machine *machine, PickleKind kind) {
    (void)machine;
    (void)kind;
    return true;
}

static bool set_protocol(Machine *machine, PickleKind kind) {
    (void)kind;
    machine->pickle->protocol = (int)machine->operand;
    return machine->operand <= LATEST_PROTOCOL ||
           fail(machine->error, "protocol %d is not known", machine->pickle->protocol);
}

static bool mark(Machine *machine, PickleKind kind) {
    (void)kind;
    machine->floor = machine->stack.count;
    vec_push(&machine->marks,
             {machine->floor, arena_level(machine->arena), machine->pickle->memory});
    return true;
}

static bool pop_marked(Machine *machine, PickleKind kind) {
    (void)kind;
    int count;
    return take_marked(machine, &count);
}

static bool pop(Machine *machine, PickleKind kind) {
    bool at_mark = machine->marks.count && machine->floor == machine->stack.count;
    return at_mark ? pop_marked(machine, kind) : take(machine, 1) != NULL;
}

static bool duplicate(Machine *machine, PickleKind kind) {
    (void)kind;
    return machine_has(machine, 1) && machine_push(machine, *vec_last(&machine->stack));
}

/* `keyed` items come in pairs. An object takes either kind, but not both. */
static bool fill(Machine *machine, Pickled *container, Pickled **items, int count, bool keyed) {
    if (container->kind == PICKLE_OBJECT && !container->count)
        container->keyed = keyed;
    if (container->keyed != keyed || (keyed && count % 2))
        return fail_damaged(machine->error, "items do not fit their container");
    machine_append(machine, container, items, count);
    return true;
}

/* The operand is the number of items, or 0 for all since the mark. */
static Pickled **take_items(Machine *machine, int *count) {
    *count = (int)machine->operand;
    return *count ? take(machine, *count) : take_marked(machine, count);
}

static bool gather(Machine *machine, PickleKind kind) {
    int count;
    Pickled **items = take_items(machine, &count);
    Pickled *container = machine_new(machine, kind);
    if (kind == PICKLE_PERSISTENT) {
        machine_append(machine, machine->pickle->persistents, &container, 1);
        machine_pin(machine);
    }
    return items && fill(machine, container, items, count, kind == PICKLE_DICT) &&
           machine_push(machine, container);
}

/* If the taker takes the batch, goes back to `start` and puts a receipt in its place. */
static bool offer_batch(Machine *machine, Pickled **items, int *count, bool keyed,
                        const Mark *start) {
    int64_t number = NONE;
    if (!*count || (keyed && *count % 2))
        return true;
    if (!machine->taker->offer(machine->taker, items, *count, keyed, &number, machine->error))
        return false;
    if (number == NONE)
        return true;
    arena_rewind(machine->arena, start->level);
    machine->pickle->memory = start->memory;
    Pickled *receipt = machine_new(machine, PICKLE_RECEIPT);
    receipt->integer = number;
    *count = keyed ? 2 : 1;
    items[0] = items[*count - 1] = receipt;
    return true;
}

static bool extend(Machine *machine, PickleKind kind) {
    bool keyed = kind == PICKLE_DICT;
    /* A pinned batch is not offered: the pickle may yet change what is in it. */
    bool is_offered =
        machine->taker && !machine->operand && machine->marks.count > machine->pinned_marks;
    const Mark *start = is_offered ? vec_last(&machine->marks) : NULL;
    int count;
    Pickled **items = take_items(machine, &count);
    if (!items || !machine_has(machine, 1))
        return false;
    Pickled *container = *vec_last(&machine->stack);
    if (container->kind != kind && container->kind != PICKLE_OBJECT)
        return fail_damaged(machine->error, "items are added to what cannot hold them");
    if (is_offered && !offer_batch(machine, items, &count, keyed, start))
        return false;
    return fill(machine, container, items, count, keyed);
}

static bool persistent_line(Machine *machine, PickleKind kind) {
    const Text *line = &machine->line;
    machine_push(machine, machine_new_text(machine, PICKLE_TEXT, text_string(line), line->length));
    machine->operand = 1;
    return gather(machine, kind);
}

/* Pushes the global that `machine->line` names. */
static bool push_global(Machine *machine) {
    text_truncate(&machine->line, MIN(machine->line.length, LONGEST_GLOBAL));
    const char *name = text_string(&machine->line);
    Pickled *globals = machine->pickle->globals;
    int index = map_get(&machine->global_names, name);
    if (index == NONE) {
        Pickled *global = machine_new_global(machine, name);
        index = globals->count;
        *map_at(&machine->global_names, global->text) = index;
        machine_append(machine, globals, &global, 1);
    }
    return machine_push(machine, globals->items[index]);
}

static bool global_lines(Machine *machine, PickleKind kind) {
    (void)kind;
    text_add(&machine->line, ".");
    return machine_read_line(machine) && push_global(machine);
}

static bool global_from_stack(Machine *machine, PickleKind kind) {
    (void)kind;
    Pickled **names = take(machine, 2);
    if (!names)
        return false;
    text_clear(&machine->line);
    text_addf(&machine->line, "%s.%s", pickle_text(names[0]), pickle_text(names[1]));
    return push_global(machine);
}

static bool global_extension(Machine *machine, PickleKind kind) {
    (void)kind;
    text_clear(&machine->line);
    text_addf(&machine->line, "copyreg.extension_%llu", (unsigned long long)machine->operand);
    return push_global(machine);
}

/* The operand is 2, or 3 when a dict of keywords follows, which then becomes a last argument. */
static bool call(Machine *machine, PickleKind kind) {
    (void)kind;
    Pickled **parts = take(machine, (int)machine->operand);
    if (!parts)
        return false;
    Pickled *arguments = parts[1];
    if (arguments->kind != PICKLE_TUPLE)
        return fail_damaged(machine->error, "the arguments of a call are not a tuple");
    if (machine->operand == 3 && parts[2]->count) {
        arguments = machine_new(machine, PICKLE_TUPLE);
        machine_append(machine, arguments, parts[1]->items, parts[1]->count);
        machine_append(machine, arguments, &parts[2], 1);
    }
    return machine_push(machine, machine_call(machine, parts[0], arguments));
}

static bool call_marked(Machine *machine, PickleKind kind) {
    (void)kind;
    int count;
    Pickled **parts = take_marked(machine, &count);
    Pickled *arguments = machine_new(machine, PICKLE_TUPLE);
    if (!parts)
        return false;
    if (!count)
        return fail_damaged(machine->error, "an object has no class");
    machine_append(machine, arguments, parts + 1, count - 1);
    return machine_push(machine, machine_call(machine, parts[0], arguments));
}

static bool call_lines(Machine *machine, PickleKind kind) {
    if (!gather(machine, PICKLE_TUPLE) || !global_lines(machine, kind))
        return false;
    Pickled **parts = take(machine, 2);
    return parts && machine_push(machine, machine_call(machine, parts[1], parts[0]));
}

/* Only objects keep a state: the attributes of an OrderedDict are dropped. */
static bool build(Machine *machine, PickleKind kind) {
    Pickled **state = take(machine, 1);
    if (!state || !machine_has(machine, 1))
        return false;
    Pickled *object = *vec_last(&machine->stack);
    if (object->kind == kind)
        object->call->state = *state;
    return true;
}

static bool stop(Machine *machine, PickleKind kind) {
    (void)kind;
    Pickled **root = take(machine, 1);
    machine->pickle->root = root ? *root : NULL;
    return root;
}

static bool outside_buffer(Machine *machine, PickleKind kind) {
    (void)kind;
    return fail(machine->error, "its buffers were saved out of band, and are not in the file");
}

const Opcode machine_opcodes[256] = {
    [0x80] = {.run = set_protocol, 1},
    [0x95] = {.run = skip, 8}, /* FRAME */
    ['.'] = {.run = stop},
    ['('] = {.run = mark},
    ['0'] = {.run = pop},
    ['1'] = {.run = pop_marked},
    ['2'] = {.run = duplicate},

    ['p'] = {.run = memo_remember, OPERAND_DECIMAL},
    ['q'] = {.run = memo_remember, 1},
    ['r'] = {.run = memo_remember, 4},
    [0x94] = {.run = memo_remember_next},
    ['g'] = {.run = memo_recall, OPERAND_DECIMAL},
    ['h'] = {.run = memo_recall, 1},
    ['j'] = {.run = memo_recall, 4},

    ['N'] = {.run = literal_empty, 0, PICKLE_NONE},
    [0x88] = {.run = literal_true, 0, PICKLE_BOOL},
    [0x89] = {.run = literal_empty, 0, PICKLE_BOOL},
    ['K'] = {.run = literal_unsigned, 1, PICKLE_INT},
    ['M'] = {.run = literal_unsigned, 2, PICKLE_INT},
    ['J'] = {.run = literal_signed, 4, PICKLE_INT},
    [0x8a] = {.run = literal_long, 1, PICKLE_INT},
    [0x8b] = {.run = literal_long, 4, PICKLE_INT},
    ['I'] = {.run = literal_decimal, OPERAND_LINE, PICKLE_INT},
    ['L'] = {.run = literal_decimal, OPERAND_LINE, PICKLE_INT},
    ['G'] = {.run = literal_double, 8, PICKLE_REAL},
    ['F'] = {.run = literal_decimal_real, OPERAND_LINE, PICKLE_REAL},

    ['S'] = {.run = literal_quoted, OPERAND_LINE, PICKLE_TEXT},
    ['V'] = {.run = literal_escaped, OPERAND_LINE, PICKLE_TEXT},
    ['U'] = {.run = literal_string, 1, PICKLE_TEXT}, /* Python 2's str, which may hold any bytes */
    ['T'] = {.run = literal_string, 4, PICKLE_TEXT},
    [0x8c] = {.run = literal_string, 1, PICKLE_TEXT},
    ['X'] = {.run = literal_string, 4, PICKLE_TEXT},
    [0x8d] = {.run = literal_string, 8, PICKLE_TEXT},
    ['C'] = {.run = literal_string, 1, PICKLE_BYTES},
    ['B'] = {.run = literal_string, 4, PICKLE_BYTES},
    [0x8e] = {.run = literal_string, 8, PICKLE_BYTES},
    [0x96] = {.run = literal_string, 8, PICKLE_BYTES},
    [0x97] = {.run = outside_buffer},
    [0x98] = {.run = skip}, /* READONLY_BUFFER */

    [')'] = {.run = literal_empty, 0, PICKLE_TUPLE},
    [']'] = {.run = literal_empty, 0, PICKLE_LIST},
    ['}'] = {.run = literal_empty, 0, PICKLE_DICT},
    [0x8f] = {.run = literal_empty, 0, PICKLE_SET},
    ['t'] = {.run = gather, 0, PICKLE_TUPLE},
    [0x85] = {.run = gather, 0, PICKLE_TUPLE, 1},
    [0x86] = {.run = gather, 0, PICKLE_TUPLE, 2},
    [0x87] = {.run = gather, 0, PICKLE_TUPLE, 3},
    ['l'] = {.run = gather, 0, PICKLE_LIST},
    ['d'] = {.run = gather, 0, PICKLE_DICT},
    [0x91] = {.run = gather, 0, PICKLE_SET},
    ['a'] = {.run = extend, 0, PICKLE_LIST, 1},
    ['e'] = {.run = extend, 0, PICKLE_LIST},
    ['s'] = {.run = extend, 0, PICKLE_DICT, 2},
    ['u'] = {.run = extend, 0, PICKLE_DICT},
    [0x90] = {.run = extend, 0, PICKLE_SET},

    ['c'] = {.run = global_lines, OPERAND_LINE},
    [0x93] = {.run = global_from_stack},
    [0x82] = {.run = global_extension, 1},
    [0x83] = {.run = global_extension, 2},
    [0x84] = {.run = global_extension, 4},
    ['R'] = {.run = call, 0, PICKLE_OBJECT, 2},
    [0x81] = {.run = call, 0, PICKLE_OBJECT, 2},
    [0x92] = {.run = call, 0, PICKLE_OBJECT, 3},
    ['o'] = {.run = call_marked},
    ['i'] = {.run = call_lines, OPERAND_LINE},
    ['b'] = {.run = build, 0, PICKLE_OBJECT},
    ['P'] = {.run = persistent_line, OPERAND_LINE, PICKLE_PERSISTENT},
    ['Q'] = {.run = gather, 0, PICKLE_PERSISTENT, 1},
};
