#include "report/plan/plan.h"

#include "cli/graphs.h"
#include "cli/output.h"

static bool read_workload(const Request *request, Workload *work, Error *error) {
    for (int i = 0; i < request->given.count; i++) {
        const Given *given = &request->given.items[i];
        const char *name = given->option->name;
        const char *value = given->option->value ? given->value : NULL;
        if (text_index(name, workload_options) != NONE && !workload_set(work, name, value, error))
            return false;
    }
    return workload_check(work, error);
}

/* The options have been checked by now. */
static Plan *make_plan(const Request *request, const Subject *subject, Error *error) {
    Bindings bindings = {0};
    PlanOptions options = {.bindings = &bindings};
    options.places = request_all(request, "place", &options.place_count);
    options.capacities = request_all(request, "capacity", &options.capacity_count);
    read_workload(request, &options.workload, error);
    int count;
    char **dims = request_all(request, "dim", &count);
    for (int i = 0; i < count; i++)
        shapes_parse_binding(subject->model, dims[i], &bindings, error);
    Plan *plan = plan_new(subject->model, subject->shapes, &options, error);
    vec_free(&bindings);
    return plan;
}

static Status print(const Request *request, const Subject *subject, Error *error) {
    Plan *plan = make_plan(request, subject, error);
    if (!plan)
        return status_of(fail_in(error, "%s", subject->model->source));
    Status status = plan_fits(plan) ? STATUS_FINE : STATUS_FINDING;
    if (request_has(request, "json")) {
        plan_to_json(&(JsonWriter){.file = stdout}, subject, plan);
        plan_free(plan);
    } else {
        PlanForm usual = plan_usual_form(subject->model, request_has(request, "place"));
        Outline *outline =
            plan_outline_new(subject, plan, request_has(request, "brief") ? PLAN_BRIEF : usual);
        output_provenance(subject);
        output_outline(outline);
        outline_free(outline);
    }
    return status;
}

static Status run(const Request *request, Error *error) {
    if (!read_workload(request, &(Workload){0}, error))
        return STATUS_ERROR;
    return graph_run(request, false, print, error);
}

static const Option options[] = {
    {"context", "N", "tokens in a sequence, as in 32k; counts the KV cache", 0},
    {"batch", "N", "sequences at once; under fsdp, on each device", 0},
    {"dtype", "DTYPE", "count the weights as bf16, fp8, int8, nf4, q4_k, ...", 0},
    {"cache-dtype", "DTYPE", "count the KV cache as f16, fp8, q8_0, ...", 0},
    {"train", "sgd|adamw|adamw8bit|muon", "count gradients, optimizer state and activations", 0},
    {"mixed", NULL, "train in bf16, with f32 master weights", 0},
    {"lora", "RANK", "train only a LoRA, on every linear layer", 0},
    {"checkpointing", NULL, "recompute each layer in the backward pass", 0},
    {"split", "layers|tensor|fsdp", "how the devices share the model", 0},
    {"reserve", "SIZE", "memory kept free on each GPU (default: 1GiB with any option above)", 0},
    {"capacity", "DEVICE=SIZE",
     "the devices' memory, as in 2x24GiB or cuda:0=24GiB; without --place, the model is spread over them",
     0},
    {"place", "GLOB=DEVICE", "move the modules that match; may be repeated, and the last wins", 0},
    OPTION_DIM,
    OPTION_RECORD,
    {"brief", NULL, "memory, totals and a line for each chunk", 0},
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"inference on one GPU", "plan model --context 32k --capacity 1x24GiB"},
    {"training a LoRA on two", "plan model --train adamw --lora 16 --capacity 2x80GiB"},
    {0},
};

const Command command_plan = {
    .name = "plan",
    .arguments = "SOURCE [PART]",
    .topic = TOPIC_MODEL,
    .summary = "whether it fits: memory by device, and the execution plan",
    .options = options,
    .examples = examples,
    .run = run,
};
