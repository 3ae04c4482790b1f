#include "base/limits.h"
#include "report/run/live.h"
#include "report/run/story.h"
#include "tests/unit/unit.h"

#include <float.h>
#include <math.h>

static int below(uint64_t *seed, int limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % (uint64_t)limit);
}

static void add_loss(Run *run, int64_t step, double loss) {
    run_add_step(run, step);
    run_set_scalar(run, "loss", loss);
}

static void blocks_give_what_a_plain_loop_does(void **state) {
    (void)state;
    uint64_t seed = 1;
    Run run = {0};
    for (int step = 0; step < 9000; step++) {
        add_loss(&run, step, 1e9); /* which a second record of the step replaces */
        add_loss(&run, step, below(&seed, 300) ? (double)below(&seed, 100000) : NAN);
    }
    const RunSeries *loss = &run.scalars.items[0];
    for (int trial = 0; trial < 500; trial++) {
        int first = below(&seed, 8990);
        int end = first + 5 + below(&seed, 8996 - first);
        double low = NAN;
        double high = NAN;
        int not_finite = NONE;
        for (int at = end - 1; at >= first; at--) {
            low = fmin(low, series_value(loss, at));
            high = fmax(high, series_value(loss, at));
            if (isnan(series_value(loss, at)))
                not_finite = at;
        }
        RunExtremes all = series_extremes(loss, first, end);
        assert_true(series_value(loss, all.lowest) == low);
        assert_true(series_value(loss, all.highest) == high);
        assert_true(all.low == low && all.high == high);
        assert_int_equal(all.not_finite, not_finite);
    }
    run_free(&run);
}

static void searches_give_what_a_plain_loop_does(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int gaps = 1; gaps < 4; gaps++) {
        Run run = {0};
        for (int step = 7; step < 200; step += 1 + below(&seed, gaps)) {
            run_add_step(&run, step);
            if (step == 7 || !below(&seed, gaps))
                run_set_scalar(&run, "loss", step);
        }
        const RunSeries *loss = &run.scalars.items[0];
        for (int quarters = 0; quarters < 4 * 210; quarters++) {
            int before = 0;
            while (before < loss->points.count && series_value(loss, before) < quarters / 4.0)
                before++;
            assert_int_equal(series_point_from(&run, loss, quarters / 4.0), before);
        }
        run_free(&run);
    }
}

enum { SPIKE_EVERY = 9973 };

static double spiky_loss(int step, uint64_t *seed) {
    return step % SPIKE_EVERY ? 1 + below(seed, 1000) / 1e4 : 50;
}

/* With no locale set, lines are ASCII. */
static bool has_dots_in(const Line *line, int column) {
    return line->text.data[CHART_GUTTER + column] != ' ';
}

static void check_tops(const Chart *chart, int steps) {
    Page *page = page_new(NULL);
    chart_add_plot(chart, page, 6, false);
    int seen = 0;
    for (int step = SPIKE_EVERY; step <= steps; step += SPIKE_EVERY) {
        int column = chart_column_of(chart_view(chart), step);
        if (column != NONE) {
            assert_true(has_dots_in(&page->entries.items[0].line, column));
            seen++;
        }
    }
    assert_true(seen > 0);
    outline_free(&page->outline);
}

/* They have no events here, so only their values keep them in sight. */
static void spikes_show_at_every_zoom_and_the_cursor_finds_them(void **state) {
    (void)state;
    enum { STEPS = 100000 };
    uint64_t seed = 2;
    Run run = {0};
    for (int step = 1; step <= STEPS; step++)
        add_loss(&run, step, spiky_loss(step, &seed));
    for (int width = 31; width < 200; width += 47) {
        Chart chart = {.run = &run, .width = width};
        int found = 0;
        for (chart_go_to_start(&chart); chart.has_cursor; chart_move(&chart, 1))
            if ((int)chart.cursor % SPIKE_EVERY == 0)
                found++;
        assert_int_equal(found, STEPS / SPIKE_EVERY);
        chart_go_to_step(&chart, INT64_C(3) * SPIKE_EVERY);
        for (int zooms = 0; zooms < 16; zooms++) {
            check_tops(&chart, STEPS);
            chart_zoom(&chart, 2);
        }
        for (int moves = 1; moves <= 20; moves++) { /* so close, a move is a step */
            chart_move(&chart, -1);
            assert_true(chart.cursor == 3 * SPIKE_EVERY - moves);
        }
    }
    run_free(&run);
}

static double loss_at(const Run *run, double place) {
    const RunSeries *loss = &run->scalars.items[0];
    int point = series_point_from(run, loss, place);
    assert_true(run_place(run, loss->points.items[point].row) == place);
    return series_value(loss, point);
}

static void thinning_keeps_spikes_events_places_and_the_latest(void **state) {
    (void)state;
    enum { LOST = 500, STEPS = 3 * LIMIT_LIVE_STEPS };
    uint64_t seed = 3;
    Run run = {.host_time = true};
    for (int step = 1; step <= LOST; step++)
        add_loss(&run, step, 2);
    for (int step = 1; step <= STEPS; step++) {
        add_loss(&run, step, step == 12345 ? NAN : spiky_loss(step, &seed));
        if (step == 777)
            run_add_event(&run, step, "stall", "");
        run_bound(&run);
        assert_true(run.steps.count <= LIMIT_LIVE_STEPS);
    }
    for (int step = SPIKE_EVERY; step <= STEPS; step += SPIKE_EVERY)
        assert_true(loss_at(&run, LOST + step) == 50);
    assert_true(isnan(loss_at(&run, LOST + 12345)) && loss_at(&run, LOST + 777) < 2);
    int whole = run.steps.count - run_row_from(&run, LOST + (double)run.thinned_before);
    assert_true(whole >= 20000 && run.host_time);
    assert_int_equal(whole, STEPS - run.thinned_before + 1);
    for (int i = 0; i < LIMIT_LIVE_EVENTS; i++)
        run_add_event(&run, STEPS, "spike", i == LIMIT_LIVE_EVENTS - 1 ? "last" : "");
    run_bound(&run);
    assert_int_equal(run.events.count, 5000);
    assert_string_equal(run.events.items[0].kind, "stall");
    assert_string_equal(vec_last(&run.events)->text, "last");
    assert_non_null(strstr(run.left_out.text, "over 10,000 events"));
    run_free(&run);
}

static void steps_that_are_taken_again_lie_side_by_side(void **state) {
    (void)state;
    Run run = {0};
    for (int step = 1; step <= 100; step++)
        add_loss(&run, step, 1);
    for (int step = 51; step <= 150; step++)
        add_loss(&run, step, 2);
    run_add_event(&run, 60, "spike", "");
    run_add_event(&run, 51, "resume", "");
    run_add_event(&run, 70, "spike", "");
    run_add_event(&run, 151, "stall", "of a step under way");
    static const int places[] = {60, 101, 120, 200};
    static const int steps[] = {60, 51, 70, 150};
    Chart chart = {.run = &run, .width = 80};
    for (int i = 0; i < COUNT_OF(places); i++) {
        assert_true(chart_go_to_event(&chart, 1));
        assert_true(chart.cursor == places[i]);
        assert_int_equal(run_step_at(&run, chart.cursor), steps[i]);
    }
    assert_false(chart_go_to_event(&chart, 1));
    chart_go_to_step(&chart, 60);
    assert_true(loss_at(&run, chart.cursor) == 2);
    run_free(&run);
}

static void draw_in_every_way(Chart *chart, uint64_t *seed) {
    for (int moves = 0; moves < 12; moves++) {
        chart->width = below(seed, 120) - 2;
        chart->logarithmic = below(seed, 2);
        chart_zoom(chart, below(seed, 3) ? 1 << below(seed, 30) : 0.001);
        chart_move(chart, below(seed, 9) - 4);
        if (!below(seed, 4))
            chart_go_to_event(chart, 1);
        int height = below(seed, 30);
        Page *page = run_overview_new(chart, NULL, NULL, height, true).page;
        assert_true(page->entries.count <= height);
        outline_free(&page->outline);
    }
    outline_free(&run_story_new(chart, "run")->outline);
}

static void any_numbers_draw_within_their_room(void **state) {
    (void)state;
    static const double values[] = {0, -1, 1, 1 + 1e-15, DBL_MAX, -DBL_MAX, 5e-324, NAN, INFINITY};
    static const int64_t steps[] = {0, 1, 2, -5, 1000, INT64_C(1) << 53, -(INT64_C(1) << 53)};
    uint64_t seed = 4;
    for (int trial = 0; trial < 300; trial++) {
        Run run = {0};
        for (int rows = below(&seed, 8); rows > 0; rows--) {
            run_add_step(&run, steps[below(&seed, COUNT_OF(steps))]);
            run_set_scalar(&run, below(&seed, 4) ? "loss" : "lr",
                           values[below(&seed, COUNT_OF(values))]);
        }
        run_add_event(&run, steps[below(&seed, COUNT_OF(steps))], "resume", "");
        draw_in_every_way(&(Chart){.run = &run}, &seed);
        run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_give_what_a_plain_loop_does),
        cmocka_unit_test(searches_give_what_a_plain_loop_does),
        cmocka_unit_test(spikes_show_at_every_zoom_and_the_cursor_finds_them),
        cmocka_unit_test(thinning_keeps_spikes_events_places_and_the_latest),
        cmocka_unit_test(steps_that_are_taken_again_lie_side_by_side),
        cmocka_unit_test(any_numbers_draw_within_their_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
