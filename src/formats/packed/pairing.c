#include "formats/packed/pairing.h"

#include "base/number.h"

enum { USUAL_BLOCK = 128 };

void pairing_turn_to(Pairing *pairing, int codes) {
    pairing->codes = codes;
    pairing->piece_count = 0;
    text_clear(&pairing->codes_path);
}

const char *pairing_path(Pairing *pairing) {
    if (!pairing->codes_path.length)
        tensor_add_path(&pairing->codes_path, model_tensor(pairing->model, pairing->codes));
    return text_string(&pairing->codes_path);
}

/* Valid until the next call. */
static const char *path_beside(Pairing *pairing, const char *cut, const char *suffix) {
    const char *path = pairing_path(pairing);
    text_clear(&pairing->path);
    text_append(&pairing->path, path, pairing->codes_path.length - strlen(cut));
    text_add(&pairing->path, suffix);
    return text_string(&pairing->path);
}

int pairing_take(Pairing *pairing, const char *cut, const char *suffix) {
    const Model *model = pairing->model;
    int found = model_find_beside(model, pairing->codes, strlen(cut), suffix);
    /* Schemes trust the sizes of their pieces, which only a plain type that was attached has. */
    if (found == NONE || model_tensor(model, found)->piece_of != NONE ||
        pairing->piece_count == MOST_PIECES ||
        (tensor_form(model_tensor(model, found))->dtype &&
         !tensor_form(model_tensor(model, found))->dtype->decode))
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
    return tensor == NONE ? &nothing : tensor_form(model_tensor(pairing->model, tensor));
}

bool pairing_read(const Pairing *pairing, int tensor, void *out) {
    const Array *array = tensor_array(model_tensor(pairing->model, tensor));
    Error ignored;
    return array_read_run(array, 0, array->count, out, &ignored);
}

bool pairing_is_named(const Pairing *pairing, const char *name) {
    const char *label = model_tensor(pairing->model, pairing->codes)->label;
    return text_equal(text_after_last(label, '.'), name);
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

bool pairing_within(Pairing *pairing, int64_t count, int64_t limit, const char *noun) {
    if (count > limit)
        model_add_note(pairing->model, "'%s' is shown as stored: it is over the limit of %s %s",
                       pairing_path(pairing), number_grouped(limit).text, noun);
    return count <= limit;
}

/* "a.weight.blocks" is in a module "weight". Renamed to "a.weight", it belongs one level up. */
static void rename_codes(Pairing *pairing, const char *path) {
    Model *model = pairing->model;
    const Tensor *tensor = model_tensor(model, pairing->codes);
    const Module *module = model_module(model, tensor->module);
    size_t label_start = pairing->codes_path.length - strlen(tensor->label);
    bool names_module = label_start == strlen(path) + 1 && tensor->module != ROOT_MODULE &&
                        text_ends(path, module->label);
    model_rename_tensor(model, pairing->codes, path);
    if (names_module)
        model_move_tensor(model, pairing->codes, module->parent,
                          strlen(path) - module->label_length);
}

/* A copy of the tensor of the codes, so that the weight can have its place and what is tied to
 * it. Of the two, the weight gets `path`, and the copy the old path or that with "@stored". */
static int copy_codes(Pairing *pairing, const Weight *weight) {
    Model *model = pairing->model;
    const char *cut = weight->cut ? weight->cut : "";
    const char *suffix = weight->cut ? weight->suffix : "@stored";
    if (model_find_beside(model, pairing->codes, strlen(cut), suffix) != NONE)
        return NONE;
    if (!weight->cut)
        return model_copy_tensor(model, pairing->codes, suffix);
    int copy = model_copy_tensor(model, pairing->codes, "");
    if (copy != NONE)
        rename_codes(pairing, path_beside(pairing, cut, suffix));
    return copy;
}

/* "weight.absmax" belongs beside "weight", not in a module of that name. */
static void move_beside(Model *model, const Tensor *whole, int piece) {
    Text whole_path = {0};
    Text piece_path = {0};
    tensor_add_path(&whole_path, whole);
    tensor_add_path(&piece_path, model_tensor(model, piece));
    size_t label_start = whole_path.length - strlen(whole->label);
    if (strncmp(piece_path.data, whole_path.data, label_start) == 0)
        model_move_tensor(model, piece, whole->module, label_start);
    text_free(&whole_path);
    text_free(&piece_path);
}

static void adopt(Model *model, int weight, Traits *traits, int index) {
    const Tensor *whole = model_tensor(model, weight);
    Tensor *piece = model_edit_tensor(model, index);
    piece->piece_of = weight;
    piece->kind_guessed |= piece->kind != KIND_PARAMETER;
    piece->kind = KIND_PARAMETER;
    if (piece->tied_to == NONE || whole->tied_to != NONE)
        traits->bytes = capped_add(traits->bytes, tensor_bytes(piece));
    if (!traits->array.absence)
        traits->array.absence = tensor_form(piece)->absence;
    if (piece->module != whole->module)
        move_beside(model, whole, index);
}

/* Many weights have the same doubt. */
static void doubt_one_more(Model *model, const char *why) {
    Doubts *doubts = &model->doubts;
    for (int i = 0; i < doubts->list.count; i++)
        if (text_equal(doubts->list.items[i].text, why)) {
            doubts->list.items[i].count++;
            doubts->counts[DOUBT_ASSUMED]++;
            return;
        }
    model_add_doubt(model, DOUBT_ASSUMED, 1, "%s", why);
}

bool pairing_join(Pairing *pairing, Weight weight) {
    Model *model = pairing->model;
    Traits traits = *tensor_traits(model_tensor(model, pairing->codes));
    Error ignored;
    if (weight.shape && !array_borrow_shape(&traits.array, weight.shape, weight.rank, &ignored))
        return false;
    int codes = traits.array.rank == NONE ? NONE : copy_codes(pairing, &weight);
    if (codes == NONE)
        return false;
    Packed *reader = arena_copy(&model->arena, weight.reader, 1, weight.reader_size);
    reader->model = model;
    reader->codes = codes;
    traits.array.dtype = weight.dtype;
    traits.array.reader = &reader->reader;
    traits.bytes = 0;
    traits.note = weight.note;
    adopt(model, pairing->codes, &traits, codes);
    for (int i = 0; i < pairing->piece_count; i++)
        adopt(model, pairing->codes, &traits, pairing->pieces[i]);

    Tensor *tensor = model_edit_tensor(model, pairing->codes);
    tensor_describe(tensor, &traits);
    tensor->kind_guessed |= tensor->kind != KIND_PARAMETER;
    tensor->kind = KIND_PARAMETER;
    if (weight.note)
        doubt_one_more(model, weight.note);
    return true;
}
