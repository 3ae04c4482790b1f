/* Writes beside the destination and renames, so that it is never left partial. */
#include "architecture/axes/selection.h"
#include "cli/command.h"
#include "cli/endings.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "formats/numpy/npy.h"
#include "io/store.h"
#include "tensor/stacked.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* For the signal handler, which has no other way to reach it. */
static char partial_path[PATH_MAX];

static void remove_partial_and_end(int signal_number) {
    unlink(partial_path);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static bool write_and_close(FILE *file, const char *path, const Array *array, Error *error) {
    if (!file)
        return fail_system(error, path, errno);
    if (!npy_write(file, array, NULL, error)) {
        fclose(file);
        return fail_in(error, "%s", path);
    }
    if (fclose(file) != 0)
        return fail_system(error, path, errno);
    return true;
}

static bool write_by_renaming(const char *path, const Array *array, Arena *arena, Error *error) {
    char resolved[PATH_MAX];
    const char *destination = realpath(path, resolved) ? resolved : path; /* write through links */
    snprintf(partial_path, sizeof partial_path, "%s/.tenscope-%ld.part",
             path_folder(arena, destination), (long)getpid());
    endings_catch(remove_partial_and_end);
    signal(SIGXFSZ, SIG_IGN); /* a quota then fails the write, as a full disk does */
    bool ok = write_and_close(fopen(partial_path, "wbx"), path, array, error);
    if (ok && rename(partial_path, destination) != 0)
        ok = fail_system(error, path, errno);
    if (!ok)
        unlink(partial_path);
    return ok;
}

static bool write_to(const char *path, const Model *model, const Array *array, Arena *arena,
                     Error *error) {
    struct stat status;
    if (text_equal(path, "-")) {
        if (isatty(STDOUT_FILENO))
            return fail(error, "not writing binary data to a terminal");
        return npy_write(stdout, array, NULL, error) || output_has_no_reader();
    }
    if (store_holds(model->store, path))
        return fail(error, "%s: is one of the model's own files; export to another name", path);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_and_close(fopen(path, "wb"), path, array, error);
    return write_by_renaming(path, array, arena, error);
}

static bool check_alike(const Model *model, const Selection *first, const Selection *other,
                        Error *error) {
    if (!array_check_readable(other->array, error))
        return select_blame(model, other->tensor, error);
    bool same_shape = array_same_shape(first->array, other->array);
    if (same_shape && first->array->dtype->repr == other->array->dtype->repr)
        return true;
    return fail(error, "%s: '%s' and '%s' differ in %s, so they cannot be stacked; narrow the glob",
                model->source, tensor_path(first->tensor), tensor_path(other->tensor),
                same_shape ? "dtype" : "shape");
}

/* What a glob matches is stacked, in the order of the tree. */
static const Array *array_of(const Model *model, const Selections *found, Arena *arena,
                             Error *error) {
    const Array **arrays = arena_array(arena, const Array *, found->count);
    for (int i = 0; i < found->count; i++) {
        if (!check_alike(model, found->items, &found->items[i], error))
            return NULL;
        arrays[i] = found->items[i].array;
    }
    return found->are_of_glob ? stacked_new(arena, arrays, found->count, error) : arrays[0];
}

static bool export_tensor(const Request *request, const Model *model, const char *path,
                          Error *error) {
    Selections found;
    if (!select_many(model, request->arguments[1], false, request->arena, &found, error))
        return false;
    const Array *array = array_of(model, &found, request->arena, error);
    if (!array)
        return false;
    Work work = {.doing = "exporting",
                 .download = download_in_order(array),
                 .cheaper = "take a slice",
                 .prints = text_equal(path, "-")};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    bool written = write_to(path, model, array, request->arena, error);
    meter_stop(&meter);
    for (int i = 0; written && i < found.count; i++)
        tell_provenance(found.items[i].tensor);
    return written;
}

static Status run(const Request *request, Error *error) {
    const char *path = request_text(request, "output");
    if (!path)
        return status_of(fail(error, "export needs -o FILE.npy"));
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    bool ok = export_tensor(request, model, path, error);
    model_release(model);
    return status_of(ok);
}

static const Option options[] = {
    {"output", "FILE", "the .npy file to write, or - for standard output", 'o'},
    {0},
};

static const Example examples[] = {
    {"a quantized weight, for NumPy", "export model.gguf output.weight -o head.npy"},
    {0},
};

const Command command_export = {
    .name = "export",
    .arguments = "SOURCE TENSOR",
    .topic = TOPIC_VALUES,
    .summary = "a tensor's decoded values, as a .npy file",
    .options = options,
    .examples = examples,
    .run = run,
};
