/* Finds the lists of blocks by their numbers, and the blocks' widths by a balance that needs no
 * order: a block's input is read more often than it is written, and its output less often. */
#include "architecture/blueprint/convnet.h"
#include "architecture/words.h"

/* Of Convnet.layers. */
typedef struct {
    int first, end;
} Span;

typedef struct {
    Convnet *net;
    const Model *model;
    VEC(Span) blocks; /* of the stages that are being added */
    int series;
} Search;

static int first_from(const Convnet *net, int at) {
    int low = 0;
    for (int high = net->layers.count; low < high;) {
        int middle = (low + high) / 2;
        if (net->layers.items[middle].at < at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Span span_of(const Search *search, int index) {
    const Module *module = model_module(search->model, index);
    return (Span){first_from(search->net, module->first), first_from(search->net, module->end)};
}

static int layers_in(const Search *search, int index) {
    Span span = span_of(search, index);
    return span.end - span.first;
}

static int convolutions_in(const Search *search, int index) {
    Span span = span_of(search, index);
    int count = 0;
    for (int i = span.first; i < span.end; i++)
        if (search->net->layers.items[i].dimensions)
            count++;
    return count;
}

/* With other modules inside. Branches are numbered too, but stand side by side. */
static bool is_numbered(const Search *search, int index) {
    const Module *module = model_module(search->model, index);
    size_t stem;
    return module->child_count && layers_in(search, index) &&
           label_number(module->label, &stem) != NONE &&
           !words_has(module->label, "branch transition");
}

/* Named as a block is: "3", "b3", "denselayer3" or "ResNetBlock_3", but not "conv3". */
static bool is_member(const Search *search, int index) {
    const char *label = model_module(search->model, index)->label;
    return is_numbered(search, index) &&
           (text_is_digit(*label) || words_contain_any_case(label, "block") ||
            words_contain_any_case(label, "layer") || words_has(label, "b unit bottleneck"));
}

/* 0 unless most members have several layers, as blocks do. */
static int count_blocks(const Search *search, int list) {
    const Module *module = model_module(search->model, list);
    int members = 0;
    int blocks = 0;
    for (int i = 0; i < module->child_count; i++) {
        if (!is_member(search, module->children[i]))
            continue;
        members++;
        if (layers_in(search, module->children[i]) > 1)
            blocks++;
    }
    return 2 * blocks > members ? blocks : 0;
}

static bool has_members(const Search *search, int list) {
    const Module *module = model_module(search->model, list);
    for (int i = 0; i < module->child_count; i++)
        if (is_member(search, module->children[i]))
            return true;
    return false;
}

/* The stage itself, or else the first module in it that is named as a list of blocks; or NONE. */
static int list_in(const Search *search, int stage) {
    const Module *module = model_module(search->model, stage);
    if (!is_numbered(search, stage))
        return NONE;
    for (int i = 0; i < module->child_count; i++) {
        int child = module->children[i];
        const char *label = model_module(search->model, child)->label;
        if (words_listed("blocks layers resnets", label) && has_members(search, child))
            return child;
    }
    return has_members(search, stage) ? stage : NONE;
}

static bool lists_stages(const Search *search, const Module *module) {
    int members = 0;
    int lists = 0;
    int stages = 0;
    for (int i = 0; i < module->child_count; i++) {
        int list = list_in(search, module->children[i]);
        if (layers_in(search, module->children[i]) > 1 && is_numbered(search, module->children[i]))
            members++;
        if (list != NONE)
            lists++;
        if (list != NONE && count_blocks(search, list))
            stages++;
    }
    return stages > 1 && 2 * lists > members;
}

/* Among real blocks, a lone convolution is a stem or a step down. */
static void add_stage(Search *search, int list) {
    int fewest_layers = count_blocks(search, list) ? 2 : 1;
    const Module *module = model_module(search->model, list);
    ConvStage stage = {.module = list, .first_width = NONE, .width = NONE};
    for (int i = 0; i < module->child_count; i++) {
        int child = module->children[i];
        if (!is_member(search, child) || layers_in(search, child) < fewest_layers)
            continue;
        Span span = span_of(search, child);
        if (!stage.blocks++)
            stage.first = span.first;
        stage.end = span.end;
        vec_push(&search->blocks, span);
    }
    vec_push(&search->net->stages, stage);
}

static bool is_on_path(const ConvLayer *layer) {
    return layer->dimensions && !layer->excites;
}

/* It reads what a pointwise layer wrote, and nothing else has as few channels as its groups. */
static bool is_grouped(const Convnet *net, Span span, const ConvLayer *layer, int64_t incoming) {
    if (!is_on_path(layer) || layer->is_depthwise || convnet_is_pointwise(layer) ||
        layer->inputs == incoming || layer->outputs % layer->inputs)
        return false;
    bool is_fed = false;
    for (int i = span.first; i < span.end; i++) {
        const ConvLayer *other = &net->layers.items[i];
        bool is_pointwise = convnet_is_pointwise(other);
        if (!is_on_path(other))
            continue;
        if (other->outputs == layer->inputs || (is_pointwise && other->inputs == layer->inputs))
            return false;
        is_fed |= is_pointwise && other->outputs == layer->outputs;
    }
    return is_fed;
}

static int64_t channels_read(const ConvLayer *layer) {
    return layer->is_depthwise || layer->is_grouped ? layer->outputs : layer->inputs;
}

static int count_readers(const Convnet *net, Span span, int64_t channels) {
    int count = 0;
    for (int i = span.first; i < span.end; i++)
        if (!net->layers.items[i].excites && channels_read(&net->layers.items[i]) == channels)
            count++;
    return count;
}

static int balance_of(const Convnet *net, Span span, int64_t channels) {
    int balance = 0;
    for (int i = span.first; i < span.end; i++) {
        const ConvLayer *layer = &net->layers.items[i];
        if (is_on_path(layer) && layer->outputs == channels)
            balance++;
        if (is_on_path(layer) && channels_read(layer) == channels)
            balance--;
    }
    return balance;
}

/* Both are NONE if the block keeps its width. False if it has several inputs or outputs. */
static bool find_ends(const Convnet *net, Span span, int64_t *input, int64_t *output) {
    *input = *output = NONE;
    for (int i = span.first; i < span.end; i++) {
        int64_t own[] = {channels_read(&net->layers.items[i]), net->layers.items[i].outputs};
        for (int j = 0; j < COUNT_OF(own); j++) {
            int balance = balance_of(net, span, own[j]);
            int64_t *end = balance < 0 ? input : output;
            if (balance && *end != NONE && *end != own[j])
                return false;
            if (balance)
                *end = own[j];
        }
    }
    return true;
}

/* What stands between two blocks counts with the second. True if each block reads what the one
 * before it puts out, which is not so where branches are concatenated. */
static bool chain_widths(Search *search, int64_t *widths) {
    Convnet *net = search->net;
    int64_t width = NONE;
    Span span = {0, search->blocks.items[0].first};
    for (int b = 0; b < search->blocks.count; b++) {
        span = (Span){span.end, search->blocks.items[b].end};
        for (int i = search->blocks.items[b].first; i < span.end; i++)
            net->layers.items[i].is_grouped = is_grouped(net, span, &net->layers.items[i], width);
        int64_t input, output;
        if (!find_ends(net, span, &input, &output))
            return false;
        if (width != NONE &&
            (!count_readers(net, span, width) || (input != NONE && input != width)))
            return false;
        for (int earlier = 0; width == NONE && input != NONE && earlier < b; earlier++) {
            if (!count_readers(net, search->blocks.items[earlier], input))
                return false;
            widths[earlier] = input;
        }
        width = output == NONE ? width : output;
        widths[b] = width;
    }
    Span before = {0, search->blocks.items[0].first}; /* a guessed order may put the end there */
    Span after = {span.end, net->layers.count};
    return width != NONE && (after.first == after.end || count_readers(net, after, width) ||
                             count_readers(net, before, width));
}

static void measure_stages(Search *search, int first_stage) {
    Convnet *net = search->net;
    int64_t *widths = mem_array(int64_t, search->blocks.count);
    bool is_chain = chain_widths(search, widths);
    for (int i = first_stage, block = 0; is_chain && i < net->stages.count; i++) {
        ConvStage *stage = &net->stages.items[i];
        stage->first_width = widths[block];
        block += stage->blocks;
        stage->width = widths[block - 1];
    }
    for (int i = search->blocks.items[0].first; !is_chain && i < vec_last(&search->blocks)->end;
         i++)
        net->layers.items[i].is_grouped = false;
    free(widths);
    search->blocks.count = 0;
    search->series++;
}

/* Lists that hold a small part of the network are passed over. */
static void search_in(Search *search, int index) {
    const Module *module = model_module(search->model, index);
    int first_stage = search->net->stages.count;
    if (8 * convolutions_in(search, index) < search->net->convolutions)
        return;
    bool has_stages = lists_stages(search, module);
    bool is_named_stages = text_equal(module->label, "stages");
    if (!has_stages && !is_named_stages && count_blocks(search, index) > 1)
        add_stage(search, index);
    for (int i = 0; has_stages && i < module->child_count; i++)
        if (list_in(search, module->children[i]) != NONE)
            add_stage(search, list_in(search, module->children[i]));
    if (search->blocks.count) {
        measure_stages(search, first_stage);
        return;
    }
    for (int i = 0; i < module->child_count; i++)
        search_in(search, module->children[i]);
}

void convnet_find_stages(Convnet *net, const Model *model, int root) {
    Search search = {.net = net, .model = model};
    search_in(&search, root);
    int inside = 0;
    for (int i = 0; i < net->stages.count; i++)
        inside += net->stages.items[i].end - net->stages.items[i].first;
    net->is_one_series = search.series == 1 && 3 * inside > 2 * net->layers.count;
    vec_free(&search.blocks);
}
