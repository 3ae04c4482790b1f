#include "cli/follow.h"

#include "cli/output.h"

static const char *address_of(const Request *request) {
    const char *address = request->argument_count ? request->arguments[0] : "";
    return text_starts(address, "live:") ? address + strlen("live:") : address;
}

void follower_finish(Follower *follower, Status status) {
    if (!follower->done) {
        follower->done = true;
        follower->status = status;
        live_watch_stop(follower->watch);
    }
}

void follower_fail(Follower *follower, const char *cause) {
    const char *address = address_of(follower->request);
    if (!follower->done)
        error_set(follower->error, "live%s%s: %s", *address ? ":" : "", address, cause);
    follower_finish(follower, STATUS_ERROR);
}

void follower_flush(Follower *follower) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    if (output_has_no_reader())
        follower_finish(follower, STATUS_FINE);
    else
        follower_fail(follower, "the output cannot be written");
}

void follower_print(Follower *follower, const char *text) {
    output_text(STYLE_PLAIN, text);
    follower_flush(follower);
}

void follower_say(Follower *follower, const LiveProcess *process, const char *more) {
    Text text = {0};
    text_addf(&text, "%s: ", process->address);
    live_status_describe(&text, &process->status);
    text_add(&text, more);
    follower_print(follower, text.data);
    text_free(&text);
}

static void on_event(void *context, LiveEvent event) {
    Follower *follower = context;
    LivePhase phase = follower->state->process.status.phase;
    if (event == LIVE_FAILED || phase == LIVE_LOST)
        follower_fail(follower, follower->state->trouble.text);
    else
        follower->react(follower, event);
    if (phase == LIVE_EXITED)
        follower_fail(follower, "the process has exited");
}

Status follower_run(Follower *follower, const Request *request, Error *error) {
    uv_loop_t loop;
    int result = uv_loop_init(&loop);
    if (result)
        return status_of(fail(error, "%s", uv_strerror(result)));
    follower->request = request;
    follower->error = error;
    follower->watch = live_watch_start(&loop, address_of(request), on_event, follower);
    follower->state = live_watch_state(follower->watch);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return follower->status;
}
