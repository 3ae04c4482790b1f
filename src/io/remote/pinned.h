/* Files on a server that has no commits. One request tells a file's size, its version and its first
 * bytes, and each later one is for that version only. The caller frees each reply. */
#pragma once

#include "io/remote/host.h"
#include "io/remote/http.h"

/* `request` with the range that is asked for first. It holds nearly any safetensors header. */
HttpRequest pinned_first_range(HttpRequest request);

/* False if the reply to that is not a file. */
bool pinned_read_entry(Arena *arena, const HttpReply *reply, HostEntry *found);

/* True for a name that is looked for beside any weights, and is mostly absent. A bucket that may
 * not be listed denies access to what it lacks, so for such a name that means missing. */
bool pinned_is_optional(const char *path);

/* `request` for a range of that version. */
HttpRequest pinned_range(Arena *arena, HttpRequest request, const HostEntry *file, int64_t offset,
                         int64_t size);

/* True for a reply to that which has bytes, or which says that the file has changed or gone. */
bool pinned_is_answer(const HttpReply *reply);

/* Copies the bytes of such a reply, unless they may be another version's. */
bool pinned_take(const HttpRequest *request, const HttpReply *reply, const HostEntry *file,
                 void *out, Error *error);
