/* Sequences and optionals. A container's type is what all the tensors in it have in common. */
#include "analysis/shapes/inference.h"

typedef struct {
    const Fact *at[LIMIT_FOLLOWED];
    int count;
} Parts;

static const Fact *sequence_of(Inference *inference, const Parts *parts, const Fact *if_empty) {
    const Fact *common = parts->count ? parts->at[0] : if_empty;
    for (int i = 1; i < parts->count; i++)
        common = fact_join(inference, common, parts->at[i]);
    Fact *sequence = (Fact *)fact_in_container(inference, common, "sequence");
    sequence->parts = arena_copy(inference->arena, parts->at, parts->count, sizeof *parts->at);
    sequence->count = parts->count;
    return sequence;
}

static void put_sequence(Call *call, const Fact *element) {
    put_fact(call, 0, fact_in_container(call->inference, element, "sequence"));
}

static void rule_empty(Call *call) {
    const Fact *element =
        fact_new(call->inference, dtype_attribute(call, "dtype", DTYPE(F32)), &NO_SIZES, NULL);
    put_fact(call, 0, sequence_of(call->inference, &(Parts){0}, element));
}

static void rule_construct(Call *call) {
    Parts parts = {0};
    const Fact *common = input(call, 0);
    for (int i = 0; i < call->op->inputs.count; i++) {
        common = fact_join(call->inference, common, input(call, i));
        if (i < LIMIT_FOLLOWED)
            parts.at[parts.count++] = input(call, i);
    }
    if (parts.count == call->op->inputs.count)
        put_fact(call, 0, sequence_of(call->inference, &parts, common));
    else
        put_sequence(call, common);
}

/* The place that an input names among `places`, or NONE. */
static int place_of(const Call *call, int index, int places) {
    Size place = has_input(call, index) ? scalar_input(call, index) : NUMBER(places - 1);
    if (place.kind != SIZE_NUMBER || !input(call, 0)->parts)
        return NONE;
    int64_t at = place.number < 0 ? place.number + input(call, 0)->count : place.number;
    return at >= 0 && at < places ? (int)at : NONE;
}

static void rule_insert(Call *call) {
    const Fact *sequence = input(call, 0);
    int place = place_of(call, 2, sequence->count + 1);
    if (place == NONE || sequence->count == LIMIT_FOLLOWED) {
        const Fact *element = fact_in_container(call->inference, sequence, NULL);
        put_sequence(call, fact_join(call->inference, element, input(call, 1)));
        return;
    }
    Parts parts = {.count = sequence->count + 1};
    for (int i = 0; i < sequence->count; i++)
        parts.at[i < place ? i : i + 1] = sequence->parts[i];
    parts.at[place] = input(call, 1);
    put_fact(call, 0, sequence_of(call->inference, &parts, sequence));
}

static void rule_erase(Call *call) {
    put_sequence(call, input(call, 0));
}

static void rule_at(Call *call) {
    const Fact *sequence = input(call, 0);
    int place = place_of(call, 1, sequence->count);
    put_fact(call, 0,
             place == NONE ? fact_in_container(call->inference, sequence, NULL)
                           : sequence->parts[place]);
}

static void rule_length(Call *call) {
    const Fact *sequence = input(call, 0);
    put_items(call, DTYPE(I64), &(Sizes){0},
              &SIZES(sequence->parts ? NUMBER(sequence->count) : UNKNOWN));
}

/* The length of each part, given a list of them, one for all, or none. */
static Sizes part_lengths(const Call *call, Size whole) {
    if (has_input(call, 1) && input_rank(call, 1) != 0)
        return input_rank(call, 1) == 1 ? list_argument(call, NULL, 1) : NO_SIZES;
    Size each = has_input(call, 1) ? scalar_input(call, 1) : NUMBER(1);
    if (each.kind != SIZE_NUMBER || each.number < 1 || whole.kind != SIZE_NUMBER)
        return NO_SIZES;
    Sizes lengths = sizes_unknown(ceil_div(whole.number, each.number));
    for (int i = 0; i < lengths.count; i++)
        lengths.at[i] = NUMBER(MIN(each.number, whole.number - i * each.number));
    return lengths;
}

static const Fact *part_of(const Call *call, int axis, Size length) {
    Sizes from = shape_of(input(call, 0));
    Sizes shape = {0};
    sizes_append(&shape, &from, 0, axis);
    if (has_input(call, 1) || int_attribute(call, "keepdims", 1))
        sizes_push(&shape, length);
    sizes_append(&shape, &from, axis + 1, from.count);
    return fact_new(call->inference, input_dtype(call, 0), &shape, NULL);
}

static void rule_split(Call *call) {
    int axis = axis_in(int_attribute(call, "axis", 0), input_rank(call, 0));
    Sizes lengths = axis == NONE ? NO_SIZES : part_lengths(call, dim_of(input(call, 0), axis));
    const Fact *any = part_of(call, axis, has_input(call, 1) ? UNKNOWN : NUMBER(1));
    Parts parts = {.count = lengths.count};
    for (int i = 0; i < parts.count; i++)
        parts.at[i] = part_of(call, axis, lengths.at[i]);
    if (parts.count == NONE)
        put_sequence(call, any);
    else
        put_fact(call, 0, sequence_of(call->inference, &parts, any));
}

static void rule_concat(Call *call) {
    const Fact *sequence = input(call, 0);
    Sizes from = shape_of(sequence);
    Sizes shape = {0};
    bool stacks = int_attribute(call, "new_axis", 0);
    int rank = stacks ? from.count + 1 : from.count;
    int axis = axis_in(int_attribute(call, "axis", 0), rank);
    Size length = sequence->parts ? NUMBER(0) : UNKNOWN;
    for (int i = 0; sequence->parts && i < sequence->count; i++)
        length =
            size_add(call->algebra, length, stacks ? NUMBER(1) : dim_of(sequence->parts[i], axis));
    sizes_append(&shape, &from, 0, axis);
    sizes_push(&shape, length);
    sizes_append(&shape, &from, stacks ? axis : axis + 1, from.count);
    put(call, 0, sequence->type.dtype, shape);
}

static void rule_optional(Call *call) {
    const char *inner = input(call, 0)->type.container;
    const char *container =
        inner ? arena_printf(call->inference->arena, "optional %.32s", inner) : "optional";
    if (has_input(call, 0))
        put_fact(call, 0, fact_in_container(call->inference, input(call, 0), container));
}

static void rule_get_element(Call *call) {
    const char *container = input(call, 0)->type.container;
    if (container && text_starts(container, "optional"))
        container = strchr(container, ' ') ? strchr(container, ' ') + 1 : NULL;
    put_fact(call, 0, fact_in_container(call->inference, input(call, 0), container));
}

static void rule_has_element(Call *call) {
    put_items(call, DTYPE(BOOL), &(Sizes){0}, &SIZES(has_input(call, 0) ? UNKNOWN : NUMBER(0)));
}

const Rule sequence_rules[] = {
    {"SequenceEmpty", rule_empty, NULL},
    {"SequenceConstruct", rule_construct, NULL},
    {"SequenceInsert", rule_insert, NULL},
    {"SequenceErase", rule_erase, NULL},
    {"SequenceAt", rule_at, NULL},
    {"SequenceLength", rule_length, NULL},
    {"SplitToSequence", rule_split, NULL},
    {"ConcatFromSequence", rule_concat, NULL},
    {"Optional", rule_optional, NULL},
    {"OptionalGetElement", rule_get_element, NULL},
    {"OptionalHasElement", rule_has_element, NULL},
    {0},
};
