/* The socket that viewers connect to, and who may. */
#pragma once

#include "base/error.h"

bool listener_start(Error *error);

/* As the process ends: removes the socket, and gives viewers a moment to take the last events. */
void listener_stop(void);

/* In a forked child: closes its copies of the sockets, so that viewers see the parent end. */
void listener_abandon(void);
