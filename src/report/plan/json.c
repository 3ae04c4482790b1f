#include "report/graph/json.h"
#include "report/describe.h"
#include "report/graph/ops.h"
#include "report/plan/nodes.h"

static cJSON *ints_to_json(const int *numbers, int count) {
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(list, json_new_int(numbers[i]));
    return list;
}

static void add_module(cJSON *json, const char *path_key, const char *type_key, const Model *model,
                       int module) {
    json_add(json, path_key, module_path_to_json(model, module));
    json_add_text(json, type_key, module == NONE ? NULL : model_module(model, module)->type);
}

static void add_ports(cJSON *list, const Subject *subject, const Plan *plan, Indices values,
                      bool made) {
    for (int i = 0; i < values.count; i++) {
        int index = values.items[i];
        if (index == NONE)
            continue;
        const Value *value = &plan->model->graph->values.items[index];
        const ValueType *type = type_of_value(subject, index);
        cJSON *json = cJSON_CreateObject();
        json_add_int(json, "id", index);
        json_add_text(json, "name", value->name);
        json_add(json, "dtype", dtype_to_json(type->dtype));
        json_add(json, "shape", dims_to_json(type));
        json_add_text(json, "device", plan->devices.items[plan->value_devices[index]].name);
        json_add(json, made ? "consumers" : "producer",
                 made ? ints_to_json(value->consumers, value->consumer_count)
                      : int_or_null(value->producer));
        cJSON_AddItemToArray(list, json);
    }
}

static cJSON *op_to_json(const Subject *subject, const Plan *plan, int index) {
    const Op *op = &plan->model->graph->ops.items[index];
    Line instruction = {0};
    describe_instruction(&instruction, subject, index, true);
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "id", index);
    json_add_text(json, "name", op->name);
    json_add_text(json, "type", op->type);
    add_module(json, "module", "module_type", plan->model, op->module);
    json_add_text(json, "instruction", text_string(&instruction.text));
    cJSON *inputs = json_add(json, "inputs", cJSON_CreateArray());
    add_ports(inputs, subject, plan, op->inputs, false);
    add_ports(inputs, subject, plan, op->captures, false);
    add_ports(json_add(json, "outputs", cJSON_CreateArray()), subject, plan, op->outputs, true);
    line_free(&instruction);
    return json;
}

static void write_segment(JsonWriter *writer, const Subject *subject, const Plan *plan, int index) {
    const PlanSegment *segment = &plan->segments.items[index];
    json_begin_object(writer, NULL);
    json_write(writer, "id", json_new_int(index));
    json_write(writer, "device", json_new_text(plan->devices.items[segment->device].name));
    json_write(writer, "op_count", json_new_int(segment->ops.count));
    json_write(writer, "layer_count", json_new_int(segment->layer_count));
    json_write(writer, "stage", json_new_int(segment->stage));
    json_write(writer, "predecessors",
               ints_to_json(segment->predecessors.items, segment->predecessors.count));
    json_write(writer, "dependents",
               ints_to_json(segment->dependents.items, segment->dependents.count));
    json_write(writer, "initial_dependencies", json_new_int(segment->predecessors.count));
    json_write(writer, "makes_output", cJSON_CreateBool(segment->makes_output));
    json_write(writer, "fence", cJSON_CreateBool(segment->needs_fence));
    json_write(writer, "bytes_in", json_new_int(segment->bytes_in));
    json_begin_array(writer, "layers");
    for (int layer = 0, i = 0; layer < segment->layer_count; layer++) {
        json_begin_array(writer, NULL);
        for (; i < segment->ops.count && plan->op_layers[segment->ops.items[i]] == layer; i++)
            json_write(writer, NULL, op_to_json(subject, plan, segment->ops.items[i]));
        json_end(writer);
    }
    json_end(writer);
    json_end(writer);
}

static cJSON *module_to_json(const Plan *plan, const ModuleLinks *links, int index) {
    const Model *model = plan->model;
    const Module *module = model_module(model, index);
    cJSON *json = cJSON_CreateObject();
    add_module(json, "path", "type", model, index);
    json_add_text(json, "config", module->config);
    cJSON *sides[] = {json_add(json, "in", cJSON_CreateArray()),
                      json_add(json, "out", cJSON_CreateArray())};
    for (int link = links->first[index]; link != NONE; link = links->next[link]) {
        const Connection *connection = &plan->connections.items[link / 2];
        cJSON *item = cJSON_CreateObject();
        add_module(item, "module", "type", model, link % 2 ? connection->to : connection->from);
        json_add_int(item, "port", link % 2 ? connection->to_port : connection->from_port);
        json_add_text(item, "value", model->graph->values.items[connection->value].name);
        cJSON_AddItemToArray(sides[link % 2], item);
    }
    cJSON *tensors = json_add(json, "tensors", cJSON_CreateArray());
    for (int at = module->first; at < module->own; at++) {
        const Tensor *tensor = model_tensor(model, model->order[at]);
        const char *device = plan->devices.items[plan->tensor_devices[model->order[at]]].name;
        if (tensor->piece_of == NONE)
            cJSON_AddItemToArray(tensors, tensor_to_json_on(model, tensor, device));
    }
    return json;
}

static void write_modules(JsonWriter *writer, const Plan *plan) {
    Arena scratch = {0};
    ModuleLinks links = module_links(&scratch, plan);
    json_begin_array(writer, "modules");
    for (int i = 0; i < model_module_count(plan->model); i++)
        if (model_module(plan->model, i)->own > model_module(plan->model, i)->first ||
            links.first[i] != NONE)
            json_write(writer, NULL, module_to_json(plan, &links, i));
    json_end(writer);
    arena_free(&scratch);
}

static void write_transfers(JsonWriter *writer, const Plan *plan) {
    json_begin_array(writer, "transfers");
    for (int i = 0; i < plan->transfers.count; i++) {
        const Transfer *transfer = &plan->transfers.items[i];
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "value", plan->model->graph->values.items[transfer->value].name);
        json_add_text(json, "from", plan->devices.items[transfer->from].name);
        json_add_text(json, "to", plan->devices.items[transfer->to].name);
        json_add_int(json, "bytes", transfer->bytes);
        json_add_bool(json, "lower_bound", transfer->lower_bound);
        json_write(writer, NULL, json);
    }
    json_end(writer);
}

static void write_devices(JsonWriter *writer, const Plan *plan) {
    json_begin_array(writer, "devices");
    for (int i = 0; i < plan->devices.count; i++) {
        const PlanDevice *device = &plan->devices.items[i];
        if (!plan_uses_device(plan, i))
            continue;
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "name", device->name);
        bool lacks_activations = !plan->model->graph && !plan->answer;
        for (int use = 0; use < USE_COUNT; use++) {
            bool is_null = use == USE_ACTIVATIONS && lacks_activations;
            json_add(json, use_names[use], int_or_null(is_null ? NONE : device->usage.bytes[use]));
        }
        json_add_int(json, "in_use", plan_device_use(device));
        json_add(json, "available", int_or_null(device->capacity));
        json_add(json, "fits",
                 device->capacity == NONE ? cJSON_CreateNull()
                                          : cJSON_CreateBool(!plan_device_overflows(device)));
        json_add_bool(json, "lower_bound", device->lower_bound);
        if (plan->workload.training)
            json_add_int(json, "spike", device->usage.spike);
        if (device->measured_peak != NONE)
            json_add_int(json, "measured_peak", device->measured_peak);
        json_write(writer, NULL, json);
    }
    json_end(writer);
}

static void write_answer(JsonWriter *writer, const Plan *plan) {
    const FitAnswer *answer = plan->answer;
    json_write(writer, "max_context", int_or_null(answer->max_context));
    json_begin_array(writer, "changes");
    for (int i = 0; i < answer->remedies.count; i++) {
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "flags", answer->remedies.items[i].flags);
        json_add_int(json, "in_use", answer->remedies.items[i].in_use);
        json_write(writer, NULL, json);
    }
    json_end(writer);
    messages_to_json(writer, "assumptions", &answer->assumptions);
}

static void write_verdict(JsonWriter *writer, const Plan *plan) {
    PlanDevice all = plan_all_devices(plan);
    bool known = !plan_fits(plan) || all.capacity != NONE;
    json_write(writer, "fits", known ? cJSON_CreateBool(plan_fits(plan)) : cJSON_CreateNull());
    json_write(writer, "lower_bound", cJSON_CreateBool(all.lower_bound));
    json_begin_array(writer, "unknown");
    for (int use = 0; use < USE_COUNT; use++)
        if (plan->unknown[use])
            json_write(writer, NULL, json_new_text(use_names[use]));
    json_end(writer);
    if (plan->answer)
        write_answer(writer, plan);
}

static cJSON *plan_totals_to_json(const Subject *subject, const Plan *plan) {
    const Block *main = plan->model->graph ? &plan->model->graph->blocks.items[MAIN_BLOCK] : NULL;
    PlanDevice all = plan_all_devices(plan);
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "tensors", model_totals(plan->model)->tensors);
    json_add(json, "ops", int_or_null(main ? main->ops.count : NONE));
    json_add(json, "inputs", int_or_null(main ? main->inputs.count : NONE));
    json_add(json, "outputs", int_or_null(main ? main->outputs.count : NONE));
    json_add_int(json, "chunks", plan->segments.count);
    json_add_int(json, "stages", plan->stage_count);
    json_add(json, "flops",
             main ? json_new_real(subject->costs->modules[ROOT_MODULE].flops, false)
                  : cJSON_CreateNull());
    json_add_int(json, "memory", plan_device_use(&all));
    json_add_bool(json, "lower_bound",
                  all.lower_bound ||
                      (main && subject->costs->modules[ROOT_MODULE].flops_lower_bound));
    return json;
}

void plan_to_json(JsonWriter *writer, const char *key, const Subject *given, const Plan *plan) {
    Subject bound = plan_subject(given, plan);
    const Subject *subject = &bound;
    json_begin_object(writer, key);
    json_begin_array(writer, "chunks");
    for (int i = 0; i < plan->segments.count; i++)
        write_segment(writer, subject, plan, i);
    json_end(writer);
    write_modules(writer, plan);
    write_transfers(writer, plan);
    if (plan->spread.count && plan->workload.split == SPLIT_LAYERS)
        messages_to_json(writer, "places", &plan->spread);
    write_devices(writer, plan);
    json_write(writer, "totals", plan_totals_to_json(subject, plan));
    write_verdict(writer, plan);
    caveats_to_json(writer, plan->model);
    json_end(writer);
}
