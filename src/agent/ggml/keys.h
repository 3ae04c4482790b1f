/* The keys of a GGUF file, from the context that the program has read them into. */
#pragma once

#include "agent/ggml/ggml.h"
#include "agent/ggml/output.h"

/* As one JSON object. Long lists and texts, such as the vocabulary, are left out. */
void keys_write(Output *out, const Gguf *gguf);

/* NULL if there is no such text. It belongs to `gguf`. */
const char *keys_text(const Gguf *gguf, const char *key);

/* Whether the file is a part of a split model other than the first. */
bool keys_are_of_later_part(const Gguf *gguf);
