#include "agent/ggml/names.h"

#include "agent/ggml/bounds.h"
#include "agent/ggml/vec.h"

#include <fnmatch.h>
#include <stdio.h>

/* Of those that begin or end at one op, in order. */
enum { MODEL_BEGINS, LAYER_BEGINS, PART_BEGINS, PART_ENDS, LAYER_ENDS, MODEL_ENDS, MOMENTS };

bool name_is_glob(const char *name) {
    return strpbrk(name, "*?[");
}

bool name_matches(const char *glob, const char *name) {
    return strcmp(glob, name) == 0 || (name_is_glob(glob) && fnmatch(glob, name, 0) == 0);
}

static bool parse_when(Port *port, const char *when, Error *error) {
    PRINT(port->when, "%s", when);
    if (!*when)
        return true;
    if (strcmp(when, "#prefill") == 0) {
        port->stage = STAGE_PREFILL;
        return true;
    }
    const char *number = strncmp(when, "#decode", 7) == 0 ? when + 7 : NULL;
    if (!number || *number == '0' || strlen(number) > 6 || number[strspn(number, "0123456789")])
        return fail(error, "no call '%s'; write #prefill, #decode, or #decode3", when);
    port->stage = STAGE_DECODE;
    port->decode_number = strtol(number, NULL, 10);
    return true;
}

bool port_parse(Port *port, const char *name, Error *error) {
    const char *at = strrchr(name, '@');
    *port = (Port){.is_input = at && strncmp(at, "@input", 6) == 0};
    if (!at || (!port->is_input && strncmp(at, "@output", 7) != 0))
        return fail(error, "no '%s'; ggml has only @input and @output, as in blk.0@output", name);
    PRINT(port->stem, "%.*s", (int)(at - name), name);
    const char *rest = at + strlen(port->is_input ? "@input" : "@output");
    int length = (int)strcspn(rest, "#");
    if (*rest == '.' && length > 1)
        PRINT(port->key, "%.*s", length - 1, rest + 1);
    else if (length && !(length == 2 && strncmp(rest, ":0", 2) == 0))
        return fail(error, "no '%s'; a module of ggml has one input and one output", name);
    return parse_when(port, rest + length, error);
}

bool picks_add(Picks *picks, int node, int64_t order, const char *format, ...) {
    Pick *pick = picks->count < MOST_NODES ? vec_try_push(picks) : NULL;
    if (!pick)
        return false;
    *pick = (Pick){.node = node, .order = order};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pick->name, sizeof pick->name, format, arguments);
    va_end(arguments);
    return true;
}

typedef struct {
    const Port *port;
    const Graph *graph;
    Picks *picks;
    bool is_full;
} Search;

static void add(Search *search, const char *stem, const char *key, int node, int64_t order) {
    const Port *port = search->port;
    if (node != NONE &&
        !picks_add(search->picks, node, order, "%s@%s%s%s%s", stem,
                   port->is_input ? "input" : "output", *key ? "." : "", key, port->when))
        search->is_full = true;
}

/* The whole model's have the keys that transformers gives them. */
static void pick_of_model(Search *search) {
    const Graph *graph = search->graph;
    const Port *port = search->port;
    bool has_logits = strcmp(graph->nodes.items[graph->output].name, "result_output") == 0;
    const struct {
        const char *key;
        bool is_input;
        int node;
    } keyed[] = {{"input_ids", true, graph->tokens},
                 {"position_ids", true, graph->positions},
                 {"output_rows", true, graph->output_rows},
                 {"logits", false, has_logits ? graph->output : NONE}};
    int64_t order = port->is_input ? MODEL_BEGINS : (int64_t)graph->output * MOMENTS + MODEL_ENDS;
    if (!*port->key)
        add(search, "", "", port->is_input ? graph->tokens : graph->output, order);
    for (int i = 0; *port->key && i < COUNT_OF(keyed); i++)
        if (keyed[i].is_input == port->is_input && name_matches(port->key, keyed[i].key))
            add(search, "", keyed[i].key, keyed[i].node, order);
}

static void pick_of_module(Search *search, const Module *module) {
    if (search->port->is_input)
        add(search, module->path, "", module->input,
            (int64_t)module->first * MOMENTS + (module->is_layer ? LAYER_BEGINS : PART_BEGINS));
    else
        add(search, module->path, "", module->output,
            (int64_t)module->output * MOMENTS + (module->is_layer ? LAYER_ENDS : PART_ENDS));
}

static void pick_of_node(Search *search, int index) {
    const Node *node = &search->graph->nodes.items[index];
    int64_t order = (int64_t)index * MOMENTS;
    if (!search->port->is_input)
        add(search, node->name, "", index, order + PART_ENDS);
    else if (node->input_count)
        add(search, node->name, "", node->inputs[0], order + PART_BEGINS);
}

static bool fail_to_find(const Port *port, Error *error) {
    if (*port->key && *port->stem)
        return fail(error, "a module of ggml has one input and one output, without keys");
    if (*port->stem)
        return fail(error, "no module or node '%s' in the graph; tenscope graph lists them",
                    port->stem);
    if (port->is_input)
        return fail(error, "this graph has no such input; after @input. may come: input_ids, "
                           "position_ids, output_rows");
    return fail(error, "this graph has no such output; @output is its result");
}

bool port_pick(const Port *port, const Graph *graph, Picks *picks, Error *error) {
    Search search = {port, graph, picks, false};
    int before = picks->count;
    if (name_matches(port->stem, ""))
        pick_of_model(&search);
    bool takes_bare = !*port->key || strcmp(port->key, "*") == 0;
    for (int i = 0; takes_bare && i < graph->modules.count; i++)
        if (name_matches(port->stem, graph->modules.items[i].path))
            pick_of_module(&search, &graph->modules.items[i]);
    bool tries_nodes = takes_bare && picks->count == before;
    for (int i = 0; tries_nodes && i < graph->nodes.count; i++) {
        const Node *node = &graph->nodes.items[i];
        if (node->kind != NODE_WEIGHT && name_matches(port->stem, node->name))
            pick_of_node(&search, i);
    }
    if (search.is_full)
        return fail(error, TOO_MANY_NAMES);
    return picks->count > before || fail_to_find(port, error);
}

static int compare_picks(const void *left, const void *right) {
    const Pick *a = left, *b = right;
    return a->order != b->order ? COMPARE(a->order, b->order) : strcmp(a->name, b->name);
}

void picks_sort(Picks *picks) {
    if (!picks->count)
        return;
    qsort(picks->items, picks->count, sizeof *picks->items, compare_picks);
    int count = 1;
    for (int i = 1; i < picks->count; i++)
        if (strcmp(picks->items[i].name, picks->items[count - 1].name) != 0)
            picks->items[count++] = picks->items[i];
    picks->count = count;
}
