#include "cli/meter.h"

#include "base/number.h"
#include "cli/output.h"
#include "io/remote/traffic.h"
#include "source/source.h"

#include <unistd.h>

enum { BAR_WIDTH = 20, USUAL_COLUMNS = 80, TICK_NANOSECONDS = 100 * 1000 * 1000 };

static void describe(const Meter *meter, Line *line) {
    int64_t downloaded = traffic_total() - meter->downloaded_before;
    int64_t expected = meter->work.download;
    double fraction = progress_fraction(&meter->progress);
    if (!meter->progress.total && expected)
        fraction = (double)MIN(downloaded, expected) / (double)expected;
    char delay[128];
    bool is_delayed = traffic_delay(delay, sizeof delay);
    line_add(line, STYLE_PLAIN, meter->work.doing);
    if (meter->progress.total || expected) {
        line_addf(line, STYLE_PLAIN, " %3d%% ", (int)(100 * fraction));
        if (!is_delayed)
            line_add_bar(line, STYLE_PLAIN, fraction, BAR_WIDTH);
    }
    if (downloaded < expected)
        line_addf(line, STYLE_PLAIN, " %s of about %s", number_bytes(downloaded).text,
                  number_bytes(expected).text);
    else if (downloaded)
        line_addf(line, STYLE_PLAIN, " %s downloaded", number_bytes(downloaded).text);
    if (is_delayed)
        line_add_fact(line, STYLE_PLAIN, "%s", delay);
}

/* A line that wrapped could not be taken back, and a shorter one has to cover the last. */
static void draw(void *data) {
    Meter *meter = data;
    Line line = {0};
    int widest = 0;
    uv_mutex_lock(&meter->lock);
    while (!meter->stopping) {
        if (uv_cond_timedwait(&meter->stop, &meter->lock, TICK_NANOSECONDS) != UV_ETIMEDOUT)
            continue;
        line_clear(&line);
        describe(meter, &line);
        widest = MIN(MAX(widest, line.width), output_columns_of(STDERR_FILENO, USUAL_COLUMNS) - 1);
        line_fit(&line, widest);
        fprintf(stderr, "\r%s", text_string(&line.text));
    }
    uv_mutex_unlock(&meter->lock);
    if (widest)
        fprintf(stderr, "\r%*s\r", widest, "");
    line_free(&line);
}

static void start(Meter *meter, Work work, bool is_shown) {
    *meter = (Meter){.work = work, .downloaded_before = traffic_total()};
    uv_mutex_init(&meter->lock);
    uv_cond_init(&meter->stop);
    meter->running =
        is_shown && isatty(STDERR_FILENO) && uv_thread_create(&meter->thread, draw, meter) == 0;
}

/* A round size, with room for what the estimate misses. */
static void add_sufficient_limit(Text *text, int64_t needed) {
    const int64_t mebibyte = INT64_C(1) << 20;
    int64_t mebibytes = ceil_div(capped_add(needed, needed / 16), mebibyte) + 1;
    if (mebibytes < 1024)
        text_addf(text, "%lldMiB", (long long)mebibytes);
    else
        text_addf(text, "%lldGiB", (long long)ceil_div(mebibytes, 1024));
}

static bool check_download(const Work *work, Error *error) {
    int64_t needed = capped_add(traffic_total(), work->download);
    if (!work->download || needed <= traffic_limit())
        return true;
    Text text = {0};
    text_addf(&text, "%s would download about %s", work->doing, number_bytes(work->download).text);
    if (work->download <= traffic_limit())
        text_addf(&text, " after %s of headers", number_bytes(traffic_total()).text);
    text_addf(&text, ", and the limit is %s; add --max-download ",
              number_bytes(traffic_limit()).text);
    add_sufficient_limit(&text, needed);
    if (work->cheaper)
        text_addf(&text, ", or %s", work->cheaper);
    error_set(error, "%s", text.data);
    text_free(&text);
    return false;
}

bool meter_start(Meter *meter, Work work, Error *error) {
    if (!check_download(&work, error))
        return false;
    bool is_in_the_way = work.prints && !output_is_file();
    start(meter, work, !is_in_the_way);
    return true;
}

void meter_start_opening(Meter *meter, const char *source) {
    start(meter, (Work){.doing = "opening"}, source_is_remote(source));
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
