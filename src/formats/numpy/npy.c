#include "formats/numpy/npy.h"

#include "base/number.h"
#include "tensor/stored.h"

#define MAGIC "\x93NUMPY"

typedef struct {
    const DType *dtype;
    bool big_endian, fortran;
    int64_t shape[LIMIT_RANK], rank, data_start;
} Header;

/* The first row that exports as a type is that type. */
const DType *npy_plain_dtype(const char *code) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (plain_dtypes[i].numpy && text_equal(code, plain_dtypes[i].numpy + 1))
            return &plain_dtypes[i];
    return NULL;
}

const DType *npy_dtype(Load *load, const char *description, bool *big_endian) {
    *big_endian = *description == '>';
    if (*description && strchr("<>|=", *description))
        description++;
    const DType *plain = npy_plain_dtype(description);
    if (plain)
        return plain;
    static const struct {
        char letter;
        const char *name;
    } others[] = {{'O', "object"}, {'U', "str"},      {'S', "bytes"},
                  {'V', "void"},   {'M', "datetime"}, {'m', "timedelta"}};
    char name[64];
    snprintf(name, sizeof name, "%s", description);
    for (int i = 0; i < COUNT_OF(others); i++)
        if (*description == others[i].letter)
            snprintf(name, sizeof name, "%s%.40s", others[i].name, description + 1);
    /* A long double: "f16" counts bytes, and "float16" would pass for another type. */
    if (*description == 'f' || *description == 'c')
        snprintf(name, sizeof name, "%s%d", *description == 'f' ? "float" : "complex",
                 8 * (uint8_t)strtoul(description + 1, NULL, 10));
    return load_unknown_dtype(load, name);
}

static const char *skip_spaces(const char *at) {
    return at + strspn(at, " ");
}

/* The quote that closes the string at `opening`, or the end of the text. */
static const char *string_end(const char *opening) {
    const char *at = opening + 1;
    for (; *at && *at != *opening; at++)
        if (*at == '\\' && at[1])
            at++;
    return at;
}

/* Where the value of `key` starts in the header, a Python dict. Keys of nested values, such as
 * the field names of a structured type, are passed over. */
static const char *find_value(const char *text, const char *key) {
    int depth = 0;
    for (const char *at = text; *at; at++) {
        if (strchr("{[(", *at))
            depth++;
        else if (strchr("}])", *at))
            depth--;
        if (*at != '\'' && *at != '"')
            continue;
        const char *start = at + 1;
        at = string_end(at);
        if (!*at)
            break;
        const char *colon = skip_spaces(at + 1);
        bool is_key = (size_t)(at - start) == strlen(key) && text_starts(start, key);
        if (depth == 1 && *colon == ':' && is_key)
            return skip_spaces(colon + 1);
    }
    return NULL;
}

/* Counts axes past the limit too, so that the refusal can say how many there are. */
static bool parse_shape(const char *at, Header *header) {
    if (*at != '(')
        return false;
    at++;
    while (true) {
        at += strspn(at, ", ");
        if (!text_is_digit(*at))
            return *at == ')';
        char *end;
        header->shape[MIN(header->rank, LIMIT_RANK - 1)] = strtoll(at, &end, 10);
        header->rank++;
        at = *end == 'L' ? end + 1 : end; /* Python 2 */
    }
}

static bool parse_header(Load *load, const char *text, Header *header, Error *error) {
    const char *type = find_value(text, "descr");
    const char *shape = find_value(text, "shape");
    const char *order = find_value(text, "fortran_order");
    if (!type || !*type || !shape || !order || !parse_shape(shape, header))
        return fail_damaged(error, "its NumPy header lacks a descr, fortran_order or shape");
    header->fortran = text_starts(order, "True");
    char description[48];
    snprintf(description, sizeof description, "%.*s", (int)strcspn(type + 1, "'\""), type + 1);
    header->dtype = strchr("'\"", *type) ? npy_dtype(load, description, &header->big_endian)
                                         : load_unknown_dtype(load, "structured");
    return true;
}

static bool read_header(Load *load, Bytes *bytes, Header *header, Error *error) {
    enum { SHORTEST = 12, USUAL = 128 };
    char start[USUAL + 1] = {0};
    int64_t size = CLAMP(bytes->size, SHORTEST, USUAL);
    if (!bytes_read(bytes, 0, start, size, error))
        return false;
    if (memcmp(start, MAGIC, 6) != 0 || start[6] < 1 || start[6] > 3)
        return fail(error, "not a NumPy array of version 1, 2 or 3");
    int length_bytes = start[6] == 1 ? 2 : 4;
    int64_t length = (int64_t)load_le(start + 8, length_bytes);
    if (length > LIMIT_NPY_HEADER_BYTES)
        return fail(error, "its header is over the limit of %s bytes",
                    number_grouped(LIMIT_NPY_HEADER_BYTES).text);
    header->data_start = 8 + length_bytes + length;
    if (header->data_start <= size) {
        start[header->data_start] = '\0';
        return parse_header(load, start + 8 + length_bytes, header, error);
    }
    char *text = bytes_load(bytes, 8 + length_bytes, length, error);
    bool ok = text && parse_header(load, text, header, error);
    free(text);
    return ok;
}

bool npy_named_like_a_weight(const char *name) {
    static const char *const words[] = {"weight", "bias", "kernel", "embed", "param", "running_"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strstr(name, words[i]))
            return true;
    return false;
}

static bool load_array(Load *load, Bytes *bytes, const char *name, Error *error) {
    Model *model = load->model;
    Header header = {0};
    Array array = {0};
    if (!read_header(load, bytes, &header, error) ||
        !array_set_shape(&array, &model->arena, header.shape, header.rank, error))
        return fail_in(error, "%s", bytes->name);
    array.dtype = header.dtype;
    int64_t strides[LIMIT_RANK];
    int64_t stride = 1;
    for (int axis = 0; axis < array.rank; axis++) {
        strides[axis] = stride;
        stride *= array.shape[axis];
    }
    Storage storage = {bytes, header.data_start, 0, header.fortran ? strides : NULL,
                       .big_endian = header.big_endian};
    int64_t size = array.dtype->block_bytes ? dtype_bytes(array.dtype, array.count)
                                            : bytes->size - header.data_start;
    if (!stored_attach(&array, &model->arena, storage, ABSENT_CUT))
        load_report_cut(model, bytes, header.data_start + size, 0);
    size_t length = strlen(name) - (text_ends(name, ".npy") ? 4 : 0);
    Tensor *tensor = load_add_tensor(load, arena_substring(&model->arena, name, length), error);
    if (!tensor)
        return false;
    tensor_describe(tensor, &(Traits){.array = array, .bytes = size});
    tensor->kind = npy_named_like_a_weight(name) ? KIND_UNRECORDED : KIND_ARRAY;
    tensor->kind_guessed = true;
    return true;
}

static bool recognise_npy(const Load *load) {
    return text_starts(load->head, MAGIC);
}

static bool load_npy(Load *load, Error *error) {
    const char *name = text_after_last(load->bytes->name, '/');
    /* In a folder of arrays the prefix is this same name. */
    if (*load->part->prefix && strncmp(name, load->part->prefix, strlen(load->part->prefix)) == 0)
        load->part->prefix = "";
    return load_array(load, load->bytes, name, error);
}

static bool recognise_npz(const Load *load) {
    int64_t count = load->zip ? zip_member_count(load->zip) : NONE;
    for (int64_t i = 0; i < count; i++)
        if (text_ends(zip_member_name(load->zip, i), ".npy"))
            return true;
    return count == 0;
}

static bool load_npz(Load *load, Error *error) {
    for (int64_t i = 0; i < zip_member_count(load->zip); i++)
        zip_member_expect(load->zip, i, HEAD_BYTES);
    for (int64_t i = 0; i < zip_member_count(load->zip); i++) {
        const char *name = zip_member_name(load->zip, i);
        if (!progress_step(load->progress, 0, error))
            return false;
        if (!text_ends(name, ".npy") || text_starts(name, "__MACOSX/"))
            continue;
        Bytes *member = zip_member_open(load->zip, i, error);
        if (!member || !load_array(load, member, name, error))
            model_add_problem(load->model, "%s", error->text);
    }
    return true;
}

const Format format_npy = {"npy", recognise_npy, load_npy};
const Format format_npz = {"npz", recognise_npz, load_npz};
