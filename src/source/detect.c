/* Finds a file's format from its content. */
#include "base/number.h"
#include "formats/document/file.h"
#include "formats/gguf/gguf.h"
#include "formats/numpy/npy.h"
#include "formats/onnx/onnx.h"
#include "formats/safetensors/safetensors.h"
#include "formats/torch/torch.h"
#include "source/opening.h"

/* Those with the surest signs come first. */
static const Format *const formats[] = {
    &format_gguf,
    &format_npy,
    &format_torch_export,
    &format_safetensors,
    &format_torch_distributed,
    &format_torch,
    &format_npz,
    &format_document,
    &format_onnx,
};

/* Files that turn up in place of a model. */
static const struct {
    const char *start, *what;
} impostors[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the model; fetch it with git lfs pull"},
    {"/annex/objects/", "a git-annex pointer, not the model; fetch it with git annex get"},
    {"<!DOCTYPE", "a web page, not a model; the download went wrong"},
    {"<!doctype", "a web page, not a model; the download went wrong"},
    {"<html", "a web page, not a model; the download went wrong"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {"\x89HDF", "an HDF5 file, which is not supported"},
};

static const Format *recognise(const Load *load, Error *error) {
    if (!load->bytes->size)
        return fail_null(error, "the file is empty");
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->recognise(load))
            return formats[i];
    for (int i = 0; i < COUNT_OF(impostors); i++)
        if (text_starts(load->head, impostors[i].start))
            return fail_null(error, "%s", impostors[i].what);
    return fail_null(error,
                     "unknown format: %s safetensors, PyTorch, GGUF, ONNX, NumPy or a "
                     "model document",
                     load->zip ? "a zip archive, but not" : "not");
}

static bool start_load(Load *load, const char *path, Error *error) {
    Model *model = load->model;
    if (model->files.count == LIMIT_FILES)
        return fail(error, "over the limit of %s files", number_grouped(LIMIT_FILES).text);
    load->bytes = file_open(model->pool, path, error);
    load->file = model_add_file(model, path, load->bytes);
    if (!load->bytes ||
        !bytes_read(load->bytes, 0, load->head, MIN(load->bytes->size, HEAD_BYTES), error))
        return false;
    return !zip_has_magic(load->head) ||
           (load->zip = zip_archive_open(&model->arena, load->bytes, error));
}

bool open_one_file(const Opening *opening, const char *path, Error *error) {
    Model *model = opening->model;
    Load load = {.model = model, .part = opening->part, .progress = opening->progress};
    const Format *format = start_load(&load, path, error) ? recognise(&load, error) : NULL;
    bool loaded = format && format->load(&load, error);
    if (opening->checksum)
        *opening->checksum = load.checksum;
    if (!loaded)
        return fail_in(error, "%s", path);
    if (!model->format)
        model->format = format->name;
    return true;
}
