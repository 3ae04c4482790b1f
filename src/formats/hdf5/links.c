/* The links of a group, in each of the three ways that they are kept, and where they lead. */
#include "formats/hdf5/btree.h"
#include "formats/hdf5/file.h"

static const Structure group_header = {.name = "group"};
static const Structure local_heap = {"heap of names", .signature = "HEAP"};
static const Structure heap_data = {.name = "heap of names"};
static const Structure symbol_node = {"symbol table", .signature = "SNOD"};

enum { LINK_HARD = 0, LINK_SOFT = 1 };

typedef struct {
    Hdf5 *file;
    const Hdf5Object *group;
    Fields names;     /* of a symbol table */
    FractalHeap heap; /* of dense storage */
    VEC(Hdf5Link) links;
} Listing;

static bool add_link(Listing *listing, Hdf5Link link, Error *error) {
    if (!*link.name)
        return fail_structure(error, &group_header, listing->group->address);
    vec_push(&listing->links, link);
    size_t size = sizeof link + strlen(link.name) + (link.target ? strlen(link.target) : 0);
    return h5_spend(&listing->file->input, (int64_t)size, error);
}

/* A byte of flags, then the file's name and a path in it. */
static const char *external_target(Fields fields, Arena *arena) {
    skip_fields(&fields, 1);
    const char *name = fields_string(fields, arena);
    skip_fields(&fields, (int64_t)strlen(name) + 1);
    return arena_printf(arena, "%s in %s", fields_string(fields, arena), name);
}

static bool add_link_message(Listing *listing, Fields fields, Error *error) {
    enum { HAS_ORDER = 4, HAS_TYPE = 8, HAS_CHARSET = 16 };
    Hdf5Input *input = &listing->file->input;
    int version = take_byte(&fields);
    int flags = take_byte(&fields);
    int type = flags & HAS_TYPE ? take_byte(&fields) : LINK_HARD;
    Hdf5Link link = {.address = NONE, .created = flags & HAS_ORDER ? take_size(&fields, 8) : 0};
    skip_fields(&fields, flags & HAS_CHARSET ? 1 : 0);
    int64_t length = take_size(&fields, 1 << (flags & 3));
    link.name = fields_string(take_fields(&fields, length), &input->arena);
    if (type == LINK_HARD) {
        link.address = take_address(&fields, &input->units);
    } else {
        Fields target = take_fields(&fields, take_short(&fields));
        link.is_external = type != LINK_SOFT;
        link.target = link.is_external ? external_target(target, &input->arena)
                                       : fields_string(target, &input->arena);
    }
    if (version != 1 || fields.is_short)
        return fail_structure(error, &group_header, listing->group->address);
    return add_link(listing, link, error);
}

static bool add_dense_link(void *context, Fields record, Error *error) {
    Listing *listing = context;
    Fields message;
    skip_fields(&record, 4); /* the name's hash */
    return fractal_heap_get(&listing->file->input, &listing->heap, record, &message, error) &&
           add_link_message(listing, message, error);
}

static const char *name_at(Listing *listing, int64_t offset) {
    Fields names = listing->names;
    skip_fields(&names, offset);
    return fields_string(names, &listing->file->input.arena);
}

static bool add_symbols(void *context, int64_t address, Error *error) {
    enum { HEAD_SIZE = 8, CACHES_SOFT_LINK = 2, CACHE_SIZE = 24 };
    Listing *listing = context;
    Hdf5Input *input = &listing->file->input;
    const Hdf5Units *units = &input->units;
    Fields fields;
    if (!h5_read(input, &symbol_node, address, HEAD_SIZE, &fields, error))
        return false;
    skip_fields(&fields, 2); /* the version */
    int64_t count = take_short(&fields);
    int64_t size = HEAD_SIZE + count * (units->length_size + units->address_size + CACHE_SIZE);
    if (!h5_read(input, &symbol_node, address, size, &fields, error))
        return false;
    skip_fields(&fields, HEAD_SIZE - SIGNATURE_BYTES);
    for (int i = 0; i < count; i++) {
        Hdf5Link link = {.name = name_at(listing, take_length(&fields, units))};
        link.address = take_address(&fields, units);
        Fields cache = take_fields(&fields, CACHE_SIZE);
        if (take_number(&cache, 4) == CACHES_SOFT_LINK) {
            skip_fields(&cache, 4);
            link.target = name_at(listing, take_size(&cache, 4));
        }
        if (!add_link(listing, link, error))
            return false;
    }
    return true;
}

static bool list_symbol_table(Listing *listing, Fields table, Error *error) {
    Hdf5Input *input = &listing->file->input;
    const Hdf5Units *units = &input->units;
    OldTree tree = {take_address(&table, units), OLD_TREE_GROUP, units->length_size};
    int64_t head_size = 8 + 2 * units->length_size + units->address_size;
    Fields heap;
    if (!h5_read(input, &local_heap, take_address(&table, units), head_size, &heap, error))
        return false;
    skip_fields(&heap, 4); /* the version */
    int64_t size = take_length(&heap, units);
    skip_fields(&heap, units->length_size); /* the free list */
    if (!h5_keep(input, &heap_data, take_address(&heap, units), size, &listing->names, error) &&
        !h5_is_scouting(input))
        return false;
    return old_tree_walk(input, &tree, add_symbols, listing, error);
}

static bool list_links(Listing *listing, Error *error) {
    const Hdf5Object *group = listing->group;
    const Message *table = h5_object_message(group, MESSAGE_SYMBOL_TABLE);
    if (table)
        return list_symbol_table(listing, table->body, error);
    for (int i = 0; i < group->message_count; i++)
        if (group->messages[i].type == MESSAGE_LINK &&
            !add_link_message(listing, group->messages[i].body, error))
            return false;
    return h5_dense_walk(listing->file, group, MESSAGE_LINK_INFO, &listing->heap, add_dense_link,
                         listing, error);
}

static int compare_links(const void *one, const void *other) {
    const Hdf5Link *a = one;
    const Hdf5Link *b = other;
    if (a->created != b->created)
        return COMPARE(a->created, b->created);
    return text_compare_naturally(a->name, b->name);
}

bool hdf5_list(Hdf5 *file, Hdf5Object *group, Hdf5Links *links, Error *error) {
    *links = group->links;
    if (group->is_listed || group->kind != HDF5_GROUP)
        return true;
    Listing listing = {file, .group = group};
    group->is_listed =
        h5_spend(&file->input, group->message_count, error) && list_links(&listing, error);
    if (group->is_listed && listing.links.count) {
        qsort(listing.links.items, listing.links.count, sizeof(Hdf5Link), compare_links);
        group->links.items = arena_copy_vec(&file->input.arena, &listing.links);
        group->links.count = listing.links.count;
    }
    vec_free(&listing.links);
    *links = group->links;
    return group->is_listed;
}

static const Hdf5Link *find_link(Hdf5 *file, Hdf5Object *group, const char *name, size_t length,
                                 Error *error) {
    Hdf5Links links;
    if (!h5_spend(&file->input, (int64_t)length, error) || !hdf5_list(file, group, &links, error))
        return NULL;
    for (int i = 0; i < links.count && !group->has_names; i++) {
        const char *known = links.items[i].name;
        *map_entry(&file->names, group->index, known, strlen(known)) = i;
    }
    group->has_names = true;
    int found = map_find(&file->names, group->index, name, length);
    if (found != NONE)
        return &links.items[found];
    error_set_as(error, ERROR_MISSING, "there is nothing named %.*s", (int)length, name);
    return NULL;
}

static Hdf5Object *find_path(Hdf5 *file, Hdf5Object *group, const char *path, int *soft_links,
                             Error *error);

static Hdf5Object *follow(Hdf5 *file, Hdf5Object *group, const Hdf5Link *link, int *soft_links,
                          Error *error) {
    if (!link->target) {
        Hdf5Object *object = h5_object_at(file, link->address);
        return h5_object_read(file, object, error) ? object : NULL;
    }
    if (link->is_external)
        error_set_as(error, ERROR_MISSING, "a link to %s, which is not followed", link->target);
    else if (++*soft_links > LIMIT_HDF5_SOFT_LINKS)
        error_set_as(error, ERROR_MISSING, "it leads through more than %d soft links",
                     LIMIT_HDF5_SOFT_LINKS);
    else
        return find_path(file, group, link->target, soft_links, error);
    return NULL;
}

static Hdf5Object *find_path(Hdf5 *file, Hdf5Object *group, const char *path, int *soft_links,
                             Error *error) {
    if (!h5_spend(&file->input, (int64_t)strlen(path), error))
        return NULL;
    Hdf5Object *object = *path == '/' ? file->root : group;
    for (size_t length; object && *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && *path == '.')
            continue;
        const Hdf5Link *link = find_link(file, object, path, length, error);
        object = link ? follow(file, object, link, soft_links, error) : NULL;
    }
    return object;
}

Hdf5Object *hdf5_follow(Hdf5 *file, Hdf5Object *group, const Hdf5Link *link, Error *error) {
    return follow(file, group, link, &(int){0}, error);
}

Hdf5Object *hdf5_find(Hdf5 *file, Hdf5Object *group, const char *path, Error *error) {
    return find_path(file, group, path, &(int){0}, error);
}
