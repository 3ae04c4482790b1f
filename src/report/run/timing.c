#include "report/run/timing.h"

#include "live/recall.h"
#include "report/run/phases.h"
#include "report/run/ranks.h"

enum { LATEST_STEPS = 100, RANKS_FRAME = 2 };
enum { BAR_FROM_HEIGHT = 9, LEGEND_FROM_HEIGHT = 16, RANKS_FROM_HEIGHT = 12 };

static int bar_rows(const Run *run, int height) {
    if (!run->phases[PHASE_BACKWARD].points.count || height < BAR_FROM_HEIGHT)
        return 0;
    return height < LEGEND_FROM_HEIGHT ? 1 : PHASES_LINES;
}

/* With little room there is still a line that names the rank which the others wait for. */
static int rank_rows(const LiveState *state, int height) {
    if (!state || state->process.world < 2 || !live_offers(&state->process, "timing"))
        return 0;
    if (height < RANKS_FROM_HEIGHT)
        return height < BAR_FROM_HEIGHT ? 0 : 1;
    return MIN(state->ranks.count + RANKS_FRAME, height * 2 / 5);
}

int timing_rows(const Run *run, const LiveState *state, int height) {
    return bar_rows(run, height) + rank_rows(state, height);
}

static void add_bar(Page *page, const Chart *chart, int rows) {
    const Run *run = chart->run;
    int row = chart->has_cursor ? run_row_from(run, chart_cursor(chart)) : run->steps.count;
    if (row == run->steps.count) {
        PhaseSplit latest = split_of_rows(run, row - LATEST_STEPS, row);
        phases_add_lines(page, &latest, NULL, chart->width, rows);
        return;
    }
    PhaseSplit split = split_of_rows(run, row, row + 1);
    Text caption = {0};
    text_addf(&caption, "in step %s", number_grouped(run->steps.items[row]).text);
    phases_add_lines(page, &split, caption.data, chart->width, rows);
    text_free(&caption);
}

void timing_add_lines(Page *page, const Chart *chart, const LiveState *state, int height) {
    int start = page->entries.count;
    int rows = bar_rows(chart->run, height);
    if (rows)
        add_bar(page, chart, rows);
    page_pad(page, start + rows);
    if (state)
        ranks_add_lines(page, state->ranks.items, state->ranks.count, chart->width,
                        rank_rows(state, height));
    page_pad(page, start + timing_rows(chart->run, state, height));
}
