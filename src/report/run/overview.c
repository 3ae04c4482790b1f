/* The top of the Run screen: the process in a few words, the chart and the other scalars. */
#include "live/recall.h"
#include "report/run/figures.h"
#include "report/run/live.h"
#include "report/run/timing.h"

#include <math.h>

enum { AXIS_ROWS = 2, LEAST_PLOT_ROWS = 2, ROWS_PER_SMALLS = 7, ROWS_PER_VERDICT = 3 };

static Style style_of(const LiveStatus *status) {
    static const Style styles[] = {
        [LIVE_CONNECTING] = STYLE_DIM, [LIVE_RUNNING] = STYLE_GOOD, [LIVE_IDLE] = STYLE_WARNING,
        [LIVE_PAUSED] = STYLE_WARNING, [LIVE_BROKEN] = STYLE_ERROR, [LIVE_SILENT] = STYLE_ERROR,
        [LIVE_EXITED] = STYLE_WARNING, [LIVE_LOST] = STYLE_ERROR};
    return styles[status->phase];
}

static const char *word_for(const LiveStatus *status) {
    if (status->phase == LIVE_RUNNING && status->stop_at != NONE)
        return "pausing";
    if (status->phase == LIVE_SILENT)
        return "silent";
    return status->phase == LIVE_BROKEN ? status->fault.kind : live_phase_names[status->phase];
}

static Digits rate_of(double rate) {
    return rate >= 1000 && rate < 1e9 ? number_grouped(llround(rate))
                                      : number_rounded(rate, rate < 10 ? 2 : 3);
}

/* The higher the `detail`, the more it says. */
static void add_badge(Line *line, const LiveStatus *status, int detail) {
    bool running = status->phase == LIVE_RUNNING && status->stop_at == NONE;
    line_add(line, style_of(status), status->phase == LIVE_RUNNING ? "●" : "○");
    if (!running)
        line_addf(line, style_of(status), " %s", word_for(status));
    if (detail >= (running ? 1 : 2) && status->phase != LIVE_CONNECTING) {
        if (detail >= 3)
            line_add(line, STYLE_PLAIN, running ? " step" : " at step");
        int64_t step = status->phase == LIVE_BROKEN ? status->fault.step : status->step;
        line_addf(line, STYLE_PLAIN, " %s", number_grouped(step).text);
    }
    if (detail > 3 && running && status->seconds > 0)
        line_add_fact(line, STYLE_DIM, "%s/s", rate_of(1 / status->seconds).text);
    if (detail > 4 && (status->armed || *status->break_on))
        line_add_fact(line, STYLE_ACCENT, "armed");
}

void live_add_badge(Line *line, const LiveStatus *status, int width) {
    Line badge = {0};
    for (int detail = 5; detail >= 0 && (!badge.width || badge.width > width); detail--) {
        line_clear(&badge);
        add_badge(&badge, status, detail);
    }
    line_add_line(line, &badge);
    line_free(&badge);
}

void live_add_stamp(Line *line, const char *preface, LiveStamp stamp) {
    Text text = {0};
    live_stamp_describe(&text, stamp);
    if (text.length)
        line_add_fact(line, live_stamp_style(stamp), "%s%s", preface, text.data);
    text_free(&text);
}

static void add_process(Line *line, const LiveState *state) {
    const LiveStatus *status = &state->process.status;
    Text text = {0};
    if (status->phase == LIVE_BROKEN)
        text_addf(&text, "held at %s%s", *status->fault.finding ? "a " : "", status->fault.kind);
    else
        live_status_describe(&text, status);
    line_add(line, style_of(status), text.data);
    text_free(&text);
    if (status->phase == LIVE_CONNECTING)
        return;
    if (live_is_held(status->phase))
        line_add_fact(line, STYLE_PLAIN, "z lets it go on");
    if (status->phase > LIVE_SILENT)
        line_add_fact(line, STYLE_PLAIN, "waiting for it to come back");
    if (status->armed)
        line_add_fact(line, STYLE_ACCENT, "breaks at NaN or Inf");
    if (*status->break_on)
        line_add_fact(line, STYLE_ACCENT, "breaks on %s", status->break_on);
    if (*status->break_doubt)
        line_add_fact(line, STYLE_WARNING, "%s", status->break_doubt);
    if (state->ranks.count < state->process.world)
        line_add_fact(line, STYLE_WARNING, "%d of %d ranks reached", state->ranks.count,
                      state->process.world);
    line_add_fact(line, STYLE_DIM, "pid %lld", (long long)state->process.pid);
    line_add_fact(line, STYLE_DIM, "%s", state->process.command);
}

static Digits bytes_of(double bytes) {
    return bytes >= 0 && bytes < 0x1p62 ? number_bytes((int64_t)bytes) : number_rounded(bytes, 3);
}

/* The rate and the memory are of the present, so they give way to a cursor's figures. */
static Smalls list_smalls(const Chart *chart, const LiveState *state) {
    Smalls smalls = {0};
    const History *history = state && !chart->has_cursor ? &state->history : NULL;
    bool has_rate = history && history->rate.count;
    smalls_add_scalars(&smalls, chart, has_rate ? "seconds" : NULL);
    if (has_rate)
        smalls_add(&smalls, "steps/s", &history->rate, rate_of(history->rate.latest), 2);
    for (int i = 0; history && i < history->memory.count; i++) {
        const NamedSeries *one = &history->memory.items[i];
        smalls_add(&smalls, one->name, &one->series, bytes_of(one->series.latest), 1.5);
    }
    return smalls;
}

/* As many with a cursor as without, so that the plot keeps its height. */
static int rows_of_smalls(const Chart *chart, const LiveState *state) {
    Chart following = *chart;
    following.has_cursor = false;
    Smalls smalls = list_smalls(&following, state);
    int rows = smalls_rows(&smalls, chart->width);
    vec_free(&smalls);
    return rows;
}

/* What happened gets a line of its own, if it needs one and `may_wrap`. */
static void add_heading(const Chart *chart, const LiveState *state, Page *page, bool may_wrap) {
    Line *line = page_add(page);
    chart_add_heading(chart, line);
    if (!line->width)
        line_add(line, STYLE_DIM, "no scalars were logged");
    Line happenings = {0};
    chart_add_happenings(chart, &happenings);
    if (may_wrap && line->width + happenings.width + text_columns(" · ") > chart->width)
        line = page_add(page);
    if (happenings.width) {
        line_add_fact(line, STYLE_PLAIN, "%s", "");
        line_add_line(line, &happenings);
    }
    if (state && !live_offers(&state->process, "history"))
        line_add_fact(line, STYLE_DIM, "this older agent keeps no history");
    else if (chart->run->thinned_before && !chart->has_cursor)
        line_add_fact(line, STYLE_DIM, "thinned before step %s",
                      number_grouped(chart->run->thinned_before).text);
    line_free(&happenings);
}

static void add_chart(RunOverview *overview, const Chart *chart, const LiveState *state, int rows,
                      bool shows_cursor) {
    Page *page = overview->page;
    int plot_end = page->entries.count + rows - AXIS_ROWS;
    add_heading(chart, state, page, rows > AXIS_ROWS + LEAST_PLOT_ROWS + 2);
    if (plot_end - page->entries.count < LEAST_PLOT_ROWS)
        return;
    overview->plot_top = page->entries.count;
    overview->plot_rows = chart_series(chart) == NONE ? 0 : plot_end - page->entries.count;
    chart_add_plot(chart, page, overview->plot_rows, shows_cursor);
    chart_add_axis(chart, page, shows_cursor);
}

RunOverview run_overview_new(const Chart *chart, const LiveState *state, const Page *verdicts,
                             int height, bool shows_cursor) {
    RunOverview overview = {.page = page_new(NULL), .plot_top = NONE};
    Page *page = overview.page;
    if (state)
        add_process(page_add(page), state);
    int room = height - page->entries.count - timing_rows(chart->run, state, height);
    int small_rows = rows_of_smalls(chart, state);
    if (small_rows > room / ROWS_PER_SMALLS) /* without sparklines they take half the room */
        small_rows = MIN((small_rows + 1) / 2, room / ROWS_PER_SMALLS);
    int verdict_rows = verdicts ? MIN(verdicts->entries.count, room / ROWS_PER_VERDICT) : 0;
    bool has_snapshots = chart->model && chart->model->snapshots.count;
    if (room > 0 && (chart_series(chart) != NONE || has_snapshots))
        add_chart(&overview, chart, state, room - small_rows - verdict_rows, shows_cursor);
    int end = page->entries.count + small_rows;
    Smalls smalls = list_smalls(chart, state);
    smalls_draw(&smalls, chart, page, small_rows);
    vec_free(&smalls);
    page_pad(page, end);
    timing_add_lines(page, chart, state, height);
    for (int i = 0; i < verdict_rows; i++)
        line_add_line(page_add(page), &verdicts->entries.items[i].line);
    return overview;
}
