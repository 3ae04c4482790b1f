/* What a mistaken command line probably meant. */
#pragma once

#include "cli/command.h"

/* Fails if a line without a command has a word that was meant as one. */
bool hints_check_command(const Request *request, Error *error);

/* Sets the error for an option that the command does not have, such as "--top" or "-depth". */
void hints_explain_option(const Command *command, const char *word, Error *error);

/* Adds to the error of a request that has failed, if its arguments show a likely slip. */
void hints_explain_arguments(const Request *request, Error *error);

/* Ends the error with where to read about the command. Returns false. */
bool hints_point_to_help(const Command *command, Error *error);
