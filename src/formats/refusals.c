#include "formats/refusals.h"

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

bool refusal_explain(const Load *load, Error *error) {
    for (int i = 0; i < COUNT_OF(impostors); i++) {
        if (text_starts(load->head, impostors[i].start)) {
            error_set(error, "%s", impostors[i].what);
            return true;
        }
    }
    return false;
}
