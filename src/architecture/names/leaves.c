#include "architecture/names/leaves.h"

#include "architecture/names/roles.h"

#define WEIGHT "weight"
#define BIAS "bias"

static const char *const kernels[] = {"kernel", "depthwise_kernel", "w", NULL};

static const struct {
    const char *own, *in_pytorch;
} counterparts[] = {
    {"kernel", WEIGHT},
    {"depthwise_kernel", WEIGHT},
    {"w", WEIGHT},
    {"scale", WEIGHT},
    {"gamma", WEIGHT},
    {"embedding", WEIGHT},
    {"embeddings", WEIGHT},
    {"b", BIAS},
    {"offset", BIAS},
    {"beta", BIAS},
    {"mean", "running_mean"},
    {"moving_mean", "running_mean"},
    {"var", "running_var"},
    {"moving_variance", "running_var"},
};

bool leaf_is_kernel(const Tensor *tensor) {
    return tensor_form(tensor)->rank >= 2 && text_index(tensor->label, kernels) != NONE;
}

bool leaf_has_heads_first(const Model *model, const Tensor *tensor) {
    static const char *const labels[] = {"q_einsum", "kv_einsum", "qkv_einsum", NULL};
    return text_index(model_module(model, tensor->module)->label, labels) != NONE;
}

const char *leaf_in_pytorch(const char *label) {
    for (int i = 0; i < COUNT_OF(counterparts); i++)
        if (text_equal(label, counterparts[i].own))
            return counterparts[i].in_pytorch;
    return NULL;
}

/* Such a module has a weight, a bias and two statistics at the most, and nothing inside it. */
static bool stands_for(const Model *model, const Tensor *tensor, const char *name) {
    enum { MOST_LEAVES = 4 };
    const Module *module = model_module(model, tensor->module);
    if (module->child_count || module->own - module->first > MOST_LEAVES ||
        !text_equal(leaf_in_pytorch(tensor->label), name))
        return false;
    for (int at = module->first; at < module->own; at++) {
        const char *label = model_tensor(model, model->order[at])->label;
        if (label_is_weight(label) || (!leaf_in_pytorch(label) && !label_is_bias(label)))
            return false;
    }
    return true;
}

bool leaf_is_weight(const Model *model, const Tensor *tensor) {
    return label_is_weight(tensor->label) || stands_for(model, tensor, WEIGHT);
}

bool leaf_is_bias(const Model *model, const Tensor *tensor) {
    return label_is_bias(tensor->label) || stands_for(model, tensor, BIAS);
}

/* The size that all of the module's tensors have on an axis, or 0. */
static int64_t common_size(const Model *model, const Module *module, int axis) {
    int64_t size = 0;
    bool has_norm = false; /* whose scale would have one axis, without a scan */
    for (int at = module->first; at < module->end; at++) {
        const Tensor *tensor = model_tensor(model, model->order[at]);
        const Array *form = tensor_form(tensor);
        if (form->rank < 2 || text_equal(tensor->label, WEIGHT) ||
            (size && form->shape[axis] != size))
            return 0;
        size = form->shape[axis];
        has_norm = has_norm || (form->rank == 2 && text_equal(tensor->label, "scale"));
    }
    return has_norm ? size : 0;
}

/* MaxText puts the layers on the second axis. */
LayerScan leaf_scan(const Model *model, int module) {
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = common_size(model, model_module(model, module), axis);
        if (size)
            return (LayerScan){(int)MIN(size, INT32_MAX), axis};
    }
    return (LayerScan){0};
}

int leaf_find(const Model *model, int module, const char *path) {
    Text whole = {0};
    model_add_path(&whole, model, ROOT_MODULE, module);
    text_addf(&whole, "%s%s", whole.length ? "." : "", path);
    int found = model_find_tensor(model, whole.data);
    text_free(&whole);
    return found;
}

int leaf_growth(const Model *model, int module) {
    int kernel = leaf_find(model, module, "kernel");
    const Array *form = kernel == NONE ? NULL : tensor_form(model_tensor(model, kernel));
    if (!form || form->rank < 2)
        return 0;
    return COMPARE(form->shape[form->rank - 1], form->shape[form->rank - 2]);
}
