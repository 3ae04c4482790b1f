/* The verdict on a merge. Each does nothing for a diff that has none. */
#pragma once

#include "analysis/diff/merge.h"
#include "lines/line.h"

bool merge_has_verdict(const Diff *diff);

/* One clause, and "; " after it. */
void merge_describe(Line *line, const Diff *diff);

/* What remains of the change to one tensor, if that is wrong. */
void merge_describe_entry(Line *line, const Diff *diff, const DiffEntry *entry);

void merge_to_json(JsonWriter *writer, const Diff *diff);
void merge_entry_to_json(cJSON *json, const Diff *diff, const DiffEntry *entry);
