/* Makes any bytes safe to put on a terminal. */
#pragma once

#include "base/text.h"

#define UNICODE_INVALID UINT32_MAX

/* Takes the character set from the environment, or ASCII. Call before any thread starts. */
void unicode_init(bool ascii);
bool unicode_available(void);

/* The character at `*at`, which moves past it. A stray byte is UNICODE_INVALID. */
uint32_t unicode_next(const char **at, const char *end);
void unicode_append(Text *text, uint32_t character);

/* Characters that steer a terminal or reorder text, and so are never written raw. */
bool unicode_is_control(uint32_t character);

/* How many of the first bytes are printable ASCII, which is safe as it is and a column each. */
size_t unicode_plain_length(const char *bytes, size_t length);

/* Appends `bytes` with what the terminal cannot show escaped, as in \x1b, and our own line art
 * turned into ASCII where it has to be. Returns the columns that it takes. */
int unicode_append_safe(Text *text, const char *bytes, size_t length);

/* The same for text that is not shown here, so that only control characters are escaped. */
void unicode_append_without_controls(Text *text, const char *string);

/* How many bytes of safe text fit in `*columns`, which becomes the columns that they take. */
size_t unicode_fit(const char *safe, size_t length, int *columns);
