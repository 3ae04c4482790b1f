/* A run's steps one by one, and its events. */
#pragma once

#include "lines/line.h"
#include "run/run.h"

/* Writes "steps" and "events" into the object that is open, as docs/runs/history.md has them. */
void run_write_json(JsonWriter *writer, const Run *run);

/* Gives `put` a line of titles and one for each step, until it returns false. It clears each. */
void run_list_steps(const Run *run, bool (*put)(Line *line));
