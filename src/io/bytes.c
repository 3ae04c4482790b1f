#include "io/bytes.h"

#include "base/number.h"
#include "io/batch.h"

bool bytes_holds(const Bytes *bytes, int64_t offset, int64_t size) {
    return offset >= 0 && size >= 0 && offset <= bytes->size && size <= bytes->size - offset;
}

static bool check_range(const Bytes *bytes, int64_t offset, int64_t size, Error *error) {
    return bytes_holds(bytes, offset, size) ||
           fail_damaged(error, "%s: cut short: it has %s, and %s are needed at offset %s",
                        bytes->name, number_counted(bytes->size, "byte").text,
                        number_grouped(size).text, number_grouped(offset).text);
}

bool bytes_read_unconfirmed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    return check_range(bytes, offset, (int64_t)size, error) &&
           (!size || batch_read(bytes, offset, out, size) ||
            bytes->read(bytes, offset, out, size, error));
}

bool bytes_confirm(Bytes *bytes, Error *error) {
    return !bytes->confirm || bytes->confirm(bytes, error);
}

bool bytes_read(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    return bytes_read_unconfirmed(bytes, offset, out, size, error) &&
           (!size || bytes_confirm(bytes, error));
}

void bytes_expect(Bytes *bytes, int64_t offset, int64_t size) {
    if (bytes->expect && size && bytes_holds(bytes, offset, size))
        bytes->expect(bytes, offset, size);
}

char *bytes_load(Bytes *bytes, int64_t offset, int64_t size, Error *error) {
    if (!check_range(bytes, offset, size, error))
        return NULL;
    char *data = mem_resize(NULL, size + 1, 1);
    data[size] = '\0';
    if (bytes_read(bytes, offset, data, size, error))
        return data;
    free(data);
    return NULL;
}

typedef struct {
    Bytes bytes;
    const char *data;
} Memory;

static bool read_memory(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    (void)error;
    memcpy(out, ((Memory *)bytes)->data + offset, size);
    return true;
}

Bytes *bytes_in_memory(Arena *arena, const char *name, const void *data, int64_t size) {
    Memory *memory = arena_new(arena, Memory);
    *memory = (Memory){{.name = name, .size = size, .read = read_memory}, data};
    return &memory->bytes;
}

typedef struct {
    Bytes bytes;
    Bytes *whole;
    int64_t offset;
} Part;

static bool read_part(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Part *part = (Part *)bytes;
    return bytes_read_unconfirmed(part->whole, part->offset + offset, out, size, error);
}

static bool confirm_part(Bytes *bytes, Error *error) {
    return bytes_confirm(((Part *)bytes)->whole, error);
}

static void expect_part(Bytes *bytes, int64_t offset, int64_t size) {
    Part *part = (Part *)bytes;
    bytes_expect(part->whole, part->offset + offset, size);
}

Bytes *bytes_part(Arena *arena, Bytes *whole, int64_t offset, int64_t size) {
    Part *part = arena_new(arena, Part);
    Bytes bytes = {whole->name,   size,
                   read_part,     confirm_part,
                   expect_part,   whole->is_remote,
                   whole->within, capped_add(whole->within_at, offset)};
    *part = (Part){bytes, whole, offset};
    return &part->bytes;
}

void bytes_swap(void *data, size_t size, size_t unit) {
    unsigned char *group = data;
    if (unit < 2)
        return;
    for (; size >= unit; group += unit, size -= unit)
        for (size_t low = 0, high = unit - 1; low < high; low++, high--) {
            unsigned char byte = group[low];
            group[low] = group[high];
            group[high] = byte;
        }
}
