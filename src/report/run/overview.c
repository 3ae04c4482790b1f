/* The process in a few words, and its scalars. */
#include "base/number.h"
#include "report/run/live.h"

#include <math.h>

enum { NAME_COLUMNS = 10, FIGURE_COLUMNS = 11, LEAST_SCALAR_COLUMNS = 36, GAP = 3, TALLEST = 6 };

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
    if (detail > !running && status->phase != LIVE_CONNECTING)
        line_addf(
            line, STYLE_PLAIN, " %s%s",
            detail < 3 ? ""
            : running  ? "step "
                       : "at step ",
            number_grouped(status->phase == LIVE_BROKEN ? status->fault.step : status->step).text);
    if (detail > 3 && running && status->seconds > 0)
        line_add_fact(line, STYLE_DIM, "%s/s", rate_of(1 / status->seconds).text);
    if (detail > 4 && status->armed)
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
        text_addf(&text, "held at %s", status->fault.kind);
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
    if (state->ranks.count < state->process.world)
        line_add_fact(line, STYLE_WARNING, "%d of %d ranks reached", state->ranks.count,
                      state->process.world);
    line_add_fact(line, STYLE_DIM, "pid %lld", (long long)state->process.pid);
    line_add_fact(line, STYLE_DIM, "%s", state->process.command);
}

static void add_figure(Line *line, const char *name, const Series *series, Digits figure) {
    int start = line->width;
    line_add_tail(line, STYLE_PLAIN, name,
                  NAME_COLUMNS + FIGURE_COLUMNS - 1 - text_columns(figure.text));
    line_add_right(line, isfinite(series->latest) ? STYLE_BOLD : STYLE_ERROR, figure.text,
                   start + NAME_COLUMNS + FIGURE_COLUMNS);
    line_space(line, 1);
}

/* Its range goes under its name, beside the chart. */
static void add_tall(Page *page, const ScalarHistory *scalar, int width, int rows) {
    int left = NAME_COLUMNS + FIGURE_COLUMNS;
    const Series *series = &scalar->series;
    Sparkline sparkline = sparkline_of(series, scalar->lows, width - left - 1, 0);
    double low = NAN;
    double high = NAN;
    for (int i = 0; i < series->count; i++) {
        low = fmin(low, scalar->lows[i]);
        high = fmax(high, series->values[i]);
    }
    for (int row = 0; row < rows; row++) {
        Line *line = page_add(page);
        if (!row) {
            add_figure(line, scalar->name, series, number_rounded(series->latest, 5));
        } else if (row <= 2) {
            line_add(line, STYLE_DIM, row == 1 ? "  highest" : "  lowest");
            line_add_right(line, STYLE_DIM, number_rounded(row == 1 ? high : low, 5).text, left);
        }
        line_pad(line, left + 1);
        sparkline_add(line, STYLE_ACCENT, &sparkline, rows - 1 - row, rows);
    }
}

static int index_of(const History *history, const char *name) {
    for (int i = 0; i < history->scalars.count; i++)
        if (text_equal(history->scalars.items[i].name, name))
            return i;
    return NONE;
}

static int loss_index(const History *history) {
    int index = index_of(history, "loss");
    return index == NONE && history->scalars.count ? 0 : index;
}

typedef struct {
    const char *name;
    const Series *series;
    const float *lows;
    Digits figure;
    double least_factor; /* that its sparkline spans */
} Small;

typedef VEC(Small) Smalls;

static Digits bytes_of(double bytes) {
    return bytes >= 0 && bytes < 0x1p62 ? number_bytes((int64_t)bytes) : number_rounded(bytes, 3);
}

static void add_small_scalar(Smalls *smalls, const ScalarHistory *one) {
    vec_push(smalls,
             {one->name, &one->series, one->lows, number_rounded(one->series.latest, 5), 0});
}

/* The scalars but `skipped`, the rate, and the memory of each device. The gradient norm comes
 * first, so that many learning rates cannot push it off the screen. */
static Smalls list_small(const History *history, int skipped) {
    Smalls smalls = {0};
    int norm = index_of(history, "grad_norm");
    if (norm != NONE && norm != skipped)
        add_small_scalar(&smalls, &history->scalars.items[norm]);
    for (int i = 0; i < history->scalars.count; i++)
        if (i != skipped && i != norm)
            add_small_scalar(&smalls, &history->scalars.items[i]);
    if (history->rate.count)
        vec_push(&smalls, {"steps/s", &history->rate, NULL, rate_of(history->rate.latest), 2});
    for (int i = 0; i < history->memory.count; i++) {
        const ScalarHistory *one = &history->memory.items[i];
        vec_push(&smalls, {one->name, &one->series, NULL, bytes_of(one->series.latest), 1.5});
    }
    return smalls;
}

static void add_side_by_side(Page *page, const Smalls *smalls, int width, int rows) {
    int across = CLAMP((width + GAP) / (LEAST_SCALAR_COLUMNS + GAP), 1, MAX(smalls->count, 2));
    int each = (width + GAP) / across;
    int room = across * MAX(rows, 1);
    Line *line = NULL;
    for (int i = 0; i < MIN(smalls->count, room); i++) {
        const Small *small = &smalls->items[i];
        line = i % across ? line : page_add(page);
        line_pad(line, i % across * each);
        if (i == room - 1 && smalls->count > room) {
            line_addf(line, STYLE_DIM, "and %d more", smalls->count - i);
            return;
        }
        add_figure(line, small->name, small->series, small->figure);
        Sparkline sparkline =
            sparkline_of(small->series, small->lows, each - GAP - NAME_COLUMNS - FIGURE_COLUMNS - 1,
                         small->least_factor);
        sparkline_add(line, STYLE_ACCENT, &sparkline, 0, 1);
    }
}

Page *live_overview_new(const LiveState *state, int width, int height) {
    const History *history = &state->history;
    Page *page = page_new(NULL);
    add_process(page_add(page), state);
    int loss = height > 4 ? loss_index(history) : NONE;
    if (loss != NONE)
        add_tall(page, &history->scalars.items[loss], width, CLAMP((height - 1) / 2, 3, TALLEST));
    Smalls smalls = list_small(history, loss);
    if (height > 1)
        add_side_by_side(page, &smalls, width, height - page->entries.count);
    vec_free(&smalls);
    return page;
}
