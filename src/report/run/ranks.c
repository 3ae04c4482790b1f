#include "report/run/ranks.h"

#include "report/describe.h"
#include "report/run/phases.h"
#include "report/run/processes.h"

#include <math.h>

enum { RANK_END = 6, FIGURE_COLUMNS = 8, LEAST_PLACE = 12, ROOMY_PLACE = 40, BAR_COLUMNS = 24 };

typedef struct {
    const LiveProcess *ranks;
    int count, width;
    Holdup *holdups;
    int step_end, place_start;
    bool with_figures; /* of the phases */
    int bar_columns;
    double longest_step;
} Ranks;

static bool is_marked(const Holdup *holdup) {
    return holdup->kind == HOLDUP_STRAGGLER || holdup->kind == HOLDUP_ABSENT;
}

static Style mark_style(const Holdup *holdup) {
    return holdup->kind == HOLDUP_ABSENT ? STYLE_ERROR : STYLE_WARNING;
}

static int phase_columns(Phase phase) {
    return 1 + MAX(text_columns(phase_names[phase]), FIGURE_COLUMNS - 1);
}

static int loss_end(const Ranks *self) {
    return self->step_end + FIGURE_COLUMNS + 1;
}

/* The figures of the phases where they fit, and a bar beside them or in their place. */
static void lay_out(Ranks *self) {
    int64_t last_step = 1000;
    for (int i = 0; i < self->count; i++) {
        last_step = MAX(last_step, self->ranks[i].status.step);
        self->longest_step = fmax(self->longest_step, self->ranks[i].timing.split.seconds);
    }
    self->step_end = RANK_END + 1 + text_columns(number_grouped(last_step).text);
    int figures = 0;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        figures += phase_columns(phase);
    int room = self->longest_step > 0 ? self->width - loss_end(self) - 2 - LEAST_PLACE : 0;
    self->with_figures = room >= figures;
    if (self->with_figures)
        room -= figures + ROOMY_PLACE - LEAST_PLACE;
    self->bar_columns = room >= 10 ? MIN(room - 2, BAR_COLUMNS) : 0;
    self->place_start = loss_end(self) + (self->with_figures ? figures : 0) +
                        (self->bar_columns ? self->bar_columns + 2 : 0) + 2;
}

static void add_titles(const Ranks *self, Line *line) {
    line_add_right(line, STYLE_DIM, "rank", RANK_END);
    line_add_right(line, STYLE_DIM, "step", self->step_end);
    line_add_right(line, STYLE_DIM, "loss", loss_end(self));
    for (Phase phase = 0; self->with_figures && phase < PHASE_COUNT; phase++)
        line_add_right(line, phase_style(phase), phase_names[phase],
                       line->width + phase_columns(phase));
    line_pad(line, self->place_start);
    line_add(line, STYLE_DIM, "line");
}

static const char *place_of(const LiveProcess *rank) {
    return text_after_last(rank->timing.known ? rank->timing.place : rank->status.place, '/');
}

static void add_whereabouts(Line *line, const LiveProcess *rank, int width) {
    const LiveTiming *timing = &rank->timing;
    LivePhase phase = rank->status.phase;
    if (phase != LIVE_RUNNING && phase != LIVE_IDLE) {
        line_add(line, live_is_held(phase) ? STYLE_WARNING : STYLE_ERROR, live_phase_word(phase));
        return;
    }
    line_add_tail(line, STYLE_PLAIN, place_of(rank), MAX(width - line->width, 1));
    const char *inside = *timing->collective ? timing->collective : timing->phase;
    if (*inside && line->width + text_columns(", in ") + text_columns(inside) <= width)
        line_addf(line, STYLE_DIM, "%sin %s", *place_of(rank) ? ", " : "", inside);
}

static void add_row(const Ranks *self, int index, Line *line) {
    const LiveProcess *rank = &self->ranks[index];
    const Holdup *holdup = &self->holdups[index];
    const PhaseSplit *split = &rank->timing.split;
    bool marked = is_marked(holdup);
    line_add(line, mark_style(holdup), marked ? "▸" : "");
    line_add_right(line, marked ? mark_style(holdup) : STYLE_BOLD, number_grouped(rank->rank).text,
                   RANK_END);
    line_add_right(line, STYLE_PLAIN, number_grouped(rank->status.step).text, self->step_end);
    line_space(line, 1);
    line_add_right(line, STYLE_PLAIN,
                   rank->timing.has_loss ? number_rounded(rank->timing.loss, 3).text : "-",
                   loss_end(self));
    for (Phase phase = 0; self->with_figures && phase < PHASE_COUNT; phase++) {
        bool known = split->steps && !isnan(split->phases[phase]);
        bool is_cause = holdup->kind == HOLDUP_STRAGGLER && holdup->phase == (int)phase;
        line_add_right(line, is_cause ? STYLE_WARNING : STYLE_PLAIN,
                       known ? phases_duration(split->phases[phase]).text : "-",
                       line->width + phase_columns(phase));
    }
    if (self->bar_columns) {
        line_space(line, 2);
        phases_add_bar(line, split, self->longest_step, self->bar_columns);
    }
    line_pad(line, self->place_start);
    add_whereabouts(line, rank, self->width);
}

/* The first of that kind, or of stragglers the worst; or NONE. */
static int find(const Ranks *self, HoldupKind kind, int *count) {
    int found = NONE;
    *count = 0;
    for (int i = 0; i < self->count; i++) {
        if (self->holdups[i].kind != kind)
            continue;
        (*count)++;
        if (found == NONE || self->holdups[i].behind > self->holdups[found].behind)
            found = i;
    }
    return found;
}

static void add_subject(Line *line, Style style, const LiveProcess *rank, int count) {
    line_addf(line, style, "rank %d", rank->rank);
    if (count > 1)
        line_addf(line, style, " (and %d more)", count - 1);
}

static void add_hang(const Ranks *self, const LiveProcess *waiter, Line *line) {
    const char *name = waiter->timing.collective;
    if (!*name || text_equal(name, "backward"))
        name = "collective";
    int count;
    int absent = find(self, HOLDUP_ABSENT, &count);
    if (absent == NONE) {
        add_subject(line, STYLE_WARNING, waiter, 1);
        line_addf(line, STYLE_WARNING, " waits in the %s, as do all ranks that can be reached",
                  name);
        return;
    }
    add_subject(line, STYLE_ERROR, &self->ranks[absent], count);
    line_addf(line, STYLE_ERROR, " is not in the %s that rank %d waits in", name, waiter->rank);
}

static void add_verdict(const Ranks *self, Line *line) {
    int count;
    int waiter = find(self, HOLDUP_WAITING, &count);
    int straggler = find(self, HOLDUP_STRAGGLER, &count);
    if (waiter != NONE) {
        add_hang(self, &self->ranks[waiter], line);
    } else if (straggler != NONE) {
        const Holdup *holdup = &self->holdups[straggler];
        add_subject(line, STYLE_WARNING, &self->ranks[straggler], count);
        line_addf(line, STYLE_WARNING, " is the straggler: %s behind in each step",
                  phases_duration(holdup->behind).text);
        if (holdup->phase != NONE)
            line_addf(line, STYLE_WARNING, ", lost in %s", phase_names[holdup->phase]);
    }
}

static void add_remarks(const Ranks *self, Line *line) {
    const LiveProcess *first = &self->ranks[0];
    if (self->count < first->world)
        line_add_fact(line, STYLE_WARNING, "only %d of %d ranks can be reached", self->count,
                      first->world);
    if (first->timing.split.host_time)
        line_add_fact(line, STYLE_DIM, "in host time");
}

static void add_rows(const Ranks *self, Page *page, int rows) {
    int marked = 0;
    for (int i = 0; i < self->count; i++)
        marked += is_marked(&self->holdups[i]);
    int others = rows - marked;
    for (int i = 0; i < self->count && rows > 0; i++) {
        if (!is_marked(&self->holdups[i]) && others-- <= 0)
            continue;
        Line *line = page_add(page);
        add_row(self, i, line);
        line_truncate(line, self->width);
        rows--;
    }
}

void ranks_add_lines(Page *page, const LiveProcess *ranks, int count, int width, int height) {
    if (!count || ranks[0].world < 2 || height < 1)
        return;
    Ranks self = {ranks, count, width, .holdups = live_find_holdups(ranks, count)};
    lay_out(&self);
    Line foot = {0};
    add_verdict(&self, &foot);
    add_remarks(&self, &foot);
    int rows = MIN(count, height - 1 - (foot.width > 0));
    if (rows < count)
        rows = MAX(height - 2, 0);
    if (rows && rows < count)
        line_add_fact(&foot, STYLE_DIM, "%d more in tenscope ps", count - rows);
    if (rows) {
        Line *titles = page_add(page);
        add_titles(&self, titles);
        line_truncate(titles, width);
    }
    add_rows(&self, page, rows);
    line_truncate(&foot, width);
    if (foot.width)
        line_add_line(page_add(page), &foot);
    line_free(&foot);
    free(self.holdups);
}

void ranks_add_to_json(cJSON *json, const LiveProcess *rank, const Holdup *holdup) {
    static const char *const marks[] = {NULL, "straggler", "waiting", "absent"};
    const LiveTiming *timing = &rank->timing;
    if (!timing->known)
        return;
    if (timing->has_loss)
        json_add_real(json, "loss", timing->loss);
    split_add_to_json(json, &timing->split);
    json_add(json, "line", text_or_null(timing->place));
    json_add(json, "phase", text_or_null(timing->phase));
    json_add(json, "collective", text_or_null(timing->collective));
    json_add_text(json, "mark", marks[holdup->kind]);
    if (holdup->kind != HOLDUP_STRAGGLER)
        return;
    json_add_real(json, "behind", holdup->behind);
    json_add_text(json, "behind_in", holdup->phase == NONE ? NULL : phase_names[holdup->phase]);
}
