/* A subgraph's tensors become values, and its operators ops. */
#include "formats/tflite/reading.h"

/* A block that is being filled. */
typedef struct {
    Reading *reading;
    Flat *flat;
    Graph *graph;
    int block, subgraph;
    FlatList tensors;
    int *values; /* by tensor: 1 + its latest value, or 0 */
} Filling;

static int add_block(Reading *reading, int64_t subgraph, int parent, int caller) {
    Flat *flat = reading->flat;
    if (subgraph < 0 || subgraph >= reading->subgraphs.count)
        tflite_damaged(reading, "an op names subgraph %lld, but it has %lld", (long long)subgraph,
                       (long long)reading->subgraphs.count);
    int depth = 0;
    for (int at = caller; at != NONE; at = reading->instances.items[at].caller)
        if (reading->instances.items[at].subgraph == subgraph || ++depth == LIMIT_NESTING) {
            tflite_problem(reading, "subgraph %lld runs itself, or nests over %d levels deep",
                           (long long)subgraph, LIMIT_NESTING);
            return NONE;
        }
    if (flat->failed)
        return NONE;
    FlatTable table = flat_table_at(flat, reading->subgraphs, subgraph);
    const char *name = flat_string(flat, table, SUBGRAPH_NAME, reading->arena);
    int block = graph_add_block(reading->model, parent, name, &flat->error);
    if (block == NONE) {
        flat->failed = true;
        return NONE;
    }
    reading->was_read[subgraph] = true;
    vec_push(&reading->instances, {(int)subgraph, caller});
    return block;
}

int tflite_add_subgraph(Reading *reading, int64_t subgraph, int caller) {
    return add_block(reading, subgraph, caller, caller);
}

int tflite_add_function(Reading *reading, int64_t subgraph, int caller) {
    int *block = tflite_entry(reading, &reading->functions, 0, subgraph);
    if (*block == NONE)
        *block = add_block(reading, subgraph, NONE, caller);
    return *block;
}

/* An empty shape is a scalar's only where the file says so; inference may know more. */
static ValueType read_type(const Filling *filling, FlatTable tensor, ValueRole role) {
    Flat *flat = filling->flat;
    FlatList shape = tflite_tensor_sizes(flat, tensor);
    bool is_given = role == VALUE_INPUT && filling->block == MAIN_BLOCK;
    bool has_rank = shape.count || is_given || flat_int(flat, tensor, TENSOR_HAS_RANK, 1, 0);
    ValueType type = {tflite_tensor_dtype(filling->reading, tensor), .rank = NONE};
    if (!has_rank || shape.count > LIMIT_RANK)
        return type;
    Dim *dims = arena_array(filling->reading->arena, Dim, shape.count);
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t size = flat_int_at(flat, shape, axis, 4);
        dims[axis].size = MAX(size, NONE);
    }
    type.dims = dims;
    type.rank = (int)shape.count;
    return type;
}

/* Nothing makes a file's names differ, but a graph's values are known by theirs. */
static const char *unique_name(const Filling *filling, const char *name) {
    Reading *reading = filling->reading;
    const char *unique = name;
    while (graph_find_own_value(filling->graph, filling->block, unique, strlen(unique)) != NONE) {
        int *count = map_entry(&reading->unique_names, filling->block, name, strlen(name));
        *count = MAX(*count, 1) + 1;
        unique = arena_printf(reading->arena, "%s#%d", name, *count);
    }
    return unique;
}

static int define(const Filling *filling, int64_t index, ValueRole role) {
    Reading *reading = filling->reading;
    FlatTable tensor = flat_table_at(filling->flat, filling->tensors, index);
    const char *name = unique_name(filling, tflite_tensor_name(reading, tensor, index));
    int value = graph_define(reading->model, filling->block, name, role);
    filling->graph->values.items[value].type = read_type(filling, tensor, role);
    filling->values[index] = 1 + value;
    return value;
}

/* A state, as an LSTM has, and a constant without elements have no buffer either. */
static bool needs_no_values(const Filling *filling, int64_t index) {
    FlatTable tensor = flat_table_at(filling->flat, filling->tensors, index);
    FlatList shape = flat_list(filling->flat, tensor, TENSOR_SHAPE, 4);
    bool is_empty = false;
    for (int64_t axis = 0; axis < shape.count; axis++)
        is_empty |= !flat_int_at(filling->flat, shape, axis, 4);
    return is_empty || flat_int(filling->flat, tensor, TENSOR_IS_VARIABLE, 1, 0);
}

static int use(const Filling *filling, int64_t index) {
    if (filling->values[index])
        return filling->values[index] - 1;
    int constant = tflite_constant(filling->reading, filling->subgraph, index);
    if (constant == NONE)
        return define(filling, index,
                      needs_no_values(filling, index) ? VALUE_DETACHED : VALUE_DANGLING);
    int value = define(filling, index, VALUE_WEIGHT);
    filling->graph->values.items[value].tensor = constant;
    return value;
}

/* `role` is what they become; VALUE_DANGLING for those that are only used. */
static Indices read_values(const Filling *filling, FlatTable table, int slot, ValueRole role) {
    FlatList listed = flat_list(filling->flat, table, slot, 4);
    Indices values = {arena_array(filling->reading->arena, int, listed.count), (int)listed.count};
    for (int i = 0; i < values.count; i++) {
        int64_t index = flat_int_at(filling->flat, listed, i, 4);
        if (index < NONE || index >= filling->tensors.count)
            tflite_damaged(filling->reading, "subgraph %d names tensor %lld, but has %lld",
                           filling->subgraph, (long long)index, (long long)filling->tensors.count);
        if (index == NONE || filling->flat->failed)
            values.items[i] = NONE;
        else if (role == VALUE_DANGLING)
            values.items[i] = use(filling, index);
        else
            values.items[i] = define(filling, index, role);
    }
    return values;
}

/* How an op's first result is quantized. */
static void add_result_scale(const Filling *filling, FlatTable op, Attributes *attributes) {
    Flat *flat = filling->flat;
    FlatList outputs = flat_list(flat, op, OP_OUTPUTS, 0);
    FlatTable tensor = flat_table_at(flat, filling->tensors, flat_int_at(flat, outputs, 0, 4));
    double scale;
    int64_t zero;
    if (!outputs.count || !tflite_single_scale(filling->reading, tensor, &scale, &zero))
        return;
    vec_push(attributes, tflite_real_attribute(filling->reading, "output_scale", scale, true));
    vec_push(attributes, tflite_int_attribute(filling->reading, "output_zero_point", zero));
}

static void read_op(const Filling *filling, FlatTable table, Attributes *attributes) {
    Reading *reading = filling->reading;
    Flat *flat = filling->flat;
    uint64_t code = flat_unsigned(flat, table, OP_CODE, 4);
    if (code >= (uint64_t)reading->codes.count)
        tflite_damaged(reading, "an op has code number %llu, but it lists %d",
                       (unsigned long long)code, reading->codes.count);
    if (flat->failed)
        return;
    Op *op =
        graph_add_op(reading->model, filling->block, reading->codes.items[code].type, &flat->error);
    if (!op) {
        flat->failed = true;
        return;
    }
    op->domain = reading->codes.items[code].domain;
    op->inputs = read_values(filling, table, OP_INPUTS, VALUE_DANGLING);
    op->outputs = read_values(filling, table, OP_OUTPUTS, VALUE_RESULT);
    attributes->count = 0;
    tflite_read_options(reading, table, op, attributes);
    add_result_scale(filling, table, attributes);
    op->attributes = arena_copy_vec(reading->arena, attributes);
    op->attribute_count = attributes->count;
}

/* Between a file's tables lie its scales, and often its weights: each level of tables is a round
 * trip, but no more than one. */
static void expect_tables(Flat *flat, FlatList tensors, FlatList ops) {
    static const int paths[][3] = {
        {FLAT_END},
        {TENSOR_NAME, FLAT_END},
        {TENSOR_SHAPE, FLAT_END},
        {TENSOR_QUANTIZATION, FLAT_END},
        {TENSOR_QUANTIZATION, QUANTIZATION_SCALES, FLAT_END},
        {TENSOR_QUANTIZATION, QUANTIZATION_ZEROS, FLAT_END},
    };
    flat_expect(flat, ops, paths[0]);
    for (int i = 0; i < COUNT_OF(paths); i++)
        flat_expect(flat, tensors, paths[i]);
}

static void fill_block(Reading *reading, int block) {
    Flat *flat = reading->flat;
    Filling filling = {reading, flat, reading->model->graph, block,
                       .subgraph = reading->instances.items[block].subgraph};
    FlatTable table = flat_table_at(flat, reading->subgraphs, filling.subgraph);
    FlatList ops = flat_list(flat, table, SUBGRAPH_OPS, FLAT_OFFSET);
    filling.tensors = flat_list(flat, table, SUBGRAPH_TENSORS, FLAT_OFFSET);
    filling.values = mem_array(int, filling.tensors.count);
    expect_tables(flat, filling.tensors, ops);
    Indices inputs = read_values(&filling, table, SUBGRAPH_INPUTS, VALUE_INPUT);
    Attributes attributes = {0};
    for (int64_t i = 0; i < ops.count && !flat->failed; i++)
        read_op(&filling, flat_table_at(flat, ops, i), &attributes);
    Indices outputs = read_values(&filling, table, SUBGRAPH_OUTPUTS, VALUE_DANGLING);
    filling.graph->blocks.items[block].inputs = inputs;
    filling.graph->blocks.items[block].outputs = outputs;
    for (int64_t i = 0; i < filling.tensors.count && !flat->failed; i++)
        if (!filling.values[i])
            tflite_constant(reading, filling.subgraph, i);
    vec_free(&attributes);
    free(filling.values);
}

void tflite_read_graph(Reading *reading, int subgraph, FlatTable signature) {
    add_block(reading, subgraph, NONE, NONE);
    for (int block = 0; block < reading->instances.count && !reading->flat->failed; block++)
        fill_block(reading, block);
    if (!reading->flat->failed)
        tflite_name_sizes(reading, subgraph, signature);
}
