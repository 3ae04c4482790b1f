/* Paths as text. Nothing here looks at a store. */
#pragma once

#include "base/arena.h"

char *path_join(Arena *arena, const char *folder, const char *name);

/* The folder that `path` names its file in. Links are not followed: in a download cache a
 * file's siblings lie beside the link. */
char *path_folder(Arena *arena, const char *path);

/* `relative` without "./" and doubled slashes, by which a file could have any number of names.
 * It may be `relative` itself. */
const char *path_simplify(Arena *arena, const char *relative);

/* If `path` is `outer` or lies in it, the rest of it: "" or "/NAME". Otherwise NULL. */
const char *path_below(const char *path, const char *outer);
/* True for model.pt2, but not for Qwen2.5-7B or v1.5. */
bool path_has_extension(const char *path);

/* The length of "https://HOST" or the like at the start of a remote path; 0 for another path. */
size_t path_origin_length(const char *path);

/* True when `relative`, from an untrusted file, cannot leave the folder that it starts in. */
bool path_stays_inside(const char *relative);
