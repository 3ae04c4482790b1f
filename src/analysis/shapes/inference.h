/* What the walk over the graph and the rules for its ops share.
 *
 * A rule reads what is known of an op's inputs and puts what follows for its outputs. It may be
 * given anything, a broken op too, and puts nothing that it is not sure of. */
#pragma once

#include "analysis/graph/plumbing.h"
#include "analysis/shapes/cost.h"
#include "analysis/shapes/names.h"
#include "analysis/shapes/rulebook.h"

/* A shape, or the elements of a small tensor. */
typedef struct {
    int count; /* NONE when it is not known */
    Size at[LIMIT_FOLLOWED];
} Sizes;

#define NO_SIZES ((Sizes){.count = NONE})
#define SIZES(...) ((Sizes){COUNT_OF(((Size[]){__VA_ARGS__})), {__VA_ARGS__}})

/* What is known of a value. It does not change, so values share it. */
typedef struct Fact {
    ValueType type;
    const Size *dims;
    const Size *items;               /* its elements in row-major order, or NULL */
    const struct Fact *const *parts; /* the tensors of a sequence, or NULL */
    int count;                       /* of either */
} Fact;

typedef struct Inference Inference;

/* An op at its turn. */
typedef struct Call {
    Inference *inference;
    Algebra *algebra;
    const Op *op;
    const struct Call *caller; /* of the function that the op is in, or NULL */
    int64_t opset;             /* the latest, if none is recorded */
    Cost cost;
    bool entered; /* its subgraphs or its function have run, and `cost` is theirs */
} Call;

#define MICROSOFT "com.microsoft"
#define CLASSICAL "ai.onnx.ml"
#define TFLITE "tflite"
#define OURS "tenscope" /* the ops of built graphs that ONNX lacks */

extern const Rule elementwise_rules[], layout_rules[], indexing_rules[], source_rules[],
    reduction_rules[], window_rules[], product_rules[], sequence_rules[], control_rules[],
    tflite_rules[], tflite_twin_rules[], flops_rules[];

/* A named size that some cost waits for. */
typedef struct {
    const char *name;
    uint64_t bit;
} OpenSize;

enum { MOST_ORIGINS = 16 }; /* the types of op that data_sizes.c knows */

struct Shapes {
    Arena arena;
    const Fact **facts; /* by value: what holds whenever it is computed */
    Cost *costs;        /* by op */
    OpenSize *open;     /* the costliest first */
    int open_count;
    Map data_names; /* to the value where each arises; empty if there are bindings */
};

struct Inference {
    const Model *model;
    const Graph *graph;
    Shapes *shapes;
    Arena *arena;
    Algebra algebra;
    SizeNames names;
    const Fact **current;   /* by value: what holds in this call or iteration */
    bool *costed, *running; /* by op; by block */
    int depth;
    int64_t budget;           /* of ops to visit: calls and loops visit some many times */
    int64_t room, kept_sizes; /* for sums of the algebra, and what facts have taken of it */
    Rulebook for_shapes, for_flops;
    Shapes *unbound;   /* the same graph without the bindings, once it is needed */
    Plumbing plumbing; /* likewise */
    int data_counts[MOST_ORIGINS];
    Progress *progress;
    Error *error;
    bool cancelled, skipped_call;
};

/* Takes from the budget for a long list or text, which each visit reads again. */
static inline void charge_length(Inference *inference, size_t length) {
    inference->budget -= (int64_t)(length / 64);
}

/* facts.c */

extern const Fact fact_unknown;
extern const Fact fact_absent; /* of a function's input that the caller left out */

/* `items` may be NULL, and is dropped unless it fits the shape. */
const Fact *fact_new(Inference *inference, const DType *dtype, const Sizes *shape,
                     const Sizes *items);
const Fact *fact_of_array(Inference *inference, const Array *array);
const Fact *fact_in_container(Inference *inference, const Fact *fact, const char *container);

/* What holds for a value that may be either. It is `a` itself if that says no more than `b`. */
const Fact *fact_join(Inference *inference, const Fact *a, const Fact *b);

const Fact *fact_of_value(Inference *inference, int value);

/* Gives a value what was inferred for it, with what is recorded laid over that. */
void fact_assign(Inference *inference, int value, const Fact *inferred);

Sizes shape_of(const Fact *fact);
Sizes items_of(const Fact *fact);

/* A negative axis counts from the end. Unknown for one that is not there. */
Size dim_of(const Fact *fact, int axis);

/* calls.c */

/* One that is left out is `fact_unknown`. */
const Fact *input(const Call *call, int index);
const Fact *output(const Call *call, int index);
bool has_input(const Call *call, int index);

static inline const DType *input_dtype(const Call *call, int index) {
    return input(call, index)->type.dtype;
}

/* For two inputs that have to be of one type: that of `first`, or if it is not known, the next's.
 */
static inline const DType *shared_dtype(const Call *call, int first) {
    return input_dtype(call, first) ? input_dtype(call, first) : input_dtype(call, first + 1);
}

static inline int input_rank(const Call *call, int index) {
    return input(call, index)->type.rank;
}

void put(Call *call, int index, const DType *dtype, Sizes shape);
void put_fact(Call *call, int index, const Fact *fact);
void put_items(Call *call, const DType *dtype, const Sizes *shape, const Sizes *items);

/* These follow a reference to the caller's attribute. */
const Attribute *attribute(const Call *call, const char *name, AttributeKind kind);
int64_t int_attribute(const Call *call, const char *name, int64_t otherwise);
const char *text_attribute(const Call *call, const char *name, const char *otherwise);
const DType *dtype_attribute(const Call *call, const char *name, const DType *otherwise);

/* Lists that are an attribute in some opsets and an input in others; either may be NULL or NONE.
 * The length may be known when the elements are not. One that is not given is empty. */
Sizes list_argument(const Call *call, const char *name, int index);
bool has_argument(const Call *call, const char *name, int index);

/* The only element of an input. */
Size scalar_input(const Call *call, int index);

/* From 0, for an axis that may be negative; NONE if there is no such axis. */
int axis_in(int64_t axis, int rank);

/* The same for each of a list. False unless all are numbers, and differ. */
bool axes_in(const Sizes *list, int rank, int *axes);

/* Pushing onto an unknown list, or past the limit, leaves an unknown one. */
void sizes_push(Sizes *sizes, Size size);
void sizes_append(Sizes *sizes, const Sizes *more, int first, int end);
Sizes sizes_unknown(int64_t count);
/* With one more axis, or one fewer. `axis` may be negative; unknown if there is no such axis. */
Sizes sizes_with_axis(const Sizes *from, int64_t axis, Size size);
Sizes sizes_without_axis(const Sizes *from, int64_t axis);
Size sizes_product(Algebra *algebra, const Sizes *sizes, int first, int end);

/* The number of elements in a shape, or NONE unless it is a number that can be followed. */
int followed_count(const Sizes *shape);

/* The better known of two sizes that have to be equal. */
Size size_either(Size a, Size b);
Sizes broadcast(Algebra *algebra, const Sizes *a, const Sizes *b);

/* The element of `fact` that goes to row-major `position` when it is broadcast to `shape`. */
Size broadcast_item(const Fact *fact, const Sizes *shape, int position);

/* The bins that are left of the Fourier transform of a real signal. */
Size one_sided(Algebra *algebra, Size length);

/* Rules that several tables use. */
void rule_like_input(Call *call);

/* The size of each label of an Einsum, those of "..." first, and the result's shape. */
bool einsum_sizes(const Call *call, Sizes *labels, Sizes *result);

/* elementwise.c: the first input in another type. */
void put_cast(Call *call, const DType *to);

/* indexing.c */

typedef struct {
    Size first, count, step;
} Cut;

/* As Python slices. */
Cut cut_axis(Algebra *algebra, Size size, Size start, Size end, Size step);

/* The elements that one cut on each axis leaves, which then have `shape`. */
Sizes cut_items(const Fact *data, const Cut *cuts, const Sizes *shape);

/* walk.c */

/* Infers the values of a block whose inputs are assigned, and returns what it costs. */
Cost run_block(Inference *inference, int block, const Call *caller);

/* data_sizes.c */

/* For an axis of a result of which nothing is known: a named size, or else an anonymous one. */
Size size_from_data(Inference *inference, int value, int axis);

/* bindings.c */

/* Fills `Shapes.open`, once all costs are known. */
void note_open_sizes(Inference *inference);

/* control.c */
void call_function(Call *call);
