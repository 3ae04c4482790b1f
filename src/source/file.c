/* Hands one file to the format that recognises it. */
#include "base/number.h"
#include "source/opening.h"

static bool start_load(Load *load, const char *path, Error *error) {
    Model *model = load->model;
    if (model->files.count == LIMIT_FILES)
        return fail(error, "over the limit of %s files", number_grouped(LIMIT_FILES).text);
    load->bytes = store_open(load->store, path, error);
    load->file = model_add_file(model, path, load->bytes);
    if (!load->bytes ||
        !bytes_read(load->bytes, 0, load->head, MIN(load->bytes->size, HEAD_BYTES), error))
        return false;
    if (!zip_has_magic(load->head))
        return true;
    load->zip = zip_archive_open(&model->arena, load->bytes, error);
    return load->zip;
}

void set_format(const Opening *opening, const char *format) {
    if (!opening->part->format)
        opening->part->format = format;
    if (!opening->model->format)
        opening->model->format = opening->part->format;
}

bool open_one_file(const Opening *opening, const char *path, Error *error) {
    Load load = {.model = opening->model,
                 .store = opening->store,
                 .part = opening->part,
                 .progress = opening->progress,
                 .stored = opening->options->stored,
                 .stands_for_folder = opening->for_folder};
    const Format *format = start_load(&load, path, error) ? formats_recognise(&load, error) : NULL;
    bool loaded = format && format->load(&load, error);
    if (opening->checksum)
        *opening->checksum = load.checksum;
    if (!loaded)
        return fail_in(error, "%s", path);
    set_format(opening, format->name);
    return true;
}
