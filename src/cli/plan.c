#include "report/plan/plan.h"

#include "cli/graphs.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "io/local.h"
#include "io/remote/url.h"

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
        plan_to_json(&(JsonWriter){.file = stdout}, NULL, subject, plan);
        plan_free(plan);
    } else {
        PlanForm usual = plan_usual_form(subject->model, request_has(request, "place"));
        Outline *outline =
            plan_outline_new(subject, plan, request_has(request, "brief") ? PLAN_BRIEF : usual);
        output_provenance(subject);
        output_and_free(outline);
    }
    return status;
}

/* Several sources, or the variants of one, on their way into one table. */
typedef struct {
    Request request; /* first, since a report is given only that */
    const char *source;
    const char *variant; /* or NULL */
    JsonWriter writer;
    bool any_fits;
    Error failure; /* the last, if it has a text */
} Choice;

static void write_row(Choice *choice, const Subject *subject, const Plan *plan) {
    json_begin_object(&choice->writer, NULL);
    json_write(&choice->writer, "source", json_new_text(subject->model->source));
    json_write(&choice->writer, "variant", json_new_text(choice->variant));
    plan_to_json(&choice->writer, "plan", subject, plan);
    json_end(&choice->writer);
}

static void print_row(const Choice *choice, const Plan *plan) {
    Line line = {0};
    if (choice->variant)
        line_addf(&line, STYLE_DTYPE, "  %s", choice->variant);
    else
        line_add(&line, STYLE_BOLD, plan->model->source);
    if (!plan_row_has_room_for(text_string(&line.text)))
        output_line(&line);
    plan_describe_row(&line, plan, choice->variant);
    output_line(&line);
    line_free(&line);
}

static Status report_row(const Request *request, const Subject *subject, Error *error) {
    Choice *choice = (Choice *)request;
    Plan *plan = make_plan(request, subject, error);
    if (!plan)
        return status_of(fail_in(error, "%s", subject->model->source));
    if (request_has(request, "json"))
        write_row(choice, subject, plan);
    else
        print_row(choice, plan);
    choice->any_fits |= plan_fits(plan);
    plan_free(plan);
    return STATUS_FINE;
}

static Model *open_choice(const Choice *choice, SourceVariants *variants, Error *error) {
    const Request *request = &choice->request;
    SourceOptions options = request_source_options(request);
    options.choices = variants;
    if (choice->source != request->arguments[0])
        options.adapter = NULL;
    if (choice->variant)
        options.variant = choice->variant;
    if (request_has(request, "record"))
        return recording_open(request, choice->source, options, error);
    Meter meter;
    meter_start_opening(&meter, choice->source);
    Model *model = source_open(choice->source, &options, NULL, error);
    meter_stop(&meter);
    return model;
}

/* A source that fails costs only its own row. One that has `variants` gets none. */
static void add_row(Choice *choice, SourceVariants *variants) {
    Error error;
    Model *model = open_choice(choice, variants, &error);
    if (!model && variants && variants->count)
        return;
    Status status =
        model ? graph_report(&choice->request, model, false, report_row, &error) : STATUS_ERROR;
    if (request_conclude(model, status, &error) != STATUS_ERROR)
        return;
    if (*choice->failure.text)
        output_message(choice->failure.text);
    choice->failure = error;
}

static void add_source(Choice *choice, const char *source) {
    SourceVariants variants = {0};
    choice->source = source;
    choice->variant = NULL;
    add_row(choice, &variants);
    if (variants.count && !request_has(&choice->request, "json")) {
        output_text(STYLE_BOLD, url_without_secrets(&variants.arena, source));
    }
    for (int i = 0; i < variants.count; i++) {
        choice->variant = variants.items[i].name;
        add_row(choice, NULL);
    }
    arena_free(&variants.arena);
}

static Status choose(const Request *request, const Workload *work, Error *error) {
    Choice choice = {.request = *request, .writer = {.file = stdout}};
    bool is_json = request_has(request, "json");
    if (is_json) {
        json_begin_object(&choice.writer, NULL);
        json_begin_array(&choice.writer, "models");
    } else {
        Line line = {0};
        plan_describe_columns(&line, work);
        output_line(&line);
        line_free(&line);
    }
    for (int i = 0; i < request->argument_count; i++)
        add_source(&choice, request->arguments[i]);
    if (is_json) {
        json_end(&choice.writer);
        json_end(&choice.writer);
    }
    *error = choice.failure;
    if (*choice.failure.text)
        return STATUS_ERROR;
    return choice.any_fits ? STATUS_FINE : STATUS_FINDING;
}

/* A part wins over a file of its name, as in "plan . unet". */
static bool names_several(const Request *request) {
    if (request->argument_count != 2)
        return request->argument_count > 2;
    const char *second = request->arguments[1];
    if (source_is_remote(second))
        return true;
    if (!local_has(second) && !strpbrk(second, "/:"))
        return false;
    Model *model = request_open(request, 0, &(Error){0});
    bool is_part = model && graph_has_part(model, second);
    model_release(model);
    return !is_part;
}

static Status run(const Request *request, Error *error) {
    Workload work = {0};
    if (!read_workload(request, &work, error))
        return STATUS_ERROR;
    if (names_several(request))
        return choose(request, &work, error);
    Status status = graph_run(request, false, print, error);
    bool has_variants = status == STATUS_ERROR && error->kind == ERROR_CHOICE;
    return has_variants && request->argument_count == 1 ? choose(request, &work, error) : status;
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
    {"capacity", "SIZE",
     "the devices' memory, as in 24GiB, 8x80GiB or cuda:0=24GiB; without --place, the model is spread over them",
     0},
    {"place", "GLOB=DEVICE", "move the modules that match; may be repeated, and the last wins", 0},
    OPTION_DIM,
    OPTION_RECORD,
    {"brief", NULL, "memory, totals and a line for each chunk", 0},
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"inference on one GPU", "plan model --context 32k --capacity 24GiB"},
    {"which of these fits, or which variant of a GGUF repository",
     "plan model hf://Qwen/Qwen3-8B --context 32k --capacity 24GiB"},
    {"training a LoRA on two", "plan model --train adamw --lora 16 --capacity 2x80GiB"},
    {0},
};

const Command command_plan = {
    .name = "plan",
    .arguments = "SOURCE... [PART]",
    .topic = TOPIC_MODEL,
    .summary = "whether it fits: memory by device, and the execution plan",
    .options = options,
    .examples = examples,
    .run = run,
};
