#include "ui/tensor/go_token.h"

#include "base/quoted.h"
#include "report/tensor/labels.h"

bool go_token_is_meant(const PlaneView *view, const char *text) {
    bool is_index = !text[strspn(text, "0123456789-+,[] ")];
    return !is_index && meanings_find(view->viewed->selection.meanings, AXIS_TOKENS) != NONE;
}

static bool move_cursor(Viewed *viewed, const char *quoted, Error *error) {
    const Meanings *meanings = viewed->selection.meanings;
    const Array *array = viewed->selection.array;
    int axis = meanings_find(meanings, AXIS_TOKENS);
    int64_t id;
    if (!meanings->find_token(meanings, quoted, &id, error))
        return false;
    int64_t index[LIMIT_RANK];
    array_unravel(array, viewed->cursor, index);
    index[axis] = meaning_index(meanings_at(meanings, axis), id);
    if (index[axis] == NONE || index[axis] >= array->shape[axis])
        return fail(error, "%s is token %lld, which this %s does not have", quoted, (long long)id,
                    viewed->base ? "slice" : "tensor");
    viewed->cursor = array_ravel(array, index);
    return true;
}

typedef struct {
    ViewJob base;
    char quoted[];
} TokenJob;

static void deliver(Job *job) {
    TokenJob *own = (TokenJob *)job;
    if (!job->ok || !move_cursor(own->base.viewed, own->quoted, &job->error))
        app_say(job->app, STYLE_ERROR, "%s", job->error.text);
}

bool go_token(PlaneView *view, const char *text, Error *error) {
    static const JobOps ops = {"reading the tokenizer", view_job_read_labels,       deliver, NULL,
                               view_job_done,           view_job_download_of_labels};
    Text quoted = {0};
    const char *start = text + strspn(text, " ");
    if (quoted_starts(start) && quoted_end(start))
        text_add(&quoted, start);
    else
        quoted_add(&quoted, text, strlen(text));
    bool ok = true;
    if (labels_are_unread(view->viewed->selection.meanings)) {
        TokenJob *job =
            view_job_new(&view->screen, sizeof *job + quoted.length + 1, &ops, view->viewed);
        memcpy(job->quoted, text_string(&quoted), quoted.length + 1);
        job_start(&job->base.job, &view->seeking);
    } else {
        ok = move_cursor(view->viewed, text_string(&quoted), error);
    }
    text_free(&quoted);
    return ok;
}
