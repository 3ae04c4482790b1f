/* The modules of a live process, each with the recent course of its four measures. */
#include "analysis/health/outliers.h"
#include "base/number.h"
#include "report/describe.h"
#include "report/run/live.h"

#include <math.h>

enum { NODE_MODULE = 1, NODE_FAULT_TENSOR, NODE_TITLES };
enum { FIGURE_COLUMNS = 7, LEAST_SPARKLINE = 5, WIDEST_SPARKLINE = 32, FIELD_COLUMNS = 11 };
enum { ROOMY_TITLE_COLUMNS = 17 };

typedef struct {
    Page page; /* the fault's lines */
    LiveFault fault;
    Line about[LIVE_FAULT_TENSORS];
    bool held; /* at the fault, which then comes above the titles */
    const History *history;
    int64_t judged_step; /* of the sample that the standings are from */
    int judged_modules;
    Standing *standings;
    Measure first_measure; /* a process that trains nothing has only the last */
    Measure end_measure;   /* and one whose ops are hidden has all but that */
    int name_columns;      /* that would show every name and type */
} LiveModules;

static const struct {
    const char *title;
    double least_factor; /* that a sparkline spans */
} columns[MEASURE_COUNT] = {{"weight", 1.1}, {"gradient", 8}, {"update", 8}, {"activation", 2}};

static const struct {
    const char *mark, *phrase;
    Style style;
} looks[] = {
    [OUTLIER_NONE] = {" ", "", STYLE_PLAIN},
    [OUTLIER_BELOW_PEERS] = {"↓", "below that of the median layer", STYLE_WARNING},
    [OUTLIER_ABOVE_PEERS] = {"↑", "above that of the median layer", STYLE_WARNING},
    [OUTLIER_FALLEN] = {"↓", "below its recent level", STYLE_WARNING},
    [OUTLIER_RISEN] = {"↑", "above its recent level", STYLE_ERROR},
    [OUTLIER_NOT_FINITE] = {"✗", "", STYLE_ERROR},
};

/* Three digits where they fit, and "1.2e-5" where they do not. */
static Digits figure_of(double number) {
    if (!isfinite(number) || number == 0)
        return number_rounded(number, 3);
    Digits figure;
    if (number >= 0.01 && number < 99999) {
        snprintf(figure.text, sizeof figure.text, number < 99.95 ? "%#.3g" : "%.0f", number);
        return figure;
    }
    char printed[16];
    snprintf(printed, sizeof printed, "%.1e", number);
    snprintf(figure.text, sizeof figure.text, "%.4s%ld", printed, strtol(printed + 4, NULL, 10));
    return figure;
}

static int measure_count(const LiveModules *modules) {
    return (int)modules->end_measure - (int)modules->first_measure;
}

static int sparkline_columns(const LiveModules *modules) {
    int each = (modules->page.outline.width - modules->name_columns) / measure_count(modules);
    return CLAMP(each - FIGURE_COLUMNS - 2, LEAST_SPARKLINE, WIDEST_SPARKLINE);
}

/* Where a measure's figure starts. A mark and the sparkline follow it. */
static int column_of(const LiveModules *modules, Measure measure) {
    int each = FIGURE_COLUMNS + 2 + sparkline_columns(modules);
    int first =
        MIN(modules->name_columns, modules->page.outline.width - measure_count(modules) * each);
    return MAX(first, 12) + (int)(measure - modules->first_measure) * each + 1;
}

static const Series *series_of(const LiveModules *modules, int module, Measure measure) {
    int index = modules->history ? modules->standings[module].history : NONE;
    const Series *series =
        index == NONE ? NULL : &modules->history->modules.items[index].measures[measure];
    return series && series->count ? series : NULL;
}

static void add_name(const LiveModules *modules, int node, Line *line) {
    const Outline *outline = &modules->page.outline;
    const Node *own = &outline->nodes.items[node];
    const Module *module = model_module(outline->subject->model, own->ref);
    const Standing *standing = &modules->standings[own->ref];
    bool hides = !own->open && standing->worst_inside != NONE;
    int room = column_of(modules, modules->first_measure) - (hides ? 3 : 1);
    line_add(line, looks[standing->worst].style, module->label);
    if (own->ref != ROOT_MODULE && module->type &&
        line->width + 1 + text_columns(module->type) <= room) {
        line_space(line, 1);
        describe_type(line, module);
    }
    line_truncate(line, room);
    if (hides) {
        OutlierKind inside = modules->standings[standing->worst_inside].worst;
        line_addf(line, looks[inside].style, " %s", looks[inside].mark);
    }
}

static void add_module(const LiveModules *modules, int node, Line *line) {
    int module = modules->page.outline.nodes.items[node].ref;
    const Totals *totals = model_module(modules->page.outline.subject->model, module)->totals;
    add_name(modules, node, line);
    for (Measure measure = modules->first_measure; measure < modules->end_measure; measure++) {
        const Series *series = series_of(modules, module, measure);
        if (!series && measure == MEASURE_GRADIENT && totals_frozen(totals))
            line_add_right(line, STYLE_FROZEN, "frozen",
                           column_of(modules, measure) + FIGURE_COLUMNS);
        if (!series)
            continue;
        OutlierKind kind = modules->standings[module].measures[measure].kind;
        bool behind = series->step != modules->judged_step; /* the module was not called */
        line_add_right(line, behind ? STYLE_DIM : looks[kind].style, figure_of(series->latest).text,
                       column_of(modules, measure) + FIGURE_COLUMNS);
        line_add(line, looks[kind].style, kind == OUTLIER_NOT_FINITE ? " " : looks[kind].mark);
        Sparkline sparkline =
            sparkline_of(series, NULL, sparkline_columns(modules), columns[measure].least_factor);
        sparkline_add(line, kind ? looks[kind].style : STYLE_ACCENT, &sparkline);
    }
}

/* It says so when the figures are not what the plain title would suggest. */
static const char *title_of(const LiveModules *modules, Measure measure) {
    const History *history = modules->history;
    bool roomy = FIGURE_COLUMNS + sparkline_columns(modules) >= ROOMY_TITLE_COLUMNS;
    if (history && history->clipped && measure == MEASURE_GRADIENT)
        return roomy ? "gradient, clipped" : "clipped grad";
    if (history && history->evaluation && measure == MEASURE_ACTIVATION)
        return roomy ? "activation, eval" : "eval activ.";
    return columns[measure].title;
}

static void add_titles(const LiveModules *modules, Line *line) {
    line_add(line, STYLE_DIM, "  module");
    for (Measure measure = modules->first_measure; measure < modules->end_measure; measure++) {
        line_pad(line, column_of(modules, measure) + 1);
        line_add(line, STYLE_DIM, title_of(modules, measure));
    }
}

static void add_head(Outline *outline, Line *line) {
    if (!((const LiveModules *)outline)->held)
        add_titles((const LiveModules *)outline, line);
}

static void add_fault_tensor(const LiveModules *modules, int node, Line *line) {
    const Outline *outline = &modules->page.outline;
    const char *name = live_modules_fault_tensor(outline, node);
    static const char batch[] = "@fault:batch:";
    bool of_batch = text_starts(name, batch);
    line_addf(line, STYLE_DIM, "%-*s", FIELD_COLUMNS,
              of_batch ? "batch" : text_after_last(name, ':'));
    if (of_batch)
        line_addf(line, STYLE_PLAIN, "%s  ", name + strlen(batch));
    line_add_line(line, &modules->about[outline->nodes.items[node].ref]);
}

static void add_line(Outline *outline, int node, Line *line) {
    int kind = outline->nodes.items[node].kind;
    if (kind != NODE_TITLES)
        outline_add_indent(outline, node, line);
    if (kind == NODE_TITLES)
        add_titles((const LiveModules *)outline, line);
    else if (kind == NODE_MODULE)
        add_module((const LiveModules *)outline, node, line);
    else if (kind == NODE_FAULT_TENSOR)
        add_fault_tensor((const LiveModules *)outline, node, line);
    else
        page_line(outline, node, line);
}

static void add_path(Outline *outline, int node, Text *text) {
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_MODULE && own->ref == ROOT_MODULE)
        text_add(text, model_module(outline->subject->model, ROOT_MODULE)->label);
    else if (own->kind == NODE_MODULE)
        model_add_path(text, outline->subject->model, ROOT_MODULE, own->ref);
    else if (own->kind == NODE_FAULT_TENSOR)
        text_add(text, live_modules_fault_tensor(outline, node));
    else if (own->kind != NODE_TITLES)
        text_add(text, text_string(&((Page *)outline)->entries.items[own->ref].line.text));
}

static Target target_of(Outline *outline, int node) {
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_MODULE)
        return TARGET(MODULE, own->ref);
    return own->kind ? (Target){0} : ((Page *)outline)->entries.items[own->ref].target;
}

static void done(Outline *outline) {
    LiveModules *modules = (LiveModules *)outline;
    for (int i = 0; i < LIVE_FAULT_TENSORS; i++)
        line_free(&modules->about[i]);
    free(modules->standings);
    page_done(outline);
}

/* The file's name comes first, since a narrow screen cuts the end. */
static void add_place(Page *page, const char *label, const char *place) {
    const char *name = text_after_last(place, '/');
    if (!*place)
        return;
    Line *line = page_add_field(page, label, FIELD_COLUMNS);
    line_add(line, STYLE_PLAIN, name);
    if (name > place)
        line_addf(line, STYLE_DIM, "  in %.*s", (int)(name - place - 1), place);
}

static void add_source(Page *page, const char *source) {
    if (*source)
        line_add(page_add_field(page, "", FIELD_COLUMNS), STYLE_BOLD, source);
}

/* The user's own lines stand out from those of libraries. */
static void add_stack(Page *page, const LiveFault *fault) {
    if (fault->frame_count < 1 || (fault->frame_count == 1 && *fault->place))
        return;
    int place_columns = 0;
    for (int i = 0; i < fault->frame_count; i++)
        place_columns =
            MAX(place_columns, text_columns(text_after_last(fault->stack[i].place, '/')));
    for (int i = 0; i < fault->frame_count; i++) {
        const LiveFrame *frame = &fault->stack[i];
        if (frame->skipped)
            line_addf(page_add_field(page, "", FIELD_COLUMNS), STYLE_DIM, "… %s more",
                      number_grouped(frame->skipped).text);
        Line *line = page_add_field(page, i ? "" : "stack", FIELD_COLUMNS);
        line_add(line, frame->own ? STYLE_ACCENT : STYLE_DIM, text_after_last(frame->place, '/'));
        line_pad(line, FIELD_COLUMNS + place_columns + 2);
        line_add(line, frame->own ? STYLE_PLAIN : STYLE_DIM, frame->source);
        line_addf(line, STYLE_DIM, "  in %s", frame->function);
    }
}

static Line *add_module_link(Page *page, const char *label, const char *path, bool is_known) {
    int module = is_known ? model_find_module(page->outline.subject->model, path) : NONE;
    Line *line = page_add_link(page, module == NONE ? (Target){0} : TARGET(MODULE, module));
    line_addf(line, STYLE_DIM, "%-*s", FIELD_COLUMNS, label);
    return line;
}

static void add_suspects(Page *page, const LiveFault *fault) {
    int name_columns = 0;
    for (int i = 0; i < fault->suspect_count; i++)
        name_columns = MAX(name_columns, text_columns(fault->suspects[i].module));
    for (int i = 0; i < fault->suspect_count; i++) {
        const LiveSuspect *suspect = &fault->suspects[i];
        Line *line = add_module_link(page, i ? "" : "module", suspect->module, true);
        line_add(line, i ? STYLE_PLAIN : STYLE_BOLD, *suspect->module ? suspect->module : "(root)");
        line_pad(line, FIELD_COLUMNS + name_columns);
        line_addf(line, i ? STYLE_PLAIN : STYLE_WARNING, "  %s", suspect->text);
    }
    for (int i = 0; i < fault->remark_count; i++)
        line_add(page_add_field(page, "", FIELD_COLUMNS), STYLE_DIM, fault->remarks[i]);
}

static void add_fault(LiveModules *modules, const LiveProcess *faulty) {
    Page *page = &modules->page;
    const Model *model = page->outline.subject->model;
    const LiveFault *fault = &faulty->status.fault;
    modules->fault = *fault;
    modules->held = faulty->status.phase == LIVE_BROKEN;
    Line *line = page_begin(page, modules->held);
    const char *text = *fault->finding ? fault->finding : fault->text;
    const char *rest = *fault->op ? strstr(text, ", ") : NULL; /* which the fields repeat */
    line_append(line, STYLE_ERROR, text, rest ? (size_t)(rest - text) : strlen(text));
    if (faulty->world > 1)
        line_add_fact(line, STYLE_ERROR, "rank %d", faulty->rank);
    if (*fault->finding) {
        add_suspects(page, fault);
    } else if (*fault->module || *fault->module_type) {
        line = add_module_link(page, "module", fault->module, *fault->module_type);
        line_addf(line, STYLE_BOLD, "%s%s", fault->module, *fault->module ? " " : "");
        line_add(line, STYLE_TYPE, fault->module_type);
    }
    add_place(page, "line", fault->place);
    add_source(page, fault->source);
    if (!text_equal(fault->forward_place, fault->place)) {
        add_place(page, "forward", fault->forward_place);
        add_source(page, fault->forward_source);
    }
    if (*fault->origin)
        line_add(page_add_field(page, "from", FIELD_COLUMNS), STYLE_WARNING, fault->origin);
    if (faulty->rank != live_process(model)->rank)
        line_add(page_add(page), STYLE_DIM, "its inputs are on that rank");
    else
        for (int i = 0; i < fault->tensor_count; i++)
            outline_add(&page->outline, NODE_FAULT_TENSOR, i, 0);
    add_stack(page, fault);
    add_place(page, "report", fault->report);
    outline_end(&page->outline);
    if (modules->held) {
        page_add(page);
        outline_add(&page->outline, NODE_TITLES, 0, 0);
    }
}

static void add_modules(LiveModules *modules, int index) {
    Outline *outline = &modules->page.outline;
    const Module *module = model_module(outline->subject->model, index);
    int type_columns = module->type && index != ROOT_MODULE ? 1 + text_columns(module->type) : 0;
    modules->name_columns = MAX(modules->name_columns,
                                2 * module->depth + 4 + text_columns(module->label) + type_columns);
    modules->standings[index].worst_inside = NONE;
    outline_begin(outline, NODE_MODULE, index, 0, index == ROOT_MODULE);
    for (int i = 0; i < module->child_count; i++)
        add_modules(modules, module->children[i]);
    outline_end(outline);
}

Outline *live_modules_new(const Subject *subject, const LiveProcess *faulty) {
    static const OutlineOps ops = {
        .line = add_line, .name = add_path, .target = target_of, .head = add_head, .done = done};
    LiveModules *modules = outline_new(sizeof *modules, &ops, subject);
    modules->standings = mem_array(Standing, model_module_count(subject->model));
    if (model_is_live(subject->model) && live_is_ggml(live_process(subject->model)))
        modules->first_measure = MEASURE_ACTIVATION;
    modules->end_measure = live_why_no_ops(subject->model) ? MEASURE_ACTIVATION : MEASURE_COUNT;
    if (faulty)
        add_fault(modules, faulty);
    add_modules(modules, ROOT_MODULE);
    outline_refresh(&modules->page.outline);
    return &modules->page.outline;
}

void live_modules_update(Outline *outline, const History *history) {
    LiveModules *modules = (LiveModules *)outline;
    int64_t step = history->pending_ranks ? modules->judged_step : history->sample_step;
    if (history != modules->history || step != modules->judged_step ||
        history->modules.count != modules->judged_modules)
        outliers_find(outline->subject->model, history, modules->standings);
    modules->history = history;
    modules->judged_step = step;
    modules->judged_modules = history->modules.count;
}

static void explain_outlier(const LiveModules *modules, int module, Line *line) {
    const Standing *standing = &modules->standings[module];
    Measure measure = 0;
    while (standing->measures[measure].kind != standing->worst)
        measure++;
    Outlier outlier = standing->measures[measure];
    Style style = looks[outlier.kind].style;
    line_addf(line, style, "%s ", columns[measure].title);
    if (isfinite(outlier.factor))
        line_addf(line, style, "is %s× %s", figure_of(outlier.factor).text,
                  looks[outlier.kind].phrase);
    else
        line_addf(line, style, "is %s",
                  figure_of(series_of(modules, module, measure)->latest).text);
}

void live_modules_explain(Outline *outline, int node, Line *line) {
    const LiveModules *modules = (const LiveModules *)outline;
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_FAULT_TENSOR) {
        line_add(line, STYLE_DIM, "Enter shows the values that it had at the break");
        return;
    }
    if (!modules->judged_modules) {
        line_add(line, STYLE_DIM, "the figures come with the next step");
        return;
    }
    line_addf(line, STYLE_DIM, "figures of step %s", number_grouped(modules->judged_step).text);
    if (modules->history->ranks_merged)
        line_addf(line, STYLE_DIM, ", over %s",
                  number_counted(modules->history->ranks_merged, "shard").text);
    const Standing *standing = own->kind == NODE_MODULE ? &modules->standings[own->ref] : NULL;
    line_add(line, STYLE_DIM, " · ");
    if (standing && standing->worst) {
        explain_outlier(modules, own->ref, line);
    } else if (standing && standing->worst_inside != NONE) {
        Text path = {0};
        model_add_path(&path, outline->subject->model, own->ref, standing->worst_inside);
        line_addf(line, STYLE_PLAIN, "%s: ", text_string(&path));
        text_free(&path);
        explain_outlier(modules, standing->worst_inside, line);
    } else if (modules->first_measure == MEASURE_ACTIVATION) {
        line_add(line, STYLE_DIM, "activation: the RMS of a module's output");
    } else if (modules->history->evaluation) {
        line_add(line, STYLE_DIM, "the activations are those of an evaluation batch");
    } else if (modules->history->clipped) {
        line_add(line, STYLE_DIM, "gradients are after clipping; grad_norm is before it");
    } else {
        line_add(line, STYLE_DIM, "weight, gradient: L2 · update: relative");
        if (modules->end_measure > MEASURE_ACTIVATION)
            line_add_fact(line, STYLE_DIM, "activation: RMS");
    }
}

const char *live_modules_fault_tensor(const Outline *outline, int node) {
    const Node *own = &outline->nodes.items[node];
    return own->kind == NODE_FAULT_TENSOR ? ((const LiveModules *)outline)->fault.tensors[own->ref]
                                          : NULL;
}

void live_modules_describe(Outline *outline, const Tensor *tensor, const Stats *stats) {
    LiveModules *modules = (LiveModules *)outline;
    for (int i = 0; i < modules->fault.tensor_count; i++) {
        if (!text_equal(modules->fault.tensors[i], tensor_path(tensor)))
            continue;
        Line *line = &modules->about[i];
        describe_array(line, tensor_array(tensor));
        if (stats_finite(stats) && stats->count == 1) {
            line_add_fact(line, STYLE_PLAIN, "%s", number_rounded(stats->min, 4).text);
            continue;
        }
        if (stats_finite(stats))
            line_add_fact(line, STYLE_PLAIN, "%s to %s", number_rounded(stats->min, 4).text,
                          number_rounded(stats->max, 4).text);
        if (stats->zeros)
            line_add_fact(line, STYLE_PLAIN, "%s", number_counted(stats->zeros, "zero").text);
        if (stats->nan)
            line_add_fact(line, STYLE_ERROR, "%s NaN", number_grouped(stats->nan).text);
        if (stats->inf)
            line_add_fact(line, STYLE_ERROR, "%s Inf", number_grouped(stats->inf).text);
    }
}
