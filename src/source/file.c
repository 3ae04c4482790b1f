/* Hands one file to the format that recognises it. */
#include "base/number.h"
#include "formats/refusals.h"
#include "io/input.h"
#include "source/opening.h"

static Load new_load(const Opening *opening) {
    return (Load){.model = opening->model,
                  .store = opening->store,
                  .part = opening->part,
                  .progress = opening->progress,
                  .stored = opening->options->stored,
                  .stands_for_folder = opening->for_folder};
}

static bool read_head(Load *load, Error *error) {
    return bytes_read(load->bytes, 0, load->head, MIN(load->bytes->size, HEAD_BYTES), error);
}

static bool start_load(Load *load, const char *path, Error *error) {
    load->bytes = store_open(load->store, path, error);
    if (!load->bytes || !read_head(load, error))
        return false;
    if (!zip_has_magic(load->head))
        return true;
    load->zip = zip_archive_open(&load->model->arena, load->bytes, error);
    return load->zip;
}

void set_format(const Opening *opening, const char *format) {
    if (!opening->part->format)
        opening->part->format = format;
    if (!opening->model->format)
        opening->model->format = opening->part->format;
}

static bool open_file(const Opening *opening, const char *path, bool takes_archive, Error *error) {
    Model *model = opening->model;
    if (model->files.count == LIMIT_FILES)
        return fail(error, "%s: over the limit of %s files", path,
                    number_grouped(LIMIT_FILES).text);
    Load load = new_load(opening);
    bool started = start_load(&load, path, error);
    if (started && takes_archive && formats_is_archive(&load))
        return open_archive(opening, load.bytes, load.zip, error);
    load.file = model_add_file(model, path, load.bytes);
    const Format *format = started ? formats_recognise(&load, error) : NULL;
    bool loaded = format && format->load(&load, error);
    if (opening->checksum)
        *opening->checksum = load.checksum;
    if (!loaded && load.bytes && (format || !started))
        refusal_reconsider(&load, error);
    if (!loaded)
        return fail_in(error, "%s", path);
    set_format(opening, format->name);
    return true;
}

bool open_one_file(const Opening *opening, const char *path, Error *error) {
    return open_file(opening, path, false, error);
}

bool open_file_or_archive(const Opening *opening, const char *path, Error *error) {
    return open_file(opening, path, true, error);
}

bool open_input(const Opening *opening, Error *error) {
    Load load = new_load(opening);
    load.bytes = input_bytes(&opening->model->arena, error);
    if (!load.bytes || !read_head(&load, error))
        return false;
    if (!load.bytes->size)
        return fail(error, INPUT_NAME ": nothing came; pipe a model document into it, as from "
                                      "tenscope dump");
    const Format *format = formats_recognise_piped(&load);
    if (!format && refusal_explain(&load, error))
        return fail_in(error, INPUT_NAME);
    if (!format)
        return fail(error, INPUT_NAME ": only a model document can be piped in, as from tenscope "
                                      "dump; weights are read in place, so name their file");
    load.file = model_add_file(opening->model, INPUT_NAME, load.bytes);
    if (!format->load(&load, error))
        return fail_in(error, INPUT_NAME);
    set_format(opening, format->name);
    return true;
}
