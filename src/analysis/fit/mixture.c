/* llama-quantize gives the tensors that matter most a wider type than the one that is asked for. */
#include "analysis/fit/reckoning.h"
#include "architecture/words.h"

typedef enum { FOR_OTHER, FOR_HEAD, FOR_EMBEDDING, FOR_KEY, FOR_VALUE, FOR_OUTPUT, FOR_DOWN } Whom;

typedef enum {
    ALWAYS,
    IN_FIRST_TWO,
    IN_FIRST_FOUR,
    IN_FIRST_SIXTEENTH,
    IN_FIRST_EIGHTH,
    AT_ENDS_AND_EVERY_THIRD,
    IF_GROUPED, /* four heads or more share a KV head */
    IF_GROUPED_OR_ROUTED,
    IF_EIGHT_EXPERTS,
    IF_NOT_EIGHT_EXPERTS,
    AT_THOSE_IF_EIGHT_EXPERTS, /* the ends and every third */
} When;

#define TINY "iq2_xs iq2_xxs iq1_m iq1_s"

/* Of those that apply, the last wins. NULL is every packing. */
static const struct Exception {
    Whom whom;
    When when;
    const char *packings;
    const char *type;
} exceptions[] = {
    {FOR_HEAD, ALWAYS, NULL, "q6_k"},
    {FOR_HEAD, ALWAYS, "q8_0", "q8_0"},
    {FOR_HEAD, ALWAYS, TINY, "q5_k"},
    {FOR_EMBEDDING, ALWAYS, TINY, "q2_k"},

    {FOR_VALUE, AT_ENDS_AND_EVERY_THIRD, "q5_k q4_k", "q6_k"},
    {FOR_VALUE, IN_FIRST_FOUR, "q4_k_s", "q5_k"},
    {FOR_VALUE, IF_GROUPED, "iq4_nl iq4_xs", "q5_k"},
    {FOR_VALUE, ALWAYS, "q3_k_l", "q5_k"},
    {FOR_VALUE, ALWAYS, "q3_k iq3_m", "q4_k"},
    {FOR_VALUE, IN_FIRST_TWO, "q3_k", "q5_k"},
    {FOR_VALUE, ALWAYS, "q2_k", "q3_k"},
    {FOR_VALUE, IF_GROUPED, "q2_k iq3_s", "q4_k"},
    {FOR_VALUE, IF_EIGHT_EXPERTS, NULL, "q8_0"},
    {FOR_VALUE, ALWAYS, TINY, "q2_k"},
    {FOR_VALUE, IF_GROUPED_OR_ROUTED, TINY, "q4_k"},

    {FOR_KEY, IF_EIGHT_EXPERTS, NULL, "q8_0"},
    {FOR_KEY, IF_EIGHT_EXPERTS, TINY, "q4_k"},

    {FOR_OUTPUT, IF_NOT_EIGHT_EXPERTS, "q3_k_l", "q5_k"},
    {FOR_OUTPUT, ALWAYS, "q3_k iq3_m", "q4_k"},
    {FOR_OUTPUT, ALWAYS, "q2_k", "q3_k"},
    {FOR_OUTPUT, ALWAYS, "iq1_m iq1_s", "iq2_xxs"},
    {FOR_OUTPUT, IF_EIGHT_EXPERTS, "q4_k q4_k_s iq4_nl iq4_xs q3_k q3_k_s iq3_m iq3_s q2_k " TINY,
     "q5_k"},

    {FOR_DOWN, AT_ENDS_AND_EVERY_THIRD, "q5_k q4_k", "q6_k"},
    {FOR_DOWN, IN_FIRST_EIGHTH, "q4_k_s iq4_nl iq4_xs", "q5_k"},
    {FOR_DOWN, ALWAYS, "q3_k_l", "q5_k"},
    {FOR_DOWN, ALWAYS, "q3_k", "q4_k"},
    {FOR_DOWN, IN_FIRST_SIXTEENTH, "q3_k", "q5_k"},
    {FOR_DOWN, IN_FIRST_EIGHTH, "iq3_m", "q4_k"},
    {FOR_DOWN, AT_THOSE_IF_EIGHT_EXPERTS, "iq3_m", "q4_k"},
    {FOR_DOWN, ALWAYS, "q2_k", "q3_k"},
    {FOR_DOWN, IN_FIRST_EIGHTH, TINY, "q2_k"},
};

/* For rows that are no whole number of a type's blocks. */
static const struct {
    const char *types, *instead;
} fallbacks[] = {
    {"q6_k", "q8_0"},
    {"q5_k", "q5_1"},
    {"q4_k", "q5_0"},
    {"q3_k q2_k", "q4_0"},
    {"iq4_xs iq3_s " TINY, "iq4_nl"},
};

static const Whom slot_whom[SLOT_COUNT] = {
    [SLOT_HEAD] = FOR_HEAD,        [SLOT_TOKEN_EMBEDDING] = FOR_EMBEDDING,
    [SLOT_KEY] = FOR_KEY,          [SLOT_VALUE] = FOR_VALUE,
    [SLOT_QKV] = FOR_VALUE,        [SLOT_ATTENTION_OUTPUT] = FOR_OUTPUT,
    [SLOT_DOWN] = FOR_DOWN,        [SLOT_EXPERT_DOWN] = FOR_DOWN,
    [SLOT_SHARED_DOWN] = FOR_DOWN,
};

typedef struct {
    const DType *type, *fallback;
} Choice;

struct Mixture {
    const Fit *fit;
    Choice usual;
    Choice choices[COUNT_OF(exceptions)]; /* no type where it is of other packings */
};

static bool lists(const char *list, const char *name) {
    return !list || words_listed(list, name);
}

static Choice choice_of(const char *type) {
    Choice choice = {dtype_named(type), DTYPE(F16)};
    for (int i = 0; i < COUNT_OF(fallbacks); i++)
        if (lists(fallbacks[i].types, type))
            choice.fallback = dtype_named(fallbacks[i].instead);
    return choice;
}

Mixture *mixture_new(const Fit *fit, const Packing *packing) {
    Mixture *mixture = mem_new(Mixture);
    mixture->fit = fit;
    mixture->usual = choice_of(packing->type);
    for (int i = 0; i < COUNT_OF(exceptions); i++)
        if (lists(exceptions[i].packings, packing->name))
            mixture->choices[i] = choice_of(exceptions[i].type);
    return mixture;
}

static bool applies(When when, const BlueprintStack *stack, int layer) {
    if (when == ALWAYS || !stack)
        return when == ALWAYS;
    int count = stack->layer_count;
    bool is_grouped = stack->kv_heads > 0 && stack->heads / stack->kv_heads >= 4;
    bool is_favoured = layer < count / 8 || layer >= 7 * count / 8 || (layer - count / 8) % 3 == 2;
    const bool truths[] = {
        [IN_FIRST_TWO] = layer < 2,
        [IN_FIRST_FOUR] = layer < 4,
        [IN_FIRST_SIXTEENTH] = layer < count / 16,
        [IN_FIRST_EIGHTH] = layer < count / 8,
        [AT_ENDS_AND_EVERY_THIRD] = is_favoured,
        [AT_THOSE_IF_EIGHT_EXPERTS] = is_favoured && stack->experts == 8,
        [IF_GROUPED] = is_grouped,
        [IF_GROUPED_OR_ROUTED] = is_grouped || stack->experts >= 4,
        [IF_EIGHT_EXPERTS] = stack->experts == 8,
        [IF_NOT_EIGHT_EXPERTS] = stack->experts != 8,
    };
    return truths[when];
}

const DType *mixture_type(const Mixture *mixture, const Stock *stock) {
    const Fit *fit = mixture->fit;
    const Array *form = tensor_form(model_tensor(fit->question.model, stock->tensor));
    bool is_embedding = stock->slot == SLOT_TOKEN_EMBEDDING && form->rank == 2;
    bool is_router = stock->slot == SLOT_ROUTER || stock->slot == SLOT_SHARED_ROUTER;
    if (!is_embedding && (!stock->matrices || is_router))
        return DTYPE(F32);
    Whom whom = is_embedding && !fit->has_head ? FOR_HEAD : slot_whom[stock->slot];
    Choice choice = mixture->usual;
    for (int i = 0; whom != FOR_OTHER && i < COUNT_OF(exceptions); i++)
        if (exceptions[i].whom == whom && mixture->choices[i].type &&
            applies(exceptions[i].when, fit->main, MAX(stock->number, 0)))
            choice = mixture->choices[i];
    int64_t row = is_embedding ? form->shape[1] : stock->inputs;
    if (whom == FOR_HEAD && row % mixture->usual.type->block_elements)
        choice = choice_of("q8_0");
    if (row % choice.type->block_elements == 0)
        return choice.type;
    return row % choice.fallback->block_elements == 0 ? choice.fallback : DTYPE(F16);
}
