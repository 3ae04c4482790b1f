/* The names by which viewers ask for what exists only during an evaluation: blk.3@output,
 * @input.input_ids#prefill, Qcur-3@output. */
#pragma once

#include "agent/ggml/graph.h"

enum { NAME_BYTES = 160 };
#define TOO_MANY_NAMES "the process has no memory to spare for so many names"

typedef struct {
    char stem[NAME_BYTES]; /* before the @: a glob of modules, or failing that of nodes */
    char key[32];          /* after @input. or @output. */
    char when[24];         /* with its # */
    bool is_input;
    StageKind stage; /* STAGE_OTHER for any */
    int64_t decode_number;
} Port;

typedef struct {
    char name[NAME_BYTES];
    int node;
    int64_t order; /* inputs as modules begin, and outputs as they end */
} Pick;

typedef VEC(Pick) Picks;

bool name_is_glob(const char *name);
bool name_matches(const char *glob, const char *name);

bool port_parse(Port *port, const char *name, Error *error);

/* Adds what the port names. Fails if that is nothing. */
bool port_pick(const Port *port, const Graph *graph, Picks *picks, Error *error);

PRINTF_LIKE(4) bool picks_add(Picks *picks, int node, int64_t order, const char *format, ...);

/* Into their order, with each name once. */
void picks_sort(Picks *picks);
