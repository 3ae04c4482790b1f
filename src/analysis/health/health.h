/* What is wrong with a model, from one scan of its values and a look at its structure. A trainer's
 * folder is checked with the files that a run would resume from; if that is bad, earlier
 * checkpoints are searched for a sound one. */
#pragma once

#include "base/progress.h"
#include "model/model.h"
#include "run/turns.h"
#include "tensor/stats.h"

typedef enum { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_COUNT } Severity;

/* Within a severity, findings are listed in this order. */
typedef enum {
    RULE_DAMAGE,
    RULE_MISMATCH,
    RULE_UNREADABLE,
    RULE_IMPORT,
    RULE_EMPTY,
    RULE_NAN,
    RULE_INF,
    RULE_NEGATIVE,
    RULE_SETTING,
    RULE_LOSS,
    RULE_JUMP,
    RULE_GAP,
    RULE_ALL_ZERO,
    RULE_CONSTANT,
    RULE_SCALE,
    RULE_F16_OVERFLOW,
    RULE_DEAD_ROWS,
    RULE_TOKEN_COUNT,
    RULE_SPECIAL_TOKEN,
    RULE_UNTRAINED_TOKEN,
    RULE_UNCHECKED,
} Rule;

typedef struct Finding {
    Severity severity;
    Rule rule;
    const Model *model; /* the one that was checked, or that of a file beside it */
    int tensor, module; /* what it is about in `model`: one of them, or neither */
    int64_t element;    /* a row-major position in the tensor, or NONE */
    const char *key;    /* or the path of a number in the metadata; else NULL */
    const char *file;   /* its name in the folder, if the path does not tell it; else NULL */
    int parameter;      /* in Health.model: the one that it is the optimizer's state of, or NONE */
    const char *text;   /* without any of those */

    /* One that stands for it and its neighbours, such as a module that is all NaN; or NULL. It is
     * not in the list, in which its members follow each other. */
    struct Finding *group;
    int members;
} Finding;

/* The worse comes later. A checkpoint is spoiled by its values, as by NaN. */
typedef enum { VERDICT_UNREAD, VERDICT_SOUND, VERDICT_DAMAGED, VERDICT_SPOILED } Verdict;

typedef struct {
    Verdict verdict;
    const char *reason; /* of a bad one */
} Judged;

/* What is known of the checkpoints of a trainer's folder. */
typedef struct {
    Judged *judged;            /* by snapshot; NULL for any other source */
    int first_bad, last_sound; /* of those that were read, or NONE */
    int unread;
    bool has_gone_bad;   /* the model is bad, or the last checkpoint */
    const char *stopped; /* why the search for a sound one ended early, or NULL */
    BlowUp blow_up;
    bool was_sampled; /* for a jump in the weights */
    int original;     /* a sound one of which the final model is a copy, or NONE */
} Course;

typedef struct {
    const Model *model;
    VEC(Finding) findings; /* errors first */
    int counts[SEVERITY_COUNT];
    int checked;         /* tensors whose values were read, in all files */
    Messages companions; /* the names of the files that were checked beside the model */
    Doubts doubts;       /* the model's, and what was not checked */
    const Stats **stats; /* by tensor, NULL where not read; fit for Subject.stats */
    Course course;
    Arena arena;
} Health;

/* Fails only when cancelled. The model must outlive the result. */
Health *health_check(const Model *model, Progress *progress, Error *error);
void health_free(Health *health); /* takes NULL */
