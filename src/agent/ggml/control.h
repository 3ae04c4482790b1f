/* Where the program's threads meet the viewers': steps, their history, pauses and breaks. */
#pragma once

#include "agent/ggml/sentinel.h"

/* One bit, which a connection has to itself. */
typedef uint64_t Viewer;

typedef struct {
    StageKind kind;
    int32_t tokens;
    float seconds, tokens_per_second; /* 0 where they are not known */
} Record;

/* What tells a subscriber that there is news. */
typedef struct {
    int64_t step;
    int64_t hold; /* the number of the pause or break in force, or 0 */
    bool is_running;
} Pulse;

/* For the program's threads. */

typedef struct {
    int64_t step;
    bool will_pause, is_armed;
} Outlook;

/* Waits while another thread is held. */
Outlook control_begin_step(void);

/* Takes NULL for either. It returns when any pause or break after the step has ended. */
void control_end_step(Record record, Pass *pass, const Fault *fault);

/* For viewers' threads. */

Pulse control_pulse(void);
/* Returns its step. */
int64_t control_write_status(Output *out);

/* False if the step is not among those that are kept. */
bool control_record(int64_t step, Record *record);

void control_subscribe(Viewer viewer);
void control_pause(Viewer viewer, int64_t at);
bool control_step(int64_t at, Error *error);
void control_resume(void);
void control_arm(bool on);
void control_leave(Viewer viewer);

/* A reference to what a held process has of its last step, or NULL. */
Pass *control_kept(void);

/* The last one. Release its pass. */
Fault control_fault(void);
