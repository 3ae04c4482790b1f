#include "formats/zip.h"

#include "base/cursor.h"
#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <uv.h>
#include <zip.h>

enum {
    SPOOLS = 4,
    CHUNK_BYTES = 64 << 10,
    UNSPOOLED_BYTES = 64 << 10, /* reads this near a member's start just inflate it again */
};

typedef struct {
    Bytes bytes;
    Zip *zip;
    int64_t index;
    int64_t offset; /* of a stored member's data; NONE until it is first read */
} Member;

/* A compressed member, inflated so far. */
typedef struct {
    const Member *member;
    zip_file_t *stream;
    int descriptor;
    int64_t size, last_use;
} Spool;

struct Zip {
    Arena *arena;
    zip_t *archive;
    uv_mutex_t lock; /* libzip is for one thread at a time: this guards all below */
    Cursor cursor;
    int64_t last_read_at, uses;
    zip_error_t source_error;
    Error read_error;
    Spool spools[SPOOLS];
};

static zip_int64_t source_read(Zip *zip, void *out, zip_uint64_t wanted) {
    size_t size = MIN(wanted, (zip_uint64_t)cursor_left(&zip->cursor));
    zip->last_read_at = zip->cursor.at;
    if (cursor_read(&zip->cursor, out, size, &zip->read_error))
        return (zip_int64_t)size;
    zip_error_set(&zip->source_error, ZIP_ER_READ, EIO);
    return -1;
}

static zip_int64_t source_call(void *context, void *data, zip_uint64_t size,
                               zip_source_cmd_t command) {
    Zip *zip = context;
    Cursor *cursor = &zip->cursor;
    switch (command) {
    case ZIP_SOURCE_READ:
        return source_read(zip, data, size);
    case ZIP_SOURCE_SEEK: {
        zip_int64_t at = zip_source_seek_compute_offset(cursor->at, cursor->bytes->size, data, size,
                                                        &zip->source_error);
        cursor->at = at < 0 ? cursor->at : at;
        return MIN(at, 0);
    }
    case ZIP_SOURCE_TELL:
        return cursor->at;
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        ((zip_stat_t *)data)->size = cursor->bytes->size;
        ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&zip->source_error, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default:
        return 0;
    }
}

static void drop_spool(Spool *spool) {
    if (spool->member) {
        zip_fclose(spool->stream);
        close(spool->descriptor);
    }
    *spool = (Spool){0};
}

static void close_archive(void *data) {
    Zip *zip = data;
    for (int i = 0; i < SPOOLS; i++)
        drop_spool(&zip->spools[i]);
    zip_discard(zip->archive);
    uv_mutex_destroy(&zip->lock);
}

bool zip_has_magic(const char *head) {
    return memcmp(head, "PK\3\4", 4) == 0 || memcmp(head, "PK\5\6", 4) == 0;
}

Zip *zip_archive_open(Arena *arena, Bytes *bytes, Error *error) {
    Zip *zip = arena_new(arena, Zip);
    zip->arena = arena;
    zip->cursor.bytes = bytes;
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_function_create(source_call, zip, &cause);
    zip->archive = source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    if (zip->archive) {
        uv_mutex_init(&zip->lock);
        arena_defer(arena, close_archive, zip);
    } else {
        error_set(error, "%s: %s", bytes->name,
                  zip_error_code_zip(&cause) == ZIP_ER_NOZIP
                      ? "a zip archive without its directory; the file is cut short"
                      : zip_error_strerror(&cause));
        zip_source_free(source);
    }
    zip_error_fini(&cause);
    return zip->archive ? zip : NULL;
}

int64_t zip_member_count(const Zip *zip) {
    return zip_get_num_entries(zip->archive, 0);
}

const char *zip_member_name(const Zip *zip, int64_t index) {
    const char *name = zip_get_name(zip->archive, index, 0);
    return name ? name : "";
}

int64_t zip_member_find(const Zip *zip, const char *name) {
    return zip_name_locate(zip->archive, name, 0);
}

/* `stream` is NULL when it could not be opened. */
static bool fail_member(const Member *member, zip_file_t *stream, Error *error) {
    Zip *zip = member->zip;
    zip_error_t *cause = stream ? zip_file_get_error(stream) : zip_get_error(zip->archive);
    if (zip_error_code_zip(cause) == ZIP_ER_READ && *zip->read_error.text)
        return fail(error, "%s", zip->read_error.text);
    return fail(error, "%s: %s", member->bytes.name,
                zip_error_code_zip(cause) ? zip_error_strerror(cause) : "shorter than it claims");
}

static bool read_start(const Member *member, void *out, size_t size, Error *error) {
    zip_file_t *stream = zip_fopen_index(member->zip->archive, member->index, 0);
    bool ok = (stream && zip_fread(stream, out, size) == (zip_int64_t)size) ||
              fail_member(member, stream, error);
    if (stream)
        zip_fclose(stream);
    return ok;
}

/* libzip has no call for a member's offset, but its first read shows it. */
static bool read_stored(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Member *member = (Member *)bytes;
    Zip *zip = member->zip;
    char first;
    uv_mutex_lock(&zip->lock);
    if (member->offset == NONE && read_start(member, &first, 1, error))
        member->offset = zip->last_read_at;
    int64_t start = member->offset;
    uv_mutex_unlock(&zip->lock);
    return start != NONE && bytes_read(zip->cursor.bytes, start + offset, out, size, error);
}

static bool fail_spool(const Member *member, Error *error) {
    return fail(error, "%s: cannot inflate it into a temporary file: %s; set TMPDIR",
                member->bytes.name, uv_strerror(errno ? -errno : UV_ENOSPC));
}

static int open_temporary(void) {
    char folder[4096], path[sizeof folder + 32];
    size_t size = sizeof folder;
    if (uv_os_tmpdir(folder, &size) != 0)
        return -1;
    snprintf(path, sizeof path, "%s/tenscope-XXXXXX", folder);
    int descriptor = mkstemp(path);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

static Spool *find_spool(const Member *member, Error *error) {
    Zip *zip = member->zip;
    Spool *spool = zip->spools;
    for (int i = 0; i < SPOOLS && spool->member != member; i++)
        if (zip->spools[i].member == member || zip->spools[i].last_use < spool->last_use)
            spool = &zip->spools[i];
    if (spool->member != member) {
        drop_spool(spool);
        zip_file_t *stream = zip_fopen_index(zip->archive, member->index, 0);
        if (!stream) {
            fail_member(member, NULL, error);
            return NULL;
        }
        int descriptor = open_temporary();
        if (descriptor < 0) {
            fail_spool(member, error);
            zip_fclose(stream);
            return NULL;
        }
        *spool = (Spool){.member = member, .stream = stream, .descriptor = descriptor};
    }
    spool->last_use = ++zip->uses;
    return spool;
}

static bool fill_spool(Spool *spool, int64_t needed, Error *error) {
    const Member *member = spool->member;
    char chunk[CHUNK_BYTES];
    while (spool->size < needed) {
        zip_int64_t got = zip_fread(spool->stream, chunk, sizeof chunk);
        if (got <= 0)
            return fail_member(member, spool->stream, error);
        errno = 0;
        if (write(spool->descriptor, chunk, got) != got)
            return fail_spool(member, error);
        spool->size += got;
        /* Reading past the end is what makes libzip compare the checksum. */
        if (spool->size >= member->bytes.size && zip_fread(spool->stream, chunk, 1) < 0)
            return fail_member(member, spool->stream, error);
    }
    return true;
}

static bool read_spooled(const Member *member, int64_t offset, void *out, size_t size,
                         Error *error) {
    Spool *spool = find_spool(member, error);
    if (!spool)
        return false;
    if (!fill_spool(spool, offset + (int64_t)size, error)) {
        drop_spool(spool);
        return false;
    }
    return pread(spool->descriptor, out, size, offset) == (ssize_t)size ||
           fail_spool(member, error);
}

static bool read_near_start(const Member *member, int64_t offset, void *out, size_t size,
                            Error *error) {
    char start[UNSPOOLED_BYTES];
    if (!read_start(member, start, offset + size, error))
        return false;
    memcpy(out, start + offset, size);
    return true;
}

static bool read_compressed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    const Member *member = (const Member *)bytes;
    int64_t end = offset + (int64_t)size;
    uv_mutex_lock(&member->zip->lock);
    bool ok = end <= UNSPOOLED_BYTES && (end < bytes->size || !offset)
                  ? read_near_start(member, offset, out, size, error)
                  : read_spooled(member, offset, out, size, error);
    uv_mutex_unlock(&member->zip->lock);
    return ok;
}

Bytes *zip_member_open(Zip *zip, int64_t index, Error *error) {
    const Bytes *whole = zip->cursor.bytes;
    zip_stat_t status;
    if (zip_stat_index(zip->archive, index, 0, &status) != 0)
        return fail_null(error, "%s: %s", whole->name, zip_strerror(zip->archive));
    bool stored = status.comp_method == ZIP_CM_STORE;
    if (status.comp_size > (uint64_t)whole->size || status.size > INT64_MAX / 2 ||
        (stored && status.size != status.comp_size))
        return fail_null(error, "%s: the size of member %s is impossible", whole->name,
                         status.name);
    Member *member = arena_new(zip->arena, Member);
    *member = (Member){{arena_printf(zip->arena, "%s: %s", whole->name, status.name),
                        (int64_t)status.size, stored ? read_stored : read_compressed},
                       zip,
                       index,
                       NONE};
    return &member->bytes;
}
