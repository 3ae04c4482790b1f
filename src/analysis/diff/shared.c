/* Exporters store equal weights once, such as the norms of an untrained model, or tied ones. The
 * graph still tells which other modules have such a weight, and so which tensors it stands for. */
#include "analysis/diff/steps.h"
#include "architecture/exported.h"

typedef struct {
    Diff *diff;
    int side; /* of the export */
    const ModelPart *part;
    int *partners;
    bool *paired[SIDES];
    Pairs *more;
    Text name, renamed;
} Sharing;

static bool try_name(Sharing *sharing, int tensor, const char *name) {
    const Model *model = diff_model(sharing->diff, sharing->side);
    const Model *others = diff_model(sharing->diff, diff_other_side(sharing->side));
    int other = model_find_named(others, name);
    if (other == NONE || sharing->paired[diff_other_side(sharing->side)][other] ||
        model_tensor(others, other)->piece_of != NONE ||
        tensor_form(model_tensor(others, other))->count !=
            tensor_form(model_tensor(model, tensor))->count)
        return false;
    Pair pair = sharing->side == SIDE_FIRST ? (Pair){tensor, other} : (Pair){other, tensor};
    if (sharing->partners[pair.first] == NONE)
        sharing->partners[pair.first] = pair.second;
    else
        vec_push(sharing->more, pair);
    sharing->paired[SIDE_FIRST][pair.first] = true;
    sharing->paired[SIDE_SECOND][pair.second] = true;
    return true;
}

/* As it is, and then under each rename. */
static void try_names(Sharing *sharing, int tensor) {
    const char *name = text_string(&sharing->name);
    if (try_name(sharing, tensor, name))
        return;
    for (int i = 0; i < sharing->diff->renames.count; i++) {
        Rename *rename = &sharing->diff->renames.items[i];
        const char *own = sharing->side == SIDE_FIRST ? rename->old : rename->new;
        const char *other = sharing->side == SIDE_FIRST ? rename->new : rename->old;
        const char *at = strstr(name, own);
        if (!at)
            continue;
        text_clear(&sharing->renamed);
        text_addf(&sharing->renamed, "%.*s%s%s", (int)(at - name), name, other, at + strlen(own));
        if (try_name(sharing, tensor, sharing->renamed.data)) {
            rename->tensors++;
            return;
        }
    }
}

static void try_module(Sharing *sharing, int index, const Op *op, int value) {
    const Model *model = diff_model(sharing->diff, sharing->side);
    const Tensor *tensor = model_tensor(model, index);
    const char *role = exported_role(op, value).label;
    if (op->module == tensor->module || op->module == ROOT_MODULE)
        return;
    text_clear(&sharing->name);
    model_add_path(&sharing->name, model, ROOT_MODULE, op->module);
    text_addf(&sharing->name, ".%s", role ? role : tensor->label);
    try_names(sharing, index);
}

/* One exporter hands the weight on under the other's name; another uses it in the other module. */
static void try_uses(Sharing *sharing, int tensor, int value) {
    const Graph *graph = sharing->part->graph;
    const Value *stored = &graph->values.items[value];
    for (int i = 0; i < stored->consumer_count; i++) {
        const Op *op = &graph->ops.items[stored->consumers[i]];
        if (!exported_hands_on(op, value)) {
            try_module(sharing, tensor, op, value);
            continue;
        }
        const Value *copy = &graph->values.items[op->outputs.items[0]];
        text_clear(&sharing->name);
        text_addf(&sharing->name, "%s%s", sharing->part->prefix, copy->name);
        try_names(sharing, tensor);
        for (int k = 0; k < copy->consumer_count; k++)
            try_module(sharing, tensor, &graph->ops.items[copy->consumers[k]],
                       op->outputs.items[0]);
    }
}

static void try_graph(Sharing *sharing) {
    const Model *model = diff_model(sharing->diff, sharing->side);
    const Graph *graph = sharing->part->graph;
    for (int value = 0; value < graph->values.count; value++) {
        int index = graph->values.items[value].tensor;
        if (index == NONE)
            continue;
        /* Scales are shared between weights that are not equal. */
        const Tensor *tensor = model_tensor(model, index);
        bool is_piece = tensor->piece_of != NONE;
        if (is_piece ? text_ends(tensor->label, "@stored") : !exported_is_constant(tensor))
            try_uses(sharing, is_piece ? tensor->piece_of : index, value);
    }
}

void diff_pair_shared(Diff *diff, int *partners, Pairs *more) {
    if (!diff_is_export(diff->first) && !diff_is_export(diff->second))
        return;
    Sharing sharing = {.diff = diff, .partners = partners, .more = more};
    for (int side = 0; side < SIDES; side++)
        sharing.paired[side] = mem_array(bool, model_tensor_count(diff_model(diff, side)));
    for (int i = 0; i < model_tensor_count(diff->first); i++)
        if (partners[i] != NONE) {
            sharing.paired[SIDE_FIRST][i] = true;
            sharing.paired[SIDE_SECOND][partners[i]] = true;
        }
    for (sharing.side = 0; sharing.side < SIDES; sharing.side++) {
        const Model *model = diff_model(diff, sharing.side);
        for (int i = 0; diff_is_export(model) && i < model->parts.count; i++) {
            sharing.part = model->parts.items[i];
            if (sharing.part->graph)
                try_graph(&sharing);
        }
    }
    free(sharing.paired[SIDE_FIRST]);
    free(sharing.paired[SIDE_SECOND]);
    text_free(&sharing.name);
    text_free(&sharing.renamed);
}
