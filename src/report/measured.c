#include "report/measured.h"

#include "report/describe.h"

#include <math.h>

enum { TIME_COLUMNS = 10 };

ModuleProfile run_profile(const Model *model, int module, int run) {
    ModuleProfile sum = profile_of(model, module);
    const int *members = run > 1 ? run_members(model, &module) : NULL;
    for (int i = 1; i < run; i++)
        profile_add(&sum, profile_of(model, members[i]));
    return sum;
}

Digits measured_time(double ms) {
    Digits digits = {0};
    if (isnan(ms))
        return digits;
    bool in_seconds = ms >= 999.5;
    double number = in_seconds ? ms / 1000 : ms;
    int decimals = 3;
    for (int power = 0; power < 3; power++)
        if (number >= 0.9995 * pow(10, power))
            decimals--;
    snprintf(digits.text, sizeof digits.text, "%.*f %s", number ? decimals : 0, number,
             in_seconds ? "s" : "ms");
    return digits;
}

static void add_time_column(Line *line, double ms, int end) {
    line_add_right(line, ms ? STYLE_PLAIN : STYLE_DIM, measured_time(ms).text, end);
}

void measured_add_columns(Line *line, ModuleProfile profile) {
    int start = line->width;
    add_time_column(line, profile.forward_ms, start + TIME_COLUMNS);
    add_time_column(line, profile.backward_ms, start + 2 * TIME_COLUMNS);
    if (profile.saved_bytes != NONE)
        line_add_right(line, profile.saved_bytes ? STYLE_PLAIN : STYLE_DIM,
                       number_bytes(profile.saved_bytes).text, start + MEASURED_COLUMNS);
    line_pad(line, start + MEASURED_COLUMNS);
}

void measured_add_times(Line *line, ModuleProfile profile) {
    if (isnan(profile.forward_ms))
        line_add_fact(line, STYLE_DIM, "not called in the profiled step");
    else
        line_add_fact(line, STYLE_PLAIN, "%s forward", measured_time(profile.forward_ms).text);
    if (!isnan(profile.backward_ms))
        line_add_fact(line, STYLE_PLAIN, "%s backward", measured_time(profile.backward_ms).text);
}

static double own_ms(const Model *model, int index) {
    const Module *module = model_module(model, index);
    double ms = profile_ms(profile_of(model, index));
    for (int i = 0; i < module->child_count; i++)
        ms -= profile_ms(profile_of(model, module->children[i]));
    return ms;
}

void measured_add_slowest(Line *line, const Model *model) {
    int slowest = NONE;
    double most = 0;
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++) {
        double ms = own_ms(model, i);
        if (ms > most) {
            slowest = i;
            most = ms;
        }
    }
    double whole = profile_ms(profile_of(model, ROOT_MODULE));
    if (slowest == NONE || most > whole)
        return;
    line_add_fact(line, STYLE_PLAIN, "slowest: ");
    describe_module_path(line, STYLE_PLAIN, model, slowest, INT32_MAX);
    line_addf(line, STYLE_PLAIN, ", %s of the time", number_percent(most / whole).text);
}

void measured_add_remarks(Line *line, const Model *model) {
    const Meta *about = meta_find(&model->metadata, "profile");
    int64_t step = meta_int(about, "step", NONE);
    if (step != NONE)
        line_add_fact(line, STYLE_DIM, "measured in step %s", number_grouped(step).text);
    const Meta *remarks = meta_find(about, "remarks");
    for (const Meta *remark = remarks ? remarks->first : NULL; remark; remark = remark->next)
        if (remark->text)
            line_add_fact(line, STYLE_DIM, "%s", remark->text);
}
