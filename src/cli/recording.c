#include "cli/recording.h"

#include "cli/endings.h"
#include "cli/output.h"
#include "model/graph.h"

#include <signal.h>
#include <unistd.h>

#define WAITING "recording with Python..."

static Progress progress;
static volatile sig_atomic_t ending;

static void cancel(int signal_number) {
    ending = signal_number;
    progress.cancelled = true;
}

/* A recorded graph has fixed sizes, so a plan's batch is among those that it is recorded with. */
static char **sizes_of(const Request *request, int *count) {
    char **dims = request_all(request, "dim", count);
    char **sizes = arena_array(request->arena, char *, *count + 1);
    for (int i = 0; i < *count; i++)
        sizes[i] = dims[i];
    int batch_count;
    char **batches = request_all(request, "batch", &batch_count);
    if (batch_count)
        sizes[(*count)++] = arena_printf(request->arena, "batch=%s", batches[batch_count - 1]);
    return sizes;
}

Model *recording_open(const Request *request, const char *source, SourceOptions options,
                      Error *error) {
    options.record = true;
    options.sizes = sizes_of(request, &options.size_count);
    bool shows_waiting = isatty(STDERR_FILENO) && !text_starts(source, "live:");
    endings_catch(cancel);
    if (shows_waiting)
        fputs(WAITING, stderr);
    Model *model = source_open(source, &options, &progress, error);
    if (shows_waiting)
        fprintf(stderr, "\r%*s\r", (int)strlen(WAITING "^C"), "");
    endings_release();
    if (ending)
        raise(ending);
    return model;
}

bool recording_has_sizes(const Request *request, const Model *model) {
    return request_has(request, "record") && !model_is_live(model);
}

void recording_tell(const Request *request, const Model *model) {
    if (recording_has_sizes(request, model) && model->graph && model->graph->provenance)
        output_message(model->graph->provenance);
}
