#include "formats/packed/pairing.h"

#include "base/number.h"

enum { USUAL_BLOCK = 128 };

static const char *codes_path(const Pairing *pairing) {
    return pairing->model->tensors.items[pairing->codes].path;
}

/* Valid until the next call. */
static const char *path_beside(Pairing *pairing, const char *cut, const char *suffix) {
    const char *path = codes_path(pairing);
    text_clear(&pairing->path);
    text_append(&pairing->path, path, strlen(path) - strlen(cut));
    text_add(&pairing->path, suffix);
    return text_string(&pairing->path);
}

int pairing_take(Pairing *pairing, const char *cut, const char *suffix) {
    const Model *model = pairing->model;
    int found = model_find_tensor(model, path_beside(pairing, cut, suffix));
    /* Schemes trust the sizes of their pieces, which only a plain type that was attached has. */
    if (found == NONE || model->tensors.items[found].piece_of != NONE ||
        pairing->piece_count == MOST_PIECES ||
        (model->tensors.items[found].array.dtype &&
         !model->tensors.items[found].array.dtype->decode))
        return NONE;
    return pairing->pieces[pairing->piece_count++] = found;
}

void pairing_take_input_scales(Pairing *pairing, const char *cut) {
    static const char *const names[] = {"input_scale",        "input_zero_point",
                                        "input_global_scale", "activation_scale",
                                        "scale_input",        "qscale_act"};
    for (int i = 0; pairing->has_others && i < COUNT_OF(names); i++)
        pairing_take(pairing, cut, names[i]);
}

const Array *pairing_array(const Pairing *pairing, int tensor) {
    static const Array nothing = {.rank = NONE};
    return tensor == NONE ? &nothing : &pairing->model->tensors.items[tensor].array;
}

bool pairing_is_named(const Pairing *pairing, const char *name) {
    return text_equal(text_after_last(codes_path(pairing), '.'), name);
}

bool pairing_allows(const Pairing *pairing, const char *const *methods) {
    return !pairing->settings->method || text_index(pairing->settings->method, methods) != NONE;
}

int64_t pairing_block_size(int64_t size, int64_t scales, int64_t recorded, const char **note) {
    if (size < 1 || scales < 1)
        return 0;
    if (scales == 1 || scales == size)
        return size / scales;
    if (recorded > 0 && ceil_div(size, recorded) == scales)
        return recorded;
    int64_t block = ceil_div(size, USUAL_BLOCK) == scales ? USUAL_BLOCK
                    : size % scales                       ? 0
                                                          : size / scales;
    /* Whole blocks whose size is a power of two leave no real doubt. */
    if (block * scales != size || block & (block - 1))
        *note = "no config says how many weights share a scale; a size that fits is assumed";
    return block;
}

bool pairing_within(const Pairing *pairing, int64_t count, int64_t limit, const char *noun) {
    if (count > limit)
        model_add_note(pairing->model, "'%s' is shown as stored: it is over the limit of %s %s",
                       codes_path(pairing), number_grouped(limit).text, noun);
    return count <= limit;
}

/* "a.weight.blocks" is in a module "weight". Renamed to "a.weight", it belongs one level up. */
static void rename_codes(Model *model, int index, const char *path) {
    Tensor *tensor = &model->tensors.items[index];
    const Module *module = &model->modules.items[tensor->module];
    bool names_module = (size_t)(tensor->label - tensor->path) == strlen(path) + 1 &&
                        tensor->module != ROOT_MODULE && text_ends(path, module->label);
    model_rename_tensor(model, index, path);
    if (names_module) {
        tensor->module = module->parent;
        tensor->label = tensor->path + strlen(path) - strlen(module->label);
    }
}

/* A copy of the tensor of the codes, so that the weight can have its place and what is tied to
 * it. Of the two, the weight gets `path`, and the copy the old path or that with "@stored". */
static int copy_codes(Pairing *pairing, const Weight *weight) {
    Model *model = pairing->model;
    Tensor codes = model->tensors.items[pairing->codes];
    const char *path = weight->cut ? path_beside(pairing, weight->cut, weight->suffix)
                                   : path_beside(pairing, "", "@stored");
    if (model->tensors.count == LIMIT_TENSORS || model_find_tensor(model, path) != NONE)
        return NONE;
    if (weight->cut)
        rename_codes(model, pairing->codes, path);
    Error ignored;
    Tensor *copy =
        model_add_tensor_in(model, codes.module, weight->cut ? codes.path : path, &ignored);
    codes.label = copy->path + (codes.label - codes.path);
    codes.path = copy->path;
    *copy = codes;
    return model->tensors.count - 1;
}

static void adopt(Model *model, int weight, int index) {
    Tensor *whole = &model->tensors.items[weight], *piece = &model->tensors.items[index];
    piece->piece_of = weight;
    if (piece->tied_to == NONE || whole->tied_to != NONE)
        whole->bytes = capped_add(whole->bytes, piece->bytes);
    if (!whole->array.absence)
        whole->array.absence = piece->array.absence;
    /* "weight.absmax" belongs beside "weight", not in a module of that name. */
    size_t prefix = whole->label - whole->path;
    if (piece->module != whole->module && strncmp(piece->path, whole->path, prefix) == 0) {
        piece->module = whole->module;
        piece->label = piece->path + prefix;
    }
}

static void note_once(Model *model, const char *note) {
    for (int i = 0; i < model->notes.count; i++)
        if (text_equal(model->notes.items[i], note))
            return;
    model_add_note(model, "%s", note);
}

bool pairing_join(Pairing *pairing, Weight weight) {
    Model *model = pairing->model;
    Array array = model->tensors.items[pairing->codes].array;
    Error ignored;
    if (weight.shape &&
        !array_set_shape(&array, &model->arena, weight.shape, weight.rank, &ignored))
        return false;
    int codes = array.rank < 1 ? NONE : copy_codes(pairing, &weight);
    if (codes == NONE)
        return false;
    Packed *reader = arena_copy(&model->arena, weight.reader, 1, weight.reader_size);
    reader->model = model;
    reader->codes = codes;
    array.dtype = weight.dtype;
    array.reader = &reader->reader;

    Tensor *tensor = &model->tensors.items[pairing->codes];
    tensor->array = array;
    tensor->bytes = 0;
    tensor->note = weight.note;
    tensor->kind_guessed |= tensor->kind != KIND_PARAMETER;
    tensor->kind = KIND_PARAMETER;
    if (weight.note)
        note_once(model, weight.note);
    adopt(model, pairing->codes, codes);
    for (int i = 0; i < pairing->piece_count; i++)
        adopt(model, pairing->codes, pairing->pieces[i]);
    return true;
}
