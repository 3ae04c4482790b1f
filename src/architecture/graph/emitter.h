/* Adds ops to the graph of a late twin.
 *
 * The first refusal is kept, and whatever is emitted after it is thrown away with the twin. So
 * callers go straight on, and any value or tensor that they pass may be NONE. */
#pragma once

#include "model/graph.h"

enum { EMITTED_OPSET = 29 };

typedef struct {
    Model *twin;
    const DType *dtype; /* of activations */
    int module;         /* that ops go in */
    const char *scope;  /* starts the names of their values: "layers.3." */
    int *weights;       /* by tensor: 1 + its value, or 0 */
    IntVec inputs, outputs;
    Text name;
    bool refused;
    Error *error;
} Emitter;

typedef struct {
    const int *items;
    int count;
} Operands;

typedef struct {
    const int64_t *items;
    int count;
} Ints;

#define OF(...) ((Operands){(const int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__}))})
#define INTS(...) ((Ints){(const int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))})

void emitter_init(Emitter *out, Model *twin, Error *error);

/* Finishes the graph, unless there was a refusal, and frees the rest. */
bool emitter_finish(Emitter *out);

/* Says why there is no graph. Returns NONE, to stand for the value that could not be made. */
PRINTF_LIKE(2) int emit_refusal(Emitter *out, const char *format, ...);

/* Makes `module` the one that ops go in, unless it is NONE, and returns the one that was. */
int emit_enter(Emitter *out, int module);

/* Values. Names other than those of inputs and outputs get the scope, and a number if taken. */

int emit_input(Emitter *out, const char *name, const DType *dtype, const Dim *dims, int rank);

/* Makes the result of an op an output of the graph, by a name that no other value has. */
void emit_output(Emitter *out, int value, const char *name);

/* The value that stands for a tensor of the model. */
int emit_weight(Emitter *out, int tensor);

/* Says that a value has the type of activations, whatever the weights that it is made of are
 * stored as. */
int emit_as_activation(Emitter *out, int value);

/* Ops. Operands that are NONE at the end are left out. */

int emit(Emitter *out, const char *type, const char *name, Operands operands);

/* An op with a result for each of `names`, which ends with NULL. */
void emit_several(Emitter *out, const char *type, const char *const *names, Operands operands,
                  int *results);

/* These add to the last op. Names and texts are not copied. */
void with_domain(Emitter *out, const char *domain);
void with_int(Emitter *out, const char *name, int64_t number);
void with_ints(Emitter *out, const char *name, Ints numbers);
void with_real(Emitter *out, const char *name, double number);
void with_text(Emitter *out, const char *name, const char *text);
void with_texts(Emitter *out, const char *name, const char *const *texts, int count);

/* Constants. */

int emit_int(Emitter *out, const char *name, int64_t number);
int emit_ints(Emitter *out, const char *name, Ints numbers);
int emit_f32(Emitter *out, const char *name, double number);
int emit_f32s(Emitter *out, const char *name, const double *numbers, int count);

/* A scalar of the type of activations. */
int emit_number(Emitter *out, const char *name, double number);

/* Ops whose other operands are constants. */

int emit_cast(Emitter *out, const char *name, int value, const DType *dtype);

/* Nothing is emitted for a value in f32, if activations are. */
int emit_from_f32(Emitter *out, const char *name, int value);

int emit_scaled(Emitter *out, const char *name, int value, double factor);
int emit_reshape(Emitter *out, const char *name, int value, Ints shape);
int emit_unsqueeze(Emitter *out, const char *name, int value, Ints axes);
int emit_transpose(Emitter *out, const char *name, int value, Ints order);
int emit_concat(Emitter *out, const char *name, Operands parts, int axis);

/* Along the last axis. */
void emit_split(Emitter *out, const char *const *names, int value, Ints sizes, int *parts);

/* The element at `index` of an axis, which goes. */
int emit_pick(Emitter *out, const char *name, int value, int axis, int64_t index);

/* The size of an axis, as a scalar. */
int emit_size(Emitter *out, const char *name, int value, int axis);
