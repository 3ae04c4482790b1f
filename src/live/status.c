#include "live/status.h"

#include "base/number.h"
#include "live/frame.h"

#include <math.h>

const char *const live_phase_names[] = {"connecting",    "running", "idle", "paused", "broken",
                                        "not answering", "exited",  "lost", NULL};

static void add_tensors(LiveFault *fault, const cJSON *names) {
    const cJSON *name;
    cJSON_ArrayForEach(name, names) {
        if (fault->tensor_count < LIVE_FAULT_TENSORS)
            frame_copy_text(fault->tensors[fault->tensor_count++], sizeof *fault->tensors, name);
    }
}

static void read_stack(LiveFault *fault, const cJSON *frames) {
    fault->frame_count = 0;
    const cJSON *json;
    cJSON_ArrayForEach(json, frames) {
        if (fault->frame_count == LIVE_FAULT_FRAMES)
            break;
        LiveFrame *frame = &fault->stack[fault->frame_count++];
        READ_TEXT(frame, place, json);
        READ_TEXT(frame, function, json);
        READ_TEXT(frame, source, json);
        frame->own = cJSON_IsTrue(json_get(json, "own"));
        frame->skipped = MAX(json_int(json, "skipped", 0), 0);
    }
}

static void read_findings(LiveFault *fault, const cJSON *json) {
    READ_TEXT(fault, finding, json);
    fault->suspect_count = 0;
    fault->remark_count = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(json, "suspects")) {
        if (fault->suspect_count == LIVE_FAULT_SUSPECTS)
            break;
        LiveSuspect *suspect = &fault->suspects[fault->suspect_count++];
        READ_TEXT(suspect, module, item);
        READ_TEXT(suspect, text, item);
    }
    cJSON_ArrayForEach(item, json_get(json, "remarks")) {
        if (fault->remark_count < LIVE_FAULT_REMARKS)
            frame_copy_text(fault->remarks[fault->remark_count++], sizeof *fault->remarks, item);
    }
}

static void read_fault(LiveFault *fault, const cJSON *json) {
    READ_TEXT(fault, text, json);
    READ_TEXT(fault, kind, json);
    READ_TEXT(fault, phase, json);
    READ_TEXT(fault, op, json);
    READ_TEXT(fault, module, json);
    READ_TEXT(fault, module_type, json);
    READ_TEXT(fault, place, json);
    READ_TEXT(fault, forward_place, json);
    READ_TEXT(fault, report, json);
    fault->step = json_int(json, "step", 0);
    READ_TEXT(fault, source, json);
    READ_TEXT(fault, forward_source, json);
    READ_TEXT(fault, origin, json);
    read_stack(fault, json_get(json, "stack"));
    read_findings(fault, json);
    fault->tensor_count = 0;
    add_tensors(fault, json_get(json, "tensors"));
    add_tensors(fault, json_get(json, "batch"));
}

static double read_seconds(const cJSON *json, const char *key, double otherwise) {
    double seconds;
    bool sound = json_to_real(json_get(json, key), &seconds) && seconds >= 0 && seconds < 1e10;
    return sound ? seconds : otherwise;
}

static void read_kept(LiveKept *kept, const cJSON *json) {
    kept->inputs = MAX(json_int(json, "inputs", 0), 0);
    kept->outputs = MAX(json_int(json, "outputs", 0), 0);
    kept->left_out = MAX(json_int(json, "left_out", 0), 0);
}

void live_status_read(LiveStatus *status, const cJSON *json) {
    const char *state = json_string(json, "state");
    int phase = state ? text_index(state, live_phase_names) : NONE;
    status->phase = phase != NONE && live_answers(phase) ? phase : LIVE_IDLE;
    status->step = MAX(json_int(json, "step", 0), 0);
    status->stop_at = MAX(json_int(json, "stop_at", NONE), NONE);
    status->seconds = read_seconds(json, "seconds", NAN);
    status->quiet = read_seconds(json, "quiet", 0);
    status->armed = cJSON_IsTrue(json_get(json, "armed"));
    read_kept(&status->kept, json_get(json, "kept"));
    READ_TEXT(status, break_on, json);
    READ_TEXT(status, break_doubt, json);
    READ_TEXT(status, counts, json);
    READ_TEXT(status, place, json);
    read_fault(&status->fault, json_get(json, "fault"));
}

void live_process_read(LiveProcess *process, const cJSON *json) {
    process->pid = json_int(json, "pid", 0);
    process->started = json_int(json, "started", 0);
    process->parent = json_int(json, "parent", 0);
    process->world = (int)CLAMP(json_int(json, "world", 1), 1, INT32_MAX);
    process->rank = (int)CLAMP(json_int(json, "rank", 0), 0, process->world - 1);
    READ_TEXT(process, command, json);
    READ_TEXT(process, job, json);
    READ_TEXT(process, runtime, json);
}

/* They are kept as " one two ". */
void live_offers_read(LiveProcess *process, const cJSON *words) {
    Text text = {0};
    const cJSON *word;
    cJSON_ArrayForEach(word, words) {
        if (cJSON_IsString(word))
            text_addf(&text, " %s", word->valuestring);
    }
    snprintf(process->offers, sizeof process->offers, "%s ", text_string(&text));
    text_free(&text);
}

bool live_offers(const LiveProcess *process, const char *word) {
    char spaced[LIVE_NAME_BYTES];
    snprintf(spaced, sizeof spaced, " %s ", word);
    return strstr(process->offers, spaced);
}

bool live_is_same_process(const LiveProcess *a, const LiveProcess *b) {
    return a->pid == b->pid && a->started == b->started;
}

bool live_is_ggml(const LiveProcess *process) {
    return text_equal(process->runtime, "ggml");
}

void live_process_add_address(Text *text, const LiveProcess *process) {
    text_add(text, process->address);
    if (process->model)
        text_addf(text, "#%d", process->model);
}

void live_status_describe(Text *text, const LiveStatus *status) {
    if (status->phase == LIVE_BROKEN) {
        text_add(text, status->fault.text);
        return;
    }
    text_add(text,
             status->phase == LIVE_LOST ? "lost the connection" : live_phase_names[status->phase]);
    if (status->phase == LIVE_IDLE)
        text_addf(text, " for %.0f s", status->quiet);
    if (status->step && status->phase != LIVE_CONNECTING)
        text_addf(text, "%s step %s", status->phase == LIVE_RUNNING ? "," : " after",
                  number_grouped(status->step).text);
    if (status->phase == LIVE_IDLE && *status->place)
        text_addf(text, ", at %s", status->place);
    if (status->kept.left_out)
        text_addf(text, ", with no room to keep %s of it",
                  number_counted(status->kept.left_out, "tensor").text);
}
