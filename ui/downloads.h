/* What the explorer fetches without asking, and how it asks about the rest.
 *
 * A job that would download too much is held (see job.h). Its question is shown where its result
 * would be, and takes no keys but the one that answers it: to say no, the user just goes on. */
#pragma once

#include "ui/job.h"
#include "ui/term/terminal.h"

typedef struct {
    int64_t threshold;  /* a view that needs more asks first */
    int64_t agreed;     /* of the bytes fetched, those up to the last that the user asked for */
    const void *asking; /* the owner whose question is in the last frame, or NULL */
} Downloads;

/* For job.c: what a job that starts now may download unasked. */
int64_t downloads_allowance(const App *app, bool is_unprompted);

/* For job.c: moves the hard limit, which stops work that fetches far more than it said. */
void downloads_set_backstop(const App *app, int64_t allowed);

/* All that has been fetched so far was asked for. */
void downloads_settle(App *app);

/* While drawing: the key is to answer for this owner's held jobs. The frame does it for the screen
 * in front. False if it has none, or another owner has come first. */
bool downloads_ask(App *app, const void *owner);

/* Lets the jobs of the question in view go on. */
void downloads_agree(App *app);

/* "Counting would download about 1.16 GiB." */
void downloads_add_question(Text *text, const App *app, const char *what, int64_t bytes);

/* The question of `asking` with its keys, for the footer. The side pane shows its own. */
void downloads_add_footer(const App *app, Line *line, int width);

/* The bytes fetched, for the frame; and why requests wait. Both add nothing for local sources. */
void downloads_add_total(Line *line);
bool downloads_add_delay(Line *line);
