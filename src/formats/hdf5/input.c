#include "formats/hdf5/input.h"

#include "base/limits.h"
#include "base/number.h"
#include "base/progress.h"

enum {
    PAGE_BYTES = 4 << 10,
    PAGE_SLOTS = 251,
    LONGEST_PAGED_READ = 4 * PAGE_BYTES,
    VISIT_COST = 32, /* in bytes of the budget */
};

/* Structures are small, and lie in clusters between the values. */
typedef struct Hdf5Page {
    int64_t number;
    uint8_t data[PAGE_BYTES];
} Page;

void h5_input_init(Hdf5Input *input, Hdf5Units units) {
    *input = (Hdf5Input){.units = units, .bad_checksum = NONE};
    h5_renew(input);
}

void h5_input_free(Hdf5Input *input) {
    arena_free(&input->arena);
    vec_free(&input->kept);
    vec_free(&input->asked);
    hash_index_free(&input->kept_by_address);
    hash_index_free(&input->asked_by_page);
}

void h5_renew(Hdf5Input *input) {
    enum { OF_ANY_FILE = 4 << 20 };
    int64_t by_size = capped_mul(input->units.bytes->size, LIMIT_HDF5_REREADS);
    input->budget = MIN(capped_add(by_size, OF_ANY_FILE), LIMIT_HDF5_HEADER_BYTES);
}

bool h5_spend(Hdf5Input *input, int64_t bytes, Error *error) {
    input->budget -= MIN(bytes, input->budget);
    if (input->budget > 0)
        return progress_check(error);
    return fail(error, "its headers are over the limit of %s bytes, or of %d times the file's size",
                number_grouped(LIMIT_HDF5_HEADER_BYTES).text, LIMIT_HDF5_REREADS);
}

void hdf5_set_damaged(Error *error, const Structure *what, int64_t address) {
    if (address == NONE)
        error_set_as(error, ERROR_DAMAGED, "its %s is missing", what->name);
    else
        error_set_as(error, ERROR_DAMAGED, "the %s at offset %s is damaged", what->name,
                     number_grouped(address).text);
}

static int64_t page_size(const Hdf5Input *input, int64_t page) {
    return MIN(PAGE_BYTES, input->units.bytes->size - page * PAGE_BYTES);
}

/* The wave in which a page was asked for, which is this one if it was not before. */
static int ask_for_page(Hdf5Input *input, int64_t page) {
    uint64_t hash = hash_int(hash_seed(), (uint64_t)page);
    HashSearch search = hash_search(hash);
    for (int i; (i = hash_index_next(&input->asked_by_page, &search)) != NONE;)
        if (input->asked.items[i].page == page)
            return input->asked.items[i].wave;
    hash_index_add(&input->asked_by_page, hash, input->asked.count);
    vec_push(&input->asked, (struct Hdf5Asked){page, input->wave});
    bytes_expect(input->units.bytes, page * PAGE_BYTES, page_size(input, page));
    return input->wave;
}

/* True if all of it was asked for in an earlier wave. */
static bool ask_for_range(Hdf5Input *input, int64_t address, int64_t size) {
    bool was_asked = true;
    for (int64_t page = address / PAGE_BYTES; page * PAGE_BYTES < address + size; page++)
        if (ask_for_page(input, page) == input->wave)
            was_asked = false;
    return was_asked;
}

void h5_expect(Hdf5Input *input, int64_t address, int64_t size) {
    Bytes *bytes = input->units.bytes;
    if (bytes->is_remote && !input->may_not_read && bytes_holds(bytes, address, 0))
        ask_for_range(input, address, MIN(MIN(size, LONGEST_PAGED_READ), bytes->size - address));
}

static const Page *read_page(Hdf5Input *input, int64_t number, Error *error) {
    if (!input->pages)
        input->pages = arena_array(&input->arena, Page *, PAGE_SLOTS);
    Page **slot = &input->pages[number % PAGE_SLOTS];
    if (*slot && (*slot)->number == number)
        return *slot;
    if (!*slot)
        *slot = arena_new(&input->arena, Page);
    Page *page = *slot;
    page->number = NONE;
    if (!bytes_read(input->units.bytes, number * PAGE_BYTES, page->data,
                    (size_t)page_size(input, number), error))
        return NULL;
    page->number = number;
    return page;
}

static bool copy_bytes(Hdf5Input *input, int64_t address, uint8_t *out, int64_t size,
                       Error *error) {
    if (size > LONGEST_PAGED_READ)
        return bytes_read(input->units.bytes, address, out, (size_t)size, error);
    for (int64_t done = 0; done < size;) {
        const Page *page = read_page(input, (address + done) / PAGE_BYTES, error);
        if (!page)
            return false;
        int64_t inside = (address + done) % PAGE_BYTES;
        int64_t length = MIN(size - done, PAGE_BYTES - inside);
        memcpy(out + done, page->data + inside, (size_t)length);
        done += length;
    }
    return true;
}

static int64_t frame_size(const Structure *what) {
    return (what->signature ? SIGNATURE_BYTES : 0) + (what->has_checksum ? CHECKSUM_BYTES : 0);
}

static bool open_block(const Structure *what, Hdf5Block block, Fields *fields, Error *error) {
    *fields = (Fields){block.data, .left = block.size - frame_size(what)};
    if (!what->signature)
        return true;
    fields->at += SIGNATURE_BYTES;
    return memcmp(block.data, what->signature, SIGNATURE_BYTES) == 0 ||
           fail_structure(error, what, block.address);
}

static bool has_right_checksum(const Structure *what, uint8_t *data, int64_t size) {
    if (what->has_checksum) {
        int64_t covered = size - CHECKSUM_BYTES;
        return hdf5_checksum(data, covered) == load_le(data + covered, CHECKSUM_BYTES);
    }
    if (!what->checksum_at)
        return true;
    if (what->checksum_at + CHECKSUM_BYTES > size)
        return false;
    uint64_t stated = load_le(data + what->checksum_at, CHECKSUM_BYTES);
    memset(data + what->checksum_at, 0, CHECKSUM_BYTES);
    return hdf5_checksum(data, size) == stated;
}

static bool check_place(const Hdf5Input *input, const Structure *what, int64_t address,
                        int64_t size, Error *error) {
    if (address == NONE || size < frame_size(what))
        return fail_structure(error, what, address);
    if (!bytes_holds(input->units.bytes, address, size))
        return fail_damaged(error, "cut short before the end of the %s at offset %s", what->name,
                            number_grouped(address).text);
    if (size > LIMIT_HEADER_BYTES)
        return fail(error, "the %s at offset %s is over the limit of %s bytes", what->name,
                    number_grouped(address).text, number_grouped(LIMIT_HEADER_BYTES).text);
    return true;
}

static bool read_block(Hdf5Input *input, const Structure *what, Hdf5Block *block, Fields *fields,
                       Error *error) {
    if (!h5_spend(input, block->size, error))
        return false;
    if (input->may_not_read)
        return fail(error, "not read yet");
    if (input->wave && !ask_for_range(input, block->address, block->size)) {
        input->has_missed = true;
        return fail(error, "not fetched yet");
    }
    uint8_t *data = arena_alloc(&input->arena, (size_t)block->size + 1, 1);
    block->data = data;
    input->bytes_read += block->size;
    if (!copy_bytes(input, block->address, data, block->size, error) ||
        !open_block(what, *block, fields, error))
        return false;
    if (input->bad_checksum == NONE && !has_right_checksum(what, data, block->size))
        input->bad_checksum = block->address;
    return true;
}

bool h5_read(Hdf5Input *input, const Structure *what, int64_t address, int64_t size, Fields *fields,
             Error *error) {
    return h5_spend(input, VISIT_COST, error) && check_place(input, what, address, size, error) &&
           read_block(input, what, &(Hdf5Block){address, .size = size}, fields, error);
}

bool h5_keep(Hdf5Input *input, const Structure *what, int64_t address, int64_t size, Fields *fields,
             Error *error) {
    if (!h5_spend(input, VISIT_COST, error) || !check_place(input, what, address, size, error))
        return false;
    uint64_t hash = hash_int(hash_int(hash_seed(), (uint64_t)address), (uint64_t)size);
    HashSearch search = hash_search(hash);
    for (int i; (i = hash_index_next(&input->kept_by_address, &search)) != NONE;)
        if (input->kept.items[i].address == address && input->kept.items[i].size == size)
            return open_block(what, input->kept.items[i], fields, error);
    Hdf5Block block = {address, .size = size};
    if (!read_block(input, what, &block, fields, error))
        return false;
    hash_index_add(&input->kept_by_address, hash, input->kept.count);
    vec_push(&input->kept, block);
    return true;
}
