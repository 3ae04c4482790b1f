/* ModelProto: the file as a whole. */
#include "formats/onnx/onnx.h"

#include "base/number.h"
#include "formats/onnx/reading.h"
#include "model/graph_parts.h"

enum { FIELDS_TO_RECOGNISE = 16, HIGHEST_LIKELY_IR = 100 };

static const struct {
    uint32_t tag;
    const char *key;
} plain_fields[] = {
    {TAG(1, VARINT), "ir_version"},      {TAG(2, BYTES), "producer_name"},
    {TAG(3, BYTES), "producer_version"}, {TAG(4, BYTES), "domain"},
    {TAG(5, VARINT), "model_version"},   {TAG(6, BYTES), "doc_string"},
};

static bool has_expected_type(const Field *field) {
    uint32_t number = field_number(field);
    if (number > 8)
        return true;
    bool is_version = number == 1 || number == 5;
    return field_type(field) == (is_version ? WIRE_VARINT : WIRE_BYTES);
}

/* Protobuf has no magic number. A model's first eight fields have their own types, and it has an
 * IR version and a graph, unless the file ends first. */
static bool recognise(const Load *load) {
    Wire *wire = wire_new(load->bytes);
    Span rest = {0, load->bytes->size};
    bool fits = true;
    bool has_version = false;
    bool has_graph = false;
    Field field;
    for (int i = 0; i < FIELDS_TO_RECOGNISE && wire_next(wire, &rest, &field); i++) {
        fits = has_expected_type(&field);
        if (field.tag == TAG(1, VARINT) && field.number <= HIGHEST_LIKELY_IR)
            has_version = true;
        if (field.tag == TAG(7, BYTES))
            has_graph = true;
        if (!fits || (has_version && has_graph))
            break;
    }
    wire_free(wire);
    bool named = text_ends(load->bytes->name, ".onnx");
    return fits && ((has_version && has_graph) || (named && (has_version || has_graph)));
}

static void add_property(Reading *reading, Meta *group, Span entry) {
    Span key;
    Span value;
    onnx_read_entry(reading, entry, &key, &value);
    const char *name = onnx_string(reading, key);
    meta_add(reading->arena, group, name, META_TEXT, wire_text(reading->wire, value));
}

static bool add_plain_field(Reading *reading, const Field *field) {
    for (int i = 0; i < COUNT_OF(plain_fields); i++) {
        if (field->tag != plain_fields[i].tag)
            continue;
        if (field_type(field) == WIRE_VARINT)
            meta_add_int(reading->arena, reading->metadata, plain_fields[i].key,
                         (int64_t)field->number);
        else if (field->number)
            meta_add(reading->arena, reading->metadata, plain_fields[i].key, META_TEXT,
                     wire_text(reading->wire, field->span));
        return true;
    }
    return false;
}

typedef struct {
    Span graph;
    bool has_graph;
    Spans functions;
    int64_t opset;
    int64_t training_infos;
    Meta *opsets;
    Meta *properties;
} Contents;

static Meta *group_of(Reading *reading, Meta **group, const char *key) {
    if (!*group)
        *group = meta_group(reading->arena, reading->metadata, key);
    return *group;
}

static void read_field(Reading *reading, const Field *field, Contents *contents) {
    if (field->tag == TAG(7, BYTES)) {
        if (contents->has_graph)
            onnx_problem(reading, "it has more than one graph; the last is shown");
        contents->graph = field->span;
        contents->has_graph = true;
    } else if (field->tag == TAG(25, BYTES)) {
        vec_push(&contents->functions, field->span);
    } else if (field->cut) {
        return;
    } else if (field->tag == TAG(8, BYTES)) {
        const char *domain;
        int64_t version = onnx_read_opset(reading, field->span, &domain);
        meta_add_int(reading->arena, group_of(reading, &contents->opsets, "opsets"),
                     domain ? domain : "ai.onnx", version);
        if (!domain)
            contents->opset = version;
    } else if (field->tag == TAG(14, BYTES)) {
        add_property(reading, group_of(reading, &contents->properties, "metadata_props"),
                     field->span);
    } else if (field->tag == TAG(20, BYTES)) {
        contents->training_infos++;
    } else if (!add_plain_field(reading, field)) {
        onnx_skip(reading, "ModelProto", field, 1 << 26);
    }
}

/* What went wrong with the file explains all other problems, and so goes before them. */
static void report_faults(Reading *reading, int first_problem) {
    const Wire *wire = reading->wire;
    Messages *problems = &reading->model->problems;
    int before = problems->count;
    if (wire->needed)
        load_report_cut(reading->model, reading->load->bytes, wire->needed, reading->cut_tensors);
    else if (wire->damage_at != NONE)
        onnx_problem(reading, "damaged at byte %s; what could be read is shown",
                     number_grouped(wire->damage_at).text);
    if (problems->count == before)
        return;
    const char *fault = problems->items[before];
    memmove(problems->items + first_problem + 1, problems->items + first_problem,
            (before - first_problem) * sizeof fault);
    problems->items[first_problem] = fault;
}

static void describe_graph(Reading *reading, const Contents *contents) {
    const Graph *graph = reading->model->graph;
    Arena *arena = reading->arena;
    if (*graph->blocks.items[MAIN_BLOCK].name)
        meta_add(arena, reading->metadata, "graph_name", META_TEXT,
                 graph->blocks.items[MAIN_BLOCK].name);
    meta_add_int(arena, reading->metadata, "ops", graph->ops.count);
    if (contents->functions.count)
        meta_add_int(arena, reading->metadata, "functions", contents->functions.count);
    if (!contents->opsets && !reading->wire->faults)
        model_add_note(reading->model, "%s: it names no opset, so the latest is assumed",
                       reading->load->bytes->name);
    if (contents->training_infos)
        model_add_note(reading->model, "%s: its training graphs are not shown",
                       reading->load->bytes->name);
}

static bool read_graphs(Reading *reading, const Contents *contents) {
    Model *model = reading->model;
    const Wire *wire = reading->wire;
    int first_problem = model->problems.count;
    onnx_add_graph(reading, contents->graph, NONE);
    model->graph->blocks.items[MAIN_BLOCK].opset = contents->opset;
    for (int i = 0; i < contents->functions.count; i++)
        onnx_add_function(reading, contents->functions.items[i]);
    onnx_read_blocks(reading);
    if (wire->unreadable)
        return fail(reading->error, "%s", wire->error.text);
    if (reading->failed)
        return false;
    if (wire->faults && !model->graph->ops.count && !model->graph->values.count)
        return fail(reading->error, "%s at byte %s, before its first node",
                    wire->needed ? "cut short" : "damaged",
                    number_grouped(wire->needed ? wire->cursor.bytes->size : wire->damage_at).text);
    report_faults(reading, first_problem);
    describe_graph(reading, contents);
    onnx_place(reading);
    return true;
}

static bool read_model(Reading *reading) {
    Contents contents = {0};
    Span rest = {0, reading->load->bytes->size};
    int first_tensor = model_tensor_count(reading->model);
    for (Field field; wire_next(reading->wire, &rest, &field);)
        read_field(reading, &field, &contents);
    bool ok;
    if (contents.has_graph || reading->wire->faults)
        ok = read_graphs(reading, &contents);
    else
        ok = fail(reading->error, "it has no graph");
    if (ok)
        load_mark_frozen(reading->load, meta_text(contents.properties, FROZEN_KEY), first_tensor);
    vec_free(&contents.functions);
    return ok;
}

static void finish_reading(Reading *reading) {
    wire_free(reading->wire);
    vec_free(&reading->unread);
    vec_free(&reading->data_files);
    vec_free(&reading->inputs);
    vec_free(&reading->outputs);
    vec_free(&reading->attributes);
    vec_free(&reading->properties);
    vec_free(&reading->last_levels);
    map_free(&reading->functions);
    map_free(&reading->data_locations);
    map_free(&reading->unknown_fields);
    map_free(&reading->words);
    text_free(&reading->scratch);
    text_free(&reading->last_scope);
}

static bool load_file(Load *load, Error *error) {
    Model *model = load->model;
    Text root = {0};
    Reading reading = {.load = load,
                       .model = model,
                       .arena = &model->arena,
                       .wire = wire_new(load->bytes),
                       .error = error,
                       .root = model_add_module(model, graph_part_add_path(&root, load->part)),
                       .metadata = load_metadata_group(load, load->part, "onnx")};
    text_free(&root);
    graph_begin(model);
    bool ok = read_model(&reading);
    finish_reading(&reading);
    load_end_graph(load, load->part, ok);
    return ok;
}

const Format format_onnx = {"ONNX", recognise, load_file};
