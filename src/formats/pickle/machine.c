/* Makes values, and knows the calls that only spell a plain value. */
#include "formats/pickle/machine.h"

#include "base/limits.h"
#include "base/number.h"

void *machine_alloc(Machine *machine, size_t count, size_t size) {
    machine->pickle->memory += (int64_t)(count * size);
    return arena_alloc(machine->arena, count, size);
}

Pickled *machine_new(Machine *machine, PickleKind kind) {
    Pickled *value = machine_alloc(machine, 1, sizeof *value);
    value->kind = kind;
    value->keyed = kind == PICKLE_DICT;
    return value;
}

Pickled *machine_new_text(Machine *machine, PickleKind kind, const char *text, size_t length) {
    Pickled *value = machine_new(machine, kind);
    value->text = memcpy(machine_alloc(machine, length + 1, 1), text, length);
    value->length = (int64_t)length;
    value->offset = NONE;
    return value;
}

void machine_append(Machine *machine, Pickled *container, Pickled *const *items, int count) {
    if (!count)
        return;
    Pickled **old = container->items;
    if (container->count + count > container->capacity) {
        container->capacity = container->count + MAX(count, container->count / 2);
        container->items = machine_alloc(machine, container->capacity, sizeof *items);
        if (old)
            memcpy(container->items, old, container->count * sizeof *items);
    }
    memcpy(vec_end(container), items, count * sizeof *items);
    container->count += count;
}

void *machine_copy_lasting(Machine *machine, const void *data, size_t size) {
    machine->lasting_memory += (int64_t)size;
    return arena_copy(machine->lasting, data, size, 1);
}

Pickled *machine_new_lasting(Machine *machine, const Pickled *value) {
    Pickled *copy = machine_copy_lasting(machine, value, sizeof *value);
    copy->lasting = true;
    return copy;
}

bool machine_read_line(Machine *machine) {
    for (char byte; cursor_read(&machine->cursor, &byte, 1, machine->error);) {
        if (byte == '\n')
            return true;
        if (machine->line.length >= LIMIT_HEADER_BYTES)
            return fail(machine->error, "a line of its pickle is over the limit of %s bytes",
                        number_grouped(LIMIT_HEADER_BYTES).text);
        text_append(&machine->line, &byte, 1);
    }
    return false;
}

/* Each gives the value that the call would, or NULL when the arguments are not the usual ones. */
typedef Pickled *Spelling(Machine *machine, const Pickled *arguments);

/* Python 2 gives an OrderedDict its items as a list of pairs. */
static Pickled *spell_dict(Machine *machine, const Pickled *arguments) {
    Pickled *dict = machine_new(machine, PICKLE_DICT);
    Pickled *pairs = pickle_item(arguments, 0);
    if (pickle_is(pairs, PICKLE_DICT))
        return pairs;
    for (int i = 0; pickle_item(pairs, i); i++) {
        const Pickled *pair = pairs->items[i];
        if (!pickle_item(pair, 1))
            return NULL;
        machine_append(machine, dict, pair->items, 2);
    }
    return dict;
}

static Pickled *spell_set(Machine *machine, const Pickled *arguments) {
    Pickled *set = machine_new(machine, PICKLE_SET);
    Pickled *items = pickle_item(arguments, 0);
    if (pickle_item(items, 0))
        machine_append(machine, set, items->items, items->count);
    return set;
}

/* Before protocol 3, bytes are text that is to be encoded as Latin-1. */
static Pickled *spell_bytes(Machine *machine, const Pickled *arguments) {
    Pickled *content = pickle_item(arguments, 0);
    if (!content)
        return machine_new_text(machine, PICKLE_BYTES, "", 0);
    if (content->kind == PICKLE_BYTES)
        return content;
    if (content->kind != PICKLE_TEXT ||
        !text_starts(pickle_text(pickle_item(arguments, 1)), "latin"))
        return NULL;
    Pickled *bytes = machine_new(machine, PICKLE_BYTES);
    *bytes = *content;
    bytes->kind = PICKLE_BYTES;
    bytes->widened = true;
    bytes->lasting = false;
    return bytes;
}

static Pickled *new_object(Machine *machine, Pickled *maker, Pickled *arguments) {
    if (maker->kind == PICKLE_PERSISTENT) {
        Pickled *class = machine->dialect->persistent_class(maker->items[0]);
        maker = class ? class : maker;
    }
    Pickled *object = machine_new(machine, PICKLE_OBJECT);
    object->call = machine_alloc(machine, 1, sizeof *object->call);
    *object->call = (PickleCall){maker, arguments, NULL};
    return object;
}

/* Before protocol 2, an instance is (class, built-in base, the value of that base or None). */
static Pickled *spell_instance(Machine *machine, const Pickled *arguments) {
    Pickled *base = pickle_item(arguments, 2);
    Pickled *rest = machine_new(machine, PICKLE_TUPLE);
    if (!base)
        return NULL;
    Pickled *object = new_object(machine, arguments->items[0], rest);
    object->keyed = base->keyed;
    if (base->kind >= PICKLE_TUPLE && base->kind <= PICKLE_DICT)
        machine_append(machine, object, base->items, base->count);
    else if (base->kind != PICKLE_NONE)
        machine_append(machine, rest, &base, 1);
    return object;
}

static const struct {
    const char *name;
    Spelling *spell;
} spellings[] = {
    {"collections.OrderedDict", spell_dict},
    {"collections.defaultdict", spell_dict},
    {"builtins.set", spell_set},
    {"builtins.frozenset", spell_set},
    {"__builtin__.set", spell_set},
    {"__builtin__.frozenset", spell_set},
    {"_codecs.encode", spell_bytes},
    {"builtins.bytearray", spell_bytes},
    {"__builtin__.bytearray", spell_bytes},
    {"__builtin__.bytes", spell_bytes},
    {"copyreg._reconstructor", spell_instance},
    {"copy_reg._reconstructor", spell_instance},
};

/* A global's `spelling` is a row of that table, or one of these. */
enum { SPELLS_WRAPPER = COUNT_OF(spellings), SPELLS_OBJECT };

static int find_spelling(const Machine *machine, const char *name) {
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (text_equal(name, spellings[i].name))
            return i;
    return text_index(name, machine->dialect->wrappers) == NONE ? SPELLS_OBJECT : SPELLS_WRAPPER;
}

Pickled *machine_new_global(Machine *machine, const char *name) {
    Pickled *global = machine_new_text(machine, PICKLE_GLOBAL, name, strlen(name));
    machine_pin(machine);
    global->lasting = true;
    global->spelling = (uint8_t)find_spelling(machine, name);
    return global;
}

Pickled *machine_call(Machine *machine, Pickled *maker, Pickled *arguments) {
    int spelling = maker->kind == PICKLE_GLOBAL ? maker->spelling : SPELLS_OBJECT;
    Pickled *value = NULL;
    if (spelling == SPELLS_WRAPPER)
        value = pickle_item(arguments, 0);
    else if (spelling != SPELLS_OBJECT)
        value = spellings[spelling].spell(machine, arguments);
    return value ? value : new_object(machine, maker, arguments);
}
