/* What a model is: its stacks of layers, their sizes, and what each layer keeps between tokens.
 * It comes from the tensors and the settings, and the tensors win. Every number that is not known
 * is NONE. */
#pragma once

#include "architecture/blueprint/convnet.h"
#include "architecture/blueprint/families.h"
#include "architecture/blueprint/settings.h"
#include "architecture/names/layout.h"

/* Which earlier tokens a layer attends to. */
typedef enum {
    REACH_UNKNOWN, /* then the layer's cache and state are NONE */
    REACH_NONE,    /* it has no attention over its own tokens */
    REACH_FULL,
    REACH_SLIDING,
    REACH_CHUNKED,
} Reach;

/* What a layer has in place of attention, or beside it. */
typedef enum {
    RECURRENCE_NONE,
    RECURRENCE_MAMBA,
    RECURRENCE_MAMBA2,
    RECURRENCE_DELTA, /* linear attention by the gated delta rule */
    RECURRENCE_CONV,  /* a short convolution only */
} Recurrence;

typedef struct {
    Reach reach;
    Recurrence recurrence;
    int64_t window; /* tokens of a sliding window or a chunk */
    int64_t heads, kv_heads, key_size, value_size;
    bool shares_cache; /* it reads an earlier layer's, and has none of its own */
    bool has_cross;

    /* Latent attention. The ranks are NONE without it, and the query's may be with it. */
    int64_t query_rank, kv_rank, rope_size;

    /* Elements, for each sequence; 0 where there are none, as in all of an encoder. */
    int64_t cached_keys;   /* for each token in reach. Latent: the compressed pair and its rope */
    int64_t cached_values; /* the same. Latent: 0 */
    int64_t cached_cross;  /* keys and values, for each token of the encoder */
    int64_t conv_channels,
        conv_kernel; /* transformers keeps their product, llama.cpp a column less */
    int64_t state;   /* of the recurrence, which engines keep in f32 */

    int64_t mlp_width;               /* of the dense MLP, or of one routed expert */
    int64_t experts, active_experts; /* routed ones; 0 in a dense layer */
    int module;                      /* NONE if the source has no tensor of it */
} BlueprintLayer;

typedef struct {
    Form form; /* never FORM_PAIR */
    Modality modality;
    SettingsScope scope;
    const Settings *settings;
    int place;  /* among the layout's stacks; NONE if only the settings tell of it */
    int module; /* that lists its layers, or NONE */

    /* Where layers differ, these are of the first that has attention, or experts. */
    int64_t width, heads, kv_heads, key_size, value_size, context, vocabulary;
    int64_t experts, active_experts;
    int64_t idle_params; /* of its layers, that a token does not pass through */

    BlueprintLayer *layers;
    int layer_count;  /* 0 if it is not known */
    int extra_layers; /* more that the source has, for predicting further tokens */
    bool is_partial;  /* the source is a shard or damaged, and may lack some of its tensors */
    bool is_stage;    /* one of several that follow each other, as in Swin or a U-Net */
} BlueprintStack;

typedef struct Blueprint {
    const char *family; /* of the whole, as its source spells it; or NULL */
    Form form;
    VEC(BlueprintStack) stacks; /* in the layout's order */
    const BlueprintStack *main; /* the language model or the decoder; NULL without stacks */
    Convnet *convnet;           /* or NULL */
    int64_t params, active_params;
    const DType *dtype;       /* that most of its elements have, or NULL */
    const DType *cache_dtype; /* its floating type, or f16 */
    Messages mismatches;      /* where the settings contradict the tensors */
    int resized;              /* how many of those are only of the size of a vocabulary */
    const ModelPart *part;
    Layout *layout;

    Arena arena; /* private */
} Blueprint;

/* Of one part of a finished model, which must outlive it. Never NULL; any thread may call it. */
Blueprint *blueprint_new(const Model *model, const ModelPart *part);
void blueprint_free(Blueprint *blueprint);

/* The figure that a model is known by: without its masks and its optimizer's state, where they are
 * over 1% of its elements. */
int64_t blueprint_params_of(const Totals *totals);

/* True for the floating types that are not quantized. Takes NULL. */
bool blueprint_computes_in(const DType *dtype);

/* True if the stack's layers are at the top of a checkpoint, as when a model for embeddings is
 * saved without the class around it, which its config may still name. */
bool blueprint_is_base(const Blueprint *blueprint, const BlueprintStack *stack);

/* The token embedding, if it is also the decoder's head and that is not stored; or NONE. */
int blueprint_tied_embedding(const Blueprint *blueprint);

/* The part that stands for the model: the whole, or the largest of a pipeline. */
const ModelPart *blueprint_main_part(const Model *model);

/* Those of all parts that have weights, with the main part's first. There is at least one. */
typedef VEC(Blueprint *) Blueprints;

Blueprints blueprints_new(const Model *model);
void blueprints_free(Blueprints *blueprints);

/* Elements that a stack's layers keep for one sequence, or NONE if those of one are not known. */
typedef struct {
    int64_t per_token;   /* while every window still grows */
    int64_t past_window; /* for each token once they are all full */
    int64_t window;      /* the longest; 0 without any */
    int64_t per_source_token;
    int64_t conv, state;
} CacheSize;

CacheSize blueprint_cache(const BlueprintStack *stack);
