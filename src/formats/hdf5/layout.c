#include "formats/hdf5/layout.h"

/* The last size is that of an element. */
static bool take_chunk_shape(Fields *fields, int count, int width, const Elements *elements,
                             ChunkLayout *chunks) {
    if (count != elements->space_rank + 1 || width < 1 || width > 8)
        return false;
    chunks->rank = elements->space_rank;
    int64_t element_size = elements->type.size;
    for (int i = elements->space_rank; i < elements->rank; i++)
        element_size = capped_mul(element_size, elements->shape[i]);
    chunks->plain_size = element_size;
    for (int i = 0; i < chunks->rank; i++) {
        chunks->shape[i] = take_size(fields, width);
        chunks->plain_size = capped_mul(chunks->plain_size, chunks->shape[i]);
    }
    chunks->single_size = chunks->plain_size;
    return take_size(fields, width) == element_size && chunks->plain_size &&
           chunks->plain_size < HDF5_BEYOND;
}

static bool take_new_chunks(Fields *fields, const Elements *elements, const Hdf5Units *units,
                            ChunkLayout *chunks) {
    enum { PLAIN_EDGES = 1, SINGLE_IS_FILTERED = 2 };
    /* Each index repeats these in its own header. */
    static const int settings_sizes[INDEX_COUNT] = {
        [INDEX_FIXED_ARRAY] = 1, [INDEX_EXTENSIBLE_ARRAY] = 5, [INDEX_TREE] = 6};
    int flags = take_byte(fields);
    int count = take_byte(fields);
    if (!take_chunk_shape(fields, count, take_byte(fields), elements, chunks))
        return false;
    int kind = take_byte(fields);
    if (kind == INDEX_OLD_TREE || kind >= INDEX_COUNT)
        return false;
    chunks->kind = (IndexKind)kind;
    chunks->has_plain_edges = flags & PLAIN_EDGES;
    if (kind == INDEX_SINGLE && (flags & SINGLE_IS_FILTERED)) {
        chunks->single_size = take_length(fields, units);
        chunks->single_skipped = (uint32_t)take_number(fields, 4);
    }
    skip_fields(fields, settings_sizes[kind]);
    chunks->address = take_address(fields, units);
    return true;
}

/* Versions 1 and 2, from before HDF5 1.6.3. */
static bool take_early(Fields *fields, const Elements *elements, const Hdf5Units *units,
                       Hdf5Layout *layout) {
    int count = take_byte(fields);
    layout->class = (LayoutClass)take_byte(fields);
    skip_fields(fields, 5);
    if (layout->class == LAYOUT_COMPACT) {
        skip_fields(fields, INT64_C(4) * count);
        layout->compact = take_fields(fields, take_size(fields, 4));
        return true;
    }
    layout->address = take_address(fields, units);
    layout->chunks.address = layout->address;
    if (layout->class == LAYOUT_CHUNKED)
        return take_chunk_shape(fields, count, 4, elements, &layout->chunks);
    return layout->class == LAYOUT_CONTIGUOUS;
}

static bool take_later(Fields *fields, int version, const Elements *elements,
                       const Hdf5Units *units, Hdf5Layout *layout) {
    layout->class = (LayoutClass)take_byte(fields);
    if (layout->class == LAYOUT_COMPACT) {
        layout->compact = take_fields(fields, take_short(fields));
    } else if (layout->class == LAYOUT_CONTIGUOUS) {
        layout->address = take_address(fields, units);
        layout->size = take_length(fields, units);
    } else if (layout->class == LAYOUT_CHUNKED && version == 3) {
        int count = take_byte(fields);
        layout->chunks.address = take_address(fields, units);
        return take_chunk_shape(fields, count, 4, elements, &layout->chunks);
    } else if (layout->class == LAYOUT_CHUNKED) {
        return take_new_chunks(fields, elements, units, &layout->chunks);
    }
    return layout->class <= LAYOUT_VIRTUAL;
}

bool h5_layout_parse(Hdf5Layout *layout, Fields fields, const Elements *elements,
                     const Hdf5Units *units, Error *error) {
    *layout = (Hdf5Layout){.size = HDF5_BEYOND};
    int version = take_byte(&fields);
    if (version > 5)
        return fail(error, "its layout has version %d, and only 1 to 5 are known", version);
    bool ok = version < 3 ? take_early(&fields, elements, units, layout)
                          : take_later(&fields, version, elements, units, layout);
    return (ok && version && !fields.is_short) || fail_damaged(error, "its layout is damaged");
}

static const struct {
    const char *name;
    int id;
    int filter; /* or NONE */
} known_filters[] = {
    {"deflate", 1, FILTER_DEFLATE},
    {"shuffle", 2, FILTER_SHUFFLE},
    {"fletcher32", 3, FILTER_FLETCHER32},
    {"szip", 4, NONE},
    {"nbit", 5, NONE},
    {"scaleoffset", 6, NONE},
    {"LZO", 305, NONE},
    {"bzip2", 307, NONE},
    {"LZF", 32000, FILTER_LZF},
    {"Blosc", 32001, NONE},
    {"LZ4", 32004, NONE},
    {"bitshuffle", 32008, NONE},
    {"ZFP", 32013, NONE},
    {"zstd", 32015, FILTER_ZSTD},
    {"Blosc2", 32026, NONE},
};

#define REPACK "; copy the file with h5repack -f NONE"

static bool add_filter(Pipeline *pipeline, int id, Error *error) {
    for (int i = 0; i < COUNT_OF(known_filters); i++) {
        if (known_filters[i].id != id)
            continue;
        if (known_filters[i].filter == NONE)
            return fail(error, "its filter, %s, is not read" REPACK, known_filters[i].name);
        pipeline->filters[pipeline->count++] = (Filter)known_filters[i].filter;
        return true;
    }
    return fail(error, "its filter, number %d, is not read" REPACK, id);
}

static bool take_filter(Fields *fields, int version, Pipeline *pipeline, Error *error) {
    enum { FIRST_NAMED = 256 };
    int id = take_short(fields);
    int name_size = version == 1 || id >= FIRST_NAMED ? take_short(fields) : 0;
    skip_fields(fields, 2); /* whether it is optional */
    int64_t settings_size = INT64_C(4) * take_short(fields);
    skip_fields(fields, name_size);
    Fields settings =
        take_fields(fields, version == 1 ? padded_to_8(settings_size) : settings_size);
    if (fields->is_short)
        return fail_damaged(error, "its list of filters is damaged");
    if (!add_filter(pipeline, id, error))
        return false;
    if (pipeline->filters[pipeline->count - 1] != FILTER_SHUFFLE)
        return true;
    int64_t size = take_size(&settings, 4);
    if (size < 1 || size > INT32_MAX ||
        (pipeline->shuffled_size && pipeline->shuffled_size != size))
        return fail_damaged(error, "its list of filters is damaged");
    pipeline->shuffled_size = (int)size;
    return true;
}

bool h5_filters_parse(Pipeline *pipeline, Fields fields, Error *error) {
    *pipeline = (Pipeline){0};
    int version = take_byte(&fields);
    int count = take_byte(&fields);
    skip_fields(&fields, version == 1 ? 6 : 0);
    if (version < 1 || version > 2)
        return fail_damaged(error, "its list of filters is damaged");
    if (count > MOST_FILTERS)
        return fail(error, "it has more than %d filters" REPACK, MOST_FILTERS);
    for (int i = 0; i < count; i++)
        if (!take_filter(&fields, version, pipeline, error))
            return false;
    return true;
}

Fields h5_fill_parse(Fields fields, bool is_old) {
    enum { HAS_VALUE = 32, NEVER_APPLIED = 1 }; /* h5py gives zeros for one that is not */
    bool has_value = is_old;
    if (!is_old && take_byte(&fields) < 3) {
        skip_fields(&fields, 1); /* when it is allocated */
        int when = take_byte(&fields);
        has_value = take_byte(&fields) && when != NEVER_APPLIED;
    } else if (!is_old) {
        int flags = take_byte(&fields);
        has_value = (flags & HAS_VALUE) && (flags >> 2 & 3) != NEVER_APPLIED;
    }
    return take_fields(&fields, has_value ? take_size(&fields, 4) : 0);
}
