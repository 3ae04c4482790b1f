/* ModelProto: the file as a whole. */
#include "formats/onnx/onnx.h"

#include "base/number.h"
#include "formats/onnx/reading.h"

enum { FIELDS_TO_RECOGNISE = 16, HIGHEST_LIKELY_IR = 100 };

static const struct {
    uint32_t tag;
    const char *key;
} plain_fields[] = {
    {TAG(1, VARINT), "ir_version"},      {TAG(2, BYTES), "producer_name"},
    {TAG(3, BYTES), "producer_version"}, {TAG(4, BYTES), "domain"},
    {TAG(5, VARINT), "model_version"},   {TAG(6, BYTES), "doc_string"},
};

/* Protobuf has no magic number. A model's first eight fields have their own types, and it has an
 * IR version and a graph, unless the file ends first. */
static bool recognise(const Load *load) {
    Wire *wire = wire_new(load->bytes);
    Span rest = {0, load->bytes->size};
    bool fits = true, has_version = false, has_graph = false;
    Field field;
    for (int i = 0; fits && !(has_version && has_graph) && i < FIELDS_TO_RECOGNISE &&
                    wire_next(wire, &rest, &field);
         i++) {
        uint32_t number = field_number(&field);
        fits = number > 8 ||
               (field.tag & 7) == (number == 1 || number == 5 ? WIRE_VARINT : WIRE_BYTES);
        has_version |= field.tag == TAG(1, VARINT) && field.number <= HIGHEST_LIKELY_IR;
        has_graph |= field.tag == TAG(7, BYTES);
    }
    wire_free(wire);
    bool named = text_ends(load->bytes->name, ".onnx");
    return fits && ((has_version && has_graph) || (named && (has_version || has_graph)));
}

static void add_property(Reading *reading, Meta *group, Span entry) {
    Span key, value;
    onnx_read_entry(reading, entry, &key, &value);
    const char *name = onnx_string(reading, key);
    meta_add(reading->arena, group, name, META_TEXT, wire_text(reading->wire, value));
}

static bool add_plain_field(Reading *reading, const Field *field) {
    for (int i = 0; i < COUNT_OF(plain_fields); i++) {
        if (field->tag != plain_fields[i].tag)
            continue;
        if ((field->tag & 7) == WIRE_VARINT)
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
    int64_t opset, training_infos;
    Meta *opsets, *properties;
} Contents;

static Meta *group_of(Reading *reading, Meta **group, const char *key) {
    return *group ? *group : (*group = meta_group(reading->arena, reading->metadata, key));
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
        contents->opset = domain ? contents->opset : version;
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
        load_report_cut(reading->load, wire->needed, reading->cut_tensors);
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
    bool ok = contents.has_graph || reading->wire->faults ? read_graphs(reading, &contents)
                                                          : fail(reading->error, "it has no graph");
    if (ok)
        load_mark_frozen(reading->load, meta_text(contents.properties, FROZEN_KEY), first_tensor);
    vec_free(&contents.functions);
    return ok;
}

static void finish_reading(Reading *reading) {
    wire_free(reading->wire);
    vec_free(&reading->unread);
    vec_free(&reading->data_files);
    vec_free(&reading->words);
    vec_free(&reading->inputs);
    vec_free(&reading->output_names);
    vec_free(&reading->attributes);
    vec_free(&reading->properties);
    map_free(&reading->functions);
    map_free(&reading->data_locations);
    map_free(&reading->unknown_fields);
    map_free(&reading->word_indices);
    text_free(&reading->scratch);
    text_free(&reading->last_scope);
}

static bool load_file(Load *load, Error *error) {
    Model *model = load->model;
    Arena *arena = &model->arena;
    size_t prefix = strlen(load->part->prefix);
    Reading reading = {.load = load,
                       .model = model,
                       .arena = arena,
                       .wire = wire_new(load->bytes),
                       .error = error,
                       .root = model_add_module(
                           model, arena_substring(arena, load->part->prefix, prefix - !!prefix)),
                       .metadata = meta_group(arena, load->part->metadata,
                                              meta_find(load->part->metadata, "onnx")
                                                  ? text_after_last(load->bytes->name, '/')
                                                  : "onnx")};
    /* A model has one graph. That of a further file serves only to place its weights. */
    Graph *earlier = model->graph;
    model->graph = NULL;
    bool ok = read_model(&reading);
    finish_reading(&reading);
    if (earlier || !ok) {
        graph_free(model->graph);
        model->graph = earlier;
    }
    if (earlier && ok)
        model_add_note(model, "%s: only its tensors are listed; open it alone for its graph",
                       load->bytes->name);
    return ok;
}

const Format format_onnx = {"ONNX", recognise, load_file};
