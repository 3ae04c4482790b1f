/* A file of torch.save, torch.jit.save or pickle.dump. */
#include "formats/torch/torch.h"
#include "formats/torch/walk.h"

enum { MOST_IMPORTS = 1000 };

static bool recognise(const Load *load) {
    return load->zip ? archive_find_in(load->zip, "data.pkl") != NONE
                     : archive_has_magic(load->head);
}

/* Every name that loading the file in Python would import. Shards repeat the same few. */
void torch_describe_pickle(Load *load, const Archive *archive) {
    static const char *const layouts[] = {"pickle", "zip", "legacy", "tar"};
    Arena *arena = &load->model->arena;
    const Pickle *pickle = &archive->pickle;
    Meta *group = meta_group(arena, load->part->metadata, "pickle");
    if (!meta_find(group, "imports") || group->last->kind != META_LIST) {
        meta_add(arena, group, "layout", META_TEXT, layouts[archive->layout]);
        if (pickle->protocol)
            meta_add_int(arena, group, "protocol", pickle->protocol);
        meta_add(arena, group, "imports", META_LIST, NULL);
    }
    Meta *imports = group->last;
    for (int i = 0; i < pickle->globals->count && imports->count <= MOST_IMPORTS; i++) {
        const char *name = pickle->globals->items[i]->text;
        const Meta *listed = imports->first;
        while (listed && !text_equal(listed->text, name))
            listed = listed->next;
        if (!listed)
            meta_add(arena, imports, NULL, META_TEXT,
                     imports->count < MOST_IMPORTS ? name : "(and more, which are not listed)");
    }
}

/* The tensors that TorchScript's code calls CONSTANTS.c0 and so on: all of a frozen module's. */
static bool load_constants(Load *load, bool frozen, Error *error) {
    int first = model_tensor_count(load->model);
    Archive archive = {&load->model->arena, load->bytes, load->zip, .progress = load->progress};
    bool ok = archive_open(&archive, "constants", error) &&
              (!archive.pickle.root->count || walk_archive(load, &archive, "CONSTANTS", error));
    archive_close(&archive);
    for (int i = first; !frozen && i < model_tensor_count(load->model); i++)
        model_edit_tensor(load->model, i)->kind = KIND_ARRAY;
    if (!ok)
        model_add_problem(load->model, "%s: its constants: %s", load->bytes->name, error->text);
    return progress_step(load->progress, 0, error);
}

bool torch_load_beside(Load *load, const char *name, Error *error) {
    Archive archive = {&load->model->arena, load->bytes, .progress = load->progress};
    bool ok = archive_open(&archive, "data", error) && walk_archive(load, &archive, name, error);
    if (ok)
        torch_describe_pickle(load, &archive);
    archive_close(&archive);
    return ok;
}

static bool load_file(Load *load, Error *error) {
    Model *model = load->model;
    Archive archive = {&model->arena, load->bytes, load->zip, .progress = load->progress};
    int tensors = model_tensor_count(model);
    bool scripted = archive_is_scripted(load->zip);
    bool ok = archive_open(&archive, "data", error) && walk_archive(load, &archive, "", error);
    if (ok) {
        torch_describe_pickle(load, &archive);
        torch_doubt_share(load, archive.pickle.root, tensors);
    }
    if (ok && !load->part->format && (scripted || archive.layout == LAYOUT_PICKLE))
        load->part->format = scripted ? "TorchScript" : "pickle";
    archive_close(&archive);
    return ok && (!scripted || load_constants(load, model_tensor_count(model) == tensors, error));
}

const Format format_torch = {"PyTorch", recognise, load_file};
