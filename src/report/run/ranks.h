/* The ranks of one job side by side, with those marked that the others wait for. */
#pragma once

#include "lines/page.h"
#include "live/stragglers.h"

/* Adds at most `height` lines: titles, a row for each rank, and what holds the job up. Marked ranks
 * are the last to be left out. It adds nothing for a lone process. */
void ranks_add_lines(Page *page, const LiveProcess *ranks, int count, int width, int height);

/* Adds what the rank has said of its time, and how it holds the job up. */
void ranks_add_to_json(cJSON *json, const LiveProcess *rank, const Holdup *holdup);
