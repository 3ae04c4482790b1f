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

/* On a line of its own. A terminal that is too narrow gets its end. */
static void print_name(const char *name) {
    Line line = {0};
    line_add_tail(&line, STYLE_BOLD, name, output_columns(INT32_MAX));
    output_line(&line);
    line_free(&line);
}

/* A verdict that has no room beside the sizes goes under them. */
static void print_row(const Choice *choice, const Plan *plan) {
    enum { GAP = 2, INDENT = 4 };
    Line line = {0};
    if (choice->variant)
        line_addf(&line, STYLE_DTYPE, "  %s", choice->variant);
    else if (plan_row_has_room_for(plan->model->source))
        line_add(&line, STYLE_BOLD, plan->model->source);
    else
        print_name(plan->model->source);
    if (!plan_row_has_room_for(text_string(&line.text)))
        output_line(&line);
    plan_describe_sizes(&line, plan);
    Line verdict = {0};
    plan_describe_verdict(&verdict, plan, choice->variant);
    if (line.width + GAP + verdict.width > output_columns(INT32_MAX))
        output_line(&line);
    line_space(&line, line.width ? GAP : INDENT);
    line_add_line(&line, &verdict);
    output_line(&line);
    line_free(&verdict);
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

/* A source that fails costs only its own row. This takes the model's reference. */
static void add_row(Choice *choice, Model *model, Error *error) {
    Status status =
        model ? graph_report(&choice->request, model, false, report_row, error) : STATUS_ERROR;
    if (request_conclude(model, status, error) != STATUS_ERROR)
        return;
    if (*choice->failure.text)
        output_message(choice->failure.text);
    choice->failure = *error;
}

/* Without a model, it has variants or an error. */
typedef struct {
    Model *model;
    SourceVariants variants;
    Error error;
} Opened;

static void open_source(Choice *choice, int index, Opened *opened) {
    *opened = (Opened){0};
    choice->source = choice->request.arguments[index];
    choice->variant = NULL;
    opened->model = open_choice(choice, &opened->variants, &opened->error);
}

/* Frees what was opened. */
static void add_source(Choice *choice, Opened *opened) {
    SourceVariants *variants = &opened->variants;
    if (opened->model || !variants->count)
        add_row(choice, opened->model, &opened->error);
    if (variants->count && !request_has(&choice->request, "json"))
        print_name(url_without_secrets(&variants->arena, choice->source));
    for (int i = 0; i < variants->count; i++) {
        choice->variant = variants->items[i].name;
        add_row(choice, open_choice(choice, NULL, &opened->error), &opened->error);
    }
    arena_free(&variants->arena);
}

static void begin_table(Choice *choice, const Workload *work) {
    if (request_has(&choice->request, "json")) {
        json_begin_object(&choice->writer, NULL);
        json_begin_array(&choice->writer, "models");
        return;
    }
    Line line = {0};
    plan_describe_columns(&line, work);
    output_line(&line);
    line_free(&line);
}

/* A second argument may be a part, which wins over a file of its name, as in "plan . unet". */
static Status choose(const Request *request, const Workload *work, Error *error) {
    Choice choice = {.request = *request, .writer = {.file = stdout}};
    Opened opened;
    open_source(&choice, 0, &opened);
    if (request->argument_count == 2 && opened.model &&
        graph_has_part(opened.model, request->arguments[1])) {
        arena_free(&opened.variants.arena);
        return graph_run_on(request, opened.model, false, print, error);
    }
    begin_table(&choice, work);
    add_source(&choice, &opened);
    for (int i = 1; i < request->argument_count; i++) {
        open_source(&choice, i, &opened);
        add_source(&choice, &opened);
    }
    if (request_has(request, "json")) {
        json_end(&choice.writer);
        json_end(&choice.writer);
    }
    *error = choice.failure;
    if (*choice.failure.text)
        return STATUS_ERROR;
    return choice.any_fits ? STATUS_FINE : STATUS_FINDING;
}

static bool may_name_several(const Request *request) {
    if (request->argument_count != 2)
        return request->argument_count > 2;
    const char *second = request->arguments[1];
    return source_is_remote(second) || local_has(second) || strpbrk(second, "/:");
}

static Status run(const Request *request, Error *error) {
    Workload work = {0};
    if (!read_workload(request, &work, error))
        return STATUS_ERROR;
    if (may_name_several(request))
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
