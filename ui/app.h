/* The explorer's state, and what screens may ask of it. Everything here runs on the loop. */
#pragma once

#include "analysis/shapes/shapes.h"
#include "tensor/notation.h"
#include "ui/downloads.h"
#include "ui/extra.h"
#include "ui/job.h"
#include "ui/prompt.h"
#include "ui/ui.h"

typedef enum {
    TAB_TREE,
    TAB_SUMMARY,
    TAB_GRAPH,
    TAB_PLAN,
    TAB_HEALTH,
    TAB_INFO,
    TAB_DIFF,
    TAB_LIVE,
    TAB_MAP,
    TAB_COUNT
} Tab;

struct App {
    uv_loop_t loop;
    uv_timer_t ticker;
    Job *jobs;
    Downloads downloads;
    bool dirty; /* a frame is drawn before the loop next sleeps */
    bool quitting;
    Error *failure; /* see app_fail */
    bool failed;
    bool has_start_screen; /* to come back to, if the first source does not open */

    char *source, *other;          /* `other` is what the Diff screen compares with, or NULL */
    char *variant, *other_variant; /* of each, as chosen in the picker; or NULL */
    SourceOptions options;         /* its step is that of `other` */
    int64_t step;                  /* that the source is opened at, or NONE for its own choice */
    Subject subject;               /* its model is NULL until one has opened */
    bool is_recorded;              /* by R, so commands need --record */
    int loads;                     /* counts the openings that were no move to another step */
    Job *opening;
    struct Facts *facts;
    struct Pane *pane;
    struct Attachment *attachment; /* NULL unless the source is a live process */

    Screen *tabs[TAB_COUNT]; /* each opened on first use */
    Tab tab;
    VEC(Tab) came_from;  /* the tabs that links were followed from */
    VEC(Screen *) stack; /* the screens on top of the tab */
    Rect size;
    VEC(Input) typed_ahead; /* keys that wait for the first model, a screen or a task */
    Prompt prompt;
    ExtraPrompt extra_prompt;
    Line message; /* shown in the footer until the next key */

    PrintOptions print;
    bool pane_hidden;
    char *query; /* of the last search, or NULL */
};

/* Opens a source in the background. If that fails, the model in view stays. */
void app_open(App *app, const char *source);

/* The same for another step of the source in view, or NONE. See snapshots.h. */
void app_open_step(App *app, int64_t step);
bool app_is_opening_step(const App *app, int64_t *step);

/* Closes the source, if there is one, and shows the start screen. */
void app_browse(App *app);

/* Shows the Diff screen, or stays on the Map, with this source and variant of it, which may be
 * NULL. */
void app_compare(App *app, const char *other, const char *variant);

/* For a job that opens `other`. The arena gets the texts that may change meanwhile. */
SourceOptions app_options_of_other(const App *app, Arena *arena);

/* Opens the checkpoint in view again, with its recorded graph. */
void app_record(App *app);
bool app_stop_recording(App *app); /* false if none is under way */

/* With nothing on screen to go back to, it quits. False if no file or folder is being opened. */
bool app_stop_opening(App *app);

/* Goes to the graph that the model in view has just got, unless the user is busy elsewhere. */
void app_show_recording(App *app);

/* Takes over the reference. Screens keep their places by name. */
void app_set_model(App *app, Model *model);

/* Tells every open screen. */
void app_broadcast(App *app, Change change);

/* The screen in front, or NULL while there is no model. */
Screen *app_screen(App *app);
bool app_has_tab(const App *app, Tab tab);
void app_show_tab(App *app, Tab tab);
void app_push(App *app, Screen *screen);
void app_pop(App *app);

/* Opens a tensor, or goes to a module in the tree or to an op or value in the graph. */
void app_follow(App *app, Target target);

/* Goes to `target` on that tab, so that Esc comes back. False if it has no such place. */
bool app_seek(App *app, Tab tab, Target target);

PRINTF_LIKE(3) void app_say(App *app, Style style, const char *format, ...);

/* "tenscope COMMAND SOURCE", with the options that the source was opened with. */
void app_add_command(const App *app, const char *command, Text *text);

/* Only those options. */
void app_add_options(const App *app, const char *variant, Text *text);

/* Ends a command with the part whose graph is in view, if the model has several. */
void app_add_graph_part(const App *app, Text *text);

/* As it may be shown: a URL loses its password and its query. */
void text_add_source(Text *text, const char *source);

/* Each adds an argument that cannot pass for an option. A name must come last. */
void command_add_source(Text *text, const char *source);
void command_add_name(Text *text, const char *name);

/* " --filter VALUE", or nothing for NULL. */
void command_add_option(Text *text, const char *option, const char *value);

/* Where keys apply while that screen, which may be NULL, is in front. */
unsigned app_scopes(const App *app, const Screen *screen);

/* Acts on a key, or keeps it in `typed_ahead` if what it needs is not there yet. */
void app_input(App *app, const Input *input);

/* Acts on those of the kept keys that need wait no longer. */
void app_catch_up(App *app);

void app_draw(App *app);
int app_tab_at(const App *app, int x, int y); /* or NONE */
void app_quit(App *app);
void app_fail(App *app, const Error *error); /* quits, to print it */

/* Closes the screens and frees what the app holds, once no job is left. */
void app_done(App *app);
