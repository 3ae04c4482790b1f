/* An object's attributes, as metadata. */
#include "formats/hdf5/btree.h"
#include "formats/hdf5/file.h"
#include "formats/hdf5/types.h"
#include "formats/strings.h"

typedef struct {
    const char *name;
    int64_t created;
    Message datatype, dataspace;
    Fields data;
} Attribute;

typedef struct {
    Hdf5 *file;
    FractalHeap heap;
    VEC(Attribute) attributes;
} Listing;

/* One attribute's values on their way into metadata. */
typedef struct {
    Hdf5 *file;
    Arena *arena;
    Elements elements;
    Fields data;
} Values;

static bool list_message(Listing *listing, const Message *message, Error *error) {
    enum { SHARES_TYPE = 1, SHARES_SPACE = 2 };
    Fields fields;
    if (!h5_message_body(listing->file, message, &fields, error))
        return false;
    int version = take_byte(&fields);
    int flags = take_byte(&fields);
    int sizes[3];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = take_short(&fields);
    skip_fields(&fields, version == 3 ? 1 : 0); /* the name's encoding */
    Fields parts[COUNT_OF(sizes)];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        parts[i] = take_fields(&fields, version == 1 ? padded_to_8(sizes[i]) : sizes[i]);
    if (fields.is_short || version < 1 || version > 3)
        return fail_damaged(error, "an attribute is damaged");
    vec_push(&listing->attributes,
             (Attribute){fields_string(parts[0], &listing->file->input.arena),
                         message->created,
                         {parts[1], MESSAGE_DATATYPE, .is_shared = flags & SHARES_TYPE},
                         {parts[2], MESSAGE_DATASPACE, .is_shared = flags & SHARES_SPACE},
                         fields});
    return h5_spend(&listing->file->input, (int64_t)sizeof(Attribute) + sizes[0], error);
}

static bool list_dense(void *context, Fields record, Error *error) {
    enum { ID_SIZE = 8, IS_SHARED = 2 };
    Listing *listing = context;
    Fields id = take_fields(&record, ID_SIZE);
    if (take_byte(&record) & IS_SHARED)
        return fail(error, "its attributes are in a table of shared messages, which is not read");
    Message message = {.type = MESSAGE_ATTRIBUTE, .created = take_short(&record)};
    return fractal_heap_get(&listing->file->input, &listing->heap, id, &message.body, error) &&
           list_message(listing, &message, error);
}

static bool list_attributes(Listing *listing, const Hdf5Object *object, Error *error) {
    if (!h5_spend(&listing->file->input, object->message_count, error))
        return false;
    for (int i = 0; i < object->message_count; i++)
        if (object->messages[i].type == MESSAGE_ATTRIBUTE &&
            !list_message(listing, &object->messages[i], error))
            return false;
    return h5_dense_walk(listing->file, object, MESSAGE_ATTRIBUTE_INFO, &listing->heap, list_dense,
                         listing, error);
}

static void add_number(const Values *values, Meta *parent, const char *key, Fields element) {
    const DType *dtype = values->elements.type.dtype;
    uint8_t stored[REPR_LARGEST];
    double decoded[2];
    memcpy(stored, element.at, (size_t)dtype->block_bytes);
    if (values->elements.type.is_big_endian)
        dtype_swap(dtype, stored, 1);
    dtype->decode(stored, 1, decoded);
    Text text = {0};
    MetaKind kind = strings_add_value(&text, dtype->repr, decoded);
    meta_add(values->arena, parent, key, kind, text.data);
    text_free(&text);
}

static bool add_value(Values *values, Meta *parent, const char *key, Error *error) {
    const Datatype *type = &values->elements.type;
    Hdf5 *file = values->file;
    Fields element = take_fields(&values->data, type->size);
    if (type->form == FORM_NUMBER) {
        add_number(values, parent, key, element);
        return true;
    }
    Fields string = element;
    if (type->form == FORM_STRING &&
        !global_heap_take(&file->input, &file->strings, &element, &string, error))
        return false;
    while (type->is_padded_with_spaces && string.left && string.at[string.left - 1] == ' ')
        string.left--;
    meta_add(values->arena, parent, key, META_TEXT, NULL)->text =
        fields_string(string, values->arena);
    return true;
}

static bool add_axis(Values *values, int axis, Meta *parent, const char *key, Error *error) {
    enum { ITEM_COST = 8 };
    Hdf5Input *input = &values->file->input;
    if (!h5_spend(input, ITEM_COST, error))
        return false;
    if (axis == values->elements.rank)
        return add_value(values, parent, key, error);
    Meta *list = meta_add(values->arena, parent, key, META_LIST, NULL);
    for (int64_t i = 0; i < values->elements.shape[axis]; i++)
        if (!add_axis(values, axis + 1, list, NULL, error) && !h5_is_scouting(input))
            return false;
    return !input->has_missed;
}

/* Counts what it lets through. */
static bool is_listable(Hdf5 *file, const Datatype *type, int64_t count) {
    if (type->form == FORM_OTHER || type->form == FORM_OPAQUE)
        return false;
    if (count == 1 || type->form == FORM_STRING)
        return true;
    if (count > LIMIT_HDF5_LISTED_ITEMS - file->listed_items)
        return false;
    file->listed_items += count;
    return true;
}

static void add_description(const Values *values, const Array *form, Meta *parent,
                            const char *key) {
    const Datatype *type = &values->elements.type;
    Text text = {0};
    text_addf(&text, "(%s", type->dtype ? type->dtype->name : type->name);
    if (form->rank) {
        text_add(&text, " ");
        array_add_shape(&text, form);
    }
    text_add(&text, ", not read)");
    meta_add(values->arena, parent, key, META_TEXT, text.data);
    text_free(&text);
}

static bool add_attribute(Hdf5 *file, const Attribute *attribute, Arena *arena, Meta *parent,
                          Error *error) {
    Values values = {file, arena, .data = attribute->data};
    const Elements *elements = &values.elements;
    Fields datatype;
    Fields dataspace;
    Array form = {0};
    if (!h5_message_body(file, &attribute->datatype, &datatype, error) ||
        !h5_message_body(file, &attribute->dataspace, &dataspace, error) ||
        !h5_elements_parse(&values.elements, datatype, dataspace, &file->input.units, error) ||
        !array_borrow_shape(&form, elements->shape, elements->rank, error))
        return false;
    int64_t size = capped_mul(form.count, elements->type.size);
    if (size > values.data.left)
        return fail_damaged(error, "it is shorter than its shape");
    if (elements->is_null)
        meta_add(arena, parent, attribute->name, META_NULL, "null");
    else if (!form.count)
        meta_add(arena, parent, attribute->name, META_LIST, NULL);
    else if (!is_listable(file, &elements->type, form.count))
        add_description(&values, &form, parent, attribute->name);
    else
        return h5_spend(&file->input, size, error) &&
               add_axis(&values, 0, parent, attribute->name, error);
    return true;
}

static int compare_attributes(const void *one, const void *other) {
    const Attribute *a = one;
    const Attribute *b = other;
    if (a->created != b->created)
        return COMPARE(a->created, b->created);
    return text_compare_naturally(a->name, b->name);
}

bool hdf5_add_attributes(Hdf5 *file, Hdf5Object *object, Arena *arena, Meta *parent, Error *error) {
    Listing listing = {.file = file};
    bool ok = list_attributes(&listing, object, error);
    if (ok && listing.attributes.count)
        qsort(listing.attributes.items, listing.attributes.count, sizeof(Attribute),
              compare_attributes);
    for (int i = 0; i < listing.attributes.count && (ok || h5_is_scouting(&file->input)); i++) {
        const Attribute *attribute = &listing.attributes.items[i];
        if (!add_attribute(file, attribute, arena, parent, error))
            ok = fail_in(error, "attribute %s", attribute->name);
    }
    vec_free(&listing.attributes);
    return ok;
}

const Meta *hdf5_attributes(Hdf5 *file, Hdf5Object *object, Error *error) {
    if (object->attributes)
        return object->attributes;
    Meta *group = arena_new(&file->input.arena, Meta);
    if (hdf5_add_attributes(file, object, &file->input.arena, group, error))
        object->attributes = group;
    return object->attributes;
}
