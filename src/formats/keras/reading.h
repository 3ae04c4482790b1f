/* What the files of this folder share. A model is read into a tree of layers: first from its
 * config, if it has one, and then from its weights. Modules, tensors and ops are made from that. */
#pragma once

#include "formats/hdf5/hdf5.h"
#include "model/graph.h"

#define KERAS_LAYERS "keras"  /* the domains of ops */
#define KERAS_OPS "keras.ops" /* these have no weights, and are no layers */

typedef struct Variable Variable;

struct Variable {
    const char *name; /* its number, until its class names it */
    Traits traits;
    int file;                 /* in Model.files */
    int tensor;               /* NONE until it is added */
    const Variable *original; /* if its layer is another one, met again */
    Trainable by_nature;      /* whether it is trained while its layer is not frozen */
    Variable *next;
};

typedef enum {
    SORT_LAYER,
    SORT_INPUT,
    SORT_OPERATION, /* such as x + y */
    SORT_STATE,     /* an optimizer, a metric, or whatever else holds no weights of the model */
} LayerSort;

typedef struct Layer Layer;

struct Layer {
    const char *name;
    const char *path;       /* dotted, without the part's prefix */
    const char *class_name; /* or NULL */
    const char *attribute;  /* by which a layer holds it, if only the weights tell of it; or NULL */
    const cJSON *entry;     /* what its model's config lists for it, or NULL */
    const cJSON *config;    /* its arguments, from that */
    LayerSort sort;
    bool is_custom;         /* its class is not Keras's own, whatever it is called */
    bool is_guessed;        /* its class, or that it is state */
    bool is_stored;         /* the weights have a place for it */
    bool is_named_as_state; /* by the attribute that holds it */
    bool is_quantized;      /* its first variable holds codes */
    bool may_be_renamed;    /* its variables may be listed under another name */
    const Layer *same_as;   /* the layer that it is, where two models share one */

    int index, depth;
    int place; /* among its siblings, as they were added; order.c moves some */
    int inner_count;
    Layer *parent, *first, *last, *next;
    Variable *variables, *last_variable;
    int variable_count;

    /* Set as it goes into the model. */
    int module;
    int first_tensor, end_tensor; /* of itself and all inside */
    const Attribute *attributes;
    int attribute_count;
    struct Wiring *wiring;
    int calls;
};

typedef struct {
    Load *load;
    Arena arena;
    VEC(Layer *) layers; /* the root is first */
    Map by_name;         /* in the scope of the parent */
    Map by_ancestor;     /* those of the config, in the scope of each layer above */
    Map by_group;        /* by the path of its group from that of the parent */
    Map by_shared_id;
    Map scopes;      /* of the variables in an older .h5, in the scope of the outermost layer */
    int64_t room;    /* what is left of LIMIT_KERAS_ITEMS, in bytes */
    bool is_keras_2; /* where a frozen model freezes all inside, whatever they say */
    bool has_int8, has_other_modes; /* of quantization, anywhere in the config */
    bool is_partial; /* some weights could not be read, so no layer is blamed for lacking them */
} Keras;

static inline Layer *keras_root(const Keras *keras) {
    return keras->layers.items[0];
}

/* layers.c */

void keras_begin(Keras *keras, Load *load);
void keras_end(Keras *keras);

/* Counts one more layer, variable or call against the limit, and more for a long name or list. */
bool keras_spend(Keras *keras, size_t bytes, Error *error);

/* A name that a sibling has gets "#2". NULL past a limit. */
Layer *layer_add(Keras *keras, Layer *parent, const char *name, Error *error);
Layer *layer_find(const Keras *keras, const Map *map, const Layer *scope, const char *name);
void layer_enter(Keras *keras, Map *map, const Layer *scope, const char *name, const Layer *layer);
bool layer_is(const Layer *layer, const char *class_name); /* and of Keras's own */

Variable *layer_add_variable(Keras *keras, Layer *layer, const char *name, Error *error);
int layer_count_variables(const Layer *layer); /* with those of all inside */

/* Gives each layer that two models share, and that is stored once, the variables of the first. */
bool layers_share(Keras *keras, Error *error);

/* config.c */

/* True for {"class_name": ..., "config": ...}. */
bool config_is_object(const cJSON *json);
bool config_read(Keras *keras, const cJSON *json, Error *error);

/* The items of a list or a tuple, in any way that Keras has written one; or NULL. */
const cJSON *config_list(const cJSON *json);

/* What a Functional or Sequential model lists as its layers, or NULL. */
const cJSON *config_layers(const Layer *layer);

/* The name of its dtype policy, as "mixed_float16" or "int8_from_float32"; or NULL. */
const char *config_policy(const Layer *layer);
const DType *config_dtype(const char *name);

/* arguments.c */

/* Its arguments, but those at their usual values, as attributes in the model's arena. */
void arguments_read(Keras *keras, Layer *layer);
bool argument_read(Arena *arena, const char *name, const cJSON *json, Attribute *attribute);

/* As in "units=4, activation=relu". NULL if it has none. */
const char *arguments_text(Keras *keras, const Layer *layer);

/* classes.c */

const char *class_snake_name(Arena *arena, const char *class_name);

/* Each sets the class of a layer that the config does not have, if the name tells it. */
void class_from_group(Keras *keras, Layer *layer, const char *group);
void class_from_name(Keras *keras, Layer *layer);

/* Adds the layers that its class is known to hold, such as an LSTM's cell. */
bool class_add_parts(Keras *keras, Layer *holder, Error *error);

bool class_has_parts(const Layer *layer);

/* Names its numbered variables, and says which are trained, as far as its class tells. */
void class_explain_variables(Keras *keras, Layer *layer);

/* The class has variables, whatever its arguments. */
bool class_needs_variables(const Layer *layer);

/* weights.c and legacy.c */

/* An HDF5 file, open until keras_end. */
typedef struct {
    Keras *keras;
    Hdf5 *hdf5;
    int file; /* in Model.files */
} WeightsFile;

bool weights_add_dataset(const WeightsFile *file, Layer *layer, const char *name,
                         Hdf5Object *dataset, Error *error);

/* Reads the groups that Keras 3 writes. */
bool weights_read(const WeightsFile *file, Error *error);

bool legacy_has_signs(const Meta *attributes);
bool legacy_read(const WeightsFile *file, Error *error);

/* renamed.c: gives the layers of a nested model what is stored under their former names. */
bool renamed_match(Keras *keras, Layer *model, Error *error);

/* order.c */
void order_blocks(Keras *keras);

/* tensors.c */
bool keras_add_tensors(Keras *keras, Error *error);

/* graph.c: a graph that cannot be made is a problem of the model. */
void keras_add_graph(Keras *keras);
