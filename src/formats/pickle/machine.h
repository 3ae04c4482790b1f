/* The stack machine that the pickle reader's files share. */
#pragma once

#include "base/map.h"
#include "formats/pickle/pickle.h"
#include "io/cursor.h"

typedef struct {
    Pickle *pickle;
    Arena *arena;
    Error *error;
    PickledVec stack, memo;
    IntVec marks;
    Map global_names;
    Pickled *small_ints[256];
    uint64_t operand; /* the number that follows the opcode */
    Text line;        /* or the line that does */
    Cursor cursor;
} Machine;

/* Runs an opcode whose operand has been read. `kind` is from its row in the table. */
typedef bool Instruction(Machine *machine, PickleKind kind);

/* These count against the limit on memory, which is checked after each opcode. */
NEVER_NULL void *machine_alloc(Machine *machine, size_t count, size_t size);
NEVER_NULL Pickled *machine_new(Machine *machine, PickleKind kind);
NEVER_NULL Pickled *machine_new_text(Machine *machine, PickleKind kind, const char *text,
                                     size_t length);
void machine_append(Machine *machine, Pickled *container, Pickled *const *items, int count);

/* Always true. */
bool machine_push(Machine *machine, Pickled *value);

/* Appends a line to `machine->line`, without its end. */
bool machine_read_line(Machine *machine);

/* What calling `maker` stands for. `arguments` is a tuple. */
NEVER_NULL Pickled *machine_call(Machine *machine, Pickled *maker, Pickled *arguments);

Instruction literal_empty, literal_true, literal_unsigned, literal_signed, literal_long,
    literal_decimal, literal_double, literal_decimal_real, literal_string, literal_quoted,
    literal_escaped;
