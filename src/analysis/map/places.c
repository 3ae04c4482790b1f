/* Gives each tensor its row and column. */
#include "analysis/map/map.h"
#include "architecture/names/layout.h"
#include "architecture/names/leaves.h"
#include "architecture/purpose.h"
#include "base/indices.h"

/* What holds a row's tensors: a layer of a stack, or else a numbered module with others inside. */
typedef struct {
    int module; /* ROOT_MODULE for none */
    const Stack *stack;
    const Layer *layer; /* both NULL unless it is a layer of a stack */
} Block;

typedef struct {
    ModelMap *map;
    Block *blocks; /* by module: the one that it is in */
    int *rows;     /* by module: 1 + the row that it is, or 0 */
    Map sections;  /* by title */
    Map columns;   /* by section and place */
    RoleTrail trail;
    Text text, numbers;
} Placing;

static Block *find_blocks(const Layout *layout) {
    const Model *model = layout->model;
    Block *blocks = mem_array(Block, model_module_count(model));
    for (int i = 0; i < layout->stack_count; i++) {
        const Stack *stack = &layout->stacks[i];
        for (const Layer *layer = stack->layers; layer < stack->layers + stack->layer_count;
             layer++)
            blocks[layer->module] = (Block){layer->module, stack, layer};
    }
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++) {
        const Module *module = model_module(model, i);
        if (blocks[i].layer)
            continue;
        size_t stem;
        blocks[i] = blocks[module->parent];
        if (!blocks[i].layer && module->child_count && label_number(module->label, &stem) != NONE)
            blocks[i].module = i;
    }
    return blocks;
}

/* Appends its path with a star for each number, and the numbers to `numbers`. */
static void add_pattern(Placing *placing, int index) {
    const Module *module = model_module(placing->map->model, index);
    if (module->parent != ROOT_MODULE) {
        add_pattern(placing, module->parent);
        text_add(&placing->text, ".");
    }
    size_t stem;
    if (label_number(module->label, &stem) == NONE) {
        text_add(&placing->text, module->label);
        return;
    }
    text_append(&placing->text, module->label, stem);
    text_add(&placing->text, "*");
    text_addf(&placing->numbers, "%s%s", placing->numbers.length ? "." : "", module->label + stem);
}

static const char *tag_of(const Stack *stack) {
    if (!stack)
        return NULL;
    if (stack->modality == MODALITY_IMAGE)
        return "img";
    if (stack->kind)
        return stack->kind == STACK_ENCODER ? "enc" : "dec";
    return stack->modality == MODALITY_AUDIO ? "aud" : NULL;
}

static int add_row(ModelMap *map, const char *label, int section, int layer) {
    vec_push(&map->rows, {arena_string(&map->arena, label), section, layer, 0, 0});
    map->sections.items[section].row_count++;
    return map->rows.count - 1;
}

static int add_block_row(Placing *placing, const Block *block) {
    ModelMap *map = placing->map;
    text_clear(&placing->text);
    text_clear(&placing->numbers);
    add_pattern(placing, block->module);
    int section = map_get(&placing->sections, text_string(&placing->text));
    if (section == NONE) {
        const char *title = arena_string(&map->arena, text_string(&placing->text));
        section = map->sections.count;
        *map_at(&placing->sections, title) = section;
        vec_push(&map->sections, {.title = title, .tag = tag_of(block->stack)});
        map->stack_count++;
    }
    int layer = block->layer ? block->layer->number : NONE;
    return add_row(map, text_string(&placing->numbers), section, layer);
}

static int add_own_row(ModelMap *map, const char *label) {
    vec_push(&map->sections, {0});
    return add_row(map, label, map->sections.count - 1, NONE);
}

/* Outside the layers, a weight shares a row with its bias. */
static int find_row(Placing *placing, const Tensor *tensor) {
    ModelMap *map = placing->map;
    const Block *block = &placing->blocks[tensor->module];
    if (block->module != ROOT_MODULE) {
        if (!placing->rows[block->module])
            placing->rows[block->module] = 1 + add_block_row(placing, block);
        return placing->rows[block->module] - 1;
    }
    text_clear(&placing->text);
    if (tensor->module == ROOT_MODULE || model_module(map->model, tensor->module)->child_count)
        return add_own_row(map, tensor_add_name(&placing->text, tensor));
    if (!placing->rows[tensor->module]) {
        model_add_path(&placing->text, map->model, ROOT_MODULE, tensor->module);
        placing->rows[tensor->module] = 1 + add_own_row(map, text_string(&placing->text));
    }
    return placing->rows[tensor->module] - 1;
}

/* Appends a module's path within its block and a dot, with a star for the number of an expert. */
static void add_place(Placing *placing, const Block *block, int index) {
    if (index == block->module)
        return;
    const Module *module = model_module(placing->map->model, index);
    add_place(placing, block, module->parent);
    size_t stem;
    bool is_expert = block->layer && module->parent == block->layer->expert_list &&
                     label_number(module->label, &stem) != NONE;
    text_add(&placing->text, is_expert ? "*" : module->label);
    text_add(&placing->text, ".");
}

/* Of the weight that a LoRA's factor changes. */
static Slot adapted_slot(const Model *model, const Tensor *tensor) {
    int module = tensor->module;
    while (module != ROOT_MODULE && role_of_module(model, module).slot == SLOT_ADAPTER)
        module = model_module(model, module)->parent;
    return role_of_module(model, module).slot;
}

static const char *label_column(ModelMap *map, const Tensor *tensor, Slot slot, const char *place) {
    const char *brief = slot_brief_name(slot);
    const char *factor = strstr(place, ".lora_");
    if (brief && factor) {
        factor += strlen(".lora_");
        if (text_equal(factor, "a") || text_equal(factor, "b")) /* GGUF's; ".b" is a bias */
            factor = *factor == 'a' ? "A" : "B";
        size_t cut = text_ends(factor, ".weight") ? strlen(".weight") : 0;
        return arena_printf(&map->arena, "%s.%.*s", brief, (int)(strlen(factor) - cut), factor);
    }
    bool is_weight = leaf_is_weight(map->model, tensor);
    if (brief && leaf_is_bias(map->model, tensor))
        return arena_printf(&map->arena, "%s.b", brief);
    if (brief && (is_weight || tensor_form(tensor)->rank >= 3))
        return brief;
    size_t length = strlen(place);
    if (is_weight && length > strlen(tensor->label))
        length -= strlen(tensor->label) + 1;
    return arena_substring(&map->arena, place, length);
}

static int find_column(Placing *placing, const Tensor *tensor, const MapCell *cell) {
    ModelMap *map = placing->map;
    const Block *block = &placing->blocks[tensor->module];
    int section = map->rows.items[cell->row].section;
    Text *place = &placing->text;
    text_clear(place);
    if (block->module != ROOT_MODULE)
        add_place(placing, block, tensor->module);
    text_add(place, tensor->label);
    int column = map_find(&placing->columns, section, text_string(place), place->length);
    if (column != NONE)
        return column;
    const char *key = arena_string(&map->arena, text_string(place));
    Slot slot = cell->slot == SLOT_ADAPTER ? adapted_slot(map->model, tensor) : cell->slot;
    if (!slot_is_in_layer(slot) || (!block->layer && cell->slot != SLOT_ADAPTER))
        slot = SLOT_NONE;
    int rank = tensor_form(tensor)->rank;
    bool is_vector = rank != NONE && rank < (cell->is_stacked ? 3 : 2);
    is_vector |= rank == 2 && leaf_is_bias(map->model, tensor); /* with an axis of heads */
    *map_entry(&placing->columns, section, key, place->length) = map->columns.count;
    vec_push(&map->columns, {label_column(map, tensor, slot, key), section, slot, is_vector,
                             tensor->kind == KIND_BUFFER});
    map->sections.items[section].column_count++;
    return map->columns.count - 1;
}

static bool is_stacked(const ModelMap *map, const Tensor *tensor, const Layer *layer, Role role) {
    const Array *form = tensor_form(tensor);
    return layer && slot_is_of_experts(role.slot) && role.expert == NONE && form->rank >= 2 &&
           form->count && form->shape[0] == layer->expert_count &&
           layer->expert_count <= LIMIT_MAP_EXPERTS && map->cells.count < LIMIT_MAP_CELLS;
}

static void place_tensor(Placing *placing, int index) {
    ModelMap *map = placing->map;
    const Tensor *tensor = model_tensor(map->model, index);
    const Layer *layer = placing->blocks[tensor->module].layer;
    Role role = role_of_next_tensor(map->model, tensor, &placing->trail);
    MapCell cell = {.tensor = index,
                    .row = find_row(placing, tensor),
                    .expert = layer && role.expert < LIMIT_MAP_EXPERTS ? role.expert : NONE,
                    .partner = NONE,
                    .slot = role.slot,
                    .is_stacked = is_stacked(map, tensor, layer, role)};
    cell.column = find_column(placing, tensor, &cell);
    int count = layer && cell.is_stacked ? layer->expert_count : 1;
    for (int i = 0; i < count; i++) {
        if (cell.is_stacked)
            cell.expert = i;
        vec_push(&map->cells, cell);
    }
    MapSection *section = &map->sections.items[map->rows.items[cell.row].section];
    section->expert_count = MAX(section->expert_count, cell.expert + 1);
    map->has_experts |= cell.expert != NONE;
}

static int by_section(int a, int b, void *context) {
    const MapRow *rows = ((const ModelMap *)context)->rows.items;
    return COMPARE(rows[a].section, rows[b].section);
}

/* In the order of a forward pass, with what has no role after the rest. */
static int by_role(int a, int b, void *context) {
    const MapColumn *one = &((const ModelMap *)context)->columns.items[a];
    const MapColumn *other = &((const ModelMap *)context)->columns.items[b];
    if (one->section != other->section)
        return COMPARE(one->section, other->section);
    if (one->is_vector != other->is_vector)
        return COMPARE(one->is_vector, other->is_vector);
    return COMPARE(one->slot ? one->slot : SLOT_COUNT, other->slot ? other->slot : SLOT_COUNT);
}

static int by_row(int a, int b, void *context) {
    const MapCell *cells = ((const ModelMap *)context)->cells.items;
    return COMPARE(cells[a].row, cells[b].row);
}

/* Returns where each item has gone, for the caller to free. */
static int *sort_and_trace(ModelMap *map, void *items, int count, size_t size,
                           int (*compare)(int, int, void *)) {
    int *order = sorted_indices(count, compare, map);
    int *moved = mem_array(int, count);
    move_into_order(items, count, size, order);
    for (int i = 0; i < count; i++)
        moved[order[i]] = i;
    free(order);
    return moved;
}

static void put_in_order(ModelMap *map) {
    int *rows = sort_and_trace(map, map->rows.items, map->rows.count, sizeof(MapRow), by_section);
    int *columns =
        sort_and_trace(map, map->columns.items, map->columns.count, sizeof(MapColumn), by_role);
    for (int i = 0; i < map->cells.count; i++) {
        map->cells.items[i].row = rows[map->cells.items[i].row];
        map->cells.items[i].column = columns[map->cells.items[i].column];
    }
    sort_items(map->cells.items, map->cells.count, sizeof(MapCell), by_row, map);
    for (int i = map->cells.count - 1; i >= 0; i--) {
        const MapCell *cell = &map->cells.items[i];
        map->first_cell[cell->tensor] = i;
        map->rows.items[cell->row].first_cell = i;
        map->rows.items[cell->row].cell_count++;
    }
    for (int i = 1; i < map->sections.count; i++) {
        const MapSection *before = &map->sections.items[i - 1];
        map->sections.items[i].first_row = before->first_row + before->row_count;
        map->sections.items[i].first_column = before->first_column + before->column_count;
    }
    free(rows);
    free(columns);
}

/* An optimizer's state would bury the weights beside it, and be the most unusual of all. */
static bool has_cell(const Model *model, const Tensor *tensor) {
    if (tensor->piece_of != NONE)
        return false;
    if (tensor->kind != KIND_ARRAY || !model_totals(model)->by_kind[KIND_PARAMETER])
        return true;
    const Array *form = tensor_form(tensor);
    bool is_random_key = form->dtype == DTYPE(U32) && form->count == 2;
    return form->rank && !is_random_key && !purpose_is_optimizers(model, tensor);
}

ModelMap *model_map_new(const Model *model) {
    ModelMap *map = mem_new(ModelMap);
    map->model = model;
    map->first_cell = arena_array(&map->arena, int, model_tensor_count(model));
    Layout *layout = layout_new(model, model_whole(model));
    Placing placing = {.map = map,
                       .blocks = find_blocks(layout),
                       .rows = mem_array(int, model_module_count(model))};
    for (int at = 0; at < model_tensor_count(model); at++) {
        int tensor = model->order[at];
        map->first_cell[tensor] = NONE;
        if (has_cell(model, model_tensor(model, tensor)))
            place_tensor(&placing, tensor);
    }
    put_in_order(map);
    free(placing.blocks);
    free(placing.rows);
    map_free(&placing.sections);
    map_free(&placing.columns);
    text_free(&placing.text);
    text_free(&placing.numbers);
    layout_free(layout);
    return map;
}

void model_map_free(ModelMap *map) {
    if (!map)
        return;
    diff_free(map->diff);
    vec_free(&map->sections);
    vec_free(&map->rows);
    vec_free(&map->columns);
    vec_free(&map->cells);
    arena_free(&map->arena);
    free(map);
}
