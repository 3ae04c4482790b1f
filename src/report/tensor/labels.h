/* What an index is called, where its axis has a meaning: head 3, k3, expert 11 or " Paris". */
#pragma once

#include "model/select.h"
#include "model/vocabulary.h"

/* The tokens that label a tensor's axis; NULL if it has none, or they have not been read. It never
 * blocks. Takes NULL. */
const Vocabulary *labels_vocabulary(const Meanings *meanings);

/* True if it has such tokens, or may once they are read. Takes NULL. */
bool labels_may_exist(const Meanings *meanings);

/* True if labels_read has something to read. Takes NULL. */
bool labels_are_unread(const Meanings *meanings);

/* The bytes that labels_read would download. It may ask a server for sizes. */
int64_t labels_download(const Meanings *meanings);

/* Reads the tokenizer, which may block. It is no failure that a model has none. */
bool labels_read(const Meanings *meanings, Error *error);

/* Each appends a name, and is false if there is none. `meanings` may be NULL, and `axis` NONE. */
bool labels_add(Text *text, const Meanings *meanings, int axis, int64_t index);

/* Of every axis of a row-major position, with commas between. */
bool labels_add_all(Text *text, const Meanings *meanings, const Array *array, int64_t position);
