/* The keys of SCOPE_OPS, for any list whose rows stand for ops and values. */
#pragma once

#include "ui/list/list.h"

/* Such screens embed this first. */
typedef struct {
    List list;
    IntVec choices; /* the nodes that the last followed key could have led to */
    int choice;
} OpList;

/* Falls back to list_act. */
bool op_list_act(Screen *screen, Action action);
void op_list_close(Screen *screen);

/* If the model has no graph, puts up the notice that says so, and returns false. */
bool op_list_needs_graph(OpList *ops);
