/* Ollama's store on this machine: manifests/HOST/NAMESPACE/MODEL/TAG lists a model's layers, which
 * are the files in blobs/. Results are in the store's arena. */
#pragma once

#include "io/store.h"

#define OLLAMA "ollama:"

typedef struct {
    const char *name;     /* as `ollama list` shows it: "qwen3:8b", "hf.co/ORG/NAME:Q4_K_M" */
    const char *manifest; /* its path */
    const char *blobs;    /* the folder */
} OllamaModel;

typedef struct {
    const OllamaModel *items;
    int count;
} OllamaModels;

/* It fails if a folder that is there cannot be listed, and then gives those that it did find. */
bool ollama_list(Store *store, OllamaModels *models, Error *error);

/* By what follows "ollama:". A name is only compared with the list, and never becomes a path. */
const OllamaModel *ollama_find(Store *store, const char *name, Error *error);
