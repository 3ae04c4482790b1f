/* The types that a config records for values. analysis/shapes/keras/ infers the rest. */
#include "formats/keras/wiring.h"

#include <ctype.h>

static ValueType read_type(Arena *arena, const cJSON *shape, const char *dtype) {
    ValueType type = {.dtype = config_dtype(dtype), .rank = NONE};
    const cJSON *sizes = config_list(shape);
    Dim dims[LIMIT_RANK];
    int rank = 0;
    for (const cJSON *item = sizes ? sizes->child : NULL; item; item = item->next) {
        int64_t size = NONE;
        bool is_size = cJSON_IsNull(item) || (json_to_int(item, &size) && size >= 0);
        if (rank == LIMIT_RANK || !is_size)
            return type;
        dims[rank++] = (Dim){.size = size};
    }
    if (sizes) {
        type.rank = rank;
        type.dims = arena_copy(arena, dims, rank, sizeof *dims);
    }
    return type;
}

void types_record(Keras *keras, Value *value, const cJSON *shape, const char *dtype,
                  bool trusts_batch) {
    if (value->type.rank != NONE || value->role != VALUE_RESULT)
        return;
    value->type = read_type(&keras->load->model->arena, shape, dtype);
    if (!trusts_batch && value->type.rank > 0)
        ((Dim *)value->type.dims)[0].size = NONE;
}

/* By what the axis is in a model with its channels last. */
static const char *axis_name(Arena *arena, const ValueType *type, int axis) {
    static const char *const of_images[] = {"batch", "height", "width"};
    bool has_channels_last = type->dims[type->rank - 1].size != NONE;
    if (!axis || (type->rank == 4 && has_channels_last))
        return of_images[axis];
    if (axis == 1 && (type->rank == 2 || (type->rank == 3 && has_channels_last)))
        return "steps";
    return arena_printf(arena, "axis%d", axis);
}

static const char *as_word(Arena *arena, const char *owner, const char *name) {
    char *word = arena_printf(arena, "%.40s_%s", owner, name);
    for (char *at = word; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
    return word;
}

ValueType types_of_input(Keras *keras, const Layer *input, bool is_only) {
    static const char *const keys[] = {"batch_shape", "batch_input_shape"};
    Arena *arena = &keras->load->model->arena;
    const cJSON *shape = NULL;
    for (int i = 0; i < COUNT_OF(keys) && !shape; i++)
        shape = json_get(input->config, keys[i]);
    if (!shape)
        shape = json_get(json_get(input->entry, "build_config"), "input_shape");
    if (!shape)
        shape = json_get(input->parent->config, "build_input_shape");
    bool has_dtype = input->sort == SORT_INPUT;
    ValueType type =
        read_type(arena, shape, has_dtype ? json_string(input->config, "dtype") : NULL);
    for (int axis = 0; axis < type.rank; axis++) {
        if (type.dims[axis].size != NONE)
            continue;
        const char *name = axis_name(arena, &type, axis);
        ((Dim *)type.dims)[axis].name = is_only || !axis ? name : as_word(arena, input->name, name);
    }
    return type;
}
