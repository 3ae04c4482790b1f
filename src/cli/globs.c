#include "cli/globs.h"

#include "live/live.h"

Status globs_report(const Request *request,
                    bool (*print)(const Request *, const Model *, int glob_count, Error *),
                    Error *error) {
    char *const *globs = request->arguments + 1;
    int count = request->argument_count - 1;
    Model *model = request_open(request, 0, error);
    bool captures = false;
    for (int i = 0; model && model->origin && i < count; i++)
        captures |= strchr(globs[i], '@') != NULL;
    if (!captures)
        return request_conclude(model, status_of(model && print(request, model, count, error)),
                                error);
    Model *captured = live_select(model, globs, count, NULL, error);
    Status status = status_of(captured && print(request, captured, 0, error));
    return request_conclude(model, request_conclude(captured, status, error), error);
}
