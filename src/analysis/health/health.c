#include "analysis/health/health.h"

#include "analysis/health/rules.h"
#include "analysis/health/tokenizer.h"
#include "architecture/blueprint/blueprint.h"
#include "architecture/optimizer.h"
#include "base/indices.h"
#include "base/number.h"
#include "source/source.h"
#include "source/training.h"

void health_add(const Check *check, Finding finding, const char *format, ...) {
    Health *health = check->health;
    va_list arguments;
    va_start(arguments, format);
    finding.text = arena_vprintf(&health->arena, format, arguments);
    va_end(arguments);
    finding.model = check->model;
    if (!finding.file)
        finding.file = check->file;
    vec_push(&health->findings, finding);
    health->counts[finding.severity]++;
}

const char *health_name_file(Health *health, const char *path) {
    const char *source = health->model->source;
    size_t length = strlen(source);
    bool is_inside = text_starts(path, source) && (path[length] == '/' || text_ends(source, "/"));
    const char *name = text_after_last(path, '/');
    if (is_inside)
        name = path + length + strspn(path + length, "/");
    return arena_string(&health->arena, name);
}

static void add_messages(const Check *check, const Messages *messages, Rule rule) {
    for (int i = 0; i < messages->count; i++)
        health_add(check, source_finding(SEVERITY_ERROR, rule), "%s", messages->items[i]);
}

/* Tensors that are passed over for one kind of reason. */
typedef struct {
    int count, first;
    const char *reason; /* the first one's */
} Skipped;

static void skip(const Check *check, Skipped *skipped, int tensor, const char *reason) {
    if (!skipped->count)
        *skipped = (Skipped){0, tensor, arena_string(&check->health->arena, reason)};
    skipped->count++;
}

static void add_doubt(const Check *check, const Skipped *skipped) {
    if (!skipped->count)
        return;
    Health *health = check->health;
    Text names = {0};
    if (check->file)
        text_addf(&names, "%s: ", check->file);
    tensor_add_name(&names, model_tensor(check->model, skipped->first));
    if (skipped->count > 1)
        text_addf(&names, " and %s", number_counted(skipped->count - 1, "other tensor").text);
    doubts_add(&health->doubts, &health->arena, DOUBT_NOT_CHECKED, skipped->count,
               "%s %s not checked: %s", names.data, skipped->count > 1 ? "were" : "was",
               skipped->reason);
    text_free(&names);
}

/* Lists the tensors to read. Those without values get one warning between them, unless damage to
 * the source explains them. */
static void choose_tensors(Check *check) {
    const Model *model = check->model;
    Skipped unchecked = {0};
    Skipped damaged = {0};
    Error reason;
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, model->order[i]);
        if (tensor->piece_of != NONE || tensor->tied_to != NONE)
            continue;
        bool explained = tensor_form(tensor)->absence && model->problems.count;
        if (array_check_readable(tensor_array(tensor), &reason))
            vec_push(&check->tensors, model->order[i]);
        else
            skip(check, explained ? &damaged : &unchecked, model->order[i], reason.text);
    }
    add_doubt(check, &damaged);
    add_doubt(check, &unchecked);
    Finding finding = tensor_finding(SEVERITY_WARNING, RULE_UNCHECKED, unchecked.first, NONE);
    if (unchecked.count == 1)
        health_add(check, finding, "not checked: %s", unchecked.reason);
    else if (unchecked.count)
        health_add(check, finding, "not checked, like %s: %s",
                   number_counted(unchecked.count - 1, "other tensor").text, unchecked.reason);
}

static void judge_tensors(Check *check) {
    Skipped unread = {0};
    for (int i = 0; i < check->tensors.count; i++) {
        int tensor = check->tensors.items[i];
        const Scanned *scanned = &check->measured[tensor].whole;
        if (scanned->failure) {
            health_add(check, tensor_finding(SEVERITY_ERROR, RULE_UNREADABLE, tensor, NONE), "%s",
                       scanned->failure);
            skip(check, &unread, tensor, scanned->failure);
            continue;
        }
        check->stats[tensor] = &scanned->stats;
        check->health->checked++;
        health_judge_values(check, tensor);
    }
    add_doubt(check, &unread);
}

/* What only weights can have wrong. */
static void judge_structure(const Check *check) {
    health_find_empty(check);
    health_find_odd_scales(check);
    if (!check->model->problems.count) /* a missing shard leaves gaps, and has been reported */
        health_find_gaps(check);
}

static bool judge_configs(const Check *check, Progress *progress, Error *error) {
    Blueprints parts = blueprints_new(check->model);
    for (int i = 0; i < parts.count; i++)
        add_messages(check, &parts.items[i]->mismatches, RULE_MISMATCH);
    /* A process may have changed its tokenizer since it read the files. */
    bool ok =
        model_is_live(check->model) || health_judge_tokenizers(check, &parts, progress, error);
    blueprints_free(&parts);
    return ok;
}

static bool run_check(Check *check, Progress *progress, Error *error) {
    const Model *model = check->model;
    Arena *arena = &check->health->arena;
    int first = check->health->findings.count;
    check->measured = arena_array(arena, Measured, model_tensor_count(model));
    check->stats = arena_array(arena, const Stats *, model_tensor_count(model));
    add_messages(check, &model->problems, RULE_DAMAGE);
    add_messages(check, &model->mismatches, RULE_MISMATCH);
    health_find_imports(check);
    health_judge_numbers(check, &model->metadata);
    choose_tensors(check);
    bool ok = health_measure(check, progress, error);
    if (ok) {
        judge_tensors(check);
        if (!check->file)
            judge_structure(check);
        health_group_nan(check, first);
        health_group_empty(check, first);
    }
    if (ok && !check->file)
        ok = judge_configs(check, progress, error);
    vec_free(&check->tensors);
    return ok;
}

/* A run could not resume from a file that does not open, unless only this user may not read it. */
static void add_unopened(const Check *check, const Error *error) {
    Health *health = check->health;
    if (error->kind == ERROR_DENIED)
        health_add(check, source_finding(SEVERITY_WARNING, RULE_UNCHECKED), "%s", error->text);
    else
        health_add(check, source_finding(SEVERITY_ERROR, RULE_DAMAGE), "%s", error->text);
    doubts_add(&health->doubts, &health->arena, DOUBT_LEFT_OUT, 1, "%s was not checked: %s",
               check->file, error->text);
}

/* A job has such files for each of its ranks, which may be thousands. */
static void keep_for_findings(Health *health, Model *model, int first) {
    if (health->findings.count == first) {
        model_release(model);
        return;
    }
    store_rest(model->store);
    model_release_with(&health->arena, model);
}

static bool check_state(Health *health, const char *path, Progress *progress, Error *error) {
    Check check = {health, health->model, .file = health_name_file(health, path)};
    SpareFile spare = {.path = path, .reason = SPARE_TRAINING_STATE};
    Model *model = source_open_spare(health->model, &spare, progress, error);
    if (!model && error->kind == ERROR_CANCELLED)
        return false;
    if (!model) {
        add_unopened(&check, error);
        return true;
    }
    vec_push(&health->companions, check.file);
    check.model = model;
    int before = health->findings.count;
    bool ok = run_check(&check, progress, error);
    keep_for_findings(health, model, before);
    return ok;
}

static bool check_log(Health *health, const char *path, Progress *progress, Error *error) {
    Check check = {health, health->model, .file = health_name_file(health, path)};
    Arena scratch = {0};
    const Meta *log = training_read_log(health->model, path, &scratch, error);
    if (log) {
        vec_push(&health->companions, check.file);
        health_judge_numbers(&check, log);
    } else {
        add_unopened(&check, error);
    }
    arena_free(&scratch);
    return progress_step(progress, 0, error);
}

static bool check_companions(Health *health, Progress *progress, Error *error) {
    Messages paths = training_list_files(health->model);
    Progress *before = progress_adopt(progress); /* hints belong to the work that reads them */
    bool ok = true;
    for (int i = 0; ok && i < paths.count; i++) {
        training_expect_from(health->model, &paths, i);
        if (training_is_log(paths.items[i]))
            ok = check_log(health, paths.items[i], progress, error);
        else
            ok = check_state(health, paths.items[i], progress, error);
    }
    progress_adopt(before);
    vec_free(&paths);
    return ok;
}

static void name_parameters(Health *health) {
    const Model *matched = NULL;
    int *parameters = NULL;
    for (int i = 0; i < health->findings.count; i++) {
        Finding *finding = &health->findings.items[i];
        const Model *saved = finding->model;
        if (finding->tensor == NONE ||
            !optimizer_is_state(saved, model_tensor(saved, finding->tensor)))
            continue;
        if (!parameters || saved != matched) {
            free(parameters);
            parameters = optimizer_find_parameters(saved, health->model);
            matched = saved;
        }
        finding->parameter = parameters[finding->tensor];
        Finding *group = finding->group;
        const Tensor *tensor = model_tensor(saved, finding->tensor);
        if (group && group->module == tensor->module && optimizer_shares_parameter(saved, tensor))
            group->parameter = finding->parameter;
    }
    free(parameters);
}

static int by_urgency(int a, int b, void *context) {
    const Finding *left = (const Finding *)context + a;
    const Finding *right = (const Finding *)context + b;
    return left->severity != right->severity ? COMPARE(left->severity, right->severity)
                                             : COMPARE(left->rule, right->rule);
}

Health *health_check_alone(const Model *model, Progress *progress, Error *error) {
    Health *health = mem_new(Health);
    health->model = model;
    doubts_merge(&health->doubts, &model->doubts);
    Check check = {health, .model = model};
    if (!run_check(&check, progress, error) || !check_companions(health, progress, error)) {
        health_free(health);
        return NULL;
    }
    health->stats = check.stats;
    name_parameters(health);
    return health;
}

Health *health_check(const Model *model, Progress *progress, Error *error) {
    Health *health = health_check_alone(model, progress, error);
    if (!health || !health_trace_course(health, progress, error)) {
        health_free(health);
        return NULL;
    }
    sort_items(health->findings.items, health->findings.count, sizeof(Finding), by_urgency,
               health->findings.items);
    return health;
}

void health_free(Health *health) {
    if (!health)
        return;
    vec_free(&health->findings);
    vec_free(&health->companions);
    doubts_free(&health->doubts);
    arena_free(&health->arena);
    free(health);
}
