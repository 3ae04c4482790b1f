/* Prints what a live process does, a line at a time. */
#include "base/number.h"
#include "cli/follow.h"
#include "cli/output.h"

typedef struct {
    Follower follower;
    int64_t left; /* steps, or with --modules samples, to print; NONE for all */
    bool json, modules;
    LivePhase told;
    bool told_limit, told_unread, told_doubt;
    Text line;
} Watcher;

static void print_json(Watcher *watcher, const char *event, int64_t step, cJSON *json) {
    json_add_text(json, "event", event);
    json_add_int(json, "step", step);
    text_clear(&watcher->line);
    json_print(&watcher->line, json);
    puts(watcher->line.data);
    follower_flush(&watcher->follower);
}

/* Adds the latest of the series to both forms, if it is from this step. */
static void add_latest(Watcher *watcher, cJSON *json, const char *name, const Series *series,
                       int64_t step) {
    if (series->count && series->step == step) {
        json_add_real(json, name, series->latest);
        text_addf(&watcher->line, "  %s %s", name, number_rounded(series->latest, 6).text);
    }
}

static void print_line(Watcher *watcher) {
    if (!watcher->json)
        follower_print(&watcher->follower, text_string(&watcher->line));
    text_clear(&watcher->line);
}

static void print_report(Watcher *watcher, const char *event, int64_t step, cJSON *json) {
    if (watcher->json)
        print_json(watcher, event, step, json);
    else
        cJSON_Delete(json);
    text_clear(&watcher->line);
}

static void print_step(Watcher *watcher) {
    const LiveState *state = watcher->follower.state;
    int64_t step = state->history.step;
    cJSON *json = cJSON_CreateObject();
    cJSON *scalars = json_add(json, "scalars", cJSON_CreateObject());
    text_addf(&watcher->line, "step %s", number_grouped(step).text);
    for (int i = 0; i < state->history.scalars.count; i++) {
        const NamedSeries *scalar = &state->history.scalars.items[i];
        add_latest(watcher, scalars, scalar->name, &scalar->series, step);
    }
    print_line(watcher);
    print_report(watcher, "step", step, json);
}

/* It may come before the line of its step, or several after. */
static void print_sample(Watcher *watcher) {
    const History *history = &watcher->follower.state->history;
    text_addf(&watcher->line, "modules in step %s", number_grouped(history->sample_step).text);
    print_line(watcher);
    cJSON *json = cJSON_CreateObject();
    cJSON *modules = json_add(json, "modules", cJSON_CreateObject());
    if (history->clipped)
        json_add_bool(json, "clipped", true);
    if (history->evaluation)
        json_add_bool(json, "evaluation", true);
    for (int i = 0; i < history->modules.count; i++) {
        const ModuleHistory *module = &history->modules.items[i];
        cJSON *row = json_add(modules, module->path, cJSON_CreateObject());
        text_addf(&watcher->line, "  %s", *module->path ? module->path : "(all)");
        for (int m = 0; m < MEASURE_COUNT; m++)
            add_latest(watcher, row, measure_names[m], &module->measures[m], history->sample_step);
        if (!*module->path && history->clipped)
            text_add(&watcher->line, "  (gradients after clipping)");
        if (!*module->path && history->evaluation)
            text_add(&watcher->line, "  (activations of an evaluation batch)");
        print_line(watcher);
    }
    print_report(watcher, "sample", history->sample_step, json);
}

static cJSON *fault_to_json(const LiveFault *fault) {
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "kind", fault->kind);
    json_add_int(json, "step", fault->step);
    json_add_text(json, "module", *fault->module || *fault->module_type ? fault->module : NULL);
    json_add_text(json, "report", *fault->report ? fault->report : NULL);
    cJSON *tensors = json_add(json, "tensors", cJSON_CreateArray());
    for (int i = 0; i < fault->tensor_count; i++)
        cJSON_AddItemToArray(tensors, json_new_text(fault->tensors[i]));
    return json;
}

static void print_findings(Watcher *watcher, const LiveFault *fault) {
    for (int i = 1; i < fault->suspect_count; i++) {
        const LiveSuspect *suspect = &fault->suspects[i];
        text_addf(&watcher->line, "  then %s: %s", *suspect->module ? suspect->module : "(root)",
                  suspect->text);
        print_line(watcher);
    }
    for (int i = 0; i < fault->remark_count; i++) {
        text_addf(&watcher->line, "  %s", fault->remarks[i]);
        print_line(watcher);
    }
    if (*fault->finding && *fault->report) {
        text_addf(&watcher->line, "  see tenscope %s", fault->report);
        print_line(watcher);
    }
}

static void print_change(Watcher *watcher) {
    Follower *follower = &watcher->follower;
    const LiveProcess *process = live_watch_foremost(follower->watch);
    if (process->status.phase == watcher->told)
        return;
    watcher->told = process->status.phase;
    if (watcher->json) {
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "address", process->address);
        live_status_describe(&watcher->line, &process->status);
        json_add_text(json, "text", watcher->line.data);
        if (watcher->told == LIVE_BROKEN)
            json_add(json, "fault", fault_to_json(&process->status.fault));
        print_report(watcher, live_phase_names[watcher->told], process->status.step, json);
    } else {
        follower_say(follower, process, "");
        if (watcher->told == LIVE_BROKEN)
            print_findings(watcher, &process->status.fault);
    }
    if (watcher->told == LIVE_EXITED)
        follower_finish(follower, STATUS_FINE);
}

static bool arm(Follower *follower) {
    if (request_has(follower->request, "break-on-nan"))
        live_watch_arm(follower->watch, true);
    int count;
    char **given = request_all(follower->request, "break-on", &count);
    Text rules = {0};
    for (int i = 0; i < count; i++)
        text_addf(&rules, "%s,", given[i]);
    Error error;
    bool ok = !count || live_watch_break_on(follower->watch, rules.data, &error);
    if (!ok)
        follower_fail(follower, error.text);
    text_free(&rules);
    return ok;
}

static void react(Follower *follower, LiveEvent event) {
    Watcher *watcher = (Watcher *)follower;
    if (event == LIVE_CONNECTED) {
        live_watch_sample(follower->watch, watcher->modules);
        if (!arm(follower))
            return;
    }
    if (event == LIVE_STEPPED)
        print_step(watcher);
    else if (event == LIVE_SAMPLED)
        print_sample(watcher);
    else
        print_change(watcher);
    if (*follower->state->history.left_out.text && !watcher->told_limit) {
        output_message(follower->state->history.left_out.text);
        watcher->told_limit = true;
    }
    if (*follower->state->history.unread.text && !watcher->told_unread) {
        output_message(follower->state->history.unread.text);
        watcher->told_unread = true;
    }
    if (*follower->state->process.status.break_doubt && !watcher->told_doubt) {
        output_message(follower->state->process.status.break_doubt);
        watcher->told_doubt = true;
    }
    LiveEvent counted = watcher->modules ? LIVE_SAMPLED : LIVE_STEPPED;
    if (event != counted || watcher->left == NONE)
        return;
    watcher->left--;
    if (watcher->left == 0)
        follower_finish(follower, STATUS_FINE);
}

static Status run(const Request *request, Error *error) {
    Watcher watcher = {.follower.react = react,
                       .left = NONE,
                       .json = request_has(request, "json"),
                       .modules = request_has(request, "modules")};
    if (!request_int(request, "count", 1, INT32_MAX, &watcher.left, error))
        return STATUS_ERROR;
    Status status = follower_run(&watcher.follower, request, error);
    text_free(&watcher.line);
    return status;
}

static const Option options[] = {
    {"modules", NULL, "also print each module's weight, gradient, update and activation", 0},
    {"break-on-nan", NULL, "stop the process at its first NaN or Inf", 0},
    {"break-on", "RULE",
     "stop it after a step that meets this rule: spike, or one such as 'grad_norm>10'", 0},
    {"count", "N", "end after this many steps or, with --modules, samples", 'n'},
    {"json", NULL, "print a line of JSON for each event", 0},
    {0},
};

static const Example examples[] = {
    {"ten steps", "watch 4242 --count 10"},
    {"stop the process when the gradients grow", "watch --break-on 'grad_norm>10'"},
    {0},
};

const Command command_watch = {
    .name = "watch",
    .arguments = "[PID|ADDRESS]",
    .topic = TOPIC_RUNS,
    .summary = "print a process's steps and scalars as they come",
    .options = options,
    .examples = examples,
    .run = run,
};
