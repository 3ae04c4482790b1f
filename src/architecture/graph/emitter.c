#include "architecture/graph/emitter.h"

static Arena *arena_of(Emitter *out) {
    return &out->twin->arena;
}

static Value *value_at(Emitter *out, int value) {
    return &out->twin->graph->values.items[value];
}

void emitter_init(Emitter *out, Model *twin, Error *error) {
    *out = (Emitter){.twin = twin,
                     .dtype = DTYPE(F32),
                     .module = ROOT_MODULE,
                     .scope = "",
                     .weights = mem_array(int, model_tensor_count(twin)),
                     .error = error};
    graph_add_block(twin, NONE, "main", error);
    twin->graph->blocks.items[MAIN_BLOCK].opset = EMITTED_OPSET;
}

bool emitter_finish(Emitter *out) {
    Block *block = &out->twin->graph->blocks.items[MAIN_BLOCK];
    if (!out->refused) {
        block->inputs = (Indices){arena_copy_vec(arena_of(out), &out->inputs), out->inputs.count};
        block->outputs =
            (Indices){arena_copy_vec(arena_of(out), &out->outputs), out->outputs.count};
        graph_finish(out->twin, out->twin->graph);
    }
    vec_free(&out->inputs);
    vec_free(&out->outputs);
    text_free(&out->name);
    free(out->weights);
    return !out->refused;
}

int emit_refusal(Emitter *out, const char *format, ...) {
    if (out->refused)
        return NONE;
    out->refused = true;
    va_list arguments;
    va_start(arguments, format);
    error_vset(out->error, format, arguments);
    va_end(arguments);
    return NONE;
}

int emit_enter(Emitter *out, int module) {
    int outer = out->module;
    if (module != NONE)
        out->module = module;
    return outer;
}

/* Defines the name in `out->name`, or the first after it with a number that is free. */
static int define(Emitter *out, ValueRole role) {
    Text *name = &out->name;
    size_t stem = name->length;
    for (int number = 2;
         graph_find_own_value(out->twin->graph, MAIN_BLOCK, name->data, name->length) != NONE;
         number++) {
        text_truncate(name, stem);
        text_addf(name, "_%d", number);
    }
    return graph_define(out->twin, MAIN_BLOCK,
                        arena_substring(arena_of(out), name->data, name->length), role);
}

static int define_in(Emitter *out, const char *scope, const char *name, ValueRole role) {
    text_clear(&out->name);
    text_add(&out->name, scope);
    text_add(&out->name, name);
    return define(out, role);
}

int emit_input(Emitter *out, const char *name, const DType *dtype, const Dim *dims, int rank) {
    int value = define_in(out, "", name, VALUE_INPUT);
    value_at(out, value)->type = (ValueType){
        .dtype = dtype, .dims = arena_copy(arena_of(out), dims, rank, sizeof *dims), .rank = rank};
    vec_push(&out->inputs, value);
    return value;
}

/* Its old name stays in the index, and no longer finds it. */
void emit_output(Emitter *out, int value, const char *name) {
    if (out->refused)
        return;
    Graph *graph = out->twin->graph;
    Value *own = value_at(out, value);
    for (int i = 0; i < graph->ops.count; i++)
        if (graph->ops.items[i].name == own->name)
            graph->ops.items[i].name = name;
    ValueName hashed = graph_prepare_name(graph, MAIN_BLOCK, name, strlen(name));
    own->name = name;
    own->name_length = (uint32_t)hashed.length;
    hash_index_add(&graph->values_by_name, hashed.hash, value);
    vec_push(&out->outputs, value);
}

int emit_weight(Emitter *out, int tensor) {
    if (tensor == NONE)
        return NONE;
    if (!out->weights[tensor]) {
        text_clear(&out->name);
        tensor_add_path(&out->name, model_tensor(out->twin, tensor));
        int value = define(out, VALUE_WEIGHT);
        value_at(out, value)->tensor = tensor;
        out->weights[tensor] = value + 1;
    }
    return out->weights[tensor] - 1;
}

int emit_as_activation(Emitter *out, int value) {
    if (value != NONE)
        value_at(out, value)->type.dtype = out->dtype;
    return value;
}

void emit_several(Emitter *out, const char *type, const char *const *names, Operands operands,
                  int *results) {
    int count = 0;
    do
        results[count++] = NONE;
    while (names[count]);
    Op *op = out->refused ? NULL : graph_add_op(out->twin, MAIN_BLOCK, type, out->error);
    if (!op) {
        out->refused = true;
        return;
    }
    while (operands.count && operands.items[operands.count - 1] == NONE)
        operands.count--;
    for (int i = 0; i < count; i++)
        results[i] = define_in(out, out->scope, names[i], VALUE_RESULT);
    op->name = value_at(out, results[0])->name;
    op->module = out->module;
    op->outputs = (Indices){arena_copy(arena_of(out), results, count, sizeof(int)), count};
    if (operands.count)
        op->inputs = (Indices){
            arena_copy(arena_of(out), operands.items, operands.count, sizeof(int)), operands.count};
}

int emit(Emitter *out, const char *type, const char *name, Operands operands) {
    int result;
    emit_several(out, type, (const char *[]){name, NULL}, operands, &result);
    return result;
}

void with_domain(Emitter *out, const char *domain) {
    if (!out->refused)
        vec_last(&out->twin->graph->ops)->domain = domain;
}

static void with(Emitter *out, Attribute attribute) {
    if (out->refused)
        return;
    Op *op = vec_last(&out->twin->graph->ops);
    Attribute *all = arena_array(arena_of(out), Attribute, op->attribute_count + 1);
    for (int i = 0; i < op->attribute_count; i++)
        all[i] = op->attributes[i];
    all[op->attribute_count++] = attribute;
    op->attributes = all;
}

static void with_integers(Emitter *out, const char *name, Ints numbers, bool is_list) {
    const int64_t *ints = arena_copy(arena_of(out), numbers.items, numbers.count, sizeof *ints);
    with(out, (Attribute){name, ATTRIBUTE_INT, is_list, .count = numbers.count, .ints = ints});
}

void with_int(Emitter *out, const char *name, int64_t number) {
    with_integers(out, name, INTS(number), false);
}

void with_ints(Emitter *out, const char *name, Ints numbers) {
    with_integers(out, name, numbers, true);
}

/* ONNX keeps them as floats. */
static void with_reals(Emitter *out, const char *name, const double *numbers, int count,
                       bool is_list) {
    double *reals = arena_array(arena_of(out), double, count);
    for (int i = 0; i < count; i++)
        reals[i] = (float)numbers[i];
    with(out, (Attribute){name, ATTRIBUTE_REAL, is_list, true, count, .reals = reals});
}

void with_real(Emitter *out, const char *name, double number) {
    with_reals(out, name, &number, 1, false);
}

void with_text(Emitter *out, const char *name, const char *text) {
    const char **texts = arena_copy(arena_of(out), (const void *)&text, 1, sizeof text);
    with(out, (Attribute){name, ATTRIBUTE_TEXT, .count = 1, .texts = texts});
}

void with_texts(Emitter *out, const char *name, const char *const *texts, int count) {
    const char **copy = arena_copy(arena_of(out), (const void *)texts, count, sizeof *texts);
    with(out, (Attribute){name, ATTRIBUTE_TEXT, true, .count = count, .texts = copy});
}

int emit_int(Emitter *out, const char *name, int64_t number) {
    int value = emit(out, "Constant", name, (Operands){0});
    with_int(out, "value_int", number);
    return value;
}

int emit_ints(Emitter *out, const char *name, Ints numbers) {
    int value = emit(out, "Constant", name, (Operands){0});
    with_ints(out, "value_ints", numbers);
    return value;
}

int emit_f32(Emitter *out, const char *name, double number) {
    int value = emit(out, "Constant", name, (Operands){0});
    with_real(out, "value_float", number);
    return value;
}

int emit_f32s(Emitter *out, const char *name, const double *numbers, int count) {
    int value = emit(out, "Constant", name, (Operands){0});
    with_reals(out, "value_floats", numbers, count, true);
    return value;
}

int emit_number(Emitter *out, const char *name, double number) {
    return emit_from_f32(out, name, emit_f32(out, name, number));
}

int emit_cast(Emitter *out, const char *name, int value, const DType *dtype) {
    static const int onnx_codes[DTYPE_COUNT] = {
        [DTYPE_F32] = 1,  [DTYPE_I64] = 7,  [DTYPE_BOOL] = 9,
        [DTYPE_F16] = 10, [DTYPE_F64] = 11, [DTYPE_BF16] = 16};
    int result = emit(out, "Cast", name, OF(value));
    with_int(out, "to", onnx_codes[dtype - plain_dtypes]);
    return result;
}

int emit_from_f32(Emitter *out, const char *name, int value) {
    return out->dtype == DTYPE(F32) ? value : emit_cast(out, name, value, out->dtype);
}

int emit_scaled(Emitter *out, const char *name, int value, double factor) {
    if (factor == 1)
        return value;
    return emit(out, "Mul", name, OF(value, emit_number(out, "factor", factor)));
}

int emit_reshape(Emitter *out, const char *name, int value, Ints shape) {
    return emit(out, "Reshape", name, OF(value, emit_ints(out, "shape", shape)));
}

int emit_unsqueeze(Emitter *out, const char *name, int value, Ints axes) {
    return emit(out, "Unsqueeze", name, OF(value, emit_ints(out, "axes", axes)));
}

int emit_transpose(Emitter *out, const char *name, int value, Ints order) {
    int result = emit(out, "Transpose", name, OF(value));
    with_ints(out, "perm", order);
    return result;
}

int emit_concat(Emitter *out, const char *name, Operands parts, int axis) {
    int result = emit(out, "Concat", name, parts);
    with_int(out, "axis", axis);
    return result;
}

void emit_split(Emitter *out, const char *const *names, int value, Ints sizes, int *parts) {
    emit_several(out, "Split", names, OF(value, emit_ints(out, "sizes", sizes)), parts);
    with_int(out, "axis", -1);
}

int emit_pick(Emitter *out, const char *name, int value, int axis, int64_t index) {
    int result = emit(out, "Gather", name, OF(value, emit_int(out, "index", index)));
    with_int(out, "axis", axis);
    return result;
}

int emit_size(Emitter *out, const char *name, int value, int axis) {
    return emit_pick(out, name, emit(out, "Shape", "shape", OF(value)), 0, axis);
}
