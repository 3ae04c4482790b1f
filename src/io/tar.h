/* Tar archives, from front to back: ustar, with GNU's and PAX's long names and large sizes. */
#pragma once

#include "base/text.h"
#include "io/cursor.h"

enum { TAR_BLOCK_BYTES = 512 };

typedef enum { TAR_END, TAR_FILE, TAR_FOLDER, TAR_LINK, TAR_HARD_LINK, TAR_OTHER } TarKind;

/* Start as {.bytes = archive}. */
typedef struct {
    Bytes *bytes;
    int64_t next; /* where the next header is */
    Cursor cursor;

    /* The latest member. Its content may reach past the end of an archive that is cut short. */
    TarKind kind;
    Text name;
    Text link; /* where a link leads */
    int64_t offset, size;
} Tar;

/* `head` is a file's first block. */
bool tar_has_magic(const char *head);

/* Moves to the next member, reading only headers. After the last, the kind is TAR_END. */
bool tar_next(Tar *tar, Error *error);

void tar_close(Tar *tar);
