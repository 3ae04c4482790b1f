/* What a check says of the other checkpoints of a run. */
#pragma once

#include "analysis/health/health.h"
#include "lines/line.h"

typedef enum {
    COURSE_FIRST_BAD,
    COURSE_LAST_SOUND,
    COURSE_FINAL,
    COURSE_UNREAD,
    COURSE_ROWS
} CourseRow;

bool course_has_row(const Health *health, CourseRow row);
void course_add_row(Line *line, const Health *health, CourseRow row);

/* "; 4 other checkpoints not read", where there is no row to say so. */
void course_add_unread(Text *text, const Health *health);

/* Adds "checkpoints" to the object that is being written, if the model has any. */
void course_to_json(JsonWriter *writer, const Health *health);
