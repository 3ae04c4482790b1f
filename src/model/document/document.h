/* The model document: a model's structure as versioned JSON. See docs/sources/model-document.md. */
#pragma once

#include "model/graph.h"

enum { DOCUMENT_VERSION = 1 };

/* Adds the document's content to a model that is not finished yet. */
bool document_read(Model *model, const cJSON *document, Error *error);

/* Pieces of one: a graph, which goes to `part`; and an object's "notes" and "doubts". */
bool document_read_graph(Model *model, ModelPart *part, const cJSON *json, Error *error);
bool document_read_remarks(Model *model, const cJSON *json, Error *error);

/* Tensors of up to `inline_values` elements carry their values. */
bool document_write(JsonWriter *writer, const Model *model, int64_t inline_values, Error *error);

/* A list in which a value that is left out has the empty name, as in ONNX. */
cJSON *document_value_names(const Graph *graph, Indices values);

/* For the files of the document alone. */

bool document_read_array(Model *model, const cJSON *json, Array *array, Error *error);
const DType *document_dtype(Model *model, const cJSON *json);

/* The module at a path, made if it is not listed. */
int document_module(Model *model, const char *path);

/* A copy in the model of the string at `key`, or NULL. */
const char *document_text(Model *model, const cJSON *json, const char *key);

/* Fail for a word over its limit: the string itself, or an object's dtype, device or container. */
bool document_check_word(const cJSON *json, Error *error);
bool document_check_words(const cJSON *json, Error *error);

/* Reads one value of `repr` into `values[index]`. */
bool document_read_value(Model *model, const cJSON *json, Repr repr, void *values, int64_t index);
