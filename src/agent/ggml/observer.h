/* The callback by which the scheduler stops at the nodes that a pass wants. */
#pragma once

#include "agent/ggml/sentinel.h"

typedef struct {
    Pass *pass; /* NULL: it does nothing */
    bool is_armed;
    GgmlCallback *callback; /* the program's own */
    void *callback_data;

    bool is_installed, is_programs_node;
    Fault fault;
    double seconds; /* that it took itself */
} Observer;

void observer_begin(Observer *observer, GgmlScheduler *scheduler);
void observer_end(Observer *observer, GgmlScheduler *scheduler);
