#include "report/diff/graph.h"

#include "base/number.h"

/* `ref` is an edit: for a module, its first. A module's `aux` is its place in `paths`. */
enum { NODE_MODULE, NODE_EDIT };
enum { WIDEST_TYPE = 24 };

typedef struct {
    Outline outline;
    const GraphDiff *diff;
    Map paths; /* of the modules, each with its latest edit */
    Arena arena;
    int type_width;
} GraphReport;

static const Style edit_styles[EDIT_KINDS] = {STYLE_ERROR, STYLE_GOOD, STYLE_WARNING};

void describe_edit_mark(Line *line, EditKind kind) {
    static const char *const marks[EDIT_KINDS] = {"-", "+", "~"};
    line_add(line, edit_styles[kind], marks[kind]);
}

void describe_edit_counts(Line *line, const int *counts) {
    const char *separator = "";
    for (int kind = EDIT_KINDS - 1; kind >= 0; kind--)
        if (counts[kind]) {
            line_add(line, STYLE_PLAIN, separator);
            line_addf(line, edit_styles[kind], "%s %s", number_grouped(counts[kind]).text,
                      edit_kind_names[kind]);
            separator = ", ";
        }
}

void describe_alterations(Line *line, const Edit *edit) {
    for (int i = 0; i < edit->alteration_count; i++) {
        const Alteration *alteration = &edit->alterations[i];
        line_add(line, STYLE_DIM, i ? "; " : "");
        line_addf(line, STYLE_WARNING, "%s: ", alteration->what);
        line_add(line, STYLE_PLAIN, alteration->from);
        line_add(line, STYLE_DIM, " → ");
        line_add(line, STYLE_BOLD, alteration->to);
    }
    if (edit->inner_ops)
        line_addf(line, STYLE_DIM, "with %s inside", number_counted(edit->inner_ops, "op").text);
}

void describe_graph_verdict(Line *line, const GraphDiff *diff) {
    if (!diff->edits.count) {
        line_add(line, diff->unread ? STYLE_WARNING : STYLE_GOOD, "no difference in the graphs");
    } else {
        line_add(line, STYLE_PLAIN, "the graphs differ: ");
        describe_edit_counts(line, diff->counts);
    }
    line_addf(line, STYLE_PLAIN, "; %s the same", number_counted(diff->same_ops, "op").text);
    if (diff->unread)
        line_addf(line, STYLE_WARNING, "; values of %s not compared",
                  number_counted(diff->unread, "constant").text);
}

/* An op goes by the name that it had, as in JSON. */
static const EditPlace *first_place(const Edit *edit) {
    return edit->first.view ? &edit->first : &edit->second;
}

static void add_edit(const GraphReport *report, const Edit *edit, Line *line) {
    const EditPlace *place = first_place(edit);
    describe_edit_mark(line, edit->kind);
    line_space(line, 1);
    int end = line->width + report->type_width;
    line_add(line, place->op == NONE ? STYLE_ACCENT : STYLE_TYPE, place->type);
    line_pad(line, end);
    line_addf(line, STYLE_PLAIN, "  %s", place->name);
    if (edit->kind == EDIT_CHANGED && !text_equal(edit->first.name, edit->second.name))
        line_addf(line, STYLE_DIM, " (now %s)", edit->second.name);
    line_space(line, 2);
    describe_alterations(line, edit);
}

static void line_of(Outline *outline, int index, Line *line) {
    const GraphReport *report = (GraphReport *)outline;
    const Node *node = &outline->nodes.items[index];
    outline_add_indent(outline, index, line);
    if (node->kind == NODE_EDIT) {
        add_edit(report, &report->diff->edits.items[node->ref], line);
        return;
    }
    line_add(line, STYLE_BOLD, report->paths.keys.items[node->aux].name);
    int counts[EDIT_KINDS] = {0};
    for (int at = index + 1; !node->open && at < node->end; at++)
        counts[report->diff->edits.items[outline->nodes.items[at].ref].kind]++;
    line_space(line, 2);
    describe_edit_counts(line, counts);
}

static void foot(Outline *outline, Line *line) {
    const GraphDiff *diff = ((GraphReport *)outline)->diff;
    describe_graph_verdict(line, diff);
    if (!outline->width)
        line_add(line, STYLE_DIM, "; weights compared by shape only");
}

static void done(Outline *outline) {
    map_free(&((GraphReport *)outline)->paths);
    arena_free(&((GraphReport *)outline)->arena);
}

/* Chains the edits of each module, and marks all but the first of each. Loose ones stay single. */
static void chain_edits(GraphReport *report, int *next, bool *is_chained) {
    Text path = {0};
    for (int i = 0; i < report->diff->edits.count; i++) {
        const EditPlace *place = first_place(&report->diff->edits.items[i]);
        report->type_width = CLAMP(text_columns(place->type), report->type_width, WIDEST_TYPE);
        next[i] = NONE;
        if (place->module == ROOT_MODULE)
            continue;
        text_clear(&path);
        model_add_path(&path, place->view, ROOT_MODULE, place->module);
        int latest = map_get(&report->paths, text_string(&path));
        is_chained[i] = latest != NONE;
        if (is_chained[i])
            next[latest] = i;
        *map_at(&report->paths,
                is_chained[i] ? path.data : arena_string(&report->arena, text_string(&path))) = i;
    }
    text_free(&path);
}

Outline *graph_diff_outline_new(const Subject *subject, const GraphDiff *diff) {
    static const OutlineOps ops = {.line = line_of, .foot = foot, .done = done};
    GraphReport *report = outline_new(sizeof *report, &ops, subject);
    report->diff = diff;
    int *next = mem_array(int, diff->edits.count);
    bool *is_chained = mem_array(bool, diff->edits.count);
    chain_edits(report, next, is_chained);
    for (int i = 0, modules = 0; i < diff->edits.count; i++) {
        if (first_place(&diff->edits.items[i])->module == ROOT_MODULE) {
            outline_add(&report->outline, NODE_EDIT, i, 0);
        } else if (!is_chained[i]) {
            outline_begin(&report->outline, NODE_MODULE, i, modules++, true);
            for (int at = i; at != NONE; at = next[at])
                outline_add(&report->outline, NODE_EDIT, at, 0);
            outline_end(&report->outline);
        }
    }
    free(next);
    free(is_chained);
    outline_refresh(&report->outline);
    return &report->outline;
}
