/* tenscope run: this process becomes a program, with an agent inside. */
#pragma once

#include "cli/command.h"

extern const Command command_run;

/* "tenscope run" opened a file or folder of that name before it was a command. It still does,
 * unless these words, which follow it, ask for a program. */
bool run_is_meant(int count, char **words);
