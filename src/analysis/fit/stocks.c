/* Sorts the tensors into stocks, in one pass. */
#include "analysis/fit/reckoning.h"
#include "architecture/names/layout.h"
#include "architecture/names/leaves.h"
#include "architecture/purpose.h"
#include "architecture/words.h"

enum { STOCKS_LOOKED_BACK = 12 };

/* The slots whose weights are those of linear layers. */
static const struct {
    bool is_linear;
    Cut cut;
} slots[SLOT_COUNT] = {
    [SLOT_TOKEN_EMBEDDING] = {false, CUT_VOCABULARY},
    [SLOT_QKV] = {true, CUT_FUSED_QKV},
    [SLOT_QUERY] = {true, CUT_OUTPUTS},
    [SLOT_QUERY_A] = {true, CUT_NOT},
    [SLOT_QUERY_B] = {true, CUT_OUTPUTS},
    [SLOT_KV] = {true, CUT_BY_KV_HEADS},
    [SLOT_KV_A] = {true, CUT_NOT},
    [SLOT_KV_B] = {true, CUT_OUTPUTS},
    [SLOT_KEY_B] = {true, CUT_OUTPUTS},
    [SLOT_VALUE_B] = {true, CUT_OUTPUTS},
    [SLOT_KEY] = {true, CUT_BY_KV_HEADS},
    [SLOT_VALUE] = {true, CUT_BY_KV_HEADS},
    [SLOT_ATTENTION_GATE] = {true, CUT_OUTPUTS},
    [SLOT_ATTENTION_OUTPUT] = {true, CUT_INPUTS},
    [SLOT_STATE_IN] = {true, CUT_OUTPUTS},
    [SLOT_STATE_GATES] = {true, CUT_OUTPUTS},
    [SLOT_STATE_X] = {true, CUT_INPUTS},
    [SLOT_STATE_STEP] = {true, CUT_OUTPUTS},
    [SLOT_STATE_OUT] = {true, CUT_INPUTS},
    [SLOT_SHORT_IN] = {true, CUT_OUTPUTS},
    [SLOT_SHORT_OUT] = {true, CUT_INPUTS},
    [SLOT_CROSS_QKV] = {true, CUT_FUSED_QKV},
    [SLOT_CROSS_QUERY] = {true, CUT_OUTPUTS},
    [SLOT_CROSS_KV] = {true, CUT_BY_KV_HEADS},
    [SLOT_CROSS_KEY] = {true, CUT_BY_KV_HEADS},
    [SLOT_CROSS_VALUE] = {true, CUT_BY_KV_HEADS},
    [SLOT_CROSS_OUTPUT] = {true, CUT_INPUTS},
    [SLOT_ROUTER] = {true, CUT_NOT},
    [SLOT_GATE_UP] = {true, CUT_OUTPUTS},
    [SLOT_GATE] = {true, CUT_OUTPUTS},
    [SLOT_UP] = {true, CUT_OUTPUTS},
    [SLOT_DOWN] = {true, CUT_INPUTS},
    [SLOT_EXPERT_GATE_UP] = {true, CUT_OUTPUTS},
    [SLOT_EXPERT_GATE] = {true, CUT_OUTPUTS},
    [SLOT_EXPERT_UP] = {true, CUT_OUTPUTS},
    [SLOT_EXPERT_DOWN] = {true, CUT_INPUTS},
    [SLOT_SHARED_GATE_UP] = {true, CUT_OUTPUTS},
    [SLOT_SHARED_GATE] = {true, CUT_OUTPUTS},
    [SLOT_SHARED_UP] = {true, CUT_OUTPUTS},
    [SLOT_SHARED_DOWN] = {true, CUT_INPUTS},
    [SLOT_SHARED_ROUTER] = {true, CUT_NOT},
    [SLOT_POOLER] = {true, CUT_NOT},
    [SLOT_PROJECTOR] = {true, CUT_NOT},
    [SLOT_PROJECTOR_2] = {true, CUT_NOT},
    [SLOT_IMAGE_PROJECTION] = {true, CUT_NOT},
    [SLOT_TEXT_PROJECTION] = {true, CUT_NOT},
    [SLOT_HEAD_DENSE] = {true, CUT_NOT},
    [SLOT_HEAD] = {true, CUT_VOCABULARY},
    [SLOT_CLASSIFIER] = {true, CUT_NOT},
};

bool stock_is_packed(const Stock *stock) {
    return stock->matrices && stock->slot != SLOT_HEAD && stock->slot != SLOT_ROUTER &&
           stock->tied_site == NONE;
}

/* PEFT takes a router and its experts for linear layers only if checkpoints have them as such. */
bool stock_is_adapted(const Fit *fit, const Stock *stock) {
    if (stock->is_routed || stock->slot == SLOT_ROUTER)
        return stock->matrices && !fit->has_stacked_experts;
    return stock_is_packed(stock);
}

int module_site(const Fit *fit, int index) {
    const Model *model = fit->question.model;
    const Module *module = model_module(model, index);
    return module->first < module->end ? fit->question.tensor_sites[model->order[module->first]]
                                       : NONE;
}

/* Some families keep a matrix as [inputs, outputs], which the model's width gives away. */
static void measure_matrix(const Fit *fit, const Array *form, Stock *stock) {
    int64_t rows = form->shape[form->rank - 2];
    int64_t columns = form->shape[form->rank - 1];
    int64_t width = fit->main ? fit->main->width : NONE;
    bool ends_at_width = slots[stock->slot].cut == CUT_INPUTS;
    bool is_transposed = stock->slot != SLOT_NONE && (ends_at_width ? columns : rows) == width &&
                         rows != columns && !fit->is_gguf;
    bool starts_at_rank = stock->slot == SLOT_QUERY_B || stock->slot == SLOT_KV_B;
    if (starts_at_rank)
        is_transposed = false;
    stock->matrices = form->rank == 3 ? form->shape[0] : 1;
    stock->outputs = is_transposed ? columns : rows;
    stock->inputs = is_transposed ? rows : columns;
}

static bool is_matrix(const Fit *fit, const Tensor *tensor, Role role, const Stock *stock) {
    int rank = tensor_form(tensor)->rank;
    if (!stock->is_floating || !stock->elements || tensor->kind == KIND_BUFFER ||
        leaf_is_bias(fit->question.model, tensor))
        return false;
    if (stock->slot == SLOT_NONE)
        return rank == 2 && purpose_of(fit->question.model, tensor).weight_matrix;
    bool is_stacked = stock->is_routed && role.expert == NONE;
    bool is_by_head = stock->slot == SLOT_KEY_B || stock->slot == SLOT_VALUE_B;
    return slots[stock->slot].is_linear && rank == (is_stacked || is_by_head ? 3 : 2);
}

/* Flax and Keras give attention's heads an axis of their own, and Flax may stack the layers. One
 * side of such a kernel is the model's width. KerasHub's have numbers for names, and no slots. */
static void measure_kernel(const Fit *fit, const Tensor *tensor, Stock *stock) {
    const Array *form = tensor_form(tensor);
    const char *label = model_module(fit->question.model, tensor->module)->label;
    bool is_unnamed =
        text_equal(tensor->label, "0") && words_listed("query key value attention_output", label);
    bool is_linear = slots[stock->slot].is_linear && !stock->is_routed && leaf_is_kernel(tensor);
    if (!stock->is_floating || !fit->main || fit->main->width <= 0 || !(is_linear || is_unnamed))
        return;
    int64_t width = fit->main->width;
    int place = fit->main->place;
    LayerScan scan = place == NONE ? (LayerScan){0} : fit->blueprint->layout->stacks[place].scanned;
    int64_t matrices = scan.count && form->shape[scan.axis] == scan.count ? scan.count : 1;
    int64_t other = stock->elements / matrices / width;
    if (!other || other * width * matrices != stock->elements)
        return;
    bool ends_at_width = slots[stock->slot].cut == CUT_INPUTS;
    stock->matrices = matrices;
    stock->inputs = ends_at_width ? other : width;
    stock->outputs = ends_at_width ? width : other;
}

/* Named as parameters, but never trained: BART's row of zeros, and Whisper's sinusoids. */
static bool is_constant(const Fit *fit, const Stock *stock, int rank) {
    if (stock->slot == SLOT_HEAD_BIAS)
        return rank == 2;
    for (int i = 0; stock->slot == SLOT_POSITION_EMBEDDING && i < fit->blueprint->stacks.count;
         i++) {
        const Layout *layout = fit->blueprint->layout;
        int place = fit->blueprint->stacks.items[i].place;
        if (place != NONE && layout_at_home(layout, place, SLOT_STEM_1).weight != NONE &&
            layout_at_home(layout, place, stock->slot).weight == stock->tensor)
            return true;
    }
    return stock->slot == SLOT_ROUTER_BIAS ||
           (stock->slot >= SLOT_ROTARY_FACTORS && stock->slot <= SLOT_ROTARY_SHORT_FACTORS);
}

static void describe(const Fit *fit, const Tensor *tensor, Role role, Stock *stock) {
    const Array *form = tensor_form(tensor);
    bool names_no_parameter = !model_totals(fit->question.model)->by_kind[KIND_PARAMETER];
    bool is_parameter = tensor->kind == KIND_PARAMETER || names_no_parameter;
    stock->is_floating = form->dtype && repr_is_floating(form->dtype->repr) && !tensor->undecoded;
    stock->is_quantized = stock->is_floating && stock->bytes / 2 < stock->elements;
    stock->is_routed = slot_is_of_experts(stock->slot);
    stock->is_learned = stock->is_floating && is_parameter && tensor->trainable != TRAINABLE_NO &&
                        !is_constant(fit, stock, form->rank);
    if (is_matrix(fit, tensor, role, stock))
        measure_matrix(fit, form, stock);
    else if (form->rank > 2)
        measure_kernel(fit, tensor, stock);
    stock->cut = slots[stock->slot].cut;
    if (stock->cut == CUT_INPUTS && !stock->matrices)
        stock->cut = CUT_NOT;
}

static bool have_one_form(const Array *a, const Array *b) {
    return a == b || (a->dtype == b->dtype && a->rank == b->rank && a->rank > 0 &&
                      memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

static bool is_like(const Model *model, const Stock *stock, const Stock *other) {
    const Tensor *a = model_tensor(model, stock->tensor);
    const Tensor *b = model_tensor(model, other->tensor);
    return stock->slot == other->slot && stock->bytes == other->bytes &&
           stock->site == other->site && stock->layer == other->layer &&
           stock->tied_site == other->tied_site && a->kind == b->kind &&
           a->trainable == b->trainable && a->undecoded == b->undecoded &&
           text_equal(a->label, b->label) && have_one_form(tensor_form(a), tensor_form(b));
}

static int add_tensor(Fit *fit, int index, Role module) {
    const Model *model = fit->question.model;
    const int *sites = fit->question.tensor_sites;
    const Tensor *tensor = model_tensor(model, index);
    Role role = role_of_own_tensor(model, module, tensor);
    if (role.slot == SLOT_NONE && tensor_form(tensor)->rank == 2)
        role = role_of_tensor(model, tensor);
    Stock stock = {.tensor = index,
                   .count = 1,
                   .site = sites[index],
                   .tied_site = tensor->tied_to == NONE ? NONE : sites[tensor->tied_to],
                   .layer = fit->module_layers[tensor->module],
                   .number = module.layer,
                   .slot = role.slot,
                   .elements = MAX(tensor_form(tensor)->count, 0),
                   .bytes = tensor_bytes(tensor)};
    for (int i = fit->stocks.count - 1; i >= MAX(fit->stocks.count - STOCKS_LOOKED_BACK, 0); i--)
        if (is_like(model, &stock, &fit->stocks.items[i])) {
            fit->stocks.items[i].count++;
            return i;
        }
    describe(fit, tensor, role, &stock);
    fit->has_head |= stock.slot == SLOT_HEAD && stock.matrices && stock.tied_site == NONE;
    fit->has_stacked_experts |=
        stock.is_routed && stock.matrices > 1 && !fit->is_gguf && !model_is_live(model);
    fit->has_unsized |= !tensor_is_sized(tensor);
    vec_push(&fit->stocks, stock);
    return fit->stocks.count - 1;
}

/* A layer is the outermost module that is numbered as one. */
static Role *find_roles(Fit *fit) {
    const Model *model = fit->question.model;
    Role *roles = mem_array(Role, model_module_count(model));
    fit->module_layers = arena_array(&fit->arena, int, model_module_count(model));
    roles[ROOT_MODULE] = ROLE_OF_ROOT;
    fit->module_layers[ROOT_MODULE] = NONE;
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++) {
        int parent = model_module(model, i)->parent;
        roles[i] = role_of_child(model, roles[parent], i);
        int outer = fit->module_layers[parent];
        fit->module_layers[i] = outer == NONE && roles[i].begins_layer ? i : outer;
    }
    return roles;
}

void stocks_gather(Fit *fit) {
    const Model *model = fit->question.model;
    Role *roles = find_roles(fit);
    fit->tensor_stocks = arena_array(&fit->arena, int, model_tensor_count(model));
    for (int at = 0; at < model_tensor_count(model); at++) {
        int index = model->order[at];
        const Tensor *tensor = model_tensor(model, index);
        fit->tensor_stocks[index] = NONE;
        if (tensor->piece_of != NONE)
            continue;
        if (purpose_is_optimizers(model, tensor))
            fit->saved_state = capped_add(fit->saved_state, tensor_bytes(tensor));
        else
            fit->tensor_stocks[index] = add_tensor(fit, index, roles[tensor->module]);
    }
    free(roles);
}
