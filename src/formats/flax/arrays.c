#include "formats/flax/arrays.h"

#include "base/number.h"
#include "tensor/ml_dtypes.h"
#include "tensor/stored.h"

enum { LONGEST_WORD = 63, ARRAY_FIELDS = 3 };

typedef struct {
    char text[LONGEST_WORD + 1];
} ShortWord;

static bool read_word(Cursor *cursor, const char *what, ShortWord *word, Error *error) {
    PackItem item;
    *word = (ShortWord){0};
    if (!pack_expect(cursor, PACK_STRING, what, &item, error))
        return false;
    if (item.number > LONGEST_WORD)
        return fail_damaged(error, "%s is too long", what);
    return cursor_read(cursor, word->text, item.number, error);
}

/* A tuple is a list, or a map whose keys count from "0". Gives the index of its next item. */
static bool read_index(Cursor *cursor, const PackItem *tuple, int64_t *index, Error *error) {
    ShortWord key;
    if (tuple->kind == PACK_LIST)
        return true;
    if (!read_word(cursor, "the number of an item", &key, error))
        return false;
    bool fits = text_to_int(key.text, index) && *index >= 0 && *index < tuple->number;
    return fits || fail_damaged(error, "an array in pieces has an item '%s'", key.text);
}

static bool read_shape(Cursor *cursor, PackKind kind, FlaxArray *array, Error *error) {
    PackItem tuple;
    if (!pack_expect(cursor, kind, "an array's shape", &tuple, error))
        return false;
    for (int axis = 0; axis < LIMIT_RANK; axis++)
        array->shape[axis] = NONE;
    for (int64_t i = 0; tuple.number <= LIMIT_RANK && i < tuple.number; i++) {
        int64_t axis = i;
        PackItem size;
        if (!read_index(cursor, &tuple, &axis, error) ||
            !pack_expect(cursor, PACK_INT, "a size", &size, error))
            return false;
        array->shape[axis] = size.number;
    }
    return array_borrow_shape(&array->traits.array, array->shape, tuple.number, error);
}

static bool check_size(const FlaxArray *array, Error *error) {
    const Array *form = &array->traits.array;
    int64_t needed = dtype_bytes(form->dtype, form->count);
    if (!form->dtype->block_bytes || needed == array->traits.bytes)
        return true;
    return fail_damaged(error, "it has %s, where its shape and dtype take %s",
                        number_counted(array->traits.bytes, "byte").text,
                        number_grouped(needed).text);
}

bool flax_read_array(Load *load, Cursor *cursor, int64_t size, FlaxArray *array, Error *error) {
    int64_t end = cursor->at + size;
    PackItem fields;
    PackItem data;
    ShortWord type;
    array->traits = (Traits){0};
    if (!pack_expect(cursor, PACK_LIST, "an array", &fields, error) ||
        !read_shape(cursor, PACK_LIST, array, error) ||
        !read_word(cursor, "the name of an array's dtype", &type, error) ||
        !pack_expect(cursor, PACK_BINARY, "an array's values", &data, error))
        return false;
    if (fields.number != ARRAY_FIELDS || cursor->at + data.number != end)
        return fail_damaged(error, "an array's values do not end where it does");
    const DType *dtype = ml_dtype_named(type.text);
    array->traits.array.dtype = dtype ? dtype : load_unknown_dtype(load, type.text);
    array->traits.bytes = data.number;
    array->offset = cursor->at;
    cursor->at = end;
    if (end > cursor->bytes->size) {
        array->traits.array.absence = ABSENT_CUT;
        array->offset = NONE;
    }
    return check_size(array, error);
}

typedef struct {
    int64_t offset, size; /* in the file */
    int64_t start;        /* in the array */
} Piece;

/* The bytes of an array, without the headers between its pieces. */
typedef struct {
    Bytes bytes;
    Bytes *file;
    Piece *pieces;
    int count;
} Pieces;

/* The part of the file that has the start of a range. */
static Piece find_part(const Pieces *all, int64_t offset, int64_t size) {
    const Piece *piece = all->pieces;
    for (int count = all->count; count > 1; count -= count / 2)
        if (piece[count / 2].start <= offset)
            piece += count / 2;
    int64_t skipped = offset - piece->start;
    return (Piece){piece->offset + skipped, MIN(size, piece->size - skipped), offset};
}

static bool read_pieces(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    const Pieces *all = (const Pieces *)bytes;
    for (int64_t done = 0; done < (int64_t)size;) {
        Piece part = find_part(all, offset + done, (int64_t)size - done);
        if (!bytes_read_unconfirmed(all->file, part.offset, (char *)out + done, part.size, error))
            return false;
        done += part.size;
    }
    return true;
}

static bool confirm_pieces(Bytes *bytes, Error *error) {
    return bytes_confirm(((const Pieces *)bytes)->file, error);
}

static void add_piece_needs(Needs *needs, Bytes *bytes, int64_t offset, int64_t size) {
    const Pieces *all = (const Pieces *)bytes;
    for (int64_t done = 0; done < size;) {
        Piece part = find_part(all, offset + done, size - done);
        needs_add(needs, all->file, part.offset, part.size);
        done += part.size;
    }
}

static bool read_piece(Load *load, Cursor *cursor, Piece *piece, FlaxArray *array, Error *error) {
    PackItem item;
    FlaxArray own;
    if (!pack_expect(cursor, PACK_EXTENSION, "a piece of an array", &item, error) ||
        !flax_read_array(load, cursor, item.number, &own, error))
        return false;
    Array *whole = &array->traits.array;
    const DType *dtype = own.traits.array.dtype;
    if (piece->size || !own.traits.bytes ||
        (whole->dtype && !text_equal(whole->dtype->name, dtype->name)))
        return fail_damaged(error, "the pieces of an array do not belong together");
    whole->dtype = dtype;
    whole->absence = own.traits.array.absence;
    *piece = (Piece){own.offset, .size = own.traits.bytes};
    array->traits.bytes += piece->size;
    return true;
}

static bool read_all_pieces(Load *load, Cursor *cursor, Pieces *all, FlaxArray *array,
                            Error *error) {
    PackItem tuple;
    if (!pack_expect(cursor, PACK_MAP, "the pieces of an array", &tuple, error))
        return false;
    if (all->pieces || !tuple.number || tuple.number > LIMIT_FLAX_PIECES)
        return fail_damaged(error, "an array has no pieces, or over the limit of %s",
                            number_grouped(LIMIT_FLAX_PIECES).text);
    all->count = (int)tuple.number;
    all->pieces = arena_array(&load->model->arena, Piece, all->count);
    for (int i = 0; i < all->count && !array->traits.array.absence; i++) {
        int64_t index = 0;
        if (!read_index(cursor, &tuple, &index, error) ||
            !read_piece(load, cursor, &all->pieces[index], array, error))
            return false;
    }
    for (int i = 1; i < all->count; i++)
        all->pieces[i].start = all->pieces[i - 1].start + all->pieces[i - 1].size;
    return true;
}

static bool read_field(Load *load, Cursor *cursor, Pieces *all, FlaxArray *array, Error *error) {
    ShortWord key;
    if (!read_word(cursor, "a key of an array in pieces", &key, error))
        return false;
    if (text_equal(key.text, "shape"))
        return read_shape(cursor, PACK_MAP, array, error);
    if (text_equal(key.text, "chunks"))
        return read_all_pieces(load, cursor, all, array, error);
    return fail_damaged(error, "an array in pieces has a key '%s'", key.text);
}

bool flax_read_pieces(Load *load, Cursor *cursor, int64_t pairs, FlaxArray *array, Error *error) {
    Pieces *all = arena_new(&load->model->arena, Pieces);
    Array *whole = &array->traits.array;
    *array = (FlaxArray){.traits.array.rank = NONE, .offset = NONE};
    if (!pack_expect(cursor, PACK_BOOL, "true", &(PackItem){0}, error))
        return false;
    for (int64_t i = 1; i < pairs && !whole->absence; i++)
        if (!read_field(load, cursor, all, array, error))
            return false;
    if (whole->absence) {
        array->traits.bytes = dtype_bytes(whole->dtype, whole->count);
        return true;
    }
    if (!whole->dtype || whole->rank == NONE)
        return fail_damaged(error, "an array in pieces lacks those, or its shape");
    if (!check_size(array, error))
        return false;
    all->file = load->bytes;
    all->bytes =
        (Bytes){all->file->name, array->traits.bytes, read_pieces, .confirm = confirm_pieces};
    Storage storage = {.bytes = &all->bytes, .add_needs = add_piece_needs};
    stored_attach(whole, &load->model->arena, storage, ABSENT_CUT);
    return true;
}
