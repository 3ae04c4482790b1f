/* The file as a whole: a graph for each subgraph that no op names. */
#include "formats/tflite/tflite.h"

#include "base/number.h"
#include "formats/strings.h"
#include "formats/tflite/reading.h"
#include "model/graph_parts.h"

bool tflite_has_magic(const char *head) {
    return memcmp(head + FLAT_OFFSET, "TFL3", strlen("TFL3")) == 0;
}

void tflite_problem(Reading *reading, const char *format, ...) {
    Error error;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&error, format, arguments);
    va_end(arguments);
    if (!reading->flat->failed)
        model_add_problem(reading->model, "%s: %s", reading->load->bytes->name, error.text);
}

void tflite_damaged(Reading *reading, const char *format, ...) {
    Flat *flat = reading->flat;
    if (flat->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&flat->error, format, arguments);
    va_end(arguments);
    error_prefix(&flat->error, "damaged");
    flat->error.kind = ERROR_DAMAGED;
    flat->failed = true;
}

int *tflite_entry(Reading *reading, Map *map, int scope, int64_t number) {
    const char *key = (const char *)&number;
    if (map_find(map, scope, key, sizeof number) == NONE)
        key = arena_copy(&reading->scratch, &number, 1, sizeof number);
    return map_entry(map, scope, key, sizeof number);
}

/* The graph's values hold what is stored, as its ops read that. */
static void finish_constants(Reading *reading) {
    for (int i = 0; i < reading->constants.count && !reading->flat->failed; i++) {
        tflite_dequantize(reading, i);
        tflite_tie(reading, &reading->constants.items[i]);
    }
    Graph *graph = reading->model->graph;
    for (int i = 0; i < graph->values.count; i++) {
        int *tensor = &graph->values.items[i].tensor;
        if (*tensor != NONE)
            *tensor = reading->constants.items[*tensor].held;
    }
}

static void read_entry(Reading *reading, ModelPart *part, int subgraph, FlatTable signature) {
    Model *model = reading->model;
    text_clear(&reading->text);
    reading->part = part;
    reading->root_module = model_add_module(model, graph_part_add_path(&reading->text, part));
    graph_begin(model);
    tflite_read_graph(reading, subgraph, signature);
    if (!reading->flat->failed) {
        tflite_place(reading);
        finish_constants(reading);
    }
    load_end_graph(reading->load, part, !reading->flat->failed);
    reading->instances.count = 0;
    reading->constants.count = 0;
    map_free(&reading->functions);
    map_free(&reading->constants_by_index);
    map_free(&reading->unique_names);
}

/* Named as no module is, and without the dots that would make it several. */
static ModelPart *add_part(Reading *reading, const ModelPart *outer, const char *wanted,
                           int subgraph) {
    Model *model = reading->model;
    char *name = arena_printf(reading->arena, "%.*s", LIMIT_WORD_BYTES, wanted);
    strings_replace(name, '.', '_');
    const char *path = arena_printf(&reading->scratch, "%s%s", outer->prefix, name);
    if (!*name || model_find_module(model, path) != NONE || meta_find(outer->metadata, name))
        name = arena_printf(reading->arena, "%s#%d", *name ? name : "subgraph", subgraph);
    ModelPart *part = model_add_part(model, outer, name);
    part->format = format_tflite.name;
    return part;
}

static void read_entries(Reading *reading, ModelPart *whole) {
    Flat *flat = reading->flat;
    FlatList listed = flat_list(flat, reading->root, MODEL_SIGNATURES, FLAT_OFFSET);
    FlatTable *signatures = arena_array(&reading->scratch, FlatTable, reading->subgraphs.count);
    for (int64_t i = listed.count - 1; i >= 0 && !flat->failed; i--) {
        FlatTable signature = flat_table_at(flat, listed, i);
        uint64_t subgraph = flat_unsigned(flat, signature, SIGNATURE_SUBGRAPH, 4);
        if (subgraph < (uint64_t)reading->subgraphs.count)
            signatures[subgraph] = signature;
        else
            tflite_problem(reading, "a signature names subgraph %llu, which it does not have",
                           (unsigned long long)subgraph);
    }
    read_entry(reading, whole, 0, signatures[0]);
    int graphs = 1;
    for (int i = 1; i < reading->subgraphs.count && !flat->failed; i++) {
        if (reading->was_read[i] && !signatures[i].at)
            continue;
        if (++graphs > LIMIT_TFLITE_GRAPHS) {
            tflite_problem(reading, "it is over the limit of %s; the rest are left out",
                           number_counted(LIMIT_TFLITE_GRAPHS, "graph").text);
            return;
        }
        const char *name = flat_string(flat, signatures[i], SIGNATURE_KEY, &reading->scratch);
        if (!*name)
            name = flat_string(flat, flat_table_at(flat, reading->subgraphs, i), SUBGRAPH_NAME,
                               &reading->scratch);
        read_entry(reading, add_part(reading, whole, name, i), i, signatures[i]);
    }
}

static void read_model(Reading *reading, ModelPart *part) {
    Flat *flat = reading->flat;
    reading->root = flat_root(flat, 0);
    reading->subgraphs = flat_list(flat, reading->root, MODEL_SUBGRAPHS, FLAT_OFFSET);
    reading->buffers = flat_list(flat, reading->root, MODEL_BUFFERS, FLAT_OFFSET);
    if (!reading->subgraphs.count)
        tflite_damaged(reading, "it has no subgraph");
    if (reading->subgraphs.count > LIMIT_TFLITE_SUBGRAPHS) {
        flat->failed = true;
        error_set(&flat->error, "over the limit of %s",
                  number_counted(LIMIT_TFLITE_SUBGRAPHS, "subgraph").text);
    }
    if (flat->failed)
        return;
    flat_expect(flat, reading->subgraphs, (int[]){FLAT_END});
    flat_expect(flat, reading->buffers, (int[]){FLAT_END});
    reading->was_read = arena_array(&reading->scratch, bool, reading->subgraphs.count);
    tflite_read_codes(reading);
    tflite_read_external_buffers(reading);
    tflite_read_metadata(reading, load_metadata_group(reading->load, part, "tflite"));
    read_entries(reading, part);
}

bool tflite_read(Load *load, ModelPart *part, Bytes *bytes, Bytes *weights, Error *error) {
    Reading reading = {.load = load,
                       .model = load->model,
                       .arena = &load->model->arena,
                       .flat = flat_new(bytes),
                       .weights = weights};
    read_model(&reading, part);
    bool ok = !reading.flat->failed;
    if (!ok)
        *error = reading.flat->error;
    else if (reading.cut_tensors && bytes == load->bytes)
        load_report_cut(load->model, bytes, reading.needed, reading.cut_tensors);
    else if (reading.cut_tensors)
        tflite_problem(&reading, "a model in it is cut short, leaving %s without data",
                       number_counted(reading.cut_tensors, "tensor").text);
    flat_free(reading.flat);
    vec_free(&reading.codes);
    vec_free(&reading.groups);
    vec_free(&reading.owners);
    vec_free(&reading.instances);
    vec_free(&reading.constants);
    map_free(&reading.external_buffers);
    map_free(&reading.owners_by_place);
    text_free(&reading.text);
    arena_free(&reading.scratch);
    return ok;
}

static bool recognise(const Load *load) {
    return tflite_has_magic(load->head);
}

static bool load_file(Load *load, Error *error) {
    return tflite_read(load, load->part, load->bytes, NULL, error);
}

const Format format_tflite = {"TFLite", recognise, load_file};
