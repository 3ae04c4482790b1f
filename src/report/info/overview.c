#include "report/info/overview.h"

#include "base/number.h"
#include "model/graph.h"
#include "report/describe.h"
#include "report/info/adapter.h"
#include "report/info/architecture.h"
#include "report/info/convolutions.h"
#include "report/info/layers.h"

enum { LABEL_COLUMNS = 12 };

typedef struct {
    const char *name;
    Totals totals;
} TypeShare;

typedef VEC(TypeShare) TypeShares;

static int by_most_bytes(const void *left, const void *right) {
    const TypeShare *a = left;
    const TypeShare *b = right;
    if (a->totals.bytes != b->totals.bytes)
        return COMPARE(b->totals.bytes, a->totals.bytes);
    return strcmp(a->name, b->name);
}

static void share_by_type(const Model *model, TypeShares *shares) {
    Map places = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        if (tensor->piece_of != NONE)
            continue;
        int *place = map_at(&places, dtype_name(tensor_form(tensor)->dtype));
        if (*place == NONE || !shares->items) {
            *place = shares->count;
            vec_push(shares, {.name = dtype_name(tensor_form(tensor)->dtype)});
        }
        totals_add_tensor(&shares->items[*place].totals, tensor);
    }
    map_free(&places);
    if (shares->items)
        qsort(shares->items, shares->count, sizeof *shares->items, by_most_bytes);
}

static double bits_per_weight(const Totals *totals) {
    return 8 * (double)totals->bytes / (double)MAX(totals->elements, 1);
}

static void add_count(Page *page, const char *label, int64_t count, const char *of) {
    if (count)
        line_addf(page_add_field(page, label, LABEL_COLUMNS), STYLE_PLAIN, "%s%s",
                  number_grouped(count).text, of);
}

static void add_model(Page *page, const Model *model) {
    const Module *root = model_module(model, ROOT_MODULE);
    const Totals *totals = root->totals;
    const char *bound = totals->unshaped ? "at least " : "";
    page_begin_section(page, "Model", true);
    line_add(page_add_field(page, "source", LABEL_COLUMNS), STYLE_PLAIN, model->source);
    line_add(page_add_field(page, "format", LABEL_COLUMNS), STYLE_PLAIN, model->format);
    if (root->type)
        describe_type(page_add_field(page, "type", LABEL_COLUMNS), root);
    line_add(page_add_field(page, "tensors", LABEL_COLUMNS), STYLE_PLAIN,
             number_grouped(totals->tensors).text);
    Line *params = page_add_field(page, "params", LABEL_COLUMNS);
    line_addf(params, STYLE_PLAIN, "%s%s%s", bound, number_grouped(totals->elements).text,
              totals->undecoded ? "*" : "");
    describe_doubts(params, &model->doubts, NULL, " · ");
    add_count(page, "", totals->trainable, " trainable");
    if (totals->by_kind[KIND_PARAMETER] != totals->elements)
        add_count(page, "", totals->by_kind[KIND_PARAMETER], " in parameters");
    add_count(page, "", totals->by_kind[KIND_BUFFER], " in buffers");
    add_count(page, "", totals->by_kind[KIND_ARRAY], " in other arrays");
    add_count(page, "", totals->tied, " more are tied, and not counted again");
    Line *line = page_add_field(page, "bytes", LABEL_COLUMNS);
    line_addf(line, STYLE_PLAIN, "%s%s", bound, number_grouped(totals->bytes).text);
    line_add_fact(line, STYLE_PLAIN, "%s", number_bytes(totals->bytes).text);
    if (totals->elements)
        line_add_fact(line, STYLE_PLAIN, "%.2f bits per %s", bits_per_weight(totals),
                      totals->undecoded ? "stored element" : "weight");
    add_count(page, "ops", model->graph ? model->graph->ops.count : 0, "");
    outline_end(&page->outline);
}

static void add_messages(Page *page, const char *title, const Messages *messages, Style style,
                         int width) {
    if (!messages->count)
        return;
    page_begin_section(page, title, true);
    for (int i = 0; i < messages->count; i++)
        page_add_wrapped(page, style, messages->items[i], width);
    outline_end(&page->outline);
}

static void add_types(Page *page, const Model *model) {
    TypeShares shares = {0};
    share_by_type(model, &shares);
    if (shares.count)
        page_begin_section(page, "Dtypes", true);
    for (int i = 0; i < shares.count; i++) {
        const Totals *totals = &shares.items[i].totals;
        Line *line = page_add(page);
        line_add(line, STYLE_DTYPE, shares.items[i].name);
        line_add_right(line, STYLE_PLAIN, number_grouped(totals->tensors).text, 17);
        line_add(line, STYLE_DIM, totals->tensors == 1 ? " tensor " : " tensors");
        Text count = {0};
        doubted_count(&count, number_scaled((double)totals->elements).text, totals);
        line_add_right(line, STYLE_PLAIN, count.data, 33);
        text_free(&count);
        line_add(line, STYLE_DIM, totals->elements == 1 ? " param " : " params");
        line_addf(line, STYLE_PLAIN, " %6.2f", bits_per_weight(totals));
        line_add(line, STYLE_DIM, " bits");
        line_add_right(line, STYLE_PLAIN, number_bytes(totals->bytes).text, 62);
        line_space(line, 1);
        line_add_bar(line, STYLE_ACCENT,
                     (double)totals->bytes / (double)MAX(model_totals(model)->bytes, 1), 10);
    }
    if (shares.count)
        outline_end(&page->outline);
    vec_free(&shares);
}

/* Its path inside the source's folder, or else its name. */
static const char *file_label(const Model *model, const ModelFile *file) {
    if (!text_starts(file->path, model->source) || text_equal(file->path, model->source))
        return text_after_last(file->path, '/');
    const char *inside = file->path + strlen(model->source);
    return *inside == '/' ? inside + 1 : inside;
}

static void add_files(Page *page, const Model *model, bool open) {
    if (!model->files.count)
        return;
    line_addf(page_begin_section(page, "Files", open), STYLE_DIM, "  %d", model->files.count);
    for (int i = 0; i < model->files.count; i++) {
        const ModelFile *file = &model->files.items[i];
        Line *line = page_add(page);
        line_add_right(line, file->size == NONE ? STYLE_ERROR : STYLE_PLAIN,
                       file->size == NONE ? "missing" : number_bytes(file->size).text, 8);
        line_addf(line, STYLE_PLAIN, "    %s", file_label(model, file));
    }
    outline_end(&page->outline);
}

static void add_devices(Page *page, const Model *model) {
    if (!model->devices.count)
        return;
    page_begin_section(page, "Devices", true);
    for (int i = 0; i < model->devices.count; i++) {
        const Device *device = &model->devices.items[i];
        line_addf(page_add_field(page, device->name, LABEL_COLUMNS), STYLE_PLAIN, "%s in use of %s",
                  device->used == NONE ? "?" : number_bytes(device->used).text,
                  device->capacity == NONE ? "?" : number_bytes(device->capacity).text);
    }
    outline_end(&page->outline);
}

/* The source's own, and those of its configs. The texts are shared. */
static Messages gather_mismatches(const Model *model, const Blueprints *parts) {
    Messages all = {0};
    for (int i = 0; i < model->mismatches.count; i++)
        vec_push(&all, model->mismatches.items[i]);
    for (int i = 0; i < parts->count; i++)
        for (int j = 0; j < parts->items[i]->mismatches.count; j++)
            vec_push(&all, parts->items[i]->mismatches.items[j]);
    return all;
}

void overview_add(Page *page, int width) {
    const Model *model = page->outline.subject->model;
    int room = width ? width - 4 : LIMIT_LINE_WIDTH;
    Blueprints parts = blueprints_new(model);
    Messages mismatches = gather_mismatches(model, &parts);
    adapter_add_section(page, model, room);
    architecture_add(page, &parts, room);
    add_model(page, model);
    add_messages(page, "Problems", &model->problems, STYLE_ERROR, room);
    add_messages(page, "Mismatches", &mismatches, STYLE_WARNING, room);
    add_messages(page, "Notes", &model->notes, STYLE_PLAIN, room);
    architecture_add_stacks(page, &parts, room - 2);
    layers_add_section(page, parts.items[0]);
    convolutions_add_section(page, parts.items[0]);
    shares_add_section(page, model);
    add_types(page, model);
    add_files(page, model, !width || model->files.count <= 4);
    add_devices(page, model);
    vec_free(&mismatches);
    blueprints_free(&parts);
}

static void write_types(JsonWriter *writer, const Model *model) {
    TypeShares shares = {0};
    share_by_type(model, &shares);
    json_begin_array(writer, "dtypes");
    for (int i = 0; i < shares.count; i++) {
        const Totals *totals = &shares.items[i].totals;
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "dtype",
                      totals->unshaped == totals->tensors ? NULL : shares.items[i].name);
        json_add_int(json, "tensors", totals->tensors);
        json_add_int(json, "params", totals->elements);
        json_add_int(json, "bytes", totals->bytes);
        json_add_real(json, "bits_per_weight", bits_per_weight(totals));
        json_write(writer, NULL, json);
    }
    json_end(writer);
    vec_free(&shares);
}

void overview_to_json(JsonWriter *writer, const Model *model) {
    Blueprints parts = blueprints_new(model);
    Messages mismatches = gather_mismatches(model, &parts);
    json_write(writer, "source", json_new_text(model->source));
    json_write(writer, "format", json_new_text(model->format));
    json_write(writer, "type", json_new_text(model_module(model, ROOT_MODULE)->type));
    json_write(writer, "totals", totals_to_json(model_totals(model)));
    adapter_to_json(writer, model);
    architecture_to_json(writer, model, &parts);
    write_types(writer, model);
    json_begin_array(writer, "files");
    for (int i = 0; i < model->files.count; i++) {
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "path", model->files.items[i].path);
        json_add(json, "bytes", int_or_null(model->files.items[i].size));
        json_write(writer, NULL, json);
    }
    json_end(writer);
    json_begin_array(writer, "devices");
    for (int i = 0; i < model->devices.count; i++) {
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "name", model->devices.items[i].name);
        json_add(json, "used", int_or_null(model->devices.items[i].used));
        json_add(json, "capacity", int_or_null(model->devices.items[i].capacity));
        json_write(writer, NULL, json);
    }
    json_end(writer);
    messages_to_json(writer, "problems", &model->problems);
    messages_to_json(writer, "mismatches", &mismatches);
    messages_to_json(writer, "notes", &model->notes);
    doubts_to_json(writer, &model->doubts);
    vec_free(&mismatches);
    blueprints_free(&parts);
}
