#include "report/catalogue/glance.h"

#include "architecture/blueprint/blueprint.h"
#include "base/number.h"
#include "report/describe.h"
#include "report/run/processes.h"

/* The column has room for "safetensors". Of a longer name, the last word says the most. */
static const char *brief_format(const char *format) {
    if (!format)
        return "";
    if (strlen(format) <= strlen("safetensors"))
        return format;
    return text_after_last(text_after_last(format, ' '), '.');
}

static void add_figures(Line *figures, const Model *model) {
    const Totals *totals = model_totals(model);
    Blueprint *blueprint = blueprint_new(model, blueprint_main_part(model));
    describe_type(&figures[FIGURE_CLASS], model_module(model, ROOT_MODULE));
    line_add(&figures[FIGURE_FORMAT], STYLE_DIM, brief_format(model->format));
    if (blueprint->dtype)
        line_add(&figures[FIGURE_TYPE], STYLE_DTYPE, dtype_name(blueprint->dtype));
    blueprint_free(blueprint);

    Text count = {0};
    Digits params = number_scaled((double)blueprint_params_of(totals));
    line_add(&figures[FIGURE_PARAMS], STYLE_PLAIN, doubted_count(&count, params.text, totals));
    text_free(&count);
    line_addf(&figures[FIGURE_SIZE], STYLE_PLAIN, "%s%s", totals->unshaped ? "≥" : "",
              number_bytes(totals->bytes).text);
}

static void add_model(Glance *glance, const Model *model) {
    add_figures(glance->figures, model);
    describe_model(&glance->summary, model, INT32_MAX);
    if (model->problems.count)
        line_add(&glance->caveat, STYLE_ERROR, model->problems.items[0]);
    else
        describe_doubts(&glance->caveat, &model->doubts, NULL, "; ");
}

static void add_failure(Glance *glance, const Error *error) {
    const char *word = "cannot be opened";
    if (error->kind == ERROR_MISSING)
        word = "no weights";
    else if (error->kind == ERROR_DAMAGED)
        word = "damaged";
    line_add(&glance->instead, STYLE_DIM, word);
    line_add(&glance->caveat, STYLE_ERROR, error->text);
}

void glance_at_source(Glance *glance, const char *source, Progress *progress) {
    Error error;
    Model *model = source_open(source, &(SourceOptions){0}, progress, &error);
    if (model)
        add_model(glance, model);
    else
        add_failure(glance, &error);
    model_release(model);
}

void glance_at_process(Glance *glance, const LiveOffer *offer, int model) {
    const LiveProcess *process = &offer->process;
    if (*offer->trouble.text) {
        line_add(&glance->instead, STYLE_DIM, "does not answer");
        line_add(&glance->caveat, STYLE_ERROR, offer->trouble.text);
        return;
    }
    LivePhase phase = process->status.phase;
    line_add(&glance->figures[FIGURE_FORMAT], phase == LIVE_RUNNING ? STYLE_GOOD : STYLE_WARNING,
             live_phase_word(phase));
    if (model < offer->model_count) {
        const LiveModelInfo *info = &offer->models[model];
        line_add(&glance->figures[FIGURE_CLASS], STYLE_TYPE, info->name);
        line_add(&glance->figures[FIGURE_PARAMS], STYLE_PLAIN,
                 number_scaled((double)info->params).text);
        line_add(&glance->summary, STYLE_TYPE, info->name);
    }
    Text status = {0};
    live_status_describe(&status, &process->status);
    line_add_fact(&glance->summary, STYLE_PLAIN, "%s", text_string(&status));
    text_free(&status);
    if (process->world > 1)
        line_add_fact(&glance->summary, STYLE_PLAIN, "%d ranks", process->world);
    line_add_fact(&glance->summary, STYLE_DIM, "%s", process->command);
}

void glance_free(Glance *glance) {
    for (int i = 0; i < FIGURE_COUNT; i++)
        line_free(&glance->figures[i]);
    line_free(&glance->instead);
    line_free(&glance->summary);
    line_free(&glance->caveat);
}
