/* A compressed member. It can only be inflated from its start, so what has been is kept in a
 * temporary file. */
#include "base/platform.h"
#include "base/progress.h"
#include "io/zip_member.h"

#include <errno.h>
#include <unistd.h>

enum {
    IDLE_SPOOLS = 4,
    BUFFER_BYTES = 64 << 10,
    UNSPOOLED_BYTES = 64 << 10, /* reads this near a member's start just inflate it again */
    BUFFER_INPUT_BYTES = BUFFER_BYTES + 2 * LIBZIP_BLOCK_BYTES, /* that inflating one may read */
};

/* A compressed member, inflated so far. */
typedef struct ZipSpool {
    const Member *member;
    zip_file_t *stream;
    int descriptor, readers;
    int64_t size, last_use;
    int64_t input_at, fetched_end; /* in a remote archive: how far it has read, and could at once */
    bool broken;                   /* its stream is past its size, so it cannot grow */
} Spool;

static void drop_spool(Spool *spool) {
    if (spool->member) {
        libzip.fclose(spool->stream);
        close(spool->descriptor);
    }
    *spool = (Spool){0};
}

void zip_free_spools(Zip *zip) {
    for (int i = 0; i < zip->spools.count; i++)
        drop_spool(&zip->spools.items[i]);
    vec_free(&zip->spools);
}

void member_expect_compressed(Bytes *bytes, int64_t offset, int64_t size) {
    Member *member = (Member *)bytes;
    double share = (double)(offset + size) / (double)bytes->size;
    int64_t wanted =
        (int64_t)(share * (double)member->compressed->stored_size) + BUFFER_INPUT_BYTES;
    wanted = MIN(wanted, member->compressed->stored_size);
    int64_t hinted = member->hinted_size;
    if (wanted <= hinted)
        return;
    member->hinted_size = wanted;
    zip_expect_behind(member->zip, member->header, hinted, wanted - hinted);
}

static bool fail_spool(const Member *member, Error *error) {
    return fail(error, "%s: cannot inflate it into a temporary file: %s; set TMPDIR",
                member->bytes.name, uv_strerror(errno ? -errno : UV_ENOSPC));
}

/* The member's spool, or else the place for one: the longest unused, once there are a few. */
static int choose_spool(Zip *zip, const Member *member) {
    const Spool *spools = zip->spools.items;
    int oldest = NONE;
    int idle = 0;
    for (int i = 0; i < zip->spools.count; i++) {
        if (spools[i].member == member)
            return i;
        if (spools[i].readers)
            continue;
        idle++;
        if (oldest == NONE || spools[i].last_use < spools[oldest].last_use)
            oldest = i;
    }
    if (idle >= IDLE_SPOOLS)
        return oldest;
    vec_push(&zip->spools, {0});
    return zip->spools.count - 1;
}

static bool start_spool(Spool *spool, const Member *member, Error *error) {
    if (spool->member)
        spool->member->compressed->inflated = 0;
    drop_spool(spool);
    zip_file_t *stream = member_open_stream(member);
    if (!stream)
        return member_fail(member, NULL, error);
    int descriptor = platform_temporary_file();
    if (descriptor < 0) {
        fail_spool(member, error);
        libzip.fclose(stream);
        return false;
    }
    *spool = (Spool){member, stream, descriptor, .input_at = member->header};
    return true;
}

/* Zeros become a hole in the file, since they are what inflates to the largest sizes. */
static bool extend_spool(Spool *spool, Error *error) {
    const Member *member = spool->member;
    char buffer[BUFFER_BYTES];
    zip_int64_t wanted = MIN(member->bytes.size - spool->size, BUFFER_BYTES);
    zip_int64_t got = spool->broken ? NONE : libzip.fread(spool->stream, buffer, wanted);
    if (got <= 0)
        return member_fail(member, spool->stream, error);
    if (spool->size + got == member->bytes.size && !member_check_end(member, spool->stream, error))
        return false;
    errno = 0;
    bool zeros = !*buffer && memcmp(buffer, buffer + 1, got - 1) == 0;
    bool written = zeros ? ftruncate(spool->descriptor, spool->size + got) == 0
                         : pwrite(spool->descriptor, buffer, got, spool->size) == got;
    if (!written)
        return fail_spool(member, error);
    spool->size += got;
    member->compressed->inflated = spool->size;
    return true;
}

/* Waits for the next buffer's input outside of libzip, and without the lock, so that it can be
 * cancelled. The remote store then has it at hand. Spools may move meanwhile. */
static bool fetch_input(Zip *zip, int index, Error *error) {
    const Spool *spool = &zip->spools.items[index];
    const Member *member = spool->member;
    if (member->header == NONE)
        return true;
    Bytes *whole = zip->cursor.bytes;
    int64_t member_end = capped_add(member->header + LONG_HEADER, member->compressed->stored_size);
    int64_t start = MAX(spool->input_at, spool->fetched_end);
    int64_t end = MIN(spool->input_at + BUFFER_INPUT_BYTES, MIN(member_end, whole->size));
    if (start >= end)
        return true;
    uv_mutex_unlock(&zip->lock);
    char *input = bytes_load(whole, start, end - start, error);
    bool ok = input;
    free(input);
    zip_lock(zip);
    if (ok)
        zip->spools.items[index].fetched_end = end;
    return ok;
}

/* A read that failed inside libzip would break the spool for all who share it, so cancelling has
 * its effect between buffers. */
static bool extend_unless_cancelled(Spool *spool, Error *error) {
    if (!progress_check(error))
        return false;
    Zip *zip = spool->member->zip;
    zip->last_read_at = NONE;
    Progress *adopted = progress_adopt(NULL);
    bool ok = extend_spool(spool, error);
    progress_adopt(adopted);
    if (zip->last_read_at != NONE)
        spool->input_at = zip->cursor.at;
    if (!ok)
        spool->broken = true;
    return ok;
}

/* Gives up the lock after each buffer, so that a read far into one member holds up no other. */
static bool read_spooled(const Member *member, int64_t offset, void *out, size_t size,
                         Error *error) {
    Zip *zip = member->zip;
    int index = choose_spool(zip, member);
    Spool *spool = &zip->spools.items[index];
    if (spool->member != member && !start_spool(spool, member, error))
        return false;
    spool->readers++;
    bool ok = true;
    while (ok && spool->size < offset + (int64_t)size) {
        ok = fetch_input(zip, index, error);
        spool = &zip->spools.items[index];
        if (ok && spool->size < offset + (int64_t)size)
            ok = extend_unless_cancelled(spool, error);
        uv_mutex_unlock(&zip->lock);
        zip_lock(zip);
        spool = &zip->spools.items[index];
    }
    if (ok && pread(spool->descriptor, out, size, offset) != (ssize_t)size)
        ok = fail_spool(member, error);
    spool->last_use = ++zip->uses;
    spool->readers--;
    if (!spool->readers && spool->broken)
        drop_spool(spool);
    return ok;
}

static bool read_near_start(const Member *member, int64_t offset, void *out, size_t size,
                            Error *error) {
    char start[UNSPOOLED_BYTES];
    int64_t end = offset + (int64_t)size;
    if (!member_read_start(member, start, end, end == member->bytes.size, error))
        return false;
    memcpy(out, start + offset, size);
    return true;
}

bool member_read_compressed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    const Member *member = (const Member *)bytes;
    zip_lock(member->zip);
    bool ok = offset + size <= UNSPOOLED_BYTES ? read_near_start(member, offset, out, size, error)
                                               : read_spooled(member, offset, out, size, error);
    uv_mutex_unlock(&member->zip->lock);
    return ok;
}
