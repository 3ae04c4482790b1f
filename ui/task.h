/* Work on every row of a list, such as a search. It cannot be a job, since an outline belongs to
 * the loop. So it is done there, a slice at a time, and keys and frames come in between.
 *
 * A screen has at most one task, which goes on only while that screen is in front. */
#pragma once

#include "ui/keys.h"

typedef struct Screen Screen;

typedef struct {
    /* Handles about `rows` more rows. True when all is done. */
    bool (*step)(Screen *screen, int rows);
    double (*fraction)(const Screen *screen); /* done so far */
    void (*deliver)(Screen *screen);          /* unless it was cancelled */
    /* The user may lose interest in it: a key that leads elsewhere cancels it. */
    bool gives_way;
} TaskOps;

typedef struct {
    const TaskOps *ops; /* NULL while there is none */
    const char *doing;  /* as in "searching" */
    uint64_t drawn;     /* when its progress was last shown */
} Task;

/* Takes the place of the screen's task. Over few `rows` it is delivered before this returns;
 * otherwise nothing is done until a frame has been drawn. */
void task_start(Screen *screen, const TaskOps *ops, const char *doing, int rows);
void task_cancel(Screen *screen);

/* Does one slice. */
void task_continue(Screen *screen);

/* Whether an action needs the task's result, and so has to wait for it. */
bool task_delays(const Task *task, Action action);
