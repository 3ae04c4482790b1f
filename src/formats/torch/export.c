/* torch.export's archives: a program in JSON, and its weights as raw members that a table lists.
 * Older ones keep the weights in checkpoints of their own. */
#include "formats/torch/export.h"

#include "formats/torch/torch.h"
#include "formats/torch/walk.h"

#define FIRST_PROGRAM "serialized_exported_program.json"

typedef struct {
    Load *load;
    Arena scratch;
    const char *name; /* of the program, among the archive's */
    bool big_endian;
    int64_t expansion;
    Map ties, checkpoints;
} Export;

static bool recognise(const Load *load) {
    return load->zip && (archive_find_in(load->zip, "archive_format") != NONE ||
                         archive_find_in(load->zip, FIRST_PROGRAM) != NONE);
}

static const cJSON *read_json(Export *export, int64_t index, Error *error) {
    Bytes *member = zip_member_open_document(export->load->zip, index, error);
    return member ? json_read(&export->scratch, member, 0, member->size, error) : NULL;
}

static int read_sizes(const cJSON *list, int64_t *sizes) {
    int count = 0;
    if (!cJSON_IsArray(list))
        return NONE;
    for (const cJSON *item = list->child; item; item = item->next, count++)
        if (!json_to_int(json_get(item, "as_int"), &sizes[MIN(count, LIMIT_RANK)]))
            return NONE;
    return count;
}

/* Tensors that share a member and have the same description are tied. */
static void tie(Export *export, int64_t member, const View *view) {
    Model *model = export->load->model;
    const char *identity = torch_view_identity(view, &export->scratch, (uintptr_t)member);
    int *first = map_at(&export->ties, identity);
    vec_last(&model->tensors)->tied_to = *first;
    if (*first == NONE)
        *first = model_tensor_count(model) - 1;
}

static bool read_raw(Export *export, Tensor *tensor, const cJSON *meta, int64_t index,
                     Error *error) {
    Load *load = export->load;
    Array *array = &tensor_edit(tensor)->array;
    View view = {.type = torch_type_exported(json_int(meta, "dtype", 0)),
                 .first = json_int(json_get(meta, "storage_offset"), "as_int", 0)};
    view.rank = read_sizes(json_get(meta, "sizes"), view.shape);
    if (view.rank == NONE || read_sizes(json_get(meta, "strides"), view.strides) != view.rank)
        return fail_damaged(error, "it needs a shape and strides of whole numbers");
    tensor->trainable =
        cJSON_IsTrue(json_get(meta, "requires_grad")) ? TRAINABLE_YES : TRAINABLE_NO;
    tensor_edit(tensor)->device = export_read_device(&load->model->arena, json_get(meta, "device"));
    Bytes *bytes = index == NONE ? fail_null(error, "its member is not in the archive")
                                 : zip_member_open(load->zip, index, error);
    bool hollow = bytes && !bytes->size;
    if (!torch_view_attach(&view, array, &load->model->arena, bytes, export->big_endian, error) &&
        (!hollow || array->rank == NONE))
        return false;
    if (!view.type)
        array->absence = "its dtype is not known";
    else if (hollow && array->count)
        array->absence = "it was exported without values";
    else if (bytes && array->count)
        tie(export, index, &view);
    tensor_edit(tensor)->bytes = array->absence ? 0 : torch_view_bytes(&view, array);
    return bytes;
}

static bool load_checkpoint(Export *export, int64_t index, const char *name, Error *error) {
    Load *load = export->load;
    int *seen = map_at(&export->checkpoints, zip_member_name(load->zip, index));
    Bytes *member = *seen == NONE ? zip_member_open(load->zip, index, error)
                                  : fail_null(error, "it is listed twice");
    *seen = 0;
    if (!member ||
        (member->size && !torch_load_part(load, member, name, &export->expansion, error)))
        model_add_problem(load->model, "%s: %s: %s", load->bytes->name,
                          zip_member_name(load->zip, index), error->text);
    return progress_step(load->progress, 0, error);
}

static bool load_entry(Export *export, const char *folder, const cJSON *entry, Error *error) {
    Load *load = export->load;
    const char *member = json_string(entry, "path_name");
    int64_t index = archive_find_in(
        load->zip, arena_printf(&export->scratch, "data/%s/%s", folder, member ? member : ""));
    if (cJSON_IsTrue(json_get(entry, "use_pickle")) && index != NONE)
        return load_checkpoint(export, index, entry->string, error);
    Tensor *tensor = load_add_tensor(load, entry->string, error);
    if (tensor && !read_raw(export, tensor, json_get(entry, "tensor_meta"), index, error)) {
        model_add_problem(load->model, "%s: tensor '%s': %s", load->bytes->name, entry->string,
                          error->text);
        tensor_edit(tensor)->array.absence = "its data is missing or damaged";
    }
    return tensor;
}

/* `folder` is "weights" or "constants". */
static bool load_tensors(Export *export, const char *folder, const char *first_name, Error *error) {
    Zip *zip = export->load->zip;
    Arena *scratch = &export->scratch;
    int64_t index = archive_find_in(zip, first_name);
    if (index == NONE)
        index = archive_find_in(zip, arena_printf(scratch, "data/%s/%s.pt", folder, export->name));
    if (index != NONE)
        return load_checkpoint(export, index, "", error);
    index = archive_find_in(
        zip, arena_printf(scratch, "data/%s/%s_%s_config.json", folder, export->name, folder));
    const cJSON *json = index == NONE ? NULL : read_json(export, index, error);
    if (!json && index != NONE)
        model_add_problem(export->load->model, "%s", error->text);
    const cJSON *entries = json_get(json, "config");
    for (const cJSON *entry = cJSON_IsObject(entries) ? entries->child : NULL; entry;
         entry = entry->next)
        if (!load_entry(export, folder, entry, error))
            return false;
    return true;
}

/* The program called "model", or else the first. */
static int64_t choose_program(Export *export) {
    Load *load = export->load;
    int64_t chosen = archive_find_in(load->zip, FIRST_PROGRAM);
    if (chosen == NONE)
        chosen = archive_find_in(load->zip, "models/model.json");
    for (int64_t i = 0; i < zip_member_count(load->zip); i++) {
        const char *member = text_find_or_end(zip_member_name(load->zip, i), '/');
        if (i == chosen || !text_starts(member, "/models/") || !text_ends(member, ".json"))
            continue;
        member += strlen("/models/");
        const char *name = arena_substring(&export->scratch, member, strrchr(member, '.') - member);
        if (chosen == NONE) {
            chosen = i;
            export->name = name;
        } else {
            model_add_note(load->model, "%s: its program '%s' is not shown", load->bytes->name,
                           name);
        }
    }
    return chosen;
}

/* Modules are listed in their own order, which the tensors alone would not give. */
static void add_modules(Export *export, const cJSON *graph_module) {
    const cJSON *entry;
    cJSON_ArrayForEach(entry, json_get(graph_module, "module_call_graph")) {
        const char *path = json_string(entry, "fqn");
        if (path && *path && !strchr(path, '@'))
            model_add_module(export->load->model, arena_printf(&export->scratch, "%s%s",
                                                               export->load->part->prefix, path));
    }
}

static const struct {
    const char *spec, *name_key;
    Kind kind;
} roles[] = {
    {"parameter", "parameter_name", KIND_PARAMETER},
    {"buffer", "buffer_name", KIND_BUFFER},
    {"tensor_constant", "tensor_constant_name", KIND_ARRAY},
};

static int find_spec(const Load *load, const cJSON *spec, Kind *kind) {
    for (int i = 0; i < COUNT_OF(roles); i++) {
        const char *name = json_string(json_get(spec, roles[i].spec), roles[i].name_key);
        if (!name)
            continue;
        Text path = {0};
        text_addf(&path, "%s%s", load->part->prefix, name);
        int tensor = model_find_tensor(load->model, text_string(&path));
        text_free(&path);
        *kind = roles[i].kind;
        return tensor;
    }
    return NONE;
}

int export_spec_tensor(const Load *load, const cJSON *spec) {
    Kind kind;
    return find_spec(load, spec, &kind);
}

static void mark_kinds(Load *load, const cJSON *graph_module) {
    const cJSON *spec;
    cJSON_ArrayForEach(spec, json_get(json_get(graph_module, "signature"), "input_specs")) {
        Kind kind;
        int index = find_spec(load, spec, &kind);
        if (index == NONE)
            continue;
        Tensor *tensor = model_edit_tensor(load->model, index);
        tensor->kind = kind;
        tensor->kind_guessed = false;
        if (kind != KIND_PARAMETER)
            tensor->trainable = TRAINABLE_NO;
    }
}

static void add_metadata(Load *load, const cJSON *program) {
    static const char *const keys[] = {"torch_version", "schema_version", "opset_version",
                                       "verifiers", "range_constraints"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (json_get(program, keys[i]))
            meta_add_json(&load->model->arena, load->part->metadata, keys[i],
                          json_get(program, keys[i]));
}

static bool load_program(Export *export, Error *error) {
    Load *load = export->load;
    int64_t index = choose_program(export);
    if (index == NONE)
        return fail(error, "a .pt2 archive without an exported program; it may hold compiled code "
                           "alone");
    const cJSON *program = read_json(export, index, error);
    if (!program)
        model_add_problem(load->model, "%s", error->text);
    const cJSON *graph_module = json_get(program, "graph_module");
    add_modules(export, graph_module);
    if (!load_tensors(export, "weights", "serialized_state_dict.pt", error) ||
        !load_tensors(export, "constants", "serialized_constants.pt", error))
        return false;
    mark_kinds(load, graph_module);
    add_metadata(load, program);
    if (load->part->graph) {
        model_add_note(load->model, "%s: name it to see its graph", load->bytes->name);
        return true;
    }
    return program ? export_read_graph(load, graph_module, error) : model_tensor_count(load->model);
}

static bool load_file(Load *load, Error *error) {
    archive_expect_documents(load->zip, load->bytes);
    Export export = {load, .name = "model", .big_endian = archive_is_big_endian(load->zip)};
    bool ok = load_program(&export, error);
    map_free(&export.ties);
    map_free(&export.checkpoints);
    arena_free(&export.scratch);
    return ok;
}

const Format format_torch_export = {"torch.export", recognise, load_file};
