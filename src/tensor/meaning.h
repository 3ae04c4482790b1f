/* What the axes of an array stand for: heads, experts or tokens. A slice takes these by name, and
 * its own axes keep their meaning. src/architecture/axes/ knows them for a model's tensors. */
#pragma once

#include "base/text.h"
#include "tensor/array.h"

typedef enum { AXIS_PLAIN, AXIS_HEADS, AXIS_EXPERTS, AXIS_TOKENS } AxisKind;

enum { MOST_PROJECTIONS = 3 };

/* The heads of one projection. They lie side by side in groups, which start `stride` apart. */
typedef struct {
    const char *name;    /* "q", "k" or "v"; NULL where the axis has only one projection */
    int64_t count, size; /* of heads, and of each */
    int64_t start, group, stride;
} Heads;

typedef struct {
    AxisKind kind;
    Heads projections[MOST_PROJECTIONS]; /* the first has the most heads */
    int projection_count;
    int64_t scores; /* of logits: how many the whole axis has, whatever its kind; else 0 */

    /* The entries of the tensor's axis that a slice has, one run after the other. None for all. */
    Range runs[MOST_PROJECTIONS];
    int run_count;
} Meaning;

typedef struct Meanings {
    Meaning axes[LIMIT_RANK];
    bool is_one_expert; /* it has no axis of experts, but belongs to `expert` */
    int expert;
    const char *why_no_heads; /* or NULL */
    int64_t tokens;           /* along that axis of the whole tensor */

    /* The id of the token that a slice has in quotes, which `quoted` includes. May be NULL. */
    bool (*find_token)(const struct Meanings *meanings, const char *quoted, int64_t *id,
                       Error *error);
    const struct Model *model; /* these two tell whose tokens they are */
    const char *path;
} Meanings;

/* The first axis of this kind, or NONE. Takes NULL. */
int meanings_find(const Meanings *meanings, AxisKind kind);

/* NULL for a plain axis. Takes NULL and NONE. */
const Meaning *meanings_at(const Meanings *meanings, int axis);

/* The index in the whole tensor, such as a token's id, of an index of the slice. */
int64_t meaning_source(const Meaning *meaning, int64_t index);

/* The other way round. NONE if the slice leaves it out. */
int64_t meaning_index(const Meaning *meaning, int64_t source);

Range heads_range(const Heads *heads, int64_t head);

typedef struct {
    const Heads *of; /* NULL if the index is in no head */
    int64_t head;
} HeadPlace;

/* Takes NULL. */
HeadPlace meaning_head(const Meaning *meaning, int64_t index);

/* True when two indices lie in different heads. Takes NULL. */
bool meaning_divides(const Meaning *meaning, int64_t index, int64_t other);
