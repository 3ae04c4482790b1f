/* What a live process remembers of its run. */
#pragma once

#include "live/status.h"
#include "run/run.h"

/* Adds it all to `run`, and says whose it is. `address` is as for live_load. It blocks, but needs
 * no step and no model, so it works on a process that hangs. */
bool live_recall(const char *address, Run *run, LiveProcess *process, Error *error);

/* For a watch. Each takes an event of the protocol, whatever it holds, and keeps the run bounded.
 */
void recall_history_event(Run *run, const cJSON *event);
void recall_step_event(Run *run, const cJSON *event);
