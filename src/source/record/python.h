/* The user's Python, running the embedded agent. */
#pragma once

#include "model/model.h"

typedef struct {
    const char *program;
    const char *module;       /* of the agent: the one that answers */
    const char *library_path; /* its LD_LIBRARY_PATH; NULL for this program's */
    const char *search_path;  /* its PYTHONPATH, without the current folder and the model's */
} Python;

/* TENSCOPE_PYTHON, or else python3, for a recording. The strings go in `arena`. */
bool python_find(const Model *model, Arena *arena, Python *python, Error *error);

/* Appends all that says, before it has run, which interpreter, packages and agent it will use. */
void python_add_identity(Text *text, const Python *python);

/* Gives the agent a line, and appends the line that it answers. However it ends, as when this
 * thread's work is cancelled, no process and no temporary file is left. */
bool python_ask(const Python *python, const Text *request, Text *reply, Error *error);
