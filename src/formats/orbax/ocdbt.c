#include "formats/orbax/ocdbt.h"

#include "base/number.h"
#include "formats/orbax/names.h"
#include "formats/orbax/record.h"

enum { UUID_BYTES = 16, ZSTD_LEVEL_BYTES = 4, NODE_COST = 1024, TALLEST_TREE = 64 };

/* A row of a record's table of files. */
typedef struct {
    const char *path;   /* from the database's folder */
    size_t base_length; /* so much of it starts the paths in a node that is in this file */
    int file;           /* in Database.files; NONE until it is used */
} NamedFile;

typedef struct {
    NamedFile *items;
    int count;
} FileTable;

/* The place of a node. */
typedef struct {
    NamedFile *file;
    int64_t offset, size;
    int height;
} Link;

typedef struct {
    const Load *load;
    const char *folder;
    Database *database;
    Arena scratch;
    Map files_by_path;
    int64_t memory_left; /* but for what the keys take */
} Reading;

/* Texts in a row, each of which gives only what it does not share with the one before. */
typedef struct {
    Fields shared, lengths, suffixes;
    size_t fixed; /* of the text, before those */
    size_t kept;  /* of the text, by the last step */
} Names;

static bool fail_malformed(Error *error) {
    return fail_damaged(error, "the index of its arrays is malformed");
}

static bool spend(Reading *reading, int64_t bytes, Error *error) {
    reading->memory_left -= bytes;
    return reading->memory_left >= keys_memory(&reading->database->keys) ||
           fail(error, "the index of its arrays is over the limit of %s bytes",
                number_grouped(LIMIT_OCDBT_BYTES).text);
}

/* Steps over the first two columns. The suffixes come after the columns of the caller. */
static Names start_names(Fields *fields, int count, const Text *start) {
    Names names = {.fixed = start->length};
    names.shared = fields_column(fields, count - 1);
    names.lengths = fields_column(fields, count);
    return names;
}

static bool next_name(Names *names, int number, Text *text) {
    int64_t shared = number ? fields_number(&names->shared) : 0;
    Fields suffix = fields_bytes(&names->suffixes, fields_number(&names->lengths));
    if (suffix.is_overrun || (uint64_t)shared > text->length - names->fixed)
        return false;
    names->kept = names->fixed + shared;
    text_truncate(text, names->kept);
    text_append(text, (const char *)suffix.at, suffix.end - suffix.at);
    return text->length <= LONGEST_KEY;
}

/* `above` is the file that the record is in, or NULL for the manifest. */
static bool read_files(Reading *reading, Fields *fields, const NamedFile *above, FileTable *table,
                       Error *error) {
    Text path = {0};
    if (above)
        text_append(&path, above->path, above->base_length);
    table->count = fields_count(fields);
    Names names = start_names(fields, table->count, &path);
    Fields bases = fields_column(fields, table->count);
    names.suffixes = fields_bytes(fields, fields_sum(names.lengths));
    bool ok = fields->is_overrun ? fail_malformed(error)
                                 : spend(reading, table->count * (int64_t)sizeof(NamedFile), error);
    table->items = arena_array(&reading->scratch, NamedFile, ok ? table->count : 0);
    for (int i = 0; ok && i < table->count; i++) {
        int64_t base = fields_number(&bases);
        ok = next_name(&names, i, &path) && (uint64_t)base <= path.length - names.fixed
                 ? spend(reading, (int64_t)path.length, error)
                 : fail_malformed(error);
        if (ok)
            table->items[i] =
                (NamedFile){arena_substring(&reading->scratch, text_string(&path), path.length),
                            names.fixed + base, NONE};
    }
    text_free(&path);
    return ok;
}

/* The file whose number comes next in the column, which then has its place in the database. */
static NamedFile *next_file(Reading *reading, FileTable table, Fields *column, Error *error) {
    int64_t number = fields_number(column);
    if (number >= table.count) {
        fail_malformed(error);
        return NULL;
    }
    NamedFile *named = &table.items[number];
    if (named->file != NONE)
        return named;
    if (!path_stays_inside(named->path))
        return fail_null(error, "its index names a file outside its folder, %s", named->path);
    Database *database = reading->database;
    int *known = map_at(&reading->files_by_path, named->path);
    if (*known == NONE) {
        if (reading->files_by_path.keys.count + reading->load->model->files.count > LIMIT_FILES)
            return fail_null(error, "over the limit of %s files", number_grouped(LIMIT_FILES).text);
        *known = database->files.count;
        const char *path = path_join(&reading->load->model->arena, reading->folder, named->path);
        vec_push(&database->files, {path, .file = NONE});
    }
    named->file = *known;
    return named;
}

/* The values in a leaf last as long as the model. Returns their index among the files. */
static int keep_values(Reading *reading, Fields values) {
    Arena *arena = &reading->load->model->arena;
    int64_t size = values.end - values.at;
    Bytes *bytes = bytes_in_memory(arena, arena_string(arena, reading->folder), values.at, size);
    vec_push(&reading->database->files, {NULL, bytes, NONE, 0});
    return reading->database->files.count - 1;
}

static bool read_leaf(Reading *reading, Fields *fields, FileTable table, Text *key, Error *error) {
    Database *database = reading->database;
    int count = fields_count(fields);
    Names names = start_names(fields, count, key);
    names.suffixes = fields_bytes(fields, fields_sum(names.lengths));
    Fields sizes = fields_column(fields, count);
    Fields kinds = fields_column(fields, count); /* 1 for a value in a data file */
    int64_t outside = fields_sum(kinds);
    Fields files = fields_column(fields, (int)MIN(outside, count));
    Fields offsets = fields_column(fields, (int)MIN(outside, count));
    if (fields->is_overrun || outside > count)
        return fail_malformed(error);
    Stretch inside = {keep_values(reading, *fields), 0, 0};
    for (int i = 0; i < count; i++) {
        Stretch value = inside;
        value.size = fields_number(&sizes);
        if (fields_number(&kinds)) {
            const NamedFile *named = next_file(reading, table, &files, error);
            if (!named)
                return false;
            value = (Stretch){named->file, fields_number(&offsets), value.size};
            DataFile *file = &database->files.items[value.file];
            file->needed = MAX(file->needed, capped_add(value.offset, value.size));
        } else {
            inside.offset = capped_add(inside.offset, value.size);
        }
        if (inside.offset > fields->end - fields->at || !next_name(&names, i, key) ||
            !keys_add(&database->keys, key, i ? names.kept : 0, value))
            return fail_malformed(error);
        if (!spend(reading, 0, error))
            return false;
    }
    return true;
}

static bool read_node(Reading *reading, Link link, const char *prefix, size_t length, Error *error);

/* The columns that say where nodes are. */
typedef struct {
    Fields files, offsets, sizes;
} Links;

static Links start_links(Fields *fields, int count) {
    Links links;
    links.files = fields_column(fields, count);
    links.offsets = fields_column(fields, count);
    links.sizes = fields_column(fields, count);
    return links;
}

static bool next_link(Reading *reading, Links *links, FileTable table, Link *link, Error *error) {
    link->file = next_file(reading, table, &links->files, error);
    link->offset = fields_number(&links->offsets);
    link->size = fields_number(&links->sizes);
    return link->file;
}

static void expect_node(const Reading *reading, Link link) {
    if (link.size <= LIMIT_OCDBT_NODE_BYTES && link.offset <= INT64_MAX - link.size)
        store_expect(reading->load->store, reading->database->files.items[link.file->file].path,
                     link.offset, link.size);
}

static bool read_branch(Reading *reading, Fields *fields, FileTable table, int height, Text *key,
                        Error *error) {
    int count = fields_count(fields);
    Names names = start_names(fields, count, key);
    Fields common = fields_column(fields, count); /* of a child's first key, to all of its keys */
    names.suffixes = fields_bytes(fields, fields_sum(names.lengths));
    Links links = start_links(fields, count);
    if (fields->is_overrun)
        return fail_malformed(error);
    Links ahead = links;
    Link child = {.height = height - 1};
    for (int i = 0; i < count; i++) {
        if (!next_link(reading, &ahead, table, &child, error))
            return false;
        expect_node(reading, child);
    }
    for (int i = 0; i < count; i++) {
        int64_t length = fields_number(&common);
        if (!next_name(&names, i, key) || (uint64_t)length > key->length - names.fixed)
            return fail_malformed(error);
        if (!next_link(reading, &links, table, &child, error) ||
            !read_node(reading, child, text_string(key), names.fixed + length, error))
            return false;
    }
    return true;
}

static bool open_file(const Reading *reading, DataFile *file, Error *error) {
    if (file->bytes)
        return true;
    Load beside = {.file = NONE};
    load_open_beside(reading->load, file->path, &beside, error);
    file->bytes = beside.bytes;
    file->file = beside.file;
    return file->bytes;
}

static int read_byte(Fields *fields) {
    Fields byte = fields_bytes(fields, 1);
    return byte.is_overrun ? NONE : *byte.at;
}

/* All of the node's keys start with the prefix. */
static bool read_node(Reading *reading, Link link, const char *prefix, size_t length,
                      Error *error) {
    DataFile *file = &reading->database->files.items[link.file->file];
    int64_t size;
    char *body = progress_check(error) && open_file(reading, file, error)
                     ? record_read(file->bytes, link.offset, link.size, NODE_MAGIC, &size, error)
                     : NULL;
    if (!body)
        return false;
    arena_defer(link.height ? &reading->scratch : &reading->load->model->arena, free, body);
    Fields fields = {(const uint8_t *)body, (const uint8_t *)body + size, false};
    if (read_byte(&fields) != link.height)
        return fail_malformed(error);
    FileTable table;
    if (!spend(reading, size + link.size + NODE_COST, error) ||
        !read_files(reading, &fields, link.file, &table, error))
        return false;
    Text key = {0};
    text_append(&key, prefix, length);
    bool ok = link.height ? read_branch(reading, &fields, table, link.height, &key, error)
                          : read_leaf(reading, &fields, table, &key, error);
    text_free(&key);
    return ok;
}

static bool pass_config(Fields *fields, Error *error) {
    fields_bytes(fields, UUID_BYTES);
    bool is_numbered = fields_number(fields);
    fields_column(fields, 2); /* the largest inline value, and the largest node */
    fields_bytes(fields, 1);  /* the arity of the tree of versions */
    if (fields_number(fields))
        fields_bytes(fields, ZSTD_LEVEL_BYTES);
    return !is_numbered || fail(error, "OCDBT with numbered manifests, which is not read");
}

/* The manifest itself lists the latest versions, the newest last. */
static bool read_latest(Reading *reading, Fields *fields, Error *error) {
    FileTable table;
    if (!pass_config(fields, error) || !read_files(reading, fields, NULL, &table, error))
        return false;
    int count = fields_count(fields);
    fields_column(fields, count); /* their numbers */
    Fields heights = fields_bytes(fields, count);
    Links links = start_links(fields, count);
    if (fields->is_overrun || !count || heights.end[-1] > TALLEST_TREE)
        return fail_malformed(error);
    fields_column(&links.files, count - 1);
    fields_column(&links.offsets, count - 1);
    fields_column(&links.sizes, count - 1);
    if (fields_sum(links.sizes) == INT64_MAX) /* it has no keys */
        return true;
    Link root = {.height = heights.end[-1]};
    if (!next_link(reading, &links, table, &root, error))
        return false;
    expect_node(reading, root);
    return read_node(reading, root, "", 0, error);
}

static bool read_manifest(Reading *reading, Error *error) {
    const char *path = path_join(&reading->scratch, reading->folder, OCDBT_MANIFEST);
    Load manifest;
    if (!load_open_beside(reading->load, path, &manifest, error))
        return false;
    int64_t size;
    char *body = record_read(manifest.bytes, 0, manifest.bytes->size, MANIFEST_MAGIC, &size, error);
    if (!body)
        return false;
    Fields fields = {(const uint8_t *)body, (const uint8_t *)body + size, false};
    bool ok = read_latest(reading, &fields, error);
    free(body);
    return ok;
}

static bool open_data_files(const Reading *reading, Error *error) {
    Model *model = reading->load->model;
    Database *database = reading->database;
    for (DataFile *file = database->files.items; file < vec_end(&database->files); file++)
        if (!file->bytes)
            store_expect(reading->load->store, file->path, 0, 0);
    for (DataFile *file = database->files.items; file < vec_end(&database->files); file++) {
        if (!open_file(reading, file, error))
            load_report_unread(model, file->path, error);
        else if (file->needed > file->bytes->size)
            load_report_cut(model, file->bytes, file->needed, 0);
        if (!progress_check(error))
            return false;
    }
    return true;
}

static void forget(void *data) {
    Database *database = data;
    keys_free(&database->keys);
    vec_free(&database->files);
}

const Database *ocdbt_open(const Load *load, const char *folder, int64_t *memory_left,
                           Error *error) {
    Database *database = arena_new(&load->model->arena, Database);
    arena_defer(&load->model->arena, forget, database);
    Reading reading = {load, folder, database, .memory_left = *memory_left};
    bool ok = read_manifest(&reading, error) && open_data_files(&reading, error);
    *memory_left = reading.memory_left - keys_memory(&database->keys);
    map_free(&reading.files_by_path);
    arena_free(&reading.scratch);
    return ok ? database : NULL;
}
