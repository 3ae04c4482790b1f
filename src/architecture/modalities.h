/* Sorts a multimodal model's modules into the sections that people speak of, by their names. */
#pragma once

#include "model/model.h"

typedef enum {
    SECTION_ENCODER,
    SECTION_INPUT_PROJECTION,
    SECTION_DECODER,
    SECTION_OUTPUT_PROJECTION,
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
