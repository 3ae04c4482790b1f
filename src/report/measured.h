/* How a profile reads, in the tree, the graph and the side pane. */
#pragma once

#include "base/number.h"
#include "lines/line.h"
#include "model/profile.h"

/* Of a module, or of `run` like siblings that start with it, together. */
ModuleProfile run_profile(const Model *model, int module, int run);

Digits measured_time(double ms); /* 0.042 ms, 12.5 ms, 1.20 s; "" for NaN */

/* Three columns of MEASURED_COLUMNS together, under MEASURED_TITLES. What is unknown is blank. */
void measured_add_columns(Line *line, ModuleProfile profile);
#define MEASURED_TITLES "forward  backward      saved"
enum { MEASURED_COLUMNS = 31 };

/* "12.5 ms forward · 20.1 ms backward" */
void measured_add_times(Line *line, ModuleProfile profile);

/* "slowest: layers.2.norm, 49.0% of the time", which leaves out the modules inside that one. */
void measured_add_slowest(Line *line, const Model *model);

/* "measured in step 41", and whatever qualifies the figures. */
void measured_add_remarks(Line *line, const Model *model);
