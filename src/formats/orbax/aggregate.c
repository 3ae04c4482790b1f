#include "formats/orbax/aggregate.h"

#include "formats/flax/flax.h"
#include "formats/orbax/names.h"

const Model *aggregate_open(const Load *load, const char *folder, int *file) {
    Model *model = load->model;
    const char *path = path_join(&model->arena, folder, AGGREGATE_FILE);
    Load own;
    Error error;
    if (!load_open_beside(load, path, &own, &error)) {
        load_report_unread(model, path, &error);
        return NULL;
    }
    *file = own.file;
    own.model = model_new(path);
    own.part = model_whole(own.model);
    own.file = model_add_file(own.model, path, own.bytes);
    model_release_with(&model->arena, own.model);
    bool is_read = format_flax.load(&own, &error);
    if (!is_read && error.kind != ERROR_OTHER) /* as when it has only plain values */
        load_report_unread(model, path, &error);
    for (int i = 0; i < own.model->problems.count; i++)
        model_add_problem(model, "%s", own.model->problems.items[i]);
    return is_read ? own.model : NULL;
}
