/* The two indexes of chunks that are arrays: one of a fixed length, and one that grows. */
#include "formats/hdf5/chunks.h"

static const Structure fixed_header = {"index of chunks", "FAHD", .has_checksum = true};
static const Structure fixed_block = {"index of chunks", "FADB", .has_checksum = true};
static const Structure extensible_header = {"index of chunks", "EAHD", .has_checksum = true};
static const Structure index_block = {"index of chunks", "EAIB", .has_checksum = true};
static const Structure super_block = {"index of chunks", "EASB", .has_checksum = true};
static const Structure data_block = {"index of chunks", "EADB", .has_checksum = true};
static const Structure page = {"index of chunks", NULL, .has_checksum = true};

enum { MOST_BITS = 48 }; /* of a position; HDF5 uses 32 */

/* What a block has besides its contents: a signature, two bytes, its header's address, and at its
 * end a checksum. */
static int64_t frame_size(const Hdf5Input *input) {
    return SIGNATURE_BYTES + 2 + input->units.address_size + CHECKSUM_BYTES;
}

static bool read_contents(Hdf5Input *input, const Structure *what, int64_t address, int64_t size,
                          Fields *contents, Error *error) {
    if (!h5_keep(input, what, address, frame_size(input) + size, contents, error))
        return false;
    skip_fields(contents, 2 + input->units.address_size);
    return true;
}

static Fields item_at(Fields items, int64_t index, int size) {
    skip_fields(&items, index * size);
    return take_fields(&items, size);
}

static bool has_bit(Fields bits, int64_t index) {
    skip_fields(&bits, index / 8);
    return take_byte(&bits) & 0x80 >> index % 8;
}

/* A long block's entries lie in pages after it, each with a checksum. */
typedef struct {
    int64_t address, count, per_page;
    int entry_size;
} Pages;

static bool get_from_page(Hdf5Input *input, Pages pages, int64_t position, Fields *entry,
                          Error *error) {
    int64_t number = position / pages.per_page;
    int64_t address = pages.address + number * (pages.per_page * pages.entry_size + CHECKSUM_BYTES);
    int64_t count = MIN(pages.per_page, pages.count - number * pages.per_page);
    Fields entries;
    if (!h5_keep(input, &page, address, count * pages.entry_size + CHECKSUM_BYTES, &entries, error))
        return false;
    *entry = item_at(entries, position % pages.per_page, pages.entry_size);
    return true;
}

bool fixed_array_get(Hdf5Input *input, int64_t address, int64_t position, Fields *entry,
                     Error *error) {
    const Hdf5Units *units = &input->units;
    Fields fields;
    *entry = (Fields){0};
    if (!h5_keep(input, &fixed_header, address, 12 + units->length_size + units->address_size,
                 &fields, error))
        return false;
    skip_fields(&fields, 2); /* its version, and what it is for */
    int entry_size = take_byte(&fields);
    int page_bits = take_byte(&fields);
    int64_t count = take_length(&fields, units);
    int64_t block = take_address(&fields, units);
    if (!entry_size || page_bits > MOST_BITS || position >= count || log2_of(count) > MOST_BITS)
        return fail_structure(error, &fixed_header, address);
    if (block == NONE)
        return true;
    int64_t per_page = INT64_C(1) << page_bits;
    bool is_paged = count > per_page;
    int64_t size = is_paged ? ceil_div(ceil_div(count, per_page), 8) : count * entry_size;
    if (!read_contents(input, &fixed_block, block, size, &fields, error))
        return false;
    if (!is_paged)
        *entry = item_at(fields, position, entry_size);
    if (!is_paged || !has_bit(fields, position / per_page))
        return true;
    Pages pages = {block + frame_size(input) + size, count, per_page, entry_size};
    return get_from_page(input, pages, position, entry, error);
}

/* The first entries are in the index block. The rest are in tiers of data blocks, each tier twice
 * the one before. The index block points at the blocks of the first tiers, and at a super block
 * for each of the others. */
typedef struct {
    int64_t address; /* of the index block */
    int entry_size, offset_size;
    int first_entries, smallest_block, direct_blocks;
    int tiers, direct_tiers;
    int64_t per_page;
} Extensible;

/* Where an entry is, past the first ones. */
typedef struct {
    int tier;
    int64_t blocks, per_block; /* of that tier */
    int64_t block, inside;
} Slot;

static bool open_extensible(Hdf5Input *input, int64_t address, Extensible *array, Error *error) {
    const Hdf5Units *units = &input->units;
    int figures_size = 6 * units->length_size;
    Fields fields;
    if (!h5_keep(input, &extensible_header, address, 16 + figures_size + units->address_size,
                 &fields, error))
        return false;
    skip_fields(&fields, 2); /* its version, and what it is for */
    array->entry_size = take_byte(&fields);
    int bits = take_byte(&fields);
    array->first_entries = take_byte(&fields);
    array->smallest_block = take_byte(&fields);
    int fewest_pointers = take_byte(&fields);
    int page_bits = take_byte(&fields);
    skip_fields(&fields, figures_size);
    array->address = take_address(&fields, units);
    array->offset_size = (bits + 7) / 8;
    array->tiers = 1 + bits - log2_of(array->smallest_block);
    array->direct_tiers = 2 * log2_of(fewest_pointers);
    array->direct_blocks = 2 * (fewest_pointers - 1);
    array->per_page = INT64_C(1) << MIN(page_bits, MOST_BITS);
    if (!array->entry_size || bits > MOST_BITS || !is_power_of_2(array->smallest_block) ||
        !is_power_of_2(fewest_pointers) || array->tiers < array->direct_tiers)
        return fail_structure(error, &extensible_header, address);
    return true;
}

static int64_t blocks_of_tier(int tier) {
    return INT64_C(1) << tier / 2;
}

static Slot find_slot(const Extensible *array, int64_t position) {
    int tier = log2_of(position / array->smallest_block + 1);
    int64_t in_tier = position - ((INT64_C(1) << tier) - 1) * array->smallest_block;
    int64_t per_block = (int64_t)array->smallest_block << (tier + 1) / 2;
    return (Slot){tier, blocks_of_tier(tier), per_block, in_tier / per_block, in_tier % per_block};
}

static int64_t address_at(const Hdf5Input *input, Fields addresses, int64_t index) {
    Fields item = item_at(addresses, index, input->units.address_size);
    return take_address(&item, &input->units);
}

/* The slot's data block, or NONE if that, or the slot's page in it, was never written. */
static bool ask_super_block(Hdf5Input *input, const Extensible *array, Slot slot, int64_t *address,
                            Error *error) {
    int64_t pages = slot.per_block > array->per_page ? slot.per_block / array->per_page : 0;
    int64_t bits_size = slot.blocks * ceil_div(pages, 8);
    int64_t size = array->offset_size + bits_size + slot.blocks * input->units.address_size;
    Fields fields;
    if (!read_contents(input, &super_block, *address, size, &fields, error))
        return false;
    skip_fields(&fields, array->offset_size);
    Fields bits = take_fields(&fields, bits_size);
    bool is_written = !pages || has_bit(bits, slot.block * pages + slot.inside / array->per_page);
    *address = is_written ? address_at(input, fields, slot.block) : NONE;
    return true;
}

static bool find_block(Hdf5Input *input, const Extensible *array, Fields pointers, Slot slot,
                       int64_t *address, Error *error) {
    if (slot.tier >= array->tiers)
        return fail_structure(error, &index_block, array->address);
    if (slot.tier >= array->direct_tiers) {
        *address =
            address_at(input, pointers, array->direct_blocks + slot.tier - array->direct_tiers);
        return *address == NONE || ask_super_block(input, array, slot, address, error);
    }
    int64_t before = 0;
    for (int tier = 0; tier < slot.tier; tier++)
        before += blocks_of_tier(tier);
    *address = address_at(input, pointers, before + slot.block);
    return true;
}

static bool get_from_block(Hdf5Input *input, const Extensible *array, int64_t address, Slot slot,
                           Fields *entry, Error *error) {
    if (slot.per_block > array->per_page) {
        Pages pages = {address + frame_size(input) + array->offset_size, slot.per_block,
                       array->per_page, array->entry_size};
        return get_from_page(input, pages, slot.inside, entry, error);
    }
    int64_t size = array->offset_size + slot.per_block * array->entry_size;
    Fields fields;
    if (!read_contents(input, &data_block, address, size, &fields, error))
        return false;
    skip_fields(&fields, array->offset_size);
    *entry = item_at(fields, slot.inside, array->entry_size);
    return true;
}

bool extensible_array_get(Hdf5Input *input, int64_t address, int64_t position, Fields *entry,
                          Error *error) {
    Extensible array;
    *entry = (Fields){0};
    if (!open_extensible(input, address, &array, error))
        return false;
    if (array.address == NONE)
        return true;
    int64_t entries_size = (int64_t)array.first_entries * array.entry_size;
    int64_t pointers = array.direct_blocks + array.tiers - array.direct_tiers;
    Fields fields;
    if (!read_contents(input, &index_block, array.address,
                       entries_size + pointers * input->units.address_size, &fields, error))
        return false;
    Fields entries = take_fields(&fields, entries_size);
    if (position < array.first_entries) {
        *entry = item_at(entries, position, array.entry_size);
        return true;
    }
    Slot slot = find_slot(&array, position - array.first_entries);
    int64_t block;
    return find_block(input, &array, fields, slot, &block, error) &&
           (block == NONE || get_from_block(input, &array, block, slot, entry, error));
}
