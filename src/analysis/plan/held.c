/* What is on each device from start to end: weights and, of a process, its gradients and its
 * optimizer's state. */
#include "analysis/plan/plan.h"
#include "architecture/purpose.h"
#include "live/memory.h"

#include <math.h>

static bool is_on(const Tensor *tensor, const char *device) {
    return text_equal(tensor_device(tensor) ? tensor_device(tensor) : "cpu", device);
}

static bool is_sharded(const LiveMemories *memories, const Tensor *tensor) {
    for (int i = 0; tensor->kind == KIND_PARAMETER && i < memories->count; i++)
        if (memories->items[i].weights != NONE && is_on(tensor, memories->items[i].device))
            return true;
    return false;
}

static void add_weights(Plan *plan, const LiveMemories *memories) {
    const Model *model = plan->model;
    Map counted = {0}; /* tied tensors that are sent apart take room on both devices */
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        PlanDevice *device = &plan->devices.items[plan->tensor_devices[i]];
        if (tensor->piece_of != NONE || is_sharded(memories, tensor))
            continue;
        if (tensor->tied_to != NONE) {
            int *seen = map_entry(&counted, tensor->tied_to, device->name, strlen(device->name));
            bool beside_owner = plan->tensor_devices[tensor->tied_to] == plan->tensor_devices[i];
            if (*seen != NONE || beside_owner)
                continue;
            *seen = i;
        }
        Use use = purpose_is_optimizers(model, tensor) ? USE_OPTIMIZER : USE_WEIGHTS;
        usage_add(&device->usage, use, tensor_bytes(tensor));
        device->lower_bound |= !tensor_is_sized(tensor);
    }
    map_free(&counted);
}

/* What a process holds for its parameters goes where they are placed. It stays if none is there, as
 * state that was offloaded does. */
static void add_measured(Plan *plan, const char *source, Use use, int64_t bytes) {
    const Model *model = plan->model;
    if (bytes <= 0)
        return;
    double *shares = mem_array(double, plan->devices.count);
    double all = 0;
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        bool counts = tensor->kind == KIND_PARAMETER && tensor->tied_to == NONE &&
                      (use == USE_WEIGHTS || tensor->trainable != TRAINABLE_NO);
        double own = counts && is_on(tensor, source) ? (double)tensor_bytes(tensor) : 0;
        shares[plan->tensor_devices[i]] += own;
        all += own;
    }
    for (int i = 0; i < plan->devices.count; i++) {
        PlanDevice *device = &plan->devices.items[i];
        bool has_all = all ? shares[i] == all : text_equal(device->name, source);
        if (has_all)
            usage_add(&device->usage, use, bytes);
        else if (shares[i])
            usage_add(&device->usage, use,
                      llround(shares[i] / all * (double)MIN(bytes, INT64_MAX / 2)));
    }
    free(shares);
}

bool plan_is_of_training(const Model *model) {
    LiveMemories memories = {0};
    live_memory_read(model, &memories);
    bool has_gradients = false;
    for (int i = 0; i < memories.count; i++)
        has_gradients |= memories.items[i].gradients > 0;
    vec_free(&memories);
    return has_gradients;
}

void plan_measure_held(Plan *plan) {
    LiveMemories memories = {0};
    live_memory_read(plan->model, &memories);
    add_weights(plan, &memories);
    plan->has_gradients = plan_is_of_training(plan->model);
    for (int i = 0; i < plan->devices.count; i++)
        if (device_is_accelerator(plan->devices.items[i].name))
            usage_add(&plan->devices.items[i].usage, USE_RESERVE, plan->reserve);
    for (int i = 0; i < memories.count; i++) {
        const LiveMemory *memory = &memories.items[i];
        add_measured(plan, memory->device, USE_WEIGHTS, memory->weights);
        add_measured(plan, memory->device, USE_GRADIENTS, memory->gradients);
        add_measured(plan, memory->device, USE_OPTIMIZER, memory->optimizer);
        for (int k = 0; k < plan->devices.count; k++)
            if (text_equal(plan->devices.items[k].name, memory->device))
                plan->devices.items[k].measured_peak = memory->peak;
    }
    vec_free(&memories);
}
