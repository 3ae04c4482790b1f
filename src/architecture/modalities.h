/* Sorts a multimodal model's modules into the parts that people speak of, by their names. */
#pragma once

#include "model/model.h"

typedef enum {
    PART_ENCODER,
    PART_INPUT_PROJECTION,
    PART_DECODER,
    PART_OUTPUT_PROJECTION,
    PART_LANGUAGE_MODEL,
    PART_OTHER,
} PartRole;

typedef struct {
    PartRole role;
    const char *modality; /* NULL for the language model and the rest */
    int module;           /* or NONE for a tensor that belongs to no part */
    int tensor;
    int64_t elements; /* without those of parts inside it, so that all parts add up to the model */
} Part;

typedef VEC(Part) Parts;

/* In the order of the tree. */
void modalities_find(const Model *model, Parts *parts);
