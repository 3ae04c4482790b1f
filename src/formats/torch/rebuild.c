#include "formats/torch/rebuild.h"

#include "formats/torch/numpy.h"
#include "tensor/stored.h"

enum { MOST_WRAPPERS = 8 };

/* A call on its way to a tensor. */
typedef struct {
    Walker *walker;
    Rebuilt *rebuilt;
    const char *function;
    const Pickled *arguments, *state;
    int depth;
    Error *error;
} Call;

typedef bool Rebuilder(const Call *call);

static bool rebuild_value(Call call, const Pickled *value);
static bool dispatch(const Call *call);

static Arena *arena_of(const Call *call) {
    return &call->walker->load->model->arena;
}

static const Pickled *argument(const Call *call, int index) {
    return pickle_item(call->arguments, index);
}

static const char *identity_of(const Call *call, const void *owner) {
    return arena_printf(&call->walker->archive->scratch, "%p", owner);
}

/* Where the index of what has been made of a string is kept. Values can share one string. */
static int *embedded_index(const Call *call, const Pickled *string, const char *use) {
    Walker *walker = call->walker;
    return map_at(&walker->embedded_keys,
                  arena_printf(&walker->archive->scratch, "%s %p %d", use,
                               (const void *)string->text, string->widened));
}

/* `storage` is NULL when it is missing, with the reason in the call's error. */
static bool rebuild_view(const Call *call, const View *view, Bytes *storage) {
    Walker *walker = call->walker;
    Rebuilt *rebuilt = call->rebuilt;
    Array *array = &rebuilt->array;
    rebuilt->device = view->storage.device;
    rebuilt->requires_grad = view->requires_grad;
    if (view->type)
        rebuilt->note = view->type->note;
    else
        array->dtype = load_unknown_dtype(walker->load, text_after_last(view->type_name, '.'));
    bool ok = torch_view_attach(view, array, arena_of(call), storage, walker->archive->big_endian,
                                call->error);
    if (array->rank == NONE)
        return false;
    rebuilt->bytes = torch_view_bytes(view, array);
    if (!storage)
        array->absence = "its storage is not in the file";
    if (!ok && walker->archive->needed) {
        array->absence = ABSENT_CUT;
        walker->cut++;
        return true;
    }
    torch_apply_signs(view, array, arena_of(call));
    if (storage && array->count)
        rebuilt->identity =
            torch_view_identity(view, &walker->archive->scratch, (uintptr_t)storage);
    return ok && storage;
}

/* pickle.dump, unlike torch.save, puts each storage inside the pickle, as a whole legacy file. */
static bool open_embedded(const Call *call, const Pickled *content, Embedded *embedded) {
    Archive *outer = call->walker->archive;
    Archive inner = {.arena = arena_of(call), .progress = outer->progress};
    StorageId *id = &embedded->id;
    inner.bytes = pickle_payload(&outer->pickle, content, inner.arena, call->error);
    bool ok = inner.bytes && archive_open(&inner, "data", call->error);
    if (ok)
        archive_record_imports(&inner, call->walker->load->model, call->walker->load->file);
    if (ok && !torch_storage_id(inner.pickle.root, id))
        ok = fail_damaged(call->error, "it has no storage");
    if (ok) {
        embedded->bytes = archive_storage(&inner, id->key, call->error);
        ok = embedded->bytes;
    }
    if (ok) {
        id->key = "";
        id->device = arena_string(&outer->scratch, id->device);
        id->class_name = arena_string(&outer->scratch, id->class_name);
    }
    archive_close(&inner);
    return ok;
}

static bool find_embedded(const Call *call, const Pickled *content, Embedded *embedded) {
    Walker *walker = call->walker;
    if (!pickle_is(content, PICKLE_BYTES) && !pickle_is(content, PICKLE_TEXT))
        return fail_damaged(call->error, "it has no storage");
    int *index = embedded_index(call, content, "storage");
    if (*index == NONE) {
        bool ok = open_embedded(call, content, embedded);
        *index = walker->embedded.count;
        vec_push(&walker->embedded, ok ? *embedded : (Embedded){0});
        return ok;
    }
    *embedded = walker->embedded.items[*index];
    return embedded->bytes || fail_damaged(call->error, "its storage is damaged");
}

static bool is_embedded(const Pickled *value) {
    return text_equal(pickle_class(value), "torch.storage._load_from_bytes");
}

/* Leaves the bytes NULL, with an error, if the file lacks them. */
static bool find_storage(const Call *call, const Pickled *value, Embedded *storage) {
    if (is_embedded(value))
        return find_embedded(call, pickle_argument(value, 0), storage);
    if (!torch_storage_id(value, &storage->id))
        return fail_damaged(call->error, "it has no storage");
    Archive *archive = call->walker->archive;
    if (storage->id.number != NONE)
        storage->id.key =
            arena_printf(&archive->scratch, "%lld.storage", (long long)storage->id.number);
    storage->bytes = archive_storage(archive, storage->id.key, call->error);
    return true;
}

static bool rebuild_storage(const Call *call, const Pickled *value) {
    Embedded storage = {0};
    if (!find_storage(call, value, &storage))
        return false;
    StorageId id = storage.id;
    View view = {id, id.class_name, id.type, .rank = 1, .shape = {id.count}, .strides = {1}};
    return rebuild_view(call, &view, storage.bytes);
}

/* One scale or zero point, a tensor of them, or in old files a list. */
static bool read_factors(const Call *call, const Pickled *value, int64_t count, Array *array) {
    bool listed = pickle_is(value, PICKLE_LIST) && value->count == count;
    if (!listed && !pickle_is(value, PICKLE_REAL) && !pickle_is(value, PICKLE_INT)) {
        if (!walk_spend(call->walker, sizeof(View)))
            return false;
        Rebuilt inner = {.array.rank = NONE};
        Call nested = *call;
        nested.rebuilt = &inner;
        bool ok = rebuild_value(nested, value);
        *array = inner.array;
        return ok && array->reader && array->rank == 1 && array->count == count;
    }
    if ((!listed && count != 1) || !walk_spend(call->walker, count * (int64_t)sizeof(double)))
        return false;
    double *reals = arena_array(arena_of(call), double, count);
    for (int i = 0; i < count; i++) {
        const Pickled *item = listed ? value->items[i] : value;
        if (item->kind != PICKLE_REAL && item->kind != PICKLE_INT)
            return false;
        reals[i] = item->kind == PICKLE_REAL ? item->real : (double)item->integer;
    }
    array->dtype = DTYPE(F64);
    stored_attach_decoded(array, arena_of(call), reals);
    return array_set_shape(array, arena_of(call), &count, 1, call->error);
}

/* (scheme, scale, zero point) or (scheme, scales, zero points, axis). */
static bool dequantize(const Call *call, const DType *dtype) {
    Rebuilt *rebuilt = call->rebuilt;
    Array *array = &rebuilt->array;
    const Pickled *fields = argument(call, 4);
    int64_t axis = NONE;
    bool per_channel = pickle_int(pickle_item(fields, 3), &axis);
    bool ok = !per_channel || (axis >= 0 && axis < array->rank);
    int64_t count = ok && per_channel ? array->shape[axis] : 1;
    Quantizer quantizer = {.axis = (int)axis};
    if (!ok || !read_factors(call, pickle_item(fields, 1), count, &quantizer.scales) ||
        !read_factors(call, pickle_item(fields, 2), count, &quantizer.zero_points)) {
        array->dtype = dtype;
        array->reader = NULL;
        array->absence = "its scales or zero points do not fit it";
        return fail_damaged(call->error, "%s", array->absence);
    }
    torch_apply_quantizer(&quantizer, dtype, array, arena_of(call));
    Text note = {0};
    if (per_channel) {
        text_addf(&note, "dequantized with a scale and zero point for each index of axis %d",
                  quantizer.axis);
    } else {
        text_add(&note, "dequantized with scale ");
        pickle_add_repr(&note, pickle_item(fields, 1));
        text_add(&note, " and zero point ");
        pickle_add_repr(&note, pickle_item(fields, 2));
    }
    rebuilt->note = arena_string(arena_of(call), text_string(&note));
    text_free(&note);
    if (rebuilt->identity)
        rebuilt->identity = arena_printf(&call->walker->archive->scratch, "%s %s",
                                         rebuilt->identity, rebuilt->note);
    return true;
}

static bool rebuild_tensor(const Call *call) {
    Embedded storage = {0};
    if (!find_storage(call, argument(call, 0), &storage))
        return false;
    View view = {.storage = storage.id};
    if (!torch_view_read(&view, call->function, call->arguments, call->error) ||
        !rebuild_view(call, &view, storage.bytes))
        return false;
    return !call->rebuilt->array.reader || !view.type || !view.type->quantized ||
           dequantize(call, view.type->quantized);
}

/* (data, requires_grad, ...), or in old files the state (data, grad, hooks, requires_grad, ...). */
static bool rebuild_parameter(const Call *call) {
    const Pickled *saved = pickle_item(call->state, 0);
    bool ok = rebuild_value(*call, saved ? saved : argument(call, 0));
    const Pickled *flag = saved ? pickle_item(call->state, 3) : argument(call, 1);
    call->rebuilt->is_parameter = !text_ends(call->function, "Variable");
    call->rebuilt->requires_grad = !flag || pickle_true(flag);
    return ok;
}

/* (data, dtype, device, requires_grad), from a device whose memory cannot be saved as it is. */
static bool rebuild_on_device(const Call *call) {
    bool ok = rebuild_value(*call, argument(call, 0));
    call->rebuilt->is_numpy = false;
    call->rebuilt->device = pickle_text(argument(call, 2));
    call->rebuilt->requires_grad = pickle_true(argument(call, 3));
    return ok;
}

static void add_part(const Call *call, const char *name, const Pickled *value) {
    Rebuilt *rebuilt = call->rebuilt;
    if (rebuilt->part_count == MOST_PARTS || !is_tensor(call->walker, value))
        return;
    rebuilt->parts[rebuilt->part_count].name = name;
    rebuilt->parts[rebuilt->part_count++].value = value;
}

static void add_parts(const Call *call, const Pickled *dict) {
    for (int i = 0; pickle_is(dict, PICKLE_DICT) && i < MIN(dict->count, 8 * MOST_PARTS); i += 2)
        add_part(call, pickle_text(dict->items[i]), dict->items[i + 1]);
}

/* (function, class, arguments, attributes): a subclass, or any tensor with attributes. */
static bool rebuild_subclass(const Call *call) {
    Call inner = *call;
    inner.function = pickle_global(argument(call, 0));
    inner.arguments = argument(call, 2);
    inner.state =
        pickle_item(argument(call, 3), 0) ? argument(call, 3)->items[0] : argument(call, 3);
    inner.depth++;
    bool ok = dispatch(&inner);
    call->rebuilt->is_parameter |= pickle_true(pickle_field(inner.state, "_is_param"));
    return ok;
}

/* For a tensor that is listed without values. */
static bool list_only(const Call *call, const Pickled *dtype, const Pickled *size,
                      const char *absence) {
    Array *array = &call->rebuilt->array;
    const TorchType *type = torch_type_named(pickle_global(dtype));
    array->dtype = type ? &plain_dtypes[type->stored] : NULL;
    array->absence = absence;
    call->rebuilt->identity = identity_of(call, call->arguments);
    int64_t shape[LIMIT_RANK];
    int rank = pickle_ints(size, shape, LIMIT_RANK);
    return rank == NONE || array_set_shape(array, arena_of(call), shape, rank, call->error);
}

static bool rebuild_meta(const Call *call) {
    call->rebuilt->device = "meta";
    call->rebuilt->requires_grad = pickle_true(argument(call, 3));
    return list_only(call, argument(call, 0), argument(call, 1),
                     "it was saved from the meta device, which holds no values");
}

/* (class, dtype, size, strides, offset, layout, device, requires_grad), as for a DTensor. */
static bool rebuild_wrapper(const Call *call) {
    add_parts(call, call->state);
    call->rebuilt->class_name = pickle_global(argument(call, 0));
    call->rebuilt->attributes = call->state;
    call->rebuilt->requires_grad = pickle_true(argument(call, 7));
    return list_only(call, argument(call, 1), argument(call, 2),
                     arena_printf(arena_of(call), "only its class, %.100s, can decode its pieces",
                                  text_after_last(pickle_global(argument(call, 0)), '.')));
}

/* (layout, (indices, values, size, ...)) or (layout, (compressed, plain, values, size)). */
static bool rebuild_sparse(const Call *call) {
    const Pickled *data = argument(call, 1);
    bool is_compressed = is_tensor(call->walker, pickle_item(data, 2));
    int values_at = is_compressed ? 2 : 1;
    const char *layout = pickle_text(pickle_argument(argument(call, 0), 0));
    bool by_column = text_ends(layout, "sc");
    call->rebuilt->sparse_layout = layout;
    add_part(call, "values", pickle_item(data, values_at));
    if (is_compressed) {
        add_part(call, by_column ? "ccol_indices" : "crow_indices", pickle_item(data, 0));
        add_part(call, by_column ? "row_indices" : "col_indices", pickle_item(data, 1));
    } else {
        add_part(call, "indices", pickle_item(data, 0));
    }
    return list_only(call, NULL, pickle_item(data, values_at + 1),
                     "it is sparse: its pieces hold its values and their indices");
}

/* (buffer, sizes, strides, offsets), or for a jagged one a dict. */
static bool rebuild_nested(const Call *call) {
    static const char *const names[] = {"values", "sizes", "strides", "offsets"};
    add_parts(call, argument(call, 0));
    for (int i = 0; i < COUNT_OF(names); i++)
        add_part(call, names[i], argument(call, i));
    return list_only(call, NULL, NULL, "it is nested: its pieces hold its values and their sizes");
}

static const struct {
    const char *function;
    Rebuilder *rebuild;
} rebuilders[] = {
    {"_rebuild_tensor_v2", rebuild_tensor},
    {"_rebuild_parameter", rebuild_parameter},
    {"_rebuild_tensor_v3", rebuild_tensor},
    {"_rebuild_tensor", rebuild_tensor},
    {"_rebuild_qtensor", rebuild_tensor},
    {"_rebuild_parameter_with_state", rebuild_parameter},
    {"Parameter", rebuild_parameter},
    {"Variable", rebuild_parameter},
    {"_rebuild_from_type", rebuild_subclass},
    {"_rebuild_from_type_v2", rebuild_subclass},
    {"_rebuild_device_tensor_from_cpu_tensor", rebuild_on_device},
    {"_rebuild_device_tensor_from_numpy", rebuild_on_device},
    {"_rebuild_xla_tensor", rebuild_on_device},
    {"_rebuild_meta_tensor_no_storage", rebuild_meta},
    {"_rebuild_wrapper_subclass", rebuild_wrapper},
    {"_rebuild_sparse_tensor", rebuild_sparse},
    {"_rebuild_sparse_csr_tensor", rebuild_sparse},
    {"_rebuild_nested_tensor", rebuild_nested},
    {"_rebuild_njt", rebuild_nested},
};

static Rebuilder *find_rebuilder(const char *function) {
    if (!text_starts(function, "torch."))
        return NULL;
    function = text_after_last(function, '.');
    for (int i = 0; i < COUNT_OF(rebuilders); i++)
        if (text_equal(function, rebuilders[i].function))
            return rebuilders[i].rebuild;
    return NULL;
}

static bool dispatch(const Call *call) {
    Rebuilder *rebuilder = find_rebuilder(call->function);
    if (call->depth > MOST_WRAPPERS)
        return fail(call->error, "it is wrapped more than %d times", MOST_WRAPPERS);
    return rebuilder ? rebuilder(call) : fail(call->error, "what it wraps is not a tensor");
}

/* Opening a payload may read all of it, so each is opened once however often it is used. */
static Bytes *payload_of(const Call *call, const Pickled *data) {
    Walker *walker = call->walker;
    int *index = embedded_index(call, data, "array");
    if (*index == NONE) {
        *index = walker->embedded.count;
        vec_push(&walker->embedded, {.bytes = pickle_payload(&walker->archive->pickle, data,
                                                             arena_of(call), call->error)});
    }
    Bytes *bytes = walker->embedded.items[*index].bytes;
    return bytes ? bytes : fail_null(call->error, "its data cannot be read");
}

static bool rebuild_numpy(const Call *call, const Pickled *value) {
    Rebuilt *rebuilt = call->rebuilt;
    const Pickled *data = numpy_data(value);
    rebuilt->is_numpy = true;
    rebuilt->identity = identity_of(call, value);
    Bytes *bytes = payload_of(call, data);
    if (!bytes || !numpy_read_array(call->walker->load, value, bytes, &rebuilt->array, call->error))
        return false;
    const DType *dtype = rebuilt->array.dtype;
    rebuilt->bytes = dtype->block_bytes ? dtype_bytes(dtype, rebuilt->array.count) : bytes->size;
    return true;
}

static bool rebuild_value(Call call, const Pickled *value) {
    Archive *archive = call.walker->archive;
    const View *view = archive_view(archive, value);
    if (view)
        return rebuild_view(&call, view, archive_storage(archive, view->storage.key, call.error));
    if (pickle_is(value, PICKLE_PERSISTENT) || is_embedded(value))
        return rebuild_storage(&call, value);
    if (numpy_is_array(value))
        return rebuild_numpy(&call, value);
    call.function = pickle_class(value);
    call.arguments = pickle_is(value, PICKLE_OBJECT) ? value->call->arguments : NULL;
    call.state = pickle_state(value);
    call.depth++;
    return dispatch(&call);
}

bool rebuild(Walker *walker, const Pickled *value, Rebuilt *rebuilt, Error *error) {
    *rebuilt = (Rebuilt){.array.rank = NONE};
    return rebuild_value((Call){.walker = walker, .rebuilt = rebuilt, .error = error}, value);
}

bool is_tensor(const Walker *walker, const Pickled *value) {
    StorageId id;
    if (pickle_is(value, PICKLE_PERSISTENT))
        return torch_storage_id(value, &id) || archive_view(walker->archive, value);
    return find_rebuilder(pickle_class(value)) || is_embedded(value) || numpy_is_array(value);
}
