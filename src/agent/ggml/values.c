#include "agent/ggml/values.h"

#include "agent/ggml/host.h"

#include <fcntl.h>
#include <unistd.h>

const char *weight_absence(const Weight *weight) {
    if (!form_can_decode(&weight->form))
        return "ggml has no decoder for its type";
    if (weight->memory)
        return NULL;
    if (weight->is_trained)
        return "it is being trained, and is not in the CPU's memory";
    return weight->file == NONE ? "it is repacked or on a device, and came from no GGUF file"
                                : NULL;
}

static bool is_unchanged(const struct stat *now, const struct stat *then) {
    return now->st_dev == then->st_dev && now->st_ino == then->st_ino &&
           now->st_size == then->st_size && now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static bool open_file(Values *values, const ModelFile *file, const char *path, Error *error) {
    struct stat now;
    values->file = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (values->file != NONE && fstat(values->file, &now) == 0 && is_unchanged(&now, &file->status))
        return true;
    values_close(values);
    return fail(error,
                "%s is repacked or on a device, so it is read from %s, which has changed or gone "
                "since it was loaded",
                path, file->path);
}

/* A device is never touched: its buffers may abort when they are read, or hold another layout. */
bool values_of_weight(Values *values, Model *model, const char *path, Error *error) {
    models_lock();
    const Weight *found = model_weight_at(model, path);
    Weight weight = found ? *found : (Weight){.file = NONE};
    ModelFile file = weight.file == NONE ? (ModelFile){0} : model->files.items[weight.file];
    models_unlock();
    *values = (Values){.form = weight.form, .bytes = weight.memory, .model = model, .file = NONE};
    if (!found)
        return fail(error, "no tensor '%s'", path);
    if (weight_absence(&weight))
        return fail(error, "%s: %s", path, weight_absence(&weight));
    values->offset = weight.offset;
    return weight.memory || (file.path && open_file(values, &file, path, error));
}

void values_close(Values *values) {
    if (values->model && values->file != NONE)
        close(values->file);
    values->file = NONE;
}

bool values_fetch(Values *values, int64_t first, int64_t count, void *out, Error *error) {
    size_t start = form_bytes(&values->form, first), size = form_bytes(&values->form, count);
    if (values->tick && !values->tick(values->tick_data, error))
        return false;
    if (!values->bytes)
        return pread(values->file, out, size, values->offset + start) == (ssize_t)size ||
               fail(error, "the model's file can no longer be read");
    if (!values->model) {
        memcpy(out, values->bytes + start, size);
        return true;
    }
    if (!host_page_in(values->bytes + start, size))
        return fail(error, "the model's file has been cut short or cannot be read; restart the "
                           "program before it is used again");
    models_lock(); /* which keeps the program from freeing it meanwhile */
    bool is_there = !values->model->is_freed;
    if (is_there)
        memcpy(out, values->bytes + start, size);
    models_unlock();
    return is_there || fail(error, "the program has freed the model");
}

/* The piece of the tensor that was fetched last, as it is sent. */
typedef struct {
    int64_t first, count;
    _Alignas(16) char bytes[PIECE * sizeof(double)];
} Piece;

/* Fetches from the block that holds element `at`, and no further than that of `last`. */
static bool fetch_piece(Values *values, int64_t at, int64_t last, Piece *piece, Error *error) {
    const GgmlTraits *traits = ggml.get_type_traits(values->form.type);
    int64_t block = traits->block_elements;
    piece->first = at - at % block;
    piece->count = MIN(last - last % block + block - piece->first, PIECE);
    if (!form_is_packed(&values->form))
        return values_fetch(values, piece->first, piece->count, piece->bytes, error);
    _Alignas(16) char blocks[sizeof piece->bytes];
    if (!values_fetch(values, piece->first, piece->count, blocks, error))
        return false;
    traits->to_float(blocks, (float *)piece->bytes, piece->count);
    return true;
}

static bool add_row(Values *values, int64_t row, Range range, Output *out, Error *error) {
    size_t size = form_is_packed(&values->form) ? sizeof(float) : form_bytes(&values->form, 1);
    char *to = out_extend(out, range.count * size);
    if (!to)
        return fail(error, "the process has no memory to spare for the window");
    int64_t at = row * values->form.ne[0] + range.start;
    int64_t last = at + (range.count - 1) * range.step;
    Piece piece;
    while (at <= last) {
        if (!fetch_piece(values, at, range.step < PIECE ? last : at, &piece, error))
            return false;
        for (; at <= last && at < piece.first + piece.count; at += range.step, to += size)
            memcpy(to, piece.bytes + (at - piece.first) * size, size);
    }
    return true;
}

bool values_window(Values *values, const Range *ranges, Output *out, Error *error) {
    int64_t rows = ranges[1].count * ranges[2].count * ranges[3].count;
    for (int64_t i = 0; i < rows; i++) {
        int64_t row = 0, stride = 1, rest = i;
        for (int axis = 1; axis < GGML_AXES; axis++) {
            row += (ranges[axis].start + rest % ranges[axis].count * ranges[axis].step) * stride;
            rest /= ranges[axis].count;
            stride *= values->form.ne[axis];
        }
        if (!add_row(values, row, ranges[0], out, error))
            return false;
    }
    return true;
}
