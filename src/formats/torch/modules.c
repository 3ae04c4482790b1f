/* Whole modules, pickled or scripted: their classes, settings, parameters, buffers and children. */
#include "formats/torch/rebuild.h"
#include "formats/torch/script.h"

enum { LONGEST_CONFIG = 400 };

/* Settings that PyTorch leaves out when it prints a module. */
static const struct {
    const char *name, *values; /* each value lies between bars */
} defaults[] = {
    {"dilation", "|(1,)|(1, 1)|(1, 1, 1)|"},
    {"output_padding", "|(0,)|(0, 0)|(0, 0, 0)|"},
    {"padding", "|(0,)|(0, 0)|(0, 0, 0)|"},
    {"padding_mode", "|'zeros'|\"zeros\"|"},
    {"groups", "|1|"},
    {"inplace", "|False|"},
    {"norm_type", "|2.0|2.|"},
    {"scale_grad_by_freq", "|False|"},
    {"sparse", "|False|"},
    {"return_indices", "|False|"},
};

/* A layer's own number would keep it from folding with its like siblings. */
static const char *const never_shown[] = {"training",  "transposed",   "layer_idx", "layer_id",
                                          "layer_num", "layer_number", "block_idx", NULL};

/* A traced torch.fx module is a call that takes its attributes. */
static bool is_traced(const Pickled *value) {
    return text_equal(pickle_class(value), "torch.fx.graph_module.reduce_graph_module");
}

static const Pickled *attributes_of(const Pickled *value) {
    const Pickled *given = pickle_argument(value, 0);
    return is_traced(value) && pickle_is(given, PICKLE_DICT) ? given : pickle_attributes(value);
}

static bool is_default(const char *name, const char *value) {
    char barred[32];
    snprintf(barred, sizeof barred, "|%.28s|", value);
    for (int i = 0; i < COUNT_OF(defaults); i++)
        if (text_equal(name, defaults[i].name))
            return strstr(defaults[i].values, barred);
    return text_equal(value, "None") || text_index(name, never_shown) != NONE;
}

static void add_setting(Text *config, const char *name, const char *value) {
    if (*name == '_' || is_default(name, value) || config->length > LONGEST_CONFIG)
        return;
    text_addf(config, "%s%.100s=%.*s", config->length ? ", " : "", name, LONGEST_CONFIG, value);
    if (config->length > LONGEST_CONFIG)
        text_add(config, ", ...");
}

/* An attribute that is not a parameter, buffer or child is a setting if it is short. Else it is
 * metadata, and may hold tensors of its own. */
static bool walk_attribute(Walker *walker, Place *place, Text *config, Pickled *const *entry) {
    const char *name = pickle_text(entry[0]);
    Text value = {0};
    bool is_setting = config->length <= LONGEST_CONFIG && !is_tensor(walker, entry[1]) &&
                      pickle_add_repr(&value, entry[1]);
    if (is_setting)
        add_setting(config, name, text_string(&value));
    text_free(&value);
    if (is_setting || (entry[1]->kind == PICKLE_DICT && !entry[1]->count))
        return walk_spend(walker, 64);
    Scope scope = {KIND_ARRAY, .in_attribute = true,
                   .is_private = place->scope.is_private || *name == '_'};
    /* A quantized layer keeps its weights packed in an object. */
    if (text_equal(name, "_packed_params") ||
        text_starts(pickle_class(entry[1]), "__torch__.torch.classes.quantized."))
        scope.kind = KIND_UNRECORDED;
    return walk_item(walker, place, entry[0], 0, entry[1], scope);
}

static bool walk_member(Walker *walker, Place *place, Pickled *const *entry, Kind kind) {
    Scope scope = place->scope;
    scope.kind = kind;
    scope.kind_guessed = false;
    return entry[1]->kind == PICKLE_NONE ? walk_spend(walker, 1)
                                         : walk_item(walker, place, entry[0], 0, entry[1], scope);
}

static void add_bias(Text *config, const Pickled *bias, const char *type) {
    if (bias && (text_ends(type, "Linear") || bias->kind == PICKLE_NONE))
        add_setting(config, "bias", bias->kind == PICKLE_NONE ? "False" : "True");
}

static bool is_config(Pickled *const *entry) {
    return text_equal(pickle_text(entry[0]), "config");
}

static bool walk_pickled(Walker *walker, Place *place, Text *config) {
    static const char *const tables[] = {"_parameters", "_buffers", "_modules", NULL};
    static const Kind kinds[] = {KIND_PARAMETER, KIND_BUFFER, KIND_UNRECORDED};
    const Pickled *attributes = attributes_of(place->value);
    /* Layers share their model's config object, which is shown where it is first met. */
    for (int at = 0; at < attributes->count; at += 2)
        if (is_config(attributes->items + at) &&
            !walk_attribute(walker, place, config, attributes->items + at))
            return false;
    for (int i = 0; tables[i]; i++) {
        const Pickled *table = pickle_field(attributes, tables[i]);
        for (int at = 0; pickle_is(table, PICKLE_DICT) && at < table->count; at += 2)
            if (!walk_member(walker, place, table->items + at, kinds[i]))
                return false;
    }
    for (int at = 0; at < attributes->count; at += 2)
        if (text_index(pickle_text(attributes->items[at]), tables) == NONE &&
            !is_config(attributes->items + at) &&
            !walk_attribute(walker, place, config, attributes->items + at))
            return false;
    add_bias(config, pickle_field(pickle_field(attributes, "_parameters"), "bias"),
             pickle_class(place->value));
    return true;
}

/* All of a scripted module's members lie in one dict. Its code tells them apart. */
static bool walk_scripted(Walker *walker, Place *place, Text *config, int class) {
    int count;
    const ScriptConstant *constants = script_constants(walker->script, class, &count);
    for (int i = 0; i < MIN(count, LONGEST_CONFIG); i++)
        add_setting(config, constants[i].name, constants[i].value);
    const Pickled *attributes = attributes_of(place->value);
    for (int at = 0; at < attributes->count; at += 2) {
        Pickled *const *entry = attributes->items + at;
        Kind kind = script_attribute_kind(walker->script, class, pickle_text(entry[0]));
        /* A child with a __getstate__ of its own, as a quantized one has, is saved as a tuple. */
        bool is_member = kind != KIND_UNRECORDED || is_module(walker, entry[1]) ||
                         script_find_class(walker->script, pickle_class(entry[1])) != NONE;
        bool ok = is_member ? walk_member(walker, place, entry, kind)
                            : walk_attribute(walker, place, config, entry);
        if (!ok)
            return false;
    }
    add_bias(config, pickle_field(attributes, "bias"), pickle_class(place->value));
    return true;
}

bool is_module(Walker *walker, const Pickled *value) {
    const Pickled *attributes = attributes_of(value);
    return attributes &&
           ((pickle_field(attributes, "_parameters") && pickle_field(attributes, "_modules")) ||
            script_find_class(walker->script, pickle_class(value)) != NONE);
}

bool walk_module(Walker *walker, Place *place) {
    Arena *arena = &walker->load->model->arena;
    const char *name = is_traced(place->value) ? "GraphModule" : pickle_class(place->value);
    int64_t cost = LONGEST_CONFIG + attributes_of(place->value)->count;
    if (!walk_spend(walker, cost + (int64_t)(strlen(name) + walker->path.length)))
        return false;
    if (*name)
        walk_module_here(walker)->type = arena_string(arena, text_after_last(name, '.'));
    Text config = {0};
    int class = script_find_class(walker->script, name);
    bool ok = class == NONE ? walk_pickled(walker, place, &config)
                            : walk_scripted(walker, place, &config, class);
    if (config.length)
        walk_module_here(walker)->config = arena_string(arena, config.data);
    text_free(&config);
    return ok;
}
