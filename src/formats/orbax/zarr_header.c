#include "formats/orbax/zarr.h"

#include "formats/numpy/npy.h"
#include "tensor/ml_dtypes.h"

#include <math.h>

/* NONE unless it is a list of whole numbers that are not negative. */
static int read_sizes(const cJSON *list, int64_t *sizes) {
    int count = 0;
    for (const cJSON *item = cJSON_IsArray(list) ? list->child : NULL; item; item = item->next) {
        if (count == LIMIT_RANK || !json_to_int(item, &sizes[count]) || sizes[count] < 0)
            return NONE;
        count++;
    }
    return cJSON_IsArray(list) ? count : NONE;
}

static bool read_chunk_shape(const ZarrHeader *header, const cJSON *list, int64_t *sizes,
                             Error *error) {
    bool ok = read_sizes(list, sizes) == header->array.rank;
    for (int axis = 0; ok && axis < header->array.rank; axis++)
        ok = sizes[axis] > 0 || !header->array.count;
    return ok || fail_damaged(error, "the shape of its chunks does not fit it");
}

/* NumPy's "<f4", or a name such as "bfloat16". */
static void read_dtype(Load *load, const cJSON *type, ZarrHeader *header) {
    const char *name = cJSON_IsString(type) ? type->valuestring : json_string(type, "name");
    if (!name || strlen(name) > LIMIT_WORD_BYTES)
        name = "structured";
    bool has_order = *name && strchr("<>|", *name);
    header->array.dtype =
        has_order ? npy_dtype(load, name, &header->grid.big_endian) : ml_dtype_named(name);
    if (!header->array.dtype)
        header->array.dtype = load_unknown_dtype(load, name);
}

/* A type of one or two bytes has few enough codes to try them all. */
static bool encode_narrow(double real, const DType *dtype, uint8_t *out) {
    for (uint32_t code = 0; code < 1U << 8 * dtype->block_bytes; code++) {
        float value;
        memcpy(out, &code, (size_t)dtype->block_bytes);
        dtype->decode(out, 1, &value);
        if (isnan(real) ? isnan(value) : value == (float)real)
            return true;
    }
    return false;
}

static bool encode_real(const cJSON *number, const DType *dtype, uint8_t *out) {
    double real;
    if (!json_to_real(number, &real))
        return false;
    if (dtype == DTYPE(F64))
        memcpy(out, &real, sizeof real);
    else if (dtype == DTYPE(F32))
        memcpy(out, &(float){(float)real}, sizeof(float));
    else
        return encode_narrow(real, dtype, out);
    return true;
}

/* False for one that is not understood. A chunk that needs it is then an error. */
static bool encode_fill(const cJSON *fill, const DType *dtype, uint8_t *out) {
    if (!fill || cJSON_IsNull(fill))
        return dtype != DTYPE(F8E8M0); /* which has no zero */
    if (dtype->repr == REPR_F32 || dtype->repr == REPR_F64)
        return encode_real(fill, dtype, out);
    if (dtype->repr == REPR_C128) {
        const DType *part = dtype == DTYPE(C64) ? DTYPE(F32) : DTYPE(F64);
        if (!cJSON_IsArray(fill))
            return encode_real(fill, part, out);
        return cJSON_GetArraySize(fill) == 2 && encode_real(fill->child, part, out) &&
               encode_real(fill->child->next, part, out + part->block_bytes);
    }
    int64_t whole = cJSON_IsTrue(fill);
    bool is_whole = cJSON_IsBool(fill) || json_to_int(fill, &whole);
    memcpy(out, &whole, sizeof whole);
    return is_whole;
}

static void add_filter(ZarrHeader *header, const char *name) {
    static const struct {
        const char *name;
        Filter filter;
    } filters[] = {{"zstd", FILTER_ZSTD},
                   {"gzip", FILTER_DEFLATE},
                   {"zlib", FILTER_DEFLATE},
                   {"crc32c", FILTER_CRC32C}};
    Pipeline *pipeline = &header->grid.pipeline;
    for (int i = 0; i < COUNT_OF(filters) && pipeline->count < MOST_FILTERS; i++) {
        if (text_equal(name, filters[i].name)) {
            pipeline->filters[pipeline->count++] = filters[i].filter;
            return;
        }
    }
    header->unread = name ? name : "a codec without a name";
}

static void read_separator(ZarrHeader *header, const char *separator, char otherwise) {
    header->separator = otherwise;
    if (text_equal(separator, "/") || text_equal(separator, "."))
        header->separator = *separator;
    else if (separator)
        header->unread = "an unknown separator";
}

static bool parse_version_2(const cJSON *json, ZarrHeader *header, Error *error) {
    int rank = header->array.rank;
    if (text_equal(json_string(json, "order"), "F")) {
        for (int axis = 0; axis < rank; axis++)
            header->order[axis] = rank - 1 - axis;
        header->grid.order = header->order;
    }
    const cJSON *filters = json_get(json, "filters");
    for (const cJSON *filter = filters ? filters->child : NULL; filter; filter = filter->next)
        add_filter(header, json_string(filter, "id"));
    const cJSON *compressor = json_get(json, "compressor");
    if (compressor && !cJSON_IsNull(compressor))
        add_filter(header, json_string(compressor, "id"));
    read_separator(header, json_string(json, "dimension_separator"), '.');
    return read_chunk_shape(header, json_get(json, "chunks"), header->outer, error);
}

/* One without settings may be just its name. */
static const char *name_of(const cJSON *extension) {
    const char *name = cJSON_GetStringValue(extension);
    return name ? name : json_string(extension, "name");
}

static const cJSON *settings_of(const cJSON *extension) {
    return json_get(extension, "configuration");
}

static bool is_big_endian(const cJSON *codec) {
    return text_equal(json_string(settings_of(codec), "endian"), "big");
}

static bool read_order(const cJSON *codec, ZarrHeader *header) {
    int64_t order[LIMIT_RANK];
    int rank = read_sizes(json_get(settings_of(codec), "order"), order);
    bool is_taken[LIMIT_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (order[axis] >= rank || is_taken[order[axis]])
            return false;
        is_taken[order[axis]] = true;
        header->order[axis] = (int)order[axis];
    }
    header->grid.order = header->order;
    return rank == header->array.rank;
}

static const cJSON *first_of(const cJSON *list) {
    return cJSON_IsArray(list) ? list->child : NULL;
}

/* They reorder the axes, make bytes of the values, and then filter those. */
static void read_codecs(const cJSON *codec, ZarrHeader *header) {
    if (text_equal(name_of(codec), "transpose") && read_order(codec, header))
        codec = codec->next;
    if (!text_equal(name_of(codec), "bytes")) {
        header->unread = name_of(codec) ? name_of(codec) : "no codec";
        return;
    }
    header->grid.big_endian = is_big_endian(codec);
    for (codec = codec->next; codec; codec = codec->next)
        add_filter(header, name_of(codec));
}

static bool read_sharding(const cJSON *settings, ZarrHeader *header, Error *error) {
    const cJSON *index = first_of(json_get(settings, "index_codecs"));
    const cJSON *checksum = index ? index->next : NULL;
    if (!text_equal(name_of(index), "bytes") || is_big_endian(index) ||
        (checksum && (checksum->next || !text_equal(name_of(checksum), "crc32c"))))
        header->unread = "an unknown index of shards";
    bool is_first = text_equal(json_string(settings, "index_location"), "start");
    header->grid.sharding = (Sharding){header->outer, is_first, checksum};
    header->grid.shape = header->inner;
    read_codecs(first_of(json_get(settings, "codecs")), header);
    return read_chunk_shape(header, json_get(settings, "chunk_shape"), header->inner, error);
}

static bool parse_version_3(const cJSON *json, ZarrHeader *header, Error *error) {
    const cJSON *keys = json_get(json, "chunk_key_encoding");
    bool is_default = text_equal(name_of(keys), "default");
    header->key_start = is_default ? "c" : "";
    read_separator(header, json_string(settings_of(keys), "separator"), is_default ? '/' : '.');
    if (!is_default && !text_equal(name_of(keys), "v2"))
        header->unread = "unknown keys";
    if (first_of(json_get(json, "storage_transformers")))
        header->unread = "a storage transformer";
    const cJSON *grid = json_get(json, "chunk_grid");
    if (!text_equal(name_of(grid), "regular")) {
        header->unread = "an irregular grid";
        return true;
    }
    if (!read_chunk_shape(header, json_get(settings_of(grid), "chunk_shape"), header->outer, error))
        return false;
    const cJSON *codec = first_of(json_get(json, "codecs"));
    if (codec && text_equal(name_of(codec), "sharding_indexed") && !codec->next)
        return read_sharding(settings_of(codec), header, error);
    read_codecs(codec, header);
    return true;
}

bool zarr_parse(Load *load, const cJSON *json, ZarrHeader *header, Error *error) {
    header->array.rank = NONE;
    header->key_start = "";
    header->grid.shape = header->outer;
    int64_t version = json_int(json, "zarr_format", NONE);
    if (version != 2 && version != 3)
        return fail(error, "its header is not one of zarr 2 or 3");
    read_dtype(load, json_get(json, version == 2 ? "dtype" : "data_type"), header);
    int rank = read_sizes(json_get(json, "shape"), header->shape);
    if (rank == NONE)
        return fail_damaged(error, "it needs a shape of at most %d whole numbers", LIMIT_RANK);
    if (!array_borrow_shape(&header->array, header->shape, rank, error))
        return false;
    if (encode_fill(json_get(json, "fill_value"), header->array.dtype, header->fill))
        header->grid.fill = header->fill;
    return version == 2 ? parse_version_2(json, header, error)
                        : parse_version_3(json, header, error);
}
