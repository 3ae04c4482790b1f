/* Lays the entries of a diff on the cells. One that spans stacked experts becomes one for each. */
#include "analysis/map/map.h"
#include "tensor/strided.h"

typedef struct {
    ModelMap *map;
    VEC(DiffEntry) entries;
    IntVec cells;
} Laying;

const Array *model_map_share_of(Arena *arena, const Array *array, int share, int shares) {
    if (shares == 1)
        return array;
    int64_t count = array->count / shares;
    Strides strides = {.first = share * count, .rank = 1, .shape = {count}, .strides = {1}};
    return strided_view(arena, array, &strides);
}

static void lay(Laying *laying, const DiffEntry *entry, int cell) {
    vec_push(&laying->entries, *entry);
    vec_push(&laying->cells, cell);
    laying->map->diff->counts[entry->status]++;
    if (cell != NONE && entry->second != NONE)
        laying->map->cells.items[cell].partner = entry->second;
}

/* What is compared of the first is in the order of its storage, so each expert is a run of it. */
static void lay_experts(Laying *laying, const DiffEntry *entry, int first_cell) {
    Diff *diff = laying->map->diff;
    int experts = model_map_shares(laying->map, first_cell);
    int64_t each = tensor_form(model_tensor(diff->first, entry->first))->count / experts;
    const Array *own = diff_own_array(diff, entry);
    int first = 0;
    int count = experts;
    if (entry->place) {
        first = (int)(entry->place->first / each);
        count = (int)(strides_position(entry->place, own->count - 1) / each) - first + 1;
    }
    for (int i = 0; i < count && first + i < experts; i++) {
        DiffEntry part = *entry;
        if (entry->other) {
            part.own = model_map_share_of(&diff->arena, own, i, count);
            part.other = model_map_share_of(&diff->arena, entry->other, i, count);
        }
        lay(laying, &part, first_cell + first + i);
    }
}

static void lay_entry(Laying *laying, const DiffEntry *entry) {
    ModelMap *map = laying->map;
    int cell = entry->first == NONE ? NONE : map->first_cell[entry->first];
    if (entry->first == NONE && !entry->harmless)
        map->added++;
    /* Of a part without a partner, the diff does not say where it lies. Its cell stays empty. */
    bool is_stacked = cell != NONE && map->cells.items[cell].is_stacked;
    if (is_stacked && entry->parts[0] && !entry->other)
        lay(laying, entry, NONE);
    else if (is_stacked)
        lay_experts(laying, entry, cell);
    else
        lay(laying, entry, cell);
}

bool model_map_pair(ModelMap *map, const Model *second, const DiffOptions *options, Error *error) {
    Diff *diff = diff_new(map->model, second, options, error);
    if (!diff)
        return false;
    map->diff = diff;
    Laying laying = {.map = map};
    memset(diff->counts, 0, sizeof diff->counts);
    for (int i = 0; i < diff->entries.count; i++)
        lay_entry(&laying, &diff->entries.items[i]);
    diff->entries.count = 0;
    for (int i = 0; i < laying.entries.count; i++)
        vec_push(&diff->entries, laying.entries.items[i]);
    map->entry_cells = arena_copy_vec(&map->arena, &laying.cells);
    vec_free(&laying.entries);
    vec_free(&laying.cells);
    return true;
}
