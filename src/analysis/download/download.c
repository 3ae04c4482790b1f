#include "analysis/download/download.h"

#include "io/remote/estimate.h"
#include "io/remote/traffic.h"
#include "io/store.h"
#include "source/training.h"
#include "tensor/slice.h"

static int64_t download_of_window(const Array *array, const Window *window) {
    if (!traffic_is_possible())
        return 0;
    Needs needs = {0};
    array_add_needs(array, window, &needs);
    int64_t size = estimate_download(&needs);
    vec_free(&needs);
    return size;
}

int64_t download_of_array(const Array *array) {
    return download_of_window(array, NULL);
}

/* A folded axis counts in whole rows. */
int64_t download_of_region(const Plane *plane, const Region *region) {
    int64_t index[LIMIT_RANK];
    Window window;
    array_unravel(plane->array, plane->origin, index);
    for (int axis = 0; axis < plane->array->rank; axis++)
        window.axes[axis] = (Range){index[axis], 1, 1};
    if (!plane_is_folded(plane)) {
        for (int i = DOWN; i <= ACROSS; i++)
            window.axes[plane->axes.of[i]] = (Range){region->start[i], region->count[i], 1};
    } else if (plane->axes.of[ACROSS] != NONE) {
        int64_t first = region->start[DOWN] * plane->sizes[ACROSS];
        int64_t count = MIN(region->count[DOWN] * plane->sizes[ACROSS], plane->length - first);
        window.axes[plane->axes.of[ACROSS]] = (Range){first, count, 1};
    }
    return download_of_window(plane->array, &window);
}

/* One pass finds the range, and another counts. */
int64_t download_of_histogram(const Array *array) {
    return estimate_two_passes(download_of_array(array));
}

/* One pass chooses the notation, and another prints. */
int64_t download_of_print(const Array *array, const PrintOptions *options, bool prints_all) {
    if (!traffic_is_possible() || !array_check_readable(array, &(Error){0}))
        return 0;
    Arena arena = {0};
    bool is_cut = array->count > options->threshold;
    int64_t size =
        download_of_array(is_cut ? slice_edges(&arena, array, options->edge_items) : array);
    arena_free(&arena);
    return prints_all ? estimate_two_passes(size) : size;
}

static int64_t add_tensor(int64_t size, const Tensor *tensor) {
    return capped_add(size, download_of_array(tensor_array(tensor)));
}

int64_t download_of_tensors(const Model *model, const int *tensors, int count) {
    int64_t size = 0;
    for (int i = 0; traffic_is_possible() && i < count; i++)
        size = add_tensor(size, model_tensor(model, tensors[i]));
    return size;
}

int64_t download_of_document(const Model *model, int64_t inline_values) {
    int64_t size = 0;
    for (int i = 0; traffic_is_possible() && i < model_tensor_count(model); i++)
        if (tensor_form(model_tensor(model, i))->count <= inline_values)
            size = add_tensor(size, model_tensor(model, i));
    return size;
}

static int64_t download_of_pair(const Array *a, const Array *b) {
    if (!array_check_readable(a, &(Error){0}) || !array_check_readable(b, &(Error){0}))
        return 0;
    return capped_add(download_of_array(a), download_of_array(b));
}

int64_t download_of_diff(const Diff *diff) {
    int64_t size = 0;
    for (int i = 0; traffic_is_possible() && i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->other)
            size = capped_add(size, download_of_pair(diff_own_array(diff, entry), entry->other));
    }
    return size;
}

/* Whole files, since a job may have thousands, and opening each would itself download. */
static int64_t download_of_training_state(const Model *model) {
    if (!model->spares.count)
        return 0;
    Arena arena = {0};
    Store *store = store_another(model->store, &arena);
    Messages paths = training_list_files(model);
    int64_t size = 0;
    for (int i = 0; i < paths.count; i++) {
        const Bytes *file = store_open(store, paths.items[i], &(Error){0});
        if (file && file->is_remote)
            size = capped_add(size, file->size);
    }
    vec_free(&paths);
    arena_free(&arena);
    return size;
}

int64_t download_of_check(const Model *model) {
    if (!traffic_is_possible())
        return 0;
    int64_t size = download_of_training_state(model);
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        if (tensor->piece_of == NONE && tensor->tied_to == NONE)
            size = add_tensor(size, tensor);
    }
    return size;
}
