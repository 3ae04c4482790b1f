/* --record on a checkpoint. */
#pragma once

#include "cli/command.h"

#define OPTION_RECORD \
    { "record", NULL, "record the graph, with Python or from a process's next step", 0 }

#define OPTION_PROFILE \
    { "profile", NULL, "measure each module's time and memory in a process's next step", 0 }

/* Opens the source with its recorded graph, at the sizes of --dim. A signal that ends the program
 * ends the recording first. */
Model *recording_open(const Request *request, const char *source, SourceOptions options,
                      Error *error);

/* Whether --dim has gone to the recording, and is not for binding. */
bool recording_has_sizes(const Request *request, const Model *model);

/* Names on standard error the library and the sizes, for a report that does not show them. */
void recording_tell(const Request *request, const Model *model);
