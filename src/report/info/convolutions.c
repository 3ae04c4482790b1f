#include "report/info/convolutions.h"

#include "base/number.h"
#include "report/describe.h"

enum { LABEL_COLUMNS = 12, KERNELS_SHOWN = 6, MOST_STAGES_SHOWN = 16, WIDEST_PATH = 32 };

/* One layer of each kind that there is among some. */
typedef struct {
    VEC(const ConvLayer *) kernels;
    bool excites, attends;
} Makeup;

static int by_size(const void *left, const void *right) {
    const ConvLayer *a = *(const ConvLayer *const *)left;
    const ConvLayer *b = *(const ConvLayer *const *)right;
    for (int i = 0; i < MOST_SIDES; i++)
        if (a->sides[i] != b->sides[i])
            return COMPARE(a->sides[i], b->sides[i]);
    int order = COMPARE(a->is_depthwise, b->is_depthwise);
    return order ? order : COMPARE(a->is_grouped, b->is_grouped);
}

static Makeup makeup_of(const Convnet *net, int first, int end) {
    Makeup makeup = {0};
    for (int i = first; i < end; i++) {
        const ConvLayer *layer = &net->layers.items[i];
        makeup.excites |= layer->excites;
        makeup.attends |= (layer->signs & SIGN(QUERY)) != 0;
        bool is_new = layer->dimensions && !layer->excites;
        for (int j = 0; is_new && j < makeup.kernels.count; j++)
            is_new = by_size(&layer, &makeup.kernels.items[j]) != 0;
        if (is_new)
            vec_push(&makeup.kernels, layer);
    }
    if (makeup.kernels.items)
        qsort(makeup.kernels.items, makeup.kernels.count, sizeof(const ConvLayer *), by_size);
    return makeup;
}

static const char *grouping_of(const ConvLayer *layer) {
    if (layer->is_depthwise)
        return "depthwise";
    return layer->is_grouped ? "grouped" : NULL;
}

static void add_kernel(Text *text, const ConvLayer *layer) {
    for (int i = 0; i < layer->dimensions; i++)
        text_addf(text, "%s%lld", i ? "×" : "", (long long)layer->sides[i]);
    if (grouping_of(layer))
        text_addf(text, " %s", grouping_of(layer));
}

static void describe_makeup(Line *line, const Convnet *net, int first, int end,
                            bool with_attention) {
    Makeup makeup = makeup_of(net, first, end);
    Text text = {0};
    for (int i = 0; i < MIN(makeup.kernels.count, KERNELS_SHOWN); i++) {
        text_add(&text, i ? ", " : "");
        add_kernel(&text, makeup.kernels.items[i]);
    }
    if (text.length)
        line_add_fact(line, STYLE_PLAIN, "%s%s%s",
                      line->width && net->dimensions == 1 ? "kernels " : "", text.data,
                      makeup.kernels.count > KERNELS_SHOWN ? ", …" : "");
    if (makeup.excites)
        line_add_fact(line, STYLE_PLAIN, "squeeze-excite");
    if (makeup.attends && with_attention)
        line_add_fact(line, STYLE_PLAIN, "attention");
    vec_free(&makeup.kernels);
    text_free(&text);
}

static void add_field(Page *page, const char *label, Line *value) {
    if (value->width)
        line_add_line(page_add_field(page, label, LABEL_COLUMNS), value);
    line_free(value);
    *value = (Line){0};
}

static void add_end(Page *page, const char *label, const Model *model, const ConvLayer *layer) {
    if (!layer)
        return;
    Line line = {0};
    Text kernel = {0};
    add_kernel(&kernel, layer);
    line_addf(&line, STYLE_PLAIN, "%s → %s", number_grouped(layer->inputs).text,
              number_grouped(layer->outputs).text);
    if (kernel.length)
        line_add_fact(&line, STYLE_PLAIN, "%s%s", layer->dimensions == 1 ? "kernel " : "",
                      kernel.data);
    line_space(&line, 2);
    describe_module_path(&line, STYLE_DIM, model, layer->module, INT32_MAX);
    add_field(page, label, &line);
    text_free(&kernel);
}

/* The module that stages are named from: the root, unless their paths are long. */
static int find_base(const Model *model, const Convnet *net) {
    if (!net->stages.count)
        return ROOT_MODULE;
    int first = net->stages.items[0].module;
    Text path = {0};
    model_add_path(&path, model, ROOT_MODULE, first);
    int base = path.length + 2 > LABEL_COLUMNS ? model_module(model, first)->parent : ROOT_MODULE;
    text_free(&path);
    while (!model_contains(model, base, vec_last(&net->stages)->module))
        base = model_module(model, base)->parent;
    return base;
}

static void add_stages(Page *page, const Model *model, const Convnet *net, int base) {
    int shown = MIN(net->stages.count, MOST_STAGES_SHOWN);
    Line paths[MOST_STAGES_SHOWN] = {0};
    int columns = LABEL_COLUMNS;
    for (int i = 0; i < shown; i++) {
        Text path = {0};
        model_add_path(&path, model, base, net->stages.items[i].module);
        line_add_tail(&paths[i], STYLE_DIM, path.length ? path.data : "blocks", WIDEST_PATH);
        text_free(&path);
        columns = MAX(columns, paths[i].width + 2);
    }
    for (int i = 0; i < shown; i++) {
        const ConvStage *stage = &net->stages.items[i];
        Line *line = page_add_link(page, TARGET(MODULE, stage->module));
        line_add_line(line, &paths[i]);
        line_free(&paths[i]);
        line_pad(line, columns);
        line_add(line, STYLE_PLAIN, number_counted(stage->blocks, "block").text);
        if (stage->width != NONE)
            line_add_fact(line, STYLE_PLAIN, "width %s", number_grouped(stage->first_width).text);
        if (stage->width != stage->first_width)
            line_addf(line, STYLE_PLAIN, " to %s", number_grouped(stage->width).text);
        describe_makeup(line, net, stage->first, stage->end, true);
    }
    if (shown < net->stages.count)
        line_addf(page_add(page), STYLE_DIM, "and %d more", net->stages.count - shown);
}

void convolutions_add_section(Page *page, const Blueprint *blueprint) {
    const Convnet *net = blueprint->convnet;
    const Model *model = blueprint->layout->model;
    if (!net)
        return;
    Line *title = page_begin_section(page, "Convolutions", true);
    int base = find_base(model, net);
    if (base != ROOT_MODULE) {
        line_space(title, 2);
        describe_module_path(title, STYLE_DIM, model, base, INT32_MAX);
    }
    add_end(page, "stem", model, net->stem);
    add_stages(page, model, net, base);
    Line line = {0};
    bool is_alone = !blueprint->main; /* or else attention and other norms are the transformer's */
    if (!net->is_one_series) {
        describe_makeup(&line, net, 0, net->layers.count, is_alone);
        add_field(page, "kernels", &line);
    }
    if (net->has_batch_norm)
        line_add_fact(&line, STYLE_PLAIN, "BatchNorm");
    if (net->has_other_norm && is_alone)
        line_add_fact(&line, STYLE_PLAIN, "%swithout running statistics",
                      line.width ? "some " : "");
    add_field(page, "norms", &line);
    add_end(page, "head", model, net->head);
    outline_end(&page->outline);
}

static cJSON *sides_to_json(const ConvLayer *layer) {
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < layer->dimensions; i++)
        cJSON_AddItemToArray(list, json_new_int(layer->sides[i]));
    return list;
}

static cJSON *end_to_json(const Model *model, const ConvLayer *layer) {
    if (!layer)
        return cJSON_CreateNull();
    cJSON *json = cJSON_CreateObject();
    json_add(json, "path", module_path_to_json(model, layer->module));
    json_add(json, "size", sides_to_json(layer));
    json_add_int(json, "inputs", layer->inputs);
    json_add_int(json, "outputs", layer->outputs);
    return json;
}

static void add_makeup(cJSON *json, const Convnet *net, int first, int end) {
    Makeup makeup = makeup_of(net, first, end);
    cJSON *list = cJSON_AddArrayToObject(json, "kernels");
    for (int i = 0; i < makeup.kernels.count; i++) {
        cJSON *kernel = cJSON_CreateObject();
        json_add(kernel, "size", sides_to_json(makeup.kernels.items[i]));
        json_add_text(kernel, "grouping", grouping_of(makeup.kernels.items[i]));
        cJSON_AddItemToArray(list, kernel);
    }
    cJSON_AddBoolToObject(json, "squeeze_excite", makeup.excites);
    cJSON_AddBoolToObject(json, "attention", makeup.attends);
    vec_free(&makeup.kernels);
}

cJSON *convolutions_to_json(const Blueprint *blueprint) {
    const Convnet *net = blueprint->convnet;
    const Model *model = blueprint->layout->model;
    if (!net)
        return cJSON_CreateNull();
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "dimensions", net->dimensions);
    json_add_int(json, "count", net->convolutions);
    json_add_int(json, "most_channels", net->most_channels);
    json_add(json, "stem", end_to_json(model, net->stem));
    cJSON *list = cJSON_AddArrayToObject(json, "stages");
    for (const ConvStage *stage = net->stages.items; stage < vec_end(&net->stages); stage++) {
        cJSON *own = cJSON_CreateObject();
        json_add(own, "path", module_path_to_json(model, stage->module));
        json_add_int(own, "blocks", stage->blocks);
        json_add(own, "first_width", int_or_null(stage->first_width));
        json_add(own, "width", int_or_null(stage->width));
        add_makeup(own, net, stage->first, stage->end);
        cJSON_AddItemToArray(list, own);
    }
    add_makeup(json, net, 0, net->layers.count);
    cJSON_AddBoolToObject(json, "batch_norm", net->has_batch_norm);
    cJSON_AddBoolToObject(json, "other_norm", net->has_other_norm);
    json_add(json, "head", end_to_json(model, net->head));
    return json;
}
