/* Where a run went bad. Other checkpoints are read in full only if it did, and then few: NaN
 * stays once it is there, so the search halves what is left. So does a loss that blew up, which
 * the log tells of, and a jump in the weights. Damage is a file's own, and tells nothing of its
 * neighbours. */
#include "source/run/checkpoints.h"
#include "analysis/download/download.h"
#include "analysis/drift/search.h"
#include "analysis/health/rules.h"
#include "io/remote/traffic.h"
#include "source/run/run.h"

/* A config or a pickle's imports are the same in every checkpoint, and do not count. */
static Verdict verdict_of(const Finding *finding) {
    if (finding->severity != SEVERITY_ERROR)
        return VERDICT_SOUND;
    if (finding->rule == RULE_DAMAGE || finding->rule == RULE_UNREADABLE)
        return VERDICT_DAMAGED;
    bool is_of_values = finding->rule >= RULE_EMPTY && finding->rule <= RULE_SETTING;
    return is_of_values ? VERDICT_SPOILED : VERDICT_SOUND;
}

static const char *describe(const Finding *finding, Arena *arena) {
    if (finding->group)
        finding = finding->group;
    Text place = {0};
    if (finding->tensor != NONE)
        tensor_add_name(&place, model_tensor(finding->model, finding->tensor));
    else if (finding->module != NONE)
        model_add_path(&place, finding->model, ROOT_MODULE, finding->module);
    const char *file = place.length && finding->file ? text_after_last(finding->file, '/') : "";
    const char *text = arena_printf(arena, "%s%s%s%s%s", file, *file ? ": " : "",
                                    text_string(&place), place.length ? ": " : "", finding->text);
    text_free(&place);
    return text;
}

/* Checkpoints that are files share their folder, whose training state may be any one's. */
static bool is_of_checkpoint(const Model *model, const Finding *finding) {
    if (finding->model == model && !finding->file)
        return true;
    return model->snapshot == NONE || model->snapshot_kind == SNAPSHOTS_FOLDERS;
}

static Judged judge(const Health *health, Arena *arena) {
    Judged judged = {.verdict = VERDICT_SOUND};
    for (int i = 0; i < health->findings.count; i++) {
        const Finding *finding = &health->findings.items[i];
        if (traffic_is_refusal(finding->text))
            return (Judged){.verdict = VERDICT_UNREAD};
        if (verdict_of(finding) > judged.verdict && is_of_checkpoint(health->model, finding))
            judged = (Judged){verdict_of(finding), describe(finding, arena)};
    }
    return judged;
}

/* A final model comes after every checkpoint. */
static bool follows_blow_up(const Health *health, int snapshot) {
    const Model *model = health->model;
    const BlowUp *blow_up = &health->course.blow_up;
    return blow_up->found && (snapshot == model->snapshots.count ||
                              model->snapshots.items[snapshot].step > blow_up->last_sound);
}

/* Such weights may look like any others. */
static void judge_by_loss(Health *health, int snapshot) {
    Judged *judged = &health->course.judged[snapshot];
    if (judged->verdict != VERDICT_SOUND || !follows_blow_up(health, snapshot))
        return;
    Text text = {0};
    blow_up_describe(&text, &health->course.blow_up);
    *judged = (Judged){VERDICT_SPOILED, arena_string(&health->arena, text.data)};
    text_free(&text);
}

/* A log that cannot be read tells of none. The check of the training state has said why. */
static BlowUp read_blow_up(const Model *model, Progress *progress) {
    Run run = {0};
    Error ignored;
    BlowUp blow_up = {0};
    if (traffic_allows(download_of_run(model), &ignored) &&
        source_read_run(model, &run, &(RunCursor){0}, progress, &ignored))
        blow_up = run_find_blow_up(&run);
    run_free(&run);
    return blow_up;
}

static void warn(Health *health, Rule rule, const char *text) {
    health_add(&(Check){health, .model = health->model}, source_finding(SEVERITY_WARNING, rule),
               "%s", text);
}

static void warn_of_blow_up(Health *health) {
    Text text = {0};
    blow_up_describe(&text, &health->course.blow_up);
    warn(health, RULE_LOSS, text.data);
    text_free(&text);
}

static void warn_of_jump(Health *health, const DriftJump *jump) {
    const char *path = health->model->snapshots.items[jump->snapshot].path;
    warn(health, RULE_JUMP,
         arena_printf(&health->arena, "the weights jumped at %s, and have not come back",
                      text_after_last(path, '/')));
}

/* Fails, with the reason, if it is not read. */
static bool read_checkpoint(Health *health, int snapshot, Progress *progress, Error *failure) {
    Judged *judged = &health->course.judged[snapshot];
    Model *model = snapshot_open_alone(health->model, snapshot, progress, failure);
    if (!model && snapshot_is_at_fault(health->model, failure))
        *judged = (Judged){VERDICT_DAMAGED, arena_string(&health->arena, failure->text)};
    bool may_read = model && traffic_allows(download_of_check(model), failure);
    Health *own = may_read ? health_check_alone(model, progress, failure) : NULL;
    if (own) {
        *judged = judge(own, &health->arena);
        judge_by_loss(health, snapshot);
        error_set(failure, "it would download more than --max-download allows");
    }
    health_free(own);
    model_release(model);
    return judged->verdict != VERDICT_UNREAD;
}

static int last_sound_up_to(const Course *course, int snapshot) {
    while (snapshot >= 0 && course->judged[snapshot].verdict != VERDICT_SOUND)
        snapshot--;
    return snapshot >= 0 ? snapshot : NONE;
}

/* The next one to read before `own`, which is bad; or NONE. The one just before a bad one comes
 * first, since most runs are stopped soon. */
static int choose_next(const Course *course, int own) {
    const Judged *judged = course->judged;
    int sound = last_sound_up_to(course, own - 1);
    int spoiled = sound + 1;
    while (spoiled < own && judged[spoiled].verdict != VERDICT_SPOILED)
        spoiled++;
    int aim = spoiled == own ? own : (sound + spoiled + 1) / 2;
    int next = NONE;
    for (int i = sound + 1; i < spoiled; i++)
        if (judged[i].verdict == VERDICT_UNREAD && (next == NONE || abs(i - aim) < abs(next - aim)))
            next = i;
    return next;
}

/* For a sound one before `bad`. */
static void search(Health *health, int bad, Progress *progress) {
    Course *course = &health->course;
    course->has_gone_bad = true;
    for (int next; !course->stopped && (next = choose_next(course, bad)) != NONE;) {
        Error failure;
        if (!read_checkpoint(health, next, progress, &failure))
            course->stopped = arena_string(&health->arena, failure.text);
    }
}

/* Weights that blew up pass for sound as long as they are finite. */
static DriftJump search_jump(Health *health, int own, Progress *progress) {
    const Model *model = health->model;
    Course *course = &health->course;
    int last = MIN(last_sound_up_to(course, own), model->snapshots.count - 1);
    DriftJump jump;
    course->was_sampled = drift_search_jump(model, last, &jump, progress);
    if (!jump.modules)
        return jump;
    Text text = {0};
    text_add(&text, jump.modules > 1 ? "the weights jumped " : "");
    drift_describe_jump(&text, model, &jump);
    Judged spoiled = {VERDICT_SPOILED, arena_string(&health->arena, text.data)};
    text_free(&text);
    course->judged[jump.snapshot] = spoiled;
    for (int i = jump.snapshot; i <= own; i++)
        if (course->judged[i].verdict == VERDICT_SOUND)
            course->judged[i] = spoiled;
    search(health, jump.snapshot, progress);
    return jump;
}

/* A trainer may end by restoring its best checkpoint. */
static void warn_unless_restored(Health *health, int own, const DriftJump *jump,
                                 Progress *progress) {
    Course *course = &health->course;
    if (health->model->snapshot == NONE && course->has_gone_bad)
        course->original =
            drift_search_original(health->model, last_sound_up_to(course, own), progress);
    if (course->original != NONE)
        return;
    if (follows_blow_up(health, own))
        warn_of_blow_up(health);
    else if (jump->modules)
        warn_of_jump(health, jump);
}

static void sum_up(Course *course, int count) {
    for (int i = 0; i < count; i++) {
        Verdict verdict = course->judged[i].verdict;
        if (verdict == VERDICT_UNREAD)
            course->unread++;
        else if (verdict == VERDICT_SOUND)
            course->last_sound = i;
        else if (course->first_bad == NONE)
            course->first_bad = i;
    }
}

bool health_trace_course(Health *health, Progress *progress, Error *error) {
    const Model *model = health->model;
    int count = model->snapshots.count;
    if (!source_has_checkpoints(model))
        return true;
    Course *course = &health->course;
    *course =
        (Course){arena_array(&health->arena, Judged, count + 1), NONE, NONE, .original = NONE};
    int own = model->snapshot == NONE ? count : model->snapshot;
    course->blow_up = read_blow_up(model, progress);
    course->judged[own] = judge(health, &health->arena);
    judge_by_loss(health, own);
    if (course->judged[own].verdict > VERDICT_SOUND)
        search(health, own, progress);
    DriftJump jump = search_jump(health, own, progress);
    warn_unless_restored(health, own, &jump, progress);
    if (checkpoints_interrupted(model))
        warn(health, RULE_UNCHECKED, checkpoints_interrupted(model));
    if (model->unfinished) {
        course->has_gone_bad = true;
        course->judged[count - 1] = (Judged){VERDICT_DAMAGED, model->unfinished};
        health_add(&(Check){health, .model = model}, source_finding(SEVERITY_ERROR, RULE_DAMAGE),
                   "%s", model->unfinished);
    }
    sum_up(course, count);
    return progress_step(progress, 0, error);
}
