#include "report/health/health.h"

#include "base/number.h"
#include "report/describe.h"
#include "report/health/course.h"
#include "report/stamp.h"

enum { SEVERITY_WIDTH = 9, NARROWEST_PATH = 24 };

typedef struct {
    Outline outline;
    const Health *health;
    int counts[SEVERITY_COUNT]; /* in which a group is one */
    bool has_groups;
} Findings;

enum { NODE_FINDING, NODE_GROUP, NODE_COURSE }; /* a group refers to its first member */

static const char *const severity_names[] = {"error", "warning"};
static const Style severity_styles[] = {STYLE_ERROR, STYLE_WARNING};
static const char *const rule_names[] = {
    [RULE_DAMAGE] = "damage",
    [RULE_MISMATCH] = "mismatch",
    [RULE_UNREADABLE] = "unreadable",
    [RULE_IMPORT] = "import",
    [RULE_EMPTY] = "empty",
    [RULE_NAN] = "nan",
    [RULE_INF] = "inf",
    [RULE_NEGATIVE] = "negative",
    [RULE_SETTING] = "setting",
    [RULE_LOSS] = "loss",
    [RULE_JUMP] = "jump",
    [RULE_GAP] = "gap",
    [RULE_ALL_ZERO] = "all_zero",
    [RULE_CONSTANT] = "constant",
    [RULE_SCALE] = "scale",
    [RULE_F16_OVERFLOW] = "f16_overflow",
    [RULE_DEAD_ROWS] = "dead_rows",
    [RULE_TOKEN_COUNT] = "token_count",
    [RULE_SPECIAL_TOKEN] = "special_token",
    [RULE_UNTRAINED_TOKEN] = "untrained_token",
    [RULE_UNCHECKED] = "unchecked",
};

static const Finding *finding_at(const Outline *outline, int node) {
    const Node *own = &outline->nodes.items[node];
    const Finding *finding = &((const Findings *)outline)->health->findings.items[own->ref];
    return own->kind == NODE_GROUP ? finding->group : finding;
}

static void add_path(Text *text, const Finding *finding) {
    if (finding->tensor != NONE)
        tensor_add_name(text, model_tensor(finding->model, finding->tensor));
    else if (finding->module != NONE)
        model_add_path(text, finding->model, ROOT_MODULE, finding->module);
    else if (finding->key)
        text_add(text, finding->key);
}

/* "optimizer.pt: state.2.exp_avg[1, 2]". A message about a whole file has its path already. */
static void add_place(Text *text, const Finding *finding) {
    Text path = {0};
    add_path(&path, finding);
    bool names_file = path.length || finding->members || finding->rule == RULE_IMPORT;
    if (finding->file && names_file)
        text_addf(text, "%s%s", finding->file, path.length ? ": " : "");
    else if (finding->members && !path.length)
        text_add(text, model_module(finding->model, ROOT_MODULE)->label);
    text_add(text, text_string(&path));
    if (finding->element != NONE)
        describe_position(text, tensor_form(model_tensor(finding->model, finding->tensor)),
                          finding->element);
    text_free(&path);
}

static void add_finding(Outline *outline, int node, Line *line) {
    const Findings *findings = (const Findings *)outline;
    const Finding *finding = finding_at(outline, node);
    int start = line->width;
    line_add(line, severity_styles[finding->severity], severity_names[finding->severity]);
    line_pad(line, start + SEVERITY_WIDTH);
    if (findings->has_groups)
        outline_add_indent(outline, node, line);
    Text place = {0};
    Text message = {0};
    add_place(&place, finding);
    text_add(&message, finding->text);
    if (finding->parameter != NONE) {
        text_add(&message, "; the state of ");
        tensor_add_name(&message, model_tensor(findings->health->model, finding->parameter));
    }
    int taken = line->width - start + 2 + text_columns(message.data);
    if (outline->width)
        line_add_tail(line, STYLE_BOLD, text_string(&place),
                      MAX(outline->width - taken, NARROWEST_PATH));
    else
        line_add(line, STYLE_BOLD, text_string(&place));
    line_space(line, place.length ? 2 : 0);
    line_add(line, STYLE_PLAIN, message.data);
    text_free(&place);
    text_free(&message);
}

static void add_line(Outline *outline, int node, Line *line) {
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_COURSE)
        course_add_row(line, ((const Findings *)outline)->health, own->ref);
    else
        add_finding(outline, node, line);
}

/* What is in another file cannot be shown, but its parameter can. */
static Target target_of(Outline *outline, int node) {
    if (outline->nodes.items[node].kind == NODE_COURSE)
        return (Target){0};
    const Finding *finding = finding_at(outline, node);
    if (finding->model != ((const Findings *)outline)->health->model)
        return finding->parameter == NONE ? (Target){0} : TARGET(TENSOR, finding->parameter);
    if (finding->tensor != NONE)
        return (Target){TARGET_TENSOR, finding->tensor, .element = finding->element + 1};
    return finding->module == NONE ? (Target){0} : TARGET(MODULE, finding->module);
}

static void add_counts(Line *line, const int *counts) {
    for (int i = 0; i < SEVERITY_COUNT; i++) {
        line_add(line, STYLE_PLAIN, i ? ", " : "");
        line_add(line, counts[i] ? severity_styles[i] : STYLE_PLAIN,
                 number_counted(counts[i], severity_names[i]).text);
    }
}

void health_add_companions(Text *text, const Health *health) {
    const Messages *files = &health->companions;
    if (files->count)
        text_addf(text, ", with %s", files->items[0]);
    if (files->count == 2)
        text_addf(text, " and %s", files->items[1]);
    else if (files->count > 2)
        text_addf(text, " and %s", number_counted(files->count - 1, "more file").text);
    course_add_unread(text, health);
}

static void add_foot(Outline *outline, Line *line) {
    const Findings *findings = (const Findings *)outline;
    const Health *health = findings->health;
    if (health->findings.count)
        add_counts(line, findings->counts);
    else
        line_add(line, health->doubts.list.count ? STYLE_PLAIN : STYLE_GOOD, "nothing wrong found");
    if (course_has_row(health, COURSE_FINAL))
        line_add(line, STYLE_PLAIN, " in the final model");
    Text companions = {0};
    health_add_companions(&companions, health);
    line_addf(line, STYLE_PLAIN, "; %s checked%s", number_counted(health->checked, "tensor").text,
              text_string(&companions));
    text_free(&companions);
    describe_doubts_of_verdict(line, &health->doubts);
    if (health->model->notes.count)
        line_addf(line, STYLE_DIM, "; info has %s",
                  number_counted(health->model->notes.count, "note").text);
    stamp_describe(line, health->model);
}

/* Adds a finding, or its whole group. Returns how many that is. */
static int add_node(Findings *findings, int first) {
    const Finding *finding = &findings->health->findings.items[first];
    findings->counts[finding->severity]++;
    if (!finding->group) {
        outline_add(&findings->outline, NODE_FINDING, first, 0);
        return 1;
    }
    findings->has_groups = true;
    outline_begin(&findings->outline, NODE_GROUP, first, 0, false);
    for (int i = 0; i < finding->group->members; i++)
        outline_add(&findings->outline, NODE_FINDING, first + i, 0);
    outline_end(&findings->outline);
    return finding->group->members;
}

Outline *health_outline_new(const Subject *subject, const Health *health) {
    static const OutlineOps ops = {.line = add_line, .target = target_of, .foot = add_foot};
    Findings *findings = outline_new(sizeof(Findings), &ops, subject);
    findings->health = health;
    for (CourseRow row = 0; row < COURSE_ROWS; row++)
        if (course_has_row(health, row))
            outline_add(&findings->outline, NODE_COURSE, row, 0);
    for (int i = 0; i < health->findings.count;)
        i += add_node(findings, i);
    outline_refresh(&findings->outline);
    return &findings->outline;
}

static cJSON *finding_to_json(const Health *health, const Finding *finding) {
    cJSON *json = cJSON_CreateObject();
    Text path = {0};
    add_path(&path, finding);
    json_add_text(json, "severity", severity_names[finding->severity]);
    json_add_text(json, "rule", rule_names[finding->rule]);
    const Tensor *tensor =
        finding->tensor == NONE ? NULL : model_tensor(finding->model, finding->tensor);
    json_add_text(json, "path", tensor ? tensor_path(tensor) : path.data);
    if (tensor)
        alias_to_json(json, "alias", tensor);
    json_add(json, "index",
             finding->tensor == NONE
                 ? cJSON_CreateNull()
                 : position_to_json(tensor_form(model_tensor(finding->model, finding->tensor)),
                                    finding->element));
    json_add_text(json, "message", finding->text);
    if (finding->file)
        json_add_text(json, "file", finding->file);
    if (finding->parameter != NONE)
        json_add_text(json, "parameter",
                      tensor_peek_path(model_tensor(health->model, finding->parameter), &path));
    text_free(&path);
    return json;
}

static bool starts_group(const Health *health, int index) {
    const Finding *findings = health->findings.items;
    return findings[index].group && (!index || findings[index - 1].group != findings[index].group);
}

/* Every tensor keeps its own finding, which has the index of its group. Returns how many groups. */
static int findings_to_json(JsonWriter *writer, const Health *health) {
    int groups = 0;
    json_begin_array(writer, "findings");
    for (int i = 0; i < health->findings.count; i++) {
        cJSON *json = finding_to_json(health, &health->findings.items[i]);
        if (starts_group(health, i))
            groups++;
        if (health->findings.items[i].group)
            json_add_int(json, "group", groups - 1);
        json_write(writer, NULL, json);
    }
    json_end(writer);
    return groups;
}

static void groups_to_json(JsonWriter *writer, const Health *health) {
    json_begin_array(writer, "groups");
    for (int i = 0; i < health->findings.count; i++)
        if (starts_group(health, i))
            json_write(writer, NULL, finding_to_json(health, health->findings.items[i].group));
    json_end(writer);
}

void health_to_json(JsonWriter *writer, const Health *health) {
    json_begin_object(writer, NULL);
    if (findings_to_json(writer, health))
        groups_to_json(writer, health);
    json_write(writer, "errors", json_new_int(health->counts[SEVERITY_ERROR]));
    json_write(writer, "warnings", json_new_int(health->counts[SEVERITY_WARNING]));
    json_write(writer, "checked", json_new_int(health->checked));
    if (health->companions.count)
        messages_to_json(writer, "training_state", &health->companions);
    course_to_json(writer, health);
    doubts_to_json(writer, &health->doubts);
    stamp_to_json(writer, "steps", health->model);
    json_end(writer);
}
