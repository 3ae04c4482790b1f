/* Files as byte sources, read-only and by pread, sharing a few descriptors.
 * A read fails, rather than mix two versions, once its file has been changed or removed. */
#pragma once

#include "io/bytes.h"

typedef struct FilePool FilePool;

/* The pool and its files live in `arena`. */
FilePool *file_pool_new(Arena *arena);
Bytes *file_open(FilePool *pool, const char *path, Error *error);

/* True when `path` is, under any name, a file that this pool has opened. */
bool file_pool_holds(const FilePool *pool, const char *path);

/* While it trusts, reads do not look for changes. That is for headers, before other threads read:
 * they take many small reads, and a file that is still being downloaded should open. */
void file_pool_trust(FilePool *pool, bool trust);

bool path_exists(const char *path);
bool path_is_folder(const char *path);
char *path_join(Arena *arena, const char *folder, const char *name);

/* The folder that `path` names its file in. Links are not followed: in a download cache a
 * file's siblings lie beside the link. */
char *path_folder(Arena *arena, const char *path);

/* `relative` without "./" and doubled slashes, by which a file could have any number of names.
 * It may be `relative` itself. */
const char *path_simplify(Arena *arena, const char *relative);

/* True when `relative`, from an untrusted file, cannot leave the folder that it starts in. */
bool path_stays_inside(const char *relative);
