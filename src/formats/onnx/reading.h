/* What the parts of the ONNX reader share. Field numbers are those of onnx.proto. */
#pragma once

#include "formats/format.h"
#include "formats/protobuf/wire.h"
#include "model/graph.h"

typedef VEC(Span) Spans;
typedef VEC(int64_t) Numbers;

/* A graph or a function whose block exists, and whose ops are still to be read. */
typedef struct {
    Span span;
    int block;
    bool is_function;
} Unread;

/* A file of external data. */
typedef struct {
    Bytes *bytes; /* NULL when it cannot be read, for the reason in `absence` */
    const char *absence;
    int file;
    bool reported_short;
} DataFile;

typedef struct {
    const char *text;
    size_t length;
} Word;

/* A level of the last node's scope, as in "/layer1/". */
typedef struct {
    size_t start; /* of its label in the scope */
    size_t end;   /* after its slash */
    int module;
} ScopeLevel;

typedef struct {
    Load *load;
    Model *model;
    Arena *arena;
    Wire *wire;
    Error *error;
    bool failed; /* past a limit, or interrupted, as `error` says */
    int root;    /* the module that the load's prefix names */
    Meta *metadata;
    int cut_tensors;
    bool may_be_quantized; /* some weight is neither of floats nor of sizes */

    VEC(Unread) unread;
    Map functions; /* "domain:name:overload" to block */
    VEC(DataFile) data_files;
    Map data_locations;
    Map unknown_fields;
    Map words;
    Word recent_words[64];

    /* Reused from node to node, and from weight to weight. */
    IntVec inputs;
    VEC(ValueName) outputs;
    Spans attributes;
    Spans properties;
    int next_weight; /* the value after the last weight that a node used */
    Text scratch;
    Text last_scope;
    VEC(ScopeLevel) last_levels;
    int64_t shape[LIMIT_RANK];
} Reading;

/* A TensorProto or a SparseTensorProto. */
typedef struct {
    Span name;
    Array array;
    int64_t bytes;
    int file;
    const char *note;
    bool lacks_reader; /* though its values lie whole in `file`, from `offset` on */
    int64_t offset;
} TensorProto;

/* The typed fields of a TensorProto. */
enum { FLOAT_DATA = 4, INT32_DATA, STRING_DATA, INT64_DATA, DOUBLE_DATA = 10, UINT64_DATA };

/* A Constant with more elements than these is a weight. The others are sizes, axes and factors. */
enum { MOST_PLAIN_INTEGERS = 64, MOST_PLAIN_NUMBERS = 8 };

/* Op.module, until onnx_place, of a node that records no scope. */
enum { UNSCOPED = NONE };

/* fields.c */

/* A string in the model's arena. Words, which repeat, are kept once. */
const char *onnx_string(Reading *reading, Span span);
ValueName onnx_value_name(Reading *reading, int block, Span span);
const char *onnx_word(Reading *reading, Span span);
const char *onnx_keep_word(Reading *reading, const char *text, size_t length);

/* The two strings of a StringStringEntryProto. */
void onnx_read_entry(Reading *reading, Span entry, Span *key, Span *value);

/* Lists a field in the metadata as unknown, unless its number is among the bits of `ignored`. */
void onnx_skip(Reading *reading, const char *message, const Field *field, uint32_t ignored);

PRINTF_LIKE(2) void onnx_problem(Reading *reading, const char *format, ...);

/* types.c */

/* NULL for UNDEFINED. */
const DType *onnx_dtype(Reading *reading, int64_t code);
ValueType onnx_read_type(Reading *reading, Span span);

/* tensor.c. A tensor that is damaged has an `absence`, and has been reported: as a part of the
 * node `owner`, unless that is NULL. */

TensorProto onnx_read_tensor(Reading *reading, Field message, const char *owner);

/* The same for a tensor that goes straight to onnx_add_weight. Its shape is valid until the next is
 * read, and it may lack its reader. */
TensorProto onnx_read_weight(Reading *reading, Field message, const char *owner);

/* Hints the files of external data that the initializers in this part of a graph name. */
void onnx_expect_data_files(Reading *reading, Span graph);

/* Lists the tensor in the model as what holds `value`, under the value's name. */
void onnx_add_weight(Reading *reading, const TensorProto *proto, int value);

/* typed.c: the values in field `number` of a TensorProto, as raw_data would hold them. They are
 * decoded when they are first read. */
Bytes *onnx_typed_bytes(Reading *reading, Span tensor, uint32_t number, const Array *array);

/* `bytes` followed by zeros, up to `size`. */
Bytes *onnx_padded_bytes(Reading *reading, Bytes *bytes, int64_t size);

/* sparse.c */
TensorProto onnx_read_sparse(Reading *reading, Field message, const char *owner);

/* attribute.c. `proto` gets the last tensor of the attribute, if it has any. */
Attribute onnx_read_attribute(Reading *reading, Span span, int block, const char *owner,
                              TensorProto *proto);

/* blocks.c */

/* Each makes a block, to be filled by onnx_read_blocks. NONE past the nesting limit. */
int onnx_add_graph(Reading *reading, Span span, int parent);
void onnx_add_function(Reading *reading, Span span);
void onnx_read_blocks(Reading *reading);

/* The block that defines an op's type, or NONE. */
int onnx_find_function(Reading *reading, const Op *op, const char *overload);

/* The version of an OperatorSetIdProto. `*domain` is NULL for ONNX's own. */
int64_t onnx_read_opset(Reading *reading, Span span, const char **domain);
const char *onnx_domain(Reading *reading, Span span);

/* node.c */
void onnx_read_node(Reading *reading, Span span, int block);

/* scopes.c: sets the op's module and place from its name and `reading->properties`. */
void onnx_read_scope(Reading *reading, Op *op);

/* placement.c: finds a module for each weight, and for each op that records none. On the way it
 * decodes quantized weights, and gives aliases. */
void onnx_place(Reading *reading);
