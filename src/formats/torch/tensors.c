/* Adds a checkpoint's tensors to the model, with their ties and pieces. */
#include "formats/numpy/npy.h"
#include "formats/torch/rebuild.h"

enum { TENSOR_BYTES = 512, DEEPEST_PIECE = 4, LONGEST_DEVICE = 100 };

const char *walk_absence(const Error *error) {
    return error->kind == ERROR_DAMAGED ? "its description is damaged"
                                        : "it is described in a way that is not supported";
}

/* Fills in a new tensor. One that cannot be read is a problem, and stays listed. */
static void describe(Walker *walker, Tensor *tensor, const Pickled *value, Rebuilt *rebuilt) {
    Model *model = walker->load->model;
    Error error;
    if (!rebuild(walker, value, rebuilt, &error)) {
        model_add_problem(model, "%s: tensor '%s': %s", walker->load->bytes->name,
                          tensor_path(tensor), error.text);
        rebuilt->array.reader = NULL;
        if (!rebuilt->array.absence)
            rebuilt->array.absence = walk_absence(&error);
    }
    char device[LONGEST_DEVICE + 1];
    snprintf(device, sizeof device, "%s", rebuilt->device ? rebuilt->device : "");
    tensor_describe(tensor, &(Traits){.array = rebuilt->array,
                                      .bytes = rebuilt->bytes,
                                      .device = *device ? device : NULL,
                                      .note = rebuilt->note});
    tensor->file = walker->load->file;
}

/* `outer` is the tensor that `rebuilt` describes, which may itself be a piece of `whole`. */
static bool add_pieces(Walker *walker, int whole, int outer, const Rebuilt *rebuilt, int depth) {
    Model *model = walker->load->model;
    for (int i = 0; i < rebuilt->part_count && depth < DEEPEST_PIECE; i++) {
        const Tensor *owner = model_tensor(model, outer);
        int module = owner->module;
        size_t label_start = strlen(tensor_path(owner)) - strlen(owner->label);
        const char *path = arena_printf(&walker->archive->scratch, "%s.%s", tensor_path(owner),
                                        rebuilt->parts[i].name);
        if (!walk_spend(walker, TENSOR_BYTES + 2 * (int64_t)strlen(path)))
            return false;
        Tensor *piece = model_add_tensor_in(model, module, path, walker->error);
        if (!piece)
            return false;
        Rebuilt inner;
        describe(walker, piece, rebuilt->parts[i].value, &inner);
        model_move_tensor(model, model_tensor_count(model) - 1, module, label_start);
        piece->piece_of = whole;
        Traits *sum = tensor_edit(model_edit_tensor(model, whole));
        sum->bytes = capped_add(sum->bytes, tensor_bytes(piece));
        if (!sum->array.dtype)
            sum->array.dtype = tensor_form(piece)->dtype;
        if (!sum->device)
            sum->device = tensor_device(piece);
        if (!walk_subclass(walker, path + strlen(walker->load->part->prefix), &inner) ||
            !add_pieces(walker, whole, model_tensor_count(model) - 1, &inner, depth + 1))
            return false;
    }
    return true;
}

static void classify(Tensor *tensor, const Rebuilt *rebuilt, Scope scope) {
    tensor->kind = scope.kind;
    tensor->kind_guessed = scope.kind_guessed;
    if (rebuilt->is_parameter && scope.kind != KIND_BUFFER) {
        tensor->kind = KIND_PARAMETER;
        tensor->kind_guessed = false;
    } else if (scope.kind == KIND_UNRECORDED && rebuilt->is_numpy &&
               !npy_named_like_a_weight(tensor_path(tensor))) {
        tensor->kind = KIND_ARRAY;
        tensor->kind_guessed = true;
    }
    if (tensor->kind == KIND_PARAMETER)
        tensor->trainable = rebuilt->requires_grad ? TRAINABLE_YES : TRAINABLE_NO;
    else if (tensor->kind == KIND_BUFFER)
        tensor->trainable = TRAINABLE_NO;
}

bool walk_tensor(Walker *walker, const Place *place) {
    Load *load = walker->load;
    const char *path =
        place->outer || walker->path.length ? text_string(&walker->path) : place->key;
    if (!walk_spend(walker, TENSOR_BYTES + 2 * (int64_t)strlen(path)))
        return false;
    Tensor *tensor = load_add_tensor(load, path, walker->error);
    if (!tensor)
        return false;
    Rebuilt rebuilt;
    describe(walker, tensor, place->value, &rebuilt);
    classify(tensor, &rebuilt, place->scope);
    int index = model_tensor_count(load->model) - 1;
    bool is_empty = rebuilt.array.rank != NONE && !rebuilt.array.count;
    if (rebuilt.identity && !is_empty) {
        int *first = map_at(&walker->ties, rebuilt.identity);
        tensor->tied_to = *first;
        if (*first == NONE)
            *first = index;
    }
    if (!add_pieces(walker, index, index, &rebuilt, 0) || !walk_subclass(walker, path, &rebuilt))
        return false;
    if (rebuilt.sparse_layout)
        walk_sparse(walker, index, rebuilt.sparse_layout);
    return true;
}
