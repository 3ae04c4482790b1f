#include "io/zip.h"

#include "base/limits.h"
#include "base/number.h"
#include "io/zip_member.h"

#include <errno.h>

enum { USUAL_DIRECTORY_BYTES = 256 << 10 };

void zip_lock(Zip *zip) {
    uv_mutex_lock(&zip->turn);
    uv_mutex_lock(&zip->lock);
    uv_mutex_unlock(&zip->turn);
}

/* The directory runs to the end of the file, and libzip reads it entry by entry. */
static bool read_opening(Zip *zip, void *out, size_t size) {
    Cursor *cursor = &zip->cursor;
    if (cursor_left(cursor) <= USUAL_DIRECTORY_BYTES)
        cursor_expect(cursor, cursor_left(cursor));
    if (!cursor_read(cursor, out, size, &zip->read_error))
        return false;
    if (size >= 4 && memcmp(out, "PK\1\2", 4) == 0)
        cursor_expect(cursor, cursor_left(cursor));
    return true;
}

static zip_int64_t source_read(Zip *zip, void *out, zip_uint64_t wanted) {
    size_t size = MIN(wanted, (zip_uint64_t)cursor_left(&zip->cursor));
    zip->last_read_at = zip->cursor.at;
    if (zip->is_blind) {
        memset(out, 0, size);
        return (zip_int64_t)size;
    }
    if (zip->archive ? cursor_read(&zip->cursor, out, size, &zip->read_error)
                     : read_opening(zip, out, size))
        return (zip_int64_t)size;
    libzip.error_set(&zip->source_error, ZIP_ER_READ, EIO);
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
        zip_int64_t at = libzip.source_seek_compute_offset(cursor->at, cursor->bytes->size, data,
                                                           size, &zip->source_error);
        if (at < 0)
            return -1;
        cursor->at = at;
        return 0;
    }
    case ZIP_SOURCE_TELL:
        return cursor->at;
    case ZIP_SOURCE_STAT:
        libzip.stat_init(data);
        ((zip_stat_t *)data)->size = cursor->bytes->size;
        ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return libzip.error_to_data(&zip->source_error, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default:
        return 0;
    }
}

static void close_archive(void *data) {
    Zip *zip = data;
    zip_free_spools(zip);
    uv_mutex_destroy(&zip->turn);
    libzip.discard(zip->archive);
    cursor_free(&zip->cursor);
    uv_mutex_destroy(&zip->lock);
}

bool zip_has_magic(const char *head) {
    return memcmp(head, "PK\3\4", 4) == 0 || memcmp(head, "PK\5\6", 4) == 0;
}

/* Members can take more room than the archive has only if they share it. */
static bool check_overlap(const Zip *zip, Error *error) {
    const Bytes *whole = zip->cursor.bytes;
    uint64_t room = whole->size;
    zip_stat_t status;
    for (int64_t i = 0; i < zip_member_count(zip); i++) {
        if (libzip.stat_index(zip->archive, i, 0, &status) != 0)
            continue;
        if (status.comp_size > room)
            return fail_damaged(
                error, "%s: a zip bomb, or damaged: its members take more bytes than it has",
                whole->name);
        room -= status.comp_size;
    }
    return true;
}

static bool lacks_directory(int code) {
#ifdef ZIP_ER_TRUNCATED_ZIP /* libzip 1.11 has a code of its own for it */
    if (code == ZIP_ER_TRUNCATED_ZIP)
        return true;
#endif
    return code == ZIP_ER_NOZIP;
}

static ErrorKind kind_of_code(int code) {
    static const int damage[] = {ZIP_ER_CRC, ZIP_ER_ZLIB, ZIP_ER_EOF, ZIP_ER_INCONS,
                                 ZIP_ER_COMPRESSED_DATA};
    for (int i = 0; i < COUNT_OF(damage); i++)
        if (code == damage[i])
            return ERROR_DAMAGED;
    return ERROR_OTHER;
}

static bool fail_with(const Zip *zip, const char *name, zip_error_t *cause, Error *error) {
    int code = libzip.error_code_zip(cause);
    /* Inside a member, libzip takes a failed read for the end of the file. */
    if ((code == ZIP_ER_READ || code == ZIP_ER_EOF) && *zip->read_error.text) {
        *error = zip->read_error;
        return false;
    }
    if (lacks_directory(code))
        return fail_damaged(error, "%s: a zip archive without its directory; the file is cut short",
                            name);
    return fail_as(error, kind_of_code(code), "%s: %s", name, libzip.error_strerror(cause));
}

Zip *zip_archive_open(Arena *arena, Bytes *bytes, Error *error) {
    if (!libzip_load(error))
        return NULL;
    Zip *zip = arena_new(arena, Zip);
    zip->arena = arena;
    zip->cursor = (Cursor){.bytes = bytes, .is_frugal = true};
    zip_error_t cause;
    libzip.error_init(&cause);
    zip_source_t *source = libzip.source_function_create(source_call, zip, &cause);
    zip->archive = source ? libzip.open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    cursor_free(&zip->cursor);
    if (zip->archive) {
        uv_mutex_init(&zip->turn);
        uv_mutex_init(&zip->lock);
        arena_defer(arena, close_archive, zip);
    } else {
        if (*zip->read_error.text) /* libzip may take a failed read for a missing directory */
            *error = zip->read_error;
        else
            fail_with(zip, bytes->name, &cause, error);
        libzip.source_free(source);
    }
    libzip.error_fini(&cause);
    return zip->archive && check_overlap(zip, error) ? zip : NULL;
}

int64_t zip_member_count(const Zip *zip) {
    return libzip.get_num_entries(zip->archive, 0);
}

const char *zip_member_name(const Zip *zip, int64_t index) {
    const char *name = libzip.get_name(zip->archive, index, 0);
    return name ? name : "";
}

int64_t zip_member_size(const Zip *zip, int64_t index) {
    zip_stat_t status;
    bool known = libzip.stat_index(zip->archive, index, 0, &status) == 0;
    return known ? (int64_t)MIN(status.size, (uint64_t)INT64_MAX) : 0;
}

int64_t zip_member_find(const Zip *zip, const char *name) {
    return libzip.name_locate(zip->archive, name, 0);
}

bool member_fail(const Member *member, zip_file_t *stream, Error *error) {
    Zip *zip = member->zip;
    zip_error_t *cause = stream ? libzip.file_get_error(stream) : libzip.get_error(zip->archive);
    if (!libzip.error_code_zip(cause))
        return fail_damaged(error, "%s: shorter than it claims", member->bytes.name);
    return fail_with(zip, member->bytes.name, cause, error);
}

bool member_check_end(const Member *member, zip_file_t *stream, Error *error) {
    char past;
    return libzip.fread(stream, &past, 1) >= 0 || member_fail(member, stream, error);
}

zip_file_t *member_open_stream(const Member *member) {
    *member->zip->read_error.text = '\0';
    return libzip.fopen_index(member->zip->archive, member->index, 0);
}

bool member_read_start(const Member *member, void *out, size_t size, bool check, Error *error) {
    zip_file_t *stream = member_open_stream(member);
    if (!stream)
        return member_fail(member, NULL, error);
    bool ok;
    if (libzip.fread(stream, out, size) == (zip_int64_t)size)
        ok = !check || member_check_end(member, stream, error);
    else
        ok = member_fail(member, stream, error);
    libzip.fclose(stream);
    return ok;
}

/* libzip has no call for a member's offset, but its first read shows it. */
static bool locate(Member *member, Error *error) {
    Zip *zip = member->zip;
    char first;
    if (member->offset != NONE)
        return true;
    zip_lock(zip);
    bool ok = member_read_start(member, &first, 1, false, error);
    if (ok)
        member->offset = zip->last_read_at;
    uv_mutex_unlock(&zip->lock);
    return ok;
}

static bool read_stored(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Member *member = (Member *)bytes;
    return locate(member, error) &&
           bytes_read_unconfirmed(member->zip->cursor.bytes, member->offset + offset, out, size,
                                  error);
}

static bool confirm_stored(Bytes *bytes, Error *error) {
    return bytes_confirm(((Member *)bytes)->zip->cursor.bytes, error);
}

/* Opening a member reads the lengths in its local header, and so shows where that is. NONE if it
 * does not, or if the archive is local, where that would cost more than it saves. */
static int64_t find_header(Zip *zip, int64_t index) {
    if (!zip->cursor.bytes->is_remote)
        return NONE;
    zip_lock(zip);
    zip->is_blind = true;
    zip->last_read_at = NONE;
    zip_file_t *stream = libzip.fopen_index(zip->archive, index, ZIP_FL_COMPRESSED);
    if (stream)
        libzip.fclose(stream);
    zip->is_blind = false;
    int64_t header = MAX(zip->last_read_at - LENGTHS_AT, NONE);
    uv_mutex_unlock(&zip->lock);
    return header;
}

void zip_expect_behind(Zip *zip, int64_t header, int64_t offset, int64_t size) {
    Bytes *whole = zip->cursor.bytes;
    if (header == NONE || offset >= whole->size - header)
        return;
    int64_t start = header + offset + SHORTEST_HEADER;
    bytes_expect(whole, header, MIN(LONG_HEADER, whole->size - header));
    bytes_expect(whole, start, MIN(capped_add(size, LONG_HEADER), whole->size - start));
}

static void expect_stored(Bytes *bytes, int64_t offset, int64_t size) {
    const Member *member = (const Member *)bytes;
    if (member->offset != NONE)
        bytes_expect(member->zip->cursor.bytes, member->offset + offset, size);
    else
        zip_expect_behind(member->zip, member->header, offset, size);
}

void zip_member_expect(Zip *zip, int64_t index, int64_t size) {
    int64_t header = find_header(zip, index);
    zip_stat_t status;
    if (header == NONE || libzip.stat_index(zip->archive, index, 0, &status) != 0)
        return;
    int64_t taken =
        status.comp_method == ZIP_CM_STORE ? size : capped_add(size, LIBZIP_BLOCK_BYTES);
    zip_expect_behind(zip, header, 0, (int64_t)MIN((uint64_t)taken, status.comp_size));
}

static Bytes *open_member(Zip *zip, int64_t index, int ratio, Error *error) {
    const Bytes *whole = zip->cursor.bytes;
    zip_stat_t status;
    if (libzip.stat_index(zip->archive, index, 0, &status) != 0)
        return fail_null(error, "%s: %s", whole->name, libzip.strerror(zip->archive));
    if (status.encryption_method != ZIP_EM_NONE)
        return fail_null(error, "%s: member %s has a password; unpack it first, with unzip",
                         whole->name, status.name);
    bool stored = status.comp_method == ZIP_CM_STORE;
    if (status.size > INT64_MAX / 2 || (stored && status.size != status.comp_size))
        return fail_null(error, "%s: the size of member %s is impossible", whole->name,
                         status.name);
    int64_t size = (int64_t)status.size;
    if (size > capped_mul((int64_t)status.comp_size, ratio)) {
        if (size > LIMIT_ZIP_SMALL_BYTES - zip->excess)
            return fail_null(error,
                             "%s: a zip bomb: member %s inflates to %s, over the limit of %s "
                             "times its stored size",
                             whole->name, status.name, number_bytes(size).text,
                             number_grouped(ratio).text);
        zip->excess += size;
    }
    Member *member = arena_new(zip->arena, Member);
    const char *name = arena_printf(zip->arena, "%s: %s", whole->name, status.name);
    if (stored)
        member->bytes = (Bytes){name, size, read_stored, confirm_stored, .expect = expect_stored};
    else
        member->bytes = (Bytes){.name = name,
                                .size = size,
                                .read = member_read_compressed,
                                .expect = member_expect_compressed};
    member->bytes.is_remote = whole->is_remote;
    member->zip = zip;
    member->index = index;
    member->offset = NONE;
    member->header = find_header(zip, index);
    if (!stored) {
        member->compressed = arena_new(zip->arena, Compressed);
        *member->compressed = (Compressed){.size = size, .stored_size = (int64_t)status.comp_size};
    }
    member->bytes.within = whole->within ? whole->within : member->compressed;
    if (whole->within)
        member->bytes.within_at = capped_add(whole->within_at, MAX(member->header, 0));
    return &member->bytes;
}

Bytes *zip_member_open(Zip *zip, int64_t index, Error *error) {
    return open_member(zip, index, LIMIT_ZIP_RATIO, error);
}

Bytes *zip_member_open_document(Zip *zip, int64_t index, Error *error) {
    return open_member(zip, index, LIMIT_ZIP_DOCUMENT_RATIO, error);
}

bool zip_member_locate(Bytes *member, const Bytes *archive, int64_t *offset, Error *error) {
    Member *own = (Member *)member;
    if (member->read != read_stored)
        return fail(error, "%s: is compressed, where PyTorch stores it as it is", member->name);
    if (!locate(own, error))
        return false;
    if (!bytes_holds(archive, own->offset, member->size))
        return fail(error, "%s: shorter than it claims", member->name);
    *offset = own->offset;
    return true;
}
