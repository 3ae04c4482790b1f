/* The kinds of action that decide whether a key waits, and what the keys after it are. */
#include "ui/keys.h"

static bool is_among(Action action, const Action *actions, int count) {
    for (int i = 0; i < count; i++)
        if (actions[i] == action)
            return true;
    return false;
}

/* A click has no action, and is about what is on screen now. */
bool action_leaves(Action action) {
    static const Action leaving[] = {
        ACTION_NONE,   ACTION_BACK,      ACTION_QUIT,          ACTION_HELP,
        ACTION_TAB,    ACTION_NEXT_VIEW, ACTION_PREVIOUS_VIEW, ACTION_RELOAD,
        ACTION_FILTER, ACTION_REPAINT,   ACTION_BROWSE,
    };
    return is_among(action, leaving, COUNT_OF(leaving));
}

bool action_browses(Action action) {
    static const Action browsing[] = {
        ACTION_UP,  ACTION_DOWN,     ACTION_PAGE_UP,    ACTION_PAGE_DOWN, ACTION_HOME,
        ACTION_END, ACTION_WHEEL_UP, ACTION_WHEEL_DOWN, ACTION_SEARCH,
    };
    return is_among(action, browsing, COUNT_OF(browsing));
}

bool action_asks_for_text(Action action) {
    static const Action asking[] = {
        ACTION_SEARCH, ACTION_FILTER,   ACTION_RENAME,   ACTION_BIND,
        ACTION_PLACE,  ACTION_CAPACITY, ACTION_SLICE,    ACTION_GO_TO,
        ACTION_AXES,   ACTION_COMPARE,  ACTION_EXTRA,    ACTION_TOLERANCE,
        ACTION_SAVE,   ACTION_OUTPUTS,  ACTION_WORKLOAD, ACTION_BREAK_ON,
    };
    return is_among(action, asking, COUNT_OF(asking));
}
