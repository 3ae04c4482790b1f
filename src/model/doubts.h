/* Why a figure is not the whole truth. Whoever learns of a doubt records it here, and whatever
 * shows figures shows their doubts: report/doubts.h has the phrases, every command ends by telling
 * those of its model, and the explorer has them on every screen. */
#pragma once

#include "io/json.h"

#include <stdarg.h>

typedef enum {
    DOUBT_UNDECODED,    /* tensors that count stored elements; from tensor_mark_undecoded only */
    DOUBT_LEFT_OUT,     /* files of weights that are in no total */
    DOUBT_ASSUMED,      /* tensors whose shape or values rest on a guess */
    DOUBT_NOT_CHECKED,  /* tensors */
    DOUBT_NOT_COMPARED, /* tensors */
    DOUBT_OUTDATED,     /* tensors of a process, as it last listed them */
    DOUBT_NOT_TIED,     /* tensors that only one of the file and its recorded graph has */
    DOUBT_PARTIAL,      /* recorded graphs that stop short of the model's end, or are missing */
    DOUBT_KINDS,
} DoubtKind;

extern const char *const doubt_names[]; /* in JSON; ends with NULL */

typedef struct {
    DoubtKind kind;
    int count;        /* of files or tensors */
    const char *text; /* names them, and says what to do */
} Doubt;

/* All zeros is an empty one. Past the limit of messages they are only counted. */
typedef struct {
    VEC(Doubt) list;
    int64_t counts[DOUBT_KINDS];
    int64_t of_other_steps; /* of the files left out: the rest of a run, which no figure lacks */
} Doubts;

/* The text goes in `arena`. */
PRINTF_LIKE(5)
void doubts_add(Doubts *doubts, Arena *arena, DoubtKind kind, int count, const char *format, ...);
void doubts_vadd(Doubts *doubts, Arena *arena, DoubtKind kind, int count, const char *format,
                 va_list arguments);

/* What is worth a warning beside a figure. */
int64_t doubts_count(const Doubts *doubts, DoubtKind kind);

/* The texts are shared. */
void doubts_merge(Doubts *doubts, const Doubts *more);

/* Adds "doubts" to the object being written, if there are any. */
void doubts_to_json(JsonWriter *writer, const Doubts *doubts);

void doubts_free(Doubts *doubts);
