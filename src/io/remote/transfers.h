/* The thread that does all transfers of the process, and the only one that calls libcurl. */
#pragma once

#include "io/remote/exchange.h"

/* Waits until the exchange has ended, in whichever way. It fails only if the thread cannot start.
 */
bool transfers_run(Exchange *exchange, Error *error);
