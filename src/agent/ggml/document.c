#include "agent/ggml/document.h"

#include "agent/ggml/host.h"

#include <unistd.h>

/* A tensor as a reply lists it. */
typedef struct {
    const char *path, *device, *note, *absence;
    const Form *form;
    bool is_weight;
} Entry;

typedef struct {
    Model *model;
    const Pass *pass;
    const Picks *picks; /* NULL for all weights */
    char note[128];
} Listing;

static Entry entry_of_weight(const Weight *weight, const char *path) {
    const char *note = NULL;
    if (!*weight->device)
        note = "no graph has used it; its values are read from the file";
    else if (!weight->memory && !weight_absence(weight))
        note = "its values are read from the file";
    return (Entry){path, weight->device, note, weight_absence(weight), &weight->form, true};
}

static int count_of(const Listing *listing) {
    return listing->picks ? listing->picks->count : listing->model->weights.count;
}

static Entry entry_at(const Listing *listing, int index) {
    if (!listing->picks) {
        const Weight *weight = &listing->model->weights.items[index];
        return entry_of_weight(weight, weight->path);
    }
    const Pick *pick = &listing->picks->items[index];
    if (!listing->pass || pick->node == NONE)
        return entry_of_weight(model_weight_at(listing->model, pick->name), pick->name);
    const Node *node = &listing->pass->graph->nodes.items[pick->node];
    return (Entry){.path = pick->name,
                   .device = node->device,
                   .note = listing->note,
                   .absence = pass_absence(listing->pass, pick->node),
                   .form = &node->form};
}

static void write_tensor(Output *out, Entry entry) {
    out_object(out, NULL);
    out_text(out, "path", entry.path);
    form_write(out, entry.form);
    if (form_is_packed(entry.form))
        out_int(out, "bytes", (int64_t)form_bytes(entry.form, form_count(entry.form)));
    if (!entry.is_weight)
        out_text(out, "kind", "array");
    if (*entry.device)
        out_text(out, "device", entry.device);
    if (entry.note)
        out_text(out, "note", entry.note);
    out_end_object(out);
}

static void write_metadata(Output *out, const Model *model) {
    char command[1000];
    host_command(command, sizeof command);
    out_object(out, "metadata");
    out_object(out, "process");
    out_int(out, "pid", getpid());
    out_text(out, "command", command);
    out_end_object(out);
    out_text(out, "ggml", ggml.version());
    if (model->files.count)
        out_text(out, "file", model->files.items[0].path);
    if (model->keys.length && !model->keys.failed)
        out_json(out, "gguf", &model->keys);
    out_end_object(out);
}

static void write_module(Output *out, const char *path, const char *type) {
    out_object(out, NULL);
    out_text(out, "path", path);
    if (*type)
        out_text(out, "type", type);
    out_end_object(out);
}

/* In the order in which they run, where a converter's file has them sorted by name. */
static void write_modules(Output *out, const Model *model, const Graph *graph) {
    out_list(out, "modules");
    write_module(out, "", model->architecture);
    for (int i = 0; graph && i < graph->modules.count; i++)
        write_module(out, graph->modules.items[i].path, "");
    out_end_list(out);
}

static void write_exceptions(Output *out, const Listing *listing) {
    out_list(out, "sharded");
    out_end_list(out);
    out_object(out, "absent");
    for (int i = 0; i < count_of(listing); i++) {
        Entry entry = entry_at(listing, i);
        if (entry.absence)
            out_text(out, entry.path, entry.absence);
    }
    out_end_object(out);
    out_object(out, "packed");
    for (int i = 0; i < count_of(listing); i++) {
        Entry entry = entry_at(listing, i);
        if (form_is_packed(entry.form))
            form_write_stored_type(out, entry.path, entry.form);
    }
    out_end_object(out);
}

/* Leaves the document open. */
static void begin_document(Output *out, const Listing *listing) {
    write_exceptions(out, listing);
    out_object(out, "document");
    out_int(out, "tenscope", 1);
    out_text(out, "name", listing->model->name);
    out_list(out, "tensors");
    for (int i = 0; i < count_of(listing); i++)
        write_tensor(out, entry_at(listing, i));
    out_end_list(out);
    write_metadata(out, listing->model);
}

void document_write_structure(Output *out, Model *model, const Graph *graph, bool is_next_graph) {
    models_lock();
    out_int(out, "revision", model->revision);
    begin_document(out, &(Listing){.model = model});
    write_modules(out, model, graph ? graph : model->graph);
    models_unlock();
    if (graph)
        document_write_graph(out, graph, is_next_graph);
    out_end_object(out);
}

void document_write_picks(Output *out, Model *model, const Pass *pass, const Picks *picks) {
    Listing listing = {model, pass, picks, "of "};
    if (pass)
        stage_describe(&pass->graph->stage, listing.note + 3, sizeof listing.note - 3);
    models_lock();
    begin_document(out, &listing);
    models_unlock();
    out_end_object(out);
}
