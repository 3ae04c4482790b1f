/* Moves the explorer among the steps at which a run was saved. Screens keep their places. */
#pragma once

#include "ui/app.h"

/* To the previous (-1) or the next (1). Past the last is what the source opens as without a step:
 * a final model, or a checkpoint that has been written since. */
void snapshots_move(App *app, int direction);

/* To the one that is nearest to this step. False if the model has none. */
bool snapshots_go_near(App *app, int64_t step);

/* Says so if the move that `opened` came of has led nowhere. Then it returns true. */
bool snapshots_tell_end(App *app, const Model *opened);

/* " step 300 (3/5)", for the heading. Nothing if the model has no snapshots. */
void snapshots_add_place(Line *line, const Model *model);
