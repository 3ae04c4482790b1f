/* An op's options become attributes, under the schema's names. Flags that are off, lists that are
 * absent and an activation of NONE are left out. */
#include "formats/tflite/option_tables.h"
#include "formats/tflite/reading.h"

/* One field of an op's table of options. */
typedef struct {
    Reading *reading;
    Flat *flat;
    Op *op;
    Attributes *attributes;
    FlatTable table;
    int slot;
    const char *name;
} Field;

Attribute tflite_int_attribute(Reading *reading, const char *name, int64_t number) {
    return (Attribute){name, ATTRIBUTE_INT, .count = 1,
                       .ints = arena_copy(reading->arena, &number, 1, sizeof number)};
}

Attribute tflite_real_attribute(Reading *reading, const char *name, double number, bool single) {
    return (Attribute){name, ATTRIBUTE_REAL, .single = single, .count = 1,
                       .reals = arena_copy(reading->arena, &number, 1, sizeof number)};
}

Attribute tflite_text_attribute(Reading *reading, const char *name, const char *text) {
    return (Attribute){name, ATTRIBUTE_TEXT, .count = 1,
                       .texts = arena_copy(reading->arena, &text, 1, sizeof text)};
}

static int64_t number_of(const Field *field, int size, int64_t otherwise) {
    return flat_int(field->flat, field->table, field->slot, size, otherwise);
}

static void add_int(const Field *field, int64_t number) {
    vec_push(field->attributes, tflite_int_attribute(field->reading, field->name, number));
}

static void add_unless_zero(const Field *field, int64_t number) {
    if (number)
        add_int(field, number);
}

static void add_text(const Field *field, const char *text) {
    if (*text)
        vec_push(field->attributes, tflite_text_attribute(field->reading, field->name, text));
}

/* `words` ends with NULL. */
static void add_word(const Field *field, int size, const char *const *words) {
    int64_t number = number_of(field, size, 0);
    for (int i = 0; words[i]; i++)
        if (i == number) {
            add_text(field, words[i]);
            return;
        }
    add_int(field, number);
}

static const char *text_of(const Field *field, int64_t most) {
    FlatList list = flat_list(field->flat, field->table, field->slot, 1);
    list.count = MIN(list.count, most);
    return flat_text(field->flat, list, field->reading->arena);
}

static void add_list(const Field *field, AttributeKind kind, int size) {
    if (!flat_has(field->flat, field->table, field->slot))
        return;
    FlatList list = flat_list(field->flat, field->table, field->slot, size);
    Attribute attribute = {field->name, kind, .is_list = true, .count = (int)list.count};
    if (kind == ATTRIBUTE_REAL) {
        double *reals = arena_array(field->reading->arena, double, list.count);
        for (int64_t i = 0; i < list.count; i++)
            reals[i] = flat_real_at(field->flat, list, i, size);
        attribute.reals = reals;
        attribute.single = true;
    } else {
        int64_t *ints = arena_array(field->reading->arena, int64_t, list.count);
        for (int64_t i = 0; i < list.count; i++)
            ints[i] = flat_int_at(field->flat, list, i, size);
        attribute.ints = ints;
    }
    vec_push(field->attributes, attribute);
}

static void add_subgraphs(const Field *field, bool is_list) {
    FlatList list =
        is_list ? flat_list(field->flat, field->table, field->slot, 4) : (FlatList){0, 1};
    int *blocks = arena_array(field->reading->arena, int, list.count);
    int count = 0;
    for (int64_t i = 0; i < list.count && !field->flat->failed; i++) {
        int64_t subgraph = is_list ? flat_int_at(field->flat, list, i, 4) : number_of(field, 4, 0);
        blocks[count] = tflite_add_subgraph(field->reading, subgraph, field->op->block);
        if (blocks[count] != NONE)
            count++;
    }
    if (count)
        vec_push(field->attributes,
                 {field->name, ATTRIBUTE_BLOCK, is_list, .count = count, .blocks = blocks});
}

/* Custom ops may hold any bytes here. */
static void add_flexible(const Field *field) {
    FlatList bytes = flat_list(field->flat, field->table, field->slot, 0);
    if (bytes.count && !tflite_read_flexible(field->reading, bytes, field->attributes))
        add_text(field, arena_printf(field->reading->arena, "%lld bytes", (long long)bytes.count));
}

/* A composite is shown as what it stands for, such as odml.rms_norm. */
static void name_composite(const Field *field) {
    const char *name = text_of(field, LIMIT_WORD_BYTES);
    if (!*name)
        return;
    field->op->type = name;
    field->op->domain = "tflite.composite";
}

static void read_field(const Field *field, OptionKind kind) {
    static const char *const activations[] = {"",         "RELU", "RELU_N1_TO_1", "RELU6", "TANH",
                                              "SIGN_BIT", NULL};
    static const char *const paddings[] = {"SAME", "VALID", NULL};
    static const char *const mirrorings[] = {"REFLECT", "SYMMETRIC", NULL};
    static const char *const directions[] = {"EQ", "NE", "GE", "GT", "LE", "LT", NULL};
    Reading *reading = field->reading;
    switch (kind) {
    case OPTION_SKIPPED:
        break;
    case OPTION_FLAG:
    case OPTION_BYTE:
    case OPTION_FLAG_OR_ON:
        add_unless_zero(field, number_of(field, 1, kind == OPTION_FLAG_OR_ON));
        break;
    case OPTION_INT:
    case OPTION_INT_OR_1:
        add_int(field, number_of(field, 4, kind == OPTION_INT_OR_1));
        break;
    case OPTION_LONG:
        add_int(field, number_of(field, 8, 0));
        break;
    case OPTION_REAL:
        vec_push(field->attributes,
                 tflite_real_attribute(reading, field->name,
                                       flat_real(field->flat, field->table, field->slot, 4), true));
        break;
    case OPTION_INTS:
    case OPTION_LONGS:
        add_list(field, ATTRIBUTE_INT, kind == OPTION_INTS ? 4 : 8);
        break;
    case OPTION_REALS:
        add_list(field, ATTRIBUTE_REAL, 4);
        break;
    case OPTION_STRING:
        add_text(field, text_of(field, LIMIT_ATTRIBUTE_BYTES));
        break;
    case OPTION_TYPE:
        add_text(field, tflite_dtype(reading, number_of(field, 1, 0))->name);
        break;
    case OPTION_ACTIVATION:
        add_word(field, 1, activations);
        break;
    case OPTION_PADDING:
        add_word(field, 1, paddings);
        break;
    case OPTION_MIRRORING:
        add_word(field, 1, mirrorings);
        break;
    case OPTION_DIRECTION:
        add_word(field, 4, directions);
        break;
    case OPTION_SUBGRAPH:
    case OPTION_SUBGRAPHS:
        add_subgraphs(field, kind == OPTION_SUBGRAPHS);
        break;
    case OPTION_FUNCTION:
        field->op->function =
            tflite_add_function(reading, number_of(field, 4, 0), field->op->block);
        break;
    case OPTION_FLEXIBLE:
        add_flexible(field);
        break;
    case OPTION_COMPOSITE_NAME:
        name_composite(field);
        break;
    }
}

static void read_table(Field field, FlatTable table, const Option *options) {
    field.table = table;
    for (field.slot = 0; table.at && options && options[field.slot].name; field.slot++) {
        field.name = options[field.slot].name;
        read_field(&field, options[field.slot].kind);
    }
}

void tflite_read_options(Reading *reading, FlatTable table, Op *op, Attributes *attributes) {
    Flat *flat = reading->flat;
    Field field = {reading, flat, op, attributes, table, OP_CUSTOM_OPTIONS, "custom_options"};
    add_flexible(&field);
    read_table(field, flat_table(flat, table, OP_OPTIONS),
               options_of_first(flat_unsigned(flat, table, OP_OPTIONS_TYPE, 1)));
    read_table(field, flat_table(flat, table, OP_LATER_OPTIONS),
               options_of_later(flat_unsigned(flat, table, OP_LATER_OPTIONS_TYPE, 1)));
}
