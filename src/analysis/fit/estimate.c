/* Activations without a graph, from the sizes of the main stack's weights: what goes into and comes
 * out of its norms and linear layers. Whatever lies between those is left out. */
#include "analysis/fit/reckoning.h"
#include "architecture/names/layout.h"

enum { STREAMS_AT_ONCE = 4 };

/* Bytes for each token. */
typedef struct {
    int layer, site;
    int64_t kept;
    int64_t mixer, mlp; /* that are alive together */
} Sums;

static int64_t routed_part(const Fit *fit, const Stock *stock, int64_t amount) {
    const BlueprintStack *main = fit->main;
    amount = capped_mul(amount, capped_mul(stock->count, stock->matrices));
    if (!stock->is_routed)
        return amount;
    return main->experts > 0 ? portion(amount, MAX(main->active_experts, 1), main->experts) : 0;
}

static void add_linear(const Reckoning *reckoning, const Stock *stock, Sums *sums) {
    const Fit *fit = reckoning->fit;
    bool gathers = stock->cut == CUT_INPUTS;
    int64_t inner = stock_share(reckoning, stock, gathers ? stock->inputs : stock->outputs);
    int64_t bytes = dtype_bytes(reckoning->product, routed_part(fit, stock, inner));
    int64_t *live = stock->slot >= SLOT_MLP_NORM ? &sums->mlp : &sums->mixer;
    *live = capped_add(*live, bytes);
    bool is_activated = stock->slot == SLOT_GATE || stock->slot == SLOT_EXPERT_GATE ||
                        stock->slot == SLOT_SHARED_GATE;
    if (!gathers || !reckoning->work->lora)
        sums->kept = capped_add(sums->kept, capped_mul(bytes, is_activated ? 2 : 1));
    if (reckoning->work->lora && stock_is_adapted(fit, stock)) {
        const DType *type = reckoning->work->mixed ? reckoning->product : DTYPE(F32);
        int64_t inputs = routed_part(fit, stock, gathers ? inner : stock->inputs);
        sums->kept = capped_add(sums->kept, dtype_bytes(type, inputs));
    }
}

static void add_norm(const Reckoning *reckoning, const Stock *stock, Sums *sums) {
    int copies = reckoning->work->lora ? 0 : 2;
    int64_t bytes = F32_BYTES + copies * reckoning->stream->block_bytes;
    sums->kept = capped_add(sums->kept, capped_mul(stock->elements, bytes));
}

static void end_layer(const Reckoning *reckoning, const Sums *sums, int64_t tokens) {
    if (sums->layer == NONE)
        return;
    Need *need = &reckoning->needs[sums->site];
    int64_t stream = dtype_bytes(reckoning->stream, reckoning->fit->main->width);
    int64_t kept = capped_mul(sums->kept, tokens);
    if (!reckoning->work->training) {
        int64_t live = capped_add(MAX(sums->mixer, sums->mlp), capped_mul(STREAMS_AT_ONCE, stream));
        need_at_least(&need->passing, capped_mul(live, tokens));
    } else if (reckoning->work->checkpointing) {
        usage_add(&need->usage, USE_ACTIVATIONS, capped_mul(stream, tokens));
        need_at_least(&need->usage.spike, kept);
    } else {
        usage_add(&need->usage, USE_ACTIVATIONS, kept);
    }
}

static void add_loss(const Reckoning *reckoning, int site, int64_t tokens) {
    const BlueprintStack *main = reckoning->fit->main;
    if (!reckoning->work->training || !stack_has_cache(main) || main->vocabulary <= 0)
        return;
    int64_t bytes = dtype_bytes(DTYPE(F32), capped_mul(main->vocabulary, tokens));
    need_add(reckoning, site, USE_ACTIVATIONS, bytes);
    need_at_least(&reckoning->needs[site].usage.spike, capped_mul(2, bytes));
}

void estimate_activations(const Reckoning *reckoning) {
    const Fit *fit = reckoning->fit;
    const BlueprintStack *main = fit->main;
    admit_unknown(reckoning, USE_ACTIVATIONS);
    if (!stack_reads_text(main) || main->width <= 0 || main->module == NONE) {
        assume(reckoning, "Activations are left out: %s.", fit->no_course.text);
        return;
    }
    int64_t tokens = capped_mul(tokens_in_pass(reckoning), workload_batch(reckoning->work));
    Sums sums = {.layer = NONE};
    bool is_scanned = fit->blueprint->layout->stacks[main->place].scanned.count;
    for (int i = 0; i < fit->stocks.count && !is_scanned; i++) {
        const Stock *stock = &fit->stocks.items[i];
        if (stock->layer == NONE ||
            !model_contains(fit->question.model, main->module, stock->layer))
            continue;
        if (stock->layer != sums.layer) {
            end_layer(reckoning, &sums, tokens);
            sums = (Sums){.layer = stock->layer, .site = stock->site};
        }
        bool is_gain = label_is_weight(model_tensor(fit->question.model, stock->tensor)->label);
        if (stock->matrices)
            add_linear(reckoning, stock, &sums);
        else if (is_gain && stock->elements == main->width)
            add_norm(reckoning, stock, &sums);
    }
    end_layer(reckoning, &sums, tokens);
    add_loss(reckoning, sums.site, tokens);
    assume(reckoning, "Activations %s: %s.",
           is_scanned ? "of the scanned layers are left out" : "count only norms and linear layers",
           fit->no_course.text);
}
