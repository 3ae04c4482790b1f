/* The computation graph. Ops, values and blocks of all nesting levels lie in three flat lists and
 * refer to each other by index. Graphs can be 100,000 ops deep: walk them with loops. */
#pragma once

#include "model/model.h"

/* A size: a number, or else a name or expression such as "batch", or else unknown. */
typedef struct {
    int64_t size; /* NONE unless it is a number */
    const char *name;
} Dim;

typedef struct {
    const DType *dtype; /* NULL when not known */
    const Dim *dims;
    int rank;              /* NONE when not known */
    const char *container; /* "sequence", "optional", "map", ...; NULL for a plain tensor */
} ValueType;

typedef enum {
    VALUE_DANGLING, /* used, but nothing defines it */
    VALUE_INPUT,    /* of its block */
    VALUE_WEIGHT,   /* a tensor of the model */
    VALUE_DETACHED, /* a constant, or made before the graph was recorded */
    VALUE_RESULT,   /* of an op */
} ValueRole;

typedef struct {
    const char *name;
    ValueType type;       /* as recorded */
    const char *device;   /* NULL when not recorded */
    const int *consumers; /* ops, each once, in execution order; set by graph_finish */
    int consumer_count;
    int producer; /* an op, or NONE */
    int tensor;   /* the model's tensor that holds it, or NONE */
    int block;
    uint32_t name_length;
    ValueRole role : 8;
    bool is_output; /* of its block; set by graph_finish */
    bool is_hidden; /* by a later value of the same name and block */
} Value;

typedef enum {
    ATTRIBUTE_INT,
    ATTRIBUTE_REAL,
    ATTRIBUTE_TEXT,
    ATTRIBUTE_TENSOR,    /* an Array, which need not be a tensor of the model */
    ATTRIBUTE_BLOCK,     /* a subgraph */
    ATTRIBUTE_REFERENCE, /* in a function: texts[0] names the caller's attribute */
} AttributeKind;

typedef struct {
    const char *name;
    AttributeKind kind : 8;
    bool is_list;
    bool single; /* its reals were stored as floats */
    int count;   /* 1 unless it is a list */
    union {
        const int64_t *ints;
        const double *reals;
        const char *const *texts;
        const Array *tensors;
        const int *blocks;
    };
} Attribute;

typedef struct {
    int *items;
    int count;
} Indices;

typedef struct {
    const char *name; /* may be "" */
    const char *type;
    const char *domain;      /* of the type: NULL for ONNX's own, "aten" for PyTorch's, ... */
    const char *device;      /* NULL when not recorded */
    const char *place;       /* the source line, or NULL */
    Indices inputs, outputs; /* values; NONE for one that is left out */
    Indices captures;        /* outer values that its subgraphs use; set by graph_finish */
    const Attribute *attributes;
    int attribute_count;
    int module, block;
    int function; /* the block that defines its type, or NONE */
    int step;     /* its place in its block; set by graph_finish */
    bool backward;
    bool recomputed;      /* a forward op that a checkpoint runs again, in the backward pass */
    uint16_t micro_batch; /* from 2, in a pass that repeats the step's first; else 0 */
} Op;

/* The main graph, a subgraph or the body of a function. */
typedef struct {
    const char *name;
    int parent; /* the block whose names it can see, or NONE */
    int owner;  /* the op that holds it, if it is a subgraph; set by graph_finish */
    Indices inputs, outputs;
    Indices ops;                 /* in execution order; set by graph_finish */
    int64_t opset;               /* of ONNX's own ops here, or 0 */
    const Attribute *attributes; /* a function's defaults */
    int attribute_count;
} Block;

typedef enum {
    ORIGIN_FILE,         /* the source holds it */
    ORIGIN_ARCHITECTURE, /* built from the config and the tensors */
    ORIGIN_RECORDED,     /* the ops that PyTorch ran */
} GraphOrigin;

extern const char *const graph_origin_names[]; /* in JSON; ends with NULL */

typedef struct Graph {
    GraphOrigin origin;
    const char
        *provenance;       /* a phrase for the user: "built from the llama architecture"; or NULL */
    const ModelPart *part; /* that it is of, if it was made after the model was sealed */
    VEC(Op) ops;
    VEC(Value) values;
    VEC(Block) blocks;
    HashIndex values_by_name;
} Graph;

enum { MAIN_BLOCK = 0 };

/* Building. Names are not copied: they, and all lists, belong in the model's arena.
 * Define the values of a block before those of its subgraphs are looked up. */

/* Makes `model->graph` a new one, which the calls below add to. */
void graph_begin(Model *model);

/* Gives that graph to `part`, or drops it if `part` is NULL or has one. `model->graph` is then the
 * first part's again. */
void graph_end(Model *model, ModelPart *part);

/* Says that about this many more ops will come, each with a result. Fails past the limit. */
bool graph_expect(Graph *graph, int64_t ops, Error *error);

/* The first block is the main one. NONE past the nesting limit. */
int graph_add_block(Model *model, int parent, const char *name, Error *error);

/* A new op in the root module. Valid until the next is added. Fails past the limit. */
Op *graph_add_op(Model *model, int block, const char *type, Error *error);

/* Defines `name` in `block`. If it is defined there already, that is a problem of the model, and
 * later uses get the new value. The producer of a result is set by graph_finish. */
int graph_define(Model *model, int block, const char *name, ValueRole role);

/* The same in two steps. Work that is done between them hides the wait for the index of names. */
typedef struct {
    const char *text;
    size_t length;
    uint64_t hash;
    int block;
} ValueName;

ValueName graph_prepare_name(const Graph *graph, int block, const char *text, size_t length);
int graph_define_prepared(Model *model, const ValueName *name, ValueRole role);

/* The value that `name` means in `block`. A name that is not defined yet becomes a dangling value
 * of the block, which a later graph_define there takes over. */
int graph_use(Model *model, int block, const char *name);

/* Called by model_finish. Links values to ops, puts each block in execution order, and reports
 * cycles and dangling inputs as problems. */
void graph_finish(Model *model, Graph *graph);

/* Asking. */

/* The value that `name` means in `block`, or NONE. */
int graph_find_value(const Graph *graph, int block, const char *name, size_t length);

/* The same without the names of the blocks around it. */
int graph_find_own_value(const Graph *graph, int block, const char *name, size_t length);

/* Whether this is the value that graph_find_own_value would find. */
static inline bool value_has_name(const Value *value, int block, const char *name, size_t length) {
    return value->name_length == length && value->block == block && !value->is_hidden &&
           memcmp(value->name, name, length) == 0;
}

const Attribute *op_attribute(const Op *op, const char *name);

/* What an op waits for: its inputs, then its captures. Some may be NONE. */
static inline int op_need_count(const Op *op) {
    return op->inputs.count + op->captures.count;
}

static inline int op_need(const Op *op, int i) {
    return i < op->inputs.count ? op->inputs.items[i] : op->captures.items[i - op->inputs.count];
}

/* Its name, or its first output's if it has none. */
const char *op_title(const Graph *graph, const Op *op);

/* Its type without what PyTorch adds: "aten.add_.Tensor" is "add". It ends after `*length`. */
const char *op_plain_type(const Op *op, size_t *length);

/* The op's subgraphs, over all its attributes: the one at `index`, or NONE past the last. */
int op_subgraph(const Op *op, int index, const char **attribute_name);

/* The type of a stored array, with its sizes in `arena`. */
ValueType value_type_of(Arena *arena, const Array *array);

/* Appends "f32 [batch, 384]" or "sequence of f32 [?]". What is not known is a question mark. */
void value_type_add_text(Text *text, const ValueType *type);

/* Only the sizes, between the two `brackets`. */
void value_type_add_dims(Text *text, const ValueType *type, const char *brackets);
