/* A model in several GGUF files. Their names find them; their keys say whether those are right. */
#include "base/number.h"
#include "formats/gguf/reading.h"
#include "formats/numbering.h"

/* Names count from 1, where split.no counts from 0. */
static bool is_named_as(const char *path, int64_t part, int64_t parts) {
    Numbering named;
    return numbering_parse(path, &named) && named.part == part && named.total == parts;
}

/* The tensors of the parts that end with this file, or NONE unless all of them were opened. */
static int64_t count_tensors(const Load *load, int parts) {
    const Model *model = load->model;
    int first = load->file - (parts - 1);
    if (first < 0)
        return NONE;
    for (int part = 0; part < parts; part++) {
        const ModelFile *file = &model->files.items[first + part];
        if (file->size == NONE || !is_named_as(file->path, part + 1, parts))
            return NONE;
    }
    int count = 0;
    for (int i = model_tensor_count(model) - 1; i >= 0 && model_tensor(model, i)->file >= first;
         i--)
        count++;
    return count;
}

void gguf_check_split(Load *load, const Meta *keys) {
    Model *model = load->model;
    const char *path = load->bytes->name;
    int64_t parts = meta_int(keys, "split.count", 0);
    int64_t number = meta_int(keys, "split.no", 0);
    int64_t promised = meta_int(keys, "split.tensors.count", NONE);
    if (parts <= 1) /* merging parts leaves these keys, with a count of 0 */
        return;
    if (parts > LIMIT_FILES) {
        model_add_problem(model, "%s: its split.count is over the limit of %s files", path,
                          number_grouped(LIMIT_FILES).text);
        return;
    }
    if (number < 0 || number >= parts) {
        model_add_problem(model, "%s: its split.no and split.count name no shard", path);
        return;
    }
    if (!is_named_as(path, number + 1, parts)) {
        model_add_problem(model,
                          "%s: it is shard %d of %d, but its name does not end in "
                          "-%05d-of-%05d.gguf",
                          path, (int)number + 1, (int)parts, (int)number + 1, (int)parts);
        return;
    }
    int64_t found = number + 1 == parts ? count_tensors(load, (int)parts) : NONE;
    const Meta *earlier = meta_find(load->part->metadata, "gguf");
    if (meta_int(earlier, "split.tensors.count", promised) != promised)
        model_add_problem(model, "%s: its split.tensors.count differs from the other shards'",
                          path);
    else if (found != NONE && promised != NONE && found != promised)
        model_add_problem(model, "%s: the shards should hold %s, but hold %s", path,
                          number_counted(promised, "tensor").text, number_grouped(found).text);
}
