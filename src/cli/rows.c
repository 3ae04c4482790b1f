#include "cli/rows.h"

#include "architecture/axes/selection.h"
#include "architecture/guess.h"
#include "lines/search.h"
#include "live/live.h"
#include "report/summary/summary.h"

#include <math.h>

const Option rows_options[] = {
    {"filter", "WORDS", "keep the rows that have each in their path, dtype, kind or shape", 0},
    {"sort", "COLUMN|name", "by a column (text from A, numbers from the largest), or by name", 0},
    {"reverse", NULL, "turn the order round", 0},
    OPTION_JSON,
    {0},
};

static bool is_sliced(const Model *model, const char *text, Arena *arena) {
    const char *bracket = strrchr(text, '[');
    return bracket && model_find_named(model, text) == NONE &&
           model_find_named(model, arena_substring(arena, text, bracket - text)) != NONE;
}

/* A model of just these slices, which must not outlive the one that they are of. */
static Model *gather_slices(const Model *model, char *const *texts, int count, Error *error) {
    Model *slices = model_new(model->source);
    slices->format = model->format;
    for (int i = 0; i < count; i++) {
        Selection selection;
        Tensor *tensor = NULL;
        if (select_tensor(model, texts[i], &slices->arena, &selection, error))
            tensor = model_add_tensor_in(slices, ROOT_MODULE, texts[i], error);
        if (!tensor) {
            model_release(slices);
            return NULL;
        }
        const Tensor *whole = selection.tensor;
        Traits traits = *tensor_traits(whole);
        double bytes_each = (double)traits.bytes / (double)MAX(traits.array.count, 1);
        traits.array = *selection.array;
        traits.bytes = llround(bytes_each * (double)traits.array.count);
        tensor_describe(tensor, &traits);
        tensor->kind = whole->kind;
        tensor->kind_guessed = whole->kind_guessed;
        tensor->undecoded = whole->undecoded;
        tensor->trainable = whole->trainable;
    }
    model_finish(slices, &guesses_from_names);
    return slices;
}

/* True if an argument names what is not in the model's list: a capture or a slice. */
static bool asks_for_unlisted(const Request *request, const Model *model) {
    for (int i = 1; i < request->argument_count; i++) {
        const char *text = request->arguments[i];
        if (model_is_live(model) ? strchr(text, '@') != NULL
                                 : is_sliced(model, text, request->arena))
            return true;
    }
    return false;
}

Status rows_report(const Request *request,
                   bool (*print)(const Request *, const Model *, int glob_count, Error *),
                   Error *error) {
    char *const *globs = request->arguments + 1;
    int count = request->argument_count - 1;
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    if (!asks_for_unlisted(request, model))
        return request_conclude(model, status_of(print(request, model, count, error)), error);
    Model *chosen = model_is_live(model) ? live_select(model, globs, count, NULL, error)
                                         : gather_slices(model, globs, count, error);
    Status status = STATUS_ERROR;
    if (chosen)
        status = request_conclude(chosen, status_of(print(request, chosen, 0, error)), error);
    return request_conclude(model, status, error);
}

bool rows_choose(const Request *request, const Table *table, int glob_count, IntVec *tensors,
                 int *column, Error *error) {
    const Model *model = table->outline.subject->model;
    const char *sort = request_text(request, "sort");
    const char *filter = request_text(request, "filter");
    *column = NONE;
    bool by_name = text_equal(sort, "name");
    if (sort && !by_name && !table_find_column(table, sort, column, error))
        return false;
    if (!tensors_matching(model, request->arguments + 1, glob_count, tensors, error))
        return false;
    if (by_name)
        tensors_sort_by_name(model, tensors);
    if (!filter)
        return true;
    tensors_filter(model, filter, tensors);
    if (!tensors->count)
        return fail(error, "%s: no tensor has '%s' in its path, dtype, kind or shape",
                    model->source, filter);
    return true;
}
