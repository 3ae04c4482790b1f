#include "ui/downloads.h"

#include "base/number.h"
#include "io/remote/traffic.h"
#include "ui/app.h"

#include <ctype.h>

enum {
    UNPROMPTED_SHARE = 32, /* of the threshold, for work that a mere move of the cursor starts */
    UNASKED_READS = 4,     /* thresholds that smaller reads may add up to between two questions */
};

static int64_t unasked(const App *app) {
    return MAX(traffic_total() - app->downloads.agreed, 0);
}

static int64_t budget_left(const App *app) {
    return MAX(capped_mul(app->downloads.threshold, UNASKED_READS) - unasked(app), 0);
}

int64_t downloads_allowance(const App *app, bool is_unprompted) {
    int64_t threshold = app->downloads.threshold;
    return MIN(is_unprompted ? threshold / UNPROMPTED_SHARE : threshold, budget_left(app));
}

void downloads_set_backstop(const App *app, int64_t allowed) {
    int64_t spare = MAX(app->downloads.threshold, LIMIT_DOWNLOAD);
    traffic_set_limit(capped_add(traffic_total(), capped_add(capped_mul(allowed, 2), spare)));
}

void downloads_settle(App *app) {
    app->downloads.agreed = traffic_total();
}

bool downloads_ask(App *app, const void *owner) {
    if (!app->downloads.asking && jobs_first_held(app, owner))
        app->downloads.asking = owner;
    return app->downloads.asking == owner;
}

void downloads_agree(App *app) {
    const void *owner = app->downloads.asking;
    if (!owner) {
        app_say(app, STYLE_DIM, "nothing here is waiting to be downloaded");
        return;
    }
    app->downloads.agreed = capped_add(traffic_total(), jobs_held_bytes(app, owner));
    app->downloads.asking = NULL;
    jobs_release(app, owner);
}

void downloads_add_question(Text *text, const App *app, const char *what, int64_t bytes) {
    text_addf(text, "%c%s would download about %s", toupper((unsigned char)*what), what + 1,
              number_bytes(bytes).text);
    bool is_for_the_sum = bytes > budget_left(app) && bytes <= app->downloads.threshold;
    if (is_for_the_sum)
        text_addf(text, ", after %s unasked", number_bytes(unasked(app)).text);
    text_add(text, ".");
}

void downloads_add_footer(const App *app, Line *line, int width) {
    const void *owner = app->downloads.asking;
    const Job *job = jobs_first_held(app, owner);
    if (!job)
        return;
    Text question = {0};
    downloads_add_question(&question, app, job->ops->doing, jobs_held_bytes(app, owner));
    Line keys = {0};
    keys_add_hint(&keys, "d", "download");
    keys_add_hint(&keys, "Esc", "no");
    line_add(line, STYLE_WARNING, question.data);
    line_truncate(line, MAX(width - keys.width - 2, 1));
    line_space(line, 2);
    line_add_line(line, &keys);
    line_free(&keys);
    text_free(&question);
}

void downloads_add_total(Line *line) {
    if (traffic_is_possible())
        line_addf(line, STYLE_DIM, " %s downloaded", number_bytes(traffic_total()).text);
}

bool downloads_add_delay(Line *line) {
    char why[128];
    if (!traffic_delay(why, sizeof why))
        return false;
    line_add(line, STYLE_WARNING, why);
    return true;
}
