/* An object's header: a list of messages, in one or more blocks. */
#include "formats/hdf5/file.h"

static const Structure plain_block = {.name = "object header"};
static const Structure first_block = {"object header", "OHDR", .has_checksum = true};
static const Structure later_block = {"object header", "OCHK", .has_checksum = true};

enum { KEEPS_ORDER = 4, HAS_THRESHOLDS = 16, HAS_TIMES = 32 }; /* flags of a header */
enum { IS_SHARED = 2 };                                        /* of a message */

typedef struct {
    int version, flags;
    VEC(Message) messages;
} Header;

Hdf5Kind hdf5_kind(const Hdf5Object *object) {
    return object->kind;
}

Hdf5Object *h5_object_at(Hdf5 *file, int64_t address) {
    uint64_t hash = hash_int(hash_seed(), (uint64_t)address);
    HashSearch search = hash_search(hash);
    for (int i; (i = hash_index_next(&file->objects_by_address, &search)) != NONE;)
        if (file->objects.items[i]->address == address)
            return file->objects.items[i];
    Hdf5Object *object = arena_new(&file->input.arena, Hdf5Object);
    *object = (Hdf5Object){address, file->objects.count, HDF5_OTHER, .tensor = NONE};
    hash_index_add(&file->objects_by_address, hash, object->index);
    vec_push(&file->objects, object);
    return object;
}

static bool add_messages(Header *header, Fields fields, int64_t address, Error *error) {
    bool is_old = header->version == 1;
    int order_size = header->flags & KEEPS_ORDER ? 2 : 0;
    int head_size = is_old ? 8 : 4 + order_size;
    while (fields.left >= head_size) {
        Fields head = take_fields(&fields, head_size);
        Message message = {.type = is_old ? take_short(&head) : take_byte(&head)};
        message.body = take_fields(&fields, take_short(&head));
        message.is_shared = take_byte(&head) & IS_SHARED;
        message.created = (int)take_number(&head, order_size);
        if (fields.is_short)
            return fail_structure(error, &plain_block, address);
        if (message.type)
            vec_push(&header->messages, message);
    }
    return true;
}

static bool read_old_start(Hdf5Input *input, int64_t address, Fields *messages, Error *error) {
    enum { HEAD_SIZE = 16, SIZE_AT = 8 };
    Fields head;
    if (!h5_read(input, &plain_block, address, HEAD_SIZE, &head, error))
        return false;
    skip_fields(&head, SIZE_AT);
    return h5_read(input, &plain_block, address + HEAD_SIZE, take_size(&head, 4), messages, error);
}

static bool read_new_start(Hdf5Input *input, int64_t address, int flags, Fields *messages,
                           Error *error) {
    int width = 1 << (flags & 3);
    int size_at = SIGNATURE_BYTES + 2;
    size_at += flags & HAS_TIMES ? 16 : 0;
    size_at += flags & HAS_THRESHOLDS ? 4 : 0;
    Fields stated;
    if (!h5_read(input, &plain_block, address + size_at, width, &stated, error))
        return false;
    int64_t size = size_at + width + take_size(&stated, width) + CHECKSUM_BYTES;
    if (!h5_read(input, &first_block, address, size, messages, error))
        return false;
    skip_fields(messages, size_at + width - SIGNATURE_BYTES);
    return true;
}

static bool read_start(Hdf5Input *input, int64_t address, Header *header, Fields *messages,
                       Error *error) {
    Fields start;
    if (!h5_read(input, &plain_block, address, SIGNATURE_BYTES + 2, &start, error))
        return false;
    if (memcmp(start.at, first_block.signature, SIGNATURE_BYTES) == 0) {
        skip_fields(&start, SIGNATURE_BYTES);
        header->version = take_byte(&start);
        header->flags = take_byte(&start);
        if (header->version == 2)
            return read_new_start(input, address, header->flags, messages, error);
    } else if (take_byte(&start) == 1) {
        header->version = 1;
        return read_old_start(input, address, messages, error);
    }
    return fail_structure(error, &plain_block, address);
}

static bool read_header(Hdf5Input *input, int64_t address, Header *header, Error *error) {
    Fields block;
    if (!read_start(input, address, header, &block, error) ||
        !add_messages(header, block, address, error))
        return false;
    const Structure *what = header->version == 1 ? &plain_block : &later_block;
    for (int i = 0; i < header->messages.count; i++) {
        Message message = header->messages.items[i];
        if (message.type != MESSAGE_CONTINUATION)
            continue;
        int64_t next = take_address(&message.body, &input->units);
        int64_t size = take_length(&message.body, &input->units);
        if (header->messages.count > LIMIT_HDF5_MESSAGES)
            return fail(error, "an object's header is over the limit of %d messages",
                        LIMIT_HDF5_MESSAGES);
        if (!h5_read(input, what, next, size, &block, error) ||
            !add_messages(header, block, next, error))
            return false;
    }
    return true;
}

bool h5_object_read(Hdf5 *file, Hdf5Object *object, Error *error) {
    if (object->messages)
        return true;
    Header header = {0};
    bool ok = read_header(&file->input, object->address, &header, error) &&
              (header.messages.count || fail_structure(error, &plain_block, object->address));
    if (ok) {
        object->messages = arena_copy_vec(&file->input.arena, &header.messages);
        object->message_count = header.messages.count;
    }
    vec_free(&header.messages);
    if (h5_object_message(object, MESSAGE_LAYOUT) || h5_object_message(object, MESSAGE_DATASPACE))
        object->kind = HDF5_DATASET;
    else if (h5_object_message(object, MESSAGE_SYMBOL_TABLE) ||
             h5_object_message(object, MESSAGE_LINK_INFO))
        object->kind = HDF5_GROUP;
    return ok;
}

const Message *h5_object_message(const Hdf5Object *object, MessageType type) {
    for (int i = 0; i < object->message_count; i++)
        if (object->messages[i].type == (int)type)
            return &object->messages[i];
    return NULL;
}

bool h5_message_body(Hdf5 *file, const Message *message, Fields *body, Error *error) {
    enum { IN_TABLE = 1 };
    *body = message->body;
    if (!message->is_shared)
        return true;
    int version = take_byte(body);
    if (take_byte(body) == IN_TABLE && version >= 3)
        return fail(error, "it is described in a table of shared messages, which is not read; "
                           "copy the file with h5repack");
    if (version == 1)
        skip_fields(body, 6 + file->input.units.length_size);
    Hdf5Object *owner = h5_object_at(file, take_address(body, &file->input.units));
    if (!h5_object_read(file, owner, error) || !h5_spend(&file->input, owner->message_count, error))
        return false;
    const Message *found = h5_object_message(owner, (MessageType)message->type);
    if (!found || found->is_shared)
        return fail_structure(error, &plain_block, owner->address);
    *body = found->body;
    return true;
}

bool h5_dense_walk(Hdf5 *file, const Hdf5Object *object, MessageType info, FractalHeap *heap,
                   Visitor *visit, void *context, Error *error) {
    enum { HAS_LAST_CREATED = 1 };
    Hdf5Input *input = &file->input;
    const Message *message = h5_object_message(object, info);
    if (!message)
        return true;
    Fields fields = message->body;
    skip_fields(&fields, 1); /* the version */
    if (take_byte(&fields) & HAS_LAST_CREATED)
        skip_fields(&fields, info == MESSAGE_LINK_INFO ? 8 : 2);
    int64_t heap_address = take_address(&fields, &input->units);
    if (heap_address == NONE)
        return true;
    Tree tree;
    return fractal_heap_open(input, heap_address, heap, error) &&
           h5_tree_open(input, take_address(&fields, &input->units), &tree, error) &&
           h5_tree_walk(input, &tree, visit, context, error);
}
