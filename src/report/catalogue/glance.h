/* What a list of sources says of one. It outlives the model that it was taken from. */
#pragma once

#include "lines/line.h"
#include "live/processes.h"
#include "source/source.h"

typedef enum {
    FIGURE_CLASS,
    FIGURE_FORMAT,
    FIGURE_TYPE,
    FIGURE_PARAMS,
    FIGURE_SIZE,
    FIGURE_COUNT
} Figure;

/* All zeros is an empty one. */
typedef struct {
    Line figures[FIGURE_COUNT]; /* empty where unknown */
    Line instead;               /* why there are none, in a word or two */
    Line summary;
    Line caveat; /* its doubts, its first problem, or why it does not open */
} Glance;

/* Reads the source's headers, so it is for a worker. A failure is a result too. */
void glance_at_source(Glance *glance, const char *source, Progress *progress);

/* At one of a process's models; it need not have any. This asks the process nothing. */
void glance_at_process(Glance *glance, const LiveOffer *offer, int model);

void glance_free(Glance *glance);
