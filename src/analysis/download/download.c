#include "analysis/download/download.h"

#include "io/remote/estimate.h"
#include "io/remote/traffic.h"
#include "io/store.h"
#include "model/vocabulary.h"
#include "source/training.h"
#include "tensor/edges.h"
#include "tensor/slab.h"

static void add_array(Estimate *estimate, const Array *array) {
    Needs needs = {0};
    array_add_needs(array, NULL, &needs);
    estimate_add(estimate, &needs);
}

static int64_t download_of_passes(const Array *array, bool twice) {
    Estimate estimate = {.twice = twice};
    if (traffic_is_possible())
        add_array(&estimate, array);
    return estimate_finish(&estimate);
}

int64_t download_of_array(const Array *array) {
    return download_of_passes(array, false);
}

/* Each run of a transposed array has a little of every stored row, and the gaps come with it. */
int64_t download_in_order(const Array *array) {
    int64_t once = download_of_array(array);
    int64_t run = once ? slab_long_run(array, repr_size(array->dtype->repr)) : 0;
    if (!run || estimate_fits_cache(once))
        return once;
    Estimate estimate = {0};
    for (int64_t first = 0; first < array->count; first += run) {
        Needs needs = {0};
        array_add_run_needs(array, first, MIN(run, array->count - first), &needs);
        estimate_add(&estimate, &needs);
    }
    return estimate_finish(&estimate);
}

/* A folded axis counts in whole rows. */
int64_t download_of_region(const Plane *plane, const Region *region) {
    if (!traffic_is_possible())
        return 0;
    Region rows = *region;
    if (plane_is_folded(plane)) {
        rows.start[ACROSS] = 0;
        rows.count[ACROSS] = plane->sizes[ACROSS];
    }
    Estimate estimate = {0};
    Needs needs = {0};
    plane_add_needs(plane, &rows, &needs);
    estimate_add(&estimate, &needs);
    return estimate_finish(&estimate);
}

/* One pass finds the range, and another counts. */
int64_t download_of_histogram(const Array *array) {
    return download_of_passes(array, true);
}

/* One pass chooses the notation, and another prints. */
int64_t download_of_print(const Array *array, const PrintOptions *options, bool prints_all) {
    if (!traffic_is_possible() || !array_check_readable(array, &(Error){0}))
        return 0;
    Arena arena = {0};
    bool is_cut = array->count > options->threshold;
    const Array *shown = is_cut ? edges_view(&arena, array, options->edge_items) : array;
    int64_t size = download_of_passes(shown, prints_all);
    arena_free(&arena);
    return size;
}

static void add_tensor(Estimate *estimate, const Tensor *tensor) {
    add_array(estimate, tensor_array(tensor));
}

int64_t download_of_tensors(const Model *model, const int *tensors, int count) {
    Estimate estimate = {0};
    for (int i = 0; traffic_is_possible() && i < count; i++)
        add_tensor(&estimate, model_tensor(model, tensors[i]));
    return estimate_finish(&estimate);
}

int64_t download_of_document(const Model *model, int64_t inline_values) {
    Estimate estimate = {0};
    for (int i = 0; traffic_is_possible() && i < model_tensor_count(model); i++)
        if (tensor_form(model_tensor(model, i))->count <= inline_values)
            add_tensor(&estimate, model_tensor(model, i));
    return estimate_finish(&estimate);
}

/* A weight and its adapted twin are read from the same bytes. */
static void add_pair(Estimate *estimate, const Array *a, const Array *b, bool are_twins) {
    if (!array_check_readable(a, &(Error){0}) || !array_check_readable(b, &(Error){0}))
        return;
    if (!are_twins) {
        add_array(estimate, a);
        add_array(estimate, b);
        return;
    }
    Needs needs = {0};
    array_add_needs(a, NULL, &needs);
    array_add_needs(b, NULL, &needs);
    estimate_add(estimate, &needs);
}

int64_t download_of_diff(const Diff *diff) {
    Estimate estimate = {0};
    for (int i = 0; traffic_is_possible() && i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->other)
            add_pair(&estimate, diff_own_array(diff, entry), entry->other, diff->applied);
    }
    return estimate_finish(&estimate);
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
    Estimate estimate = {.size = download_of_training_state(model)};
    for (int i = 0; i < model->parts.count; i++)
        estimate.size =
            capped_add(estimate.size, vocabulary_download(model, model->parts.items[i]));
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        if (tensor->piece_of == NONE && tensor->tied_to == NONE)
            add_tensor(&estimate, tensor);
    }
    return estimate_finish(&estimate);
}

int64_t download_of_run(const Model *model) {
    if (!traffic_is_possible() || !model->run_log)
        return 0;
    Arena arena = {0};
    const Bytes *log = store_open(store_another(model->store, &arena), model->run_log, &(Error){0});
    int64_t size = log && log->is_remote ? log->size : 0;
    arena_free(&arena);
    return size;
}
