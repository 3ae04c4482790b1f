/* How the tree's nodes read: as sentences in print, and as columns on a screen. */
#include "analysis/shapes/cost.h"
#include "base/number.h"
#include "report/describe.h"
#include "report/tree/nodes.h"

enum { COUNT_COLUMNS = 8, ROOM_FOR_COSTS = 80 };

static const Model *model_of(const Tree *tree) {
    return tree->outline.subject->model;
}

void tree_add_label(const Tree *tree, int node, Text *text) {
    const Node *own = &tree->outline.nodes.items[node];
    if (own->kind == NODE_TENSOR) {
        const Tensor *tensor = model_tensor(model_of(tree), own->ref);
        if (own->aux)
            tensor_add_name(text, tensor);
        else
            text_add(text, tensor->label);
    } else if (own->kind == NODE_HEADING) {
        text_add(text, tree->headings.items[own->ref].title);
    } else if (own->ref == ROOT_MODULE) {
        text_add(text, model_module(model_of(tree), ROOT_MODULE)->label);
    } else {
        run_add_path(text, model_of(tree), own->aux, own->ref, tree_run(tree, node));
    }
}

static void add_label(const Tree *tree, int node, Style style, Line *line) {
    Text label = {0};
    tree_add_label(tree, node, &label);
    line_add(line, style, text_string(&label));
    text_free(&label);
}

/* The module that the node stands for, or NULL. */
static const Module *module_of(Outline *outline, int node) {
    Target target = outline_target(outline, node);
    return target.kind == TARGET_MODULE ? model_module(outline->subject->model, target.index)
                                        : NULL;
}

/* The separator goes before each, unless the line is empty. */
static void add_marks(const Totals *totals, const char *separator, Line *line) {
    const struct {
        bool holds;
        Style style;
        const char *word;
    } marks[] = {
        {totals_frozen(totals), STYLE_FROZEN, "frozen"},
        {totals->tied && !totals->elements, STYLE_DIM, "tied"},
        {totals->absent, STYLE_ERROR,
         totals->absent == totals->tensors ? "no data" : "data missing"},
    };
    for (int i = 0; i < COUNT_OF(marks); i++)
        if (marks[i].holds) {
            line_add(line, STYLE_DIM, line->width ? separator : "");
            line_add(line, marks[i].style, marks[i].word);
        }
}

/* A tied tensor adds nothing to the model, but a module that has only those is not empty. */
static int64_t shown_count(const Totals *totals) {
    return totals->elements ? totals->elements : totals->tied;
}

static void add_root_count(const Totals *totals, Line *line) {
    describe_count(line, STYLE_PLAIN, totals);
    if (totals->unfrozen)
        line_addf(line, STYLE_PLAIN, ", %s trainable", number_grouped(totals->trainable).text);
    if (!totals_are_mixed(totals))
        return;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (totals->by_kind[kind])
            line_addf(line, STYLE_PLAIN, ", %s %s", number_grouped(totals->by_kind[kind]).text,
                      kind_phrases[kind]);
}

static void add_printed_count(const Model *model, const Totals *totals, bool is_root, bool each,
                              Line *line) {
    line_add(line, STYLE_DIM, each ? " (each " : " (");
    Text count = {0};
    if (is_root)
        add_root_count(totals, line);
    else
        line_add(line, STYLE_PLAIN,
                 doubted_count(&count, number_grouped(shown_count(totals)).text, totals));
    text_free(&count);
    add_marks(totals, ", ", line);
    if (is_root)
        describe_doubts(line, &model->doubts, NULL, "; ");
    line_add(line, STYLE_DIM, ")");
}

static void add_printed(Tree *tree, int node, Line *line) {
    Outline *outline = &tree->outline;
    const Node *own = &outline->nodes.items[node];
    const Module *module = module_of(outline, node);
    bool is_root = node == 0;
    if (model_is_profiled(model_of(tree))) {
        measured_add_columns(line, tree_profile(tree, node, NULL));
        line_space(line, 2);
    }
    if (tree->options.modalities)
        outline_add_branches(outline, node, 4, line);
    else
        outline_add_indent(outline, node, line);
    bool typed = module && module->type;
    if (!is_root || !typed)
        add_label(tree, node, own->kind == NODE_HEADING || is_root ? STYLE_BOLD : STYLE_PLAIN,
                  line);
    if (!is_root && (typed || own->kind == NODE_TENSOR))
        line_add(line, STYLE_DIM, ": ");
    if (own->kind == NODE_TENSOR)
        describe_array(line, tensor_form(model_tensor(model_of(tree), own->ref)));
    if (!module)
        return;
    describe_type(line, module);
    if (own->kind == NODE_RUN)
        line_addf(line, STYLE_ACCENT, " ×%d", tree_run(tree, node));
    if (is_root || !tree->options.modalities)
        add_printed_count(model_of(tree), module->totals, is_root, own->kind == NODE_RUN, line);
    if (!outline->subject->costs)
        return;
    Cost cost = outline->subject->costs->modules[outline_target(outline, node).index];
    describe_cost(line, cost);
    if (is_root)
        describe_waits(line, outline->subject, cost, INT32_MAX);
}

/* Types line up just past the longest name in view. */
void tree_measure(Outline *outline) {
    Tree *tree = (Tree *)outline;
    if (!tree->options.complete)
        return;
    if (!tree->label_widths)
        tree->label_widths = mem_array(uint8_t, outline->nodes.count);
    Text label = {0};
    tree->name_column = 0;
    for (int row = 0; row < outline->rows.count; row++) {
        int node = outline->rows.items[row];
        if (!tree->label_widths[node]) {
            text_clear(&label);
            tree_add_label(tree, node, &label);
            if (outline->nodes.items[node].kind == NODE_RUN)
                text_addf(&label, " ×%d", tree_run(tree, node));
            tree->label_widths[node] = (uint8_t)CLAMP(text_columns(text_string(&label)), 1, 255);
        }
        int end = 2 * outline->nodes.items[node].depth + 4 + tree->label_widths[node];
        tree->name_column = node ? MAX(tree->name_column, end) : 0;
    }
    text_free(&label);
}

Totals tree_totals(const Tree *tree, int node) {
    const Node *own = &tree->outline.nodes.items[node];
    Totals totals = {0};
    if (own->kind == NODE_TENSOR)
        totals_add_tensor(&totals, model_tensor(model_of(tree), own->ref));
    else if (own->kind == NODE_HEADING)
        totals.elements = tree->headings.items[own->ref].elements;
    else
        totals = run_totals(model_of(tree), own->ref, tree_run(tree, node));
    return totals;
}

static void add_description(Tree *tree, int node, const Totals *totals, Line *line) {
    const Node *own = &tree->outline.nodes.items[node];
    const Module *module = module_of(&tree->outline, node);
    if (module)
        describe_type(line, module);
    if (own->kind == NODE_TENSOR) {
        const Tensor *tensor = model_tensor(model_of(tree), own->ref);
        describe_array(line, tensor_form(tensor));
        if (tensor->piece_of != NONE || tensor->undecoded)
            line_add(line, STYLE_DIM, " stored");
        else if (tensor->kind == KIND_BUFFER)
            line_add(line, STYLE_DIM, " buffer");
    }
    add_marks(totals, " ", line);
}

static int bar_width(int width) {
    return CLAMP(width / 8, 4, 24);
}

/* A profile takes the place of the costs, and of the count too on a narrow screen. */
static bool shows_count_with_profile(int width) {
    return width >= ROOM_FOR_COSTS + COST_COLUMNS;
}

static void add_count(const Totals *totals, Line *line) {
    Text count = {0};
    if (totals->unshaped && !totals->elements)
        text_add(&count, "?");
    else if (totals->tensors || totals->elements)
        doubted_count(&count, number_scaled((double)shown_count(totals)).text, totals);
    line_add_right(line, totals->elements ? STYLE_PLAIN : STYLE_DIM, text_string(&count),
                   line->width + COUNT_COLUMNS);
    text_free(&count);
}

/* The bar is the share of the time, or of the bytes when the rows are sorted by those. */
static void add_measured_figures(Tree *tree, int node, const Totals *totals, Line *line) {
    ModuleProfile profile = tree_profile(tree, node, NULL);
    ModuleProfile whole = profile_of(model_of(tree), ROOT_MODULE);
    double share = profile_ms(profile) / MAX(profile_ms(whole), 1e-9);
    if (tree->options.sort == TREE_BY_SAVED)
        share = (double)MAX(profile.saved_bytes, 0) / (double)MAX(whole.saved_bytes, 1);
    if (shows_count_with_profile(tree->outline.width))
        add_count(totals, line);
    measured_add_columns(line, profile);
    line_space(line, 1);
    line_add_bar(line, STYLE_ACCENT, MIN(share, 1), bar_width(tree->outline.width));
}

static void add_figures(Tree *tree, int node, const Totals *totals, Line *line) {
    const Subject *subject = tree->outline.subject;
    int width = tree->outline.width;
    if (subject->costs && width >= ROOM_FOR_COSTS) {
        Target target = outline_target(&tree->outline, node);
        if (target.kind == TARGET_MODULE)
            describe_cost_columns(line, run_cost(subject, target.index, MAX(target.run, 1)));
        line_pad(line, COST_COLUMNS);
    }
    add_count(totals, line);
    line_space(line, 1);
    line_add_bar(line, totals_frozen(totals) ? STYLE_FROZEN : STYLE_ACCENT,
                 (double)totals->elements / (double)MAX(model_totals(subject->model)->elements, 1),
                 bar_width(width));
}

static void add_columns(Tree *tree, int node, Line *line) {
    const Node *own = &tree->outline.nodes.items[node];
    Totals totals = tree_totals(tree, node);
    Line figures = {0};
    Line description = {0};
    if (model_is_profiled(model_of(tree)))
        add_measured_figures(tree, node, &totals, &figures);
    else
        add_figures(tree, node, &totals, &figures);
    add_description(tree, node, &totals, &description);
    int room = tree->outline.width - figures.width;
    outline_add_indent(&tree->outline, node, line);
    Style style = totals.tensors ? STYLE_PLAIN : STYLE_DIM;
    if (own->kind == NODE_HEADING || node == 0)
        style = STYLE_BOLD;
    add_label(tree, node, style, line);
    if (own->kind == NODE_RUN)
        line_addf(line, STYLE_ACCENT, " ×%d", tree_run(tree, node));
    if (!node && line->width + 2 + description.width > room) /* the title has it too */
        line_clear(&description);
    int column = MIN(MIN(tree->name_column, room * 3 / 4), room - description.width);
    if (description.width)
        line_space(line, MAX(column - line->width, 2));
    line_add_line(line, &description);
    line_fit(line, MAX(room, 0));
    line_add_line(line, &figures);
    line_free(&figures);
    line_free(&description);
}

void tree_line(Outline *outline, int node, Line *line) {
    if (outline->width)
        add_columns((Tree *)outline, node, line);
    else
        add_printed((Tree *)outline, node, line);
}

void tree_foot(Outline *outline, Line *line) {
    const Model *model = outline->subject->model;
    if (!model_is_profiled(model))
        return;
    measured_add_slowest(line, model);
    measured_add_remarks(line, model);
}

void tree_head(Outline *outline, Line *line) {
    bool is_profiled = model_is_profiled(outline->subject->model);
    if (!outline->width && is_profiled)
        line_add_right(line, STYLE_DIM, MEASURED_TITLES, MEASURED_COLUMNS);
    if (!outline->width)
        return;
    int end = outline->width - bar_width(outline->width) - 1;
    line_add(line, STYLE_DIM, "  module");
    if (is_profiled) {
        if (shows_count_with_profile(outline->width))
            line_add_right(line, STYLE_DIM, "params", end - MEASURED_COLUMNS);
        line_add_right(line, STYLE_DIM, MEASURED_TITLES, end);
        return;
    }
    if (outline->subject->costs && outline->width >= ROOM_FOR_COSTS)
        line_add_right(line, STYLE_DIM, COST_TITLES, end - COUNT_COLUMNS);
    line_add_right(line, STYLE_DIM, "params", end);
}
