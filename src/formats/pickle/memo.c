/* The memo: the values that a pickle can refer to again. */
#include "base/limits.h"
#include "formats/pickle/machine.h"

enum {
    RECALL_BITS = 32,
    MOST_SPARSE_ENTRIES = LIMIT_PICKLE_MEMORY / 2, /* so that their bits stay well within it */
    SHORT_TUPLE = 32,
};

void memo_expect_recall(Memo *memo, uint64_t entry) {
    if (entry >= MOST_SPARSE_ENTRIES)
        return;
    while ((uint64_t)memo->recalls.count <= entry / RECALL_BITS)
        vec_push(&memo->recalls, {0});
    memo->recalls.items[entry / RECALL_BITS].bits |= UINT32_C(1) << entry % RECALL_BITS;
}

void memo_count_recalls(Memo *memo) {
    for (int entry = 0; entry < MEMO_FIRST_ENTRIES; entry++)
        memo_expect_recall(memo, entry);
    int total = 0;
    for (int i = 0; i < memo->recalls.count; i++) {
        memo->recalls.items[i].before = total;
        total += __builtin_popcount(memo->recalls.items[i].bits);
    }
    memo->sparse = true;
}

/* Where in `values` the entry belongs, or NONE if it is not kept. */
static inline int64_t slot_of(const Memo *memo, uint64_t entry) {
    if (!memo->sparse || entry < MEMO_FIRST_ENTRIES)
        return (int64_t)entry;
    if (entry / RECALL_BITS >= (uint64_t)memo->recalls.count)
        return NONE;
    Recalls recalls = memo->recalls.items[entry / RECALL_BITS];
    uint32_t bit = UINT32_C(1) << entry % RECALL_BITS;
    if (!(recalls.bits & bit))
        return NONE;
    return recalls.before + __builtin_popcount(recalls.bits & (bit - 1));
}

static bool is_string(const Pickled *value) {
    return value->kind >= PICKLE_BIG_INT && value->kind <= PICKLE_GLOBAL &&
           value->kind != PICKLE_REAL;
}

static bool is_short_leaf(const Pickled *value) {
    return is_string(value) ? value->length <= PICKLE_LONG_STRING : value->kind < PICKLE_TUPLE;
}

/* Whether it is small and cannot change, so that a copy will do as well. */
static bool can_be_copied(const Pickled *value) {
    if (value->kind != PICKLE_TUPLE)
        return is_short_leaf(value);
    if (value->count > SHORT_TUPLE)
        return false;
    for (int i = 0; i < value->count; i++)
        if (!is_short_leaf(value->items[i]))
            return false;
    return true;
}

static Pickled *make_lasting(Machine *machine, Pickled *value) {
    if (value->lasting)
        return value;
    Pickled *copy = machine_new_lasting(machine, value);
    if (is_string(value))
        copy->text = machine_copy_lasting(machine, value->text, value->length + 1);
    if (value->kind == PICKLE_TUPLE) {
        copy->items = machine_copy_lasting(machine, value->items, value->count * sizeof value);
        copy->capacity = value->count;
        for (int i = 0; i < value->count; i++)
            copy->items[i] = make_lasting(machine, value->items[i]);
    }
    return copy;
}

bool memo_remember(Machine *machine, PickleKind kind) {
    (void)kind;
    Memo *memo = &machine->memo;
    /* Writers number their entries in order, and each takes at least a byte. */
    if (machine->operand >
        (uint64_t)MIN(machine->cursor.at + MEMO_FIRST_ENTRIES, memo->count + 65536))
        return fail_damaged(machine->error, "its memo is numbered out of order");
    if (!machine_has(machine, 1))
        return false;
    memo->count = MAX(memo->count, (int64_t)machine->operand + 1);
    int64_t slot = slot_of(memo, machine->operand);
    if (slot == NONE)
        return true;
    Pickled **top = vec_last(&machine->stack);
    if (machine->taker && can_be_copied(*top))
        *top = make_lasting(machine, *top);
    else
        machine_pin(machine);
    while (memo->values.count <= slot)
        vec_push(&memo->values, NULL);
    memo->values.items[slot] = *top;
    return true;
}

bool memo_remember_next(Machine *machine, PickleKind kind) {
    machine->operand = machine->memo.count;
    return memo_remember(machine, kind);
}

bool memo_recall(Machine *machine, PickleKind kind) {
    (void)kind;
    const Memo *memo = &machine->memo;
    int64_t slot = slot_of(memo, machine->operand);
    if (slot < 0 || slot >= memo->values.count || !memo->values.items[slot])
        return fail_damaged(machine->error, "it refers to a value that it has not defined");
    Pickled *value = memo->values.items[slot];
    if (!value->lasting) /* it may now be given items of the open batches */
        machine_pin(machine);
    return machine_push(machine, value);
}
