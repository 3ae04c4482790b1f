/* Which layer takes which one's results, from the config of a Functional or Sequential model. */
#pragma once

#include "formats/keras/reading.h"

typedef struct LayerCall LayerCall;

/* One result of one call of a layer. */
typedef struct {
    Layer *layer;
    int call; /* in Wiring.calls */
    int result;
    const cJSON *recorded; /* {"shape": ..., "dtype": ...}, or NULL */
    int64_t node;          /* the call's number among its layer's, as written */
    bool is_output;        /* of the model */
} Source;

struct LayerCall {
    Layer *layer;
    int first_source, end_source;
    int results; /* how many are used */
    bool is_input;
    const Attribute *attributes; /* its arguments that are no tensors */
    int attribute_count;
};

typedef struct Wiring {
    VEC(LayerCall) calls; /* an input counts as a call without sources */
    VEC(Source) sources;
    int first_input, first_output; /* the sources end with the model's inputs, then its outputs */
    int *order;                    /* of the calls, each after those that it takes from */
} Wiring;

/* Made when first asked for, and kept until keras_end. */
const Wiring *wiring_of(Keras *keras, Layer *model, Error *error);

/* calls.c: these add to the wiring what the config says, in any of its forms. */
bool calls_read(Keras *keras, Wiring *wiring, Layer *layer, Error *error);
bool calls_read_ends(Keras *keras, Wiring *wiring, Layer *model, const char *key, Error *error);

/* types.c */

/* Gives a result its type, unless it has one. */
void types_record(Keras *keras, Value *value, const cJSON *shape, const char *dtype,
                  bool trusts_batch);

/* Sizes that are open get names: "batch", and "steps" or, among several inputs, "INPUT_steps". */
ValueType types_of_input(Keras *keras, const Layer *input, bool is_only);
