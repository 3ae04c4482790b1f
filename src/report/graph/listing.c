#include "report/graph/listing.h"

#include "analysis/graph/fusion.h"
#include "base/number.h"
#include "report/graph/ops.h"

/* `ref` is the pass for its heading and counts, the op for an instruction, or the block. */
enum { NODE_PASS, NODE_COUNTS, NODE_INSTRUCTION, NODE_SUBGRAPH, NODE_FUNCTION };

typedef struct {
    int instructions;
    IntVec values; /* each that its instructions name, once */
} Pass;

typedef struct {
    Outline outline;
    Fusion fusion;
    Pass passes[2];
    uint8_t *named; /* by value: a bit for each pass */
} Listing;

/* A value that only passes between the ops of one instruction. */
static bool is_inner(const Listing *listing, int value, int last) {
    int producer = value == NONE ? NONE : graph_of(&listing->outline)->values.items[value].producer;
    return producer != NONE && producer != last && listing->fusion.last[producer] == last;
}

static void count_values(Listing *listing, int pass, Indices values, int last) {
    for (int i = 0; i < values.count; i++) {
        int value = values.items[i];
        if (value == NONE || listing->named[value] >> pass & 1 || is_inner(listing, value, last))
            continue;
        listing->named[value] |= 1 << pass;
        vec_push(&listing->passes[pass].values, value);
    }
}

/* Only the main graph is split into passes and counted; `pass` is NONE for other blocks. */
static void add_block(Listing *listing, int block, int pass) {
    const Graph *graph = graph_of(&listing->outline);
    const Indices *ops = &graph->blocks.items[block].ops;
    for (int i = 0; i < ops->count; i++) {
        int index = ops->items[i];
        int last = listing->fusion.last[index];
        const Op *op = &graph->ops.items[index];
        if (pass != NONE && op->backward != pass)
            continue;
        if (pass != NONE) {
            count_values(listing, pass, op->inputs, last);
            count_values(listing, pass, op->outputs, last);
            listing->passes[pass].instructions += index == last;
        }
        if (index != last)
            continue;
        outline_begin(&listing->outline, NODE_INSTRUCTION, index, 0, true);
        for (int k = 0, inner; (inner = op_subgraph(op, k, NULL)) != NONE; k++) {
            outline_begin(&listing->outline, NODE_SUBGRAPH, inner, k, true);
            add_block(listing, inner, NONE);
            outline_end(&listing->outline);
        }
        outline_end(&listing->outline);
    }
}

static void add_fused(const Listing *listing, int last, Line *line) {
    const Subject *subject = listing->outline.subject;
    const Op *ops = graph_of(&listing->outline)->ops.items;
    const Fusion *fusion = &listing->fusion;
    describe_operand(line, subject, ops[last].outputs.items[0]);
    line_add(line, STYLE_DIM, " <= ");
    line_add(line, STYLE_TYPE, "Fused[");
    for (int op = fusion->first[last]; op != NONE; op = fusion->next[op]) {
        describe_op_type(line, &ops[op]);
        line_add(line, STYLE_TYPE, op == last ? "]" : ", ");
    }
    line_add(line, STYLE_DIM, "(");
    Map listed = {0};
    for (int op = fusion->first[last]; op != NONE; op = fusion->next[op])
        for (int i = 0; i < ops[op].inputs.count; i++) {
            int value = ops[op].inputs.items[i];
            if (value == NONE || is_inner(listing, value, last) ||
                map_find(&listed, value, "", 0) != NONE)
                continue;
            line_add(line, STYLE_DIM, listed.keys.count ? ", " : "");
            *map_entry(&listed, value, "", 0) = value;
            describe_operand(line, subject, value);
        }
    map_free(&listed);
    line_add(line, STYLE_DIM, ")");
}

static void add_counts(const Listing *listing, const Pass *pass, Line *line) {
    int scalars = 0;
    for (int i = 0; i < pass->values.count; i++)
        scalars += type_of_value(listing->outline.subject, pass->values.items[i])->rank == 0;
    line_addf(line, STYLE_DIM, "%s, %s, %s", number_counted(pass->instructions, "instruction").text,
              number_counted(pass->values.count - scalars, "tensor").text,
              number_counted(scalars, "scalar").text);
}

static void add_line(Outline *outline, int index, Line *line) {
    const Listing *listing = (const Listing *)outline;
    const Graph *graph = graph_of(outline);
    const Node *node = &outline->nodes.items[index];
    outline_add_indent(outline, index, line);
    if (node->kind == NODE_PASS) {
        line_add(line, STYLE_BOLD, node->ref ? "[Backward]" : "[Forward]");
    } else if (node->kind == NODE_COUNTS) {
        add_counts(listing, &listing->passes[node->ref], line);
    } else if (node->kind == NODE_FUNCTION) {
        line_addf(line, STYLE_BOLD, "[Function %s]", graph->blocks.items[node->ref].name);
    } else if (node->kind == NODE_SUBGRAPH) {
        line_addf(line, STYLE_BOLD, "%s:", subgraph_attribute(graph, node->ref, node->aux));
    } else if (listing->fusion.first[node->ref] != node->ref) {
        add_fused(listing, node->ref, line);
    } else {
        describe_instruction(line, outline->subject, node->ref, false);
    }
}

static Target target_of(Outline *outline, int node) {
    const Node *own = &outline->nodes.items[node];
    return own->kind == NODE_INSTRUCTION ? TARGET(OP, own->ref) : (Target){0};
}

static void add_name(Outline *outline, int node, Text *text) {
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_INSTRUCTION)
        text_add(text, op_title(graph_of(outline), &graph_of(outline)->ops.items[own->ref]));
    else if (own->kind == NODE_PASS)
        text_add(text, own->ref ? "[Backward]" : "[Forward]");
    else if (own->kind != NODE_COUNTS)
        text_add(text, graph_of(outline)->blocks.items[own->ref].name);
}

static void done(Outline *outline) {
    Listing *listing = (Listing *)outline;
    fusion_free(&listing->fusion);
    vec_free(&listing->passes[0].values);
    vec_free(&listing->passes[1].values);
    free(listing->named);
}

Outline *listing_new(const Subject *subject, const ListingOptions *options) {
    static const OutlineOps ops = {.line = add_line,
                                   .name = add_name,
                                   .keywords = target_add_keywords,
                                   .target = target_of,
                                   .done = done};
    const Graph *graph = subject->model->graph;
    Listing *listing = outline_new(sizeof *listing, &ops, subject);
    listing->fusion = fusion_find(graph, options->fuse);
    listing->named = mem_array(uint8_t, graph->values.count);
    bool backward = false;
    for (int i = 0; i < graph->ops.count && !options->no_backward; i++)
        backward |= graph->ops.items[i].backward;
    for (int pass = 0; pass <= backward; pass++) {
        outline_begin(&listing->outline, NODE_PASS, pass, 0, true);
        add_block(listing, MAIN_BLOCK, pass);
        outline_add(&listing->outline, NODE_COUNTS, pass, 0);
        outline_end(&listing->outline);
    }
    for (int block = MAIN_BLOCK + 1; block < graph->blocks.count; block++)
        if (graph->blocks.items[block].parent == NONE) {
            outline_begin(&listing->outline, NODE_FUNCTION, block, 0, true);
            add_block(listing, block, NONE);
            outline_end(&listing->outline);
        }
    outline_refresh(&listing->outline);
    return &listing->outline;
}
