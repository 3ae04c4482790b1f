/* Parses the headers of safetensors shards on a second thread, a few ahead of the loader. That is a
 * third of the work of opening a large model. Whatever goes wrong here is left for the loader to
 * find again, and report. */
#pragma once

#include "io/json.h"

typedef struct Lookahead Lookahead;

typedef struct {
    const cJSON *json; /* NULL if the file is no safetensors file, or could not be read */
    int64_t length;    /* of its text */
} ParsedHeader;

/* The paths must outlive it. */
Lookahead *lookahead_start(const char *const *paths, int count);

/* The header of each path in turn, valid until the next call. */
ParsedHeader lookahead_next(Lookahead *lookahead);

void lookahead_stop(Lookahead *lookahead);
