#include "report/graph/boxes/levels.h"

#include "base/nearest.h"
#include "model/graph_parts.h"
#include "report/graph/ops.h"

int level_repeated(const Folded *folded, int node) {
    const FoldedNode *own = folded_node(folded, node);
    if (own->kind != FOLDED_REPEATS || own->parent == node - 1)
        return NONE;
    int before = node - 1;
    while (folded_node(folded, before)->parent != own->parent)
        before = folded_node(folded, before)->parent;
    bool is_one_member =
        (int64_t)folded_node(folded, before)->op_count * own->count == own->op_count;
    return is_one_member ? before : NONE;
}

int level_around(const Folded *folded, int node) {
    int parent = folded_node(folded, node)->parent;
    return level_repeated(folded, parent) == NONE ? parent : folded_node(folded, parent)->parent;
}

static bool is_port(const FoldedNode *node) {
    return node->kind == FOLDED_INPUT || node->kind == FOLDED_INPUTS ||
           node->kind == FOLDED_OUTPUT || node->kind == FOLDED_OUTPUTS;
}

/* The one child that is no port, or NONE. */
static int sole_child(const Folded *folded, int level) {
    int sole = NONE;
    for (int at = level + 1; at < folded_node(folded, level)->end;
         at = folded_node(folded, at)->end) {
        if (is_port(folded_node(folded, at)))
            continue;
        if (sole != NONE)
            return NONE;
        sole = at;
    }
    return sole;
}

/* The first level that has more to show than one box between inputs and outputs. */
static int level_first(const Folded *folded) {
    int level = 0;
    int sole = sole_child(folded, level);
    while (sole != NONE && level_exists(folded, sole)) {
        level = sole;
        sole = sole_child(folded, level);
    }
    return level;
}

static int part_module(const Model *model) {
    const ModelPart *part = graph_part_in_view(model);
    if (!part || !*part->prefix)
        return ROOT_MODULE;
    Text path = {0};
    int module = model_find_module(model, graph_part_add_path(&path, part));
    text_free(&path);
    return module == NONE ? ROOT_MODULE : module;
}

int level_path_start(const Folded *folded, int node) {
    const FoldedNode *own = folded_node(folded, node);
    if (own->ancestor != ROOT_MODULE)
        return own->ancestor;
    int part = part_module(folded->model);
    return model_contains(folded->model, part, own->module) ? part : ROOT_MODULE;
}

/* A module may have no node of its own: then it is the level that shows its first ops. */
static int level_of_module(const Folded *folded, int module) {
    const Model *model = folded->model;
    if (module == ROOT_MODULE || module == part_module(model))
        return 0;
    for (int at = 1; at < folded->nodes.count; at++) {
        const FoldedNode *node = folded_node(folded, at);
        if (is_port(node) || node->kind == FOLDED_REPEATS ||
            !model_contains(model, module, node->module))
            continue;
        bool has_sibling = node->end < folded_node(folded, node->parent)->end &&
                           model_contains(model, module, folded_node(folded, node->end)->module);
        bool is_own = node->kind == FOLDED_MODULE && node->module == module;
        return is_own || (level_exists(folded, at) && !has_sibling) ? at : level_around(folded, at);
    }
    return NONE;
}

static bool is_counted(const Folded *folded, int node) {
    return level_exists(folded, node) && level_repeated(folded, node) == NONE;
}

static int level_numbered(const Folded *folded, int outer, long number) {
    for (int at = outer; at < folded_node(folded, outer)->end; at++)
        if ((at == outer || is_counted(folded, at)) && !number--)
            return at;
    return NONE;
}

size_t level_path_length(const Model *model, const char *name) {
    const char *mark = strrchr(name, '#');
    bool is_numbered = mark && mark[1] && !mark[1 + strspn(mark + 1, "0123456789")] &&
                       model_find_module(model, name) == NONE;
    return is_numbered ? (size_t)(mark - name) : strlen(name);
}

static void fail_with_nearest(const Model *model, const char *wanted, Error *error) {
    Nearest nearest = {.wanted = wanted};
    Arena arena = {0};
    Text path = {0};
    for (int module = ROOT_MODULE + 1; module < model_module_count(model); module++) {
        text_clear(&path);
        model_add_path(&path, model, ROOT_MODULE, module);
        nearest_consider(&nearest, arena_string(&arena, text_string(&path)));
    }
    nearest_fail(&nearest, model->source, "module", error);
    text_free(&path);
    arena_free(&arena);
}

int level_find(const Folded *folded, const char *name, Error *error) {
    const Model *model = folded->model;
    size_t length = level_path_length(model, name);
    Text path = {0};
    text_addf(&path, "%.*s", (int)length, name);
    int module = length ? model_find_module(model, path.data) : ROOT_MODULE;
    int level = module == NONE ? NONE : level_of_module(folded, module);
    if (module == NONE) {
        fail_with_nearest(model, path.data, error);
    } else if (level == NONE) {
        error_set(error, "%s: the graph shows no op of '%s'", model->source, path.data);
    } else if (name[length]) {
        level = level_numbered(folded, level, strtol(name + length + 1, NULL, 10));
        if (level == NONE)
            error_set(error, "%s: there is no level '%s'", model->source, name);
    } else if (level == 0) {
        level = level_first(folded);
    }
    text_free(&path);
    return level;
}

void level_add_name(Text *text, const Folded *folded, int level) {
    const ModelPart *part = graph_part_in_view(folded->model);
    bool is_first = level == level_first(folded);
    int named = is_first ? 0 : level;
    while (named && level_of_module(folded, folded_node(folded, named)->module) != named)
        named = folded_node(folded, named)->parent;
    if (named)
        model_add_path(text, folded->model, ROOT_MODULE, folded_node(folded, named)->module);
    else if (part && *part->prefix)
        graph_part_add_path(text, part);
    if (is_first || (named && named == level))
        return;
    int number = 0;
    for (int at = named + 1; at <= level; at++)
        if (is_counted(folded, at))
            number++;
    text_addf(text, "#%d", number);
}

static void add_op_name(Text *text, const Model *model, const Op *op) {
    if (model_module_count(model) == 1 && *op->name)
        text_add(text, op->name);
    else
        op_add_short_type(text, op);
}

void level_add_short_name(Text *text, const Folded *folded, int node) {
    const Graph *graph = folded->model->graph;
    const FoldedNode *own = folded_node(folded, node);
    size_t start = text->length;
    if (own->kind == FOLDED_INPUT || own->kind == FOLDED_OUTPUT) {
        text_add(text, graph->values.items[own->ref].name);
    } else if (own->kind == FOLDED_SUBGRAPH) {
        text_add(text, subgraph_attribute(graph, own->ref, own->count));
    } else if (own->kind != FOLDED_RUN && own->kind != FOLDED_MICRO_BATCHES) {
        folded_add_path(text, folded, level_path_start(folded, node), node);
    }
    if (text->length > start)
        return;
    folded_add_title(text, folded, node);
    if (own->kind == FOLDED_OP && text->length == start)
        add_op_name(text, folded->model, &graph->ops.items[own->ref]);
}

static void add_top_name(Text *text, const Model *model) {
    const ModelPart *part = graph_part_in_view(model);
    if (part && *part->prefix)
        graph_part_add_path(text, part);
    else
        text_add(text, "graph");
}

void level_add_breadcrumb(Line *line, const Folded *folded, int level, int width) {
    const FoldedNode *own = folded_node(folded, level);
    const char *pass = own->recomputed ? " recomputed" : " bwd";
    Text name = {0};
    Text above = {0};
    IntVec chain = {0};
    for (int at = level; at; at = level_around(folded, at))
        vec_push(&chain, at);
    add_top_name(&name, folded->model);
    while (chain.count) {
        text_addf(&above, "%s › ", text_string(&name));
        text_clear(&name);
        level_add_short_name(&name, folded, chain.items[--chain.count]);
    }
    if (own->backward)
        width -= (int)strlen(pass);
    int spare = width - text_columns(text_string(&name));
    if (spare > 1)
        line_add_tail(line, STYLE_DIM, text_string(&above), spare);
    line_add_tail(line, STYLE_BOLD, text_string(&name), MAX(width, 1));
    if (own->backward)
        line_add(line, STYLE_WARNING, pass);
    vec_free(&chain);
    text_free(&name);
    text_free(&above);
}
