/* Globs that have a slice: pairs are made of whole tensors, and then cut down. */
#include "analysis/diff/steps.h"
#include "architecture/axes/selection.h"
#include "tensor/slice.h"

DiffOptions diff_without_slices(Diff *diff, const DiffOptions *options) {
    char **globs = arena_array(&diff->arena, char *, options->glob_count);
    for (int i = 0; i < options->glob_count; i++) {
        const char *glob = options->globs[i];
        size_t length =
            MIN(select_glob_length(diff->first, glob), select_glob_length(diff->second, glob));
        globs[i] = arena_substring(&diff->arena, glob, length);
    }
    DiffOptions plain = *options;
    plain.globs = globs;
    return plain;
}

typedef struct {
    Diff *diff;
    AxisGuide guides[SIDES];
    DiffEntries entries;
    bool *is_whole; /* by old entry: it is listed as it is */
    Text path;
} Slicing;

static bool matches(Slicing *slicing, const DiffEntry *entry, const char *glob) {
    for (int side = 0; side < SIDES; side++) {
        const Tensor *tensor = diff_tensor(slicing->diff, entry, side);
        if (tensor && select_matches_tensor(glob, tensor, &slicing->path))
            return true;
    }
    return false;
}

static bool has_names(const Meanings *meanings) {
    for (int axis = 0; axis < LIMIT_RANK; axis++)
        if (meanings_at(meanings, axis))
            return true;
    return false;
}

/* A checkpoint without a config may borrow the axes of its partner, if that lies the same way. */
static const Meanings *meanings_of(Slicing *slicing, const DiffEntry *entry) {
    Diff *diff = slicing->diff;
    const Tensor *first = diff_tensor(diff, entry, SIDE_FIRST);
    const Tensor *second = diff_tensor(diff, entry, SIDE_SECOND);
    if (!array_same_shape(diff_own_array(diff, entry), tensor_form(first))) {
        /* Only a part of the first is compared, which may be one expert of a stack. */
        const Meanings *other = axes_of_tensor(&slicing->guides[SIDE_SECOND], second, &diff->arena);
        return other && other->is_one_expert ? other : NULL;
    }
    const Meanings *own = axes_of_tensor(&slicing->guides[SIDE_FIRST], first, &diff->arena);
    if (has_names(own) || entry->other != tensor_array(second))
        return own;
    const Meanings *other = axes_of_tensor(&slicing->guides[SIDE_SECOND], second, &diff->arena);
    return has_names(other) ? other : own;
}

static bool add_sliced(Slicing *slicing, DiffEntry entry, const Meanings *meanings,
                       const char *slice, Error *error) {
    Arena *arena = &slicing->diff->arena;
    if (entry.may_be_transposed)
        return fail(error, "one side may be transposed; compare it without a slice to find out");
    const Array *whole = diff_own_array(slicing->diff, &entry);
    const Meanings *same = meanings;
    entry.slice = slice;
    entry.meanings = meanings;
    entry.own = slice_parse(arena, whole, slice, &meanings, error);
    entry.other = entry.own ? slice_parse(arena, entry.other, slice, &same, error) : NULL;
    if (!entry.other)
        return false;
    entry.is_sliced = entry.own != whole;
    entry.parts[0] = entry.parts[0] ? arena_printf(arena, "%s, %s", entry.parts[0], slice) : slice;
    vec_push(&slicing->entries, entry);
    return true;
}

/* As select_many does, it passes over tensors that lack the axis that the slice names. */
static bool apply_glob(Slicing *slicing, const char *glob, const char *slice, Error *error) {
    Diff *diff = slicing->diff;
    bool has_any = false;
    bool is_told = false;
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (!matches(slicing, entry, glob))
            continue;
        if (!*slice || !entry->other) {
            slicing->is_whole[i] = true;
            has_any = true;
            continue;
        }
        const Meanings *meanings = meanings_of(slicing, entry);
        Error failure;
        if (add_sliced(slicing, *entry, meanings, slice, &failure)) {
            has_any = true;
            continue;
        }
        select_blame_slice(diff->first, diff_tensor(diff, entry, SIDE_FIRST), slice, &failure);
        if (!select_pass_over(meanings, &failure, &is_told, error))
            return false;
    }
    return has_any;
}

static void replace_entries(Slicing *slicing) {
    Diff *diff = slicing->diff;
    for (int i = 0; i < diff->entries.count; i++)
        if (slicing->is_whole[i])
            vec_push(&slicing->entries, diff->entries.items[i]);
    diff->entries.count = 0;
    memset(diff->counts, 0, sizeof diff->counts);
    for (int i = 0; i < slicing->entries.count; i++)
        diff_add_entry(diff, &slicing->entries.items[i]);
}

bool diff_apply_slices(Diff *diff, const DiffOptions *options, const DiffOptions *plain,
                       Error *error) {
    bool has_slices = false;
    for (int i = 0; i < options->glob_count; i++)
        has_slices |= !text_equal(options->globs[i], plain->globs[i]);
    if (!has_slices)
        return true;
    Slicing slicing = {diff, .guides = {{.model = diff->first}, {.model = diff->second}},
                       .is_whole = arena_array(&diff->arena, bool, diff->entries.count)};
    bool ok = true;
    for (int i = 0; ok && i < options->glob_count; i++) {
        const char *slice = options->globs[i] + strlen(plain->globs[i]);
        ok = apply_glob(&slicing, plain->globs[i], arena_string(&diff->arena, slice), error);
    }
    if (ok)
        replace_entries(&slicing);
    for (int side = 0; side < SIDES; side++)
        axes_guide_free(&slicing.guides[side]);
    vec_free(&slicing.entries);
    text_free(&slicing.path);
    return ok;
}
