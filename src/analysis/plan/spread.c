#include "analysis/plan/spread.h"

#include "analysis/fit/balance.h"
#include "architecture/names/roles.h"

enum { MOST_RULES = 100 }; /* beyond one for each device */

typedef struct {
    const Model *model;
    int *tensor_units;
    int count;
} Units;

static void add_unit(Units *units, int first, int end) {
    for (int at = first; at < end; at++)
        units->tensor_units[units->model->order[at]] = units->count;
    if (first < end)
        units->count++;
}

/* A layer stays whole, as does one of like modules; a stage of layers may be parted. */
static void find_units(Units *units, int index, Role role) {
    const Module *module = model_module(units->model, index);
    bool is_layer = false;
    for (int i = 0; role.begins_layer && i < module->child_count; i++)
        is_layer |= slot_is_in_layer(role_of_child(units->model, role, module->children[i]).slot);
    if (index != ROOT_MODULE && (module->run != 1 || !module->child_count || is_layer)) {
        add_unit(units, module->first, module->end);
        return;
    }
    for (int at = module->first; at < module->own; at++)
        add_unit(units, at, at + 1);
    for (int i = 0; i < module->child_count; i++)
        find_units(units, module->children[i],
                   role_of_child(units->model, role, module->children[i]));
}

int spread_find_units(const Model *model, int *tensor_units) {
    Units units = {.model = model};
    units.tensor_units = tensor_units;
    find_units(&units, ROOT_MODULE, ROLE_OF_ROOT);
    return MAX(units.count, 1);
}

/* A tied tensor counts, since it may need a copy of its own. */
void spread_by_weight(const Model *model, const int *tensor_units, int unit_count,
                      const Device *devices, int device_count, int *unit_devices) {
    Burden *burdens = mem_array(Burden, unit_count);
    int64_t *rooms = mem_array(int64_t, device_count);
    for (int i = 0; i < model_tensor_count(model); i++)
        if (model_tensor(model, i)->piece_of == NONE)
            burdens[tensor_units[i]].held += (double)tensor_bytes(model_tensor(model, i));
    for (int i = 0; i < device_count; i++)
        rooms[i] = devices[i].capacity;
    balance(burdens, unit_count, rooms, device_count, unit_devices);
    free(burdens);
    free(rooms);
}

typedef struct {
    const Model *model;
    const Device *devices;
    int most_rules;
    int *placed; /* the device of each position in Model.order */
    Arena *arena;
    Messages *rules;
} Spread;

static void add_rule(Spread *spread, const char *glob, int device) {
    if (spread->rules->count <= spread->most_rules)
        vec_push(spread->rules,
                 arena_printf(spread->arena, "%s=%s", glob, spread->devices[device].name));
}

/* Whether `next` has the name of `first`, with a number that is `distance` higher. */
static bool follows(const Module *first, const Module *next, int distance) {
    size_t stem;
    size_t next_stem;
    int64_t number = label_number(first->label, &stem);
    return number != NONE && label_number(next->label, &next_stem) == number + distance &&
           stem == next_stem && strncmp(first->label, next->label, stem) == 0;
}

static bool lies_on(const Spread *spread, const Module *module, int device) {
    return module->first < module->end && spread->placed[module->first] == device &&
           spread->placed[module->end - 1] == device;
}

/* One rule for child `i` and the layers after it that share its device. Returns how many. */
static int add_children_rule(Spread *spread, const Module *parent, int i) {
    const Module *child = model_module(spread->model, parent->children[i]);
    int device = spread->placed[child->first];
    int count = 1;
    for (; i + count < parent->child_count; count++) {
        const Module *next = model_module(spread->model, parent->children[i + count]);
        if (!follows(child, next, count) || !lies_on(spread, next, device))
            break;
    }
    Text path = {0};
    size_t stem;
    model_add_path(&path, spread->model, ROOT_MODULE, parent->children[i]);
    if (count > 1)
        text_addf(&path, "-%lld", (long long)label_number(child->label, &stem) + count - 1);
    add_rule(spread, text_string(&path), device);
    text_free(&path);
    return count;
}

/* The module is on `device` so far; adds rules for what inside it is not. */
static void add_exceptions(Spread *spread, int index, int device) {
    const Model *model = spread->model;
    const Module *module = model_module(model, index);
    Text scratch = {0};
    for (int at = module->first; at < module->own; at++)
        if (spread->placed[at] != device)
            add_rule(spread, tensor_peek_path(model_tensor(model, model->order[at]), &scratch),
                     spread->placed[at]);
    text_free(&scratch);
    for (int i = 0; i < module->child_count;) {
        const Module *child = model_module(model, module->children[i]);
        int own = child->first < child->end ? spread->placed[child->first] : device;
        int taken = own == device ? 1 : add_children_rule(spread, module, i);
        if (!lies_on(spread, child, own))
            add_exceptions(spread, module->children[i], own);
        i += taken;
    }
}

bool spread_to_rules(const Model *model, const int *tensor_devices, const Device *devices,
                     int device_count, Arena *arena, Messages *rules, Error *error) {
    Spread spread = {.model = model,
                     .devices = devices,
                     .most_rules = MOST_RULES + device_count,
                     .placed = mem_array(int, model_tensor_count(model) + 1),
                     .arena = arena,
                     .rules = rules};
    for (int at = 0; at < model_tensor_count(model); at++)
        spread.placed[at] = tensor_devices[model->order[at]];
    add_rule(&spread, "*", spread.placed[0]);
    add_exceptions(&spread, ROOT_MODULE, spread.placed[0]);
    free(spread.placed);
    if (rules->count > spread.most_rules)
        return fail(error, "it has too many modules outside its layers to spread over the devices; "
                           "say where they go with --place");
    return true;
}
