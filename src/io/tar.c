#include "io/tar.h"

#include "base/limits.h"
#include "base/number.h"

/* Texts that fill their field have no NUL. */
typedef struct {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8];
    char type;
    char link[100], magic[8], owner_name[32], group_name[32], device[16], prefix[155], unused[12];
} Header;

_Static_assert(sizeof(Header) == TAR_BLOCK_BYTES, "a header is one block");

/* Types of header that describe the member after them, or the whole archive. */
enum { GNU_NAME = 'L', GNU_LINK = 'K', PAX_MEMBER = 'x', PAX_ARCHIVE = 'g' };

enum { BINARY_SIZE = 0x80 }; /* GNU's mark, in the first byte, of a size too large for octal */

bool tar_has_magic(const char *head) {
    return memcmp(head + offsetof(Header, magic), "ustar", strlen("ustar")) == 0;
}

/* Negative if it is no size. */
static int64_t parse_size(const Header *header) {
    if ((unsigned char)header->size[0] == BINARY_SIZE) {
        int64_t size = 0;
        for (size_t i = 1; i < sizeof header->size; i++)
            size = capped_add(capped_mul(size, 256), (unsigned char)header->size[i]);
        return size;
    }
    char digits[sizeof header->size + 1] = "";
    memcpy(digits, header->size, sizeof header->size);
    char *end;
    int64_t size = strtoll(digits, &end, 8);
    return !*end || *end == ' ' ? size : NONE;
}

static bool fail_header(const Tar *tar, Error *error) {
    return fail_damaged(error, "%s: a bad tar header at byte %s", tar->bytes->name,
                        number_grouped(tar->offset - TAR_BLOCK_BYTES).text);
}

static void replace(Text *text, const char *content) {
    text_clear(text);
    text_add(text, content);
}

/* Each record is "LENGTH KEY=VALUE\n", and its length counts all of that. */
static bool parse_records(Tar *tar, char *records, int64_t *size) {
    const char *end = records + tar->size;
    for (char *record = records; *record;) {
        char *space;
        int64_t length = strtoll(record, &space, 10);
        if (*space != ' ' || length <= space - record || length > end - record ||
            record[length - 1] != '\n')
            return false;
        record[length - 1] = '\0';
        const char *pair = space + 1;
        if (text_starts(pair, "path="))
            replace(&tar->name, pair + strlen("path="));
        if (text_starts(pair, "linkpath="))
            replace(&tar->link, pair + strlen("linkpath="));
        if (text_starts(pair, "size=") && (!text_to_int(pair + strlen("size="), size) || *size < 0))
            return false;
        record += length;
    }
    return true;
}

static bool read_at(Tar *tar, int64_t offset, void *out, size_t size, Error *error) {
    tar->cursor.bytes = tar->bytes;
    tar->cursor.at = offset;
    return cursor_read(&tar->cursor, out, size, error);
}

/* Takes the name of the coming member, or its size, from the content of this header. */
static bool read_extension(Tar *tar, char type, int64_t *size, Error *error) {
    if (tar->size > LIMIT_HEADER_BYTES)
        return fail(error, "%s: a tar header is over the limit of %s bytes", tar->bytes->name,
                    number_grouped(LIMIT_HEADER_BYTES).text);
    char *content = mem_zeroed(tar->size + 1, 1);
    if (!read_at(tar, tar->offset, content, tar->size, error)) {
        free(content);
        return false;
    }
    bool ok = true;
    if (type == GNU_NAME)
        replace(&tar->name, content);
    else if (type == GNU_LINK)
        replace(&tar->link, content);
    else if (!parse_records(tar, content, size))
        ok = fail_header(tar, error);
    free(content);
    return ok;
}

static void add_own_name(Text *name, const Header *header) {
    bool is_posix = memcmp(header->magic, "ustar", sizeof "ustar") == 0; /* GNU has times there */
    if (is_posix && *header->prefix) {
        text_append(name, header->prefix, strnlen(header->prefix, sizeof header->prefix));
        text_add(name, "/");
    }
    text_append(name, header->name, strnlen(header->name, sizeof header->name));
}

static TarKind kind_of(char type) {
    if (type == '0' || type == '\0' || type == '7')
        return TAR_FILE;
    if (type == '1' || type == '2')
        return type == '1' ? TAR_HARD_LINK : TAR_LINK;
    return type == '5' ? TAR_FOLDER : TAR_OTHER;
}

static void set_size(Tar *tar, int64_t size) {
    tar->size = size;
    int64_t padded = capped_mul(ceil_div(size, TAR_BLOCK_BYTES), TAR_BLOCK_BYTES);
    tar->next = capped_add(tar->offset, padded);
}

static bool is_extension(char type) {
    return type == GNU_NAME || type == GNU_LINK || type == PAX_MEMBER || type == PAX_ARCHIVE;
}

bool tar_next(Tar *tar, Error *error) {
    text_clear(&tar->name);
    text_clear(&tar->link);
    tar->kind = TAR_END;
    int64_t extended_size = NONE;
    Header header;
    do {
        if (!read_at(tar, tar->next, &header, sizeof header, error))
            return false;
        if (!*header.name)
            return true;
        tar->offset = tar->next + TAR_BLOCK_BYTES;
        int64_t size = parse_size(&header);
        if (size < 0)
            return fail_header(tar, error);
        set_size(tar, size);
        bool is_wanted = is_extension(header.type) && header.type != PAX_ARCHIVE;
        if (is_wanted && !read_extension(tar, header.type, &extended_size, error))
            return false;
    } while (is_extension(header.type));
    if (extended_size != NONE)
        set_size(tar, extended_size);
    if (!tar->name.length)
        add_own_name(&tar->name, &header);
    if (!tar->link.length)
        text_append(&tar->link, header.link, strnlen(header.link, sizeof header.link));
    tar->kind = kind_of(header.type);
    if (tar->kind == TAR_FOLDER || tar->kind == TAR_HARD_LINK)
        set_size(tar, 0); /* some writers give their size on the disk, but no content follows */
    return true;
}

void tar_close(Tar *tar) {
    cursor_free(&tar->cursor);
    text_free(&tar->name);
    text_free(&tar->link);
}
