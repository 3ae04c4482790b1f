/* The verdict on a merge. */
#pragma once

#include "analysis/diff/merge.h"
#include "lines/line.h"

bool merge_has_verdict(const Diff *diff);

/* One clause, for a diff that has a verdict. */
void merge_describe(Line *line, const Diff *diff);

/* Its likely cause, or the size of the error. It may add nothing. */
void merge_explain(Line *line, const Diff *diff);

/* How much of the adapter one tensor has, if it is wrong. These three take any diff. */
void merge_describe_entry(Line *line, const Diff *diff, const DiffEntry *entry);

void merge_to_json(JsonWriter *writer, const Diff *diff);
void merge_entry_to_json(cJSON *json, const Diff *diff, const DiffEntry *entry);
