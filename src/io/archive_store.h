/* The members of a tar or zip archive as a store. Nothing is unpacked: a member is read in place,
 * or for a compressed one as zip.h says. */
#pragma once

#include "io/store.h"
#include "io/zip.h"

/* Its paths start with the archive's name. `zip` is NULL for a tar archive. Links are followed as
 * long as they stay inside. If only the members up to some point are known, `damage` says why. */
Store *archive_store_new(Arena *arena, Bytes *archive, Zip *zip, const Error **damage,
                         Error *error);
