/* Loads the agent into a Python process that was started without it. */
#pragma once

#include "base/error.h"

/* `address` is a PID as the user gave it, or NULL. It blocks until the agent listens, which it may
 * have done before. An error says how to restart the process instead. */
bool inject_agent(const char *address, Error *error);
