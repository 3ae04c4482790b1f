/* The key that saves a live run: it asks for a folder, and then for tensors. */
#include "save/save.h"

#include "live/live.h"
#include "ui/live/attachment.h"

typedef struct {
    Job job;
    Arena arena;
    const char *folder;
    char **globs;
    int count;
    SaveResult result;
} SaveJob;

static bool run_save(Job *job) {
    SaveJob *save = (SaveJob *)job;
    return save_run(job->model, save->folder, save->globs, save->count, &save->result,
                    &job->progress, &job->error);
}

static void deliver_save(Job *job) {
    const SaveResult *result = &((SaveJob *)job)->result;
    if (!job->ok) {
        app_say(job->app, STYLE_ERROR, "%s", job->error.text);
        return;
    }
    Text text = {0};
    save_describe(&text, result);
    if (result->absent)
        text_addf(&text, "; not %s", result->why_absent.text);
    app_say(job->app, result->absent ? STYLE_WARNING : STYLE_GOOD, "%s", text.data);
    text_free(&text);
}

static void save_done(Job *job) {
    arena_free(&((SaveJob *)job)->arena);
}

static bool accept_tensors(Screen *screen, const char *text, Error *error) {
    static const JobOps ops = {"saving", run_save, deliver_save, NULL, save_done, NULL};
    App *app = screen->app;
    Attachment *self = app->attachment;
    if (self->saving)
        return fail(error, "the last save is still under way");
    prompt_keep(&self->save_globs, text);
    SaveJob *save = job_new(app, sizeof *save, &ops, NULL);
    save->folder = arena_string(&save->arena, self->save_folder);
    save->globs = prompt_words(&save->arena, text, &save->count);
    job_start(&save->job, &self->saving);
    return true;
}

static bool accept_folder(Screen *screen, const char *text, Error *error) {
    static const PromptOps tensors = {.label = "with the tensors: ",
                                      .example =
                                          "none (Enter), or patterns such as *@output *@grad *",
                                      .accept = accept_tensors};
    static const PromptOps without_gradients = {.label = "with the tensors: ",
                                                .example =
                                                    "none (Enter), or patterns such as *@output *",
                                                .accept = accept_tensors};
    Attachment *self = screen->app->attachment;
    if (!*text)
        return fail(error, "name a folder");
    prompt_keep(&self->save_folder, text);
    prompt_open(screen, attachment_is_ggml(screen->app) ? &without_gradients : &tensors,
                self->save_globs ? self->save_globs : "");
    return true;
}

void attachment_save(App *app) {
    static const PromptOps folder = {.label = "save the run in: ",
                                     .example = "a folder; Tab completes",
                                     .takes_path = true,
                                     .accept = accept_folder};
    const char *last = app->attachment->save_folder;
    if (!(app_screen(app)->scopes & IN(TENSOR)))
        prompt_open(app_screen(app), &folder, last ? last : "");
}
