/* What an exchange came to, and the words for it. Private to HTTP. */
#pragma once

#include "io/remote/exchange.h"

typedef enum {
    VERDICT_REPLY,       /* of any status, and sound */
    VERDICT_BROKEN_OFF,  /* another try may do better */
    VERDICT_UNREACHABLE, /* there is no way to the server */
    VERDICT_HOPELESS,
} Verdict;

/* Sets the reply's `whole_size`. All but a reply come with an error, which lacks the name. */
Verdict verdict_on(const Exchange *exchange, Error *error);
