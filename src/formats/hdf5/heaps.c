#include "formats/hdf5/heaps.h"

#include "formats/hdf5/btree.h"

static const Structure fractal_header = {"fractal heap", "FRHP", .has_checksum = true};
static const Structure indirect_block = {"heap block", "FHIB", .has_checksum = true};
static const Structure huge_object = {.name = "heap object"};
static const Structure collection = {"global heap", .signature = "GCOL"};

enum { ID_MANAGED, ID_HUGE, ID_TINY };
enum { HUGE_RECORDS = 1, CHECKS_BLOCKS = 2 };

bool fractal_heap_open(Hdf5Input *input, int64_t address, FractalHeap *heap, Error *error) {
    const Hdf5Units *units = &input->units;
    int64_t size = 26 + 12 * units->length_size + 3 * units->address_size;
    Fields fields;
    if (!h5_read(input, &fractal_header, address, size, &fields, error))
        return false;
    *heap = (FractalHeap){.address = address};
    int version = take_byte(&fields);
    heap->id_size = take_short(&fields);
    if (take_short(&fields))
        return fail(error, "its links are compressed, which is not read; copy it with h5repack");
    int flags = take_byte(&fields);
    int64_t largest_object = take_size(&fields, 4);
    skip_fields(&fields, units->length_size); /* the next huge object's ID */
    heap->huge_tree = take_address(&fields, units);
    skip_fields(&fields, 9 * units->length_size + units->address_size); /* what is used and free */
    heap->width = take_short(&fields);
    heap->first_size = take_length(&fields, units);
    int64_t largest_block = take_length(&fields, units);
    int offset_bits = take_short(&fields);
    skip_fields(&fields, 2); /* the root's first number of rows */
    heap->root = take_address(&fields, units);
    heap->root_rows = take_short(&fields);
    if (version || !is_power_of_2(heap->width) || !is_power_of_2(heap->first_size) ||
        !is_power_of_2(largest_block) || largest_block < heap->first_size ||
        largest_block > INT32_MAX || offset_bits > 64)
        return fail_structure(error, &fractal_header, address);
    heap->direct_rows = log2_of(largest_block / heap->first_size) + 2;
    heap->offset_size = (offset_bits + 7) / 8;
    if (flags & CHECKS_BLOCKS)
        heap->checksum_at = SIGNATURE_BYTES + 1 + units->address_size + heap->offset_size;
    heap->length_size = MIN((log2_of(largest_block) + 7) / 8, width_for(largest_object));
    return true;
}

/* A block of the heap, and an offset from its start. */
typedef struct {
    int64_t address, size, offset;
    int rows; /* 0 for one that holds objects */
} Place;

/* Goes down to the child that holds the offset. Blocks double in size from the third row on. */
static bool descend(Hdf5Input *input, const FractalHeap *heap, Place *place, Error *error) {
    int address_size = input->units.address_size;
    int64_t first_row = heap->width * heap->first_size;
    int row = place->offset < first_row ? 0 : log2_of(place->offset / first_row) + 1;
    int64_t size = heap->first_size << MAX(0, row - 1);
    int64_t inside = row ? place->offset - heap->width * size : place->offset;
    int rows = row < heap->direct_rows ? 0 : row - log2_of(heap->width);
    if (row >= place->rows || (row >= heap->direct_rows && rows <= 0))
        return fail_structure(error, &fractal_header, heap->address);
    int64_t head = 1 + address_size + heap->offset_size;
    int64_t children = place->rows * heap->width * address_size;
    Fields fields;
    if (!h5_keep(input, &indirect_block, place->address,
                 SIGNATURE_BYTES + head + children + CHECKSUM_BYTES, &fields, error))
        return false;
    skip_fields(&fields, head + (row * heap->width + inside / size) * address_size);
    *place = (Place){take_address(&fields, &input->units), size, inside % size, rows};
    return true;
}

static bool get_managed(Hdf5Input *input, const FractalHeap *heap, Fields id, Fields *object,
                        Error *error) {
    Place place = {heap->root, heap->first_size, take_size(&id, heap->offset_size),
                   heap->root_rows};
    int64_t length = take_size(&id, heap->length_size);
    while (place.rows)
        if (!descend(input, heap, &place, error))
            return false;
    Structure direct_block = {"heap block", "FHDB", .checksum_at = heap->checksum_at};
    Fields fields;
    if (!h5_keep(input, &direct_block, place.address, place.size, &fields, error))
        return false;
    skip_fields(&fields, place.offset - SIGNATURE_BYTES);
    *object = take_fields(&fields, length);
    if (id.is_short || object->is_short)
        return fail_structure(error, &direct_block, place.address);
    return h5_spend(input, length, error);
}

typedef struct {
    const Hdf5Units *units;
    int64_t number;
} HugeId;

static int order_huge(const void *sought, Fields record) {
    const HugeId *id = sought;
    skip_fields(&record, id->units->address_size + id->units->length_size);
    int64_t number = take_length(&record, id->units);
    return COMPARE(number, id->number);
}

/* Its address and length are in its ID if they fit, and otherwise in a tree. */
static bool get_huge(Hdf5Input *input, const FractalHeap *heap, Fields id, Fields *object,
                     Error *error) {
    const Hdf5Units *units = &input->units;
    Fields record = id;
    if (heap->id_size - 1 < units->address_size + units->length_size) {
        HugeId sought = {units, take_size(&id, MIN(heap->id_size - 1, 8))};
        Tree tree;
        if (!h5_tree_open(input, heap->huge_tree, &tree, error) ||
            !h5_tree_find(input, &tree, order_huge, &sought, &record, error))
            return false;
        if (tree.type != HUGE_RECORDS)
            return fail_structure(error, &fractal_header, heap->address);
    }
    int64_t address = take_address(&record, units);
    return h5_read(input, &huge_object, address, take_length(&record, units), object, error);
}

bool fractal_heap_get(Hdf5Input *input, const FractalHeap *heap, Fields id, Fields *object,
                      Error *error) {
    int first = take_byte(&id);
    switch (first >> 4) {
    case ID_MANAGED:
        return get_managed(input, heap, id, object, error);
    case ID_HUGE:
        return get_huge(input, heap, id, object, error);
    case ID_TINY:
        *object = take_fields(&id, (first & 15) + 1);
        return h5_spend(input, object->left + 1, error);
    default:
        return fail_structure(error, &fractal_header, heap->address);
    }
}

static uint64_t hash_id(int64_t address, int64_t index) {
    return hash_int(hash_int(hash_seed(), (uint64_t)address), (uint64_t)index);
}

static const Fields *find_global(const GlobalHeap *heap, int64_t address, int64_t index) {
    HashSearch search = hash_search(hash_id(address, index));
    for (int i; (i = hash_index_next(&heap->by_id, &search)) != NONE;)
        if (heap->objects.items[i].collection == address && heap->objects.items[i].index == index)
            return &heap->objects.items[i].data;
    return NULL;
}

static bool read_collection(Hdf5Input *input, GlobalHeap *heap, int64_t address, Error *error) {
    enum { HEAD_SIZE = 16 }; /* of the collection, and of each object */
    Fields fields;
    if (!h5_read(input, &collection, address, HEAD_SIZE, &fields, error))
        return false;
    skip_fields(&fields, 4); /* the version */
    int64_t size = take_length(&fields, &input->units);
    if (!h5_read(input, &collection, address, size, &fields, error))
        return false;
    skip_fields(&fields, HEAD_SIZE - SIGNATURE_BYTES);
    while (fields.left >= HEAD_SIZE) {
        Fields head = take_fields(&fields, HEAD_SIZE);
        int index = take_short(&head);
        skip_fields(&head, 6); /* how often it is used */
        int64_t length = take_length(&head, &input->units);
        Fields data = take_fields(&fields, length);
        if (!index || data.is_short)
            break;
        skip_fields(&fields, padded_to_8(length) - length);
        if (find_global(heap, address, index))
            continue;
        hash_index_add(&heap->by_id, hash_id(address, index), heap->objects.count);
        vec_push(&heap->objects, (struct GlobalObject){address, index, data});
    }
    return true;
}

bool global_heap_take(Hdf5Input *input, GlobalHeap *heap, Fields *element, Fields *string,
                      Error *error) {
    int64_t length = take_size(element, 4);
    int64_t address = take_address(element, &input->units);
    int64_t index = take_size(element, 4);
    *string = (Fields){0};
    if (!length)
        return true;
    if (!find_global(heap, address, index) && !read_collection(input, heap, address, error))
        return false;
    const Fields *found = find_global(heap, address, index);
    if (!found || found->left < length)
        return fail_structure(error, &collection, address);
    *string = (Fields){found->at, .left = length};
    return h5_spend(input, length, error);
}

void global_heap_free(GlobalHeap *heap) {
    vec_free(&heap->objects);
    hash_index_free(&heap->by_id);
}
