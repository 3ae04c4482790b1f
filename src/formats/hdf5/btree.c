#include "formats/hdf5/btree.h"

static const Structure old_node = {"B-tree node", .signature = "TREE"};
static const Structure header = {"B-tree", "BTHD", .has_checksum = true};
static const Structure branch = {"B-tree node", "BTIN", .has_checksum = true};
static const Structure leaf = {"B-tree node", "BTLF", .has_checksum = true};

/* A search mostly comes back for the next children, so those of a remote file come together. */
static int children_ahead(const Hdf5Input *input) {
    return input->units.bytes->is_remote ? 16 : 0;
}

/* Things of one size, end to end. */
typedef struct {
    Fields fields;
    int count, size;
} Row;

static Row take_row(Fields *fields, int count, int size) {
    return (Row){take_fields(fields, (int64_t)count * size), count, size};
}

static Fields item_of(Row row, int index) {
    skip_fields(&row.fields, (int64_t)index * row.size);
    return take_fields(&row.fields, row.size);
}

/* How many items are before what is sought, or at it. */
static int count_up_to(Row row, KeyOrder *order, const void *sought) {
    int low = 0;
    int high = row.count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (order(sought, item_of(row, middle)) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `level` is what it must be, or NONE for the root, and is set. */
static bool read_old_node(Hdf5Input *input, const OldTree *tree, int64_t address, int *level,
                          Row *entries, Error *error) {
    int address_size = input->units.address_size;
    int64_t head_size = SIGNATURE_BYTES + 4 + 2 * address_size;
    Fields fields;
    if (!h5_keep(input, &old_node, address, head_size, &fields, error))
        return false;
    int type = take_byte(&fields);
    int found_level = take_byte(&fields);
    int count = take_short(&fields);
    bool is_in_place = *level == NONE ? found_level < BTREE_LEVELS : found_level == *level;
    if (type != (int)tree->type || !is_in_place)
        return fail_structure(error, &old_node, address);
    *level = found_level;
    int size = tree->key_size + address_size;
    if (!h5_keep(input, &old_node, address, head_size + (int64_t)count * size, &fields, error))
        return false;
    skip_fields(&fields, head_size - SIGNATURE_BYTES);
    *entries = take_row(&fields, count, size);
    return true;
}

static int64_t old_child(const Hdf5Input *input, const OldTree *tree, Fields entry) {
    skip_fields(&entry, tree->key_size);
    return take_address(&entry, &input->units);
}

typedef struct {
    Hdf5Input *input;
    const OldTree *tree;
    OldVisitor *visit;
    void *context;
} OldWalk;

static bool walk_old_node(const OldWalk *walk, int64_t address, int level, Error *error) {
    Row entries;
    if (!read_old_node(walk->input, walk->tree, address, &level, &entries, error))
        return false;
    for (int i = 0; i < entries.count; i++) {
        int64_t child = old_child(walk->input, walk->tree, item_of(entries, i));
        bool ok = level ? walk_old_node(walk, child, level - 1, error)
                        : walk->visit(walk->context, child, error);
        if (!ok && !h5_is_scouting(walk->input))
            return false;
    }
    return !walk->input->has_missed;
}

bool old_tree_walk(Hdf5Input *input, const OldTree *tree, OldVisitor *visit, void *context,
                   Error *error) {
    return walk_old_node(&(OldWalk){input, tree, visit, context}, tree->address, NONE, error);
}

bool old_tree_find(Hdf5Input *input, const OldTree *tree, KeyOrder *order, const void *sought,
                   Fields *entry, Error *error) {
    enum { USUAL_OLD_ENTRIES = 65 };
    *entry = (Fields){0};
    int64_t address = tree->address;
    for (int level = NONE;; level--) {
        Row entries;
        if (!read_old_node(input, tree, address, &level, &entries, error))
            return false;
        int count = count_up_to(entries, order, sought);
        if (!count)
            return true;
        Fields last = item_of(entries, count - 1);
        if (!level) {
            if (order(sought, last) == 0)
                *entry = last;
            return true;
        }
        address = old_child(input, tree, last);
        for (int i = count - 1; i < MIN(entries.count, count + children_ahead(input)); i++)
            h5_expect(input, old_child(input, tree, item_of(entries, i)),
                      (int64_t)USUAL_OLD_ENTRIES * entries.size);
    }
}

enum { NODE_FRAME = SIGNATURE_BYTES + 2 + CHECKSUM_BYTES };

static int pointer_size(const Hdf5Input *input, const Tree *tree, int depth) {
    return depth ? input->units.address_size + tree->count_size + tree->total_sizes[depth - 1] : 0;
}

/* The counts in a pointer are just wide enough for full nodes. */
static void size_pointers(const Hdf5Input *input, Tree *tree) {
    int64_t node_size = tree->node_size;
    int64_t total = (node_size - NODE_FRAME) / tree->record_size;
    tree->count_size = width_for(total);
    for (int depth = 1; depth < tree->depth; depth++) {
        int pointer = pointer_size(input, tree, depth);
        int64_t most = MAX(0, node_size - NODE_FRAME - pointer) / (tree->record_size + pointer);
        total = capped_add(capped_mul(most + 1, total), most);
        tree->total_sizes[depth] = width_for(total);
    }
}

bool h5_tree_open(Hdf5Input *input, int64_t address, Tree *tree, Error *error) {
    const Hdf5Units *units = &input->units;
    Fields fields;
    if (!h5_keep(input, &header, address, 22 + units->address_size + units->length_size, &fields,
                 error))
        return false;
    *tree = (Tree){.address = address};
    int version = take_byte(&fields);
    tree->type = take_byte(&fields);
    tree->node_size = take_size(&fields, 4);
    tree->record_size = take_short(&fields);
    tree->depth = take_short(&fields);
    skip_fields(&fields, 2); /* when to split and merge */
    tree->root = take_address(&fields, units);
    tree->root_records = take_short(&fields);
    if (version || !tree->record_size || tree->node_size < NODE_FRAME ||
        tree->depth >= BTREE_LEVELS)
        return fail_structure(error, &header, address);
    size_pointers(input, tree);
    return true;
}

typedef struct {
    int64_t address, count;
    int depth;
} Pointer;

typedef struct {
    Row records, pointers;
} Node;

static bool read_node(Hdf5Input *input, const Tree *tree, Pointer at, Node *node, Error *error) {
    const Structure *what = at.depth ? &branch : &leaf;
    if (at.count > UINT16_MAX)
        return fail_structure(error, what, at.address);
    int pointer = pointer_size(input, tree, at.depth);
    int64_t size = NODE_FRAME + at.count * tree->record_size + (at.count + 1) * pointer;
    Fields fields;
    if (!h5_keep(input, what, at.address, size, &fields, error))
        return false;
    if (take_byte(&fields) != 0 || take_byte(&fields) != tree->type)
        return fail_structure(error, what, at.address);
    node->records = take_row(&fields, (int)at.count, tree->record_size);
    node->pointers = take_row(&fields, (int)at.count + 1, pointer);
    return true;
}

static Pointer child_of(const Hdf5Input *input, const Tree *tree, Fields pointer, int depth) {
    int64_t address = take_address(&pointer, &input->units);
    return (Pointer){address, take_size(&pointer, tree->count_size), depth - 1};
}

typedef struct {
    Hdf5Input *input;
    const Tree *tree;
    Visitor *visit;
    void *context;
} Walk;

static bool walk_node(const Walk *walk, Pointer at, Error *error) {
    Hdf5Input *input = walk->input;
    Node node;
    if (!read_node(input, walk->tree, at, &node, error))
        return false;
    for (int i = 0; at.depth && i < node.pointers.count; i++) {
        Pointer child = child_of(input, walk->tree, item_of(node.pointers, i), at.depth);
        if (!walk_node(walk, child, error) && !h5_is_scouting(input))
            return false;
    }
    for (int i = 0; i < node.records.count; i++)
        if (!walk->visit(walk->context, item_of(node.records, i), error) && !h5_is_scouting(input))
            return false;
    return !input->has_missed;
}

static Pointer root_of(const Tree *tree) {
    return (Pointer){tree->root, tree->root_records, tree->depth};
}

bool h5_tree_walk(Hdf5Input *input, const Tree *tree, Visitor *visit, void *context, Error *error) {
    return tree->root == NONE ||
           walk_node(&(Walk){input, tree, visit, context}, root_of(tree), error);
}

bool h5_tree_find(Hdf5Input *input, const Tree *tree, KeyOrder *order, const void *sought,
                  Fields *record, Error *error) {
    *record = (Fields){0};
    if (tree->root == NONE)
        return true;
    for (Pointer at = root_of(tree);;) {
        Node node;
        if (!read_node(input, tree, at, &node, error))
            return false;
        int count = count_up_to(node.records, order, sought);
        if (count && order(sought, item_of(node.records, count - 1)) == 0)
            *record = item_of(node.records, count - 1);
        if (record->left || !at.depth)
            return true;
        for (int i = count; i < MIN(node.pointers.count, count + children_ahead(input)); i++) {
            Pointer next = child_of(input, tree, item_of(node.pointers, i), at.depth);
            h5_expect(input, next.address, tree->node_size);
        }
        at = child_of(input, tree, item_of(node.pointers, count), at.depth);
    }
}
