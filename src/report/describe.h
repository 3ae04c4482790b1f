/* The phrases that all reports share, so that a thing reads the same wherever it appears. */
#pragma once

#include "analysis/shapes/cost.h"
#include "lines/line.h"
#include "lines/subject.h"
#include "report/doubts.h"

/* "bf16 [2048, 2048]" */
void describe_array(Line *line, const Array *array);

/* "[3, 17]": the index of a row-major position. */
void describe_position(Text *text, const Array *array, int64_t position);

/* "Linear", or "Linear?" for a guess; nothing if it has no type. */
void describe_type(Line *line, const Module *module);

/* The path from the root. Its start gives way so that it ends by `column`, which may be INT32_MAX.
 */
void describe_module_path(Line *line, Style style, const Model *model, int module, int column);

extern const char *const kind_phrases[KIND_COUNT]; /* "in buffers" */

/* True when some of the elements are parameters, and some are not. */
static inline bool totals_are_mixed(const Totals *totals) {
    return totals->by_kind[KIND_PARAMETER] && totals->by_kind[KIND_PARAMETER] != totals->elements;
}

/* "25,818 params (698 trainable), 103,272 bytes", and what else there is to say.
 * Unless it is `exact`, all figures but the first are rounded. */
void describe_totals(Line *line, const Totals *totals, bool exact);

/* "LlamaForCausalLM · safetensors, 2 shards · 1.24 B params · 2.30 GiB", on an empty line.
 * To fit `width`, the type and then the format give way. */
void describe_model(Line *line, const Model *model, int width);

/* The module and the siblings after it. For the root, it is `module` itself. */
const int *run_members(const Model *model, const int *module);

/* The totals of a module, or of `run` like siblings that start with it. */
Totals run_totals(const Model *model, int module, int run);

/* "layers.3" or, for a run, "layers.3-60": the path from `ancestor`. */
void run_add_path(Text *text, const Model *model, int ancestor, int module, int run);

/* The tensors of a module or a run, as a range of Model.order. */
void run_range(const Model *model, int module, int run, int *first, int *end);

/* Two columns of COST_COLUMNS together, under COST_TITLES. A cost of nothing leaves them blank. */
void describe_cost_columns(Line *line, Cost cost);
#define COST_TITLES "FLOPs  activations"
enum { COST_COLUMNS = 22 };

/* "1.2 G FLOPs · 3.1 MiB of activations" */
void describe_cost(Line *line, Cost cost);

/* "depends on batch, range1 and 3 more", as a fact of the line, with fewer names where it would not
 * end by `column`. Nothing for a cost that waits for no named size. */
void describe_waits(Line *line, const Subject *subject, Cost cost, int column);

/* The subject must have its costs. */
Cost run_cost(const Subject *subject, int module, int run);

cJSON *int_or_null(int64_t number);                            /* null for NONE */
cJSON *figure_to_json(double number);                          /* null for NaN */
cJSON *text_or_null(const char *text);                         /* null for "" */
cJSON *module_path_to_json(const Model *model, int module);    /* null for NONE */
cJSON *position_to_json(const Array *array, int64_t position); /* its index; null for NONE */
cJSON *dtype_to_json(const DType *dtype);
cJSON *totals_to_json(const Totals *totals);
cJSON *tensor_to_json(const Model *model, const Tensor *tensor);
cJSON *tensor_to_json_on(const Model *model, const Tensor *tensor, const char *device);

/* Writes the members of `object` into the one being written, and deletes it. */
void members_to_json(JsonWriter *writer, cJSON *object);
void messages_to_json(JsonWriter *writer, const char *key, const Messages *messages);

/* Adds "problems" and "doubts" to the object being written, if the model has any. */
void caveats_to_json(JsonWriter *writer, const Model *model);

/* Adds the tensor's alias, if it has one. It goes wherever a tensor's path does. */
void alias_to_json(cJSON *json, const char *key, const Tensor *tensor);
