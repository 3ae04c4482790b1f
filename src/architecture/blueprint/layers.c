#include "architecture/blueprint/layers.h"

#include "base/text.h"

typedef struct {
    const BlueprintStack *stack;
    const Settings *settings;
    const LayerShapes *shapes;
    int number;
    bool is_understood; /* the settings hide no other way of caching */
} Source;

/* What the settings say that a layer has. */
typedef struct {
    bool is_known;
    bool attends, recurs;
    Reach reach; /* REACH_UNKNOWN: that is for the other settings to say */
} Makeup;

static const Makeup attending = {true, true, false, REACH_UNKNOWN};
static const Makeup recurring = {true, false, true, REACH_NONE};

static const struct {
    const char *type;
    char letter;
    Makeup makeup;
} layer_types[] = {
    {"full_attention", 0, {true, true, false, REACH_FULL}},
    {"indexed_attention", 0, {true, true, false, REACH_FULL}},
    {"attention", '*', {true, true, false, REACH_UNKNOWN}},
    {"sliding_attention", 0, {true, true, false, REACH_SLIDING}},
    {"chunked_attention", 0, {true, true, false, REACH_CHUNKED}},
    {"linear_attention", 0, {true, false, true, REACH_NONE}},
    {"mamba", 'M', {true, false, true, REACH_NONE}},
    {"conv", 0, {true, false, true, REACH_NONE}},
    {"attention_beside_mamba", 0, {true, true, true, REACH_FULL}},
    {"mlp", '-', {true, false, false, REACH_NONE}},
    {"moe", 'E', {true, false, false, REACH_NONE}},
};

/* In a family without a row, a key that has one of these words may change what layers keep. */
static const char *const telling_words[] = {
    "window",         "local_att",
    "chunk_len",      "attention_layers",
    "attn_layers",    "attention_types",
    "loop",           "recurren",
    "index_",         "indexer",
    "compress",       "kv_shar",
    "share_kv",       "shared_kv",
    "kv_source",      "kv_cache",
    "use_cla",        "block_types",
    "conv_kern",      "conv_state",
    "_cycles",        "mem_len",
    "block_configs",  "prompt_length",
    "ngram",          "linear_attn_config",
    "attn_type_list", "dense_attention_every",
    "num_mem_blocks", "attn_pattern",
};

/* Those that have such a word, and are read or harmless. */
static const char *const plain_keys[] = {"sliding_window",
                                         "use_sliding_window",
                                         "sliding_window_pattern",
                                         "_sliding_window_pattern",
                                         "max_window_layers",
                                         "num_kv_shared_layers",
                                         "shared_kv_layers",
                                         "linear_conv_kernel_dim",
                                         "conv_kernel",
                                         "cross_attention_layers",
                                         NULL};

static bool is_telling(const Meta *entry) {
    bool is_off = entry->kind == META_NULL || !setting_as_bool(entry, true);
    if (is_off || !entry->key || text_index(text_after_last(entry->key, '.'), plain_keys) != NONE)
        return false;
    for (int i = 0; i < COUNT_OF(telling_words); i++)
        if (strstr(entry->key, telling_words[i]))
            return true;
    return false;
}

bool layers_are_understood(const Settings *settings) {
    if (settings->row || !settings->section)
        return settings->row;
    for (const Meta *entry = settings->section->first; entry; entry = entry->next)
        if (is_telling(entry))
            return false;
    return true;
}

/* A size that is positive and sane, or else 0. */
static int64_t size_of(const Source *source, Setting setting) {
    int64_t size = setting_int_at(source->settings, setting, source->number, 0);
    return size > 0 && size <= INT32_MAX ? size : 0;
}

static int64_t first_of(int64_t a, int64_t b) {
    return a ? a : b;
}

static int64_t or_none(int64_t size) {
    return size > 0 ? size : NONE;
}

/* 0 unless it divides. */
static int64_t share_of(int64_t whole, int64_t parts) {
    return whole > 0 && parts > 0 && whole % parts == 0 ? whole / parts : 0;
}

static bool lists_layer(const Meta *list, int number) {
    for (const Meta *item = list ? list->first : NULL; item; item = item->next)
        if (item->kind == META_NUMBER && setting_as_int(item, NONE) == number)
            return true;
    return false;
}

static Makeup makeup_by_type(const char *type, char letter) {
    for (int i = 0; i < COUNT_OF(layer_types); i++)
        if (text_equal(type, layer_types[i].type) || (letter && letter == layer_types[i].letter))
            return layer_types[i].makeup;
    return (Makeup){0};
}

static Makeup attending_if(bool attends) {
    return attends ? attending : recurring;
}

/* False if no setting speaks of it. */
static bool stated_makeup(const Source *source, Makeup *makeup) {
    const Settings *settings = source->settings;
    int number = source->number;
    const Meta *type = setting_at(settings, SETTING_LAYER_TYPES, number);
    const char *letters = setting_text(settings, SETTING_LAYER_LETTERS);
    const Meta *listed = setting_find(settings, SETTING_ATTENTION_LAYERS);
    int64_t period = size_of(source, SETTING_ATTENTION_PERIOD);
    int64_t interval = size_of(source, SETTING_ATTENTION_INTERVAL);
    bool is_headless = setting_int_at(settings, SETTING_KV_HEADS, number, NONE) == 0;
    bool is_only_mlp =
        source->shapes->mlp_width && !source->shapes->has_recurrence && !source->stack->is_partial;
    if (listed && !setting_is_stated(settings, SETTING_LAYER_TYPES))
        *makeup = attending_if(lists_layer(listed, number));
    else if (type)
        *makeup = makeup_by_type(type->text, 0);
    else if (letters && strnlen(letters, number + 1) > (size_t)number)
        *makeup = makeup_by_type(NULL, letters[number]);
    else if (period)
        *makeup = attending_if(number % period == size_of(source, SETTING_ATTENTION_OFFSET));
    else if (interval)
        *makeup = attending_if((number + 1) % interval == 0);
    else if (is_headless)
        *makeup =
            (Makeup){true, false, size_of(source, SETTING_CONV_KERNEL) && !is_only_mlp, REACH_NONE};
    else
        return false;
    return true;
}

static Makeup find_makeup(const Source *source) {
    const LayerShapes *shapes = source->shapes;
    Makeup makeup = {0};
    bool is_stated = stated_makeup(source, &makeup);
    if (is_stated && !makeup.is_known)
        return makeup;
    if (shapes->has_attention || shapes->has_recurrence) {
        /* Linear attention may have the very projections of the other kind. */
        bool is_linear = is_stated && makeup.recurs && !makeup.attends &&
                         (shapes->has_recurrence || !source->settings->row);
        bool attends = shapes->has_attention && !is_linear;
        Reach reach = makeup.attends ? makeup.reach : REACH_UNKNOWN;
        return (Makeup){true, attends, shapes->has_recurrence || is_linear, reach};
    }
    if (is_stated)
        return makeup;
    bool is_plain = source->settings->row && size_of(source, SETTING_HEADS) &&
                    !size_of(source, SETTING_CONV_KERNEL);
    return is_plain ? attending : makeup;
}

/* Whether the layer has the window that the settings give. NONE if they do not tell. */
static int is_local(const Source *source) {
    const Settings *settings = source->settings;
    const Meta *pattern = setting_find(settings, SETTING_WINDOW_PATTERN);
    if (pattern && pattern->kind == META_LIST) {
        const Meta *own = setting_at(settings, SETTING_WINDOW_PATTERN, source->number);
        return own ? setting_as_bool(own, false) : NONE;
    }
    if (!settings->row)
        return NONE;
    if (pattern && pattern->kind == META_TEXT && *pattern->text)
        return pattern->text[source->number % strnlen(pattern->text, MOST_LAYERS)] == 'L';
    int64_t period = setting_as_int(pattern, NONE);
    if (period >= 0)
        return !period || (source->number + 1) % period != 0;
    int64_t first = setting_int(settings, SETTING_FIRST_WINDOW_LAYER, NONE);
    return first == NONE ? NONE : source->number >= first;
}

static Reach implied_reach(const Source *source) {
    bool slides = size_of(source, SETTING_WINDOW) &&
                  setting_bool(source->settings, SETTING_USES_WINDOW, true);
    bool is_chunked = size_of(source, SETTING_CHUNK);
    if (!slides && !is_chunked)
        return REACH_FULL;
    int local = is_local(source);
    if (local == NONE)
        return REACH_UNKNOWN;
    if (!local)
        return REACH_FULL;
    return is_chunked ? REACH_CHUNKED : REACH_SLIDING;
}

static void find_reach(const Source *source, Reach stated, BlueprintLayer *layer) {
    layer->reach = stated == REACH_UNKNOWN ? implied_reach(source) : stated;
    if (layer->reach != REACH_SLIDING && layer->reach != REACH_CHUNKED)
        return;
    layer->window =
        or_none(size_of(source, layer->reach == REACH_SLIDING ? SETTING_WINDOW : SETTING_CHUNK));
    if (layer->window == NONE)
        layer->reach = REACH_UNKNOWN;
}

bool layers_are_pruned(const Settings *settings) {
    const Meta *heads = setting_find(settings, SETTING_PRUNED_HEADS);
    return heads && heads->count;
}

int64_t layers_stated_kv_heads(const Settings *settings, int layer) {
    bool is_grouped = setting_bool(settings, SETTING_GROUPS_QUERIES, false);
    if (setting_bool(settings, SETTING_MULTI_QUERY, false) && !is_grouped)
        return 1;
    return size_of(&(Source){.settings = settings, .number = layer}, SETTING_KV_HEADS);
}

static int64_t stated_kv_heads(const Source *source, int64_t heads) {
    /* In a family without a row, the count may go by a name that is not known here. */
    return first_of(layers_stated_kv_heads(source->settings, source->number),
                    source->settings->row ? heads : 0);
}

/* The size of a head is what ties the counts to the shapes: pruning leaves it as it was. */
static int64_t find_key_size(const Source *source, int64_t heads) {
    const LayerShapes *shapes = source->shapes;
    if (shapes->key_size)
        return shapes->key_size;
    int64_t stated = size_of(source, SETTING_KEY_SIZE);
    int64_t even = share_of(source->stack->width, heads);
    int64_t queries = shapes->queries;
    if (!size_of(source, SETTING_VALUE_SIZE))
        queries = first_of(shapes->attended, queries);
    if (!queries)
        return first_of(stated, even);
    int64_t by_heads = share_of(queries, heads);
    bool fits_keys = shapes->keys == stated_kv_heads(source, 0) * by_heads;
    if (by_heads && (shapes->heads || (shapes->keys && fits_keys)))
        return by_heads;
    if (share_of(queries, stated))
        return stated;
    bool is_pruned = layers_are_pruned(source->settings);
    return (is_pruned || !by_heads) && share_of(queries, even) ? even : by_heads;
}

static void size_grouped(const Source *source, BlueprintLayer *layer) {
    const LayerShapes *shapes = source->shapes;
    int64_t heads = first_of(shapes->heads, size_of(source, SETTING_HEADS));
    int64_t key_size = find_key_size(source, heads);
    int64_t keys = shapes->keys;
    if (!keys && shapes->fused && shapes->attended)
        keys = share_of(shapes->fused - shapes->attended, 2);
    int64_t kv_heads = keys ? share_of(keys, key_size) : stated_kv_heads(source, heads);
    int64_t value_size = first_of(share_of(shapes->values, kv_heads),
                                  first_of(size_of(source, SETTING_VALUE_SIZE), key_size));
    /* Queries may come with a gate, so the heads are counted where they end. */
    layer->heads = or_none(first_of(share_of(shapes->attended, value_size), heads));
    if (layer->heads < kv_heads && !source->settings->row) { /* the values were misread */
        layer->heads = or_none(heads);
        value_size = 0;
    }
    layer->kv_heads = or_none(kv_heads);
    layer->key_size = or_none(key_size);
    layer->value_size = or_none(value_size);
    layer->cached_keys = or_none(first_of(keys, kv_heads * key_size));
    layer->cached_values = or_none(first_of(shapes->values, first_of(kv_heads * value_size, keys)));
}

static void size_latent(const Source *source, BlueprintLayer *layer) {
    const LayerShapes *shapes = source->shapes;
    int64_t rank = first_of(shapes->kv_rank, size_of(source, SETTING_KV_RANK));
    int64_t rope = size_of(source, SETTING_LATENT_ROPE_SIZE);
    if (rank && shapes->latent >= rank)
        rope = shapes->latent - rank;
    int64_t value_size = size_of(source, SETTING_LATENT_VALUE_SIZE);
    int64_t heads =
        first_of(share_of(shapes->attended, value_size), size_of(source, SETTING_HEADS));
    /* Queries have the rope's part, and the expanded pair has the values. */
    bool agrees = value_size && heads == size_of(source, SETTING_HEADS) &&
                  shapes->attended == heads * value_size;
    if (!agrees && shapes->queries && shapes->attended && shapes->expanded)
        heads =
            first_of(share_of(shapes->queries + shapes->attended - shapes->expanded, rope), heads);
    int64_t plain = size_of(source, SETTING_LATENT_PLAIN_SIZE);
    int64_t key_size = plain ? plain + rope : size_of(source, SETTING_LATENT_KEY_SIZE);
    layer->query_rank = or_none(first_of(shapes->query_rank, size_of(source, SETTING_QUERY_RANK)));
    layer->kv_rank = or_none(rank);
    layer->rope_size = rank ? rope : NONE;
    layer->heads = or_none(heads);
    layer->kv_heads = layer->heads;
    layer->key_size = or_none(first_of(share_of(shapes->queries, heads), key_size));
    layer->value_size = or_none(first_of(share_of(shapes->attended, heads), value_size));
    layer->cached_keys = or_none(first_of(shapes->latent, rank + rope));
    if (layer->cached_keys != NONE)
        layer->cached_keys += size_of(source, SETTING_INDEX_SIZE);
}

static void size_attention(const Source *source, BlueprintLayer *layer) {
    const LayerShapes *shapes = source->shapes;
    bool is_grouped = shapes->keys || shapes->fused;
    if (shapes->latent || (size_of(source, SETTING_KV_RANK) && !is_grouped))
        size_latent(source, layer);
    else
        size_grouped(source, layer);
    int64_t sharing = size_of(source, SETTING_SHARED_LAYERS);
    int64_t first_sharing = source->stack->layer_count - sharing;
    layer->shares_cache = first_sharing > 0 && source->number >= first_sharing;
}

static void size_cross(const Source *source, BlueprintLayer *layer) {
    const LayerShapes *shapes = source->shapes;
    layer->cached_cross = shapes->cross;
    if (!layer->cached_cross && layer->cached_keys > 0 && layer->cached_values > 0)
        layer->cached_cross = layer->cached_keys + layer->cached_values;
    layer->cached_cross = or_none(layer->cached_cross);
}

static void size_delta(const Source *source, BlueprintLayer *layer) {
    int64_t heads = size_of(source, SETTING_LINEAR_VALUE_HEADS);
    int64_t key_size = size_of(source, SETTING_LINEAR_KEY_SIZE);
    int64_t values = first_of(heads * size_of(source, SETTING_LINEAR_VALUE_SIZE),
                              size_of(source, SETTING_STATE_WIDTH));
    int64_t keys = size_of(source, SETTING_LINEAR_KEY_HEADS) * key_size;
    layer->recurrence = RECURRENCE_DELTA;
    layer->conv_channels = keys && values ? capped_add(2 * keys, values) : 0;
    layer->state = capped_mul(first_of(source->shapes->state_width, values), key_size);
}

/* Mamba 2 also convolves B and C, of which each group has its own. */
static void size_mamba(const Source *source, BlueprintLayer *layer) {
    const LayerShapes *shapes = source->shapes;
    int64_t width = first_of(shapes->state_width, size_of(source, SETTING_STATE_WIDTH));
    width = first_of(width, size_of(source, SETTING_STATE_HEADS) *
                                size_of(source, SETTING_STATE_HEAD_SIZE));
    width = first_of(
        width, capped_mul(size_of(source, SETTING_STATE_EXPANSION), MAX(source->stack->width, 0)));
    int64_t groups = size_of(source, SETTING_STATE_GROUPS);
    int64_t state_size = size_of(source, SETTING_STATE_SIZE);
    bool is_first = shapes->conv_channels ? shapes->conv_channels == width : !groups;
    if (is_first)
        state_size = first_of(shapes->state_size, state_size);
    else if (shapes->conv_channels)
        state_size = share_of(shapes->conv_channels - width, 2 * groups);
    layer->recurrence = is_first ? RECURRENCE_MAMBA : RECURRENCE_MAMBA2;
    layer->conv_channels = is_first ? width : capped_add(width, 2 * groups * state_size);
    layer->state = capped_mul(width, state_size);
}

/* GGUF keeps the delta rule's sizes under Mamba's keys, which give the same elements. */
static bool size_recurrence(const Source *source, BlueprintLayer *layer) {
    const Settings *settings = source->settings;
    const LayerShapes *shapes = source->shapes;
    bool is_delta = settings->prefix ? size_of(source, SETTING_ATTENTION_INTERVAL)
                                     : size_of(source, SETTING_LINEAR_KEY_SIZE);
    if (is_delta) {
        size_delta(source, layer);
    } else if (size_of(source, SETTING_STATE_SIZE) || shapes->state_size > 1) {
        size_mamba(source, layer);
    } else if (setting_find(settings, SETTING_SHORT_KERNEL)) {
        layer->recurrence = RECURRENCE_CONV;
        layer->conv_channels = MAX(source->stack->width, 0);
    } else {
        return false;
    }
    layer->conv_kernel = first_of(shapes->conv_kernel, size_of(source, SETTING_CONV_KERNEL));
    bool has_state = layer->state || layer->recurrence == RECURRENCE_CONV;
    return has_state && layer->conv_channels && layer->conv_kernel;
}

static void size_mlp(const Source *source, BlueprintLayer *layer) {
    const LayerShapes *shapes = source->shapes;
    layer->experts = shapes->experts;
    if (shapes->module == NONE && source->number >= size_of(source, SETTING_DENSE_LAYERS))
        layer->experts = size_of(source, SETTING_EXPERTS);
    int64_t width = size_of(source, SETTING_MLP_WIDTH);
    if (layer->experts) {
        int64_t active = size_of(source, SETTING_ACTIVE_EXPERTS);
        layer->active_experts = active <= layer->experts ? or_none(active) : NONE;
        width = first_of(size_of(source, SETTING_EXPERT_WIDTH), width);
    }
    layer->mlp_width = or_none(first_of(shapes->mlp_width, width));
}

static void set_kept(BlueprintLayer *layer, int64_t elements) {
    layer->cached_keys = elements;
    layer->cached_values = elements;
    layer->cached_cross = elements;
    layer->conv_channels = elements;
    layer->conv_kernel = elements;
    layer->state = elements;
}

static bool has_cross(const Source *source) {
    if (source->shapes->module != NONE)
        return source->shapes->has_cross;
    return source->stack->form == FORM_DECODER &&
           (setting_bool(source->settings, SETTING_HAS_CROSS, false) ||
            setting_bool(source->settings, SETTING_IS_PAIR, false));
}

/* False if what it keeps is not known. */
static bool size_mixers(const Source *source, BlueprintLayer *layer) {
    Makeup makeup = find_makeup(source);
    bool only_crosses =
        lists_layer(setting_find(source->settings, SETTING_CROSS_LAYERS), source->number);
    layer->has_cross = only_crosses || has_cross(source);
    layer->reach = REACH_NONE;
    if (makeup.attends || (!makeup.is_known && source->shapes->has_attention) || only_crosses)
        size_attention(source, layer);
    if (layer->has_cross)
        size_cross(source, layer);
    if (makeup.attends && !only_crosses)
        find_reach(source, makeup.reach, layer);
    if (layer->reach == REACH_NONE || layer->shares_cache) {
        layer->cached_keys = 0;
        layer->cached_values = 0;
    }
    if (makeup.recurs && !size_recurrence(source, layer))
        return false;
    return (makeup.is_known || only_crosses) && source->is_understood &&
           layer->reach != REACH_UNKNOWN && layer->cached_keys != NONE &&
           layer->cached_values != NONE && layer->cached_cross != NONE;
}

static void describe_layer(const Source *source, BlueprintLayer *layer) {
    *layer = (BlueprintLayer){.window = NONE,
                              .heads = NONE,
                              .kv_heads = NONE,
                              .key_size = NONE,
                              .value_size = NONE,
                              .query_rank = NONE,
                              .kv_rank = NONE,
                              .rope_size = NONE,
                              .module = source->shapes->module};
    bool is_known = size_mixers(source, layer);
    if (!is_known)
        layer->reach = REACH_UNKNOWN;
    if (source->stack->form == FORM_ENCODER)
        set_kept(layer, 0);
    else if (!is_known || source->stack->form == FORM_UNKNOWN || source->stack->vocabulary == NONE)
        set_kept(layer, NONE);
    size_mlp(source, layer);
}

/* The settings have a recurrence, and neither they nor the tensors say which layers do. */
static bool hides_recurrence(const BlueprintStack *stack, const LayerShapes *shapes) {
    const Settings *settings = stack->settings;
    for (int i = 0; i < stack->layer_count; i++)
        if (shapes[i].has_recurrence)
            return false;
    return !settings->row && setting_find(settings, SETTING_CONV_KERNEL) &&
           !setting_find(settings, SETTING_LAYER_TYPES);
}

void layers_describe(BlueprintStack *stack, const LayerShapes *shapes) {
    Source source = {.stack = stack,
                     .settings = stack->settings,
                     .is_understood = layers_are_understood(stack->settings) &&
                                      !hides_recurrence(stack, shapes)};
    for (int i = 0; i < stack->layer_count; i++) {
        source.shapes = &shapes[i];
        source.number = i;
        describe_layer(&source, &stack->layers[i]);
    }
}

CacheSize blueprint_cache(const BlueprintStack *stack) {
    static const CacheSize unknown = {NONE, NONE, NONE, NONE, NONE, NONE};
    CacheSize size = {0};
    for (int i = 0; i < stack->layer_count; i++) {
        const BlueprintLayer *layer = &stack->layers[i];
        if (layer->cached_keys == NONE)
            return unknown;
        int64_t each = capped_add(layer->cached_keys, layer->cached_values);
        size.per_token = capped_add(size.per_token, each);
        if (layer->reach == REACH_FULL)
            size.past_window = capped_add(size.past_window, each);
        else if (each)
            size.window = MAX(size.window, layer->window);
        size.per_source_token = capped_add(size.per_source_token, layer->cached_cross);
        size.conv = capped_add(size.conv, capped_mul(layer->conv_channels, layer->conv_kernel));
        size.state = capped_add(size.state, layer->state);
    }
    return stack->layer_count ? size : unknown;
}
