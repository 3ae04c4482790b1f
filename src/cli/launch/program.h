/* What a program's file says, before it runs, of whether an agent can be loaded into it. */
#pragma once

#include "base/error.h"

typedef enum {
    PROGRAM_OTHER,         /* such as a shell script or `env`, which may start the right one */
    PROGRAM_GGML,          /* it links to ggml, or to a library that does */
    PROGRAM_PYTHON,        /* the interpreter */
    PROGRAM_PYTHON_SCRIPT, /* such as torchrun */
    PROGRAM_STATIC,
    PROGRAM_PRIVILEGED, /* setuid or setgid, for which the loader ignores what is preloaded */
    PROGRAM_FOREIGN,    /* for another processor than the agent's */
} ProgramKind;

/* Of the executable file at `path`. What cannot be read or understood is PROGRAM_OTHER. */
ProgramKind program_kind(const char *path);
