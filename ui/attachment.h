/* The explorer's tie to a live process: its events, and the keys that control it. */
#pragma once

#include "ui/app.h"

#pragma weak attachment_pick
#pragma weak attachment_follow
#pragma weak attachment_act
#pragma weak attachment_add_status
#pragma weak attachment_close

/* With no source given: opens the only process on offer, or lets the user choose. */
void attachment_pick(App *app);

/* Called whenever a model is set. Makes `app->attachment` follow it, if it is a live one. */
void attachment_follow(App *app);

/* The keys of SCOPE_PROCESS. False for any other action. */
bool attachment_act(App *app, Action action);

/* "step 1,204 · 9.8/s", or what has happened to the process. */
void attachment_add_status(const App *app, Line *line);

/* Closes its handles on the loop, and frees it. */
void attachment_close(App *app);
