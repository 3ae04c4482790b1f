#include "ui/tensor/viewed.h"

#include "report/tensor/labels.h"

Viewed *viewed_new(const Model *model) {
    Viewed *viewed = mem_new(Viewed);
    viewed->references = 1;
    viewed->model = model_retain(model);
    return viewed;
}

Viewed *viewed_retain(Viewed *viewed) {
    viewed->references++;
    return viewed;
}

void viewed_release(Viewed *viewed) {
    if (!viewed || --viewed->references)
        return;
    arena_free(&viewed->arena);
    viewed_release(viewed->base);
    viewed_release(viewed->newer);
    model_release(viewed->model);
    free(viewed);
}

void *view_job_new(Screen *view, size_t size, const JobOps *ops, Viewed *viewed) {
    ViewJob *job = job_new(view->app, size, ops, view);
    job->viewed = viewed_retain(viewed);
    return job;
}

const Array *view_job_array(const Job *job) {
    return ((const ViewJob *)job)->viewed->selection.array;
}

bool view_job_blame(Job *job) {
    const Viewed *viewed = ((ViewJob *)job)->viewed;
    return select_blame(viewed->model, viewed->selection.tensor, &job->error);
}

void view_job_done(Job *job) {
    viewed_release(((ViewJob *)job)->viewed);
}

void view_draw_error(Rect area, const Error *error) {
    Text text = {0};
    text_addf(&text, "%s\n\nPress r to reload the source, or Esc to go back.", error->text);
    screen_draw_notice(area, STYLE_ERROR, text.data);
    text_free(&text);
}

/* Of the whole tensor, since a slice may have dropped the axis of tokens. */
static const Meanings *whole_meanings(const Job *job) {
    return viewed_whole(((const ViewJob *)job)->viewed)->selection.meanings;
}

bool view_job_read_labels(Job *job) {
    return labels_read(whole_meanings(job), &job->error);
}

int64_t view_job_download_of_labels(const Job *job) {
    return labels_download(whole_meanings(job));
}
