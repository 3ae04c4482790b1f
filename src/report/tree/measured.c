/* The profile of a node. A folded run counts all its members, and so does a row inside one. */
#include "report/describe.h"
#include "report/tree/nodes.h"

typedef VEC(int) Modules;

/* To each module, which lies in the run's first member, adds its like in the other members. */
static void add_likes(const Tree *tree, int run_node, Modules *modules) {
    const Model *model = tree->outline.subject->model;
    int first = tree->outline.nodes.items[run_node].ref;
    const int *members = run_members(model, &first);
    Text path = {0};
    for (int i = 0, count = modules->count; i < count; i++) {
        text_clear(&path);
        model_add_path(&path, model, first, modules->items[i]);
        for (int member = 1; member < tree_run(tree, run_node); member++) {
            int like = members[member];
            if (path.length)
                like = model_find_below(model, like, path.data);
            if (like != NONE)
                vec_push(modules, like);
        }
    }
    text_free(&path);
}

ModuleProfile tree_profile(Tree *tree, int node, int *count) {
    Target target = outline_target(&tree->outline, node);
    ModuleProfile sum = profile_unknown;
    Modules modules = {0};
    if (target.kind == TARGET_MODULE)
        vec_push(&modules, target.index);
    /* On a screen the members have rows of their own. */
    for (int at = node; at > 0; at = tree->outline.nodes.items[at].parent)
        if (tree->outline.nodes.items[at].kind == NODE_RUN &&
            (at == node || !tree->options.complete))
            add_likes(tree, at, &modules);
    for (int i = 0; i < modules.count; i++)
        profile_add(&sum, profile_of(tree->outline.subject->model, modules.items[i]));
    if (count)
        *count = modules.count;
    vec_free(&modules);
    return sum;
}
