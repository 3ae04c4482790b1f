/* The live processes, with the ranks of each run together. */
#pragma once

#include "lines/table.h"
#include "live/processes.h"

static inline const char *live_phase_word(LivePhase phase) {
    return phase == LIVE_BROKEN ? "held" : live_phase_names[phase];
}

/* Its items index `offers`, which must outlive it. */
Table *processes_table_new(const LiveOffers *offers);

void processes_to_json(JsonWriter *writer, const LiveOffers *offers);
