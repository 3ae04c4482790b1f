/* Makes a model that was converted to GGUF comparable with its original. */
#include "analysis/diff/steps.h"
#include "architecture/conversion.h"
#include "base/number.h"
#include "tensor/reorder.h"

int diff_converted_side(const Diff *diff) {
    bool first = conversion_made(diff->first);
    bool second = conversion_made(diff->second);
    if (first == second)
        return NONE;
    return first ? SIDE_FIRST : SIDE_SECOND;
}

/* Puts the second's rows in the first's order, whichever was converted. */
static bool restore_rows(Diff *diff, DiffEntry *entry, int converted_side, int64_t heads) {
    const Array *array = entry->other;
    int64_t rows = array->rank > 0 ? array->shape[0] : 0;
    bool heads_have_halves = heads != NONE && rows && rows % heads == 0 && rows / heads % 2 == 0;
    if (!heads_have_halves) {
        entry->note = "rows as stored: the number of heads does not fit";
        return false;
    }
    int64_t half = rows / heads / 2;
    if (converted_side == SIDE_SECOND)
        entry->other = reorder_rows(&diff->arena, array, half, 2);
    else
        entry->other = reorder_rows(&diff->arena, array, 2, half);
    return true;
}

static void add_notes(Diff *diff, const Model *converted, int renamed, int reordered) {
    if (renamed)
        vec_push(&diff->notes, arena_printf(&diff->arena, "paired %s with their GGUF names",
                                            number_counted(renamed, "tensor").text));
    if (reordered)
        vec_push(&diff->notes,
                 arena_printf(&diff->arena, "undid the converter's row order in %s of Q and K",
                              number_counted(reordered, "tensor").text));
    if (!conversion_is_known(converted) && diff->counts[DIFF_ADDED] && diff->counts[DIFF_REMOVED])
        vec_push(&diff->notes,
                 arena_printf(&diff->arena,
                              "GGUF names are translated for the Llama family only, not for '%s'",
                              conversion_architecture(converted)));
}

void diff_undo_conversion(Diff *diff) {
    int side = diff_converted_side(diff);
    if (side == NONE)
        return;
    int other_side = side == SIDE_FIRST ? SIDE_SECOND : SIDE_FIRST;
    const Model *converted = diff_model(diff, side);
    int renamed = 0;
    int reordered = 0;
    Text scratch[SIDES] = {0};
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        if (!entry->other)
            continue;
        const char *own = tensor_peek_path(diff_tensor(diff, entry, side), &scratch[side]);
        const char *other =
            tensor_peek_path(diff_tensor(diff, entry, other_side), &scratch[other_side]);
        if (text_ends(other, own) || conversion_original_name(converted, own, &diff->arena) == own)
            continue;
        renamed++;
        int64_t heads = conversion_interleaved_heads(converted, own);
        if (heads && restore_rows(diff, entry, side, heads))
            reordered++;
    }
    text_free(&scratch[SIDE_FIRST]);
    text_free(&scratch[SIDE_SECOND]);
    add_notes(diff, converted, renamed, reordered);
}
