/* A command, and the request that the user made of it. Help, the manual page and completions are
 * all made from these descriptions. */
#pragma once

#include "source/source.h"

typedef enum { STATUS_FINE, STATUS_FINDING, STATUS_ERROR } Status;

typedef struct {
    const char *name;
    const char *value; /* what it takes, as in "N" or "auto|on|off"; NULL for a switch */
    const char *help;
    char letter; /* or 0 */
} Option;

typedef struct {
    const char *purpose;
    const char *line; /* what follows "tenscope". tests/cli/test_help.py runs each. */
} Example;

/* What people want to do, by which the help groups the commands. */
typedef enum { TOPIC_MODEL, TOPIC_VALUES, TOPIC_CHECKING, TOPIC_RUNS, TOPIC_COUNT } Topic;

typedef struct Request Request;

typedef struct {
    const char *name;
    const char *arguments; /* "SOURCE [GLOB...]": bracketed ones may be left out, ... repeats */
    Topic topic;
    const char *summary;
    const Option *options;   /* ends with {0}; or NULL */
    const Example *examples; /* ends with {0} */
    /* Fills in `error` with STATUS_ERROR. NULL for the commands that open the explorer. */
    Status (*run)(const Request *request, Error *error);
} Command;

#define OPTION_JSON \
    { "json", NULL, "print JSON", 0 }

typedef struct {
    const Option *option;
    char *value;
} Given;

struct Request {
    const Command *command;
    char **arguments;
    int argument_count;
    VEC(Given) given;     /* in order, repeats included */
    Arena *arena;         /* for whatever is made from it */
    int64_t max_download; /* as given, or NONE */
};

/* The commands, and the options that they all take. Each list ends with NULL or {0}. */
extern const Command *const commands[];
extern const Command command_explore; /* what a line without a command's name asks for */
extern const Command command_demo, command_attach;
extern const Option source_options[]; /* how to open a SOURCE */
extern const Option common_options[];

/* command_explore if the word names no command. */
const Command *command_named(const char *word);

int command_count_sources(const Command *command);

/* The command's arguments from this one on; the last stands for all after it. */
const char *command_arguments_from(const Command *command, int argument);

/* The option of this name, if the command has a use for it. */
const Option *command_find_option(const Command *command, const char *name);

/* Checks the options and the number of arguments, and sets the limit on downloads. Free the request
 * whatever it returns. */
bool request_parse(Request *request, int argc, char **argv, Error *error);
void request_free(Request *request);

bool request_has(const Request *request, const char *option);

/* The last value given for the option, or NULL. */
const char *request_text(const Request *request, const char *option);

/* Every value given for the option, in order. The list lives as long as the request. */
char **request_all(const Request *request, const char *option, int *count);

/* These leave their result as it is when the option is not given. `choices` ends with NULL. */
bool request_int(const Request *request, const char *option, int64_t least, int64_t most,
                 int64_t *number, Error *error);
bool request_choice(const Request *request, const char *option, const char *const *choices,
                    int *choice, Error *error);

SourceOptions request_source_options(const Request *request);

/* Sets the step for source 0 or 1. Of two sources, the first has the first --step. */
void request_choose_step(const Request *request, int source, SourceOptions *options);

/* One --step may be meant for either of two sources, but each that is given must be for one. */
bool request_check_steps_taken(const Request *request, const Model *first, const Model *second,
                               Error *error);

/* Opens argument `index` as a SOURCE. */
Model *request_open(const Request *request, int index, Error *error);

/* Opens the first argument, calls `report` with it, and concludes. */
Status request_report(const Request *request,
                      Status (*report)(const Request *, const Model *, Error *), Error *error);

/* Releases the model, which may be NULL. After a report on a damaged one, whatever could be shown
 * has been, and its first problem becomes the error. Its doubts go to standard error, so that no
 * report can pass them over. */
Status request_conclude(Model *model, Status status, Error *error);

/* The same after a report that lists the doubts in full. */
Status request_close(Model *model, Status status, Error *error);

/* What `tree` prints, which the explorer falls back to when output is not a terminal. */
Status tree_report(const Request *request, const Model *model, Error *error);

static inline Status status_of(bool ok) {
    return ok ? STATUS_FINE : STATUS_ERROR;
}
