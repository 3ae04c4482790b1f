#include "run/spikes.h"

#include "base/number.h"

#include <math.h>

enum { FEWEST = 10 }; /* values, before any is judged */
static const double SPREADS = 2.5, OF_LEVEL = 0.1, OF_NOISE = 3, FADING = 0.997;

const char *const judged_names[JUDGED_SCALARS] = {"loss", "grad_norm"};

/* The least multiple of its level that is told as a spike: a sound run's gradients swing widely. */
static const double least_times[JUDGED_SCALARS] = {0, 2};

typedef struct SpikeWindow Window;

/* How far a value may rise above the level. */
static double find_bar(const Window *window, double *level) {
    int count = (int)MIN(window->seen, SPIKE_WINDOW);
    *level = 0;
    if (count < FEWEST)
        return INFINITY;
    double sorted[SPIKE_WINDOW];
    memcpy(sorted, window->values, sizeof sorted);
    sort_reals(sorted, count);
    *level = sorted[count / 2];
    double spread = sorted[count - 1 - count / 8] - sorted[count / 8];
    return fmax(SPREADS * spread * SPIKE_WINDOW / count,
                fmax(OF_LEVEL * fabs(*level), OF_NOISE * window->noise));
}

static void start_clause(Text *text, const char *name) {
    text_addf(text, "%s%s ", text->length ? "; " : "", name);
}

static void describe_spike(Text *text, const char *name, double value, double level) {
    double times = level > 0 ? value / level : 0;
    start_clause(text, name);
    text_addf(text, "%.3g, ", value);
    if (times < 1.5 || times >= 1e6)
        text_add(text, "up from");
    else if (times < 10)
        text_addf(text, "%.1f×", times);
    else
        text_addf(text, "%s×", number_grouped(llrint(times)).text);
    text_addf(text, " its recent %.3g", level);
}

static void add_value(Window *window, int scalar, double value, Text *spike) {
    double level;
    double bar = find_bar(window, &level);
    double rise = value - level;
    bool is_over = rise > bar;
    if (is_over && (!window->has_peak || value > window->peak)) {
        if (!least_times[scalar] || value >= least_times[scalar] * level)
            describe_spike(spike, judged_names[scalar], value, level);
        window->peak = value;
    }
    window->has_peak = is_over;
    if (is_over) /* its like will still pass the bar, but not its echoes */
        rise = fmin(rise / 6, bar / 2);
    if (window->seen >= SPIKE_WINDOW)
        window->noise = fmax(FADING * window->noise, rise);
    window->values[window->seen++ % SPIKE_WINDOW] = value;
}

void judge_step(Judge *judge, const double *const *values, Text *spike, Text *nan) {
    text_clear(spike);
    text_clear(nan);
    for (int i = 0; i < JUDGED_SCALARS; i++) {
        if (!values[i])
            continue;
        if (isfinite(*values[i])) {
            add_value(&judge->windows[i], i, *values[i], spike);
        } else {
            start_clause(nan, judged_names[i]);
            text_add(nan, isnan(*values[i]) ? "is NaN" : "is infinite");
        }
    }
    bool was_broken = judge->is_broken;
    judge->is_broken = nan->length;
    if (was_broken)
        text_clear(nan);
}
