#include "cli/command.h"

#define WEAK __attribute__((weak))
extern const Command command_tree, command_summary, command_info WEAK, command_show, command_export,
    command_stats WEAK, command_check WEAK, command_diff WEAK, command_graph WEAK,
    command_plan WEAK, command_trace WEAK, command_dump WEAK, command_ps WEAK, command_pause WEAK,
    command_step WEAK, command_resume WEAK, command_watch WEAK;

const Command *const commands[COMMAND_SLOTS] = {
    &command_demo,   &command_tree,  &command_summary, &command_info,   &command_show,
    &command_export, &command_stats, &command_check,   &command_diff,   &command_graph,
    &command_plan,   &command_trace, &command_dump,    &command_attach, &command_ps,
    &command_pause,  &command_step,  &command_resume,  &command_watch,  NULL,
};

static const Option explorer_options[] = {{"json", NULL, "print the tree as JSON instead", 0}, {0}};

const Command command_explore = {"", "SOURCE [SOURCE]", "open the explorer", explorer_options,
                                 NULL};
const Command command_demo = {"demo", "", "the explorer, on the sample model", explorer_options,
                              NULL};
const Command command_attach = {"attach", "[PID|ADDRESS]", "the explorer, on a running process",
                                explorer_options, NULL};
