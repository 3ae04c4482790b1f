#include "ui/list/waiting.h"

enum { BAR_WIDTH = 40 };

bool waiting_draw_question(const Job *job, Rect area, const char *what, const char *hint) {
    if (!job_is_held(job))
        return false;
    Text text = {0};
    downloads_add_question(&text, job->app, what, job->download);
    text_addf(&text, "\n\nPress d to download it. %s", hint);
    screen_draw_notice(area, STYLE_WARNING, text.data);
    text_free(&text);
    return true;
}

void waiting_draw(const Job *job, Rect area, const char *headline) {
    if (waiting_draw_question(job, area, headline, "") || !jobs_slowest(job->app))
        return;
    int width = MIN(BAR_WIDTH, area.width);
    int filled = (int)(progress_fraction(&job->progress) * width);
    Line lines[3] = {0};
    line_add(&lines[0], STYLE_BOLD, headline);
    for (int i = 0; i < width; i++)
        if (i < filled)
            line_add(&lines[1], STYLE_ACCENT, "█");
        else
            line_add(&lines[1], STYLE_DIM, "─");
    keys_add_hint(&lines[2], "Esc", "stop");
    rect_take_left(&area, (area.width - width) / 2);
    rect_take_top(&area, (area.height - COUNT_OF(lines)) / 3);
    for (int i = 0; i < COUNT_OF(lines); i++) {
        terminal_put(area, i, &lines[i], LOOK_NORMAL);
        line_free(&lines[i]);
    }
}

void waiting_draw_outdated(Rect *area) {
    Line line = {0};
    line_add(&line, STYLE_WARNING, " the process has moved on since");
    keys_add_hint(&line, "r", "read again");
    screen_draw_line(rect_spare_top(area, 3), &line);
}
