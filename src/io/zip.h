/* Zip archives through libzip, with each member as a byte source. */
#pragma once

#include "io/bytes.h"

typedef struct Zip Zip;

bool zip_has_magic(const char *head);

/* The archive and its members live in `arena`. Members may be read from any thread.
 * Refuses a zip bomb whose members share their data. */
Zip *zip_archive_open(Arena *arena, Bytes *bytes, Error *error);

int64_t zip_member_count(const Zip *zip);
const char *zip_member_name(const Zip *zip, int64_t index);
int64_t zip_member_size(const Zip *zip, int64_t index);    /* as it claims */
int64_t zip_member_find(const Zip *zip, const char *name); /* or NONE */

/* Reads nothing yet. A stored member is later read in place. A compressed one is inflated into
 * an unnamed temporary file, as far as reads reach. */
Bytes *zip_member_open(Zip *zip, int64_t index, Error *error);

/* The same, with a tighter limit on inflation, for a member that is parsed from end to end. */
Bytes *zip_member_open_document(Zip *zip, int64_t index, Error *error);

/* Says that this many of a member's first bytes will be read soon, or all if it has fewer. */
void zip_member_expect(Zip *zip, int64_t index, int64_t size);

/* Where a stored member lies in `archive`, the bytes that were opened as the zip. */
bool zip_member_locate(Bytes *member, const Bytes *archive, int64_t *offset, Error *error);
