#include "formats/onnx/aliases.h"

#include "architecture/exported.h"

static const Value *value_at(const Naming *naming, int value) {
    return &naming->wiring->graph->values.items[value];
}

/* The op that computes with a weight; `*value` becomes what it gets. NULL if there is none. */
static const Op *find_use(Naming *naming, int *value) {
    const Op *op = wiring_consumer(naming->wiring, *value);
    for (int step = 0; op && step < LONGEST_DETOUR; step++) {
        bool transposes = op_is(op, "Transpose") && op_result(op) != NONE;
        if (!transposes && !exported_hands_on(op, *value))
            break;
        *value = op_result(op);
        op = wiring_consumer(naming->wiring, *value);
    }
    return op;
}

/* The name of the tensor that `value` comes from, if it is a bias. */
static const char *bias_name(Naming *naming, int value) {
    for (int step = 0; value != NONE && step < LONGEST_DETOUR; step++) {
        const char *name = value_at(naming, value)->name;
        const char *label = text_after_last(name, '.');
        if (exported_is_own_name(name) &&
            (text_equal(label, "bias") || text_equal(label, "bias_quantized")))
            return name;
        const Op *op = wiring_producer(naming->wiring, value);
        value = op && exported_hands_on(op, op_input(op, 0)) ? op_input(op, 0) : NONE;
    }
    return NULL;
}

const char *naming_find_bias(Naming *naming, int value) {
    const Op *use = find_use(naming, &value);
    WeightRole role = use ? exported_role(use, value) : (WeightRole){0};
    if (!role.label)
        return NULL;
    if (exported_bias(use) != NONE || !role.axes)
        return bias_name(naming, exported_bias(use));
    value = op_result(use);
    for (int step = 0; step < LONGEST_DETOUR; step++) {
        const Op *op = wiring_consumer(naming->wiring, value);
        if (op_is(op, "Add"))
            return bias_name(naming, op_other_input(op, value));
        if (op_is(op, "QLinearAdd"))
            return bias_name(naming, op_input(op, op_input(op, 0) == value ? 3 : 0));
        bool rescales = op_is(op, "Mul") && op_is(use, "MatMulInteger");
        if (!op || (!rescales && !exported_hands_on(op, value)))
            break;
        value = op_result(op);
    }
    return NULL;
}

/* A label that the module has already is numbered, as a path would be. */
static void give_label(Naming *naming, int tensor, const char *label) {
    Model *model = naming->model;
    if (model_alias_tensor(model, tensor, label))
        return;
    int *count = map_entry(&naming->counts, model_tensor(model, tensor)->module,
                           model_intern(model, label), strlen(label));
    Text numbered = {0};
    do {
        *count = MAX(*count, 1) + 1;
        text_clear(&numbered);
        text_addf(&numbered, "%s#%d", label, *count);
    } while (!model_alias_tensor(model, tensor, numbered.data));
    text_free(&numbered);
}

void naming_by_use(Naming *naming, int value) {
    const char *name = value_at(naming, value)->name;
    int tensor = value_at(naming, value)->tensor;
    int whole = model_tensor(naming->model, tensor)->piece_of;
    const Op *use = find_use(naming, &value);
    const char *role = use ? exported_role(use, value).label : NULL;
    size_t stem = exported_stem(name, NULL);
    const char *last = text_after_last(name, '/');
    Text label = {0};
    if (role)
        text_add(&label, role);
    else if (last < name + stem)
        text_append(&label, last, name + stem - last);
    if (whole == NONE) /* codes that stay as they are stored say so */
        text_add(&label, name + stem);
    if (label.length)
        give_label(naming, whole == NONE ? tensor : whole, label.data);
    text_free(&label);
}

static void drop_suffix(Model *model, int index) {
    const Tensor *tensor = model_tensor(model, index);
    Text text = {0};
    if (!tensor->label_is_path &&
        text_equal(tensor_add_place(&text, tensor), tensor_path(tensor))) {
        text_clear(&text);
        text_append(&text, tensor->label, exported_stem(tensor->label, NULL));
        model_alias_tensor(model, index, text_string(&text));
    }
    text_free(&text);
}

void naming_decoded(Naming *naming, const Quantization *quantization) {
    Model *model = naming->model;
    for (int i = 0; i < quantization->weights.count; i++) {
        const Quantized *weight = &quantization->weights.items[i];
        int codes = value_at(naming, weight->value)->tensor;
        int whole = model_tensor(model, codes)->piece_of;
        if (whole == NONE || weight->verdict != VERDICT_CERTAIN)
            continue;
        if (!model_tensor(model, whole)->aliased)
            drop_suffix(model, whole);
        if (!model_tensor(model, whole)->aliased)
            continue;
        affine_name_piece(model, whole, codes, "@stored");
        affine_name_piece(model, whole, weight->layout.scales.tensor, "_scale");
        affine_name_piece(model, whole, weight->layout.zeros.tensor, "_zero_point");
        affine_name_piece(model, whole, weight->layout.groups.tensor, "_g_idx");
    }
}
