#include "analysis/fit/course.h"

#include "analysis/graph/views.h"
#include "architecture/graph/build.h"

static const char *const batch_names[] = {"batch", "batch_size", "N", NULL};
static const char *const token_names[] = {"sequence",
                                          "target",
                                          "sequence_length",
                                          "seq",
                                          "seq_len",
                                          "seq_length",
                                          "length",
                                          "tokens",
                                          "encoder_sequence_length",
                                          "decoder_sequence_length",
                                          NULL};

/* What a pair calls its encoder's length, and its decoder's. */
static const char *const source_names[] = {"sequence", "encoder_sequence_length", NULL};
static const char *const target_names[] = {"target", "decoder_sequence_length", NULL};

static bool is_source(const Messages *names, const char *name) {
    int pair = text_index(name, source_names);
    for (int i = 0; pair != NONE && i < names->count; i++)
        if (text_equal(names->items[i], target_names[pair]))
            return true;
    return false;
}

static int64_t given_source(const Messages *names, const Bindings *given) {
    int64_t tokens = 0;
    for (int i = 0; given && i < given->count; i++)
        if (is_source(names, binding_name(&given->items[i])))
            tokens = given->items[i].size;
    return tokens;
}

static void bind_sizes(const Messages *names, int64_t batch, int64_t context, int64_t source,
                       Bindings *bindings) {
    for (int i = 0; i < names->count; i++) {
        int64_t tokens = source && is_source(names, names->items[i]) ? source : context;
        if (text_index(names->items[i], batch_names) != NONE)
            vec_push(bindings, {.name = names->items[i], .size = batch});
        if (text_index(names->items[i], token_names) != NONE && tokens)
            vec_push(bindings, {.name = names->items[i], .size = tokens});
    }
}

void fit_bind_sizes(const Model *model, const Workload *work, Bindings *bindings) {
    Messages names = {0};
    shapes_size_names(model, NULL, &names);
    bind_sizes(&names, workload_batch(work), work->context, given_source(&names, bindings),
               bindings);
    vec_free(&names);
}

static void take_size(int64_t *size, const Bindings *bindings, const char *const *names,
                      int64_t most) {
    for (int i = bindings->count - 1; i >= 0 && !*size; i--)
        if (text_index(binding_name(&bindings->items[i]), names) != NONE)
            *size = CLAMP(bindings->items[i].size, 0, most);
}

void fit_take_sizes(Workload *work, const Bindings *bindings) {
    take_size(&work->batch, bindings, batch_names, MOST_BATCH);
    take_size(&work->context, bindings, target_names, MOST_CONTEXT);
    take_size(&work->context, bindings, token_names, MOST_CONTEXT);
}

const Binding *course_overruled(const Course *course, const Workload *work, const Bindings *given) {
    for (int i = 0; given && i < given->count; i++) {
        const Binding *binding = &given->items[i];
        const char *name = binding_name(binding);
        bool is_context =
            text_index(name, token_names) != NONE && !is_source(&course->size_names, name);
        bool is_batch = text_index(name, batch_names) != NONE;
        if ((is_context && binding->size != work->context) ||
            (is_batch && binding->size != work->batch))
            return binding;
    }
    return NULL;
}

typedef struct {
    const Fit *fit;
    Course *course;
    const Shapes *shapes;
    int *data;    /* by value: 1 + its datum, or 0 */
    int *weights; /* by value: 1 + the tensor that it is, or is a view of; or 0 */
    Map symbols;
    int site; /* of the last op */
} Builder;

static void add_size(Builder *builder, Datum *datum, Dim dim) {
    Course *course = builder->course;
    datum->last_size = MAX(dim.size, 1);
    if (dim.size >= 0) {
        datum->fixed = capped_mul(datum->fixed, dim.size);
    } else if (dim.name && datum->symbol_count < MOST_SYMBOLS) {
        int *symbol = map_at(&builder->symbols, dim.name);
        if (*symbol == NONE) {
            *symbol = course->symbols.count;
            vec_push(&course->symbols, dim.name);
        }
        datum->symbols[datum->symbol_count++] = *symbol;
    } else {
        course->has_unsized = true;
    }
}

static void add_datum(Builder *builder, int value, int viewed, int layer) {
    Course *course = builder->course;
    const ValueType *type = shapes_type(builder->shapes, course->graph, value);
    Datum datum = {.fixed = 1,
                   .last_size = 1,
                   .dtype = type->dtype,
                   .is_floating = !type->dtype || repr_is_floating(type->dtype->repr),
                   .is_output = course->graph->values.items[value].is_output,
                   .storage =
                       viewed == NONE ? course->data.count : course->data.items[viewed].storage,
                   .last_step = course->steps.count,
                   .layer = layer};
    course->has_unsized |= type->rank == NONE;
    for (int axis = 0; axis < type->rank; axis++)
        add_size(builder, &datum, type->dims[axis]);
    vec_push(&course->data, datum);
    builder->data[value] = course->data.count;
    if (datum.is_output)
        course->data.items[datum.storage].last_step = INT32_MAX;
}

static int weight_of(const Builder *builder, int value) {
    int tensor = builder->course->graph->values.items[value].tensor;
    return tensor == NONE ? builder->weights[value] - 1 : tensor;
}

static void add_weight(Builder *builder, Step *step, int tensor) {
    const Fit *fit = builder->fit;
    int whole = model_tensor(fit->question.model, tensor)->piece_of;
    int index = fit->tensor_stocks[whole == NONE ? tensor : whole];
    if (index == NONE)
        return;
    const Stock *stock = &fit->stocks.items[index];
    step->has_learned |= stock->is_learned;
    if (!step->weight || (!step->weight->matrices && stock->matrices))
        step->weight = stock;
}

static void add_operands(Builder *builder, Step *step) {
    Course *course = builder->course;
    int count = 0;
    for (int k = 0; k < op_need_count(step->op); k++) {
        int value = op_need(step->op, k);
        if (value != NONE && weight_of(builder, value) != NONE)
            add_weight(builder, step, weight_of(builder, value));
        if (value == NONE || !builder->data[value])
            continue;
        int datum = builder->data[value] - 1;
        Datum *storage = &course->data.items[course->data.items[datum].storage];
        storage->last_step = MAX(storage->last_step, course->steps.count);
        if (count < MOST_OPERANDS)
            step->operands[count++] = datum;
    }
    while (count < MOST_OPERANDS)
        step->operands[count++] = NONE;
}

/* A view or a cast of a weight stands for the weight. */
static bool hands_on_weight(Builder *builder, const Op *op) {
    int first = op->inputs.count ? op->inputs.items[0] : NONE;
    if (first == NONE || weight_of(builder, first) == NONE)
        return false;
    static const char *const converters[] = {"Cast",       "Transpose", "DequantizeLinear",
                                             "DEQUANTIZE", "DENSIFY",   NULL};
    bool converts = text_index(op->type, converters) != NONE;
    if (!converts && !op_makes_views(builder->course->graph, op))
        return false;
    for (int k = 0; k < op->outputs.count; k++)
        if (op->outputs.items[k] != NONE)
            builder->weights[op->outputs.items[k]] = 1 + weight_of(builder, first);
    return true;
}

/* Fused attention needs no mask over all pairs of tokens. A learned bias over them is real. */
static void drop_masks(Course *course, const Step *step) {
    bool has_weights = step->weight;
    for (int k = 0; k < MOST_OPERANDS && step->operands[k] != NONE; k++) {
        const Datum *operand = &course->data.items[step->operands[k]];
        has_weights |= operand->has_weights && operand->is_floating && operand->symbol_count;
    }
    for (int i = step->first_result; i < step->first_result + step->result_count; i++) {
        Datum *datum = &course->data.items[i];
        int token_axes = 0;
        for (int k = 0; k < datum->symbol_count; k++)
            if (text_index(course->symbols.items[datum->symbols[k]], token_names) != NONE)
                token_axes++;
        datum->has_weights = has_weights;
        if (token_axes > 1 && !has_weights && course->graph->origin == ORIGIN_ARCHITECTURE)
            datum->fixed = 0;
    }
}

/* As x[:, 0] does, which is a view in PyTorch. */
static bool picks_one(const Course *course, const Step *step) {
    if (step->operands[1] == NONE || !text_equal(step->op->type, "Gather"))
        return false;
    const Datum *index = &course->data.items[step->operands[1]];
    return course->graph->origin == ORIGIN_ARCHITECTURE && index->fixed == 1 &&
           !index->symbol_count;
}

/* An op runs where its weight is, or else with the rest of its layer, or else with the last op. */
static void add_step(Builder *builder, const Op *op) {
    Course *course = builder->course;
    Step step = {.op = op,
                 .keeping = keeping_of(op),
                 .layer = builder->fit->module_layers[op->module],
                 .first_result = course->data.count};
    add_operands(builder, &step);
    course->has_subgraphs |= op->function != NONE;
    for (int i = 0; i < op->attribute_count; i++)
        course->has_subgraphs |= op->attributes[i].kind == ATTRIBUTE_BLOCK;
    bool starts_layer = course->steps.count && vec_last(&course->steps)->layer != step.layer;
    if (step.weight)
        builder->site = step.weight->site;
    else if (starts_layer && step.layer != NONE)
        builder->site = MAX(module_site(builder->fit, step.layer), 0);
    step.site = builder->site;
    int first = op->inputs.count ? op->inputs.items[0] : NONE;
    bool views = first != NONE && (op_makes_views(course->graph, op) || picks_one(course, &step));
    int viewed = views ? builder->data[first] - 1 : NONE;
    for (int k = 0; k < op->outputs.count; k++)
        if (op->outputs.items[k] != NONE && weight_of(builder, op->outputs.items[k]) == NONE)
            add_datum(builder, op->outputs.items[k], viewed, step.layer);
    step.result_count = course->data.count - step.first_result;
    drop_masks(course, &step);
    vec_push(&course->steps, step);
}

static void hold_until(Course *course, int datum, int step) {
    Datum *storage = &course->data.items[course->data.items[datum].storage];
    storage->last_step = MAX(storage->last_step, step);
}

/* In transformers a variable outlives its last use: the embeddings until the end, a layer's input
 * until the layer returns, and a norm's result until its block does. */
static void hold_variables(Course *course) {
    int layer_end = NONE;
    int block_end = NONE;
    for (int at = course->steps.count - 1; at >= 0; at--) {
        const Step *step = &course->steps.items[at];
        if (at == course->steps.count - 1 || step[1].layer != step->layer)
            layer_end = at;
        if (step->weight && step->weight->cut == CUT_INPUTS)
            block_end = at;
        bool is_norm = step->keeping == KEEPS_RMS_NORM || step->keeping == KEEPS_NORM;
        bool looks_up = step->weight && step->weight->slot == SLOT_TOKEN_EMBEDDING &&
                        step->keeping == KEEPS_NOTHING;
        if (step->result_count && looks_up)
            hold_until(course, step->first_result, course->steps.count - 1);
        if (step->result_count && is_norm && step->layer != NONE)
            hold_until(course, step->first_result, MIN(block_end, layer_end));
        int input = step->operands[0];
        if (step->layer != NONE && input != NONE && course->data.items[input].layer != step->layer)
            hold_until(course, input, layer_end);
    }
}

/* Integers of two axes are tokens. */
static void find_fixed_sizes(Course *course, const ValueType *input) {
    if (!course->has_batch && input->rank > 1)
        course->fixed_batch = MAX(input->dims[0].size, 0);
    bool is_integer = input->dtype && !repr_is_floating(input->dtype->repr);
    if (!course->has_tokens && input->rank == 2 && is_integer)
        course->fixed_tokens = MAX(input->dims[1].size, 0);
}

static void add_steps(const Fit *fit, Course *course, const Shapes *shapes) {
    const Graph *graph = course->graph;
    const Block *main = &graph->blocks.items[MAIN_BLOCK];
    Builder builder = {.fit = fit,
                       .course = course,
                       .shapes = shapes,
                       .data = mem_array(int, graph->values.count),
                       .weights = mem_array(int, graph->values.count)};
    for (int i = 0; i < main->inputs.count; i++) {
        int input = main->inputs.items[i];
        if (input == NONE || weight_of(&builder, input) != NONE)
            continue;
        if (!course->data.count)
            find_fixed_sizes(course, shapes_type(shapes, graph, input));
        add_datum(&builder, input, NONE, NONE);
    }
    course->input_count = course->data.count;
    for (int i = 0; i < main->ops.count; i++) {
        const Op *op = &graph->ops.items[main->ops.items[i]];
        if (!op->backward && !hands_on_weight(&builder, op))
            add_step(&builder, op);
    }
    if (graph->origin == ORIGIN_ARCHITECTURE)
        hold_variables(course);
    free(builder.data);
    free(builder.weights);
    map_free(&builder.symbols);
}

static void find_size_names(Course *course, const Model *model) {
    shapes_size_names(model, NULL, &course->size_names);
    for (int i = 0; i < course->size_names.count; i++) {
        course->has_batch |= text_index(course->size_names.items[i], batch_names) != NONE;
        course->has_tokens |= text_index(course->size_names.items[i], token_names) != NONE;
    }
}

bool graph_counts_tokens(const Model *model) {
    Course course = {0};
    find_size_names(&course, model);
    vec_free(&course.size_names);
    return course.has_tokens;
}

static bool binds_past(const Bindings *given) {
    for (int i = 0; given && i < given->count; i++)
        if (text_starts(binding_name(&given->items[i]), "past_"))
            return true;
    return false;
}

/* A decoder's own graph has its cache among its values, if at all, so it cannot say what a context
 * takes, unless the length of its past is given. A recorded graph has only the sizes that it was
 * recorded with. */
static const Model *choose_graph(const Fit *fit, Course *course, const ModelPart *part,
                                 Error *why_not) {
    const Model *model = fit->question.model;
    const Graph *graph = model->graph;
    course->holds_cache = binds_past(fit->question.bindings);
    bool asks_for_cache =
        stack_has_cache(fit->main) && fit->question.workload.context && !course->holds_cache;
    bool is_built = graph && graph->origin == ORIGIN_ARCHITECTURE;
    if (is_built ||
        (graph && graph->origin == ORIGIN_FILE && !model_is_live(model) && !asks_for_cache))
        return model;
    course->twin = architecture_graph(model, part, why_not);
    if (course->twin)
        return course->twin;
    return graph && !asks_for_cache ? model : NULL;
}

/* With every size bound that is given, but for the batch and the tokens. */
static Shapes *infer_open(const Fit *fit, const Course *course, const Model *model) {
    const Bindings *given = course->twin ? NULL : fit->question.bindings;
    const Workload *work = &fit->question.workload;
    Bindings others = {0};
    /* Exports call a cache's new length "past + 1", which only numbers correct. */
    if (course->holds_cache)
        bind_sizes(&course->size_names, workload_batch(work), work->context, course->source_tokens,
                   &others);
    for (int i = 0; given && i < given->count; i++) {
        const char *name = binding_name(&given->items[i]);
        if (text_index(name, batch_names) == NONE && text_index(name, token_names) == NONE)
            vec_push(&others, given->items[i]);
    }
    Shapes *shapes = shapes_infer(model, &others, NULL, &(Error){0});
    vec_free(&others);
    return shapes;
}

Course *course_new(const Fit *fit, const ModelPart *part, Error *why_not) {
    Course *course = mem_new(Course);
    const Model *model = choose_graph(fit, course, part, why_not);
    if (!model) {
        course_free(course);
        return NULL;
    }
    course->graph = model->graph;
    find_size_names(course, model);
    course->source_tokens = given_source(&course->size_names, fit->question.bindings);
    if (course->twin || !fit->question.shapes)
        course->shapes = infer_open(fit, course, model);
    add_steps(fit, course, course->shapes ? course->shapes : fit->question.shapes);
    course->algebra.arena = &course->arena;
    size_names_init(&course->names, course->graph, &course->algebra, &course->bindings);
    return course;
}

void course_free(Course *course) {
    if (!course)
        return;
    size_names_free(&course->names);
    algebra_free(&course->algebra);
    vec_free(&course->bindings);
    vec_free(&course->size_names);
    vec_free(&course->symbols);
    vec_free(&course->steps);
    vec_free(&course->data);
    arena_free(&course->arena);
    shapes_free(course->shapes);
    model_release(course->twin);
    free(course);
}

const char *course_count(Course *course, int64_t batch, int64_t tokens, int64_t *elements) {
    course->bindings.count = 0;
    bind_sizes(&course->size_names, batch, tokens, course->source_tokens, &course->bindings);
    size_names_reset(&course->names);
    const char *unbound = NULL;
    int64_t *sizes = mem_array(int64_t, course->symbols.count);
    for (int i = 0; i < course->symbols.count; i++) {
        Size size = size_names_meaning(&course->names, course->symbols.items[i]).size;
        sizes[i] = size.kind == SIZE_NUMBER ? MAX(size.number, 0) : 1;
        if (size.kind != SIZE_NUMBER && !unbound)
            unbound = course->symbols.items[i];
    }
    for (int i = 0; i < course->data.count; i++) {
        const Datum *datum = &course->data.items[i];
        elements[i] = datum->fixed;
        for (int k = 0; k < datum->symbol_count; k++)
            elements[i] = capped_mul(elements[i], sizes[datum->symbols[k]]);
    }
    free(sizes);
    return unbound;
}
