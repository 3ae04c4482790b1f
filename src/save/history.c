/* Adds to steps.jsonl what the process remembers, and the file lacks. */
#include "io/local.h"
#include "save/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* What the file has. */
typedef struct {
    Run run;
    int64_t length; /* without a last line that is torn */
    bool lacks_newline;
} Logged;

static bool read_logged(Arena *arena, const char *path, Logged *logged, Error *error) {
    /* It stays open as long as the arena: closing it would let go of the lock. */
    Bytes *bytes = store_open(local_store_new(arena), path, error);
    char last = '\n';
    bool ok =
        bytes && saved_read_records(bytes, &logged->run, &logged->length, error) &&
        (!logged->length || bytes_read_unconfirmed(bytes, logged->length - 1, &last, 1, error));
    logged->lacks_newline = last != '\n';
    return ok;
}

/* cJSON's own copy would be printed without its last digits. */
static cJSON *copy_exactly(const cJSON *json) {
    int64_t whole;
    if (json_to_int(json, &whole))
        return json_new_int(whole);
    if (cJSON_IsNumber(json))
        return json_new_real(json->valuedouble, false);
    if (!cJSON_IsObject(json))
        return cJSON_Duplicate(json, true);
    cJSON *copy = cJSON_CreateObject();
    for (const cJSON *item = json->child; item; item = item->next)
        json_add(copy, item->string, copy_exactly(item));
    return copy;
}

static void add_line(Text *lines, cJSON *record) {
    json_print(lines, record);
    text_add(lines, "\n");
}

static const RunPoint *in_last_row(const Run *run, const RunSeries *series) {
    bool has =
        series && series->points.count && vec_last(&series->points)->row == run->steps.count - 1;
    return has ? vec_last(&series->points) : NULL;
}

/* A step's number may come twice, after a resume; its seconds tell the two apart. */
static bool is_last_row(const Run *run, const cJSON *record) {
    const RunPoint *seconds = in_last_row(run, run_find_scalar(run, "seconds"));
    double now;
    return json_int(record, "step", NONE) == *vec_last(&run->steps) &&
           (!seconds || !json_to_real(json_get(record, "seconds"), &now) || now == seconds->value);
}

/* A trainer logs after the step has ended, so the last one may have gained figures. */
static bool has_gained(const Run *run, const cJSON *record) {
    const cJSON *item;
    cJSON_ArrayForEach(item, record) {
        const RunSeries *series = run_find_scalar(run, item->string);
        if (text_equal(item->string, "phases"))
            series = &run->phases[PHASE_OTHER];
        bool is_figure = !text_equal(item->string, "step") && !cJSON_IsBool(item);
        if (is_figure && !in_last_row(run, series))
            return true;
    }
    return false;
}

/* The first of `steps` that an earlier save of this process has not written. */
static const cJSON *first_new(const Run *run, const cJSON *steps) {
    const cJSON *first = cJSON_IsArray(steps) ? steps->child : NULL;
    if (!run->steps.count)
        return first;
    const cJSON *after_earlier = first; /* in case that the last row was thinned away */
    for (const cJSON *record = first; record; record = record->next) {
        if (is_last_row(run, record))
            return has_gained(run, record) ? record : record->next;
        if (json_int(record, "step", 0) < *vec_last(&run->steps))
            after_earlier = record->next;
    }
    return after_earlier;
}

static bool has_event(const Run *run, const cJSON *record) {
    int64_t step = json_int(record, "step", NONE);
    for (const RunEvent *one = run->events.items; one < vec_end(&run->events); one++)
        if (one->step == step && text_equal(one->kind, json_string(record, "kind")) &&
            text_equal(one->text, json_string(record, "text")))
            return true;
    return false;
}

static cJSON *restart_event(const Place *place, const Run *run, int64_t step) {
    cJSON *event = cJSON_CreateObject();
    json_add_int(event, "step", step);
    json_add_text(event, "kind", "resume");
    json_add_text(event, "text",
                  arena_printf(place->arena, "a new process; the one before reached step %lld",
                               (long long)*vec_last(&run->steps)));
    return event;
}

static void add_news(Text *lines, const Place *place, const Run *run, const cJSON *history,
                     SaveResult *result) {
    const Run *known = place_is_own(place) ? run : &(Run){0};
    const cJSON *first = first_new(known, json_get(history, "steps"));
    int64_t first_step = json_int(first, "step", 0);
    if (first && run->steps.count && known != run)
        add_line(lines, restart_event(place, run, first_step));
    int64_t thinned_before = json_int(history, "thinned_before", 0);
    if (first && first_step < thinned_before)
        text_addf(lines, "{\"thinned_before\":%lld}\n", (long long)thinned_before);
    for (const cJSON *record = first; record; record = record->next) {
        add_line(lines, copy_exactly(record));
        result->steps++;
    }
    const cJSON *event;
    cJSON_ArrayForEach(event, json_get(history, "events")) {
        if (has_event(known, event))
            continue;
        add_line(lines, copy_exactly(event));
        result->events++;
    }
}

static bool write_at(int file, const char *path, const Text *lines, int64_t offset, Error *error) {
    if (ftruncate(file, offset) != 0)
        return fail_system(error, path, errno);
    for (size_t done = 0; done < lines->length;) {
        ssize_t written =
            pwrite(file, lines->data + done, lines->length - done, offset + (int64_t)done);
        if (written < 0 && errno != EINTR)
            return fail_system(error, path, errno);
        done += MAX(written, 0);
    }
    return true;
}

static bool append(const Place *place, int file, const char *path, const cJSON *history,
                   SaveResult *result, Error *error) {
    Logged logged = {0};
    Text lines = {0};
    bool ok = read_logged(place->arena, path, &logged, error);
    if (ok) {
        text_add(&lines, logged.lacks_newline ? "\n" : "");
        add_news(&lines, place, &logged.run, history, result);
    }
    /* The mark comes last, so that after a failure the process is still taken for a new one. */
    ok = ok && write_at(file, path, &lines, logged.length, error) && place_claim(place, error);
    text_free(&lines);
    run_free(&logged.run);
    return ok;
}

/* Whoever writes the log holds this lock. Some file systems have none to give. */
static bool is_being_written(int file) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return fcntl(file, F_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES);
}

static bool ask_history(Link *link, Arena *arena, const cJSON **history, Error *error) {
    Frame reply = {0};
    bool ok = !live_offers(&link->process, "history") ||
              (link_send(link, frame_request("history"), error) &&
               link_receive(link, arena, &reply, error));
    *history = reply.json;
    return ok;
}

bool save_history(Place *place, Link *link, SaveResult *result, Error *error) {
    const cJSON *history;
    if (!ask_history(link, place->arena, &history, error))
        return false;
    result->has_history = history;
    if (!place_inspect(place, error) || (!place->mark && !place_claim(place, error)))
        return false;
    const char *path = path_join(place->arena, place->path, SAVED_STEPS);
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (file == NONE)
        return fail_system(error, path, errno);
    result->is_logging = is_being_written(file);
    bool ok = place_inspect(place, error);
    if (ok && !result->is_logging)
        ok = append(place, file, path, history, result, error);
    else if (ok && !place_is_own(place))
        ok = fail(error, "%s: another process is writing its run there; name another folder",
                  place->path);
    close(file);
    return ok;
}
