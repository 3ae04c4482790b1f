/* A model that a folder has in several types, as in llama-Q4_K_M.gguf and llama-Q8_0.gguf. All of
 * it is known from names and sizes. */
#pragma once

#include "source/walk.h"

/* One file, or the numbered parts of one. */
typedef struct {
    const WeightsFile *file; /* the first */
    const Folder *folder;
    const char *stem;  /* "llama-Q4_K_M" */
    const char *title; /* the same after the folders that it is in */
    const char *type;  /* "Q4_K_M", as it or its folder is spelled; or NULL */
    const char *thing; /* equal for the same model in other types */
    const char *name;  /* the shortest of type, stem and title that no other has */
    int64_t size;
    int files;
    bool is_projector;
} Variant;

typedef VEC(Variant) Variants;

typedef struct {
    Variants models;     /* the smallest first */
    Variants projectors; /* mmproj files, which give a model sight or hearing */
    bool has_rival;      /* weights in another format would be opened before these */
    bool has_namesake;   /* such weights are of the variant that is asked for, as model.fp16 is */
} Offer;

/* Looks in the folder and in those that could be its parts. `wanted` may be NULL. */
Offer offer_find(Arena *arena, const Folder *folder, const char *wanted);
void offer_free(Offer *offer);

/* True when some model is there in more than one type. */
bool offer_competes(const Offer *offer);

/* The models that `wanted` names best, or else the projector that it names. If `is_partial` they
 * merely start like it, as Q4_K_M does like Q4. Free the result. */
Variants offer_match(const Offer *offer, const char *wanted, bool *is_partial);

/* The one that goes with this model, or NULL. */
const Variant *offer_projector(const Offer *offer, const Variant *model);
