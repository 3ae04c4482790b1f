/* A model document as a file. */
#include "formats/document/file.h"

#include "model/document/document.h"

enum { DEEPEST_PART = 3 };

static bool recognise(const Load *load) {
    const char *start = load->head + strspn(load->head, "\xef\xbb\xbf \t\r\n");
    return *start == '{' && start[1 + strspn(start + 1, " \t\r\n")] == '"';
}

/* A document does not list the parts of its model. Each shows as a group of the metadata that is
 * named like a module. */
static void restore_parts(Model *model, const ModelPart *outer, int module, int depth) {
    for (Meta *group = outer->metadata->first; group; group = group->next) {
        bool is_named_group = group->kind == META_GROUP && group->key && *group->key;
        int inner = is_named_group ? model_find_below(model, module, group->key) : NONE;
        if (inner == NONE)
            continue;
        const ModelPart *part = model_add_part_of(model, outer, group);
        if (depth < DEEPEST_PART)
            restore_parts(model, part, inner, depth + 1);
    }
}

static bool load_file(Load *load, Error *error) {
    Arena scratch = {0};
    const cJSON *json = json_read(&scratch, load->bytes, 0, load->bytes->size, error);
    bool ok = json && document_read(load->model, json, error);
    if (ok)
        restore_parts(load->model, model_whole(load->model), ROOT_MODULE, 1);
    arena_free(&scratch);
    return ok;
}

const Format format_document = {"model document", recognise, load_file};
