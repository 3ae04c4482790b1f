#include "cli/command.h"

#define WEAK __attribute__((weak))
extern const Command command_demo WEAK, command_tree WEAK, command_summary, command_info WEAK,
    command_show, command_export, command_stats WEAK, command_check WEAK, command_diff WEAK,
    command_graph WEAK, command_plan WEAK, command_trace WEAK, command_dump WEAK,
    command_attach WEAK, command_ps WEAK, command_pause WEAK, command_step WEAK,
    command_resume WEAK, command_watch WEAK;

const Command *const commands[COMMAND_SLOTS] = {
    &command_demo,   &command_tree,  &command_summary, &command_info,   &command_show,
    &command_export, &command_stats, &command_check,   &command_diff,   &command_graph,
    &command_plan,   &command_trace, &command_dump,    &command_attach, &command_ps,
    &command_pause,  &command_step,  &command_resume,  &command_watch,  NULL,
};

const Command command_explore = {"", "SOURCE [SOURCE]", "open the explorer", NULL, NULL};
