/* The stack machine that the pickle reader's files share. */
#pragma once

#include "base/map.h"
#include "formats/pickle/pickle.h"
#include "io/cursor.h"

enum { LATEST_PROTOCOL = 5 };
enum { MEMO_FIRST_ENTRIES = 256 }; /* those that one byte can name, which are always kept */

/* Which of 32 entries of the memo the pickle ever recalls, and how many of those before them. */
typedef struct {
    uint32_t bits;
    int before;
} Recalls;

/* The values that a pickle can refer to again. Python enters nearly all, and recalls few. */
typedef struct {
    PickledVec values;
    int64_t count; /* of entries, kept or not */
    bool sparse;   /* `values` has only the entries that are in `recalls` */
    VEC(Recalls) recalls;
} Memo;

/* Where a batch of items starts. */
typedef struct {
    int height; /* of the stack */
    ArenaLevel level;
    int64_t memory;
} Mark;

/* Once a taker has a batch, the arena goes back to its level at the batch's mark. So nothing older
 * may point into a batch: what must outlive one is made in `lasting`, or pins the open marks. */
typedef struct {
    Pickle *pickle;
    Arena *arena;
    Arena *lasting;     /* the same arena, unless there is a taker */
    PickleTaker *taker; /* or NULL */
    const PickleDialect *dialect;
    Progress *progress;
    Error *error;
    PickledVec stack;
    Memo memo;
    VEC(Mark) marks;
    int floor;        /* the height of the last mark, or 0 */
    int pinned_marks; /* how many of the first marks the arena cannot go back to */
    int64_t lasting_memory;
    Map global_names;
    Pickled *small_ints[256];
    uint64_t operand; /* the number that follows the opcode */
    Text line;        /* or the line that does */
    Cursor cursor;
} Machine;

/* Runs an opcode whose operand has been read. `kind` is from its row in the table. */
typedef bool Instruction(Machine *machine, PickleKind kind);

enum { OPERAND_LINE = -1, OPERAND_DECIMAL = -2 };

typedef struct {
    Instruction *run; /* NULL for a byte that is no opcode */
    int16_t width;    /* of the operand in bytes, or one of the above */
    uint8_t kind;
    uint8_t implied; /* the operand of one that has none */
} Opcode;

extern const Opcode machine_opcodes[256];

/* These count against the limit on memory, which the loop checks. */
NEVER_NULL void *machine_alloc(Machine *machine, size_t count, size_t size);
NEVER_NULL Pickled *machine_new(Machine *machine, PickleKind kind);
NEVER_NULL Pickled *machine_new_text(Machine *machine, PickleKind kind, const char *text,
                                     size_t length);
void machine_append(Machine *machine, Pickled *container, Pickled *const *items, int count);

/* A copy of `value` alone, without what it points to, in the lasting arena. */
NEVER_NULL Pickled *machine_new_lasting(Machine *machine, const Pickled *value);
NEVER_NULL void *machine_copy_lasting(Machine *machine, const void *data, size_t size);

/* Keeps all that has been made so far from being taken back. */
static inline void machine_pin(Machine *machine) {
    machine->pinned_marks = machine->marks.count;
}

/* Whether there are `count` values above the last mark. */
static inline bool machine_has(Machine *machine, int count) {
    return machine->stack.count - machine->floor >= count ||
           fail(machine->error, "its stack runs empty");
}

/* Always true. */
static inline bool machine_push(Machine *machine, Pickled *value) {
    vec_push(&machine->stack, value);
    return true;
}

/* Appends a line to `machine->line`, without its end. */
bool machine_read_line(Machine *machine);

NEVER_NULL Pickled *machine_new_global(Machine *machine, const char *name);

/* What calling `maker` stands for. `arguments` is a tuple. */
NEVER_NULL Pickled *machine_call(Machine *machine, Pickled *maker, Pickled *arguments);

/* Makes a sparse memo keep the entry. Call memo_count_recalls after the last. */
void memo_expect_recall(Memo *memo, uint64_t entry);
void memo_count_recalls(Memo *memo);

Instruction memo_remember, memo_remember_next, memo_recall;

Instruction literal_empty, literal_true, literal_unsigned, literal_signed, literal_long,
    literal_decimal, literal_double, literal_decimal_real, literal_string, literal_quoted,
    literal_escaped;
