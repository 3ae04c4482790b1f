/* The size and type of each value under a workload, and their peak in inference. */
#include "analysis/fit/pass.h"
#include "base/number.h"

/* A file's graph runs in the types that it names, unless others are asked for. */
static int own_size(const Pass *pass, const Datum *datum, int otherwise) {
    const Workload *work = pass->reckoning->work;
    bool as_named =
        pass->course->graph->origin != ORIGIN_ARCHITECTURE && !work->packing && !work->mixed;
    if (datum->dtype && (!datum->is_floating || as_named))
        return MAX(datum->dtype->block_bytes, 1);
    return otherwise;
}

static bool multiplies(const Step *step) {
    return step->keeping == KEEPS_PRODUCT || step->keeping == KEEPS_ATTENTION ||
           step->keeping == KEEPS_EXPERTS;
}

/* A product with the token embedding is a tied head. */
static bool is_head(const Step *step) {
    return step->keeping == KEEPS_PRODUCT && step->weight && step->weight->cut == CUT_VOCABULARY;
}

/* Results have the type of the widest operand that is more than a number. */
static Held result_of(const Pass *pass, const Step *step) {
    const Reckoning *reckoning = pass->reckoning;
    Held result = {.is_logit = is_head(step)};
    for (int k = 0; k < MOST_OPERANDS && step->operands[k] != NONE; k++) {
        int operand = step->operands[k];
        const Datum *datum = &pass->course->data.items[operand];
        if (!datum->is_floating || (datum->fixed == 1 && !datum->symbol_count))
            continue;
        result.size = MAX(result.size, pass->held[operand].size);
        result.is_cut |= pass->held[operand].is_cut;
        result.is_logit |= pass->held[operand].is_logit;
    }
    bool is_norm = step->keeping == KEEPS_RMS_NORM || step->keeping == KEEPS_NORM;
    if (!result.size || is_norm)
        result.size = reckoning->stream->block_bytes;
    if (multiplies(step))
        result.size = reckoning->product->block_bytes;
    if (step->weight && step->weight->matrices && multiplies(step)) {
        Cut cut = step->weight->cut;
        result.is_cut = step->keeping == KEEPS_PRODUCT && cut != CUT_NOT && cut != CUT_INPUTS &&
                        cut != CUT_VOCABULARY;
    }
    return result;
}

static void size_results(const Pass *pass, const Step *step) {
    const Reckoning *reckoning = pass->reckoning;
    const Workload *work = reckoning->work;
    bool samples = !work->training && reckoning->fit->generates;
    Held result = result_of(pass, step);
    for (int i = step->first_result; i < step->first_result + step->result_count; i++) {
        const Datum *datum = &pass->course->data.items[i];
        pass->held[i] = result;
        pass->held[i].size = own_size(pass, datum, result.size);
        if (result.is_cut && datum->is_floating && work->split == SPLIT_TENSOR)
            pass->elements[i] = ceil_div(pass->elements[i], reckoning->ranks);
        if (result.is_logit && samples && datum->symbol_count)
            pass->elements[i] = ceil_div(pass->elements[i], tokens_in_pass(reckoning));
    }
}

int64_t pass_expert_rows(const Pass *pass, const Step *step) {
    return step->operands[1] == NONE ? 0 : pass->elements[step->operands[1]];
}

int64_t pass_expert_width(const Pass *pass, const Step *step) {
    const Attribute *inner = op_attribute(step->op, "inner");
    int64_t width = inner && inner->kind == ATTRIBUTE_INT && inner->count ? inner->ints[0] : 0;
    return step->weight ? stock_share(pass->reckoning, step->weight, MAX(width, 0)) : 0;
}

/* Routed experts take a copy of each token for each of its experts, then gate, up and product. An
 * activated gate takes the place of its input, unless that is half of a fused one. */
static int64_t inner_bytes(const Pass *pass, const Step *step) {
    if (step->keeping == KEEPS_GATED && step->operands[0] != NONE && step->result_count) {
        bool is_view = pass->course->data.items[step->operands[0]].storage != step->operands[0];
        return is_view ? pass_bytes(pass, step->first_result) : 0;
    }
    if (step->keeping != KEEPS_EXPERTS || step->operands[0] == NONE)
        return 0;
    int64_t row = capped_add(pass->course->data.items[step->operands[0]].last_size,
                             capped_mul(3, pass_expert_width(pass, step)));
    return dtype_bytes(pass->reckoning->product, capped_mul(pass_expert_rows(pass, step), row));
}

static int64_t begin_life(const Pass *pass, int index, int64_t *freed) {
    const Datum *datum = &pass->course->data.items[index];
    int64_t bytes = datum->storage == index ? pass_bytes(pass, index) : 0;
    if (datum->last_step < pass->course->steps.count)
        freed[datum->last_step] = capped_add(freed[datum->last_step], bytes);
    return bytes;
}

static void find_peaks(const Pass *pass) {
    const Course *course = pass->course;
    int64_t *freed = mem_array(int64_t, course->steps.count);
    int64_t live = 0;
    for (int i = 0; i < course->input_count; i++)
        live = capped_add(live, begin_life(pass, i, freed));
    for (int at = 0; at < course->steps.count; at++) {
        const Step *step = &course->steps.items[at];
        for (int i = step->first_result; i < step->first_result + step->result_count; i++)
            live = capped_add(live, begin_life(pass, i, freed));
        need_at_least(&pass->reckoning->needs[step->site].passing,
                      capped_add(live, inner_bytes(pass, step)));
        live = MAX(live - freed[at], 0);
    }
    free(freed);
}

/* A graph may have numbers of its own for the batch and the tokens, or no such sizes. */
static void explain_sizes(const Reckoning *reckoning) {
    const Fit *fit = reckoning->fit;
    const Course *course = fit->course;
    const Workload *work = reckoning->work;
    bool ignores_batch =
        work->batch && !course->has_batch && work->batch != MAX(course->fixed_batch, 1);
    bool ignores_context =
        work->context && !course->has_tokens && work->context != course->fixed_tokens;
    bool reads_text = course->fixed_tokens || stack_reads_text(fit->main);
    bool can_record =
        course->graph->origin == ORIGIN_RECORDED && !model_is_live(fit->question.model);
    if (ignores_batch || (ignores_context && reads_text))
        admit_unknown(reckoning, USE_ACTIVATIONS);
    if (ignores_batch)
        assume(reckoning, "No size of the graph is named as a batch, so --batch is not applied.");
    if (ignores_context)
        assume(reckoning, "No size of the graph counts tokens, so --context is not applied.%s",
               can_record && reads_text ? " --dim sequence=N records at that length." : "");
    const Binding *overruled = course_overruled(course, work, fit->question.bindings);
    if (overruled)
        assume(reckoning, "--dim %s=%lld is not applied, since --batch and --context come first.",
               binding_name(overruled), (long long)overruled->size);
    if (course->source_tokens && course->source_tokens != work->context)
        assume(reckoning, "The encoder reads %s, as --dim says.",
               number_counted(course->source_tokens, "token").text);
    bool has_media = false;
    for (int i = 0; i < course->input_count; i++)
        has_media |= course->data.items[i].is_floating;
    if (has_media && course->has_tokens && course->graph->origin == ORIGIN_ARCHITECTURE)
        assume(reckoning, "Each sequence comes with one image or clip, of the config's size.");
}

static bool has_several_parts(const Model *model) {
    int count = 0;
    for (int i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->format)
            count++;
    return count > 1;
}

static void explain(const Reckoning *reckoning, const char *unbound) {
    const Course *course = reckoning->fit->course;
    const Workload *work = reckoning->work;
    const Model *model = reckoning->fit->question.model;
    bool has_other_parts = has_several_parts(model);
    bool stops_short = model->doubts.counts[DOUBT_PARTIAL] && !course->twin;
    if (unbound || course->has_unsized || course->has_subgraphs || has_other_parts || stops_short)
        admit_unknown(reckoning, USE_ACTIVATIONS);
    if (has_other_parts)
        assume(reckoning, "The weights are those of all parts, and the activations of one.");
    if (course->has_subgraphs)
        assume(reckoning, "Values inside subgraphs and functions are left out.");
    if (course->holds_cache)
        assume(reckoning, "The cache is among the graph's inputs and outputs, so it counts as "
                          "activations.");
    if (stops_short)
        assume(reckoning, "The recorded graph is incomplete.");
    if (unbound)
        assume(reckoning, "The size %s counts as 1; --dim gives it a number.", unbound);
    else if (course->has_unsized)
        assume(reckoning, "Some sizes in the graph are not known, and count as 1.");
    explain_sizes(reckoning);
    if (course->graph->origin == ORIGIN_ARCHITECTURE && !work->training)
        assume(reckoning, reckoning->fit->generates
                              ? "Attention is fused, and only the last token's logits are kept."
                              : "Attention is fused.");
}

void reckon_activations(const Reckoning *reckoning) {
    Course *course = reckoning->fit->course;
    Pass pass = {reckoning, course, mem_array(int64_t, course->data.count),
                 mem_array(Held, course->data.count)};
    const char *unbound = course_count(course, workload_batch(reckoning->work),
                                       tokens_in_pass(reckoning), pass.elements);
    for (int i = 0; i < course->input_count; i++)
        pass.held[i].size = own_size(&pass, &course->data.items[i], reckoning->stream->block_bytes);
    for (int i = 0; i < course->steps.count; i++)
        size_results(&pass, &course->steps.items[i]);
    if (reckoning->work->training)
        pass_keep_for_backward(&pass);
    else
        find_peaks(&pass);
    if (reckoning->answer)
        explain(reckoning, unbound);
    free(pass.elements);
    free(pass.held);
}
