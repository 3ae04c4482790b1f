/* Help, the manual page and completions, all made from the commands' own descriptions. */
#pragma once

#include "cli/command.h"

/* For command_explore, the list of commands. */
void help_print(const Command *command);
void help_print_man_page(void);

/* Prints, one to a line, what may follow these words; the last is the one being typed.
 * It prints nothing where the shell should offer files. */
void complete_print(int count, char **words);
