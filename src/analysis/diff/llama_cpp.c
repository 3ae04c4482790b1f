/* A pass of llama.cpp against one of the model that it was converted from. Modules pair by their
 * roles, and their values are compared token by token. */
#include "analysis/diff/pass.h"
#include "analysis/diff/steps.h"
#include "architecture/gguf/activations.h"
#include "base/number.h"

/* Pairing. */

/* The tensor of the same port and call, of the module that is paired with this one's; or NONE. */
static int find_counterpart(const Model *others, const char *path, const ModulePairs *pairs,
                            const Map *by_path) {
    size_t length = strcspn(path, "@");
    int pair = map_find(by_path, 0, path, length);
    if (pair == NONE)
        return NONE;
    Text other = {0};
    text_addf(&other, "%s%s", pairs->items[pair].original, path + length);
    int found = model_find_tensor(others, other.data);
    text_free(&other);
    return found;
}

/* Renames that were inferred know nothing of what the two sides compute. */
static void forget_guesses(Diff *diff, int *partners) {
    for (int i = 0; i < diff->renames.count; i++)
        if (!diff->renames.items[i].inferred)
            return;
    diff->renames.count = 0;
    for (int i = 0; i < model_tensor_count(diff->first); i++)
        if (partners[i] != NONE &&
            !text_equal(tensor_path(model_tensor(diff->first, i)),
                        tensor_path(model_tensor(diff->second, partners[i]))))
            partners[i] = NONE;
}

void llama_cpp_pair(Diff *diff, int *partners) {
    int converted = diff->pass->converted;
    int original = diff_other_side(converted);
    forget_guesses(diff, partners);
    bool *taken = arena_array(&diff->arena, bool, model_tensor_count(diff->second));
    for (int i = 0; i < model_tensor_count(diff->first); i++)
        if (partners[i] != NONE)
            taken[partners[i]] = true;
    ModulePairs pairs = activations_pair_modules(diff->pass->sources[converted],
                                                 diff->pass->sources[original], &diff->arena);
    Map by_path = {0};
    for (int i = 0; i < pairs.count; i++)
        *map_at(&by_path, pairs.items[i].converted) = i;
    for (int i = 0; i < model_tensor_count(diff_model(diff, converted)); i++) {
        const char *path = tensor_path(model_tensor(diff_model(diff, converted), i));
        int other = find_counterpart(diff_model(diff, original), path, &pairs, &by_path);
        Pair pair = converted == SIDE_FIRST ? (Pair){i, other} : (Pair){other, i};
        if (other == NONE || partners[pair.first] != NONE || taken[pair.second])
            continue;
        partners[pair.first] = pair.second;
        taken[pair.second] = true;
    }
    map_free(&by_path);
    vec_free(&pairs);
}

/* Lining the values up. */

static Slot slot_that_made(const Diff *diff, const DiffEntry *entry) {
    const Model *source = diff->pass->sources[diff->pass->converted];
    char *path = mem_string(tensor_path(diff_tensor(diff, entry, diff->pass->converted)));
    bool is_output = pass_port_of(path) == PORT_OUTPUT;
    path[strcspn(path, "@")] = '\0';
    int module = model_find_module(source, path);
    free(path);
    return is_output && module != NONE ? role_of_module(source, module).slot : SLOT_NONE;
}

/* Fewer rows than llama.cpp has tokens may also be a pooled embedding. */
static bool are_last_tokens(const Pass *pass, int64_t rows) {
    int64_t tokens = pass->tokens.totals[pass->converted];
    return !tokens || rows == tokens || rows == pass->tokens.scored;
}

/* The rows of the tokens that both have. False if there are none. */
static bool choose_rows(const SharedTokens *shared, RowChoice *choices) {
    int64_t count = shared->count ? shared->count : INT64_MAX;
    for (int side = 0; side < SIDES; side++)
        count = MIN(count, choices[side].all.rows - shared->after[side]);
    for (int side = 0; side < SIDES; side++) {
        choices[side].count = count;
        choices[side].first = choices[side].all.rows - shared->after[side] - count;
    }
    return count > 0;
}

static void add_views(Diff *diff, DiffEntry *entry, Strides *strides, const RowChoice *choices) {
    Arena *arena = &diff->arena;
    const Array *first = tensor_array(diff_tensor(diff, entry, SIDE_FIRST));
    const Array *second = tensor_array(diff_tensor(diff, entry, SIDE_SECOND));
    int64_t width = choices[diff->pass->converted].all.width;
    int64_t shape[] = {1, choices[SIDE_FIRST].count, width};
    int skipped = first->rank > 2 && first->shape[0] == 1 ? 0 : 1;
    Array rows = {0};
    array_set_shape(&rows, arena, shape + skipped, COUNT_OF(shape) - skipped, &(Error){0});
    if (!choices[SIDE_FIRST].all.heads || rows.count == first->count)
        strides_sort(&strides[SIDE_FIRST], &strides[SIDE_SECOND]);
    entry->own = first;
    if (!strides_take_all(&strides[SIDE_FIRST], first->count)) {
        entry->place = arena_copy(arena, &strides[SIDE_FIRST], 1, sizeof(Strides));
        entry->own = strided_reshape(arena, strided_view(arena, first, entry->place), &rows);
    }
    if (!strides_take_all(&strides[SIDE_SECOND], second->count))
        second = strided_view(arena, second, &strides[SIDE_SECOND]);
    entry->other = strided_reshape(arena, second, entry->own);
}

static void leave_uncompared(Diff *diff, DiffEntry *entry, const char *why) {
    entry->other = NULL;
    entry->note = why;
    entry->harmless = true;
    diff_set_status(diff, entry, DIFF_RESHAPED);
}

static void align_entry(Diff *diff, DiffEntry *entry, const Conversion *conversion) {
    const Pass *pass = diff->pass;
    int converted = pass->converted;
    int original = diff_other_side(converted);
    const Array *forms[] = {tensor_form(diff_tensor(diff, entry, SIDE_FIRST)),
                            tensor_form(diff_tensor(diff, entry, SIDE_SECOND))};
    RowChoice choices[SIDES];
    if (!activations_find_rows(conversion, forms[converted], forms[original],
                               pass->tokens.totals[original], &choices[converted].all,
                               &choices[original].all)) {
        bool is_root = *tensor_path(diff_tensor(diff, entry, SIDE_FIRST)) == '@';
        if (is_root || forms[original]->rank != 3)
            leave_uncompared(diff, entry, "not known to hold the same values");
        return;
    }
    if (!are_last_tokens(pass, choices[converted].all.rows) ||
        !choose_rows(&pass->tokens, choices)) {
        leave_uncompared(diff, entry, "computed from other tokens");
        return;
    }
    Strides strides[SIDES];
    entry->changes = activations_align(conversion, slot_that_made(diff, entry), choices[converted],
                                       choices[original], &strides[converted], &strides[original]);
    add_views(diff, entry, strides, choices);
    diff_set_status(diff, entry, DIFF_PAIRED);
    entry->is_converted = true;
    if (choices[SIDE_FIRST].count <
        MAX(choices[SIDE_FIRST].all.rows, choices[SIDE_SECOND].all.rows))
        entry->note = arena_printf(&diff->arena, "(%s)",
                                   number_counted(choices[SIDE_FIRST].count, "token").text);
}

static bool holds_activations(const Diff *diff, const DiffEntry *entry) {
    if (entry->status != DIFF_PAIRED && entry->status != DIFF_RESHAPED)
        return false;
    const Tensor *tensor = diff_tensor(diff, entry, diff->pass->converted);
    const DType *dtype = tensor_form(tensor)->dtype;
    return pass_port_of(tensor_path(tensor)) < PORT_GRAD && dtype && repr_is_floating(dtype->repr);
}

void llama_cpp_align(Diff *diff) {
    Conversion conversion = conversion_of(model_whole(diff->pass->sources[diff->pass->converted]));
    int reordered = 0;
    for (DiffEntry *entry = diff->entries.items; entry < vec_end(&diff->entries); entry++) {
        if (holds_activations(diff, entry))
            align_entry(diff, entry, &conversion);
        if (entry->changes)
            reordered++;
    }
    if (reordered)
        diff_add_note(diff, "undid the converter's order in %s of Q and K",
                      number_counted(reordered, "output").text);
    if (!conversion.is_known)
        diff_add_note(diff,
                      "Q, K and the embedding are not compared: what the converter does "
                      "to '%s' is not known",
                      conversion.architecture);
}
