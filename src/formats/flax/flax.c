/* The file has no index, so it is walked from end to end, over the values of its arrays. */
#include "formats/flax/flax.h"

#include "architecture/pytree.h"
#include "base/number.h"
#include "formats/flax/arrays.h"

#include <ctype.h>
#include <inttypes.h>

#define BOX_KEY "value" /* the only leaf of an NNX variable, or of a partitioned parameter */

/* A place in the tree. */
typedef struct Node {
    struct Node *outer;        /* NULL for the root */
    size_t key_start, key_end; /* in the walk's path */
    int depth;
    bool is_boxed; /* it is the only item of its map, under BOX_KEY */
    Meta *group;   /* made when it first has a plain value */
} Node;

typedef struct {
    Load *load;
    Cursor cursor;
    Text path, text;
    int tensors, values;
    int elsewhere; /* arrays that the file only refers to */
} Walk;

static const char *key_of(const Walk *walk, const Node *node, Arena *arena) {
    return arena_substring(arena, text_string(&walk->path) + node->key_start,
                           node->key_end - node->key_start);
}

static Meta *group_of(Walk *walk, Node *node) {
    Arena *arena = &walk->load->model->arena;
    if (!node->group)
        node->group = meta_add(arena, group_of(walk, node->outer), key_of(walk, node, arena),
                               META_GROUP, NULL);
    return node->group;
}

/* The group for a plain value, and its key there; NULL if it is not listed. */
static Meta *find_room(Walk *walk, const Node *node, const char **key) {
    if (!node->outer || walk->values > LIMIT_LISTED_ITEMS || walk->values++ == LIMIT_LISTED_ITEMS)
        return NULL;
    *key = key_of(walk, node, &walk->load->model->arena);
    return group_of(walk, node->outer);
}

static void add_value(Walk *walk, const Node *node, MetaKind kind, const char *text) {
    const char *key;
    Meta *group = find_room(walk, node, &key);
    if (group)
        meta_add(&walk->load->model->arena, group, key, kind, text);
}

static void add_number(Walk *walk, const Node *node, const PackItem *item) {
    Arena *arena = &walk->load->model->arena;
    const char *key;
    Meta *group = find_room(walk, node, &key);
    if (!group)
        return;
    if (item->kind == PACK_INT)
        meta_add_int(arena, group, key, item->number);
    else if (item->kind == PACK_UINT)
        meta_add(arena, group, key, META_NUMBER,
                 arena_printf(arena, "%" PRIu64, (uint64_t)item->number));
    else
        meta_add_real(arena, group, key, item->real, item->kind == PACK_FLOAT);
}

/* Steps over bytes that are shown only by their number. */
static bool add_unread(Walk *walk, const Node *node, const char *what, int64_t size) {
    text_clear(&walk->text);
    text_addf(&walk->text, "(%s of %s)", what, number_counted(size, "byte").text);
    add_value(walk, node, META_TEXT, walk->text.data);
    walk->cursor.at += size;
    return true;
}

/* As Flax writes for an array of several hosts, an old Orbax for a large one, and T5X. */
static bool refers_to_array(const Walk *walk, const char *text) {
    return text_starts(text, "//GDAPlaceholder:") || text_starts(text, "PLACEHOLDER://") ||
           (text_equal(text, "zarr") && text_ends(text_string(&walk->path), ".driver"));
}

static bool add_string(Walk *walk, const Node *node, const PackItem *item, Error *error) {
    if (item->number > MIN(LIMIT_LISTED_TEXT, cursor_left(&walk->cursor)))
        return add_unread(walk, node, "a text", item->number);
    text_clear(&walk->text);
    if (!pack_add_string(&walk->cursor, item, &walk->text, error))
        return false;
    if (refers_to_array(walk, walk->text.data) && walk->elsewhere < INT32_MAX)
        walk->elsewhere++;
    add_value(walk, node, META_TEXT, walk->text.data);
    return true;
}

static bool add_complex(Walk *walk, const Node *node, Error *error) {
    PackItem parts[2];
    if (!pack_expect(&walk->cursor, PACK_LIST, "a complex number", parts, error))
        return false;
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (!pack_expect(&walk->cursor, PACK_DOUBLE, "a part of a number", &parts[i], error))
            return false;
    text_clear(&walk->text);
    repr_add_exact(&walk->text, REPR_C128, (double[]){parts[0].real, parts[1].real}, 0);
    add_value(walk, node, META_TEXT, walk->text.data);
    return true;
}

static bool add_tensor(Walk *walk, const Node *node, const FlaxArray *array, Kind kind,
                       Error *error) {
    const Load *load = walk->load;
    text_truncate(&walk->path, node->is_boxed ? node->outer->key_end : node->key_end);
    text_clear(&walk->text);
    text_add(&walk->text, load->part->prefix);
    text_add(&walk->text, walk->path.length ? walk->path.data : "array");
    Tensor *tensor = pytree_add_leaf(load->model, walk->text.data, error);
    if (!tensor)
        return false;
    tensor->file = load->file;
    tensor->kind = kind;
    if (array->offset == NONE || !array->traits.array.dtype->decode)
        tensor_describe(tensor, &array->traits);
    else
        tensor_describe_stored(tensor, &array->traits, array->offset);
    walk->tensors++;
    return progress_check(error);
}

static bool add_extension(Walk *walk, const Node *node, const PackItem *item, Error *error) {
    if (item->type == EXTENSION_COMPLEX)
        return add_complex(walk, node, error);
    if (item->type != EXTENSION_ARRAY && item->type != EXTENSION_SCALAR)
        return add_unread(walk, node, "an unknown extension", item->number);
    FlaxArray array;
    return flax_read_array(walk->load, &walk->cursor, item->number, &array, error) &&
           add_tensor(walk, node, &array,
                      item->type == EXTENSION_SCALAR ? KIND_ARRAY : KIND_UNRECORDED, error);
}

/* Appends the key of a container's item to the path. */
static bool add_key(Walk *walk, const PackItem *container, int64_t index, Error *error) {
    PackItem key = {PACK_INT, .number = index};
    if (container->kind == PACK_MAP && !pack_read(&walk->cursor, &key, error))
        return false;
    if (key.kind == PACK_INT || key.kind == PACK_BOOL) {
        text_add_int(&walk->path, key.number);
        return true;
    }
    if (key.kind != PACK_STRING && key.kind != PACK_BINARY)
        return fail_damaged(error, "a key is neither a text nor an integer");
    if (key.number > LIMIT_FLAX_PATH_BYTES - (int64_t)walk->path.length)
        return fail(error, "a path is over the limit of %s bytes",
                    number_grouped(LIMIT_FLAX_PATH_BYTES).text);
    if (!pack_add_string(&walk->cursor, &key, &walk->path, error))
        return false;
    return strlen(walk->path.data) == walk->path.length || fail_damaged(error, "a key has a NUL");
}

static bool has_key(const Walk *walk, const Node *node, const char *key) {
    return text_equal(text_string(&walk->path) + node->key_start, key);
}

static bool walk_item(Walk *walk, Node *node, const PackItem *item, Error *error);

static bool walk_pieces(Walk *walk, const Node *node, int64_t pairs, Error *error) {
    FlaxArray array;
    text_truncate(&walk->path, node->key_end);
    return flax_read_pieces(walk->load, &walk->cursor, pairs, &array, error) &&
           add_tensor(walk, node, &array, KIND_UNRECORDED, error);
}

static bool walk_container(Walk *walk, Node *node, const PackItem *container, Error *error) {
    if (node->depth == LIMIT_NESTING)
        return fail(error, "nested over the limit of %d levels", LIMIT_NESTING);
    for (int64_t i = 0; i < container->number; i++) {
        text_add(&walk->path, node->outer ? "." : "");
        Node inner = {node, walk->path.length, .depth = node->depth + 1};
        if (!add_key(walk, container, i, error))
            return false;
        inner.key_end = walk->path.length;
        if (!i && has_key(walk, &inner, PIECES_KEY))
            return walk_pieces(walk, node, container->number, error);
        PackItem item;
        if (!pack_read(&walk->cursor, &item, error))
            return false;
        inner.is_boxed = container->number == 1 && node->outer && has_key(walk, &inner, BOX_KEY);
        if (!walk_item(walk, &inner, &item, error))
            return false;
        text_truncate(&walk->path, node->key_end);
    }
    return true;
}

/* An old Orbax wraps a tuple's list in an extension. */
static bool walk_tuple(Walk *walk, Node *node, Error *error) {
    PackItem list;
    return pack_expect(&walk->cursor, PACK_LIST, "a tuple", &list, error) &&
           walk_container(walk, node, &list, error);
}

static bool walk_item(Walk *walk, Node *node, const PackItem *item, Error *error) {
    switch (item->kind) {
    case PACK_MAP:
    case PACK_LIST:
        return walk_container(walk, node, item, error);
    case PACK_EXTENSION:
        return item->type == EXTENSION_TUPLE ? walk_tuple(walk, node, error)
                                             : add_extension(walk, node, item, error);
    case PACK_STRING:
        return add_string(walk, node, item, error);
    case PACK_BINARY:
        return add_unread(walk, node, "data", item->number);
    case PACK_NIL:
        add_value(walk, node, META_NULL, "null");
        return true;
    case PACK_BOOL:
        add_value(walk, node, META_BOOL, item->number ? "true" : "false");
        return true;
    default:
        add_number(walk, node, item);
        return true;
    }
}

/* Says where the walk stopped, and why. */
static bool walk_file(Walk *walk, Error *error) {
    Cursor *cursor = &walk->cursor;
    Node root = {.group = walk->load->part->metadata};
    PackItem item;
    bool ok = pack_read(cursor, &item, error) && walk_item(walk, &root, &item, error);
    if (cursor->ran_out || cursor_left(cursor) < 0)
        return fail_damaged(error, "cut short at %s bytes",
                            number_grouped(cursor->bytes->size).text);
    if (!ok && walk->path.length)
        return fail_in(error, "at '%s'", walk->path.data);
    return ok;
}

static void tell_of_rest(const Walk *walk) {
    Model *model = walk->load->model;
    const char *name = walk->load->bytes->name;
    if (walk->elsewhere)
        model_add_doubt(model, DOUBT_LEFT_OUT, walk->elsewhere,
                        "%s refers to %s in folders beside it; name its folder, or one of those",
                        name, number_counted(walk->elsewhere, "array").text);
    if (walk->values > LIMIT_LISTED_ITEMS)
        model_add_note(model, "%s: only its first %s plain values are metadata", name,
                       number_grouped(LIMIT_LISTED_ITEMS).text);
}

static bool load_flax(Load *load, Error *error) {
    Model *model = load->model;
    int first = model_tensor_count(model);
    Walk walk = {load, .cursor.bytes = load->bytes};
    bool ok = walk_file(&walk, error);
    int64_t left = cursor_left(&walk.cursor);
    cursor_free(&walk.cursor);
    text_free(&walk.path);
    text_free(&walk.text);
    if (!ok && (!walk.tensors || error->kind == ERROR_CANCELLED))
        return false;
    if (!walk.tensors && !walk.elsewhere)
        return fail(error, "msgpack, but with no arrays as Flax writes them");
    if (!ok)
        model_add_problem(model, "%s: %s; whatever followed is not listed", load->bytes->name,
                          error->text);
    else if (left)
        model_add_problem(model, "%s: %s after the end of its tree", load->bytes->name,
                          number_counted(left, "byte").text);
    tell_of_rest(&walk);
    pytree_guess_kinds(model, first);
    model->unordered = true; /* JAX sorts the keys of its trees */
    return true;
}

static bool is_word(Cursor *cursor, const PackItem *item) {
    const uint8_t *bytes = cursor->buffer + (cursor->at - cursor->buffer_at);
    int64_t held = MIN(item->number, cursor->buffer_at + cursor->buffered - cursor->at);
    for (int64_t i = 0; i < held; i++)
        if (iscntrl(bytes[i]))
            return false;
    return held > 0;
}

/* There is no magic. A tree starts with containers, and then a key that is a word, or an array. */
static bool starts_tree(Cursor *cursor) {
    Error ignored;
    for (PackItem item; pack_read(cursor, &item, &ignored);) {
        if (item.kind == PACK_EXTENSION)
            return item.type == EXTENSION_ARRAY && pack_read(cursor, &item, &ignored) &&
                   item.kind == PACK_LIST && item.number == 3;
        if ((item.kind != PACK_MAP && item.kind != PACK_LIST) || !item.number)
            return false;
        if (item.kind == PACK_LIST)
            continue;
        if (!pack_read(cursor, &item, &ignored))
            return false;
        if (item.kind != PACK_INT)
            return item.kind == PACK_STRING && is_word(cursor, &item);
    }
    return false;
}

static bool recognise_flax(const Load *load) {
    Arena scratch = {0};
    Cursor cursor = {
        .bytes = bytes_in_memory(&scratch, "", load->head, MIN(load->bytes->size, HEAD_BYTES))};
    bool is_tree = starts_tree(&cursor);
    cursor_free(&cursor);
    arena_free(&scratch);
    return is_tree;
}

const Format format_flax = {"Flax", recognise_flax, load_flax};
