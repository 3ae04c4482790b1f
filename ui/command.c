/* The command that prints what a screen shows, for `Y`. */
#include "io/remote/url.h"
#include "model/graph_parts.h"
#include "source/adapter/adapter.h"
#include "ui/app.h"

void text_add_source(Text *text, const char *source) {
    Arena arena = {0};
    text_add(text, source_is_remote(source) ? url_without_secrets(&arena, source) : source);
    arena_free(&arena);
}

void command_add_source(Text *text, const char *source) {
    Text shown = {0};
    text_add_source(&shown, source);
    text_add(text, *source == '-' ? " ./" : " ");
    text_add_shell_word(text, text_string(&shown));
    text_free(&shown);
}

void command_add_name(Text *text, const char *name) {
    text_add(text, *name == '-' ? " -- " : " ");
    text_add_shell_word(text, name);
}

void command_add_option(Text *text, const char *option, const char *value) {
    if (!value)
        return;
    text_addf(text, " %s ", option);
    text_add_shell_word(text, value);
}

void app_add_options(const App *app, const char *variant, Text *text) {
    command_add_option(text, "--variant", variant);
    command_add_option(text, "--config", app->options.config);
    const Adapted *adapted = app->subject.model ? app->subject.model->adapted : NULL;
    command_add_option(text, "--adapter", adapted ? adapted->source : NULL);
    if (app->step != NONE)
        text_addf(text, " --step %lld", (long long)app->step);
    if (app->options.has_step && (app->tab == TAB_DIFF || app->tab == TAB_MAP) && !app->stack.count)
        text_addf(text, " --step %lld", (long long)app->options.step);
    text_add(text, app->options.alone ? " --alone" : "");
    text_add(text, app->options.stored ? " --stored" : "");
}

void app_add_command(const App *app, const char *command, Text *text) {
    text_addf(text, "tenscope %s", command);
    command_add_source(text, app->source);
    app_add_options(app, app->variant ? app->variant : app->options.variant, text);
    static const char *const recorders[] = {"tree", "graph", "trace", "plan", NULL};
    if (app->is_recorded && text_index(command, recorders) != NONE)
        text_add(text, " --record");
}

void app_add_graph_part(const App *app, Text *text) {
    const ModelPart *part = graph_part_in_view(app->subject.model);
    if (!part || !*part->prefix)
        return;
    Text path = {0};
    command_add_name(text, graph_part_add_path(&path, part));
    text_free(&path);
}
