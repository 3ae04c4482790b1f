/* The requests that are answered from what is there already. */
#include "agent/ggml/document.h"
#include "agent/ggml/host.h"
#include "agent/ggml/request.h"
#include "agent/ggml/session.h"
#include "base/limits.h"

enum { USUAL_TIMEOUT = 30 };

bool reading_deadline(const char *request, double *deadline, Error *error) {
    int64_t seconds = USUAL_TIMEOUT;
    if (!request_int(request, "timeout", &seconds, error))
        return false;
    *deadline = host_now() + (double)seconds;
    return true;
}

/* A connection stays with its model, since another one's values under the same names would be
 * taken for the old one's. Only `structure` moves on. */
bool reading_find_model(Session *session, double deadline, Error *error) {
    while (!session->model) {
        session->model = models_numbered(session->model_number);
        if (session->model)
            break;
        Model *first = models_numbered(0);
        model_release(first);
        if (first && session->model_number)
            return fail(error, "the process has no model %lld; tenscope ps lists them",
                        (long long)session->model_number);
        if (host_now() >= deadline)
            return fail(error, "the process has no model yet, or has freed it");
        if (!reading_wait(session, error))
            return false;
    }
    return !model_is_freed(session->model) || fail(error, "the program has freed the model");
}

bool read_models(Session *session, const char *request, Reply *reply, Error *error) {
    (void)session, (void)request, (void)error;
    out_list(&reply->json, "models");
    Model *model;
    for (int i = 0; (model = models_numbered(i)); i++) {
        models_lock();
        out_object(&reply->json, NULL);
        out_text(&reply->json, "name", model->name);
        out_int(&reply->json, "params", model->params);
        out_end_object(&reply->json);
        models_unlock();
        model_release(model);
    }
    out_end_list(&reply->json);
    return true;
}

bool read_structure(Session *session, const char *request, Reply *reply, Error *error) {
    double deadline;
    model_release(session->model);
    session->model = NULL;
    if (!reading_deadline(request, &deadline, error) ||
        !reading_find_model(session, deadline, error))
        return false;
    out_int(&reply->json, "step", control_pulse().step);
    document_write_structure(&reply->json, session->model, NULL, false);
    return true;
}

typedef struct {
    Values values;
    const Moments *moments; /* of a capture that kept nothing else */
    int64_t step;
} Found;

static bool open_captured(const Pass *pass, const Pick *pick, Found *found, Error *error) {
    const Node *node = &pass->graph->nodes.items[pick->node];
    const Copy *copy = &pass->copies[pick->node];
    found->step = pass->step;
    if (node->kind == NODE_WEIGHT)
        return values_of_weight(&found->values, pass->model, node->name, error);
    if (pass_absence(pass, pick->node))
        return fail(error, "%s: %s", pick->name, pass_absence(pass, pick->node));
    found->values = (Values){.form = node->form, .bytes = copy->bytes};
    found->moments = copy->bytes ? NULL : copy->moments;
    return true;
}

static bool open_named(Session *session, const char *name, double deadline, Found *found,
                       Error *error) {
    for (const Capture *one = session->captures; one < session->captures + MOST_CAPTURES; one++)
        for (const Pick *pick = one->picks.items; pick != vec_end(&one->picks); pick++)
            if (pick->node != NONE && strcmp(pick->name, name) == 0)
                return open_captured(one->pass, pick, found, error);
    if (strchr(name, '@'))
        return fail(error, "no tensor '%s' has been captured on this connection", name);
    found->step = control_pulse().step;
    return reading_find_model(session, deadline, error) &&
           values_of_weight(&found->values, session->model, name, error);
}

static bool open_tensor(Session *session, const char *request, Found *found, Error *error) {
    char name[NAME_BYTES];
    double deadline;
    *found = (Found){0};
    if (!request_to_text(request_get(request, "tensor"), name, sizeof name))
        return fail(error, "the request needs 'tensor', as a string of under %d bytes", NAME_BYTES);
    if (!reading_deadline(request, &deadline, error) ||
        !open_named(session, name, deadline, found, error))
        return false;
    found->values.tick = session_tick;
    found->values.tick_data = session;
    return true;
}

static void write_heading(Output *out, const Found *found) {
    out_int(out, "step", found->step);
    out_bool(out, "settled", true);
    form_write(out, &found->values.form);
    out_null(out, "offsets");
}

bool read_stats(Session *session, const char *request, Reply *reply, Error *error) {
    Found found;
    Moments moments;
    if (!open_tensor(session, request, &found, error))
        return false;
    bool ok = found.moments || values_measure(&found.values, &moments, error);
    values_close(&found.values);
    if (ok) {
        write_heading(&reply->json, &found);
        moments_write(&reply->json, "stats", found.moments ? found.moments : &moments);
    }
    return ok;
}

static bool parse_range(const char *list, int64_t size, Range *range) {
    const char *start = request_first(list);
    const char *count = request_next(start);
    const char *step = request_next(count);
    if (!request_to_int(start, &range->start) || !request_to_int(count, &range->count) ||
        !request_to_int(step, &range->step) || request_next(step))
        return false;
    return range->start >= 0 && range->start < size && range->count >= 1 && range->step >= 1 &&
           range->count - 1 <= (size - 1 - range->start) / range->step;
}

static bool parse_ranges(const char *request, const Form *form, Range *ranges, Error *error) {
    const char *item = request_first(request_get(request, "ranges"));
    int64_t count = 1;
    bool fits = true;
    for (int axis = GGML_AXES - 1; fits && axis >= 0; axis--) {
        ranges[axis] = (Range){0, 1, 1};
        if (axis >= form->rank)
            continue;
        fits = parse_range(item, form->ne[axis], &ranges[axis]);
        count *= fits ? ranges[axis].count : 1;
        item = request_next(item);
    }
    if (!fits || item)
        return fail(error, "'ranges' must have a [start, count, step] inside each of the %d axes",
                    form->rank);
    size_t size = form_is_packed(form) ? sizeof(float) : form_bytes(form, 1);
    return count * size <= LIMIT_FRAME_DATA ||
           fail(error, "the window is over the limit of 16 MiB; ask for smaller ones");
}

static bool write_window(Found *found, const char *request, Reply *reply, Error *error) {
    const Form *form = &found->values.form;
    Range ranges[GGML_AXES];
    if (found->moments)
        return fail(error, "only its statistics were captured");
    if (!parse_ranges(request, form, ranges, error) ||
        !values_window(&found->values, ranges, &reply->data, error))
        return false;
    int64_t corner[GGML_AXES] = {0}, counts[GGML_AXES];
    for (int axis = 0; axis < form->rank; axis++)
        counts[axis] = ranges[form->rank - 1 - axis].count;
    write_heading(&reply->json, found);
    out_ints(&reply->json, "corner", corner, form->rank);
    out_ints(&reply->json, "counts", counts, form->rank);
    return true;
}

bool read_window(Session *session, const char *request, Reply *reply, Error *error) {
    Found found;
    if (!open_tensor(session, request, &found, error))
        return false;
    bool ok = write_window(&found, request, reply, error);
    values_close(&found.values);
    return ok;
}
