/* What the Diff screen says around its list, and the command that prints the same. */
#include "base/number.h"
#include "report/diff/merge.h"
#include "report/doubts.h"
#include "ui/list/waiting.h"
#include "ui/screens/diff_screen.h"

#include <math.h>

void diff_describe_agreement(Text *text, const Diff *diff) {
    Digits tensors = number_counted(diff->entries.count, "tensor");
    if (!diff->compared)
        text_addf(
            text,
            "The names and shapes of %s match.\n\nTheir values were not compared. Press Enter to start again.",
            tensors.text);
    else if (merge_has_verdict(diff) && diff->merge->verdict == MERGE_RIGHT)
        text_addf(text, "The merge is right: the adapter is in %s of %s, to within rounding.",
                  number_grouped(diff->merge->adapted).text, tensors.text);
    else if (merge_has_verdict(diff))
        text_add(text,
                 "No tensor is beyond the tolerance, but the merge is not shown to be right.");
    else if (diff->counts[DIFF_CLOSE])
        text_addf(text,
                  "Close enough: %s of %s changed, within the tolerance.\n\nPress t to change it.",
                  number_grouped(diff->counts[DIFF_CLOSE]).text, tensors.text);
    else
        text_addf(text, "No difference in %s.", tensors.text);
}

/* Those of the first source are in the title. */
static void describe_doubts_of_second(Line *line, const Comparison *comparison) {
    Doubts doubts = comparison->diff->doubts;
    doubts.counts[DOUBT_UNDECODED] = comparison->second->doubts.counts[DOUBT_UNDECODED];
    doubts.counts[DOUBT_LEFT_OUT] = comparison->second->doubts.counts[DOUBT_LEFT_OUT];
    doubts.of_other_steps = comparison->second->doubts.of_other_steps;
    describe_doubts_briefly(line, &doubts);
}

void diff_draw_sources(const DiffScreen *screen, Rect row) {
    const Comparison *comparison = screen->comparison;
    Text other = {0};
    text_add_source(&other, screen->list.screen.app->other);
    if (screen->list.screen.app->other_variant)
        text_addf(&other, " %s", screen->list.screen.app->other_variant);
    Line line = {0};
    line_add(&line, STYLE_DIM, " against ");
    int problems = comparison ? comparison->second->problems.count : 0;
    bool of_tensors = screen->view == VIEW_TENSORS;
    bool names_only = of_tensors && comparison && !comparison->diff->compared;
    bool hides_graphs = of_tensors && graphs_differ(screen);
    Line doubts = {0};
    if (of_tensors && comparison && !names_only)
        describe_doubts_of_second(&doubts, comparison);
    double tolerance = comparison ? comparison->diff->tolerance : screen->tolerance;
    bool has_tolerance = of_tensors && tolerance > 0;
    bool has_facts = has_tolerance || problems || names_only || doubts.width || hides_graphs;
    int room = has_facts ? row.width / 2 : row.width - line.width;
    line_add_tail(&line, STYLE_BOLD, text_string(&other), MAX(room, 8));
    if (problems)
        line_add_fact(&line, STYLE_ERROR, "%s", number_counted(problems, "problem").text);
    if (has_tolerance)
        line_add_fact(&line, STYLE_ACCENT, "tolerance %s", number_shortest(tolerance, false).text);
    if (of_tensors && comparison && pass_steps_differ(&comparison->pass))
        line_add_fact(&line, STYLE_WARNING, "the steps differ");
    if (hides_graphs)
        line_add_fact(&line, STYLE_WARNING, "the graphs differ (V)");
    if (names_only)
        line_add_fact(&line, STYLE_WARNING, "names and shapes only%s",
                      screen->comparing && !job_is_held(screen->comparing) ? ", so far" : "");
    if (doubts.width) {
        line_add_fact(&line, STYLE_WARNING, "%s", "");
        line_add_line(&line, &doubts);
    }
    screen_draw_line(row, &line);
    text_free(&other);
    line_free(&doubts);
}

/* --variant would name one for both sources, so one that was picked goes by its first file. */
static void add_side(Text *text, const char *source, const char *picked, const Model *model) {
    bool has_file = picked && model && model->files.count;
    command_add_source(text, has_file ? model->files.items[0].path : source);
}

void diff_screen_command(Screen *own, Text *text) {
    const DiffLayout *layout = &((DiffScreen *)own)->layout;
    const App *app = own->app;
    const Comparison *comparison = ((DiffScreen *)own)->comparison;
    text_add(text, "tenscope diff");
    add_side(text, app->source, app->variant, app->subject.model);
    app_add_options(app, app->options.variant, text);
    const Model *second = comparison ? comparison->second : NULL;
    bool has_one_step = app->step != NONE && !app->options.has_step; /* which would go for both */
    if (has_one_step && second && second->snapshot != NONE)
        text_addf(text, " --step %lld", (long long)second->snapshots.items[second->snapshot].step);
    add_side(text, app->other, app->other_variant, second);
    if (((DiffScreen *)own)->view != VIEW_TENSORS) {
        text_add(text, " --graph");
        return;
    }
    bool is_of_pass = comparison && comparison->diff->pass;
    for (int i = 0; comparison && i < comparison->options.glob_count; i++)
        command_add_source(text, comparison->options.globs[i]);
    text_add_flags(text, "--rename", ((DiffScreen *)own)->renames);
    if (layout->order != (is_of_pass ? DIFF_BY_PATH : DIFF_BY_ERROR))
        text_addf(text, " --sort %s", diff_order_names[layout->order]);
    text_add(text, layout->reversed ? " --reverse" : "");
    text_add(text, layout->flat ? " --flat" : "");
    double tolerance = ((DiffScreen *)own)->tolerance;
    if (is_of_pass ? !isnan(tolerance) : tolerance > 0)
        text_addf(text, " --tolerance %s", number_shortest(tolerance, false).text);
}
