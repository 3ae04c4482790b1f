/* The schema's tables of options. */
#pragma once

#include <stdint.h>

typedef enum {
    OPTION_SKIPPED,
    OPTION_FLAG,
    OPTION_FLAG_OR_ON, /* its default */
    OPTION_INT,
    OPTION_INT_OR_1, /* its default */
    OPTION_LONG,
    OPTION_REAL,
    OPTION_INTS,
    OPTION_LONGS,
    OPTION_REALS,
    OPTION_STRING,
    OPTION_TYPE,
    OPTION_ACTIVATION,
    OPTION_PADDING,
    OPTION_MIRRORING,
    OPTION_DIRECTION,
    OPTION_BYTE, /* shown unless it is 0 */
    OPTION_SUBGRAPH,
    OPTION_SUBGRAPHS,
    OPTION_FUNCTION,
    OPTION_FLEXIBLE,
    OPTION_COMPOSITE_NAME,
} OptionKind;

/* A table lists them by slot, and ends with one that has no name. */
typedef struct {
    const char *name;
    OptionKind kind;
} Option;

/* By its number in the first union of options, or in the later one. NULL if it has no fields, or is
 * not known. */
const Option *options_of_first(uint64_t number);
const Option *options_of_later(uint64_t number);
