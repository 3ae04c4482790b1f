#include "report/health/course.h"

#include "base/number.h"

enum { LABEL_COLUMNS = 12, MOST_STEPS_LISTED = 8 };

bool course_has_row(const Health *health, CourseRow row) {
    if (row == COURSE_FINAL)
        return health->course.original != NONE && health->course.has_gone_bad;
    return health->course.has_gone_bad && (row != COURSE_UNREAD || health->course.unread);
}

static void add_name(Line *line, const Health *health, int snapshot) {
    line_add(line, STYLE_BOLD, text_after_last(health->model->snapshots.items[snapshot].path, '/'));
}

static void add_first_bad(Line *line, const Health *health) {
    const Course *course = &health->course;
    if (course->first_bad == NONE) {
        line_add(line, STYLE_PLAIN, "the model beside the checkpoints");
        return;
    }
    add_name(line, health, course->first_bad);
    line_addf(line, STYLE_PLAIN, "  %s", course->judged[course->first_bad].reason);
}

static void add_last_sound(Line *line, const Health *health) {
    const Course *course = &health->course;
    if (course->last_sound != NONE)
        add_name(line, health, course->last_sound);
    else
        line_add(line, STYLE_PLAIN, course->unread ? "none of those that were read" : "none");
}

static void add_final(Line *line, const Health *health) {
    line_add(line, STYLE_PLAIN, "a copy of ");
    add_name(line, health, health->course.original);
}

static void add_unread(Line *line, const Health *health) {
    const Course *course = &health->course;
    const Model *model = health->model;
    line_addf(line, STYLE_DIM, "%s of %s", number_grouped(course->unread).text,
              number_counted(model->snapshots.count, "checkpoint").text);
    const char *before = course->unread > 1 ? ": steps " : ": step ";
    for (int i = 0; course->unread <= MOST_STEPS_LISTED && i < model->snapshots.count; i++) {
        if (course->judged[i].verdict != VERDICT_UNREAD)
            continue;
        line_addf(line, STYLE_DIM, "%s%lld", before, (long long)model->snapshots.items[i].step);
        before = ", ";
    }
    if (course->stopped)
        line_addf(line, STYLE_WARNING, "; the search stopped: %s", course->stopped);
}

void course_add_row(Line *line, const Health *health, CourseRow row) {
    static const struct {
        const char *label;
        Style style;
        void (*add)(Line *line, const Health *health);
    } rows[COURSE_ROWS] = {{"first bad", STYLE_ERROR, add_first_bad},
                           {"last sound", STYLE_GOOD, add_last_sound},
                           {"final model", STYLE_GOOD, add_final},
                           {"not read", STYLE_DIM, add_unread}};
    line_addf(line, rows[row].style, "%-*s", LABEL_COLUMNS, rows[row].label);
    rows[row].add(line, health);
}

void course_add_unread(Text *text, const Health *health) {
    const char *noun = health->model->snapshot == NONE ? "checkpoint" : "other checkpoint";
    if (!health->course.unread || health->course.has_gone_bad)
        return;
    text_addf(text, "; %s not read (%s)", number_counted(health->course.unread, noun).text,
              health->course.was_sampled ? "a sample of the weights shows no jump"
                                         : "history --modules looks for a jump in the weights");
}

static cJSON *checkpoint_to_json(const Health *health, int snapshot) {
    if (snapshot == NONE)
        return cJSON_CreateNull();
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "step", health->model->snapshots.items[snapshot].step);
    json_add_text(json, "path", health->model->snapshots.items[snapshot].path);
    if (health->course.judged[snapshot].reason)
        json_add_text(json, "message", health->course.judged[snapshot].reason);
    return json;
}

void course_to_json(JsonWriter *writer, const Health *health) {
    const Course *course = &health->course;
    if (!course->judged)
        return;
    cJSON *json = cJSON_CreateObject();
    json_add(json, "first_bad", checkpoint_to_json(health, course->first_bad));
    json_add(json, "last_sound", checkpoint_to_json(health, course->last_sound));
    if (course->original != NONE)
        json_add(json, "final_is_copy_of", checkpoint_to_json(health, course->original));
    cJSON *read = json_add(json, "read", cJSON_CreateArray());
    cJSON *unread = json_add(json, "not_read", cJSON_CreateArray());
    for (int i = 0; i < health->model->snapshots.count; i++)
        cJSON_AddItemToArray(course->judged[i].verdict == VERDICT_UNREAD ? unread : read,
                             json_new_int(health->model->snapshots.items[i].step));
    if (course->stopped)
        json_add_text(json, "stopped", course->stopped);
    json_write(writer, "checkpoints", json);
}
