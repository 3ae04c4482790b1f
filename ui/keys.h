/* The one table of keys. The help screen, the footer and the manual's list are made from it. */
#pragma once

#include "lines/page.h"

/* Where a key applies. A screen is in several; the later ones win. */
typedef enum {
    SCOPE_ALL,
    SCOPE_PROCESS,
    SCOPE_GGML,
    SCOPE_JAX,
    SCOPE_SAVED,
    SCOPE_OPTIMIZER,
    SCOPE_REMOTE,
    SCOPE_LIST,
    SCOPE_OUTLINE,
    SCOPE_SORTED,
    SCOPE_TREE,
    SCOPE_SUMMARY,
    SCOPE_OPS,
    SCOPE_GRAPH,
    SCOPE_BOXES,
    SCOPE_PLAN,
    SCOPE_HEALTH,
    SCOPE_DIFF,
    SCOPE_RUN,
    SCOPE_LIVE,
    SCOPE_CHART,
    SCOPE_CHART_OF_CHECKPOINTS,
    SCOPE_MAP,
    SCOPE_TENSOR,
    SCOPE_PRINTED,
    SCOPE_TEXT,
    SCOPE_PLANE,
    SCOPE_HEATMAP,
    SCOPE_HISTOGRAM,
    SCOPE_PROFILE,
    SCOPE_START,
    SCOPE_COUNT
} KeyScope;

#define IN(scope) (1U << SCOPE_##scope)

/* In the groups of the help screen; key_help.c names each by its first action. */
typedef enum {
    ACTION_NONE,

    ACTION_SORT,
    ACTION_REVERSE,
    ACTION_FOLD,
    ACTION_MODALITIES,
    ACTION_FILTER,
    ACTION_STATS,
    ACTION_RENAME,
    ACTION_TOLERANCE,
    ACTION_OUTPUTS,
    ACTION_BIND,
    ACTION_LAYOUT,
    ACTION_PLUMBING,
    ACTION_FUSE,
    ACTION_BACKWARD,
    ACTION_PLACE,
    ACTION_CAPACITY,
    ACTION_LESS_CONTEXT,
    ACTION_MORE_CONTEXT,
    ACTION_LESS_BATCH,
    ACTION_MORE_BATCH,
    ACTION_WEIGHT_TYPE,
    ACTION_MODE,
    ACTION_SPLIT,
    ACTION_WORKLOAD,
    ACTION_NEXT_METRIC,
    ACTION_PREVIOUS_METRIC,
    ACTION_SCALE,
    ACTION_LOG_COUNTS,
    ACTION_SLICE,
    ACTION_LESS_PRECISION,
    ACTION_MORE_PRECISION,
    ACTION_SCI,
    ACTION_PRESET,
    ACTION_LESS_THRESHOLD,
    ACTION_MORE_THRESHOLD,
    ACTION_LESS_EDGE,
    ACTION_MORE_EDGE,
    ACTION_LESS_WIDTH,
    ACTION_MORE_WIDTH,
    ACTION_AXES,
    ACTION_OTHER_AXIS,
    ACTION_STEP_BACK,
    ACTION_STEP_ON,

    ACTION_SEARCH,
    ACTION_GO_TO,
    ACTION_GO_MIN,
    ACTION_GO_MAX,
    ACTION_NEXT_NAN,
    ACTION_NEXT_MATCH,
    ACTION_PREVIOUS_MATCH,
    ACTION_NEXT_EVENT,
    ACTION_PREVIOUS_EVENT,
    ACTION_PRODUCER,
    ACTION_CONSUMER,
    ACTION_OTHER_EDGE,

    ACTION_OPEN,
    ACTION_DETAILS,
    ACTION_PANE,
    ACTION_COUNTERPART,
    ACTION_TABLE,
    ACTION_WEIGHT,
    ACTION_TRACE,
    ACTION_ZOOM_IN,
    ACTION_ZOOM_OUT,
    ACTION_ZOOM_FIT,
    ACTION_EXTRA,
    ACTION_DOWNLOAD,
    ACTION_RECORD,
    ACTION_MEASURE,

    ACTION_PAUSE,
    ACTION_STEP,
    ACTION_BREAK,
    ACTION_BREAK_ON,
    ACTION_RANK,

    ACTION_COMPARE,
    ACTION_MARK,
    ACTION_NEXT_TENSOR,
    ACTION_PREVIOUS_TENSOR,
    ACTION_NEXT_LAYER,
    ACTION_PREVIOUS_LAYER,
    ACTION_PREVIOUS_SNAPSHOT,
    ACTION_NEXT_SNAPSHOT,

    ACTION_COPY_NAME,
    ACTION_COPY_COMMAND,
    ACTION_SAVE,

    ACTION_TOGGLE,
    ACTION_OPEN_ALL,
    ACTION_CLOSE_ALL,
    ACTION_DEEPER,
    ACTION_SHALLOWER,
    ACTION_OPEN_EVERYTHING,
    ACTION_CLOSE_EVERYTHING,

    ACTION_UP,
    ACTION_DOWN,
    ACTION_LEFT,
    ACTION_RIGHT,
    ACTION_PAGE_UP,
    ACTION_PAGE_DOWN,
    ACTION_PAGE_LEFT,
    ACTION_PAGE_RIGHT,
    ACTION_HOME,
    ACTION_END,
    ACTION_WHEEL_UP,
    ACTION_WHEEL_DOWN,

    ACTION_TAB,
    ACTION_NEXT_VIEW,
    ACTION_PREVIOUS_VIEW,
    ACTION_BACK,
    ACTION_RELOAD,
    ACTION_BROWSE,
    ACTION_REPAINT,
    ACTION_HELP,
    ACTION_QUIT,
    ACTION_COUNT
} Action;

bool action_leaves(Action action);        /* the user can do it at any time */
bool action_browses(Action action);       /* the user does it instead of waiting for a search */
bool action_asks_for_text(Action action); /* it opens a prompt */

typedef struct {
    KeyScope scope;
    Action action;
    const char *keys; /* separated by spaces */
    const char *help; /* NULL: not listed */
    const char *hint; /* for the footer, or NULL */
} KeyBinding;

/* The rows of the table, and NULL past the last. */
const KeyBinding *keys_binding(int index);

/* Whether the binding is of these scopes, and does something there. */
bool keys_are_offered(const KeyBinding *binding, unsigned scopes);

/* The binding that has the key in these scopes, or NULL. */
const KeyBinding *keys_binding_of(unsigned scopes, const char *key);
Action keys_action(unsigned scopes, const char *key);

/* The most useful keys of these scopes, as many as fit. */
void keys_add_hints(Line *line, unsigned scopes, int width);

/* "s sort", spaced from what the line has. */
void keys_add_hint(Line *line, const char *key, const char *hint);

/* The same, unless the line would then be wider than `width`. */
void keys_add_fitting_hint(Line *line, const char *key, const char *hint, int width);

/* The keys of these scopes, grouped by what they are for; then those of other screens. */
Page *keys_help(unsigned scopes);
