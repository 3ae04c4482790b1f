#include "report/health/health.h"

#include "report/describe.h"
#include "report/stamp.h"
#include "report/summary/stats.h"

enum { SEVERITY_WIDTH = 9, NARROWEST_PATH = 24 };

typedef struct {
    Outline outline;
    const Health *health;
} Findings;

static const char *const severity_names[] = {"error", "warning"};
static const Style severity_styles[] = {STYLE_ERROR, STYLE_WARNING};
static const char *const rule_names[] = {
    [RULE_DAMAGE] = "damage",
    [RULE_MISMATCH] = "mismatch",
    [RULE_UNREADABLE] = "unreadable",
    [RULE_NAN] = "nan",
    [RULE_INF] = "inf",
    [RULE_GAP] = "gap",
    [RULE_ALL_ZERO] = "all_zero",
    [RULE_CONSTANT] = "constant",
    [RULE_SCALE] = "scale",
    [RULE_F16_OVERFLOW] = "f16_overflow",
    [RULE_DEAD_ROWS] = "dead_rows",
    [RULE_UNCHECKED] = "unchecked",
};

static const Finding *finding_at(const Outline *outline, int node) {
    return &((const Findings *)outline)->health->findings.items[node];
}

static void add_path(Text *text, const Model *model, const Finding *finding) {
    if (finding->tensor != NONE)
        tensor_add_name(text, model_tensor(model, finding->tensor));
    else if (finding->module != NONE)
        model_add_path(text, model, ROOT_MODULE, finding->module);
}

static void add_line(Outline *outline, int node, Line *line) {
    const Model *model = outline->subject->model;
    const Finding *finding = finding_at(outline, node);
    int start = line->width;
    line_add(line, severity_styles[finding->severity], severity_names[finding->severity]);
    line_pad(line, start + SEVERITY_WIDTH);
    Text place = {0};
    add_path(&place, model, finding);
    if (finding->element != NONE)
        describe_position(&place, tensor_form(model_tensor(model, finding->tensor)),
                          finding->element);
    int room =
        MAX(outline->width - SEVERITY_WIDTH - 2 - text_columns(finding->text), NARROWEST_PATH);
    if (outline->width)
        line_add_tail(line, STYLE_BOLD, text_string(&place), room);
    else
        line_add(line, STYLE_BOLD, text_string(&place));
    line_space(line, place.length ? 2 : 0);
    line_add(line, STYLE_PLAIN, finding->text);
    text_free(&place);
}

static Target target_of(Outline *outline, int node) {
    const Finding *finding = finding_at(outline, node);
    if (finding->tensor != NONE)
        return (Target){TARGET_TENSOR, finding->tensor, .element = finding->element + 1};
    return finding->module == NONE ? (Target){0} : TARGET(MODULE, finding->module);
}

static void add_counts(Line *line, const Health *health) {
    for (int i = 0; i < SEVERITY_COUNT; i++) {
        line_add(line, STYLE_PLAIN, i ? ", " : "");
        line_add(line, health->counts[i] ? severity_styles[i] : STYLE_PLAIN,
                 number_counted(health->counts[i], severity_names[i]).text);
    }
}

static void add_foot(Outline *outline, Line *line) {
    const Health *health = ((Findings *)outline)->health;
    if (health->findings.count)
        add_counts(line, health);
    else
        line_add(line, STYLE_GOOD, "nothing wrong found");
    line_addf(line, STYLE_PLAIN, "; %s checked", number_counted(health->checked, "tensor").text);
    describe_doubts(line, &health->model->doubts, NULL, "; ");
    if (health->model->notes.count)
        line_addf(line, STYLE_DIM, "; info has %s",
                  number_counted(health->model->notes.count, "note").text);
    stamp_describe(line, health->model);
}

Outline *health_outline_new(const Subject *subject, const Health *health) {
    static const OutlineOps ops = {.line = add_line, .target = target_of, .foot = add_foot};
    Findings *findings = outline_new(sizeof(Findings), &ops, subject);
    findings->health = health;
    for (int i = 0; i < health->findings.count; i++)
        outline_add(&findings->outline, 0, i, 0);
    outline_refresh(&findings->outline);
    return &findings->outline;
}

static cJSON *finding_to_json(const Model *model, const Finding *finding) {
    cJSON *json = cJSON_CreateObject();
    Text path = {0};
    add_path(&path, model, finding);
    json_add_text(json, "severity", severity_names[finding->severity]);
    json_add_text(json, "rule", rule_names[finding->rule]);
    const Tensor *tensor = finding->tensor == NONE ? NULL : model_tensor(model, finding->tensor);
    json_add_text(json, "path", tensor ? tensor_path(tensor) : path.data);
    if (tensor)
        alias_to_json(json, "alias", tensor);
    json_add(json, "index",
             finding->tensor == NONE
                 ? cJSON_CreateNull()
                 : position_to_json(tensor_form(model_tensor(model, finding->tensor)),
                                    finding->element));
    json_add_text(json, "message", finding->text);
    text_free(&path);
    return json;
}

void health_to_json(JsonWriter *writer, const Health *health) {
    json_begin_object(writer, NULL);
    json_begin_array(writer, "findings");
    for (int i = 0; i < health->findings.count; i++)
        json_write(writer, NULL, finding_to_json(health->model, &health->findings.items[i]));
    json_end(writer);
    json_write(writer, "errors", json_new_int(health->counts[SEVERITY_ERROR]));
    json_write(writer, "warnings", json_new_int(health->counts[SEVERITY_WARNING]));
    json_write(writer, "checked", json_new_int(health->checked));
    doubts_to_json(writer, &health->model->doubts);
    stamp_to_json(writer, "steps", health->model);
    json_end(writer);
}
