#include "agent/ggml/form.h"

Form form_of(const GgmlTensor *tensor, int least_rank) {
    Form form = {.type = tensor->type, .rank = GGML_AXES};
    memcpy(form.ne, tensor->ne, sizeof form.ne);
    while (form.rank > least_rank && form.ne[form.rank - 1] == 1)
        form.rank--;
    return form;
}

int64_t form_count(const Form *form) {
    return form->ne[0] * form->ne[1] * form->ne[2] * form->ne[3];
}

size_t form_bytes(const Form *form, int64_t count) {
    const GgmlTraits *traits = ggml.get_type_traits(form->type);
    return count / traits->block_elements * traits->block_bytes;
}

bool form_is_packed(const Form *form) {
    return ggml.get_type_traits(form->type)->block_elements > 1;
}

bool form_is_floating(const Form *form) {
    return form->type == GGML_F32 || form->type == GGML_F16 || form->type == GGML_BF16;
}

bool form_can_decode(const Form *form) {
    bool is_plain = form->type == GGML_F32 || (form->type >= GGML_I8 && form->type <= GGML_F64);
    return is_plain || ggml.get_type_traits(form->type)->to_float;
}

void form_write(Output *out, const Form *form) {
    if (form_is_packed(form))
        out_text(out, "dtype", "f32");
    else
        form_write_stored_type(out, "dtype", form);
    form_write_shape(out, form);
}

void form_write_shape(Output *out, const Form *form) {
    out_list(out, "shape");
    for (int axis = form->rank - 1; axis >= 0; axis--)
        out_int(out, NULL, form->ne[axis]);
    out_end_list(out);
}

void form_write_stored_type(Output *out, const char *key, const Form *form) {
    char name[24];
    PRINT(name, "%s", ggml.get_type_traits(form->type)->name);
    for (char *at = name; *at; at++)
        if (*at == 'K')
            *at = 'k';
    out_text(out, key, name);
}
