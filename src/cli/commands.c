#include "cli/command.h"
#include "cli/run.h"

extern const Command command_tree, command_summary, command_info, command_show, command_export,
    command_stats, command_check, command_diff, command_graph, command_trace, command_plan,
    command_map, command_dump, command_ps, command_pause, command_step, command_resume,
    command_watch;
extern const Command command_history, command_save;

const Command *const commands[] = {
    &command_demo,   &command_tree,    &command_summary, &command_info, &command_show,
    &command_export, &command_stats,   &command_check,   &command_diff, &command_map,
    &command_graph,  &command_trace,   &command_plan,    &command_dump, &command_run,
    &command_attach, &command_ps,      &command_pause,   &command_step, &command_resume,
    &command_watch,  &command_history, &command_save,    NULL,
};

static const Option explorer_options[] = {{"json", NULL, "print the tree as JSON instead", 0}, {0}};

const Command command_explore = {"", "[SOURCE] [SOURCE]", "open the explorer", explorer_options,
                                 NULL};
const Command command_demo = {"demo", "", "the explorer, on the sample model", explorer_options,
                              NULL};
static const Option attach_options[] = {
    {"inject", NULL, "first load the agent into a process that lacks it (Python 3.14 and later)",
     0},
    {"json", NULL, "print the tree as JSON instead", 0},
    {0},
};
const Command command_attach = {"attach", "[PID|ADDRESS]", "the explorer, on a running process",
                                attach_options, NULL};

const Command *command_named(const char *word) {
    for (int i = 0; commands[i]; i++)
        if (text_equal(word, commands[i]->name))
            return commands[i];
    return &command_explore;
}
