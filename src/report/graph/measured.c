#include "report/graph/measured.h"

#include "report/describe.h"

#include <math.h>

enum { BYTES_COLUMNS = 11 };

/* `shown` says by module whether this pass of it has its figures in an earlier node. */
static ModuleProfile take(const Model *model, const FoldedNode *node, bool *shown) {
    ModuleProfile sum = profile_unknown;
    int parent = model_module(model, node->module)->parent;
    if (parent == NONE)
        return sum;
    int last = node->kind == FOLDED_REPEATS ? node->ref : node->module;
    const Module *above = model_module(model, parent);
    bool is_among = false; /* a backward pass goes from the last sibling to the first */
    for (int i = 0; i < above->child_count; i++) {
        int child = above->children[i];
        bool is_end = child == node->module || child == last;
        if ((is_among || is_end) && !shown[child]) {
            shown[child] = true;
            profile_add(&sum, profile_of(model, child));
        }
        if (is_end && (is_among || last == node->module))
            break;
        is_among = is_among || is_end;
    }
    return sum;
}

/* A module of one op, or of one pattern, has no node but that. */
static bool stands_for_modules(const Folded *folded, const FoldedNode *node) {
    if (node->kind == FOLDED_OP || node->kind == FOLDED_PATTERN)
        return node->module != folded_node(folded, node->parent)->module;
    return node->kind == FOLDED_MODULE || node->kind == FOLDED_REPEATS;
}

ModuleProfile *folded_profiles(const Folded *folded) {
    int count = model_module_count(folded->model);
    ModuleProfile *profiles = mem_array(ModuleProfile, folded->nodes.count);
    bool *shown = mem_array(bool, 4 * (size_t)count); /* by pass, and by kind of node */
    for (int i = 0; i < folded->nodes.count; i++) {
        const FoldedNode *node = folded_node(folded, i);
        bool repeats = node->kind == FOLDED_REPEATS;
        profiles[i] = profile_unknown;
        if (!stands_for_modules(folded, node) || node->recomputed)
            continue;
        size_t table = (node->backward ? 2 : 0) + (repeats ? 1 : 0);
        ModuleProfile whole = take(folded->model, node, shown + table * count);
        if (node->backward) {
            profiles[i].backward_ms = whole.backward_ms;
        } else {
            profiles[i].forward_ms = whole.forward_ms;
            profiles[i].saved_bytes = whole.saved_bytes;
        }
    }
    free(shown);
    return profiles;
}

Digits folded_time(ModuleProfile profile) {
    return measured_time(isnan(profile.forward_ms) ? profile.backward_ms : profile.forward_ms);
}

void folded_add_profile(Line *line, ModuleProfile profile) {
    int end = line->width + COST_COLUMNS;
    line_add_right(line, STYLE_PLAIN, folded_time(profile).text, end - BYTES_COLUMNS);
    if (profile.saved_bytes > 0)
        line_add_right(line, STYLE_PLAIN, number_bytes(profile.saved_bytes).text, end);
    line_pad(line, end);
}
