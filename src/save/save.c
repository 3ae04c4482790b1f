#include "base/number.h"
#include "model/document/document.h"
#include "save/parts.h"

static bool write_structure(const Place *place, const Model *model, Error *error) {
    Draft draft;
    if (!draft_open(&draft, place, error))
        return false;
    bool ok = document_write(&(JsonWriter){.file = draft.file}, model, 0, error);
    return draft_finish(&draft, ok, path_join(place->arena, place->path, SAVED_MODEL), error);
}

/* All are looked at first, so that a refusal leaves nothing behind. */
static Place *inspect_places(const LiveJob *job, const char *folder, Arena *arena, Error *error) {
    Place *places = arena_array(arena, Place, job->links.count);
    for (int i = 0; i < job->links.count; i++) {
        places[i] = place_of(arena, folder, &job->links.items[i].process);
        if (!place_inspect(&places[i], error))
            return NULL;
    }
    return places;
}

static bool save_histories(const LiveJob *job, Place *places, SaveResult *result, Error *error) {
    for (int i = 0; i < job->links.count; i++)
        if (!save_history(&places[i], &job->links.items[i], i ? &(SaveResult){0} : result, error))
            return false;
    result->ranks = job->links.count;
    result->world = places->process->world;
    return true;
}

static bool save_job(LiveJob *job, const Model *model, Place *places, char *const *globs, int count,
                     SaveResult *result, Error *error) {
    Model *taken = count ? save_take(job, model, globs, count, error) : NULL;
    bool ok = (taken || !count) && save_histories(job, places, result, error) &&
              write_structure(places, model, error) &&
              (!taken || save_snapshot(places, job, taken, result, error));
    model_release(taken);
    return ok;
}

bool save_run(const Model *model, const char *folder, char *const *globs, int count,
              SaveResult *result, Progress *progress, Error *error) {
    *result = (SaveResult){.step = NONE};
    if (!*folder)
        return fail(error, "name a folder to save the run in");
    Arena arena = {0};
    LiveJob job;
    bool ok = live_job_open(&job, model, progress, error) || fail_in(error, "%s", model->source);
    Place *places = ok ? inspect_places(&job, folder, &arena, error) : NULL;
    ok = places && save_job(&job, model, places, globs, count, result, error);
    if (ok)
        error_set(&result->place, "%s", places->path);
    live_job_close(&job);
    arena_free(&arena);
    return ok;
}

void save_describe(Text *text, const SaveResult *result) {
    bool has_steps = result->has_history && !result->is_logging;
    text_add(text, "saved ");
    if (result->step != NONE)
        text_addf(text, "%s of step %s (%s)%s", number_counted(result->tensors, "tensor").text,
                  number_grouped(result->step).text, number_bytes(result->bytes).text,
                  has_steps ? ", " : " and ");
    if (has_steps)
        text_addf(text, "%s, %s and ", number_counted(result->steps, "step").text,
                  number_counted(result->events, "event").text);
    text_add(text, "the structure");
    text_addf(text, " in %s", result->place.text);
    if (result->world > 1)
        text_addf(text, ", with the steps of %d of %d ranks", result->ranks, result->world);
    if (result->is_unsettled)
        text_add(text, "; the tensors were read while no step was ending");
    if (!result->has_history)
        text_add(text, "; the agent is of an older release, and keeps no history");
}
