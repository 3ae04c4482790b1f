#include "report/diff/graph_lanes.h"

#include "base/number.h"
#include "report/diff/graph.h"
#include "report/graph/lanes/nodes.h"

enum { GUTTER = 2, SHORTEST_NAME = 8 };

typedef struct {
    int counts[EDIT_KINDS];
    int same; /* ops and ports */
} Tally;

/* Stands in for the ops of the lanes, and so is found through the outline. */
typedef struct {
    OutlineOps ops;
    const OutlineOps *lanes;
    const GraphDiff *diff;
    MergedGraph merged;
    bool *kept;     /* by op */
    Tally *tallies; /* by node of the outline: all that is in it */
    int undrawn;    /* edits of functions, opsets and other graphs */
} Marks;

static const Marks *marks_of(const Outline *outline) {
    return (const Marks *)outline->ops;
}

static const Edit *edit_of(const Outline *outline, int node) {
    const Marks *marks = marks_of(outline);
    const FoldedNode *own = lanes_folded((const Lanes *)outline, node);
    int edit = NONE;
    if (own && own->kind == FOLDED_OP)
        edit = marks->merged.of_ops[own->ref];
    else if (own && own->kind == FOLDED_INPUT)
        edit = marks->merged.of_inputs[own->ref];
    else if (own && own->kind == FOLDED_OUTPUT)
        edit = marks->merged.of_outputs[own->ref];
    return edit == NONE ? NULL : &marks->diff->edits.items[edit];
}

static int edit_count(const Tally *tally) {
    return tally->counts[EDIT_REMOVED] + tally->counts[EDIT_ADDED] + tally->counts[EDIT_CHANGED];
}

static EditKind kind_of_whole(const Tally *tally) {
    for (EditKind kind = 0; kind < EDIT_KINDS; kind++)
        if (tally->counts[kind] == edit_count(tally) + tally->same)
            return kind;
    return EDIT_CHANGED;
}

static void add_remark(const Edit *edit, const Tally *tally, Line *line) {
    if (!edit) {
        describe_edit_counts(line, tally->counts);
        return;
    }
    describe_alterations(line, edit);
    if (!line->width)
        line_add(line, edit->kind == EDIT_ADDED ? STYLE_GOOD : STYLE_ERROR,
                 edit_kind_names[edit->kind]);
}

static void add_name(const Outline *outline, const char *name, Line *line) {
    int room = outline->width ? outline->width - GUTTER - line->width - 2 : INT32_MAX;
    if (room < SHORTEST_NAME)
        return;
    line_space(line, 2);
    line_add_tail(line, STYLE_DIM, name, room);
}

/* What an edit is takes the place of the result, and starts sooner where it needs the room. */
static void line_of(Outline *outline, int node, Line *line) {
    const Edit *edit = edit_of(outline, node);
    const Tally *tally = &marks_of(outline)->tallies[node];
    bool is_marked = edit || (edit_count(tally) && !outline->nodes.items[node].open);
    Line own = {0};
    Line remark = {0};
    if (is_marked) {
        add_remark(edit, tally, &remark);
        describe_edit_mark(line, edit ? edit->kind : kind_of_whole(tally));
        int column = lanes_line_start(outline, node, &own);
        int room = outline->width ? outline->width - GUTTER - remark.width - 2 : column;
        line_pad(&own, MIN(column, room));
        line_space(&own, 2);
        line_add_line(&own, &remark);
        if (edit && edit->kind != EDIT_CHANGED && edit_place(edit)->op != NONE)
            add_name(outline, edit_place(edit)->name, &own);
    } else {
        marks_of(outline)->lanes->line(outline, node, &own);
    }
    line_space(line, is_marked ? GUTTER - 1 : GUTTER);
    line_add_line(line, &own);
    line_free(&own);
    line_free(&remark);
}

static void head(Outline *outline, Line *line) {
    Line own = {0};
    marks_of(outline)->lanes->head(outline, &own);
    line_space(line, GUTTER);
    line_add_line(line, &own);
    line_free(&own);
}

static void foot(Outline *outline, Line *line) {
    describe_graph_verdict(line, marks_of(outline)->diff);
    if (marks_of(outline)->undrawn)
        line_addf(line, STYLE_WARNING, "; %s not drawn (V)",
                  number_grouped(marks_of(outline)->undrawn).text);
}

/* The ops and values of the merged graph mean nothing to other screens. */
static Target target_of(Outline *outline, int node) {
    Target target = marks_of(outline)->lanes->target(outline, node);
    if (target.kind == TARGET_OP)
        return TARGET(MODULE, graph_of(outline)->ops.items[target.index].module);
    return target.kind == TARGET_VALUE ? (Target){0} : target;
}

static void add_keywords(Outline *outline, int node, Text *text) {
    const FoldedNode *own = lanes_folded((const Lanes *)outline, node);
    const Edit *edit = edit_of(outline, node);
    if (own && own->kind == FOLDED_OP)
        text_addf(text, " %s", graph_of(outline)->ops.items[own->ref].type);
    if (edit)
        text_addf(text, " %s", edit_kind_names[edit->kind]);
}

static void done(Outline *outline) {
    Marks *marks = (Marks *)outline->ops;
    marks->lanes->done(outline);
    free(marks->kept);
    free(marks->tallies);
    free(marks);
}

static void tally_edits(Outline *outline, Marks *marks) {
    marks->tallies = mem_array(Tally, outline->nodes.count);
    marks->undrawn = marks->diff->edits.count;
    for (int node = outline->nodes.count - 1; node >= 0; node--) {
        const FoldedNode *own = lanes_folded((const Lanes *)outline, node);
        const Edit *edit = edit_of(outline, node);
        Tally *tally = &marks->tallies[node];
        if (edit) {
            tally->counts[edit->kind]++;
            marks->undrawn = MAX(marks->undrawn - 1, 0);
        } else if (own && (own->kind == FOLDED_OP || !outline_has_children(outline, node))) {
            tally->same++;
        }
        int parent = outline->nodes.items[node].parent;
        if (parent == NONE)
            continue;
        marks->tallies[parent].same += tally->same;
        for (EditKind kind = 0; kind < EDIT_KINDS; kind++)
            marks->tallies[parent].counts[kind] += tally->counts[kind];
    }
}

/* What came or went as a whole stays closed. Returns the first marked row's node. */
static int open_edits(Outline *outline, int rows) {
    Node *nodes = outline->nodes.items;
    int first = NONE;
    int shown = 0; /* from the first edit on */
    for (int at = 0; at < outline->nodes.count; at = nodes[at].open ? at + 1 : nodes[at].end) {
        const Tally *tally = &marks_of(outline)->tallies[at];
        int inside = edit_count(tally) - (edit_of(outline, at) ? 1 : 0);
        nodes[at].open = inside && kind_of_whole(tally) == EDIT_CHANGED && shown < rows;
        if (first == NONE && edit_count(tally) && (edit_of(outline, at) || !nodes[at].open))
            first = at;
        if (first != NONE && edit_count(tally))
            shown++;
    }
    outline_refresh(outline);
    return first;
}

Outline *graph_diff_lanes_new(const Subject *subject, const GraphDiff *diff,
                              const MergedGraph *merged, int rows, int *first) {
    const Graph *graph = merged->model->graph;
    Marks *marks = mem_new(Marks);
    *marks = (Marks){.diff = diff, .merged = *merged, .kept = mem_array(bool, graph->ops.count)};
    for (int i = 0; i < graph->ops.count; i++)
        marks->kept[i] = merged->of_ops[i] != NONE;
    Outline *outline = lanes_new(subject, &(FoldOptions){.kept = marks->kept});
    marks->lanes = outline->ops;
    marks->ops = *outline->ops;
    marks->ops.line = line_of;
    marks->ops.head = head;
    marks->ops.foot = foot;
    marks->ops.target = target_of;
    marks->ops.keywords = add_keywords;
    marks->ops.done = done;
    outline->ops = &marks->ops;
    tally_edits(outline, marks);
    *first = open_edits(outline, rows);
    return outline;
}
