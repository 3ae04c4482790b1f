/* LoRA adapters: what one is, and a base model with one applied as its values are read. */
#pragma once

#include "model/model.h"

/* What applying an adapter did to a tensor. */
typedef struct {
    bool is_changed;
    const Array *before;  /* NULL if the base lacks it, or has it in another shape */
    const DType *factors; /* their type; NULL if it has none */
    bool is_rescaled;     /* by DoRA */
} AdaptedTensor;

typedef struct Adapted {
    const char *source;     /* of the adapter */
    AdaptedTensor *tensors; /* by tensor of the model */
} Adapted;

/* True for a model that is an adapter alone, of whatever kind. It looks at few tensors. */
bool adapter_is_alone(const Model *model);

/* True if it has any factors of a LoRA, as a model has that is being trained with one. */
bool adapter_is_inside(const Model *model);

/* Of an adapter alone. The texts are in the arena that it was made with. */
typedef struct {
    const char *kind;     /* "LoRA", "rsLoRA", "DoRA", or what it calls itself */
    int64_t ranks[2];     /* the least and the most; 0 if not known */
    double alphas[2];     /* likewise; NaN if not known */
    const char **targets; /* the last names of the modules that it changes, each once */
    int target_count;
    int saved;           /* tensors that it holds whole */
    const char *base;    /* or NULL */
    const char *refusal; /* why it cannot be applied, or NULL */
} AdapterSummary;

/* It reads no values. */
AdapterSummary adapter_summarize(const Model *model, Arena *arena);

/* Changes the tensors of `base`, which is not finished yet and keeps a reference to the adapter.
 * After a failure `base` is of no use. */
bool adapter_apply(Model *base, const Model *adapter, Error *error);

/* A new model that has the tensors of a finished one, with the adapter applied. */
Model *adapter_applied_copy(const Model *base, const Model *adapter, Error *error);
