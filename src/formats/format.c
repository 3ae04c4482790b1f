#include "formats/format.h"

#include "architecture/guess.h"
#include "base/number.h"
#include "model/graph.h"

#include <ctype.h>

static int find_or_add_file(Load *beside, const Load *load, const char *path) {
    if (beside->bytes && beside->bytes == load->bytes)
        return load->file;
    return model_add_file(load->model, path, beside->bytes);
}

bool load_open_beside(const Load *load, const char *path, Load *beside, Error *error) {
    *beside = (Load){load->model, load->store, .part = load->part, .progress = load->progress};
    if (load->model->files.count >= LIMIT_FILES)
        return fail(error, "over the limit of %s files", number_grouped(LIMIT_FILES).text);
    beside->bytes = store_open(load->store, path, error);
    beside->file = find_or_add_file(beside, load, path);
    return beside->bytes;
}

void load_report_unread(Model *model, const char *path, Error *error) {
    error_prefix(error, "%s", path);
    model_add_problem(model, "%s", error->text);
}

Tensor *load_add_tensor(Load *load, const char *path, Error *error) {
    Text full = {0};
    if (*load->part->prefix)
        text_addf(&full, "%s%s", load->part->prefix, path);
    Tensor *tensor = model_add_tensor(load->model, full.data ? full.data : path, error);
    text_free(&full);
    if (!tensor)
        return NULL;
    tensor->file = load->file;
    load->checksum += load_checksum(path, strlen(path));
    return tensor;
}

void load_report_cut(Model *model, const Bytes *file, int64_t needed, int tensors) {
    char lacking[80] = "";
    if (tensors)
        snprintf(lacking, sizeof lacking, ", leaving %s without data",
                 number_counted(tensors, "tensor").text);
    model_add_problem(model, "%s: cut short at %s of %s bytes%s", file->name,
                      number_grouped(file->size).text, number_grouped(needed).text, lacking);
}

Meta *load_metadata_group(const Load *load, const ModelPart *part, const char *key) {
    if (meta_find(part->metadata, key))
        key = text_after_last(load->bytes->name, '/');
    return meta_group(&load->model->arena, part->metadata, key);
}

void load_end_graph(const Load *load, ModelPart *part, bool is_whole) {
    if (is_whole && part->graph)
        model_add_note(load->model, "%s: only its tensors are listed; open it alone for its graph",
                       load->bytes->name);
    graph_end(load->model, is_whole ? part : NULL);
}

const DType *load_unknown_dtype(Load *load, const char *name) {
    char *lower = arena_string(&load->model->arena, name);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    DType *dtype = arena_new(&load->model->arena, DType);
    *dtype = (DType){.name = lower, .block_elements = 1};
    return dtype;
}

const DType *load_numbered_dtype(Load *load, int64_t code) {
    char name[32];
    snprintf(name, sizeof name, "type%lld", (long long)code);
    return load_unknown_dtype(load, name);
}

static bool is_listed(const Load *load, char *const *globs, int count, const char *name) {
    if (text_starts(name, load->part->prefix))
        name += strlen(load->part->prefix);
    return count && text_globs_path(globs, count, name);
}

void load_mark_frozen(Load *load, const char *listed, int first) {
    if (!listed)
        return;
    char *globs[LIMIT_FROZEN_GLOBS];
    char *rest = arena_string(&load->model->arena, listed);
    int count = 0;
    while (rest && count < LIMIT_FROZEN_GLOBS) {
        char *glob = strsep(&rest, " ");
        if (*glob)
            globs[count++] = glob;
    }
    if (rest || strlen(listed) > LIMIT_FROZEN_BYTES) {
        model_add_note(load->model, "%s: tenscope.frozen is ignored: it is over the limit of %s",
                       load->bytes->name,
                       rest ? number_counted(LIMIT_FROZEN_GLOBS, "glob").text
                            : number_counted(LIMIT_FROZEN_BYTES, "byte").text);
        return;
    }
    Text scratch = {0};
    for (int i = first; i < model_tensor_count(load->model); i++) {
        Tensor *tensor = model_edit_tensor(load->model, i);
        guess_kind(tensor);
        bool frozen =
            is_listed(load, globs, count, tensor_peek_path(tensor, &scratch)) ||
            (tensor->aliased && is_listed(load, globs, count, tensor_peek_name(tensor, &scratch)));
        tensor->trainable = frozen || tensor->kind != KIND_PARAMETER ? TRAINABLE_NO : TRAINABLE_YES;
    }
    text_free(&scratch);
}
