/* The requests that wait for an evaluation. */
#include "agent/ggml/document.h"
#include "agent/ggml/host.h"
#include "agent/ggml/request.h"
#include "agent/ggml/session.h"
#include "agent/ggml/vec.h"

typedef struct {
    VEC(Port) ports;
    Fault fault; /* if its tensors are asked for */
    Capture capture;
    bool together;
} Wishes;

void capture_free(Capture *capture) {
    pass_release(capture->pass);
    vec_free(&capture->picks);
    capture->pass = NULL;
}

/* A glob takes what it matches, and all that is inside a module that it matches. */
static bool covers(const char *glob, const char *path) {
    char start[PATH_BYTES];
    PRINT(start, "%s", path);
    while (!name_matches(glob, start)) {
        char *dot = strrchr(start, '.');
        if (!dot)
            return false;
        *dot = '\0';
    }
    return true;
}

static bool pick_weights(Model *model, const char *glob, Picks *picks, Error *error) {
    int before = picks->count;
    bool ok = true;
    models_lock();
    for (int i = 0; ok && i < model->weights.count; i++) {
        const char *path = model->weights.items[i].path;
        ok = !covers(glob, path) || picks_add(picks, NONE, INT32_MAX + (int64_t)i, "%s", path);
    }
    models_unlock();
    if (!ok)
        return fail(error, TOO_MANY_NAMES);
    return picks->count > before ||
           fail(error, "no tensor '%s'; a node of the graph is named as in l_out-0@output", glob);
}

static bool add_wish(Session *session, const char *name, Wishes *wishes, Error *error) {
    if (strncmp(name, "@fault", 6) == 0) {
        if (!wishes->fault.pass)
            wishes->fault = control_fault();
        return fault_pick(&wishes->fault, name, &wishes->capture.picks, error);
    }
    if (!strchr(name, '@'))
        return pick_weights(session->model, name, &wishes->capture.picks, error);
    Port *port = vec_try_push(&wishes->ports);
    if (!port)
        return fail(error, TOO_MANY_NAMES);
    if (!port_parse(port, name, error))
        return false;
    for (const Port *other = wishes->ports.items; *port->when && other < port; other++)
        if (*other->when && strcmp(other->when, port->when) != 0)
            return fail(error, "%s and %s are two calls; ask for one at a time", other->when,
                        port->when);
    return true;
}

static bool read_wishes(Session *session, const char *request, Wishes *wishes, Error *error) {
    int count = 0, globs = 0;
    const char *item = request_first(request_get(request, "tensors"));
    if (!item)
        return fail(error, "the request needs 'tensors', as a list of names");
    for (; item; item = request_next(item)) {
        char name[NAME_BYTES];
        if (!request_to_text(item, name, sizeof name))
            return fail(error, "a name must be a string of under %d bytes", NAME_BYTES);
        if (++count > MOST_NAMES || (name_is_glob(name) && ++globs > MOST_GLOBS))
            return fail(error, "a capture takes at most %d names, of which %d globs", MOST_NAMES,
                        MOST_GLOBS);
        if (!add_wish(session, name, wishes, error))
            return false;
    }
    return !wishes->fault.pass || !wishes->ports.count ||
           fail(error, "ask for the tensors of a break apart from those of a step");
}

/* Whether it has all that the order names, or the order names what is not in its graph. */
static bool can_serve(const Pass *kept, const Order *order) {
    if (kept->model != order->model || kept->step < order->at ||
        !order_fits(order, &kept->graph->stage))
        return false;
    Picks picks = {0};
    bool found = order_pick(order, kept->graph, &picks, &(Error){0});
    bool is_whole = true;
    for (int i = 0; found && i < picks.count; i++) {
        int node = picks.items[i].node;
        const Copy *copy = &kept->copies[node];
        bool suffices =
            copy->bytes || copy->absence || (copy->moments && order->want != WANT_VALUES);
        is_whole &= suffices || kept->graph->nodes.items[node].kind == NODE_WEIGHT;
    }
    vec_free(&picks);
    return is_whole;
}

/* A reference to the pass that fills the order, or NULL while there is none. */
static Pass *look_for_pass(Order *order, int64_t *hold) {
    if (order_result(order))
        return pass_retain(order->pass);
    int64_t before = *hold;
    *hold = control_pulse().hold;
    Pass *kept = *hold != before ? control_kept() : NULL;
    if (kept && can_serve(kept, order))
        return kept;
    pass_release(kept);
    return NULL;
}

static bool fail_to_wait(const Order *order, Error *error) {
    Pulse pulse = control_pulse();
    if (pulse.hold)
        return fail(error,
                    "the process is held after step %lld, and did not keep that of it; ask "
                    "again, and step or resume meanwhile",
                    (long long)pulse.step);
    const char *when = "";
    for (int i = 0; !*when && i < order->port_count; i++)
        when = order->ports[i].when;
    const char *advice = pulse.is_running
                             ? "the process is busy with others, so raise TENSCOPE_TIMEOUT"
                             : "ask again, and send a prompt meanwhile";
    return fail(error, "no evaluation%s%s came in time; %s", *when ? " for " : "", when, advice);
}

static bool keep_waiting(Session *session, const Order *order, double deadline, Error *error) {
    if (order->pass) /* its evaluation is under way, and is worth any wait */
        return reading_wait(session, error);
    if (host_now() >= deadline)
        return fail_to_wait(order, error);
    return reading_find_model(session, deadline, error) && reading_wait(session, error);
}

/* Returns a reference. */
static Pass *await_pass(Session *session, Order *order, double deadline, Error *error) {
    int64_t hold = 0;
    Pass *pass = look_for_pass(order, &hold);
    if (pass)
        return pass;
    orders_post(order);
    while (!pass && keep_waiting(session, order, deadline, error))
        pass = look_for_pass(order, &hold);
    orders_withdraw(order);
    return pass;
}

static bool capture_ports(Session *session, const char *request, double deadline, Wishes *wishes,
                          Error *error) {
    bool values = true;
    Order order = {
        .model = session->model, .ports = wishes->ports.items, .port_count = wishes->ports.count};
    if (!request_bool(request, "values", &values, error) ||
        !request_int(request, "at", &order.at, error))
        return false;
    order.want = values ? WANT_VALUES : WANT_STATISTICS;
    Capture *capture = &wishes->capture;
    capture->pass = await_pass(session, &order, deadline, error);
    return capture->pass && order_pick(&order, capture->pass->graph, &capture->picks, error);
}

/* One tensor that cannot be had among others is listed as absent. */
static bool check_presence(const Capture *capture, bool needs_all, Error *error) {
    for (const Pick *pick = capture->picks.items; pick != vec_end(&capture->picks); pick++) {
        const char *absence = pick->node == NONE ? NULL : pass_absence(capture->pass, pick->node);
        if (absence && (needs_all || capture->picks.count == 1))
            return fail(error, "no %s in step %lld: %s", pick->name, (long long)capture->pass->step,
                        absence);
    }
    return true;
}

static bool capture_all(Session *session, const char *request, Wishes *wishes, Error *error) {
    double deadline;
    if (!reading_deadline(request, &deadline, error) ||
        !request_bool(request, "together", &wishes->together, error) ||
        !reading_find_model(session, deadline, error) ||
        !read_wishes(session, request, wishes, error))
        return false;
    wishes->capture.pass = pass_retain(wishes->fault.pass);
    if (wishes->ports.count && !capture_ports(session, request, deadline, wishes, error))
        return false;
    picks_sort(&wishes->capture.picks);
    return !wishes->capture.pass || check_presence(&wishes->capture, wishes->together, error);
}

static void remember(Session *session, Capture capture) {
    Capture *captures = session->captures;
    capture_free(&captures[MOST_CAPTURES - 1]);
    memmove(captures + 1, captures, (MOST_CAPTURES - 1) * sizeof *captures);
    captures[0] = capture;
}

bool read_capture(Session *session, const char *request, Reply *reply, Error *error) {
    Wishes wishes = {0};
    bool ok = capture_all(session, request, &wishes, error);
    const Pass *pass = wishes.capture.pass;
    if (ok) {
        out_int(&reply->json, "step", pass ? pass->step : control_pulse().step);
        if (wishes.together)
            out_bool(&reply->json, "together", true);
        document_write_picks(&reply->json, session->model, pass, &wishes.capture.picks);
    }
    if (ok && pass)
        remember(session, wishes.capture);
    else
        capture_free(&wishes.capture);
    vec_free(&wishes.ports);
    pass_release(wishes.fault.pass);
    return ok;
}

/* Returns a reference, or NULL while there is none. A server may be idle for hours, so it then
 * answers with the last graph that was copied. */
static Graph *look_for_graph(Order *order, bool *is_current) {
    const Pass *pass = order_result(order);
    *is_current = pass;
    if (pass)
        return graph_retain(pass->graph);
    Pulse pulse = control_pulse();
    models_lock();
    Graph *graph = pulse.is_running ? NULL : graph_retain(order->model->graph);
    models_unlock();
    *is_current = graph && pulse.hold && graph->step == pulse.step;
    return graph;
}

bool read_record(Session *session, const char *request, Reply *reply, Error *error) {
    double deadline;
    if (!reading_deadline(request, &deadline, error) ||
        !reading_find_model(session, deadline, error))
        return false;
    Order order = {.model = session->model};
    orders_post(&order);
    bool is_current;
    Graph *graph = look_for_graph(&order, &is_current);
    while (!graph && keep_waiting(session, &order, deadline, error))
        graph = look_for_graph(&order, &is_current);
    orders_withdraw(&order);
    if (!graph)
        return false;
    out_int(&reply->json, "step", graph->step);
    document_write_structure(&reply->json, session->model, graph, is_current);
    graph_release(graph);
    return true;
}
