#include "formats/packed/pairing.h"

#include "base/number.h"
#include "tensor/slab.h"
#include "tensor/transposed.h"

enum { USUAL_BLOCK = 128 };

void pairing_turn_to(Pairing *pairing, int codes) {
    pairing->codes = codes;
    pairing->wrapper = NONE;
    pairing->refusal = NULL;
    pairing->piece_count = 0;
    text_clear(&pairing->codes_path);
}

const char *pairing_path(Pairing *pairing) {
    if (!pairing->codes_path.length)
        tensor_add_path(&pairing->codes_path, model_tensor(pairing->model, pairing->codes));
    return text_string(&pairing->codes_path);
}

const char *pairing_path_with(Pairing *pairing, const char *cut, const char *suffix) {
    const char *path = pairing_path(pairing);
    text_clear(&pairing->path);
    size_t length = pairing->codes_path.length;
    text_append(&pairing->path, path, length - MIN(strlen(cut), length));
    text_add(&pairing->path, suffix);
    return text_string(&pairing->path);
}

int pairing_find(const Pairing *pairing, const char *cut, const char *suffix) {
    return model_find_beside(pairing->model, pairing->codes, strlen(cut), suffix);
}

int pairing_take(Pairing *pairing, const char *cut, const char *suffix) {
    int found = pairing_find(pairing, cut, suffix);
    if (found == NONE || model_tensor(pairing->model, found)->piece_of != pairing->wrapper ||
        pairing->piece_count == MOST_PIECES)
        return NONE;
    /* Schemes trust the sizes of their pieces, which only a plain type that was attached has. */
    const DType *dtype = pairing_array(pairing, found)->dtype;
    if (dtype && !dtype->decode)
        return NONE;
    return pairing->pieces[pairing->piece_count++] = found;
}

void pairing_take_input_scales(Pairing *pairing, const char *cut) {
    static const char *const names[] = {
        "_input_scale", "_input_zero_point", "_input_global_scale", "_activation_scale",
        "_scale_input", "_qscale_act",       "_pre_quant_scale",    "_output_scale",
        "_k_scale",     "_v_scale"};
    for (int i = 0; pairing->has_others && i < COUNT_OF(names); i++)
        pairing_take(pairing, cut, *cut ? names[i] + 1 : names[i]);
}

const Array *pairing_array(const Pairing *pairing, int tensor) {
    static const Array nothing = {.rank = NONE};
    return tensor == NONE ? &nothing : tensor_form(model_tensor(pairing->model, tensor));
}

/* False if it was noted before, or there is no more room. */
static bool note_expected(Pairing *pairing, const char *label) {
    for (int i = 0; i < pairing->expected_count; i++)
        if (text_equal(pairing->expected[i], label))
            return false;
    if (pairing->expected_count == MOST_EXPECTED_LABELS)
        return false;
    pairing->expected[pairing->expected_count++] = label;
    return true;
}

void pairing_expect_like(Pairing *pairing, int tensor, int64_t count, bool (*is_sampled)(int)) {
    const Model *model = pairing->model;
    const char *label = model_tensor(model, tensor)->label;
    if (!note_expected(pairing, label))
        return;
    Needs needs = {0};
    for (int i = 0, seen = 0; i < model_tensor_count(model); i++) {
        const Tensor *other = model_tensor(model, i);
        if (text_equal(other->label, label) && (!is_sampled || is_sampled(seen++)))
            array_add_run_needs(tensor_array(other), 0, MIN(count, tensor_form(other)->count),
                                &needs);
    }
    needs_expect(&needs);
    vec_free(&needs);
}

bool pairing_read(Pairing *pairing, int tensor, void *out) {
    const Array *array = tensor_array(model_tensor(pairing->model, tensor));
    pairing_expect_like(pairing, tensor, array->count, NULL);
    Error ignored;
    return array_read_run(array, 0, array->count, out, &ignored);
}

bool pairing_read_bytes(const Pairing *pairing, int tensor, int64_t size, uint8_t *out) {
    const Array *array = tensor_array(model_tensor(pairing->model, tensor));
    Error ignored;
    return array_check_readable(array, &ignored) && slab_type(array) == array->dtype &&
           slab_read_into(array, 0, elements_in(array->dtype, size), out, &ignored);
}

const cJSON *pairing_read_json(Pairing *pairing, int tensor, const char *noun, Arena *arena) {
    const Array *array = pairing_array(pairing, tensor);
    if (array->dtype != DTYPE(U8) || !array->count ||
        !pairing_within(pairing, array->count, LIMIT_QUANT_STATE_BYTES, noun))
        return NULL;
    uint8_t text[LIMIT_QUANT_STATE_BYTES + 1];
    int64_t size = array->count;
    text[size] = 0;
    pairing_expect_like(pairing, tensor, LIMIT_QUANT_STATE_BYTES, NULL);
    if (!pairing_read_bytes(pairing, tensor, size, text))
        return NULL;
    return json_parse(arena, (const char *)text, size, &(Error){0});
}

bool pairing_refuse(Pairing *pairing, const char *why) {
    pairing->refusal = why;
    return false;
}

void pairing_contradict(Pairing *pairing, const char *topic, const char *format, ...) {
    for (int i = 0; i < pairing->contradictions.count; i++)
        if (text_equal(pairing->contradictions.items[i].topic, topic)) {
            pairing->contradictions.items[i].count++;
            return;
        }
    va_list arguments;
    va_start(arguments, format);
    const char *how = arena_vprintf(pairing->scratch, format, arguments);
    va_end(arguments);
    const char *first = arena_printf(pairing->scratch, "'%s' %s", pairing_path(pairing), how);
    vec_push(&pairing->contradictions, (Contradiction){topic, first, 1});
}

void pairing_check_width(Pairing *pairing, int bits) {
    uint64_t widths = pairing->settings->widths;
    if (widths && !(widths >> bits & 1))
        pairing_contradict(pairing, "bits", "has %d bits for each weight, not %d", bits,
                           __builtin_ctzll(widths));
}

void pairing_check_groups(Pairing *pairing, int64_t size, int64_t groups) {
    const Settings *settings = pairing->settings;
    bool fits = settings->whole_rows ? groups == 1 : !settings->size_count;
    for (int i = 0; !fits && i < settings->size_count; i++)
        fits = i == MOST_GROUP_SIZES || ceil_div(size, settings->sizes[i]) == groups;
    if (!fits)
        pairing_contradict(pairing, "group size", "has %s for %s, not one for each %lld",
                           number_counted(groups, "scale").text,
                           number_counted(size, "weight").text,
                           (long long)(settings->size_count ? settings->sizes[0] : size));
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
    int64_t block = 0;
    if (ceil_div(size, USUAL_BLOCK) == scales)
        block = USUAL_BLOCK;
    else if (size % scales == 0)
        block = size / scales;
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

/* "a.weight.blocks" is in a module "weight". Renamed to "a.weight", it belongs above that. */
static void rename_codes(Pairing *pairing, const char *path) {
    Model *model = pairing->model;
    const Tensor *tensor = model_tensor(model, pairing->codes);
    size_t label_start = pairing->codes_path.length - strlen(tensor->label);
    int home = tensor->module;
    while (label_start > strlen(path) && home != ROOT_MODULE) {
        const Module *module = model_module(model, home);
        size_t length = (size_t)module->label_length + 1;
        if (length > label_start ||
            !text_starts(pairing->codes_path.data + label_start - length, module->label))
            break;
        label_start -= length;
        home = module->parent;
    }
    bool moves = home != tensor->module && label_start <= strlen(path);
    model_rename_tensor(model, pairing->codes, path);
    if (moves)
        model_move_tensor(model, pairing->codes, home, label_start);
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
        rename_codes(pairing, pairing_path_with(pairing, cut, suffix));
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

void pairing_doubt(Model *model, const char *why) {
    Doubts *doubts = &model->doubts;
    for (int i = 0; i < doubts->list.count; i++)
        if (text_equal(doubts->list.items[i].text, why)) {
            doubts->list.items[i].count++;
            doubts->counts[DOUBT_ASSUMED]++;
            return;
        }
    model_add_doubt(model, DOUBT_ASSUMED, 1, "%s", why);
}

static const Reader *keep_reader(Pairing *pairing, const Weight *weight, int codes) {
    Model *model = pairing->model;
    if (!pairing->pool)
        pairing->pool = fetch_pool_new(&model->arena);
    Packed *reader = arena_copy(&model->arena, weight->reader, 1, weight->reader_size);
    reader->model = model;
    reader->pool = pairing->pool;
    reader->codes = codes;
    return &reader->reader;
}

static Array transpose(Arena *arena, Array stored) {
    stored.shape = arena_copy(arena, stored.shape, stored.rank, sizeof *stored.shape);
    return *transposed_view(arena, arena_copy(arena, &stored, 1, sizeof stored));
}

/* A tensor subclass has its shape and its pieces already, and lacks only values. */
static bool fill_wrapper(Pairing *pairing, const Weight *weight) {
    Model *model = pairing->model;
    const Array *codes = pairing_array(pairing, pairing->codes);
    Array decoded = weight->shape ? (Array){.shape = weight->shape, .rank = weight->rank} : *codes;
    if (!array_same_shape(&decoded, pairing_array(pairing, pairing->wrapper)))
        return false;
    const char *absence = codes->absence;
    for (int i = 0; !absence && i < pairing->piece_count; i++)
        absence = pairing_array(pairing, pairing->pieces[i])->absence;
    Traits *traits = tensor_edit(model_edit_tensor(model, pairing->wrapper));
    traits->array.dtype = weight->dtype;
    traits->array.reader = keep_reader(pairing, weight, pairing->codes);
    traits->array.absence = absence;
    traits->note = weight->note;
    if (weight->note)
        pairing_doubt(model, weight->note);
    return true;
}

bool pairing_join(Pairing *pairing, Weight weight) {
    if (pairing->wrapper != NONE)
        return fill_wrapper(pairing, &weight);
    Model *model = pairing->model;
    Traits traits = *tensor_traits(model_tensor(model, pairing->codes));
    Error ignored;
    if (weight.shape && !array_borrow_shape(&traits.array, weight.shape, weight.rank, &ignored))
        return false;
    int codes = traits.array.rank == NONE ? NONE : copy_codes(pairing, &weight);
    if (codes == NONE)
        return false;
    traits.array.dtype = weight.dtype;
    traits.array.long_run = 0;
    traits.array.reader = keep_reader(pairing, &weight, codes);
    if (weight.is_transposed)
        traits.array = transpose(&model->arena, traits.array);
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
        pairing_doubt(model, weight.note);
    return true;
}
