#include "live/recall.h"

#include "live/processes.h"

static bool ask(Link *link, Run *run, Error *error) {
    if (!live_offers(&link->process, "history"))
        return fail(error, "its agent is of an older release, and keeps no history; tenscope watch "
                           "prints the steps as they come");
    Arena arena = {0};
    Frame reply;
    bool ok = link_send(link, frame_request("history"), error) &&
              link_receive(link, &arena, &reply, error);
    if (ok)
        run_add_records(run, reply.json);
    arena_free(&arena);
    return ok;
}

bool live_recall(const char *address, Run *run, LiveProcess *process, Error *error) {
    Link link = {.socket = NONE};
    bool ok = live_connect(&link, address, error) && ask(&link, run, error);
    *process = link.process;
    link_close(&link);
    return ok || fail_in(error, "live%s%s", *address ? ":" : "", address);
}

void recall_history_event(Run *run, const cJSON *event) {
    run_add_records(run, event);
    run_bound(run);
}

void recall_step_event(Run *run, const cJSON *event) {
    const cJSON *earlier;
    cJSON_ArrayForEach(earlier, json_get(event, "earlier")) {
        run_add_figures(run, json_int(earlier, "step", 0), json_get(earlier, "scalars"));
    }
    run_add_figures(run, json_int(json_get(event, "status"), "step", 0),
                    json_get(event, "scalars"));
    run_bound(run);
}
