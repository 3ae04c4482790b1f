/* What the files that build a graph share. Their functions take and return values of the graph.
 * After a refusal (emitter.h) they go on harmlessly. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "architecture/graph/designs.h"
#include "architecture/graph/emitter.h"
#include "architecture/names/layout.h"

#define OUR_DOMAIN "tenscope"

/* A size that the weight may choose. */
enum { ANY = -2 };

typedef struct {
    Emitter out;
    const Model *model;
    const ModelPart *part;
    const Blueprint *blueprint;
    const Layout *layout;
    const Settings *settings; /* of the whole */
    const Design *design;     /* likewise */
    Task task;
    bool *spared;            /* by tensor: it is accounted for, though no op takes it */
    bool filled[SLOT_COUNT]; /* an op takes the weight of this slot */
    IntVec idle;             /* modules that the user is told do not run */
} Builder;

typedef struct {
    const char *names; /* in configs */
    const char *type;
    const char *gated_type; /* the op that also multiplies by another value, or NULL */
    const char *approximate;
    double alpha; /* or 0 */
    bool is_squared;
} Activation;

typedef struct {
    int cosines, sines;
    int64_t size; /* of the part of a head that turns */
} Rotation;

enum { GLOBAL, LOCAL }; /* layers that see all tokens, and sliding ones */

/* One stack of layers, with what comes before and after it. */
typedef struct {
    Builder *builder;
    Emitter *out;
    const char *name; /* starts the names of its values; "" if it is the only one */
    const BlueprintStack *stack;
    const Settings *settings;
    Design design;
    int64_t width;
    double epsilon;
    const Activation *activation;

    int layer;                   /* that is being built, or NONE */
    const BlueprintLayer *sizes; /* of that layer */

    /* Values; each is NONE until it is there. */
    int ids;
    int memory;   /* what cross-attention reads */
    int masks[2]; /* or a bias on the scores */
    Rotation rotations[2];
    bool masks_are_whole; /* they leave nothing for attention itself to hide */
    int *states;          /* before the layers, and after each */
    int embedding;        /* the tensor of its tokens */
} Tower;

/* weights.c */

/* In the layer that is being built, or outside the layers. */
Weights weights_of(const Tower *tower, Slot slot);

static inline bool has_weight(const Tower *tower, Slot slot) {
    return weights_of(tower, slot).weight != NONE;
}

/* The same, with a refusal if there is no weight. */
Weights weights_needed(Tower *tower, Slot slot);

/* The value of a tensor that must have this shape. NONE for NONE. */
int take(Builder *builder, int tensor, Ints shape);

/* The same for the bias of `weights`, which must be there. */
int take_bias(Builder *builder, Weights weights, Ints shape);

/* 0 if there is no such tensor or axis. */
int64_t size_along(const Builder *builder, int tensor, int axis);

/* As Flax keeps a weight: with its outputs on the last axis. Takes NONE. */
bool is_kernel(const Builder *builder, int tensor);

/* For a convolution that is kept in either way. `shape` is [out, in, ...], and so is the value. */
int64_t inputs_of(const Builder *builder, int tensor);
int take_convolution(Builder *builder, int tensor, Ints shape);

/* The module above; the innermost that holds both. Either takes NONE. */
int module_above(const Builder *builder, int module);
int module_around(const Builder *builder, int a, int b);

/* Accounts for a tensor that is only a copy. Takes NONE. */
void spare_tensor(Builder *builder, int tensor);

/* Accounts for all in a module, and tells the user that it does not run. Takes NONE. */
void spare_module(Builder *builder, int module);

/* Refuses if a weight is neither taken nor spared. */
void account_for_weights(Builder *builder);

/* parts.c */

/* A setting's number, or else `otherwise`. It refuses one that is no number above 0, and a missing
 * one if `otherwise` is NAN. */
double positive(Tower *tower, const Meta *value, const char *meaning, double otherwise);

/* The same by the setting's keys, and for a whole number. */
double positive_raw(Tower *tower, const char *keys, double otherwise);
int64_t count_raw(Tower *tower, const char *keys, double otherwise);

/* The number of a special token. NONE if `otherwise` is, and there is none. */
int64_t token_number(Tower *tower, const char *keys, int64_t otherwise);

typedef enum { WITHOUT_BIAS, WITH_BIAS, BIAS_AS_STORED } Biased;

Biased biased(const Tower *tower, unsigned which);

int linear(Tower *tower, Slot slot, const char *name, int x, int64_t inputs, int64_t outputs,
           Biased bias);

/* Over the last axis, which has this size. */
int norm(Tower *tower, Slot slot, const char *name, int x, int64_t size);

/* It refuses a name that is not known, and then gives another. */
const Activation *activation_named(Emitter *out, const char *name);
void with_activation_options(Emitter *out, const Activation *activation);
int activate(Emitter *out, const Activation *activation, const char *name, int x);

/* positions.c */

/* 0, 1, 2 ... along the second axis of `x`. */
int position_numbers(Emitter *out, int x);

/* [length, length]: how far each key stands after each query. */
int distances(Emitter *out, int x);

int add_learned_positions(Tower *tower, int x);

/* For the tower's `masks`. */
int relative_bias(Tower *tower, int x);

/* rotary.c */

/* Sets the tower's `rotations`. */
void prepare_rotations(Tower *tower, int x);

/* `heads` is 0 for a value that is [batch, heads, length, size]. */
int rotate(Tower *tower, const char *name, int x, int64_t heads);

/* What YaRN multiplies the scores of latent attention by. */
double latent_score_factor(Tower *tower);

/* attention.c and mlp.c. Each leaves the emitter in the module of its last op. */

int self_attention(Tower *tower, int x);
int cross_attention(Tower *tower, int x);
int feed_forward(Tower *tower, int x);

/* experts.c */

int routed_experts(Tower *tower, int x);

/* embeddings.c. These add the inputs of the graph. */

int input_tokens(Tower *tower, const char *name, const char *length_name);
int embed_tokens(Tower *tower, int ids);
int embed_text(Tower *tower, int ids); /* with types and positions */
int embed_image(Tower *tower, int64_t *rows, int64_t *columns);
int embed_audio(Tower *tower);

/* tower.c */

/* False after a refusal. `stack` may be NULL, which is one. */
bool tower_init(Tower *tower, Builder *builder, const BlueprintStack *stack, const char *name);

/* Goes on with what is outside the layers: in the module above them, and under the tower's name. */
void tower_enter(Tower *tower);

/* From the embeddings to the last state. */
int tower_run(Tower *tower, int x);

/* converted.c */

/* Fails for a GGUF file whose weights may not be what its design takes them for. */
bool check_conversion(Builder *builder, Error *why);

/* Changes nothing for another format. */
void tune_for_conversion(Tower *tower);

/* As a config would call the scaling that GGUF's keys and weights stand for. */
const char *implied_rope_type(const Tower *tower);

/* The plain part of the keys, and the values, where each has a weight of its own. */
void expand_latent_apart(Tower *tower, int latent, int expanded[2]);

/* heads.c */

/* The task's head, and the outputs of the graph. */
void add_head(Tower *tower, int x);

/* CLIP's: the state that stands for a text or an image, and the same in their common space. */
int clip_pooled(Tower *tower, int x);
int clip_projected(Tower *tower, int pooled);

/* vision_text.c */

void assemble_vision_text(Builder *builder, const BlueprintStack *vision,
                          const BlueprintStack *text);
