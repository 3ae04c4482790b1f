/* The loop that reads a pickle's opcodes and runs them. */
#include "base/limits.h"
#include "base/number.h"
#include "formats/pickle/imports.h"
#include "formats/pickle/machine.h"

#include <stdio.h>

enum { OPCODES_PER_CHECK = 64, WIDEST_OPCODE = 1 + sizeof(uint64_t) };
enum { STOP = '.', GLOBAL = 'c', INSTANCE = 'i', LONG_RECALL = 'j' };

/* Reads an opcode with an operand of fixed width, if the cursor has both at hand. Most are read
 * here. Gives NONE, and reads nothing, for the others. */
static inline int read_buffered_opcode(Machine *machine) {
    Cursor *cursor = &machine->cursor;
    int64_t inside = cursor->at - cursor->buffer_at;
    if (inside < 0 || inside > cursor->buffered - WIDEST_OPCODE)
        return NONE;
    int code = cursor->buffer[inside];
    int width = machine_opcodes[code].width;
    if (width < 0 || width > 4)
        return NONE;
    uint64_t following = load_le(cursor->buffer + inside + 1, sizeof following);
    machine->operand =
        (following & ((UINT64_C(1) << 8 * width) - 1)) | machine_opcodes[code].implied;
    cursor->at += 1 + width;
    return code;
}

static bool read_operand(Machine *machine, int width) {
    if (width >= 0)
        return cursor_read(&machine->cursor, &machine->operand, width, machine->error);
    text_clear(&machine->line);
    if (!machine_read_line(machine))
        return false;
    if (width == OPERAND_DECIMAL)
        machine->operand = strtoull(text_string(&machine->line), NULL, 10);
    return true;
}

static int read_any_opcode(Machine *machine) {
    uint8_t code;
    if (!cursor_left(&machine->cursor)) {
        error_set_as(machine->error, ERROR_DAMAGED, "cut short at %s, inside its pickle",
                     number_counted(machine->cursor.at, "byte").text);
        return NONE;
    }
    if (!cursor_read(&machine->cursor, &code, 1, machine->error))
        return NONE;
    machine->operand = machine_opcodes[code].implied;
    return read_operand(machine, machine_opcodes[code].width) ? code : NONE;
}

/* The next opcode, with its operand in the machine. NONE on failure. */
static inline int read_opcode(Machine *machine) {
    int code = read_buffered_opcode(machine);
    return code != NONE ? code : read_any_opcode(machine);
}

/* Moves past what an opcode would read after its operand. */
static bool skip_content(Machine *machine, int code) {
    Instruction *run = machine_opcodes[code].run;
    if (run == literal_string || run == literal_long) {
        if (machine->operand > (uint64_t)cursor_left(&machine->cursor))
            return false;
        machine->cursor.at += (int64_t)machine->operand;
    } else if (code == GLOBAL || code == INSTANCE) {
        return machine_read_line(machine);
    }
    return true;
}

/* For each opcode that the search for recalls can just step over, its length; else 0. */
static void find_strides(uint8_t *strides) {
    for (int code = 0; code < COUNT_OF(machine_opcodes); code++) {
        Instruction *run = machine_opcodes[code].run;
        bool has_content = run == literal_string || run == literal_long;
        bool is_plain = run && code != STOP && !has_content && code != LONG_RECALL;
        strides[code] =
            is_plain && machine_opcodes[code].width >= 0 ? 1 + machine_opcodes[code].width : 0;
    }
}

static void expect_recall(Machine *machine, uint64_t entry) {
    if (entry <= (uint64_t)machine->cursor.at + MEMO_FIRST_ENTRIES) /* else it cannot be defined */
        memo_expect_recall(&machine->memo, entry);
}

/* Searches the cursor's buffer, up to an opcode that takes more work. */
static void search_buffered(Machine *machine, const uint8_t *strides) {
    Cursor *cursor = &machine->cursor;
    int64_t inside = cursor->at - cursor->buffer_at;
    int64_t end = cursor->buffered - WIDEST_OPCODE;
    while (inside >= 0 && inside <= end) {
        int code = cursor->buffer[inside];
        if (strides[code]) {
            inside += strides[code];
        } else if (code == LONG_RECALL) {
            cursor->at = cursor->buffer_at + inside;
            expect_recall(machine, load_le(cursor->buffer + inside + 1, sizeof(uint32_t)));
            inside += 1 + sizeof(uint32_t);
        } else {
            break;
        }
    }
    cursor->at = cursor->buffer_at + inside;
}

/* Looks through the pickle for the entries of the memo that it recalls. Damage only ends the
 * search: the run will meet it too, and say what it is. */
static bool find_recalls(Machine *machine) {
    uint8_t strides[COUNT_OF(machine_opcodes)];
    find_strides(strides);
    while (true) {
        search_buffered(machine, strides);
        int code = read_opcode(machine);
        Instruction *run = code == NONE ? NULL : machine_opcodes[code].run;
        if (!run || code == STOP || !skip_content(machine, code))
            break;
        if (run == memo_recall)
            expect_recall(machine, machine->operand);
        if (!progress_step(machine->progress, 0, machine->error))
            return false;
    }
    memo_count_recalls(&machine->memo);
    machine->cursor.at = 0;
    return true;
}

static int64_t memory_used(const Machine *machine) {
    int64_t pointers = (int64_t)machine->stack.capacity + machine->memo.values.capacity +
                       machine->memo.recalls.count +
                       3 * (int64_t)machine->global_names.by_hash.capacity;
    int64_t used = machine->pickle->memory + machine->lasting_memory;
    used += pointers * (int64_t)sizeof(void *) + machine->marks.capacity * (int64_t)sizeof(Mark);
    return machine->taker ? used + machine->taker->memory : used;
}

static bool fail_at(Machine *machine, int64_t at) {
    bool is_read_error = text_starts(machine->error->text, machine->cursor.bytes->name);
    if (is_read_error)
        return false;
    return fail_in(machine->error, "its pickle is damaged at byte %s", number_grouped(at).text);
}

static inline bool run_opcode(Machine *machine) {
    int64_t at = machine->cursor.at;
    int code = read_opcode(machine);
    if (code == NONE)
        return false;
    if (!machine_opcodes[code].run) {
        error_set_as(machine->error, ERROR_DAMAGED, "0x%02x is not an opcode", code);
        return fail_at(machine, at);
    }
    return machine_opcodes[code].run(machine, machine_opcodes[code].kind) || fail_at(machine, at);
}

static bool check_memory(Machine *machine) {
    return memory_used(machine) <= LIMIT_PICKLE_MEMORY ||
           fail(machine->error, "its pickle needs more than the limit of %s bytes of memory",
                number_grouped(LIMIT_PICKLE_MEMORY).text);
}

/* Runs a few opcodes, and stops early if the values outgrow the limit. Nothing else that takes
 * memory can grow much in so few. */
static bool run_stretch(Machine *machine) {
    const Pickle *pickle = machine->pickle;
    int64_t most = pickle->memory + LIMIT_PICKLE_MEMORY - memory_used(machine);
    for (int i = 0; i < OPCODES_PER_CHECK && !pickle->root && pickle->memory <= most; i++)
        if (!run_opcode(machine))
            return false;
    return check_memory(machine) && progress_step(machine->progress, 0, machine->error);
}

static bool run_machine(Machine *machine) {
    Pickle *pickle = machine->pickle;
    vec_reserve(&machine->stack, 64);
    pickle->globals = machine_new(machine, PICKLE_LIST);
    pickle->persistents = machine_new(machine, PICKLE_LIST);
    while (!pickle->root) {
        if (!run_stretch(machine)) {
            pickle_warn_of_imports(pickle, machine->error);
            return false;
        }
    }
    pickle->end = machine->cursor.at;
    pickle->memory += machine->lasting_memory;
    return true;
}

static Machine *new_machine(Pickle *pickle, Arena *arena, Bytes *source,
                            const PickleDialect *dialect, Progress *progress, Error *error) {
    *pickle = (Pickle){.source = source};
    Machine *machine = mem_new(Machine);
    machine->pickle = pickle;
    machine->arena = arena;
    machine->lasting = arena;
    machine->dialect = dialect;
    machine->progress = progress;
    machine->error = error;
    machine->cursor.bytes = source;
    return machine;
}

static void free_machine(Machine *machine) {
    cursor_free(&machine->cursor);
    vec_free(&machine->stack);
    vec_free(&machine->memo.values);
    vec_free(&machine->memo.recalls);
    vec_free(&machine->marks);
    map_free(&machine->global_names);
    text_free(&machine->line);
    free(machine);
}

bool pickle_read(Pickle *pickle, Arena *arena, Bytes *source, int64_t offset,
                 const PickleDialect *dialect, Progress *progress, Error *error) {
    Machine *machine = new_machine(pickle, arena, source, dialect, progress, error);
    machine->cursor.at = MIN(offset, source->size);
    bool ok = run_machine(machine);
    free_machine(machine);
    return ok;
}

static void free_arena(void *arena) {
    arena_free(arena);
}

bool pickle_read_taking(Pickle *pickle, Arena *arena, Bytes *source, PickleTaker *taker,
                        const PickleDialect *dialect, Progress *progress, Error *error) {
    Machine *machine = new_machine(pickle, arena, source, dialect, progress, error);
    machine->taker = taker;
    machine->lasting = arena_new(arena, Arena);
    arena_defer(arena, free_arena, machine->lasting);
    bool ok = find_recalls(machine) && run_machine(machine);
    free_machine(machine);
    return ok;
}

/* Protocols 0 and 1 have no magic, but start with a container or a global, and a memo entry. */
bool pickle_has_magic(const char *head) {
    static const char *const starts[] = {"(dp", "(lp", "}q", "]q"};
    if (*head == '\x80')
        return head[1] >= 2 && head[1] <= LATEST_PROTOCOL;
    if (*head == '(' && head[1] && strchr("(c}]", head[1]))
        head++;
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (text_starts(head, starts[i]))
            return true;
    char next = 0;
    return sscanf(head, "c%*[A-Za-z0-9_.]%*1[\n]%*[A-Za-z0-9_]%*1[\n]%c", &next) == 1 && next &&
           strchr("pq()", next);
}
