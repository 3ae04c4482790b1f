/* A graph, cut down to what decides the size of its activations, for any batch and context. */
#pragma once

#include "analysis/fit/reckoning.h"
#include "analysis/shapes/names.h"

enum { MOST_OPERANDS = 4, MOST_SYMBOLS = 4 };

/* What autograd keeps of an op for the backward pass. */
typedef enum {
    KEEPS_UNKNOWN,
    KEEPS_NOTHING,
    KEEPS_INPUT,
    KEEPS_OUTPUT,
    KEEPS_MASK,    /* a byte for each element */
    KEEPS_FACTORS, /* each operand, if another needs a gradient */
    KEEPS_PRODUCT, /* the same, in the type that matrices are multiplied in */
    KEEPS_GELU,
    KEEPS_GATED, /* an activation times a second operand */
    KEEPS_RMS_NORM,
    KEEPS_NORM,
    KEEPS_ATTENTION,
    KEEPS_EXPERTS,
} Keeping;

/* A value that is no weight. */
typedef struct {
    int64_t fixed;             /* the product of its sizes that are numbers */
    int symbols[MOST_SYMBOLS]; /* the others, in Course.symbols */
    int symbol_count;
    int64_t last_size; /* 1 unless it is a number */
    const DType *dtype;
    bool is_floating, is_output;
    bool has_weights; /* among all that it is made from */
    int storage;      /* the datum that it is a view of, or itself */
    int last_step;    /* that uses its storage */
    int layer;        /* that makes it, or NONE */
} Datum;

typedef struct {
    const Op *op;
    Keeping keeping;
    int site, layer;
    int operands[MOST_OPERANDS]; /* its first data; then NONE */
    int first_result, result_count;
    const Stock *weight; /* its first, or its first matrix; or NULL */
    bool has_learned;    /* among its weights */
} Step;

typedef struct Course {
    Model *twin; /* that has the graph, if it had to be built; as are the shapes */
    Shapes *shapes;
    const Graph *graph;
    VEC(Datum) data; /* the graph's inputs come first */
    int input_count;
    VEC(Step) steps;
    Messages symbols;
    bool has_batch, has_tokens;
    int64_t fixed_batch, fixed_tokens; /* where the first input has numbers for those; or 0 */
    int64_t source_tokens;             /* that --dim gives the encoder of a pair; or 0 */
    bool has_unsized, has_subgraphs;
    bool holds_cache; /* among its inputs and outputs, at a length that --dim gives */

    Arena arena;
    Algebra algebra;
    Bindings bindings;
    SizeNames names;
    Messages size_names;
} Course;

/* Of the model's own graph if that will do, or else of its architecture's. */
Course *course_new(const Fit *fit, const ModelPart *part, Error *why_not);
void course_free(Course *course); /* takes NULL */

/* Sets the elements of each datum. Returns a symbol that has no number and counts as 1, or NULL. */
const char *course_count(Course *course, int64_t batch, int64_t tokens, int64_t *elements);

/* A size that --dim gives, and that the batch or the context overrules; or NULL. */
const Binding *course_overruled(const Course *course, const Workload *work, const Bindings *given);

/* Whether the model has a graph with a size that is named as tokens are. */
bool graph_counts_tokens(const Model *model);

/* keeping.c */
Keeping keeping_of(const Op *op);
