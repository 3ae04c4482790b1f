/* Reads steps.jsonl, which may be growing. */
#include "base/number.h"
#include "source/run/saved.h"
#include "source/training.h"

/* `line` ends with a NUL. False if it is no JSON. */
static bool add_line(Run *run, const char *line, size_t length, Arena *scratch) {
    if (strspn(line, " \t\r") == length)
        return true;
    ArenaLevel level = arena_level(scratch);
    const cJSON *record = json_parse(scratch, line, length, &(Error){0});
    if (record && !run_add_record(run, record))
        run->thinned_before = json_int(record, "thinned_before", run->thinned_before);
    arena_rewind(scratch, level);
    return record;
}

static void note_damage(Run *run, const Bytes *bytes, int64_t offset) {
    if (!*run->left_out.text)
        error_set(&run->left_out, "%s: lines that are no JSON are left out, the first at byte %s",
                  bytes->name, number_grouped(offset).text);
}

/* Returns how many of the bytes it has taken. */
static size_t add_lines(Run *run, const Bytes *bytes, int64_t offset, char *text, size_t size) {
    Arena scratch = {0};
    char *line = text;
    for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
        *end = '\0';
        if (!add_line(run, line, end - line, &scratch))
            note_damage(run, bytes, offset + (line - text));
    }
    /* An object that parses is whole, though its newline has yet to come. */
    bool is_last = offset + (int64_t)size == bytes->size;
    if (is_last && *line == '{' && add_line(run, line, text + size - line, &scratch))
        line = text + size;
    arena_free(&scratch);
    return line - text;
}

bool saved_read_records(Bytes *bytes, Run *run, int64_t *offset, Error *error) {
    char *text = mem_resize(NULL, LIMIT_RECORD_BYTES + 1, 1);
    bool ok = true;
    for (bool is_last = false; ok && !is_last;) {
        size_t size = MIN(bytes->size - *offset, LIMIT_RECORD_BYTES);
        is_last = *offset + (int64_t)size == bytes->size;
        bytes_expect(bytes, *offset, bytes->size - *offset);
        ok = bytes_read_unconfirmed(bytes, *offset, text, size, error);
        text[size] = '\0';
        size_t taken = ok ? add_lines(run, bytes, *offset, text, size) : 0;
        if (ok && !taken && !is_last)
            ok = fail(error, "%s: the line at byte %s is over the limit of %s bytes", bytes->name,
                      number_grouped(*offset).text, number_grouped(LIMIT_RECORD_BYTES).text);
        *offset += (int64_t)taken;
    }
    free(text);
    return ok;
}

/* Of the last few records before the offset; 0 if the log does not have them. */
static uint64_t hash_before(Bytes *bytes, int64_t offset) {
    char tail[1024];
    int64_t size = MIN(offset, (int64_t)sizeof tail);
    bool has_tail = size && offset <= bytes->size &&
                    bytes_read_unconfirmed(bytes, offset - size, tail, size, &(Error){0});
    return has_tail ? hash_bytes(0, tail, size) : 0;
}

static bool read_on(Bytes *bytes, Run *run, RunCursor *cursor, Error *error) {
    if (bytes->size < cursor->offset || hash_before(bytes, cursor->offset) != cursor->hash)
        return fail_as(error, ERROR_CHANGED, "%s: was replaced after it was opened", bytes->name);
    bool ok = saved_read_records(bytes, run, &cursor->offset, error);
    cursor->hash = hash_before(bytes, cursor->offset);
    return ok;
}

bool saved_read_steps(const Model *model, Run *run, RunCursor *cursor, Error *error) {
    Arena scratch = {0};
    Bytes *bytes = training_open(model, model->run_log, &scratch, error);
    bool ok = bytes && read_on(bytes, run, cursor, error);
    arena_free(&scratch);
    return ok;
}
