/* What the files that read a torch.export archive share. */
#pragma once

#include "formats/format.h"
#include "formats/torch/view.h"
#include "model/graph.h"

/* Adds a program's graph. Its tensors are in the model already. */
bool export_read_graph(Load *load, const cJSON *graph_module, Error *error);

/* The model's tensor that an entry of `input_specs` stands for, or NONE. */
int export_spec_tensor(const Load *load, const cJSON *spec);

/* Adds the modules of "key,path,class;key,path,class". The innermost, or NONE if there is none. */
int export_read_stack(Model *model, const char *prefix, const char *stack);

/* "model.py:12": the innermost line of a stack trace that is not PyTorch's own, or NULL. */
const char *export_read_place(Arena *arena, const char *trace);

/* "cuda:0", or NULL. */
const char *export_read_device(Arena *arena, const cJSON *device);

/* SymPy's "Mul(Integer(2), Symbol('s0', integer=True))" as "2*s0". Other text stays as it is. */
const char *export_read_expression(Arena *arena, const char *text);

/* An op's arguments. Tensors and computed sizes become its inputs, the rest its attributes. */
typedef struct {
    Model *model;
    int block;
    IntVec values;
    VEC(Attribute) attributes;
} Arguments;

/* Appends the values that an argument names. `role` is what defines them, or VALUE_DANGLING for a
 * use. */
void export_add_values(Arguments *arguments, const cJSON *argument, ValueRole role);

/* Appends the attribute for an argument, unless it is values alone, a subgraph or None. */
void export_add_attribute(Arguments *arguments, const char *name, const cJSON *argument);
