/* What the parts of the TFLite reader share. Slots are those of TensorFlow Lite's schema.fbs. */
#pragma once

#include "formats/format.h"
#include "formats/packed/affine.h"
#include "formats/tflite/flat.h"
#include "model/graph.h"

enum {
    MODEL_VERSION,
    MODEL_CODES,
    MODEL_SUBGRAPHS,
    MODEL_DESCRIPTION,
    MODEL_BUFFERS,
    MODEL_METADATA = 6,
    MODEL_SIGNATURES,
    MODEL_EXTERNAL_GROUPS,
    MODEL_EXTERNAL_BUFFERS,
};

enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPS, SUBGRAPH_NAME };

enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTIZATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SIGNATURE,
    TENSOR_HAS_RANK,
    TENSOR_EXTERNAL_BUFFER = 10,
};

enum {
    OP_CODE,
    OP_INPUTS,
    OP_OUTPUTS,
    OP_OPTIONS_TYPE,
    OP_OPTIONS,
    OP_CUSTOM_OPTIONS,
    OP_LATER_OPTIONS_TYPE = 11,
    OP_LATER_OPTIONS,
};

enum {
    QUANTIZATION_SCALES = 2,
    QUANTIZATION_ZEROS,
    QUANTIZATION_DETAILS_TYPE,
    QUANTIZATION_DETAILS,
    QUANTIZATION_AXIS,
};

enum { BLOCKS_SCALES, BLOCKS_ZEROS, BLOCKS_SIZE, BLOCKS_SHAPE };
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SUBGRAPH = 4 };
enum { PORT_NAME, PORT_TENSOR };

/* Where a tensor's values lie. They may reach past the end of `bytes`. */
typedef struct {
    Bytes *bytes; /* NULL if they cannot be had, for the reason in `absence` */
    const char *absence;
    int64_t at, size;
    int file;
} Extent;

/* A tensor of a subgraph that has values. */
typedef struct {
    FlatTable table;
    int subgraph;
    const char *name;
    Traits traits;
    Extent extent;
    int tensor; /* in the model; NONE until it is placed */
    int held;   /* the tensor that has what is stored: `tensor`, or the copy with its codes */
} Constant;

/* A subgraph whose block exists. One that several ops name has a block for each. */
typedef struct {
    int subgraph;
    int caller; /* the block that first named it, or NONE */
} Instance;

/* What the values of an earlier tensor are, to tell whether a later one has the same. */
typedef struct {
    FlatTable table;
    const Bytes *bytes; /* in a bundle, one file has several */
    int subgraph, tensor;
    int earlier; /* the owner before it with the same buffer, or NONE */
} Owner;

typedef struct {
    const char *type, *domain;
} OpCode;

typedef struct {
    Load *load;
    Model *model;
    Arena *arena;
    Arena scratch;
    Flat *flat; /* its error is that of the whole reading */
    FlatTable root;
    FlatList buffers, subgraphs;
    Bytes *weights; /* of a bundle: the section that external buffers lie in; or NULL */

    VEC(OpCode) codes;
    bool *was_read; /* by subgraph */
    VEC(Extent) groups;
    Map external_buffers; /* by id */
    VEC(Owner) owners;
    Map owners_by_place;
    int64_t compared; /* bytes of scales and zeros */
    FetchPool *pool;
    int cut_tensors;
    int64_t needed; /* bytes, for those */

    /* Of the graph that is being read. */
    ModelPart *part;
    int root_module;
    VEC(Instance) instances; /* by block */
    Map functions;           /* by subgraph, to its block */
    VEC(Constant) constants; /* a value's `tensor` is one of these, until the graph is finished */
    Map constants_by_index;  /* by subgraph and index there */
    Map unique_names;
    Text text;
} Reading;

typedef VEC(Attribute) Attributes;

/* tflite.c */

bool tflite_has_magic(const char *head);

/* Reads the model in `bytes`, which lie in the load's file, into `part`. */
bool tflite_read(Load *load, ModelPart *part, Bytes *bytes, Bytes *weights, Error *error);

PRINTF_LIKE(2) void tflite_problem(Reading *reading, const char *format, ...);

/* Ends the reading, with this error unless it has one. */
PRINTF_LIKE(2) void tflite_damaged(Reading *reading, const char *format, ...);

/* The entry of a pair of numbers, which starts as NONE. */
int *tflite_entry(Reading *reading, Map *map, int scope, int64_t number);

/* schema.c */

/* Fills `codes`. */
void tflite_read_codes(Reading *reading);

/* A type that is unknown here has its number in its name. */
const DType *tflite_dtype(Reading *reading, int64_t code);

/* buffers.c */

void tflite_read_external_buffers(Reading *reading);
Extent tflite_buffer(Reading *reading, int64_t index);

/* False for a tensor that has no values before the model runs. */
bool tflite_find_values(Reading *reading, FlatTable tensor, Extent *extent);

/* constants.c */

/* The constant for a subgraph's tensor, which is read when it is first asked for; or NONE. */
int tflite_constant(Reading *reading, int subgraph, int64_t index);

/* Adds a tensor to the model, as `label` in `module`. NONE past the limit. */
int tflite_add_tensor(Reading *reading, int module, const char *path, const char *label,
                      const Traits *traits, int file);

FlatTable tflite_tensor(Reading *reading, int subgraph, int64_t index);
const char *tflite_tensor_name(Reading *reading, FlatTable tensor, int64_t index);

const DType *tflite_tensor_dtype(Reading *reading, FlatTable tensor);
/* Its sizes, with -1 for those that are open where the file tells them. */
FlatList tflite_tensor_sizes(Flat *flat, FlatTable tensor);
/* A list of the file's as an array. */
Array tflite_list_array(Reading *reading, FlatList list, const DType *dtype);

/* sparse.c: gives `traits` the reader of the dense tensor, or fails if the indices do not fit. */
bool tflite_attach_sparse(Reading *reading, FlatTable sparsity, Extent values, Traits *traits,
                          Error *error);

/* quantized.c */

bool tflite_is_quantized(Reading *reading, FlatTable tensor);

/* False unless it is quantized with one scale for all its elements. */
bool tflite_single_scale(Reading *reading, FlatTable tensor, double *scale, int64_t *zero);

/* The constants that hold the scales and zeros of blocks; NONE for those that it lacks. */
void tflite_block_factors(Reading *reading, const Constant *constant, int *scales, int *zeros);

/* Makes a weight of a constant that is placed, if it is quantized. */
void tflite_dequantize(Reading *reading, int constant);

/* ties.c: ties a constant, once it is a weight, to an earlier one with the same values. */
void tflite_tie(Reading *reading, const Constant *constant);

/* options.c */

Attribute tflite_int_attribute(Reading *reading, const char *name, int64_t number);
Attribute tflite_real_attribute(Reading *reading, const char *name, double number, bool single);
Attribute tflite_text_attribute(Reading *reading, const char *name, const char *text);

/* Adds the op's options as attributes. Subgraphs that they name get their blocks. */
void tflite_read_options(Reading *reading, FlatTable table, Op *op, Attributes *attributes);

/* flexible.c: adds the entries of a FlexBuffer's map. False, with none added, if it is not one. */
bool tflite_read_flexible(Reading *reading, FlatList bytes, Attributes *attributes);

/* subgraphs.c */

/* Reads a subgraph, and all that it names, as the model's current graph. */
void tflite_read_graph(Reading *reading, int subgraph, FlatTable signature);

/* The block of a subgraph that an op of `caller` holds, or of one that it calls; or NONE. */
int tflite_add_subgraph(Reading *reading, int64_t subgraph, int caller);
int tflite_add_function(Reading *reading, int64_t subgraph, int caller);

/* sizes.c */
void tflite_name_sizes(Reading *reading, int subgraph, FlatTable signature);

/* placement.c: finds a module for each op, and a module, a name and a kind for each constant. */
void tflite_place(Reading *reading);

/* metadata.c */
void tflite_read_metadata(Reading *reading, Meta *group);
