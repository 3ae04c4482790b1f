#include "architecture/tokens.h"

static int64_t rows_of(const Model *model, int tensor) {
    if (tensor == NONE || model_tensor(model, tensor)->undecoded)
        return 0;
    const Array *form = tensor_form(model_tensor(model, tensor));
    return form->rank == 2 && form->count ? form->shape[0] : 0;
}

int tokens_embedding(const Blueprint *blueprint) {
    const Layout *layout = blueprint->layout;
    int longest = NONE;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        if (stack->is_partial)
            return NONE;
        if (modality_is_media(stack->modality))
            continue;
        int tensor = layout_outside(layout, stack->place, SLOT_TOKEN_EMBEDDING).weight;
        if (rows_of(layout->model, tensor) > rows_of(layout->model, longest))
            longest = tensor;
    }
    return longest;
}

bool tokens_are_generated(const Blueprint *blueprint) {
    static const char *const classes[] = {"CausalLM", "LMHeadModel", "ConditionalGeneration"};
    const BlueprintStack *main = blueprint->main;
    if (!main || !main->settings->class_name ||
        main->vocabulary != rows_of(blueprint->layout->model, tokens_embedding(blueprint)))
        return false;
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (text_ends(main->settings->class_name, classes[i]))
            return true;
    return false;
}

const Meta *tokens_stated(const Blueprint *blueprint, TokenUse use) {
    const Meta *stated = meta_find(blueprint->part->config, token_uses[use].id_key);
    if ((stated && stated->kind != META_NULL) || !blueprint->main)
        return stated;
    return meta_find(blueprint->main->settings->section, token_uses[use].id_key);
}

bool token_is_markup(const Token *token) {
    const char *text = token->text + strspn(token->text, " \t\r\n");
    return !*text || (*text == '<' && text_ends(text, ">")) ||
           (*text == '[' && text_ends(text, "]"));
}

bool token_is_idle(const Token *token) {
    static const char *const words[] = {"reserved", "unused",   "placeholder", "dummy", "extra",
                                        "pad",      "control_", "special_",    "image", "img",
                                        "vision",   "video",    "audio"};
    if (token->is_filler)
        return true;
    for (int i = 0; token_is_markup(token) && i < COUNT_OF(words); i++)
        if (strcasestr(token->text, words[i]))
            return true;
    return false;
}
