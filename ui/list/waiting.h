/* What the screens that read a whole model show of that work. */
#pragma once

#include "ui/app.h"

/* The headline with a bar, once the job has kept the user waiting; or its question, if held. */
void waiting_draw(const Job *job, Rect area, const char *headline);

/* For an area that is empty while the job, which may be NULL, is held. `hint` is a way to
 * download less, or "". False if it is not held. */
bool waiting_draw_question(const Job *job, Rect area, const char *what, const char *hint);

/* Says that a live process has changed the values since, on a row that it takes from `area`. */
void waiting_draw_outdated(Rect *area);
