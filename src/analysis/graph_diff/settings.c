#include "analysis/graph_diff/settings.h"

#include "analysis/graph_diff/defaults.h"
#include "architecture/words.h"
#include "base/number.h"

#include <math.h>

enum { LONGEST_SETTING = 64, SHOWN_ITEMS = 10, RUN = 256 };

void settings_reader_free(SettingsReader *reader) {
    map_free(&reader->types);
    vec_free(&reader->rules);
    free((void *)reader->loaded);
    arena_free(&reader->arena);
}

/* Digests. A number has one digest, whatever type holds it. */

static uint64_t digest_real(uint64_t digest, double number) {
    bool is_whole = fabs(number) < 0x1p63 && number == (double)(int64_t)number;
    if (is_whole)
        return hash_int(digest, (uint64_t)(int64_t)number);
    if (isnan(number))
        return hash_string(digest, "NaN");
    return hash_int(hash_int(digest, 1), load_le(&number, sizeof number));
}

static uint64_t digest_decoded(uint64_t digest, Repr repr, const void *values, int64_t i) {
    if (repr == REPR_TEXT)
        return hash_string(digest, ((const char *const *)values)[i]);
    if (repr == REPR_F32 || repr == REPR_F64)
        return digest_real(digest, repr_real(repr, values, i));
    if (repr == REPR_C128)
        return hash_bytes(digest, (const char *)values + i * REPR_LARGEST, REPR_LARGEST);
    return hash_int(digest, ((const uint64_t *)values)[i]);
}

static bool digest_array(uint64_t *digest, const Array *array) {
    double values[2 * RUN];
    Error ignored;
    for (int64_t at = 0; at < array->count; at += RUN) {
        int64_t count = MIN(RUN, array->count - at);
        if (!array_read_run(array, at, count, values, &ignored))
            return false;
        for (int64_t i = 0; i < count; i++)
            *digest = digest_decoded(*digest, array->dtype->repr, values, i);
    }
    return array->rank != NONE;
}

static double real_item(const Attribute *attribute, int i) {
    return attribute->single ? (float)attribute->reals[i] : attribute->reals[i];
}

/* A list of sizes in an exported program names the inputs that are among them. */
static bool names_input(const Graph *graph, const Op *op, const char *text) {
    for (int i = 0; i < MIN(op->inputs.count, LONGEST_SETTING); i++)
        if (op->inputs.items[i] != NONE &&
            text_equal(graph->values.items[op->inputs.items[i]].name, text))
            return true;
    return false;
}

/* `op` is NULL for a constant. */
static OpSetting make_setting(const Graph *graph, const Op *op, const Attribute *attribute) {
    OpSetting setting = {
        .name = attribute->name, .attribute = *attribute, .value = NONE, .is_read = true};
    bool may_name = op && op->domain && attribute->is_list;
    for (int i = 0; i < attribute->count; i++) {
        if (attribute->kind == ATTRIBUTE_INT)
            setting.digest = hash_int(setting.digest, (uint64_t)attribute->ints[i]);
        else if (attribute->kind == ATTRIBUTE_REAL)
            setting.digest = digest_real(setting.digest, real_item(attribute, i));
        else if (attribute->kind == ATTRIBUTE_TENSOR)
            setting.is_read &= digest_array(&setting.digest, &attribute->tensors[i]);
        else if (may_name && names_input(graph, op, attribute->texts[i]))
            setting.digest = hash_string(setting.digest, NULL);
        else
            setting.digest = hash_string(setting.digest, attribute->texts[i]);
    }
    if (attribute->kind == ATTRIBUTE_REFERENCE)
        setting.digest = hash_string(setting.digest, "@");
    return setting;
}

/* The type of a tensor among the attributes matters too: it is that of ConstantOfShape's result. */
static OpSetting attribute_setting(const Graph *graph, const Op *op, const Attribute *attribute) {
    OpSetting setting = make_setting(graph, op, attribute);
    for (int i = 0; attribute->kind == ATTRIBUTE_TENSOR && i < attribute->count; i++) {
        const Array *array = &attribute->tensors[i];
        setting.digest = hash_string(setting.digest, dtype_name(array->dtype));
        for (int axis = 0; axis < array->rank; axis++)
            setting.digest = hash_int(setting.digest, (uint64_t)array->shape[axis]);
    }
    return setting;
}

/* Constants. */

bool op_is_constant(const Op *op) {
    return !op->inputs.count && !op->domain && op->attribute_count == 1 &&
           op->attributes[0].kind != ATTRIBUTE_BLOCK && text_equal(op->type, "Constant");
}

bool value_is_fixed(const Graph *graph, int value) {
    const Value *own = &graph->values.items[value];
    if (own->producer == NONE)
        return own->role != VALUE_INPUT;
    return op_is_constant(&graph->ops.items[own->producer]);
}

static ValueType type_of_constant(Arena *arena, const Attribute *attribute) {
    static const DTypeId dtypes[] = {
        [ATTRIBUTE_INT] = DTYPE_I64, [ATTRIBUTE_REAL] = DTYPE_F32, [ATTRIBUTE_TEXT] = DTYPE_STRING};
    if (attribute->kind == ATTRIBUTE_TENSOR && attribute->count)
        return value_type_of(arena, attribute->tensors);
    if (attribute->kind >= COUNT_OF(dtypes))
        return (ValueType){.rank = NONE};
    Dim *dim = arena_new(arena, Dim);
    dim->size = attribute->count;
    return (ValueType){&plain_dtypes[dtypes[attribute->kind]], dim, attribute->is_list ? 1 : 0,
                       NULL};
}

static bool is_short(const Tensor *tensor) {
    const Array *form = tensor_form(tensor);
    return form->dtype && form->rank != NONE && form->count <= LONGEST_SETTING;
}

/* Sizes, axes and lone factors; but nothing that the source says is learnt, or part of a weight. */
static bool acts_as_setting(const Tensor *tensor) {
    const Array *form = tensor_form(tensor);
    bool is_learnt = tensor->kind == KIND_PARAMETER && !tensor->kind_guessed;
    if (!is_short(tensor) || is_learnt || tensor->piece_of != NONE)
        return false;
    if (form->dtype == DTYPE(I64) || form->dtype == DTYPE(BOOL) || !form->rank)
        return true;
    return form->count == 1 && !text_ends(tensor->label, "weight") &&
           !text_ends(tensor->label, "bias");
}

static OpSetting load_constant(SettingsReader *reader, int value) {
    const Graph *graph = reader->model->graph;
    const Value *own = &graph->values.items[value];
    if (!reader->loaded)
        reader->loaded = mem_array(const OpSetting *, graph->values.count);
    if (reader->loaded[value])
        return *reader->loaded[value];
    Attribute stored = {.name = "", .kind = ATTRIBUTE_TENSOR, .count = 1};
    if (own->tensor != NONE)
        stored.tensors = tensor_array(model_tensor(reader->model, own->tensor));
    else
        stored = graph->ops.items[own->producer].attributes[0];
    OpSetting setting = make_setting(graph, NULL, &stored);
    setting.value = value;
    reader->loaded[value] = arena_copy(&reader->arena, &setting, 1, sizeof setting);
    return setting;
}

FixedInput fixed_input(SettingsReader *reader, int value) {
    const Graph *graph = reader->model->graph;
    const Value *own = &graph->values.items[value];
    FixedInput fixed = {.type = own->type};
    if (own->tensor != NONE) {
        fixed.is_setting = acts_as_setting(model_tensor(reader->model, own->tensor));
    } else if (own->producer != NONE) {
        fixed.type = type_of_constant(&reader->arena, graph->ops.items[own->producer].attributes);
        fixed.is_setting = true;
    }
    if (fixed.is_setting)
        fixed.setting = load_constant(reader, value);
    return fixed;
}

/* Defaults. */

static Indices rules_of(SettingsReader *reader, const Op *op) {
    bool is_aten = text_starts(op->type, "aten.");
    if ((op->domain && !is_aten) || op->function != NONE)
        return (Indices){0};
    int *place = map_at(&reader->types, op->type);
    if (*place != NONE)
        return reader->rules.items[*place];
    size_t prefix = is_aten ? strlen("aten.") : 0;
    size_t length = prefix + strcspn(op->type + prefix, ".");
    IntVec rows = {0};
    for (int i = 0; setting_rules[i].types; i++)
        if (words_list_has(setting_rules[i].types, op->type, length))
            vec_push(&rows, i);
    *place = reader->rules.count;
    vec_push(&reader->rules, {arena_copy_vec(&reader->arena, &rows), rows.count});
    vec_free(&rows);
    return *vec_last(&reader->rules);
}

static bool holds_in(const SettingRule *rule, const Graph *graph, const Op *op) {
    int64_t opset = graph->blocks.items[op->block].opset;
    if (!opset)
        return !rule->before;
    return opset >= rule->since && (!rule->before || opset < rule->before);
}

static const SettingRule *find_rule(const Graph *graph, const Op *op, Indices rules,
                                    const char *name) {
    for (int i = 0; i < rules.count; i++) {
        const SettingRule *rule = &setting_rules[rules.items[i]];
        if (text_equal(rule->name, name) && holds_in(rule, graph, op))
            return rule;
    }
    return NULL;
}

const char *op_default(SettingsReader *reader, const Op *op, const char *name) {
    const SettingRule *rule = find_rule(reader->model->graph, op, rules_of(reader, op), name);
    return rule ? rule->usual : NULL;
}

static bool depends_on_opset(const SettingRule *rule) {
    return rule->since || rule->before;
}

static int64_t item_count(const Attribute *attribute) {
    bool is_tensor = attribute->kind == ATTRIBUTE_TENSOR && attribute->count == 1;
    return is_tensor ? attribute->tensors->count : attribute->count;
}

static bool is_all(const OpSetting *setting, const char *usual) {
    char *end;
    double number = strtod(usual, &end);
    uint64_t doubles = 0;
    uint64_t floats = 0;
    int64_t count = item_count(&setting->attribute);
    for (int64_t i = 0; i < MIN(count, LONGEST_SETTING); i++) {
        doubles = *end ? hash_string(doubles, usual) : digest_real(doubles, number);
        floats = *end ? doubles : digest_real(floats, (float)number);
    }
    return setting->is_read && (setting->digest == doubles || setting->digest == floats);
}

/* A convolution may repeat its weight's sizes. */
static bool repeats_weight(const Graph *graph, const Op *op, const Attribute *attribute) {
    if (!text_equal(attribute->name, "kernel_shape") || !text_starts(op->type, "Conv") ||
        attribute->kind != ATTRIBUTE_INT || op->inputs.count < 2 || op->inputs.items[1] == NONE)
        return false;
    const ValueType *weight = &graph->values.items[op->inputs.items[1]].type;
    bool same = weight->rank == attribute->count + 2;
    for (int i = 0; same && i < attribute->count; i++)
        same = weight->dims[i + 2].size == attribute->ints[i];
    return same;
}

static void add_attributes(const Graph *graph, const Op *op, Indices rules, OpSettings *settings) {
    for (int i = 0; i < op->attribute_count; i++) {
        const Attribute *attribute = &op->attributes[i];
        if (attribute->kind == ATTRIBUTE_BLOCK || repeats_weight(graph, op, attribute))
            continue;
        OpSetting setting = attribute_setting(graph, op, attribute);
        const SettingRule *rule = find_rule(graph, op, rules, attribute->name);
        if (!rule || !rule->usual || depends_on_opset(rule) || !is_all(&setting, rule->usual))
            vec_push(settings, setting);
    }
    const Block *function = op->function == NONE ? NULL : &graph->blocks.items[op->function];
    for (int i = 0; function && i < function->attribute_count; i++) {
        const Attribute *usual = &function->attributes[i];
        if (usual->kind == ATTRIBUTE_BLOCK || op_attribute(op, usual->name))
            continue;
        vec_push(settings, attribute_setting(graph, op, usual));
        vec_last(settings)->is_default = true;
    }
}

/* A default that an opset has changed is spelt out, since leaving it out says different things. */
static void add_default(SettingsReader *reader, const SettingRule *rule, OpSettings *settings) {
    int64_t *number = arena_new(&reader->arena, int64_t);
    text_to_int(rule->usual, number);
    Attribute attribute = {.name = rule->name, .kind = ATTRIBUTE_INT, .count = 1, .ints = number};
    vec_push(settings, make_setting(reader->model->graph, NULL, &attribute));
    vec_last(settings)->is_default = true;
}

static bool add_input(SettingsReader *reader, const Op *op, const SettingRule *rule,
                      OpSettings *settings) {
    const Graph *graph = reader->model->graph;
    int value = rule->input < op->inputs.count ? op->inputs.items[rule->input] : NONE;
    if (value == NONE || !value_is_fixed(graph, value))
        return false;
    const Value *own = &graph->values.items[value];
    bool has_values = own->tensor == NONE ? own->producer != NONE
                                          : is_short(model_tensor(reader->model, own->tensor));
    if (!has_values)
        return false;
    OpSetting setting = load_constant(reader, value);
    setting.name = rule->name;
    setting.port = rule->input;
    bool is_usual = rule->usual && is_all(&setting, rule->usual);
    bool is_placeholder = !item_count(&setting.attribute) && text_equal(op->type, "Resize");
    if (!is_usual && !is_placeholder)
        vec_push(settings, setting);
    return true;
}

uint32_t op_settings(SettingsReader *reader, const Op *op, OpSettings *settings) {
    const Graph *graph = reader->model->graph;
    Indices rules = rules_of(reader, op);
    uint32_t taken = 0;
    settings->count = 0;
    add_attributes(graph, op, rules, settings);
    for (int i = 0; i < rules.count; i++) {
        const SettingRule *rule = &setting_rules[rules.items[i]];
        if (rule->input && add_input(reader, op, rule, settings))
            taken |= 1U << rule->input;
        if (depends_on_opset(rule) && holds_in(rule, graph, op) && !op_attribute(op, rule->name))
            add_default(reader, rule, settings);
    }
    return taken;
}

/* Text. */

static void add_rest(Text *text, int64_t count) {
    if (count > SHOWN_ITEMS)
        text_addf(text, ", … %s in all", number_grouped(count).text);
}

static void add_array(Text *text, const Array *array, bool with_type) {
    double values[2 * SHOWN_ITEMS];
    Error ignored;
    int64_t count = MIN(array->count, SHOWN_ITEMS);
    bool is_read =
        array->rank != NONE && (!count || array_read_run(array, 0, count, values, &ignored));
    if (with_type || !is_read)
        text_addf(text, "%s ", dtype_name(array->dtype));
    if (array->rank > 1 || !is_read)
        array_add_shape(text, array);
    if (!is_read)
        return;
    text_add(text, array->rank > 1 ? " = " : "");
    text_add(text, array->rank ? "[" : "");
    for (int64_t i = 0; i < count; i++) {
        text_add(text, i ? ", " : "");
        repr_add_exact(text, array->dtype->repr, values, i);
    }
    add_rest(text, array->count);
    text_add(text, array->rank ? "]" : "");
}

void setting_add_text(Text *text, const OpSetting *setting) {
    const Attribute *attribute = &setting->attribute;
    text_add(text, attribute->is_list ? "[" : "");
    for (int i = 0; i < MIN(attribute->count, SHOWN_ITEMS); i++) {
        text_add(text, i ? ", " : "");
        if (attribute->kind == ATTRIBUTE_INT)
            text_add_int(text, attribute->ints[i]);
        else if (attribute->kind == ATTRIBUTE_REAL)
            text_add(text, number_shortest(attribute->reals[i], attribute->single).text);
        else if (attribute->kind == ATTRIBUTE_TENSOR)
            add_array(text, &attribute->tensors[i], setting->value == NONE);
        else
            text_addf(text, "%s%.200s", attribute->kind == ATTRIBUTE_REFERENCE ? "@" : "",
                      attribute->texts[i]);
    }
    add_rest(text, attribute->count);
    text_add(text, attribute->is_list ? "]" : "");
    text_add(text, setting->is_default ? " (default)" : "");
}
