#include "ui/extra.h"

#include "base/number.h"
#include "live/live.h"
#include "model/graph.h"
#include "source/run/saved.h"
#include "ui/live/attachment.h"
#include "ui/tensor/tensor.h"

/* One that shows PATH@grad is on PATH. */
static Target owner_in_view(Screen *screen) {
    const Model *model = screen->app->subject.model;
    Target target = screen->ops->target ? screen->ops->target(screen) : (Target){0};
    if (target.kind == TARGET_VALUE && model->graph->values.items[target.index].tensor != NONE)
        return TARGET(TENSOR, model->graph->values.items[target.index].tensor);
    if (target.kind == TARGET_OP)
        return TARGET(MODULE, model->graph->ops.items[target.index].module);
    if (target.kind != TARGET_NONE || !screen->ops->name)
        return target;
    Text name = {0};
    screen->ops->name(screen, &name);
    const char *at = strrchr(text_string(&name), '@');
    if (at && !text_starts(at, "@fault")) {
        text_truncate(&name, at - name.data);
        int tensor = model_find_tensor(model, name.data);
        target = tensor != NONE ? TARGET(TENSOR, tensor)
                                : TARGET(MODULE, model_find_module(model, name.data));
    }
    text_free(&name);
    return target;
}

/* Sets `name` to "PATH@" for the tensor or module that a screen is on, and says which it is. */
static TargetKind name_owner(Screen *screen, Text *name) {
    const Model *model = screen->app->subject.model;
    Target owner = owner_in_view(screen);
    text_clear(name);
    if (owner.kind == TARGET_TENSOR)
        tensor_add_path(name, model_tensor(model, owner.index));
    else if (owner.kind == TARGET_MODULE && owner.index != NONE)
        model_add_path(name, model, ROOT_MODULE, owner.index);
    else
        owner.kind = TARGET_NONE;
    text_add(name, "@");
    return owner.kind;
}

static bool open_extra(Screen *screen, const char *text, Error *error) {
    App *app = screen->app;
    const ExtraPrompt *prompt = &app->extra_prompt;
    const char *suffix = *text == '@' ? text + 1 : text;
    Text path = {0};
    (void)error;
    text_addf(&path, "%s%s", prompt->name.data, *text ? suffix : prompt->first.data);
    app_push(app, tensor_screen_open(app, path.data, NONE));
    if (app->attachment)
        attachment_note_extra(app, path.data);
    text_free(&path);
    return true;
}

/* Each offer gives NULL, or why there is nothing to choose from. */

static const char *offer(ExtraPrompt *prompt, const char *first, const char *others) {
    text_add(&prompt->first, first);
    text_addf(&prompt->choices, "%s (Enter)%s", first, others);
    return NULL;
}

static const char *offer_live(ExtraPrompt *prompt, const App *app, bool of_tensor) {
    if (attachment_is_ggml(app))
        return of_tensor ? "llama.cpp has no gradients; put the cursor on a module"
                         : offer(prompt, "output", ", input, output#prefill, output#decode");
    if (live_why_no_ops(app->subject.model))
        return of_tensor ? offer(prompt, "mu", ", nu, trace, grad")
                         : "JAX shows no module's output; put the cursor on a parameter";
    return of_tensor ? offer(prompt, "grad", ", or state such as exp_avg")
                     : offer(prompt, "output", ", input, output:1, output.NAME");
}

/* The usual one comes first, if it was saved. */
static const char *offer_saved(ExtraPrompt *prompt, const Model *model, const char *usual) {
    enum { MOST_LISTED = 8 };
    Messages suffixes = saved_suffixes(model, prompt->name.data);
    if (!suffixes.count)
        return "nothing of it was saved at this step";
    int first = 0;
    for (int i = 0; i < suffixes.count; i++)
        if (text_equal(suffixes.items[i], usual))
            first = i;
    offer(prompt, suffixes.items[first], "");
    for (int i = 0; i < MIN(suffixes.count, MOST_LISTED); i++)
        if (i != first)
            text_addf(&prompt->choices, ", %s", suffixes.items[i]);
    vec_free(&suffixes);
    return NULL;
}

/* Which states a checkpoint has is known only once its optimizer's file is open. */
static const char *offer_any(ExtraPrompt *prompt, const App *app, TargetKind owner) {
    if (owner == TARGET_NONE)
        return "put the cursor on a tensor or a module first";
    if (app->attachment)
        return offer_live(prompt, app, owner == TARGET_TENSOR);
    if (model_is_saved(app->subject.model))
        return offer_saved(prompt, app->subject.model, owner == TARGET_TENSOR ? "grad" : "output");
    return offer(prompt, "exp_avg", ", or other state such as exp_avg_sq");
}

void extra_prompt_open(App *app) {
    ExtraPrompt *prompt = &app->extra_prompt;
    extra_prompt_free(prompt);
    const char *refusal = offer_any(prompt, app, name_owner(app_screen(app), &prompt->name));
    prompt->ops = (PromptOps){prompt->name.data, prompt->choices.data, .accept = open_extra};
    prompt_open(app_screen(app), &prompt->ops, "");
    if (refusal)
        prompt_abandon(&app->prompt, refusal);
}

void extra_prompt_free(ExtraPrompt *prompt) {
    text_free(&prompt->name);
    text_free(&prompt->choices);
    text_free(&prompt->first);
}
