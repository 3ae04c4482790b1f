#include "analysis/plan/spread.h"

enum { MOST_RULES = 100, HALVINGS = 60 };

/* What stays on one device: a range of Model.order. */
typedef struct {
    int first, end;
    double bytes;
} Unit;

typedef struct {
    const Model *model;
    const Device *devices;
    int device_count;
    VEC(Unit) units;
    int *placed; /* the device of each position in Model.order */
    Arena *arena;
    Messages *rules;
} Spread;

/* A tied tensor counts, since it may need a copy of its own. */
static void add_unit(Spread *spread, int first, int end) {
    Unit unit = {first, end, 0};
    for (int at = first; at < end; at++) {
        const Tensor *tensor = model_tensor(spread->model, spread->model->order[at]);
        if (tensor->piece_of == NONE)
            unit.bytes += (double)tensor_bytes(tensor);
    }
    if (first < end)
        vec_push(&spread->units, unit);
}

/* A layer among like ones stays whole; a numbered stage that stands alone may be parted. */
static void find_units(Spread *spread, int index) {
    const Module *module = model_module(spread->model, index);
    if (index != ROOT_MODULE && (module->run != 1 || !module->child_count)) {
        add_unit(spread, module->first, module->end);
        return;
    }
    for (int at = module->first; at < module->own; at++)
        add_unit(spread, at, at + 1);
    for (int i = 0; i < module->child_count; i++)
        find_units(spread, module->children[i]);
}

static double allowance(const Spread *spread, int device, double share) {
    return share * (double)spread->devices[device].capacity;
}

/* Fills each device in turn to this share of its capacity. False if the last one runs over. */
static bool fill(Spread *spread, double share, bool keep) {
    int device = 0;
    int last = spread->device_count - 1;
    double used = 0;
    for (int i = 0; i < spread->units.count; i++) {
        const Unit *unit = &spread->units.items[i];
        while (device < last && used + unit->bytes > allowance(spread, device, share)) {
            device++;
            used = 0;
        }
        used += unit->bytes;
        for (int at = unit->first; keep && at < unit->end; at++)
            spread->placed[at] = device;
    }
    return used <= allowance(spread, device, share);
}

static double least_share(Spread *spread) {
    double low = 0;
    double high = 1;
    for (int i = 0; i < HALVINGS && !fill(spread, high, false); i++)
        high *= 2;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        if (fill(spread, middle, false))
            high = middle;
        else
            low = middle;
    }
    return high;
}

static void add_rule(Spread *spread, const char *glob, int device) {
    if (spread->rules->count <= MOST_RULES)
        vec_push(spread->rules,
                 arena_printf(spread->arena, "%s=%s", glob, spread->devices[device].name));
}

/* One rule for child `i` and the like layers after it that share its device. Returns how many. */
static int add_children_rule(Spread *spread, const Module *parent, int i) {
    const Module *child = model_module(spread->model, parent->children[i]);
    int device = spread->placed[child->first];
    int count = 1;
    for (; i + count < parent->child_count; count++) {
        const Module *next = model_module(spread->model, parent->children[i + count]);
        bool continues_run = next->run == 0;
        if (!continues_run || spread->placed[next->first] != device)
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
        add_exceptions(spread, module->children[i], own);
        i += taken;
    }
}

bool spread_over(const Model *model, const Device *devices, int count, Arena *arena,
                 Messages *rules, Error *error) {
    Spread spread = {.model = model,
                     .devices = devices,
                     .device_count = count,
                     .placed = mem_array(int, model_tensor_count(model) + 1),
                     .arena = arena,
                     .rules = rules};
    find_units(&spread, ROOT_MODULE);
    fill(&spread, least_share(&spread), true);
    add_rule(&spread, "*", spread.placed[0]);
    add_exceptions(&spread, ROOT_MODULE, spread.placed[0]);
    vec_free(&spread.units);
    free(spread.placed);
    if (rules->count > MOST_RULES)
        return fail(error, "it has too many loose parts to spread over the devices; "
                           "say where they go with --place");
    return true;
}
