#include "formats/torch/view.h"

#include "tensor/stored.h"

#define QUANTIZED(name, elements, bytes) \
    (&(const DType){name, elements, bytes, REPR_F32, NULL, "<f4", NULL})
#define RAW_BITS "its bits have no meaning to PyTorch, and are shown as unsigned integers"

static const TorchType types[] = {
    {"float32", "FloatStorage", 7, DTYPE_F32, NULL, NULL},
    {"bfloat16", "BFloat16Storage", 13, DTYPE_BF16, NULL, NULL},
    {"float16", "HalfStorage", 6, DTYPE_F16, NULL, NULL},
    {"float64", "DoubleStorage", 8, DTYPE_F64, NULL, NULL},
    {"int64", "LongStorage", 5, DTYPE_I64, NULL, NULL},
    {"int32", "IntStorage", 4, DTYPE_I32, NULL, NULL},
    {"int16", "ShortStorage", 3, DTYPE_I16, NULL, NULL},
    {"int8", "CharStorage", 2, DTYPE_I8, NULL, NULL},
    {"uint8", "ByteStorage", 1, DTYPE_U8, NULL, NULL},
    {"uint8", "UntypedStorage", 0, DTYPE_U8, NULL, NULL},
    {"uint16", NULL, 28, DTYPE_U16, NULL, NULL},
    {"uint32", NULL, 34, DTYPE_U32, NULL, NULL},
    {"uint64", NULL, 35, DTYPE_U64, NULL, NULL},
    {"bool", "BoolStorage", 12, DTYPE_BOOL, NULL, NULL},
    {"complex32", NULL, 9, DTYPE_C32, NULL, NULL},
    {"complex64", "ComplexFloatStorage", 10, DTYPE_C64, NULL, NULL},
    {"complex128", "ComplexDoubleStorage", 11, DTYPE_C128, NULL, NULL},
    {"float8_e4m3fn", NULL, 29, DTYPE_F8E4M3, NULL, NULL},
    {"float8_e5m2", NULL, 30, DTYPE_F8E5M2, NULL, NULL},
    {"float8_e4m3fnuz", NULL, 31, DTYPE_F8E4M3FNUZ, NULL, NULL},
    {"float8_e5m2fnuz", NULL, 32, DTYPE_F8E5M2FNUZ, NULL, NULL},
    {"float8_e8m0fnu", NULL, 33, DTYPE_F8E8M0, NULL, NULL},
    {"float4_e2m1fn_x2", NULL, 0, DTYPE_F4E2M1, NULL,
     "its shape counts values, where PyTorch's counts pairs"},
    {"bits8", NULL, 0, DTYPE_U8, NULL, RAW_BITS},
    {"bits16", NULL, 0, DTYPE_U16, NULL, RAW_BITS},
    {"bits1x8", NULL, 0, DTYPE_U8, NULL, RAW_BITS},
    {"bits2x4", NULL, 0, DTYPE_U8, NULL, RAW_BITS},
    {"bits4x2", NULL, 0, DTYPE_U8, NULL, RAW_BITS},
    {"qint8", "QInt8Storage", 0, DTYPE_I8, QUANTIZED("qint8", 1, 1), NULL},
    {"quint8", "QUInt8Storage", 0, DTYPE_U8, QUANTIZED("quint8", 1, 1), NULL},
    {"qint32", "QInt32Storage", 0, DTYPE_I32, QUANTIZED("qint32", 1, 4), NULL},
    {"quint4x2", "QUInt4x2Storage", 0, DTYPE_U4, QUANTIZED("quint4x2", 2, 1), NULL},
    {"quint2x4", "QUInt2x4Storage", 0, DTYPE_U2, QUANTIZED("quint2x4", 4, 1), NULL},
};

const TorchType *torch_type_named(const char *name) {
    name = text_after_last(name, '.');
    for (int i = 0; i < COUNT_OF(types); i++)
        if (text_equal(name, types[i].name))
            return &types[i];
    return NULL;
}

const TorchType *torch_type_stored_in(const char *storage_class) {
    storage_class = text_after_last(storage_class, '.');
    for (int i = 0; i < COUNT_OF(types); i++)
        if (text_equal(storage_class, types[i].storage))
            return &types[i];
    return NULL;
}

const TorchType *torch_type_exported(int64_t number) {
    for (int i = 0; number && i < COUNT_OF(types); i++)
        if (number == types[i].exported)
            return &types[i];
    return NULL;
}

/* ("storage", class, key, device, count), and in the legacy layout None or (key, first, count). */
bool torch_storage_id(const Pickled *persistent, StorageId *id) {
    const Pickled *fields = pickle_is(persistent, PICKLE_PERSISTENT) ? persistent->items[0] : NULL;
    *id = (StorageId){.class_name = pickle_global(pickle_item(fields, 1)),
                      .key = pickle_text(pickle_item(fields, 2)),
                      .device = pickle_text(pickle_item(fields, 3))};
    id->type = torch_type_stored_in(id->class_name);
    if (!pickle_int(pickle_item(fields, 2), &id->number))
        id->number = NONE;
    const Pickled *part = pickle_item(fields, 5);
    pickle_int(pickle_item(part, 1), &id->first);
    return text_equal(pickle_text(pickle_item(fields, 0)), "storage") &&
           pickle_int(pickle_item(part, 2) ? part->items[2] : pickle_item(fields, 4), &id->count) &&
           id->first >= 0;
}

bool torch_view_read(View *view, const char *rebuilder, const Pickled *arguments, Error *error) {
    bool typed = text_ends(rebuilder, "_v3");
    bool quantized = text_ends(rebuilder, "qtensor");
    view->rank = pickle_ints(pickle_item(arguments, 2), view->shape, LIMIT_RANK);
    if (view->rank == NONE || !pickle_int(pickle_item(arguments, 1), &view->first) ||
        pickle_ints(pickle_item(arguments, 3), view->strides, LIMIT_RANK) != view->rank)
        return fail_damaged(error, "it needs an offset, and a shape and strides of whole numbers");
    view->type_name = typed ? pickle_global(pickle_item(arguments, 6)) : view->storage.class_name;
    view->type = typed ? torch_type_named(view->type_name) : view->storage.type;
    view->requires_grad = pickle_true(pickle_item(arguments, quantized ? 5 : 4));
    const Pickled *flags = pickle_item(arguments, typed ? 7 : 6);
    view->conjugated = pickle_true(pickle_field(flags, "conj"));
    view->negated = pickle_true(pickle_field(flags, "neg"));
    return true;
}

/* A tensor with attributes is (function, class, arguments, attributes), and a parameter (data). */
bool torch_view_of(const Pickled *value, View *view, Error *error) {
    if (text_starts(pickle_class(value), "torch._utils._rebuild_parameter"))
        value = pickle_argument(value, 0);
    const char *function = pickle_class(value);
    const Pickled *arguments = pickle_is(value, PICKLE_OBJECT) ? value->call->arguments : NULL;
    if (text_starts(function, "torch._tensor._rebuild_from_type")) {
        function = pickle_global(pickle_item(arguments, 0));
        arguments = pickle_item(arguments, 2);
    }
    if (!text_starts(function, "torch._utils._rebuild_tensor") ||
        !torch_storage_id(pickle_item(arguments, 0), &view->storage))
        return fail(error, "it holds something other than a plain tensor");
    return torch_view_read(view, function, arguments, error);
}

/* A float4 element is two values. They widen the last axis or, if that is strided, add one. */
static void split_pairs(View *view) {
    int last = view->rank - 1;
    bool widens = last >= 0 && (view->strides[last] == 1 || view->shape[last] <= 1);
    for (int axis = 0; axis < view->rank; axis++)
        view->strides[axis] = capped_mul(view->strides[axis], 2);
    view->first = capped_mul(view->first, 2);
    if (!widens) {
        last = view->rank++;
        view->shape[last] = 1;
    }
    view->shape[last] = capped_mul(view->shape[last], 2);
    view->strides[last] = 1;
}

bool torch_view_attach(const View *view, Array *array, Arena *arena, Bytes *bytes, bool big_endian,
                       Error *error) {
    View own = *view;
    if (view->type && view->type->stored == DTYPE_F4E2M1 && view->rank <= LIMIT_RANK)
        split_pairs(&own);
    if (!array_set_shape(array, arena, own.shape, own.rank, error))
        return false;
    if (!view->type)
        return true;
    array->dtype = &plain_dtypes[view->type->stored];
    int64_t first = own.first < 0 ? NONE : capped_add(own.first, view->storage.first);
    Storage storage = {bytes, 0, first, own.strides, .big_endian = big_endian};
    return !bytes || stored_attach(array, arena, storage, "it reaches outside its storage") ||
           fail_damaged(error, "%s", array->absence);
}

int64_t torch_view_bytes(const View *view, const Array *array) {
    int64_t count = array->count;
    for (int axis = 0; count && axis < view->rank; axis++)
        count /= view->strides[axis] ? 1 : view->shape[axis];
    return array->dtype ? dtype_bytes(array->dtype, count) : 0;
}

const char *torch_view_identity(const View *view, Arena *arena, uintptr_t storage) {
    Text text = {0};
    text_addf(&text, "%llx %p %d%d %lld %lld", (unsigned long long)storage,
              (const void *)view->type, view->conjugated, view->negated,
              (long long)view->storage.first, (long long)view->first);
    for (int axis = 0; axis < view->rank; axis++)
        text_addf(&text, " %lld:%lld", (long long)view->shape[axis],
                  (long long)(view->shape[axis] > 1 ? view->strides[axis] : 0));
    const char *identity = arena_string(arena, text_string(&text));
    text_free(&text);
    return identity;
}
