/* The files of the ranks. */
#include "base/number.h"
#include "formats/deepspeed/zero.h"
#include "formats/formats.h"
#include "tensor/stored.h"

enum { MISSING_NAMED = 8 };

bool zero_start_load(const Zero *zero, const char *path, Load *load, Error *error) {
    ModelPart *part = zero->load.part;
    bool ok = load_open_beside(zero->first, path, load, error);
    load->part = part;
    return ok;
}

bool zero_open_file(Zero *zero, const char *path, Archive *archive, Error *error) {
    Load load;
    bool ok = zero_start_load(zero, path, &load, error);
    *archive = (Archive){&load.model->arena, load.bytes, .progress = load.progress};
    return ok;
}

static void report_missing(Zero *zero, ZeroContent content, const char **paths) {
    Model *model = zero->load.model;
    int missing = 0;
    for (int rank = 0; rank < zero->ranks; rank++) {
        if (paths[rank] || ++missing > MISSING_NAMED)
            continue;
        const char *name = zero_name_spell(&zero->scratch, (ZeroName){content, rank, zero->slice});
        const char *path = path_join(&zero->scratch, zero->folder, name);
        model_add_file(model, path, NULL);
        model_add_problem(model, "%s: this file is missing; the checkpoint has %s", path,
                          number_counted(zero->ranks, "rank").text);
    }
    if (missing > MISSING_NAMED)
        model_add_problem(model, "%s: and so are the files of %s", zero->folder,
                          number_counted(missing - MISSING_NAMED, "more rank").text);
}

const char **zero_list_ranks(Zero *zero, ZeroContent content) {
    const char **paths = arena_array(&zero->scratch, const char *, zero->ranks);
    for (int i = 0; i < zero->file_count; i++) {
        const ZeroFile *file = &zero->files[i];
        int rank = file->name.rank;
        if (file->name.content != content || rank == NONE)
            continue;
        if (rank < zero->ranks && !paths[rank])
            paths[rank] = file->path;
        else
            model_add_mismatch(
                zero->load.model,
                "%s: not one of the checkpoint's %s; it may be left from another run", file->path,
                number_counted(zero->ranks, "rank").text);
    }
    for (int rank = 0; rank < zero->ranks; rank++)
        if (paths[rank])
            formats_expect_header(zero->load.store, paths[rank], USUAL_LISTING_BYTES);
    report_missing(zero, content, paths);
    return paths;
}

Bytes *zero_flat_tensor(Archive *archive, const Pickled *value, const DType **dtype, Error *error) {
    View view = {0};
    if (!torch_view_of(value, &view, error))
        return NULL;
    Bytes *storage = archive_storage(archive, view.storage.key, error);
    Array array = {0};
    Arena scratch = {0};
    bool ok = storage && torch_view_attach(&view, &array, &scratch, storage, false, error);
    bool is_flat = ok && stored_is_row_major(&array) && !archive->big_endian &&
                   array.dtype->block_elements == 1;
    arena_free(&scratch);
    if (!ok)
        return NULL;
    if (!is_flat)
        return fail_null(error, "a share of the weights is not stored as a plain vector");
    *dtype = array.dtype;
    int64_t first = array.count ? view.first + view.storage.first : 0;
    return bytes_part(archive->arena, storage, dtype_bytes(array.dtype, first),
                      dtype_bytes(array.dtype, array.count));
}
