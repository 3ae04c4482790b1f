#include "cli/meter.h"

#include "lines/line.h"

#include <unistd.h>

enum { BAR_WIDTH = 20, TICK_NANOSECONDS = 100 * 1000 * 1000 };

static void draw(void *data) {
    Meter *meter = data;
    Line line = {0};
    uv_mutex_lock(&meter->lock);
    while (!meter->stopping) {
        if (uv_cond_timedwait(&meter->stop, &meter->lock, TICK_NANOSECONDS) != UV_ETIMEDOUT)
            continue;
        double fraction = progress_fraction(&meter->progress);
        line_clear(&line);
        line_addf(&line, STYLE_PLAIN, "%s %3d%% ", meter->label, (int)(100 * fraction));
        line_add_bar(&line, STYLE_PLAIN, fraction, BAR_WIDTH);
        fprintf(stderr, "\r%s", text_string(&line.text));
    }
    uv_mutex_unlock(&meter->lock);
    if (line.width)
        fprintf(stderr, "\r%*s\r", line.width, "");
    line_free(&line);
}

Progress *meter_start(Meter *meter, const char *label) {
    *meter = (Meter){.label = label};
    uv_mutex_init(&meter->lock);
    uv_cond_init(&meter->stop);
    meter->running = isatty(STDERR_FILENO) && uv_thread_create(&meter->thread, draw, meter) == 0;
    return &meter->progress;
}

void meter_stop(Meter *meter) {
    uv_mutex_lock(&meter->lock);
    meter->stopping = true;
    uv_cond_signal(&meter->stop);
    uv_mutex_unlock(&meter->lock);
    if (meter->running)
        uv_thread_join(&meter->thread);
    uv_cond_destroy(&meter->stop);
    uv_mutex_destroy(&meter->lock);
}
