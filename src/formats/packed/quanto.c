/* optimum-quanto. 8-bit codes are `weight._data`, under `weight._scale`. Narrower ones are
 * `weight._data._data`, with a row for each group, and value = code * scale - `weight._shift`. */
#include "formats/packed/grid.h"

#define WIDE "weight._data"
#define NARROW "weight._data._data"

enum { LARGEST_GROUP = 128, GROUP_STEP = 32 };

/* The width that its map gives the layer, or 0. */
static int listed_bits(Pairing *pairing, const char *cut) {
    const Meta *layer =
        settings_of_layer(pairing->settings, TABLE_QUANTO, pairing_path_with(pairing, cut, ""));
    const char *type = meta_text(layer, "weights");
    const char *digit = type ? strpbrk(type, "248") : NULL;
    return digit ? *digit - '0' : 0;
}

static void check_bits(Pairing *pairing, int listed, int bits) {
    if (listed && listed != bits)
        pairing_contradict(pairing, "bits", "has %d bits for each weight, not %d", bits, listed);
}

/* The size of the groups that quanto cuts so many inputs into. */
static int64_t group_for(int64_t inputs) {
    for (int group = LARGEST_GROUP; inputs > LARGEST_GROUP && group; group -= GROUP_STEP)
        if (inputs % group == 0)
            return group;
    return inputs;
}

/* Its outputs, if its name says that it reads or writes a transformer's hidden state. Else 0. */
static int64_t outputs_by_name(Pairing *pairing, int64_t count) {
    static const char *const readers[] = {"q_proj",    "k_proj",  "v_proj",       "qkv_proj",
                                          "gate_proj", "up_proj", "gate_up_proj", "lm_head",
                                          "gate",      "w1",      "w3",           NULL};
    static const char *const writers[] = {"o_proj", "down_proj", "w2", NULL};
    int64_t hidden = pairing->settings->hidden_size;
    const char *name = text_after_last(pairing_path_with(pairing, "." NARROW, ""), '.');
    if (hidden < 1 || count % hidden)
        return 0;
    if (text_index(name, readers) != NONE)
        return count / hidden;
    return text_index(name, writers) != NONE ? hidden : 0;
}

/* The file has only [groups, group]: quanto takes the shape from the model's code. Returns what is
 * assumed, or NULL. */
static const char *find_shape(Pairing *pairing, int64_t *shape) {
    int64_t count = shape[0] * shape[1];
    if (shape[1] > LARGEST_GROUP || shape[1] % GROUP_STEP)
        return NULL;
    const Array *bias = pairing_array(pairing, pairing_find(pairing, NARROW, "bias"));
    int64_t outputs = bias->rank == 1 ? bias->count : outputs_by_name(pairing, count);
    if (outputs < 1 || count % outputs || group_for(count / outputs) != shape[1])
        return "quanto does not store the shape of a weight in groups; it is shown with a row for "
               "each group, which leaves its count and values right";
    shape[0] = outputs;
    shape[1] = count / outputs;
    return "quanto does not store the shape of a weight in groups; it is taken to be a matrix that "
           "fits its bias, or the config's hidden_size";
}

static bool join_narrow(Pairing *pairing) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    Grid grid = grid_new(CODES_UNSIGNED, pairing_take(pairing, "_data._data", "_scale"));
    grid.zeros = pairing_take(pairing, "_data._data", "_shift");
    int64_t rows = pairing_array(pairing, grid.scales)->count;
    int listed = listed_bits(pairing, "." NARROW);
    bool may_be_2 = ceil_div(rows, 4) == codes->shape[0];
    bool may_be_4 = ceil_div(rows, 2) == codes->shape[0];
    if (codes->dtype != DTYPE(U8) || grid.zeros == NONE || (!may_be_2 && !may_be_4) ||
        (may_be_2 && may_be_4 && listed != 2 && listed != 4))
        return false;
    grid.bits = may_be_2 && (!may_be_4 || listed == 2) ? 2 : 4;
    grid.order = ORDER_ROW_BANDS;
    if (holds_floats(pairing_array(pairing, grid.zeros)))
        grid.finish = FINISH_LESS_ZERO;
    check_bits(pairing, listed, grid.bits);
    pairing_take_input_scales(pairing, NARROW);

    int64_t width = codes->count / codes->shape[0];
    Array groups = {.shape = (int64_t[]){rows, width}, .rank = 2, .count = capped_mul(rows, width)};
    int64_t shape[LIMIT_RANK];
    memcpy(shape, codes->shape, codes->rank * sizeof *shape);
    shape[0] = rows;
    if (!grid_lay(&grid, pairing, &groups, (int64_t[]){1, width}))
        return false;
    const char *note = codes->rank == 2 ? find_shape(pairing, shape) : NULL;
    return pairing_join(pairing, (Weight){grid_dtype(&grid), shape, codes->rank, "._data._data", "",
                                          note, &grid.packed, .reader_size = sizeof grid});
}

static bool join_wide(Pairing *pairing) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    if (codes->dtype != DTYPE(I8) && !holds_float8(codes))
        return false;
    Grid grid = grid_new(holds_float8(codes) ? CODES_FLOAT8 : CODES_SIGNED,
                         pairing_take(pairing, "_data", "_scale"));
    check_bits(pairing, listed_bits(pairing, "." WIDE), 8);
    pairing_take_input_scales(pairing, WIDE);
    return grid_join(pairing, &grid, (Weight){.cut = "._data", .suffix = ""}, NULL);
}

bool pair_quanto(Pairing *pairing) {
    if (!pairing_is_named(pairing, "_data") || !pairing_array(pairing, pairing->codes)->count)
        return false;
    pairing->has_others = true; /* they are in the modules above */
    if (text_ends(pairing_path(pairing), NARROW))
        return join_narrow(pairing);
    return text_ends(pairing_path(pairing), WIDE) && join_wide(pairing);
}
