/* Which nodes the tree has. */
#include "architecture/names/order.h"
#include "report/describe.h"
#include "report/tree/nodes.h"

const char *const tree_sort_names[] = {"order", "name", "size", "time", "saved", NULL};

static const Module *module_at(const Tree *tree, int index) {
    return model_module(tree->outline.subject->model, index);
}

/* A list of layers says nothing itself: its name joins theirs, as in "layers.0". */
static bool is_container(const Tree *tree, const Module *module) {
    static const char *const types[] = {"ModuleList", "Sequential", "ModuleDict", NULL};
    if (module->own > module->first || !module->child_count || text_is_digit(module->label[0]))
        return false;
    if (module->type)
        return text_index(text_after_last(module->type, '.'), types) != NONE;
    return model_children_are_numbered(tree->outline.subject->model, module);
}

static int run_of(const Tree *tree, const Module *module) {
    return tree->options.unfolded ? 1 : module->run;
}

typedef struct {
    const Tree *tree;
    const int *siblings;
} Siblings;

static int by_profile(const Tree *tree, int left, int right) {
    const Model *model = tree->outline.subject->model;
    ModuleProfile a = run_profile(model, left, run_of(tree, module_at(tree, left)));
    ModuleProfile b = run_profile(model, right, run_of(tree, module_at(tree, right)));
    if (tree->options.sort == TREE_BY_SAVED)
        return COMPARE(b.saved_bytes, a.saved_bytes);
    return COMPARE(profile_ms(b), profile_ms(a));
}

static int by_module(int a, int b, void *context) {
    const Siblings *among = context;
    const Module *left = module_at(among->tree, among->siblings[a]);
    const Module *right = module_at(among->tree, among->siblings[b]);
    if (among->tree->options.sort == TREE_BY_NAME)
        return text_compare_naturally(left->label, right->label);
    if (among->tree->options.sort >= TREE_BY_TIME)
        return by_profile(among->tree, among->siblings[a], among->siblings[b]);
    return COMPARE(right->totals->elements * run_of(among->tree, right),
                   left->totals->elements * run_of(among->tree, left));
}

static int by_tensor(int a, int b, void *context) {
    const Siblings *among = context;
    const Tensor *left = model_tensor(among->tree->outline.subject->model, among->siblings[a]);
    const Tensor *right = model_tensor(among->tree->outline.subject->model, among->siblings[b]);
    if (among->tree->options.sort == TREE_BY_NAME)
        return order_compare_names(left->label, right->label);
    return COMPARE(tensor_form(right)->count, tensor_form(left)->count);
}

/* Positions among `siblings` in the chosen order, for the caller to free. */
static int *arrange(const Tree *tree, const int *siblings, int count,
                    int (*compare)(int, int, void *)) {
    int *order = mem_array(int, count);
    for (int i = 0; i < count; i++)
        order[i] = i;
    if (tree->options.sort != TREE_BY_ORDER)
        sort_indices(order, count, compare, &(Siblings){tree, siblings});
    return order;
}

/* Of a long run, the first member stands for all, and the rest fold once more behind it. */
static void add_members(Tree *tree, const int *members) {
    enum { LONG_RUN = 5 };
    const Module *first = module_at(tree, members[0]);
    for (int i = 0; i < first->run; i++) {
        if (i == 1 && first->run >= LONG_RUN)
            outline_begin(&tree->outline, NODE_RUN, members[1], first->parent, true);
        tree_add_module(tree, members[i], first->parent);
    }
    if (first->run >= LONG_RUN)
        outline_end(&tree->outline);
}

static void add_run(Tree *tree, const int *members, int ancestor) {
    outline_begin(&tree->outline, NODE_RUN, members[0], ancestor, true);
    if (tree->options.complete)
        add_members(tree, members);
    else
        tree_add_contents(tree, members[0]);
    outline_end(&tree->outline);
}

static void add_children(Tree *tree, int index, int ancestor) {
    const Module *module = module_at(tree, index);
    int *order = arrange(tree, module->children, module->child_count, by_module);
    for (int i = 0; i < module->child_count; i++) {
        const int *child = &module->children[order[i]];
        const Module *own = module_at(tree, *child);
        bool is_listed = own->totals->tensors || own->profile || tree->options.complete;
        if (!run_of(tree, own) || !is_listed)
            continue;
        if (run_of(tree, own) > 1)
            add_run(tree, child, ancestor);
        else if (is_container(tree, own))
            add_children(tree, *child, ancestor);
        else
            tree_add_module(tree, *child, ancestor);
    }
    free(order);
}

void tree_add_contents(Tree *tree, int index) {
    const Model *model = tree->outline.subject->model;
    const Module *module = module_at(tree, index);
    int count = tree->options.tensors ? module->own - module->first : 0;
    int *order = arrange(tree, model->order + module->first, count, by_tensor);
    for (int i = 0; i < count; i++)
        outline_add(&tree->outline, NODE_TENSOR, model->order[module->first + order[i]], 0);
    free(order);
    add_children(tree, index, index);
}

void tree_add_module(Tree *tree, int module, int ancestor) {
    outline_begin(&tree->outline, NODE_MODULE, module, ancestor, true);
    if (tree->options.complete || !tree->options.modalities)
        tree_add_contents(tree, module);
    outline_end(&tree->outline);
}

int tree_run(const Tree *tree, int node) {
    const Node *own = &tree->outline.nodes.items[node];
    if (own->kind != NODE_RUN)
        return 1;
    int run = module_at(tree, own->ref)->run;
    return run ? run : tree_run(tree, own->parent) - 1;
}

static void add_name(Outline *outline, int node, Text *text) {
    const Tree *tree = (const Tree *)outline;
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_TENSOR)
        tensor_add_name(text, model_tensor(outline->subject->model, own->ref));
    else if (own->kind == NODE_HEADING)
        text_add(text, tree->headings.items[own->ref].title);
    else
        run_add_path(text, outline->subject->model, ROOT_MODULE, own->ref, tree_run(tree, node));
}

static Target target_of(Outline *outline, int node) {
    const Tree *tree = (const Tree *)outline;
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_TENSOR)
        return TARGET(TENSOR, own->ref);
    int module = own->kind == NODE_HEADING ? tree->headings.items[own->ref].module : own->ref;
    return (Target){.kind = module == NONE ? TARGET_NONE : TARGET_MODULE,
                    .index = module,
                    .run = own->kind == NODE_RUN ? tree_run(tree, node) : 0};
}

static void done(Outline *outline) {
    vec_free(&((Tree *)outline)->headings);
    free(((Tree *)outline)->label_widths);
}

Outline *tree_new(const Subject *subject, const TreeOptions *options) {
    static const OutlineOps ops = {.line = tree_line,
                                   .name = add_name,
                                   .target = target_of,
                                   .head = tree_head,
                                   .foot = tree_foot,
                                   .rows_changed = tree_measure,
                                   .done = done};
    Tree *tree = outline_new(sizeof(Tree), &ops, subject);
    tree->options = *options;
    /* Without modules there would be nothing to see. */
    if (model_module_count(subject->model) == 1)
        tree->options.tensors = true;
    if (options->modalities)
        tree_add_modalities(tree);
    else
        tree_add_module(tree, ROOT_MODULE, ROOT_MODULE);
    outline_refresh(&tree->outline);
    return &tree->outline;
}
