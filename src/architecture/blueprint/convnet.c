#include "architecture/blueprint/convnet.h"

#include "architecture/exported.h"
#include "architecture/names/leaves.h"
#include "architecture/words.h"
#include "base/limits.h"

enum {
    LONGEST_SIDE = 128,
    PICTURE_CHANNELS = 3,
    MOST_INPUT_CHANNELS = 4,
};

/* Past "weight" come the directions of a weight norm, and the weight under a spectral norm. */
static bool is_layers_weight(const Tensor *tensor) {
    int rank = tensor_form(tensor)->rank;
    if (rank < 2 || rank > 2 + MOST_SIDES || tensor->kind == KIND_ARRAY || tensor->piece_of != NONE)
        return false;
    return words_listed("weight weight_v original1 weight_orig original pointwise_kernel",
                        tensor->label) ||
           leaf_is_kernel(tensor);
}

static ConvLayer layer_at(const Model *model, int at) {
    const Tensor *tensor = model_tensor(model, model->order[at]);
    const Module *module = model_module(model, tensor->module);
    const int64_t *shape = tensor_form(tensor)->shape;
    int dimensions = tensor_form(tensor)->rank - 2;
    bool is_last = leaf_is_kernel(tensor) || text_ends(tensor->label, "kernel");
    Text scratch = {0};
    const char *path = tensor_peek_name(tensor, &scratch);
    ConvLayer layer = {.module = tensor->module,
                       .at = at,
                       .dimensions = dimensions,
                       .inputs = shape[is_last ? dimensions : 1],
                       .outputs = shape[is_last ? dimensions + 1 : 0],
                       .signs = signs_of(path),
                       .excites = words_has(path, "se excite excitation")};
    memcpy(layer.sides, shape + (is_last ? 0 : 2), dimensions * sizeof *shape);
    bool is_named_conv = words_contain_any_case(path, "conv");
    if (module->type && !module->type_guessed)
        is_named_conv = words_contain(module->type, "Conv");
    if (is_last && dimensions == 1 && !is_named_conv) /* Flax's attention has an axis of heads */
        layer.dimensions = 0;
    /* Keras has [height, width, channels, multiplier]. */
    layer.is_depthwise = is_last && dimensions &&
                         (text_starts(tensor->label, "depthwise") ||
                          (module->type && words_contain(module->type, "Depthwise")) ||
                          (layer.outputs == 1 && (layer.signs & SIGN(DEPTHWISE))));
    if (layer.is_depthwise) {
        layer.outputs = capped_mul(layer.inputs, layer.outputs);
        layer.inputs = 1;
    }
    text_free(&scratch);
    return layer;
}

/* No shape tells a LayerNorm from a GroupNorm, and Flax may keep the statistics in another file. */
static void note_norm(Convnet *net, const Model *model, const Tensor *tensor) {
    const Module *module = model_module(model, tensor->module);
    if (words_listed("running_var moving_variance", tensor->label))
        net->has_batch_norm = true;
    else if (text_equal(tensor->label, "var") && (signs_of(module->label) & SIGN(NORM)))
        net->has_batch_norm = net->has_statistics_apart = true;
    else if (module->type && words_contain(module->type, "Norm") && leaf_is_weight(model, tensor))
        net->has_other_norm |=
            !words_contain(module->type, "Batch") && !(signs_of(module->label) & SIGN(BATCH));
}

/* False if there are too many, or if they are an adapter's. */
static bool gather(Convnet *net, const Model *model, const Module *root) {
    for (int at = root->first; at < root->end; at++) {
        const Tensor *tensor = model_tensor(model, model->order[at]);
        if (!is_layers_weight(tensor)) {
            note_norm(net, model, tensor);
            continue;
        }
        if (net->layers.count == LIMIT_CONVNET_LAYERS || !tensor_form(tensor)->count)
            return false;
        if (tensor->module != ROOT_MODULE &&
            words_has(model_module(model, tensor->module)->label, "lora"))
            return false;
        vec_push(&net->layers, layer_at(model, at));
    }
    return true;
}

/* With the axes in another order, as MLX and TFLite have them, few kernels look like this. */
static bool looks_like_kernel(const ConvLayer *layer) {
    int64_t side = layer->sides[layer->dimensions - 1];
    if (layer->dimensions == 1)
        return side <= LONGEST_SIDE && (side < layer->outputs || layer->outputs == 1);
    return side <= LONGEST_SIDE && side == layer->sides[layer->dimensions - 2];
}

/* Keeps the convolutions of the most common kind. False if they do not make a network. */
static bool choose_dimensions(Convnet *net) {
    int counts[MOST_SIDES + 1] = {0};
    for (const ConvLayer *layer = net->layers.items; layer < vec_end(&net->layers); layer++)
        counts[layer->dimensions]++;
    net->dimensions = 1;
    for (int i = 2; i <= MOST_SIDES; i++)
        if (counts[i] >= counts[net->dimensions])
            net->dimensions = i;
    net->convolutions = counts[net->dimensions];
    int kept = 0;
    int likely = 0;
    for (int i = 0; i < net->layers.count; i++) {
        ConvLayer layer = net->layers.items[i];
        if (layer.dimensions == net->dimensions && looks_like_kernel(&layer))
            likely++;
        if (!layer.dimensions || layer.dimensions == net->dimensions)
            net->layers.items[kept++] = layer;
    }
    net->layers.count = kept;
    return likely >= 2 && likely > net->convolutions / 2 && 4 * net->convolutions >= kept;
}

/* The first layer, if it has as many inputs as a picture, a waveform or a spectrogram has. */
static const ConvLayer *find_stem(const Convnet *net) {
    const ConvLayer *first = net->layers.items;
    while (!first->dimensions && (first->signs & SIGN(TIME)))
        first++;
    bool reads_bands = first->dimensions == 1 && first->inputs == 80;
    bool may_be_depthwise = first->is_depthwise || (first->signs & SIGN(DEPTHWISE));
    if (!first->dimensions || may_be_depthwise || (first->signs & SIGN(DECODER)))
        return NULL;
    if (first->inputs > MOST_INPUT_CHANNELS && !reads_bands)
        return NULL;
    const ConvLayer *next = first + 1; /* RepVGG trains a 1×1 branch beside the kernel */
    bool is_branch = next->inputs == first->inputs && next->outputs == first->outputs;
    return is_branch && convnet_is_pointwise(first) ? next : first;
}

/* For a guessed order that puts something else first. */
static const ConvLayer *find_named_stem(const Convnet *net) {
    for (const ConvLayer *layer = net->layers.items; layer < vec_end(&net->layers); layer++)
        if (layer->dimensions && layer->inputs == PICTURE_CHANNELS && (layer->signs & SIGN(STEM)))
            return layer;
    return NULL;
}

/* One input is what a depthwise convolution has, but so has any that reads a grey picture. */
static bool is_depthwise(const Convnet *net, const ConvLayer *layer) {
    if (layer->inputs != 1 || layer->outputs == 1 || !layer->dimensions || layer == net->stem)
        return false;
    if ((net->stem && net->stem->inputs > 1) || (layer->signs & SIGN(DEPTHWISE)))
        return !layer->excites;
    for (const ConvLayer *other = net->layers.items; other < vec_end(&net->layers); other++)
        if (other != layer && other->outputs == layer->outputs && convnet_is_pointwise(other))
            return true;
    return false;
}

/* torchvision gives it no name: it is an fc1 that narrows, and an fc2 that widens again. */
static bool begins_excitation(const Model *model, const ConvLayer *layer) {
    const ConvLayer *next = layer + 1;
    return convnet_is_pointwise(layer) && layer->outputs < layer->inputs &&
           next->inputs == layer->outputs && next->outputs == layer->inputs &&
           text_equal(model_module(model, layer->module)->label, "fc1");
}

static bool is_read_later(const Convnet *net, const ConvLayer *layer) {
    for (const ConvLayer *other = layer + 1; other < vec_end(&net->layers); other++)
        if (other->inputs == layer->outputs)
            return true;
    return false;
}

/* The last layer, if it is named as a head and is not one of several, as a detector has. */
static const ConvLayer *find_head(const Convnet *net, const Model *model) {
    const ConvLayer *last = vec_last(&net->layers);
    if (last == net->stem)
        last--;
    bool is_dense = !last->dimensions || text_equal(model_module(model, last->module)->label, "fc");
    bool is_named = (last->signs & SIGN(HEAD)) || (is_dense && (last->signs & SIGN(DENSE)));
    int after_blocks = net->stages.count ? vec_last(&net->stages)->end : 0;
    bool is_in_block = last < net->layers.items + after_blocks;
    Signs others = SIGN(MLP) | SIGN(ATTENTION) | SIGN(BEFORE) | SIGN(CONVOLUTION);
    if (!is_named || is_in_block || last->excites || (last->signs & others) ||
        (last->dimensions && !convnet_is_pointwise(last)))
        return NULL;
    for (const ConvLayer *other = net->layers.items + after_blocks; other < last; other++) {
        bool is_like = other + 1 == last && other->dimensions == last->dimensions &&
                       other->inputs == last->inputs;
        if ((is_like || (other->signs & (SIGN(HEAD) | SIGN(DENSE)))) &&
            other->outputs != last->outputs && !is_read_later(net, other))
            return NULL;
    }
    return last;
}

/* An exporter turns a matrix as its op wants it. */
static void turn_head(Convnet *net, const Model *model, const Graph *graph) {
    ConvLayer *head = &net->layers.items[net->head - net->layers.items];
    Axes axes = exported_axes_of(model, graph, model_tensor(model, model->order[head->at]));
    const int64_t *shape = tensor_form(model_tensor(model, model->order[head->at]))->shape;
    head->inputs = shape[axes == AXES_IN_OUT ? 0 : 1];
    head->outputs = shape[axes == AXES_IN_OUT ? 1 : 0];
    if (axes == AXES_UNKNOWN)
        net->head = NULL;
}

/* An exporter lists the weights in any order, but its first convolution is the stem. */
static const ConvLayer *find_exported_stem(const Convnet *net, const Model *model,
                                           const Graph *graph) {
    const Op *op = graph->ops.items;
    while (op < vec_end(&graph->ops) && !text_equal(op->type, "Conv"))
        op++;
    if (op == vec_end(&graph->ops) || op->inputs.count < 2 || op->inputs.items[1] == NONE)
        return NULL;
    int weight = graph->values.items[op->inputs.items[1]].tensor;
    for (const ConvLayer *layer = net->layers.items; layer < vec_end(&net->layers); layer++)
        if (model->order[layer->at] == weight && layer->inputs == PICTURE_CHANNELS)
            return layer;
    return NULL;
}

/* An exporter stores equal kernels once, and a quantizer may give them names of its own. */
static bool agrees_with(const Convnet *net, const Graph *graph) {
    int count = 0;
    for (int i = 0; i < graph->ops.count; i++)
        if (words_listed("Conv ConvTranspose ConvInteger QLinearConv FusedConv",
                         graph->ops.items[i].type))
            count++;
    for (int i = 0; i < net->layers.count; i++)
        if (net->layers.items[i].dimensions)
            count--;
    return count == 0;
}

Convnet *convnet_new(const Model *model, const ModelPart *part, int root) {
    const Module *module = model_module(model, root);
    if (module->totals->undecoded || module->totals->unshaped)
        return NULL;
    Convnet *net = mem_new(Convnet);
    const Graph *exported = text_equal(part->format, "ONNX") ? part->graph : NULL;
    if (!gather(net, model, module) || (exported && !agrees_with(net, exported)) ||
        !choose_dimensions(net)) {
        convnet_free(net);
        return NULL;
    }
    net->stem = find_stem(net);
    if (!net->stem)
        net->stem = find_named_stem(net);
    if (!net->stem && exported)
        net->stem = find_exported_stem(net, model, exported);
    for (ConvLayer *layer = net->layers.items; layer < vec_end(&net->layers); layer++) {
        if (layer < vec_last(&net->layers) && begins_excitation(model, layer))
            layer[0].excites = layer[1].excites = true;
        layer->is_depthwise |= is_depthwise(net, layer);
        if (layer->dimensions)
            net->most_channels = MAX(net->most_channels, layer->outputs);
        net->has_attention |= (layer->signs & SIGN(QUERY)) != 0;
    }
    if (net->has_statistics_apart)
        net->has_other_norm = false;
    convnet_find_stages(net, model, root);
    net->head = find_head(net, model);
    if (net->head && !net->head->dimensions && exported)
        turn_head(net, model, exported);
    return net;
}

void convnet_free(Convnet *net) {
    if (!net)
        return;
    vec_free(&net->layers);
    vec_free(&net->stages);
    free(net);
}
