#include "source/run/trainer_log.h"

#include "source/training.h"

static void add_entry(Run *run, const cJSON *entry) {
    int64_t step;
    if (!json_to_int(json_get(entry, "step"), &step))
        return;
    run_add_step(run, step);
    const cJSON *item;
    double number;
    cJSON_ArrayForEach(item, entry) {
        if (!text_equal(item->string, "step") && json_to_real(item, &number))
            run_set_scalar(run, text_equal(item->string, "learning_rate") ? "lr" : item->string,
                           number);
    }
}

bool trainer_log_read(const Model *model, Run *run, RunCursor *cursor, Error *error) {
    if (cursor->size)
        return true;
    Arena scratch = {0};
    Bytes *bytes = training_open(model, model->run_log, &scratch, error);
    const cJSON *json = bytes ? json_read(&scratch, bytes, 0, bytes->size, error) : NULL;
    const cJSON *entries = json_get(json, "log_history");
    const cJSON *entry;
    cJSON_ArrayForEach(entry, entries) add_entry(run, entry);
    if (json)
        cursor->size = bytes->size;
    arena_free(&scratch);
    return json;
}
