/* One connection to an agent. Its calls block, but never for long without a sign of life.
 * Not for two threads at a time. */
#pragma once

#include "base/progress.h"
#include "live/frame.h"
#include "live/status.h"

/* Start as {.socket = NONE}. */
typedef struct {
    int socket;                   /* non-blocking; NONE when closed */
    Text input;                   /* received, and not yet taken */
    LiveProcess process;          /* set its `model` before opening */
    Progress *progress;           /* optional; cancelling it ends a wait */
    const atomic_bool *abandoned; /* optional; so does setting this */
} Link;

enum { LINK_HELLO_MS = 5000 };

/* The folder of this user's sockets, which need not exist. Fails if others can enter it. */
bool link_folder(Text *folder, Error *error);

/* Connects to a PID, socket path or HOST:PORT, and says hello. On failure, `process.status.phase`
 * is LIVE_SILENT if something is there that does not answer, and LIVE_EXITED if no socket listens.
 * Errors do not name the address. */
bool link_open(Link *link, const char *address, int timeout_ms, Error *error);
void link_close(Link *link);

/* Opens it to its `process`, and to no other that has taken the address since. */
bool link_reopen(Link *link, Error *error);

/* Deletes the request. It never blocks. */
bool link_send(Link *link, cJSON *request, Error *error);

/* The next reply, in `arena`. If the agent refuses, that is the error, and the link stays open. */
bool link_receive(Link *link, Arena *arena, Frame *reply, Error *error);

/* For an event loop: adds what has arrived to `input`, and takes a frame from it if one is whole.
 * Neither blocks, nor closes the link. */
bool link_fill(Link *link, Error *error);
bool link_take(Link *link, Arena *arena, Frame *frame, Error *error);
