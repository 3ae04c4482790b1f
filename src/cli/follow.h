/* Runs a command that follows a live process until it has seen what it waits for. */
#pragma once

#include "cli/command.h"
#include "live/watch.h"

typedef struct Follower Follower;

/* Commands embed this as their first member, and set `react`. */
struct Follower {
    void (*react)(Follower *follower, LiveEvent event);
    const Request *request;
    LiveWatch *watch;
    const LiveState *state;
    Status status;
    Error *error;
    bool done;
};

/* Follows the process that the request's first argument names, if it has one. Failing to connect,
 * and a connection that is lost, are errors; so is an exit, unless `react` finishes at it. */
Status follower_run(Follower *follower, const Request *request, Error *error);

void follower_finish(Follower *follower, Status status);
void follower_fail(Follower *follower, const char *cause);

/* Prints "ADDRESS: STATUS" and `more` at once, even into a pipe. */
void follower_say(Follower *follower, const LiveProcess *process, const char *more);

/* Finishes, with an error, if the text cannot be written. */
void follower_print(Follower *follower, const char *text);

/* Sends what was printed on its way. If that fails, the command ends. */
void follower_flush(Follower *follower);
