/* Ops that run other blocks: branches, loops and calls of functions. */
#include "analysis/shapes/inference.h"

#include <float.h>

/* Each pass over a loop's body forgets what changed in it, so real loops settle in two or three. */
enum { MOST_PASSES = 6 };

static const Block *block_at(const Call *call, int block) {
    return &call->inference->graph->blocks.items[block];
}

static bool can_enter(const Call *call, int block) {
    return !call->inference->running[block] && call->inference->depth <= LIMIT_NESTING;
}

/* The subgraph in an attribute, or NONE. One that a function is given may run as often as a call.
 */
static int subgraph(const Call *call, const char *name) {
    const Attribute *found = attribute(call, name, ATTRIBUTE_BLOCK);
    if (!found)
        return NONE;
    bool from_caller = found != op_attribute(call->op, name);
    if (from_caller && call->inference->budget <= 0) {
        call->inference->skipped_call = true;
        return NONE;
    }
    return found->count && can_enter(call, found->blocks[0]) ? found->blocks[0] : NONE;
}

static void give(const Call *call, int block, int index, const Fact *fact) {
    const Indices *inputs = &block_at(call, block)->inputs;
    if (index < inputs->count)
        fact_assign(call->inference, inputs->items[index], fact);
}

/* The op's inputs from `first` on; unknown where it has none. */
static void give_inputs(const Call *call, int block, int first) {
    for (int i = 0; i < block_at(call, block)->inputs.count; i++)
        give(call, block, i, input(call, first + i));
}

static const Fact *result(const Call *call, int block, int index) {
    const Indices *outputs = &block_at(call, block)->outputs;
    const Fact *fact =
        fact_of_value(call->inference, index < outputs->count ? outputs->items[index] : NONE);
    return fact == &fact_absent ? &fact_unknown : fact;
}

void call_function(Call *call) {
    Inference *inference = call->inference;
    int body = call->op->function;
    if (!can_enter(call, body) || inference->budget <= 0) {
        inference->skipped_call = true;
        return;
    }
    for (int i = 0; i < block_at(call, body)->inputs.count; i++)
        give(call, body, i, has_input(call, i) ? input(call, i) : &fact_absent);
    call->cost = run_block(inference, body, call);
    call->entered = true;
    for (int i = 0; i < call->op->outputs.count; i++)
        put_fact(call, i, result(call, body, i));
}

static Cost run_branch(const Call *call, int block) {
    give_inputs(call, block, 1);
    return run_block(call->inference, block, call->caller);
}

/* Both branches are inferred, since both are shown. */
static void rule_if(Call *call) {
    int else_branch = subgraph(call, "else_branch");
    int then_branch = subgraph(call, "then_branch");
    if (else_branch == NONE || then_branch == NONE)
        return;
    Size condition = scalar_input(call, 0);
    Cost else_cost = run_branch(call, else_branch);
    Cost then_cost = run_branch(call, then_branch);
    call->entered = true;
    if (condition.kind == SIZE_NUMBER) {
        int taken = condition.number ? then_branch : else_branch;
        call->cost = condition.number ? then_cost : else_cost;
        for (int i = 0; i < call->op->outputs.count; i++)
            put_fact(call, i, result(call, taken, i));
        return;
    }
    call->cost = cost_least(&else_cost, &then_cost);
    for (int i = 0; i < call->op->outputs.count; i++)
        put_fact(
            call, i,
            fact_join(call->inference, result(call, then_branch, i), result(call, else_branch, i)));
}

/* The values that go round a loop: where they are among the op's inputs, and the body's. */
typedef struct {
    int body, count, first_input, first_body_input, first_body_output;
} Carried;

/* Finds what holds for the carried values in every iteration, and puts that as their results. */
static Cost settle(Call *call, Carried carried) {
    Inference *inference = call->inference;
    const Fact **facts = mem_array(const Fact *, carried.count);
    for (int i = 0; i < carried.count; i++)
        facts[i] = input(call, carried.first_input + i);
    Cost cost;
    bool changed = true;
    for (int pass = 1; changed; pass++) {
        changed = false;
        for (int i = 0; i < carried.count; i++) {
            if (pass == MOST_PASSES || inference->budget <= 0)
                facts[i] = &fact_unknown;
            give(call, carried.body, carried.first_body_input + i, facts[i]);
        }
        cost = run_block(inference, carried.body, call->caller);
        for (int i = 0; i < carried.count; i++) {
            const Fact *joined = fact_join(
                inference, facts[i], result(call, carried.body, carried.first_body_output + i));
            changed |= joined != facts[i];
            facts[i] = joined;
        }
    }
    for (int i = 0; i < carried.count; i++)
        put_fact(call, i, facts[i]);
    free(facts);
    return cost;
}

/* An unknown number of iterations counts as one. Their activations take each other's place. */
static void repeat(Call *call, Cost body, Size times) {
    bool known = times.kind == SIZE_NUMBER;
    int64_t least = MAX(size_least(times), known ? 0 : 1);
    call->cost = body;
    call->cost.flops = MIN(body.flops * (double)least, DBL_MAX);
    call->cost.flops_lower_bound |= !known;
    call->cost.waits |= size_waits(times);
    call->entered = true;
}

static void put_stacked(Call *call, int index, const Fact *each, Size times, int64_t axis) {
    Sizes from = shape_of(each);
    put(call, index, each->type.dtype, sizes_with_axis(&from, axis, times));
}

static void rule_loop(Call *call) {
    Inference *inference = call->inference;
    int body = subgraph(call, "body");
    int count = call->op->inputs.count - 2;
    if (body == NONE || count < 0 || block_at(call, body)->inputs.count != count + 2)
        return;
    Sizes scalar = sizes_unknown(0);
    Sizes flag = has_input(call, 1) ? shape_of(input(call, 1)) : scalar;
    give(call, body, 0, fact_new(inference, DTYPE(I64), &scalar, NULL));
    give(call, body, 1, fact_new(inference, DTYPE(BOOL), &flag, &SIZES(NUMBER(1))));
    Cost cost = settle(call, (Carried){body, count, .first_input = 2, .first_body_input = 2,
                                       .first_body_output = 1});
    const Fact *again = result(call, body, 0);
    bool goes_on = again->items && again->count == 1 && size_is(again->items[0], 1);
    bool counted = goes_on && (!has_input(call, 1) || size_is(scalar_input(call, 1), 1));
    Size times = counted ? size_max(call->algebra, scalar_input(call, 0), NUMBER(0)) : UNKNOWN;
    for (int i = count; i < call->op->outputs.count; i++)
        put_stacked(call, i, result(call, body, 1 + i), times, 0);
    repeat(call, cost, times);
}

static Size run_condition(const Call *call, int block, const Fact *const *facts, Cost *cost) {
    for (int i = 0; i < call->op->inputs.count; i++)
        give(call, block, i, facts[i]);
    Cost own = run_block(call->inference, block, call->caller);
    cost->flops = MIN(cost->flops + own.flops, DBL_MAX);
    const Fact *goes_on = result(call, block, 0);
    return goes_on->items && goes_on->count == 1 ? goes_on->items[0] : UNKNOWN;
}

/* A loop that counts, as an RNN's does, is run for as long as its condition is known. False if it
 * does not end so, within a share of the budget. */
static bool count_iterations(Call *call, int condition, int body) {
    Inference *inference = call->inference;
    int count = call->op->inputs.count;
    const Fact **facts = mem_array(const Fact *, count);
    for (int i = 0; i < count; i++)
        facts[i] = input(call, i);
    Cost all = {0};
    bool has_run = false;
    Size goes_on = run_condition(call, condition, facts, &all);
    while (size_is(goes_on, 1) && inference->budget > LIMIT_EXTRA_VISITS / 2 &&
           !inference->cancelled) {
        for (int i = 0; i < count; i++)
            give(call, body, i, facts[i]);
        Cost own = run_block(inference, body, call->caller);
        int64_t most_bytes = MAX(all.bytes, own.bytes);
        cost_add(&all, &own);
        all.bytes = most_bytes;
        has_run = true;
        for (int i = 0; i < count; i++)
            facts[i] = result(call, body, i);
        goes_on = run_condition(call, condition, facts, &all);
    }
    call->entered = has_run && size_is(goes_on, 0);
    for (int i = 0; call->entered && i < count; i++)
        put_fact(call, i, facts[i]);
    if (call->entered)
        call->cost = all;
    free(facts);
    return call->entered;
}

/* TFLite's loop hands all its inputs to a condition and to a body. */
static void rule_while(Call *call) {
    int condition = subgraph(call, "cond");
    int body = subgraph(call, "body");
    if (condition == NONE || body == NONE || count_iterations(call, condition, body))
        return;
    int count = call->op->inputs.count;
    Cost cost = settle(call, (Carried){.body = body, .count = count});
    for (int i = 0; i < count; i++)
        give(call, condition, i, output(call, i));
    run_block(call->inference, condition, call->caller);
    repeat(call, cost, UNKNOWN);
}

static int64_t listed_axis(const Call *call, const char *name, int index) {
    const Attribute *axes = attribute(call, name, ATTRIBUTE_INT);
    return axes && index < axes->count ? axes->ints[index] : 0;
}

/* In opset 8 it had another form, with a batch axis. */
static void rule_scan(Call *call) {
    int body = subgraph(call, "body");
    int inputs = call->op->inputs.count;
    int64_t scanned = int_attribute(call, "num_scan_inputs", 0);
    if (body == NONE || call->opset < 9 || scanned < 1 || scanned > inputs ||
        block_at(call, body)->inputs.count != inputs)
        return;
    int count = inputs - (int)scanned;
    Size times = UNKNOWN;
    for (int i = count; i < inputs; i++) {
        Sizes from = shape_of(input(call, i));
        int axis = axis_in(listed_axis(call, "scan_input_axes", i - count), from.count);
        Sizes shape = axis == NONE ? NO_SIZES : sizes_without_axis(&from, axis);
        if (axis != NONE)
            times = size_either(times, from.at[axis]);
        give(call, body, i, fact_new(call->inference, input_dtype(call, i), &shape, NULL));
    }
    Cost cost = settle(call, (Carried){.body = body, .count = count});
    for (int i = count; i < call->op->outputs.count; i++)
        put_stacked(call, i, result(call, body, i), times,
                    listed_axis(call, "scan_output_axes", i - count));
    repeat(call, cost, times);
}

/* An element of a mapped sequence keeps only the sizes that are the same for all. */
static const Fact *mapped(const Call *call, const Fact *each) {
    Sizes shape = shape_of(each);
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis].kind == SIZE_SYMBOLIC && !size_text(shape.at[axis]))
            shape.at[axis] = UNKNOWN;
    return fact_in_container(call->inference,
                             fact_new(call->inference, each->type.dtype, &shape, NULL), "sequence");
}

static void rule_sequence_map(Call *call) {
    int body = subgraph(call, "body");
    if (body == NONE)
        return;
    for (int i = 0; i < block_at(call, body)->inputs.count; i++)
        give(call, body, i, fact_in_container(call->inference, input(call, i), NULL));
    Cost cost = run_block(call->inference, body, call->caller);
    for (int i = 0; i < call->op->outputs.count; i++)
        put_fact(call, i, mapped(call, result(call, body, i)));
    repeat(call, cost, input(call, 0)->parts ? NUMBER(input(call, 0)->count) : UNKNOWN);
}

const Rule control_rules[] = {
    {"If", rule_if, NULL},
    {"Loop", rule_loop, NULL},
    {"Scan", rule_scan, NULL},
    {"SequenceMap", rule_sequence_map, NULL},
    {"IF", rule_if, TFLITE},
    {"WHILE STABLEHLO_WHILE", rule_while, TFLITE},
    {0},
};
