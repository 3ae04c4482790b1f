/* What llama.cpp's converter does to a Hugging Face model: it renames every tensor and, for some
 * architectures, interleaves the two halves of each head's rows in Q and K. */
#pragma once

#include "model/model.h"

/* True for a model that has GGUF's keys. */
bool conversion_made(const Model *model);

/* GGUF's name for its architecture, or "". */
const char *conversion_architecture(const Model *converted);

/* True when what was done to its architecture can be undone. */
bool conversion_is_known(const Model *converted);

/* The Hugging Face name for a converted tensor, in `arena`; `path` itself if it has none. */
const char *conversion_original_name(const Model *converted, const char *path, Arena *arena);

/* The heads of a tensor whose rows were interleaved; else 0. NONE if the file does not say. */
int64_t conversion_interleaved_heads(const Model *converted, const char *path);
