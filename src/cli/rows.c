#include "cli/rows.h"

#include "architecture/axes/selection.h"
#include "architecture/guess.h"
#include "lines/search.h"
#include "live/live.h"
#include "report/summary/summary.h"
#include "source/run/saved.h"
#include "source/run/state.h"
#include "tensor/slice.h"

#include <math.h>

const Option rows_options[] = {
    {"filter", "WORDS",
     "keep the rows that have all these words in their path, dtype, kind or shape", 0},
    {"sort", "COLUMN|name", "sort by name, or by a column; numbers from the largest", 0},
    {"reverse", NULL, "reverse the order", 0},
    OPTION_JSON,
    {0},
};

static bool add_slice(Model *slices, const char *name, const Selection *selection, Error *error) {
    if (model_find_tensor(slices, name) != NONE)
        return true;
    Tensor *tensor = model_add_tensor_in(slices, ROOT_MODULE, name, error);
    if (!tensor)
        return false;
    const Tensor *whole = selection->tensor;
    Traits traits = *tensor_traits(whole);
    double bytes_each = (double)traits.bytes / (double)MAX(traits.array.count, 1);
    traits.array = *selection->array;
    traits.bytes = llround(bytes_each * (double)traits.array.count);
    tensor_describe(tensor, &traits);
    tensor->kind = whole->kind;
    tensor->kind_guessed = whole->kind_guessed;
    tensor->undecoded = whole->undecoded;
    tensor->trainable = whole->trainable;
    return true;
}

static bool add_slices(Model *slices, const Model *model, const char *text, Error *error) {
    Selections found;
    if (!select_many(model, text, true, &slices->arena, &found, error))
        return false;
    for (const Selection *one = found.items; one < vec_end(&found); one++) {
        const char *name = text;
        if (found.are_of_glob)
            name = arena_printf(&slices->arena, "%s%s", tensor_path(one->tensor), one->slice);
        if (!add_slice(slices, name, one, error))
            return false;
    }
    return true;
}

/* A model of just these slices, which must not outlive the one that they are of. */
static Model *gather_slices(const Model *model, char *const *texts, int count, Error *error) {
    Model *slices = model_new(model->source);
    slices->format = model->format;
    for (int i = 0; i < count; i++)
        if (!add_slices(slices, model, texts[i], error)) {
            model_release(slices);
            return NULL;
        }
    model_finish(slices, &guesses_from_names);
    return slices;
}

/* A token in quotes may hold an @ too. */
static bool is_capture(const Model *model, const char *text) {
    bool has_captures = model_is_live(model) || model_is_saved(model) || state_is_offered(model);
    return has_captures && memchr(text, '@', strcspn(text, "\"'"));
}

/* A capture is in no list that a glob could be tried on. */
static bool is_sliced(const Model *model, const char *text) {
    if (is_capture(model, text))
        return text_ends(text, "]") && strcspn(text, "[") > strcspn(text, "@") &&
               !strpbrk(text, "*?");
    return text[select_glob_length(model, text)];
}

static bool any_is(bool (*test)(const Model *, const char *), const Model *model,
                   char *const *texts, int count) {
    for (int i = 0; i < count; i++)
        if (test(model, texts[i]))
            return true;
    return false;
}

static Model *select_captures(const Model *model, char *const *globs, int count, Error *error) {
    if (model_is_saved(model))
        return saved_select(model, globs, count, error);
    if (state_is_offered(model))
        return state_select(model, globs, count, error);
    return live_select(model, globs, count, NULL, error);
}

Status rows_report(const Request *request,
                   bool (*print)(const Request *, const Model *, int glob_count, Error *),
                   Error *error) {
    char *const *globs = request->arguments + 1;
    int count = request->argument_count - 1;
    Model *model = request_open(request, 0, error);
    if (!model)
        return STATUS_ERROR;
    bool has_slices = any_is(is_sliced, model, globs, count);
    if (!has_slices && !any_is(is_capture, model, globs, count))
        return request_conclude(model, status_of(print(request, model, count, error)), error);
    Model *chosen = has_slices ? gather_slices(model, globs, count, error)
                               : select_captures(model, globs, count, error);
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
