#include "analysis/fit/balance.h"
#include "analysis/fit/course.h"
#include "base/number.h"
#include "model/graph_parts.h"

#include <math.h>

enum { USUAL_CONTEXT = 4 * KILO };
enum { LLAMA_CPP_PASS = 512 }; /* its default --ubatch-size */

void assume(const Reckoning *reckoning, const char *format, ...) {
    FitAnswer *answer = reckoning->answer;
    if (!answer)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&answer->arena, format, arguments);
    va_end(arguments);
    vec_push(&answer->assumptions, text);
}

void add_caveat(FitAnswer *answer, const char *format, ...) {
    if (!answer || answer->caveat)
        return;
    va_list arguments;
    va_start(arguments, format);
    answer->caveat = arena_vprintf(&answer->arena, format, arguments);
    va_end(arguments);
}

void admit_unknown(const Reckoning *reckoning, Use use) {
    if (reckoning->answer)
        reckoning->answer->unknown[use] = true;
}

int64_t portion(int64_t amount, int64_t part, int64_t whole) {
    int64_t product;
    if (checked_mul(amount, part, &product))
        return ceil_div(product, whole);
    double rough = ceil((double)amount / (double)whole * (double)part);
    return rough < 0x1p63 ? (int64_t)rough : INT64_MAX;
}

bool fit_uses_llama_cpp(const Fit *fit, const Workload *work) {
    bool is_ggml = work->packing && work->packing->kind == PACKING_GGML;
    bool is_foreign = work->packing && work->packing->kind == PACKING_LINEAR;
    return !work->training && !is_foreign && (is_ggml || fit->is_gguf);
}

int64_t tokens_in_pass(const Reckoning *reckoning) {
    const Workload *work = reckoning->work;
    int64_t context = MAX(work->context, 1);
    if (!reckoning->is_llama_cpp || reckoning->fit->blueprint->form != FORM_DECODER)
        return context;
    return MIN(context, ceil_div(LLAMA_CPP_PASS, workload_batch(work)));
}

static void choose_types(Reckoning *reckoning) {
    const Workload *work = reckoning->work;
    const DType *own = reckoning->fit->blueprint->cache_dtype;
    if (work->packing && work->packing->kind == PACKING_PLAIN)
        own = dtype_named(work->packing->type);
    if (reckoning->is_llama_cpp)
        own = DTYPE(F32);
    reckoning->stream = own;
    reckoning->product = own;
    if (!work->mixed)
        return;
    reckoning->product = work->packing && own == DTYPE(F16) ? own : DTYPE(BF16);
    if (work->split == SPLIT_FSDP)
        reckoning->stream = reckoning->product;
    else if (!work->lora)
        reckoning->stream = DTYPE(F32);
}

static const Device *device_at(const Fit *fit, int device, int device_count) {
    return &fit->question.devices[device_count == fit->question.device_count ? device : 0];
}

static int64_t reserve_on(const Device *device, const Workload *work) {
    return device_is_accelerator(device->name) ? workload_reserve(work) : 0;
}

static void deal_sites(const Reckoning *reckoning, int device_count, int *site_devices) {
    const FitQuestion *question = &reckoning->fit->question;
    Burden *burdens = mem_array(Burden, question->site_count);
    int64_t *rooms = mem_array(int64_t, device_count);
    for (int i = 0; i < question->site_count; i++) {
        const Need *need = &reckoning->needs[i];
        burdens[i].held = (double)usage_total(&need->usage) + (double)need->copies;
        burdens[i].passing = (double)need->passing;
    }
    for (int i = 0; i < device_count; i++) {
        const Device *device = device_at(reckoning->fit, i, device_count);
        rooms[i] = MAX(device->capacity - reserve_on(device, reckoning->work), 1);
    }
    balance(burdens, question->site_count, rooms, device_count, site_devices);
    free(burdens);
    free(rooms);
}

/* Where devices share each layer, all sites are on the first, and the others are like it. */
static void sum_by_device(const Reckoning *reckoning, int device_count, int *site_devices,
                          Usage *usages) {
    const FitQuestion *question = &reckoning->fit->question;
    bool are_alike = reckoning->work->split != SPLIT_LAYERS;
    for (int i = 0; !question->deals_sites && i < question->site_count; i++)
        site_devices[i] = i;
    if (question->deals_sites && !are_alike)
        deal_sites(reckoning, device_count, site_devices);
    int64_t *passing = mem_array(int64_t, device_count);
    for (int i = 0; i < question->site_count; i++) {
        const Need *need = &reckoning->needs[i];
        int device = site_devices[i];
        usage_merge(&usages[device], &need->usage);
        need_at_least(&passing[device], need->passing);
        if (site_devices[need->copies_of] != device)
            usage_add(&usages[device], USE_WEIGHTS, need->copies);
    }
    for (int i = 0; i < device_count; i++) {
        usage_add(&usages[i], USE_ACTIVATIONS, passing[i]);
        if (are_alike)
            usages[i] = usages[0];
        const Device *device = device_at(reckoning->fit, i, device_count);
        int64_t reserve = reserve_on(device, reckoning->work);
        bool is_left_alone =
            !usage_total(&usages[i]) && device->capacity != NONE && reserve > device->capacity;
        usages[i].bytes[USE_RESERVE] = is_left_alone ? 0 : reserve;
    }
    free(passing);
}

static void explain_spike(const Reckoning *reckoning) {
    int64_t spike = 0;
    for (int i = 0; i < reckoning->fit->question.site_count; i++)
        need_at_least(&spike, reckoning->needs[i].usage.spike);
    if (spike && reckoning->work->context)
        assume(reckoning,
               "The backward pass has a spike of up to %s more, which is in no total: the "
               "gradient of the logits, which a fused loss avoids, or one layer's work.",
               number_bytes(spike).text);
}

static void reckon(Reckoning *reckoning) {
    const Workload *work = reckoning->work;
    choose_types(reckoning);
    reckon_weights(reckoning);
    reckon_cache(reckoning);
    if (reckoning->fit->course)
        reckon_activations(reckoning);
    else
        estimate_activations(reckoning);
    explain_spike(reckoning);
    if (work->training || !reckoning->fit->generates)
        return;
    if (reckoning->is_llama_cpp)
        assume(reckoning, "A prompt is read %d tokens at a time, in f32, as in llama.cpp.",
               LLAMA_CPP_PASS);
    else
        assume(reckoning, "A prompt is read in one pass, as in transformers. vLLM and llama.cpp "
                          "read it in pieces, and need fewer activations.");
}

Trial fit_try(const Fit *fit, const Workload *work, int device_count, FitAnswer *answer) {
    int site_count = fit->question.site_count;
    Reckoning reckoning = {.fit = fit,
                           .work = work,
                           .ranks = work->split == SPLIT_LAYERS ? 1 : device_count,
                           .is_llama_cpp = fit_uses_llama_cpp(fit, work),
                           .needs = mem_array(Need, site_count),
                           .answer = answer};
    int *site_devices = mem_array(int, site_count);
    Usage *usages = mem_array(Usage, device_count);
    reckon(&reckoning);
    sum_by_device(&reckoning, device_count, site_devices, usages);
    Trial trial = {.fits = true, .spike_fits = true};
    for (int i = 0; i < device_count; i++) {
        int64_t capacity = device_at(fit, i, device_count)->capacity;
        int64_t use = usage_total(&usages[i]);
        trial.fits &= use <= capacity;
        trial.spike_fits &= capped_add(use, usages[i].spike) <= capacity;
        need_at_least(&trial.fullest, use);
    }
    if (answer) {
        answer->usages = arena_copy(&answer->arena, usages, device_count, sizeof(Usage));
        answer->site_devices = arena_copy(&answer->arena, site_devices, site_count, sizeof(int));
    }
    free(reckoning.needs);
    free(site_devices);
    free(usages);
    return trial;
}

static const ModelPart *part_in_question(const Model *model) {
    const ModelPart *part = graph_part_in_view(model);
    return part ? part : blueprint_main_part(model);
}

bool fit_has_cache(const Model *model) {
    Blueprint *blueprint = blueprint_new(model, part_in_question(model));
    bool has_cache = stack_has_cache(blueprint->main);
    blueprint_free(blueprint);
    return has_cache;
}

bool stack_reads_text(const BlueprintStack *stack) {
    if (!stack || stack->scope == SETTINGS_OF_VISION || stack->scope == SETTINGS_OF_AUDIO)
        return false;
    return stack->form != FORM_UNKNOWN || stack->vocabulary > 0;
}

static bool takes_context(const Fit *fit) {
    if (fit->course)
        return fit->course->has_tokens;
    return stack_reads_text(fit->main);
}

int64_t fit_usual_context(const Model *model) {
    Blueprint *blueprint = blueprint_new(model, part_in_question(model));
    const BlueprintStack *main = blueprint->main;
    int64_t context = main && main->context > 0 ? MIN(main->context, USUAL_CONTEXT) : USUAL_CONTEXT;
    if (!stack_reads_text(main) && !graph_counts_tokens(model))
        context = 0;
    blueprint_free(blueprint);
    return context;
}

static bool knows_capacities(const FitQuestion *question) {
    for (int i = 0; i < question->device_count; i++)
        if (question->devices[i].capacity == NONE)
            return false;
    return true;
}

static bool stays_unknown(const Fit *fit) {
    FitAnswer *answer = mem_new(FitAnswer);
    Workload work = fit->question.workload;
    work.context = MAX(work.context, 1);
    fit_try(fit, &work, fit->question.device_count, answer);
    bool has_unknown = false;
    for (int use = 0; use < USE_COUNT; use++)
        has_unknown |= answer->unknown[use];
    fit_answer_free(answer);
    return has_unknown;
}

static void explain_question(const FitQuestion *question, FitAnswer *answer) {
    const Reckoning reckoning = {.answer = answer};
    if (question->is_training && !question->workload.training) {
        assume(&reckoning, "This is inference, without the process's gradients and optimizer.");
        add_caveat(answer, "only for inference; the process trains, which --train counts");
    }
    if (answer->model_context > 0 && question->workload.context > answer->model_context) {
        assume(&reckoning, "The context is longer than the %s tokens that the model is made for.",
               number_grouped(answer->model_context).text);
        add_caveat(answer, "the model is made for only %s tokens",
                   number_grouped(answer->model_context).text);
    }
}

static void note_sizes(const Fit *fit, FitAnswer *answer) {
    const Course *course = fit->course;
    const Workload *work = &fit->question.workload;
    answer->batch = course && course->fixed_batch ? course->fixed_batch : workload_batch(work);
    answer->context = !course || course->has_tokens ? work->context : course->fixed_tokens;
    answer->lacks_context = (takes_context(fit) || fit->lacks_cache) && !work->context;
    answer->unknown[USE_ACTIVATIONS] |= answer->lacks_context;
    answer->model_context = takes_context(fit) && fit->main ? fit->main->context : NONE;
}

FitAnswer *fit_answer(const FitQuestion *question) {
    FitAnswer *answer = mem_new(FitAnswer);
    const ModelPart *part = part_in_question(question->model);
    Fit fit = {.question = *question, .blueprint = blueprint_new(question->model, part)};
    fit.main = fit.blueprint->main;
    fit.is_gguf = fit.main && fit.main->settings->prefix;
    stocks_gather(&fit);
    fit.course = course_new(&fit, part, &fit.no_course);
    bool is_as_given = fit.course && fit.course->graph->origin != ORIGIN_ARCHITECTURE;
    fit.generates = stack_has_cache(fit.main) && !is_as_given;
    fit.lacks_cache = stack_has_cache(fit.main) && !question->workload.training && fit.course &&
                      fit.course->graph->origin == ORIGIN_RECORDED;
    Trial trial = fit_try(&fit, &question->workload, question->device_count, answer);
    answer->is_limit_unsure = stays_unknown(&fit);
    note_sizes(&fit, answer);
    explain_question(question, answer);
    answer->max_context = NONE;
    answer->safe_context = NONE;
    bool would_change_course =
        is_as_given && (stack_has_cache(fit.main) || fit.course->holds_cache); /* with a context */
    if (takes_context(&fit) && knows_capacities(question) && !would_change_course)
        search_limits(&fit, answer);
    if (!trial.fits && knows_capacities(question))
        search_remedies(&fit, answer);
    course_free(fit.course);
    blueprint_free(fit.blueprint);
    vec_free(&fit.stocks);
    arena_free(&fit.arena);
    return answer;
}

void fit_answer_free(FitAnswer *answer) {
    if (!answer)
        return;
    vec_free(&answer->remedies);
    vec_free(&answer->assumptions);
    arena_free(&answer->arena);
    free(answer);
}
