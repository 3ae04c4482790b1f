/* The members of a tar or zip archive as a store. Nothing is unpacked: a member is read in place,
 * or for a compressed one as zip.h says. */
#pragma once

#include "io/store.h"
#include "io/zip.h"

/* Its paths start with the archive's name. `zip` is NULL for a tar archive. Links are followed as
 * long as they stay inside. If only the members up to some point are known, `damage` says why. */
Store *archive_store_new(Arena *arena, Bytes *archive, Zip *zip, const Error **damage,
                         Error *error);

/* The store of the archive that `path` leads through as if it were a folder, in the arena of
 * `store`. If there is no such archive it is NULL, and `error` stays as it is. */
Store *archive_store_above(Store *store, const char *path, const Error **damage, Error *error);

enum { DEEPEST_ARCHIVE = 3 }; /* that is entered; an archive can hold itself */
