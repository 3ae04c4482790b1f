/* SparseTensorProto, shown as the dense tensor that it stands for. */
#include "tensor/sparse.h"
#include "base/number.h"
#include "formats/onnx/reading.h"

/* An index is a position, or a coordinate on each axis. */
static bool locate(const SparseLayout *layout, const Array *dense, int64_t *positions,
                   Error *error) {
    const Array *listed = &layout->indices;
    Array flat = {.shape = &dense->count, .rank = 1};
    const Array *whole = listed->rank == 1 ? &flat : dense;
    int64_t *indices = sparse_read_indices(listed, error);
    if (!indices)
        return false;
    for (int64_t i = 0; i < layout->values.count; i++)
        positions[i] = sparse_position(whole, whole->rank, indices + i * whole->rank, 1);
    free(indices);
    return true;
}

static bool attach(Reading *reading, Array *array, const Array *values, const Array *indices,
                   Error *error) {
    if (values->absence || indices->absence) {
        array->absence = values->absence ? values->absence : indices->absence;
        return true;
    }
    bool are_integers = indices->dtype && indices->dtype->repr == REPR_I64;
    bool are_positions = indices->rank == 1;
    bool are_coordinates = indices->rank == 2 && indices->shape[1] == array->rank;
    bool fits = are_integers && (are_positions || are_coordinates) && indices->count &&
                indices->shape[0] == values->count;
    if (values->rank != 1 || (values->count && !fits))
        return fail(error, "its indices do not fit its values and shape");
    if (!values->reader)
        return true;
    SparseLayout *layout = arena_new(reading->arena, SparseLayout);
    *layout =
        (SparseLayout){*values, *indices, .file = reading->load->bytes->name, .locate = locate};
    sparse_attach(array, reading->arena, layout);
    return true;
}

TensorProto onnx_read_sparse(Reading *reading, Field message, const char *owner) {
    TensorProto values = {.array.rank = NONE, .file = reading->load->file};
    TensorProto indices = values;
    Numbers shape = {0};
    for (Field field; wire_next(reading->wire, &message.span, &field);)
        if (field.tag == TAG(1, BYTES))
            values = onnx_read_tensor(reading, field, owner);
        else if (field.tag == TAG(2, BYTES))
            indices = onnx_read_tensor(reading, field, owner);
        else if (field.tag == TAG(3, VARINT) || field.tag == TAG(3, BYTES))
            for (uint64_t size; wire_next_number(reading->wire, &field, WIRE_VARINT, &size);)
                vec_push(&shape, (int64_t)size);
    TensorProto dense = {.name = values.name,
                         .array = {.dtype = values.array.dtype, .rank = NONE},
                         .bytes = capped_add(values.bytes, indices.bytes),
                         .file = values.file,
                         .note = arena_printf(reading->arena, "sparse: %s stored",
                                              number_counted(values.array.count, "value").text)};
    Error error;
    if (message.cut) {
        dense.array.absence = ABSENT_CUT;
    } else if (!array_set_shape(&dense.array, reading->arena, shape.items, shape.count, &error) ||
               !attach(reading, &dense.array, &values.array, &indices.array, &error)) {
        dense.array.absence = arena_string(reading->arena, error.text);
        onnx_problem(reading, "sparse tensor '%.200s': %s",
                     owner ? owner : wire_text(reading->wire, dense.name), error.text);
    }
    vec_free(&shape);
    return dense;
}
