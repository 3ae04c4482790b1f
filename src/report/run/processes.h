/* The live processes on offer, with the ranks of each job together. */
#pragma once

#include "lines/table.h"
#include "live/processes.h"

/* Its items index `offers`, which must outlive it. */
Table *processes_table_new(const LiveOffers *offers);

void processes_to_json(JsonWriter *writer, const LiveOffers *offers);
