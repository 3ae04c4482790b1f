/* The options of the one transformer that graphs are built from, and a row of them for each family.
 * A row says which weights there must be. One that it does not ask for is left over. */
#pragma once

#include "architecture/blueprint/settings.h"

/* How a model is put together from its stacks of layers. */
typedef enum {
    ASSEMBLY_TEXT,
    ASSEMBLY_IMAGE,
    ASSEMBLY_PAIR,        /* an encoder, and a decoder that attends to it */
    ASSEMBLY_CONTRAST,    /* towers of text and of images, whose results are compared */
    ASSEMBLY_VISION_TEXT, /* a tower whose results stand among a language model's tokens */
} Assembly;

typedef enum {
    NORMS_BEFORE,    /* x + f(norm(x)) */
    NORMS_AROUND,    /* x + norm(f(norm(x))) */
    NORMS_ON_OUTPUT, /* x + norm(f(x)) */
    NORMS_ON_SUM,    /* norm(x + f(x)) */
} NormPlace;

typedef enum {
    POSITIONS_ROTARY,
    POSITIONS_LEARNED,
    POSITIONS_PAST_PADDING, /* learned, and counted from the padding token's number on */
    POSITIONS_RELATIVE,     /* a bias on the scores, by distance */
} Positions;

typedef enum { QK_NORM_NONE, QK_NORM_BY_HEAD, QK_NORM_WHOLE } QkNorm;

typedef enum {
    ROUTING_NONE,
    ROUTING_SOFTMAX, /* the highest scores win */
    ROUTING_GROUPED, /* sigmoid scores with a bias, within the best groups of experts */
} Routing;

/* The token whose state stands for a sequence. */
typedef enum {
    POOLING_LAST,   /* that is not padding */
    POOLING_POOLER, /* the first, through the pooler */
    POOLING_FIRST,  /* the first, through the head's own dense layer if it has one */
    POOLING_END,    /* the last end token, through the head's own dense layer */
    POOLING_CLIP,   /* the first end token, or the class token */
} Pooling;

enum { BIAS_QKV = 1, BIAS_OUTPUT = 2, BIAS_MLP = 4, BIAS_ALL = 7 };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): its fields are in order of topic */
typedef struct {
    const char *families; /* as transformers spells them, with spaces between */
    const char *classes;  /* what the names of its classes start with, likewise */
    Assembly assembly;

    NormPlace norms;
    bool is_rms;
    bool norms_add_one;    /* their weights are stored less 1 */
    double latent_epsilon; /* of the norms within latent attention, if not the usual one */
    bool has_embedding_norm, lacks_final_norm;
    bool may_be_parallel; /* attention and the MLP read the same input */

    Positions positions;
    int position_offset;
    bool scales_embedding; /* by the root of the width */
    bool may_scale_embedding;
    bool has_types, has_class_token;
    bool may_rotate_part;
    bool rotates_neighbours; /* and not the two halves of a head */
    bool has_local_rotation; /* sliding layers have their own */
    bool yarn_means_longrope, needs_rope_type;

    bool is_encoder;      /* a token attends to later ones too */
    bool halves_window;   /* when it does */
    bool is_unscaled;     /* scores are not divided by the root of a head's size */
    bool scales_by_width; /* but by that of the width over the heads */
    bool fuses_by_head; /* its fused projection has a query, key and value for each head in turn */
    bool is_transposed; /* the matrices of its layers are [inputs, outputs] */
    bool is_latent, has_sinks, keys_lack_bias;
    QkNorm qk_norm;
    unsigned biases;          /* that it has, unless the config says otherwise */
    unsigned optional_biases; /* those that the config may speak of */

    bool is_gated;
    bool up_holds_gate; /* its fused gate and up go by the name of the second */
    Routing routing;
    bool always_normalizes; /* the shares of the chosen experts add up to 1 */
    bool router_has_bias;
    bool clamps_experts; /* gpt-oss's gate, which is stored interleaved with the other half */

    Pooling pooling;
    const char *head_activation;       /* before a language head, if not the usual one */
    const char *classifier_activation; /* if not tanh */
    bool may_scale_output;             /* before a tied head */
    bool pools_patches;                /* on their way to the language model */
} Design;

/* What the head is for. */
typedef enum {
    TASK_UNSTATED,
    TASK_BASE,
    TASK_ENCODER_ONLY,
    TASK_PROJECTION,
    TASK_LANGUAGE,
    TASK_PRETRAINING,
    TASK_SEQUENCE,
    TASK_TOKEN,
    TASK_ANSWER,
    TASK_UNKNOWN,
} Task;

/* NULL for a family that has no row. */
const Design *design_find(const char *family);

/* By the name of a class, which may be NULL. */
Task design_task(const Design *design, const char *class_name);

/* The key of a setting that changes the maths in a way that is not built, or NULL. */
const char *design_unsupported(const Settings *settings);

/* The row, with what the settings change in it. */
Design design_tuned(const Design *row, const Settings *settings);
