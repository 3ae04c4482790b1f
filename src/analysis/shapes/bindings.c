/* Which sizes can be bound, and which of them a cost waits for. */
#include "analysis/shapes/inference.h"
#include "base/indices.h"

enum { MOST_LISTED = 20 };

typedef struct {
    double flops[NAMED_BITS + 1];
} Weights;

static int by_weight(int a, int b, void *context) {
    const double *flops = ((const Weights *)context)->flops;
    return COMPARE(flops[MIN(b, NAMED_BITS)], flops[MIN(a, NAMED_BITS)]);
}

void note_open_sizes(Inference *inference) {
    Shapes *shapes = inference->shapes;
    const Algebra *algebra = &inference->algebra;
    Weights weights = {0};
    uint64_t all = 0;
    for (int op = 0; op < inference->graph->ops.count; op++) {
        const Cost *cost = &shapes->costs[op];
        all |= cost->waits;
        for (uint64_t bits = cost->waits; bits; bits &= bits - 1)
            weights.flops[__builtin_ctzll(bits)] += cost->flops;
    }
    int *order = sorted_indices(algebra->names.count, by_weight, &weights);
    shapes->open = arena_array(&shapes->arena, OpenSize, algebra->names.count);
    for (int i = 0; i < algebra->names.count; i++)
        if (all & size_name_bit(order[i]))
            shapes->open[shapes->open_count++] =
                (OpenSize){algebra->names.items[order[i]], size_name_bit(order[i])};
    free(order);
}

bool shapes_awaited(const Shapes *shapes, const Cost *cost, Messages *names) {
    for (int i = 0; i < shapes->open_count; i++)
        if (cost->waits & shapes->open[i].bit & ~OTHER_SIZES)
            vec_push(names, shapes->open[i].name);
    return cost->waits & OTHER_SIZES;
}

int shapes_size_names(const Model *model, const Shapes *shapes, Messages *names) {
    if (!model->graph)
        return 0;
    size_names_list(model->graph, true, names);
    int of_inputs = names->count;
    Map listed = {0};
    for (int i = 0; i < of_inputs; i++)
        *map_at(&listed, names->items[i]) = i;
    for (int i = 0; shapes && i < shapes->open_count; i++)
        if (map_get(&listed, shapes->open[i].name) == NONE)
            vec_push(names, shapes->open[i].name);
    map_free(&listed);
    return of_inputs;
}

static const char *find_name(const Messages *names, const char *text, size_t length) {
    for (int i = 0; i < names->count; i++)
        if (strncmp(names->items[i], text, length) == 0 && !names->items[i][length])
            return names->items[i];
    return NULL;
}

static void add_list(Text *list, const Messages *names) {
    for (int i = 0; i < MIN(names->count, MOST_LISTED); i++)
        text_addf(list, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > MOST_LISTED)
        text_addf(list, " and %d more", names->count - MOST_LISTED);
    if (!names->count)
        text_add(list, "no named sizes");
}

/* Only a name that the source does not record, or a mistake, takes an inference. */
static bool read_name(const Model *model, const char *text, const char *equals, Binding *binding,
                      Error *error) {
    int length = equals ? (int)(equals - text) : 0;
    Messages names = {0};
    if (model->graph && equals) {
        size_names_list(model->graph, true, &names);
        size_names_list(model->graph, false, &names);
    }
    binding->name = find_name(&names, text, length);
    Shapes *shapes = binding->name ? NULL : shapes_infer(model, NULL, NULL, error);
    if (shapes && equals && map_find(&shapes->data_names, 0, text, length) != NONE) {
        snprintf(binding->data_name, sizeof binding->data_name, "%.*s", length, text);
    } else if (shapes) {
        Text list = {0};
        names.count = 0;
        shapes_size_names(model, shapes, &names);
        add_list(&list, &names);
        if (equals)
            error_set(error, "%s: no size is named '%.*s'; it has %s", model->source, length, text,
                      list.data);
        else
            error_set(error,
                      "'%s' is not a name and a size from 0 to 2^40, as in batch=8; %s has %s",
                      text, model->source, list.data);
        text_free(&list);
    }
    vec_free(&names);
    shapes_free(shapes);
    return binding->name || *binding->data_name;
}

bool shapes_parse_binding(const Model *model, const char *text, Bindings *bindings, Error *error) {
    const char *equals = strrchr(text, '=');
    bool stays_open = text_equal(equals, "=?");
    Binding binding = {0};
    bool has_size = equals && text_to_int(equals + 1, &binding.size) && binding.size >= 0 &&
                    binding.size <= LIMIT_ELEMENTS;
    if (!read_name(model, text, has_size || stays_open ? equals : NULL, &binding, error))
        return false;
    int kept = 0;
    for (int i = 0; i < bindings->count; i++)
        if (!text_equal(binding_name(&bindings->items[i]), binding_name(&binding)))
            bindings->items[kept++] = bindings->items[i];
    bindings->count = kept;
    if (has_size)
        vec_push(bindings, binding);
    return true;
}
