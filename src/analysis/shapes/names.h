/* The sizes that a source records by name: "batch", or an expression such as "2*batch + 1". */
#pragma once

#include "analysis/shapes/shapes.h"
#include "analysis/shapes/sizes.h"

typedef struct {
    Size size;
    bool bound; /* a binding went into it, so its recorded text no longer says what it is */
} Meaning;

typedef struct {
    Algebra *algebra;
    const Bindings *bindings; /* or NULL */
    Map indices;              /* every recorded text, to its meaning if that is worked out */
    VEC(Meaning) meanings;
} SizeNames;

void size_names_init(SizeNames *names, const Graph *graph, Algebra *algebra,
                     const Bindings *bindings);
/* Forgets what was worked out, for when the bindings have changed. */
void size_names_reset(SizeNames *names);

void size_names_free(SizeNames *names);

/* A text is an expression if each name in it is also recorded by itself; else it is one name. */
Meaning size_names_meaning(SizeNames *names, const char *text);

bool size_name_is_bound(const SizeNames *names, const char *name);

static inline bool size_names_are_bound(const SizeNames *names) {
    return names->bindings && names->bindings->count;
}

/* Appends the recorded names of the inputs, or else those of the other values, each once. */
void size_names_list(const Graph *graph, bool of_inputs, Messages *list);
