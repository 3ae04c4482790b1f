/* Pairs a model with its conversion to GGUF, piece by piece, and undoes what the converter did. */
#include "analysis/diff/steps.h"
#include "architecture/blueprint/settings.h"
#include "architecture/gguf/alignment.h"
#include "base/number.h"
#include "tensor/shifted.h"

#include <math.h>

static Conversion conversion_on(const Diff *diff, int side) {
    return conversion_of(model_whole(diff_model(diff, side)));
}

int diff_converted_side(const Diff *diff) {
    return diff_only_side(conversion_on(diff, SIDE_FIRST).keys,
                          conversion_on(diff, SIDE_SECOND).keys);
}

int diff_understood_side(const Diff *diff) {
    int side = diff_converted_side(diff);
    return side != NONE && conversion_on(diff, side).is_known ? side : NONE;
}

typedef struct {
    Diff *diff;
    DiffEntries *entries;
    Conversion conversion;
    int converted, original; /* sides */
    Pieces pieces[SIDES];
    bool *piece_is_paired[SIDES];
    bool *tensor_is_paired[SIDES];
    WeightRole *exported; /* by tensor of the original, or NULL */
    Text scratch;
} Matching;

static const Tensor *tensor_on(const Matching *matching, int side, int index) {
    return model_tensor(diff_model(matching->diff, side), index);
}

static const char *part_of(Matching *matching, const Piece *piece) {
    text_clear(&matching->scratch);
    piece_describe(&matching->scratch, piece);
    return matching->scratch.length ? arena_string(&matching->diff->arena, matching->scratch.data)
                                    : NULL;
}

static DiffEntry lone_entry(int side, int tensor, const char *part) {
    DiffEntry entry = {.first = NONE, .second = NONE, .is_converted = true};
    entry.status = side == SIDE_FIRST ? DIFF_REMOVED : DIFF_ADDED;
    *(side == SIDE_FIRST ? &entry.first : &entry.second) = tensor;
    entry.parts[side] = part;
    return entry;
}

/* The values that `strides` picks. With `like`, in that shape. */
static const Array *view_of(Arena *arena, const Array *base, const Strides *strides,
                            const Array *like) {
    if (!strides_take_all(strides, base->count))
        base = strided_view(arena, base, strides);
    return like ? strided_reshape(arena, base, like) : base;
}

/* The first is read in its own order, and the second follows it. The converter's sums are rounded,
 * so they are done again on the original, and not taken back. */
static void add_views(Matching *matching, DiffEntry *entry, const Alignment *alignment) {
    Arena *arena = &matching->diff->arena;
    Strides strides[SIDES];
    strides[matching->original] = alignment->original;
    strides[matching->converted] = alignment->converted;
    strides_sort(&strides[SIDE_FIRST], &strides[SIDE_SECOND]);
    const Array *arrays[SIDES];
    for (int side = 0; side < SIDES; side++)
        arrays[side] = tensor_array(diff_tensor(matching->diff, entry, side));
    if (alignment->changes & CHANGE_SHIFTED)
        arrays[matching->original] = shifted_view(arena, arrays[matching->original], 1);
    if (!strides_take_all(&strides[SIDE_FIRST], arrays[SIDE_FIRST]->count))
        entry->place = arena_copy(arena, &strides[SIDE_FIRST], 1, sizeof(Strides));
    entry->own = view_of(arena, arrays[SIDE_FIRST], &strides[SIDE_FIRST], NULL);
    entry->other = view_of(arena, arrays[SIDE_SECOND], &strides[SIDE_SECOND], entry->own);
}

static void add_dropped_rows(Matching *matching, DiffEntry *entry, const Alignment *alignment) {
    Arena *arena = &matching->diff->arena;
    bool from_start = alignment->changes & CHANGE_FEWER_POSITIONS;
    int side = matching->original;
    entry->parts[side] = arena_printf(arena, "%s %s", from_start ? "last" : "first",
                                      number_counted(alignment->original.shape[0], "row").text);
    const char *part = arena_printf(arena, "%s %s", from_start ? "first" : "last",
                                    number_counted(alignment->dropped_rows, "row").text);
    DiffEntry rest = lone_entry(side, side == SIDE_FIRST ? entry->first : entry->second, part);
    rest.harmless = true;
    rest.note = from_start ? "up to the position of padding" : "beyond the tokenizer's vocabulary";
    vec_push(matching->entries, rest);
}

static Turned turned_by_export(const Matching *matching, int tensor) {
    if (!matching->exported || !matching->exported[tensor].axes)
        return TURNED_AS_USUAL;
    return matching->exported[tensor].axes == AXES_IN_OUT ? TURNED_YES : TURNED_NO;
}

static void compare_shapes(Matching *matching, DiffEntry *entry, const Piece *original,
                           const Piece *converted) {
    const Tensor *first = diff_tensor(matching->diff, entry, SIDE_FIRST);
    const Tensor *second = diff_tensor(matching->diff, entry, SIDE_SECOND);
    if (first->undecoded || second->undecoded || tensor_form(first)->rank == NONE ||
        tensor_form(second)->rank == NONE) {
        diff_compare_shapes(matching->diff, entry);
        return;
    }
    Counterparts models = {&matching->conversion, &matching->pieces[matching->original],
                           &matching->pieces[matching->converted]};
    Alignment alignment;
    if (!align_pieces(&models, original, converted, turned_by_export(matching, original->tensor),
                      &alignment)) {
        entry->status = DIFF_RESHAPED;
        return;
    }
    entry->status = DIFF_PAIRED;
    entry->changes = alignment.changes;
    entry->transposed = alignment.changes & CHANGE_TRANSPOSED;
    if (alignment.lacks_heads)
        entry->note = "rows not reordered: their count does not match the number of heads";
    if (alignment.dropped_rows)
        add_dropped_rows(matching, entry, &alignment);
    add_views(matching, entry, &alignment);
}

static void count_renames(Diff *diff, const DiffEntry *entry) {
    if (!diff->renamed[SIDE_FIRST])
        return;
    Renamed *first = &diff->renamed[SIDE_FIRST][entry->first];
    Renamed *second = &diff->renamed[SIDE_SECOND][entry->second];
    for (int i = 0; i < diff->renames.count; i++)
        if ((first->rules | second->rules) & UINT64_C(1) << i)
            diff->renames.items[i].tensors++;
    first->rules = 0;
    second->rules = 0;
}

static void add_pair(Matching *matching, const Piece *original, const Piece *converted) {
    const Piece *pieces[SIDES];
    pieces[matching->original] = original;
    pieces[matching->converted] = converted;
    DiffEntry entry = {.first = pieces[SIDE_FIRST]->tensor,
                       .second = pieces[SIDE_SECOND]->tensor,
                       .is_converted = true};
    for (int side = 0; side < SIDES; side++) {
        entry.parts[side] = part_of(matching, pieces[side]);
        matching->piece_is_paired[side][pieces[side] - matching->pieces[side].list.items] = true;
        matching->tensor_is_paired[side][pieces[side]->tensor] = true;
    }
    if (original->key.slot != converted->key.slot) {
        const Tensor *second = tensor_on(matching, SIDE_SECOND, entry.second);
        entry.note = arena_printf(&matching->diff->arena, "against %s: one of them ties its output",
                                  tensor_peek_name(second, &matching->scratch));
    }
    count_renames(matching->diff, &entry);
    compare_shapes(matching, &entry, original, converted);
    vec_push(matching->entries, entry);
}

/* A side without an output matrix uses its embedding, so the other's output is held against that.
 */
static const Piece *tied_partner(const Matching *matching, int side, const Piece *piece) {
    const Pieces *others = &matching->pieces[diff_other_side(side)];
    bool may_be_tied = side == matching->original || original_may_be_tied(others->model);
    if (piece->key.slot != SLOT_HEAD || piece->key.is_bias || others->has[SLOT_HEAD] ||
        !may_be_tied || matching->pieces[side].unconverted[piece->tensor] ||
        tensor_on(matching, side, piece->tensor)->tied_to != NONE)
        return NULL;
    PieceKey key = piece->key;
    key.slot = SLOT_TOKEN_EMBEDDING;
    return pieces_find(others, key);
}

/* Of several with one key, such as the weights and their average, the first has the partner. Only
 * T5's embeddings are one thing under several names. */
static void add_pairs(Matching *matching) {
    const Pieces *originals = &matching->pieces[matching->original];
    const Pieces *converted = &matching->pieces[matching->converted];
    for (int i = 0; i < originals->list.count; i++) {
        const Piece *piece = &originals->list.items[i];
        bool may_repeat = piece->key.slot == SLOT_TOKEN_EMBEDDING &&
                          matching->conversion.changes & CHANGE_TWO_STACKS;
        if (!may_repeat && pieces_find(originals, piece->key) != piece)
            continue;
        const Piece *partner = pieces_find(converted, piece->key);
        if (!partner)
            partner = tied_partner(matching, matching->original, piece);
        if (partner)
            add_pair(matching, piece, partner);
    }
    for (int i = 0; i < converted->list.count; i++) {
        const Piece *partner =
            tied_partner(matching, matching->converted, &converted->list.items[i]);
        if (partner)
            add_pair(matching, partner, &converted->list.items[i]);
    }
}

/* A tensor of which nothing is paired is left to the caller, unless that is as expected. */
static void add_lone(Matching *matching, int side) {
    const Pieces *pieces = &matching->pieces[side];
    for (int i = 0; i < pieces->list.count; i++) {
        const Piece *piece = &pieces->list.items[i];
        if (matching->tensor_is_paired[side][piece->tensor] && !matching->piece_is_paired[side][i])
            vec_push(matching->entries, lone_entry(side, piece->tensor, part_of(matching, piece)));
    }
    for (int at = 0; at < model_tensor_count(pieces->model); at++) {
        int tensor = pieces->model->order[at];
        if (matching->tensor_is_paired[side][tensor] || !pieces->unconverted[tensor])
            continue;
        DiffEntry entry = lone_entry(side, tensor, NULL);
        entry.harmless = true;
        entry.note = pieces->unconverted[tensor];
        vec_push(matching->entries, entry);
    }
}

static void list_pieces(Matching *matching, int side, const Pieces *converted) {
    const Model *model = diff_model(matching->diff, side);
    const Renamed *renamed = matching->diff->renamed[side];
    const char **names = renamed ? mem_array(const char *, model_tensor_count(model)) : NULL;
    for (int i = 0; names && i < model_tensor_count(model); i++)
        names[i] = renamed[i].name;
    matching->pieces[side] =
        pieces_of(model, names, matching->tensor_is_paired[side], &matching->conversion, converted);
    free(names);
    matching->piece_is_paired[side] = mem_array(bool, matching->pieces[side].list.count);
}

void diff_pair_converted(Diff *diff, const int *partners, DiffEntries *entries) {
    Matching matching = {.diff = diff, .entries = entries, .converted = diff_understood_side(diff)};
    if (matching.converted == NONE)
        return;
    matching.original = diff_other_side(matching.converted);
    matching.conversion = conversion_on(diff, matching.converted);
    for (int side = 0; side < SIDES; side++)
        matching.tensor_is_paired[side] =
            mem_array(bool, model_tensor_count(diff_model(diff, side)));
    for (int i = 0; i < model_tensor_count(diff->first); i++)
        if (partners[i] != NONE) {
            matching.tensor_is_paired[SIDE_FIRST][i] = true;
            matching.tensor_is_paired[SIDE_SECOND][partners[i]] = true;
        }
    list_pieces(&matching, matching.converted, NULL);
    list_pieces(&matching, matching.original, &matching.pieces[matching.converted]);
    matching.exported = diff_weight_roles(diff_model(diff, matching.original));
    add_pairs(&matching);
    for (int side = 0; side < SIDES; side++) {
        add_lone(&matching, side);
        pieces_free(&matching.pieces[side]);
        free(matching.piece_is_paired[side]);
        free(matching.tensor_is_paired[side]);
    }
    free(matching.exported);
    text_free(&matching.scratch);
}

/* With no `changes`, all that are paired. */
static void add_note(Diff *diff, unsigned changes, const char *before, const char *after) {
    int count = 0;
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->is_converted && entry->status > DIFF_ADDED &&
            (entry->changes & changes) == changes)
            count++;
    }
    if (count)
        diff_add_note(diff, "%s %s%s", before, number_counted(count, "tensor").text, after);
}

/* These change what a model computes, and leave no trace in its tensors. */
static void note_settings(Diff *diff) {
    static const struct {
        Setting setting;
        const char *name;
    } compared[] = {{SETTING_ROPE_BASE, "RoPE base"},
                    {SETTING_ROPE_LOCAL_BASE, "RoPE base of sliding layers"},
                    {SETTING_ROPE_FACTOR, "RoPE scaling factor"},
                    {SETTING_NORM_EPSILON, "norms' epsilon"},
                    {SETTING_ACTIVE_EXPERTS, "number of experts for a token"}};
    Arena *arena = &diff->arena;
    const Settings *first = settings_new(arena, model_whole(diff->first), SETTINGS_OF_DECODER);
    const Settings *second = settings_new(arena, model_whole(diff->second), SETTINGS_OF_DECODER);
    for (int i = 0; i < COUNT_OF(compared); i++) {
        double a = setting_real(first, compared[i].setting, NAN);
        double b = setting_real(second, compared[i].setting, NAN);
        if (fabs(a - b) > 1e-5 * fabs(a)) /* GGUF has them in f32 */
            vec_push(&diff->notes,
                     arena_printf(arena, "the %s differs, which changes the outputs: %.7g → %.7g",
                                  compared[i].name, a, b));
    }
}

void diff_note_conversion(Diff *diff) {
    int side = diff_converted_side(diff);
    if (side == NONE)
        return;
    add_note(diff, 0, "paired", " with their GGUF names");
    add_note(diff, CHANGE_INTERLEAVED, "undid the converter's row order in", " of Q and K");
    add_note(diff, CHANGE_GATHERED, "undid the converter's row order in", " of fused Q, K and V");
    add_note(diff, CHANGE_TRANSPOSED, "transposed", ", since GGUF has [outputs, inputs]");
    add_note(diff, CHANGE_SHIFTED, "added 1 to", " of the original's norms, as the converter does");
    Conversion conversion = conversion_on(diff, side);
    if (conversion.is_known)
        note_settings(diff);
    if (!conversion.is_known && diff->counts[DIFF_ADDED] && diff->counts[DIFF_REMOVED])
        diff_add_note(diff,
                      "GGUF names are not translated for '%s': what the converter does to "
                      "its values is not known",
                      conversion.architecture);
}
