/* Sorts a model's modules into the sections that people speak of, by their names. */
#pragma once

#include "model/model.h"

typedef enum {
    SECTION_EMBEDDING,
    SECTION_ENCODER,
    SECTION_INPUT_PROJECTION,
    SECTION_DECODER,
    SECTION_OUTPUT_PROJECTION,
    SECTION_HEAD,
    SECTION_LANGUAGE_MODEL,
    SECTION_OTHER,
} SectionRole;

typedef struct {
    SectionRole role;
    const char *modality; /* NULL for the language model and the rest */
    int module;           /* or NONE for a tensor that belongs to no section */
    int tensor;
    int64_t elements; /* without those of sections inside it, so that all sections add up to the
                         model */
} Section;

typedef VEC(Section) Sections;

/* In the order of the tree. */
void modalities_find(const Model *model, Sections *sections);

/* For modalities_find: places those that no rule names, where what is in them tells. */
void modalities_infer(const Model *model, Sections *sections);
