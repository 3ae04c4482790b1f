/* What is worked out in the background and kept in `app->subject`: statistics, shapes and costs.
 * Screens hear of them through CHANGE_STATS and CHANGE_SHAPES. */
#pragma once

#include "live/live.h"
#include "tensor/stats.h"
#include "ui/app.h"

/* For a new model. Bound sizes that it also has stay bound. */
void facts_reset(App *app);
void facts_free(App *app);

/* Scans those of the tensors whose statistics are missing or stale, in place of any such scan.
 * The screen is the one that asks before a large download. */
void facts_want_stats(Screen *screen, const IntVec *tensors);
bool facts_scanning(const App *app);
void facts_stop_scan(App *app);
void facts_set_stats(App *app, int tensor, const Stats *stats);

/* The step of a live process that the tensor's statistics are from. */
LiveStamp facts_stamp(const App *app, int tensor);

/* Statistics stay in view, but count as stale. */
void facts_forget_stats(App *app);

/* Starts shape inference, unless it has been. A checkpoint's graph is built first. */
void facts_want_shapes(App *app);

/* Builds the graph of this part of a checkpoint, for a model in view that has none. The model is
 * then replaced by its twin, and all else that is known of it stays. */
void facts_want_graph(App *app, const ModelPart *part);
bool facts_building_graph(const App *app);

/* Why none could be built, or NULL. */
const char *facts_why_no_graph(const App *app);

/* Asks for sizes, as in "batch=8 seq=128", and infers the shapes again. */
void facts_prompt_sizes(Screen *screen);

/* Appends those that are bound. */
void facts_read_sizes(const App *app, Bindings *bindings);

/* Appends " --dim batch=8" for each. */
void facts_add_dim_flags(const App *app, Text *text);
