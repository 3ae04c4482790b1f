/* Jobs on strings that several formats have. */
#pragma once

#include "base/text.h"
#include "model/meta.h"
#include "tensor/dtype.h"

/* Appends text that came with its length. Each NUL becomes U+2400, as in JSON that we read. */
void strings_add_counted(Text *text, const char *bytes, size_t length);

/* Appends "model.py:12" for the innermost frame of a Python stack trace that is neither PyTorch's
 * own nor generated. False if there is none. */
bool strings_add_place(Text *text, const char *trace);

/* In place. Returns `text`. */
char *strings_replace(char *text, char from, char to);

/* Appends one decoded value as the metadata spells it, and returns its kind there. */
MetaKind strings_add_value(Text *text, Repr repr, const void *value);
