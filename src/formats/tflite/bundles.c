/* Files that hold several models, each of which becomes a part: LiteRT-LM's .litertlm, and
 * MediaPipe's .task, which is a zip archive. */
#include "base/number.h"
#include "formats/tflite/reading.h"
#include "formats/tflite/tflite.h"

enum { VERSION_AT = 8, HEADER_AT = 32, KNOWN_VERSION = 1 };
enum { HEADER_SYSTEM, HEADER_SECTIONS };
enum { SECTION_ITEMS, SECTION_START, SECTION_END, SECTION_TYPE };
enum { ITEM_KEY, ITEM_TYPE, ITEM_VALUE };
enum { HOLDS_MODEL = 3, HOLDS_WEIGHTS = 7 };

typedef struct {
    const char *name;
    Bytes *bytes;
} Member;

typedef VEC(Member) Members;

static Bytes *weights_for(const Members *weights, const char *name) {
    for (int i = 0; i < weights->count; i++)
        if (text_equal(weights->items[i].name, name))
            return weights->items[i].bytes;
    return NULL;
}

/* "TF_LITE_EMBEDDER" is "embedder", and "face_detector.tflite" is "face_detector". */
static ModelPart *add_part(Load *load, const char *name, int number) {
    Arena *arena = &load->model->arena;
    if (strncasecmp(name, "tf_lite_", strlen("tf_lite_")) == 0)
        name += strlen("tf_lite_");
    char *label = arena_printf(arena, "%.*s", (int)MIN(strcspn(name, "."), LIMIT_WORD_BYTES), name);
    for (char *at = label; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at = (char)(*at - 'A' + 'a');
    if (!*label || meta_find(load->part->metadata, label))
        label = arena_printf(arena, "%s#%d", *label ? label : "model", number);
    ModelPart *part = model_add_part(load->model, load->part, label);
    part->format = format_tflite.name;
    return part;
}

/* The largest comes first, so that its graph is the one in view. */
static bool read_models(Load *load, Members *models, const Members *weights, Error *error) {
    if (!models->count)
        return fail(error, "it holds no TFLite model");
    if (models->count > LIMIT_TFLITE_BUNDLED)
        return fail(error, "over the limit of %d models", LIMIT_TFLITE_BUNDLED);
    for (int i = 1; i < models->count; i++) {
        Member member = models->items[i];
        if (member.bytes->size > models->items[0].bytes->size) {
            models->items[i] = models->items[0];
            models->items[0] = member;
        }
    }
    for (int i = 0; i < models->count; i++) {
        Member member = models->items[i];
        ModelPart *part = models->count > 1 ? add_part(load, member.name, i) : load->part;
        if (!tflite_read(load, part, member.bytes, weights_for(weights, member.name), error))
            return fail_in(error, "its model '%.200s'", member.name);
    }
    return true;
}

static void add_item(Flat *flat, Arena *arena, Meta *group, FlatTable item) {
    /* By the number of its type; a negative size is that of a signed number. */
    enum { FLOAT = 7, BOOL, STRING, DOUBLE = 12 };
    static const int sizes[] = {0, 1, -1, 2, -2, 4, -4, 4, 1, 0, 8, -8, 8};
    const char *key = flat_string(flat, item, ITEM_KEY, arena);
    uint64_t type = flat_unsigned(flat, item, ITEM_TYPE, 1);
    FlatTable value = flat_table(flat, item, ITEM_VALUE);
    int size = type < COUNT_OF(sizes) ? sizes[type] : 0;
    if (type == STRING)
        meta_add(arena, group, key, META_TEXT, flat_string(flat, value, 0, arena));
    else if (type == FLOAT || type == DOUBLE)
        meta_add_real(arena, group, key, flat_real(flat, value, 0, size), type == FLOAT);
    else if (type == BOOL)
        meta_add(arena, group, key, META_BOOL, flat_int(flat, value, 0, 1, 0) ? "true" : "false");
    else if (size < 0)
        meta_add_int(arena, group, key, flat_int(flat, value, 0, -size, 0));
    else if (size)
        meta_add(
            arena, group, key, META_NUMBER,
            arena_printf(arena, "%llu", (unsigned long long)flat_unsigned(flat, value, 0, size)));
}

static void add_items(Flat *flat, Arena *arena, Meta *group, FlatTable table) {
    FlatList items = flat_list(flat, table, SECTION_ITEMS, FLAT_OFFSET);
    for (int64_t i = 0; i < items.count && !flat->failed; i++)
        add_item(flat, arena, group, flat_table_at(flat, items, i));
}

static void read_section(Load *load, Flat *flat, FlatTable section, Meta *list, Members *models,
                         Members *weights) {
    static const char *const types[] = {"none",
                                        "data",
                                        "deprecated",
                                        "model",
                                        "SentencePiece tokenizer",
                                        "LLM metadata",
                                        "Hugging Face tokenizer",
                                        "weights"};
    Arena *arena = &load->model->arena;
    uint64_t type = flat_unsigned(flat, section, SECTION_TYPE, 1);
    int64_t start = flat_int(flat, section, SECTION_START, 8, 0);
    int64_t end = flat_int(flat, section, SECTION_END, 8, 0);
    if (start < 0 || end < start) {
        model_add_problem(load->model, "%s: a section ends before it starts", load->bytes->name);
        return;
    }
    Meta *group = meta_add(arena, list, NULL, META_GROUP, NULL);
    meta_add(arena, group, "holds", META_TEXT, type < COUNT_OF(types) ? types[type] : "other");
    meta_add_int(arena, group, "bytes", end - start);
    add_items(flat, arena, group, section);
    int64_t size = load->bytes->size;
    if (end > size)
        model_add_problem(load->model, "%s: cut short at %s of at least %s bytes",
                          load->bytes->name, number_grouped(size).text, number_grouped(end).text);
    if (start >= size || (type != HOLDS_MODEL && type != HOLDS_WEIGHTS))
        return;
    const char *name = meta_text(group, "model_type");
    Members *members = type == HOLDS_MODEL ? models : weights;
    vec_push(members,
             {name ? name : "", bytes_part(arena, load->bytes, start, MIN(end, size) - start)});
}

static bool load_litertlm(Load *load, Error *error) {
    Arena *arena = &load->model->arena;
    uint64_t version = load_le(load->head + VERSION_AT, 4);
    if (version != KNOWN_VERSION)
        return fail(error, "LiteRT-LM's version %llu is not read; unpack it with litert-lm-peek",
                    (unsigned long long)version);
    Flat *flat = flat_new(load->bytes);
    FlatTable header = flat_root(flat, HEADER_AT);
    Meta *group = meta_group(arena, load->part->metadata, "litertlm");
    add_items(flat, arena, group, flat_table(flat, header, HEADER_SYSTEM));
    FlatList sections = flat_list(flat, flat_table(flat, header, HEADER_SECTIONS), 0, FLAT_OFFSET);
    Meta *list = meta_add(arena, group, "sections", META_LIST, NULL);
    Members models = {0};
    Members weights = {0};
    for (int64_t i = 0; i < sections.count && !flat->failed; i++)
        read_section(load, flat, flat_table_at(flat, sections, i), list, &models, &weights);
    *error = flat->error;
    bool ok = !flat->failed && read_models(load, &models, &weights, error);
    flat_free(flat);
    vec_free(&models);
    vec_free(&weights);
    return ok;
}

static bool recognise_litertlm(const Load *load) {
    return text_starts(load->head, "LITERTLM");
}

const Format format_litertlm = {"LiteRT-LM", recognise_litertlm, load_litertlm};

/* Its writers put zeros before the archive, so that the members are aligned. */
static bool recognise_task(const Load *load) {
    enum { MOST_ZEROS = 4 };
    for (int zeros = 1; zeros <= MOST_ZEROS && !load->head[zeros - 1]; zeros++)
        if (zip_has_magic(load->head + zeros))
            return true;
    return load->zip && text_ends(load->bytes->name, ".task");
}

static bool list_member(Load *load, Zip *zip, int64_t index, Members *models, Error *error) {
    Arena *arena = &load->model->arena;
    const char *name = zip_member_name(zip, index);
    char head[2 * FLAT_OFFSET] = {0};
    Bytes *bytes = zip_member_open(zip, index, error);
    if (!bytes || !bytes_read(bytes, 0, head, MIN(bytes->size, (int64_t)sizeof head), error))
        return false;
    meta_add(arena, meta_group(arena, load->part->metadata, "task"), name, META_TEXT,
             number_counted(bytes->size, "byte").text);
    if (tflite_has_magic(head))
        vec_push(models, {name, bytes});
    else if (text_ends(name, ".task"))
        model_add_doubt(load->model, DOUBT_LEFT_OUT, 1,
                        "%s: the bundle '%s' inside it is left out; unzip it, and open that",
                        load->bytes->name, name);
    return true;
}

static bool load_task(Load *load, Error *error) {
    Zip *zip = load->zip ? load->zip : zip_archive_open(&load->model->arena, load->bytes, error);
    if (!zip)
        return false;
    Members models = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < zip_member_count(zip); i++)
        ok = list_member(load, zip, i, &models, error);
    ok = ok && read_models(load, &models, &(Members){0}, error);
    vec_free(&models);
    return ok;
}

const Format format_task = {"MediaPipe task", recognise_task, load_task};
