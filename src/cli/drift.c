#include "cli/drift.h"

#include "cli/meter.h"
#include "cli/output.h"
#include "report/run/drift.h"
#include "report/run/verdict.h"
#include "source/run/run.h"

Drift *drift_read(const Model *model, Error *error) {
    if (!model)
        return fail_null(error, "for the modules of a process, use tenscope watch --modules");
    if (!source_has_checkpoints(model))
        return fail_null(error, "%s: --modules takes a folder of checkpoints", model->source);
    Work work = {.doing = "reading the checkpoints",
                 .download = drift_download(model),
                 .cheaper = "diff two of them"};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return NULL;
    Drift *drift = drift_new(model);
    bool ok = drift_measure(drift, &meter.progress, error);
    meter_stop(&meter);
    if (ok)
        return drift;
    drift_release(drift);
    return NULL;
}

void drift_print(Drift *drift) {
    Subject subject = {.model = drift->model};
    Outline *outline = drift_rows_new(&subject, drift);
    outline_set_open(outline, 0, true, true);
    output_outline(outline);
    Line line = {0};
    drift_rows_explain(outline, &line);
    output_line(&line);
    line_free(&line);
    outline_free(outline);
    Page *verdict = verdict_of_drift_new(drift);
    output_and_free(&verdict->outline);
}

void drift_tell_failures(const Drift *drift) {
    for (int i = 0; i < drift->model->snapshots.count; i++)
        if (drift->columns[i].failure)
            output_message(drift->columns[i].failure);
}
