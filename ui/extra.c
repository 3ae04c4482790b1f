#include "ui/saved.h"

#include "base/number.h"
#include "source/run/saved.h"
#include "ui/live/attachment.h"
#include "ui/tensor/tensor.h"

static bool open_saved(Screen *screen, const char *text, Error *error) {
    App *app = screen->app;
    const SavedPrompt *prompt = &app->saved_prompt;
    const char *suffix = *text == '@' ? text + 1 : text;
    Text path = {0};
    (void)error;
    text_addf(&path, "%s%s", prompt->name.data, *text ? suffix : prompt->first.data);
    app_push(app, tensor_screen_open(app, path.data, NONE));
    text_free(&path);
    return true;
}

/* False if there are none. The usual one comes first, if it was saved. */
static bool list_choices(SavedPrompt *prompt, const Model *model, const char *usual) {
    enum { MOST_LISTED = 8 };
    Messages suffixes = saved_suffixes(model, prompt->name.data);
    int first = 0;
    for (int i = 0; i < suffixes.count; i++)
        if (text_equal(suffixes.items[i], usual))
            first = i;
    bool has_any = suffixes.count;
    if (has_any) {
        text_add(&prompt->first, suffixes.items[first]);
        text_addf(&prompt->choices, "%s (Enter)", suffixes.items[first]);
    }
    for (int i = 0; i < MIN(suffixes.count, MOST_LISTED); i++)
        if (i != first)
            text_addf(&prompt->choices, ", %s", suffixes.items[i]);
    vec_free(&suffixes);
    return has_any;
}

/* Which states a checkpoint has is known only once its optimizer's file is open. */
static bool suggest_state(SavedPrompt *prompt) {
    text_add(&prompt->first, "exp_avg");
    text_add(&prompt->choices, "exp_avg (Enter), or other state such as exp_avg_sq");
    return true;
}

void saved_prompt_open(App *app) {
    SavedPrompt *prompt = &app->saved_prompt;
    const Model *model = app->subject.model;
    saved_prompt_free(prompt);
    TargetKind owner = screen_name_owner(app_screen(app), &prompt->name);
    const char *usual = owner == TARGET_TENSOR ? "grad" : "output";
    bool has_any =
        model_is_saved(model) ? list_choices(prompt, model, usual) : suggest_state(prompt);
    prompt->ops = (PromptOps){prompt->name.data, prompt->choices.data, .accept = open_saved};
    prompt_open(app_screen(app), &prompt->ops, "");
    if (owner == TARGET_NONE)
        prompt_abandon(&app->prompt, "put the cursor on a tensor or a module first");
    else if (!has_any)
        prompt_abandon(&app->prompt, "nothing of it was saved at this step");
}

void saved_prompt_free(SavedPrompt *prompt) {
    text_free(&prompt->name);
    text_free(&prompt->choices);
    text_free(&prompt->first);
}
