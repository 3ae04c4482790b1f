#include "ui/keys.h"

static const KeyBinding bindings[] = {
    {SCOPE_ALL, ACTION_UP, "Up k", "move up", NULL},
    {SCOPE_ALL, ACTION_DOWN, "Down j", "move down", NULL},
    {SCOPE_ALL, ACTION_LEFT, "Left h", "move left; collapse, or go to the parent", NULL},
    {SCOPE_ALL, ACTION_RIGHT, "Right l", "move right; expand", NULL},
    {SCOPE_ALL, ACTION_PAGE_UP, "PgUp Ctrl-B", "a page up", NULL},
    {SCOPE_ALL, ACTION_PAGE_DOWN, "PgDn Ctrl-F", "a page down", NULL},
    {SCOPE_ALL, ACTION_HOME, "Home g", "to the start", NULL},
    {SCOPE_ALL, ACTION_END, "End G", "to the end", NULL},
    {SCOPE_ALL, ACTION_WHEEL_UP, "WheelUp", NULL, NULL},
    {SCOPE_ALL, ACTION_WHEEL_DOWN, "WheelDown", NULL, NULL},
    {SCOPE_ALL, ACTION_OPEN, "Enter", "open what is under the cursor; so does a second click",
     NULL},
    {SCOPE_ALL, ACTION_BACK, "Esc Backspace", "go back; stop a scan", NULL},
    {SCOPE_ALL, ACTION_TAB, "1 2 3 4 5 6 7 8 9", "go to a screen", NULL},
    {SCOPE_ALL, ACTION_NEXT_VIEW, "Tab", "the next screen", NULL},
    {SCOPE_ALL, ACTION_PREVIOUS_VIEW, "Shift-Tab", "the previous one", NULL},
    {SCOPE_ALL, ACTION_COPY_NAME, "y", "copy the path", NULL},
    {SCOPE_ALL, ACTION_COPY_COMMAND, "Y", "copy the command that prints this view", NULL},
    {SCOPE_ALL, ACTION_COMPARE, "D", "compare with another source", NULL},
    {SCOPE_ALL, ACTION_RELOAD, "r", "reload the source", NULL},
    {SCOPE_ALL, ACTION_PREVIOUS_SNAPSHOT, "(", "the same view at a run's previous checkpoint",
     NULL},
    {SCOPE_ALL, ACTION_NEXT_SNAPSHOT, ")", "the same view at its next checkpoint", NULL},
    {SCOPE_ALL, ACTION_BROWSE, "Ctrl-O", "close this model, and choose another", NULL},
    {SCOPE_ALL, ACTION_RECORD, "R", "record a checkpoint's graph with Python; Esc stops it", NULL},
    {SCOPE_ALL, ACTION_REPAINT, "Ctrl-L", "repaint", NULL},
    {SCOPE_ALL, ACTION_HELP, "? F1", "this help", NULL},
    {SCOPE_ALL, ACTION_QUIT, "q", "quit; Ctrl-Z suspends", NULL},

    {SCOPE_PROCESS, ACTION_PAUSE, "z", "pause at the end of this step, or resume", NULL},
    {SCOPE_PROCESS, ACTION_STEP, "Z", "run one step, then pause", NULL},
    {SCOPE_PROCESS, ACTION_RECORD, "R", "record the next step's ops, for the graph and the plan",
     NULL},
    {SCOPE_PROCESS, ACTION_MEASURE, "P", "profile the next step: time and saved bytes, by module",
     NULL},
    {SCOPE_PROCESS, ACTION_BREAK, "!", "break on the first NaN or Inf, or stop watching for it",
     NULL},
    {SCOPE_PROCESS, ACTION_BREAK_ON, "B", "break on a spike, or on a rule such as grad_norm>10",
     NULL},
    {SCOPE_PROCESS, ACTION_RANK, "#", "switch to the next rank", NULL},
    {SCOPE_PROCESS, ACTION_EXTRA, "@", "a gradient or optimizer state; a module's input or output",
     "capture"},
    {SCOPE_PROCESS, ACTION_SAVE, "W", "save the run and some tensors in a folder", NULL},

    {SCOPE_GGML, ACTION_EXTRA, "@", "a module's input or output in the next evaluation", "capture"},
    {SCOPE_JAX, ACTION_EXTRA, "@", "a weight's optimizer state, such as mu, or its gradient",
     "state"},

    {SCOPE_SAVED, ACTION_EXTRA, "@", "a saved gradient, optimizer state, input or output", "saved"},
    {SCOPE_OPTIMIZER, ACTION_EXTRA, "@", "a weight's optimizer state, such as exp_avg", NULL},

    {SCOPE_REMOTE, ACTION_DOWNLOAD, "d", "download what the screen or the side pane asks about",
     NULL},

    {SCOPE_LIST, ACTION_SEARCH, "/", "search as you type, inside collapsed rows too", "search"},
    {SCOPE_LIST, ACTION_NEXT_MATCH, "n", "the next match", NULL},
    {SCOPE_LIST, ACTION_PREVIOUS_MATCH, "N", "the previous match", NULL},
    {SCOPE_LIST, ACTION_OPEN, "Enter", NULL, "open"},
    {SCOPE_LIST, ACTION_DETAILS, "i", "the side pane's details, on a screen of their own",
     "details"},
    {SCOPE_LIST, ACTION_PANE, "v", "show or hide the side pane", NULL},
    {SCOPE_LIST, ACTION_COUNTERPART, "o", "from a module or weight to its ops, and back", NULL},
    {SCOPE_LIST, ACTION_PAGE_LEFT, "<", "scroll long lines left", NULL},
    {SCOPE_LIST, ACTION_PAGE_RIGHT, ">", "scroll long lines right", NULL},

    {SCOPE_OUTLINE, ACTION_TOGGLE, "Space", "expand or collapse", NULL},
    {SCOPE_OUTLINE, ACTION_OPEN_ALL, "L *", "expand everything inside", NULL},
    {SCOPE_OUTLINE, ACTION_CLOSE_ALL, "H", "collapse everything inside", NULL},
    {SCOPE_OUTLINE, ACTION_DEEPER, "+ =", "show one more level everywhere", NULL},
    {SCOPE_OUTLINE, ACTION_SHALLOWER, "-", "show one level less everywhere", NULL},
    {SCOPE_OUTLINE, ACTION_OPEN_EVERYTHING, "e", "expand all", NULL},
    {SCOPE_OUTLINE, ACTION_CLOSE_EVERYTHING, "c", "collapse all", NULL},

    {SCOPE_SORTED, ACTION_SORT, "s", "sort by the next column", "sort"},
    {SCOPE_SORTED, ACTION_REVERSE, "S", "reverse the order", NULL},

    {SCOPE_TREE, ACTION_SORT, "s", "sort by order, name or size, or by a profile's figures",
     "sort"},
    {SCOPE_TREE, ACTION_MODALITIES, "m", "group by modality", "modalities"},
    {SCOPE_TREE, ACTION_TABLE, "t", "the summary table of this module", "table"},
    {SCOPE_TREE, ACTION_FOLD, "f", "fold or unfold repeated layers", "fold"},

    {SCOPE_SUMMARY, ACTION_FILTER, "f", "filter by path, dtype, shape or kind; * is a wildcard",
     "filter"},
    {SCOPE_SUMMARY, ACTION_STATS, "a", "add or remove the statistics columns", "stats"},

    {SCOPE_OPS, ACTION_PRODUCER, "[", "follow an input to the op that makes it", "producer"},
    {SCOPE_OPS, ACTION_CONSUMER, "]", "follow an output to an op that uses it", "consumer"},
    {SCOPE_OPS, ACTION_OTHER_EDGE, ";", "take the next edge instead of the one just followed",
     NULL},
    {SCOPE_OPS, ACTION_WEIGHT, "w", "open this op's weight", "weight"},
    {SCOPE_OPS, ACTION_TRACE, "t", "trace what this is computed from", "trace"},
    {SCOPE_OPS, ACTION_BIND, ":", "bind symbolic sizes, as in batch=8", "sizes"},

    {SCOPE_GRAPH, ACTION_LAYOUT, "V", "lanes or listing, then boxes and arrows", "view"},
    {SCOPE_GRAPH, ACTION_PLUMBING, "p", "show or hide shape plumbing", NULL},
    {SCOPE_GRAPH, ACTION_FOLD, "f", "fold or unfold repeated layers", NULL},
    {SCOPE_GRAPH, ACTION_FUSE, "F", "in the listing, fuse elementwise chains", NULL},
    {SCOPE_GRAPH, ACTION_BACKWARD, "b", "show or hide backward ops", NULL},

    {SCOPE_PLAN, ACTION_CAPACITY, "C", "set capacities, as in cuda:0=24GiB; unplaced, it is spread",
     "capacity"},
    {SCOPE_PLAN, ACTION_LESS_CONTEXT, "x", "half the context", NULL},
    {SCOPE_PLAN, ACTION_MORE_CONTEXT, "X", "twice the context", "context"},
    {SCOPE_PLAN, ACTION_LESS_BATCH, "b", "half the batch", NULL},
    {SCOPE_PLAN, ACTION_MORE_BATCH, "B", "twice the batch", "batch"},
    {SCOPE_PLAN, ACTION_WEIGHT_TYPE, "T", "the next dtype for the weights", "dtype"},
    {SCOPE_PLAN, ACTION_MODE, "m", "inference, training, gradient checkpointing, or LoRA", "mode"},
    {SCOPE_PLAN, ACTION_SPLIT, "s", "split by layers, by tensor, or as FSDP does", NULL},
    {SCOPE_PLAN, ACTION_WORKLOAD, "O", "edit the options, as in --context 32k --mixed", "options"},
    {SCOPE_PLAN, ACTION_PLACE, "p", "place modules on devices, as in encoder.*=cuda:0", "place"},

    {SCOPE_BOXES, ACTION_UP, "Up k", "to the box that feeds this one", NULL},
    {SCOPE_BOXES, ACTION_DOWN, "Down j", "to the box that it feeds", NULL},
    {SCOPE_BOXES, ACTION_LEFT, "Left h", "to the branch on the left", NULL},
    {SCOPE_BOXES, ACTION_RIGHT, "Right l", "to the branch on the right", NULL},
    {SCOPE_BOXES, ACTION_OPEN, "Enter", "go into the box, or open its weight", NULL},
    {SCOPE_BOXES, ACTION_BACK, "Esc Backspace", "go out of this level", NULL},

    {SCOPE_HEALTH, ACTION_OPEN, "Enter", "go to the element", NULL},
    {SCOPE_DIFF, ACTION_OPEN, "Enter", "open the difference of the two tensors", NULL},
    {SCOPE_DIFF, ACTION_FOLD, "f", "a flat list with the worst first, or the modules", "flat"},
    {SCOPE_DIFF, ACTION_TOLERANCE, "t", "set the relative L2 error that a tensor may have",
     "tolerance"},
    {SCOPE_DIFF, ACTION_LAYOUT, "V", "the tensors, the graphs in lanes, or their edits", "view"},
    {SCOPE_DIFF, ACTION_OUTPUTS, "O", "compare the outputs or gradients of two runs", NULL},
    {SCOPE_DIFF, ACTION_RENAME, ":", "pair tensors under other names, as in gamma=weight",
     "rename"},

    {SCOPE_RUN, ACTION_NEXT_EVENT, "]", "go to the next spike or other event", "event"},
    {SCOPE_RUN, ACTION_PREVIOUS_EVENT, "[", "go to the previous event", NULL},
    {SCOPE_RUN, ACTION_NEXT_METRIC, "m", "chart the next scalar", "scalar"},
    {SCOPE_RUN, ACTION_PREVIOUS_METRIC, "M", "chart the previous scalar", NULL},
    {SCOPE_RUN, ACTION_SCALE, "x", "a linear or a logarithmic scale", "log"},
    {SCOPE_RUN, ACTION_GO_TO, ":", "go to a step, or chart a scalar by its name", NULL},
    {SCOPE_RUN, ACTION_LAYOUT, "V", "the chart alone, or with the modules", "view"},

    {SCOPE_LIVE, ACTION_PAUSE, "z", NULL, "pause/resume"},
    {SCOPE_LIVE, ACTION_STEP, "Z", NULL, "step"},
    {SCOPE_LIVE, ACTION_RECORD, "R", NULL, "record"},
    {SCOPE_LIVE, ACTION_BREAK, "!", NULL, "break on NaN"},

    {SCOPE_CHART, ACTION_LEFT, "Left h", "a column back, to its most unusual step", NULL},
    {SCOPE_CHART, ACTION_RIGHT, "Right l", "a column on", NULL},
    {SCOPE_CHART, ACTION_PAGE_LEFT, "H <", "a quarter of the chart back", NULL},
    {SCOPE_CHART, ACTION_PAGE_RIGHT, "L >", "a quarter on", NULL},
    {SCOPE_CHART, ACTION_END, "End G", "to the latest step, and follow the run", NULL},
    {SCOPE_CHART, ACTION_NEXT_EVENT, "n", "the next event", NULL},
    {SCOPE_CHART, ACTION_PREVIOUS_EVENT, "N", "the previous event", NULL},
    {SCOPE_CHART, ACTION_GO_TO, "/", "go to a step", NULL},
    {SCOPE_CHART, ACTION_ZOOM_IN, "+ =", "zoom in", "zoom"},
    {SCOPE_CHART, ACTION_ZOOM_OUT, "-", "zoom out", NULL},
    {SCOPE_CHART, ACTION_ZOOM_FIT, "0", "show all steps", NULL},
    {SCOPE_CHART, ACTION_OPEN, "Enter", "open the checkpoint that is nearest to the cursor", NULL},
    {SCOPE_CHART, ACTION_DOWN, "Down j", "to the modules", NULL},

    {SCOPE_CHART_OF_CHECKPOINTS, ACTION_OPEN, "Enter", NULL, "checkpoint"},

    {SCOPE_MAP, ACTION_NEXT_METRIC, "m", "the next metric", "metric"},
    {SCOPE_MAP, ACTION_PREVIOUS_METRIC, "M", "the previous metric", NULL},
    {SCOPE_MAP, ACTION_SCALE, "x", "one scale of colours, or one for each column", "scale"},
    {SCOPE_MAP, ACTION_LAYOUT, "V", "layers by experts, or by roles", "experts"},
    {SCOPE_MAP, ACTION_NEXT_MATCH, "n", "the next of the worst cells", "worst"},
    {SCOPE_MAP, ACTION_PREVIOUS_MATCH, "N", "the previous of the worst cells", NULL},
    {SCOPE_MAP, ACTION_ZOOM_IN, "+ =", "every cell with its figure, to scroll through", "zoom"},
    {SCOPE_MAP, ACTION_ZOOM_OUT, "- 0", "fit the screen", NULL},
    {SCOPE_MAP, ACTION_OPEN, "Enter", "open the tensor", "open"},

    {SCOPE_TENSOR, ACTION_NEXT_VIEW, "Tab", "text, grid, heatmap or histogram; then the profile",
     NULL},
    {SCOPE_TENSOR, ACTION_SLICE, ":", "edit the slice, as in [2, :8, ::-1]", NULL},
    {SCOPE_TENSOR, ACTION_PAGE_LEFT, "H <", "a page left", NULL},
    {SCOPE_TENSOR, ACTION_PAGE_RIGHT, "L >", "a page right", NULL},
    {SCOPE_TENSOR, ACTION_NEXT_TENSOR, "J", "the next tensor", "next tensor"},
    {SCOPE_TENSOR, ACTION_PREVIOUS_TENSOR, "K", "the previous tensor", NULL},
    {SCOPE_TENSOR, ACTION_NEXT_LAYER, "}", "the same tensor in the next layer", NULL},
    {SCOPE_TENSOR, ACTION_PREVIOUS_LAYER, "{", "the same tensor in the previous layer", NULL},

    {SCOPE_PRINTED, ACTION_LESS_PRECISION, "p -", "a digit less", NULL},
    {SCOPE_PRINTED, ACTION_MORE_PRECISION, "P + =", "a digit more", NULL},
    {SCOPE_PRINTED, ACTION_SCI, "x", "scientific notation: auto, on or off", NULL},
    {SCOPE_PRINTED, ACTION_PRESET, "o", "the next preset: default, short or full", NULL},

    {SCOPE_TEXT, ACTION_LESS_THRESHOLD, "t", "a tenth of the threshold", NULL},
    {SCOPE_TEXT, ACTION_MORE_THRESHOLD, "T", "ten times the threshold", NULL},
    {SCOPE_TEXT, ACTION_LESS_EDGE, "e", "an edge item less", NULL},
    {SCOPE_TEXT, ACTION_MORE_EDGE, "E", "an edge item more", NULL},
    {SCOPE_TEXT, ACTION_LESS_WIDTH, "w", "lines ten columns narrower", NULL},
    {SCOPE_TEXT, ACTION_MORE_WIDTH, "W", "lines ten columns wider", NULL},

    {SCOPE_PLANE, ACTION_GO_TO, "/", "go to an index or a token", "go to"},
    {SCOPE_PLANE, ACTION_GO_MIN, "m", "go to the minimum", "min"},
    {SCOPE_PLANE, ACTION_GO_MAX, "M", "go to the maximum", "max"},
    {SCOPE_PLANE, ACTION_NEXT_NAN, "n", "go to the next NaN or Inf", "NaN"},
    {SCOPE_PLANE, ACTION_OPEN, "Enter", "from the heatmap, show this value in the grid", NULL},
    {SCOPE_PLANE, ACTION_AXES, "a", "choose the axes of the rows and columns", NULL},
    {SCOPE_PLANE, ACTION_STEP_BACK, "[", "step back along another axis", NULL},
    {SCOPE_PLANE, ACTION_STEP_ON, "]", "step on along it", NULL},
    {SCOPE_PLANE, ACTION_OTHER_AXIS, "A", "choose which other axis that is", NULL},

    {SCOPE_HEATMAP, ACTION_ZOOM_IN, "+ =", "zoom in", "zoom in"},
    {SCOPE_HEATMAP, ACTION_ZOOM_OUT, "-", "zoom out", "out"},
    {SCOPE_HEATMAP, ACTION_ZOOM_FIT, "0", "show it all", NULL},

    {SCOPE_HISTOGRAM, ACTION_SCALE, "x", "linear or logarithmic values", "log values"},
    {SCOPE_HISTOGRAM, ACTION_LOG_COUNTS, "c", "linear or logarithmic counts", "log counts"},

    {SCOPE_PROFILE, ACTION_AXES, "a", "the rows or the columns; the next axis", "axis"},
    {SCOPE_PROFILE, ACTION_GO_MAX, "M", "go to the peak", "peak"},
    {SCOPE_PROFILE, ACTION_NEXT_MATCH, "n", "go to the next smaller one", "next"},
    {SCOPE_PROFILE, ACTION_PREVIOUS_MATCH, "N", "go to the next larger one", NULL},
    {SCOPE_PROFILE, ACTION_SORT, "s", "rank by the largest magnitude, or by the RMS", "rank by"},
    {SCOPE_PROFILE, ACTION_GO_TO, "/", "go to an index", NULL},
    {SCOPE_PROFILE, ACTION_ZOOM_IN, "+ =", "zoom in", "zoom"},
    {SCOPE_PROFILE, ACTION_ZOOM_OUT, "-", "zoom out", NULL},
    {SCOPE_PROFILE, ACTION_ZOOM_FIT, "0", "show it all", NULL},
    {SCOPE_PROFILE, ACTION_OPEN, "Enter", "show its largest value in the grid", "grid"},

    {SCOPE_START, ACTION_UP, "Ctrl-P", NULL, NULL},
    {SCOPE_START, ACTION_DOWN, "Ctrl-N", NULL, NULL},
    {SCOPE_START, ACTION_OPEN, "Enter", "open it, or compare the marked one with it", NULL},
    {SCOPE_START, ACTION_MARK, "Tab Ctrl-T", "mark it to compare; Tab completes a typed path",
     NULL},
    {SCOPE_START, ACTION_RELOAD, "Ctrl-R", "look for models again", NULL},
    {SCOPE_START, ACTION_BACK, "Esc", "stop opening, clear the text, unmark, or quit", NULL},
};

const KeyBinding *keys_binding(int index) {
    return index < COUNT_OF(bindings) ? &bindings[index] : NULL;
}

static bool is_in(KeyScope scope, unsigned scopes) {
    return scope == SCOPE_ALL || (scopes & (1U << scope));
}

/* On llama.cpp or JAX these only say why they do nothing, or have another meaning. */
bool keys_are_offered(const KeyBinding *binding, unsigned scopes) {
    Action action = binding->action;
    if (!is_in(binding->scope, scopes))
        return false;
    if (binding->scope != SCOPE_PROCESS && binding->scope != SCOPE_LIVE)
        return true;
    if (scopes & IN(JAX))
        return action != ACTION_MEASURE && action != ACTION_RECORD && action != ACTION_EXTRA;
    return !(scopes & IN(GGML)) || (action != ACTION_MEASURE && action != ACTION_BREAK_ON &&
                                    action != ACTION_RANK && action != ACTION_EXTRA);
}

static bool has_key(const KeyBinding *binding, const char *key) {
    const char *at = binding->keys;
    while (*at) {
        size_t length = strcspn(at, " ");
        if (strncmp(at, key, length) == 0 && !key[length])
            return true;
        at += length;
        at += strspn(at, " ");
    }
    return false;
}

const KeyBinding *keys_binding_of(unsigned scopes, const char *key) {
    for (int i = COUNT_OF(bindings) - 1; i >= 0; i--)
        if (is_in(bindings[i].scope, scopes) && has_key(&bindings[i], key))
            return &bindings[i];
    return NULL;
}

Action keys_action(unsigned scopes, const char *key) {
    const KeyBinding *binding = keys_binding_of(scopes, key);
    return binding ? binding->action : ACTION_NONE;
}

void keys_add_hint(Line *line, const char *key, const char *hint) {
    line_space(line, line->width ? 2 : 0);
    line_append(line, STYLE_ACCENT, key, strcspn(key, " "));
    line_addf(line, STYLE_DIM, " %s", hint);
}

static int hint_width(const char *key, const char *hint) {
    return (int)(strcspn(key, " ") + strlen(hint)) + 3;
}

void keys_add_fitting_hint(Line *line, const char *key, const char *hint, int width) {
    if (line->width + hint_width(key, hint) <= width)
        keys_add_hint(line, key, hint);
}

void keys_add_hints(Line *line, unsigned scopes, int width) {
    int room = width - (int)strlen("  ? help  q quit") - line->width;
    bool shown[COUNT_OF(bindings)] = {0};
    /* The screen's own keys get room before the general ones, but keep their place in the row. */
    for (int scope = SCOPE_COUNT - 1; scope >= 0; scope--)
        for (int i = 0; i < COUNT_OF(bindings); i++) {
            const KeyBinding *binding = &bindings[i];
            if (binding->scope != (KeyScope)scope || !binding->hint ||
                !keys_are_offered(binding, scopes))
                continue;
            int needed = hint_width(binding->keys, binding->hint);
            shown[i] = needed <= room;
            if (shown[i])
                room -= needed;
        }
    for (int i = 0; i < COUNT_OF(bindings); i++)
        if (shown[i])
            keys_add_hint(line, bindings[i].keys, bindings[i].hint);
    keys_add_hint(line, "?", "help");
    keys_add_hint(line, "q", "quit");
}
