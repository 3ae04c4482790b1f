/* A tensor's type and sizes. ggml lists sizes from the innermost axis and has no rank. */
#pragma once

#include "agent/ggml/ggml.h"
#include "agent/ggml/output.h"

typedef struct {
    int type, rank;
    int64_t ne[GGML_AXES];
} Form;

/* Outer axes of size 1 are dropped, down to `least_rank`. */
Form form_of(const GgmlTensor *tensor, int least_rank);

int64_t form_count(const Form *form);

/* Of `count` elements, which are whole blocks. */
size_t form_bytes(const Form *form, int64_t count);

/* Whether its elements lie in blocks. They are sent as f32. */
bool form_is_packed(const Form *form);
bool form_is_floating(const Form *form);
bool form_can_decode(const Form *form);

/* `dtype` as it is sent, and `shape`. */
void form_write(Output *out, const Form *form);
void form_write_shape(Output *out, const Form *form);

/* ggml's name for the type, in the viewer's spelling: "q4_k". */
void form_write_stored_type(Output *out, const char *key, const Form *form);
