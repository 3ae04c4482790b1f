/* What a diff of one step's values says beyond any other. */
#pragma once

#include "analysis/diff/pass.h"
#include "lines/line.h"

/* Appends what to know before believing it, warnings first. Returns how many those are. */
int pass_list_notes(const Diff *diff, Arena *arena, Messages *notes);

/* Where the models part, or that they do not, and the tolerance. */
void pass_describe(Line *line, const Diff *diff, bool briefly);

/* What is special about an entry. Each remark starts with two spaces. */
void pass_describe_entry(Line *line, const Diff *diff, const DiffEntry *entry);

void pass_to_json(JsonWriter *writer, const Diff *diff);
