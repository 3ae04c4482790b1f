/* What the screens that read a whole model show of that work. */
#pragma once

#include "ui/app.h"

/* The headline with a bar, once the job has kept the user waiting. */
void waiting_draw(const Job *job, Rect area, const char *headline);

/* Says that a live process has changed the values since, on a row that it takes from `area`. */
void waiting_draw_outdated(Rect *area);
