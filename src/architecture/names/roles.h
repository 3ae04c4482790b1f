/* What the names of modules and tensors say of their place in a model. The names are in table.c.
 * Any thread may ask. */
#pragma once

#include "model/model.h"

/* In the order of a forward pass. */
typedef enum {
    SLOT_NONE,

    SLOT_CLASS_TOKEN,
    SLOT_PATCH_EMBEDDING,
    SLOT_STEM_1, /* Whisper's two convolutions */
    SLOT_STEM_2,
    SLOT_TOKEN_EMBEDDING,
    SLOT_TYPE_EMBEDDING,
    SLOT_POSITION_EMBEDDING,
    SLOT_ROTARY_FACTORS, /* GGUF's rope_freqs: what each frequency is divided by */
    SLOT_ROTARY_LONG_FACTORS,
    SLOT_ROTARY_SHORT_FACTORS,
    SLOT_EMBEDDING_NORM, /* CLIP's pre_layrnorm too */

    /* A layer's. A NORM stands before its block. A POST_NORM stands after it: on its output in
     * Gemma 2 and OLMo 2, on the sum in BERT. BART has Whisper's names, and so NORMs, though it
     * applies them to the sum. */
    SLOT_ATTENTION_NORM, /* before whatever mixes the tokens */
    SLOT_QKV,
    SLOT_QUERY,
    SLOT_QUERY_A, /* these are of latent attention */
    SLOT_QUERY_A_NORM,
    SLOT_QUERY_B,
    SLOT_QUERY_NORM,
    SLOT_KV, /* keys and values in one */
    SLOT_KV_A,
    SLOT_KV_A_NORM,
    SLOT_KV_B,
    SLOT_KEY_B, /* GGUF may have KV_B as these two */
    SLOT_VALUE_B,
    SLOT_KEY,
    SLOT_KEY_NORM,
    SLOT_VALUE,
    SLOT_RELATIVE_BIAS,
    SLOT_SINKS,
    SLOT_ATTENTION_GATE,
    SLOT_ATTENTION_INNER_NORM,
    SLOT_ATTENTION_OUTPUT,

    SLOT_STATE_IN, /* of a state-space or linear-attention mixer */
    SLOT_STATE_GATES,
    SLOT_STATE_CONVOLUTION,
    SLOT_STATE_X,
    SLOT_STATE_STEP,
    SLOT_STATE_A,
    SLOT_STATE_D,
    SLOT_STATE_NORM,
    SLOT_STATE_OUT,
    SLOT_SHORT_IN, /* of a mixer that is a short convolution */
    SLOT_SHORT_CONVOLUTION,
    SLOT_SHORT_OUT,

    SLOT_ATTENTION_POST_NORM,
    SLOT_ATTENTION_SCALE,

    SLOT_CROSS_NORM,
    SLOT_CROSS_QKV,
    SLOT_CROSS_QUERY,
    SLOT_CROSS_QUERY_NORM,
    SLOT_CROSS_KV,
    SLOT_CROSS_KEY,
    SLOT_CROSS_KEY_NORM,
    SLOT_CROSS_VALUE,
    SLOT_CROSS_RELATIVE_BIAS,
    SLOT_CROSS_INNER_NORM,
    SLOT_CROSS_OUTPUT,
    SLOT_CROSS_POST_NORM,

    SLOT_MLP_NORM,
    SLOT_ROUTER,
    SLOT_ROUTER_BIAS, /* that only steers the choice of experts */
    SLOT_GATE_UP,     /* GGUF calls Phi-3's an UP */
    SLOT_GATE,
    SLOT_UP,
    SLOT_MLP_INNER_NORM,
    SLOT_DOWN,
    SLOT_EXPERT_GATE_UP,
    SLOT_EXPERT_GATE,
    SLOT_EXPERT_UP,
    SLOT_EXPERT_DOWN,
    SLOT_SHARED_GATE_UP,
    SLOT_SHARED_GATE,
    SLOT_SHARED_UP,
    SLOT_SHARED_DOWN,
    SLOT_SHARED_ROUTER, /* weighs the shared expert's output */
    SLOT_MLP_POST_NORM,
    SLOT_MLP_SCALE,

    SLOT_FINAL_NORM,
    SLOT_POOLER,
    SLOT_PROJECTOR_NORM, /* these three lead from a tower into a language model */
    SLOT_PROJECTOR,
    SLOT_PROJECTOR_2,
    SLOT_IMAGE_PROJECTION, /* CLIP's */
    SLOT_TEXT_PROJECTION,
    SLOT_LOGIT_SCALE,
    SLOT_HEAD_DENSE, /* these two stand before a HEAD or a CLASSIFIER */
    SLOT_HEAD_NORM,
    SLOT_HEAD,      /* to the vocabulary */
    SLOT_HEAD_BIAS, /* where it is kept apart from the HEAD */
    SLOT_CLASSIFIER,

    /* Known by kind, but not by place. A Layout has none of these. */
    SLOT_ADAPTER,
    SLOT_OTHER_EMBEDDING,
    SLOT_OTHER_NORM,
    SLOT_OTHER_CONVOLUTION,

    SLOT_COUNT
} Slot;

/* What a module is the inside of, which decides what the labels in it mean. */
typedef enum {
    SCOPE_WEIGHT, /* of a module that has a slot */
    SCOPE_OUTSIDE,
    SCOPE_EMBEDDINGS,
    SCOPE_LAYERS,
    SCOPE_LAYER,
    SCOPE_ATTENTION,
    SCOPE_CROSS,
    SCOPE_STATE,
    SCOPE_MIXER, /* may be attention, a state space or an MLP */
    SCOPE_SHORT,
    SCOPE_MLP,
    SCOPE_EXPERTS, /* the list of them, or one */
    SCOPE_SHARED,
    SCOPE_POOLER,
    SCOPE_PROJECTOR,
    SCOPE_HEAD,
    SCOPE_UNKNOWN,
    SCOPE_SAME, /* in the table: the label adds nothing to its parent's meaning */
} Scope;

typedef struct {
    Slot slot;
    Scope scope;
    int layer;         /* its number in the nearest list of layers, or NONE */
    int expert;        /* likewise */
    bool begins_layer; /* it is the layer's own module */
} Role;

#define ROLE_OF_ROOT ((Role){SLOT_NONE, SCOPE_OUTSIDE, NONE, NONE, false})

/* For a walk from the top, which has the role of the module above. */
Role role_of_child(const Model *model, Role parent, int module);
Role role_of_own_tensor(const Model *model, Role module, const Tensor *tensor);

/* These go down from the root themselves, and also give the slots that are known only by kind. */
Role role_of_module(const Model *model, int module);
Role role_of_tensor(const Model *model, const Tensor *tensor);

/* The same for many tensors in a row, which share most of their way. All zeros is a new trail. */
typedef struct {
    int modules[16]; /* by depth */
    Role roles[16];
} RoleTrail;

Role role_of_next_tensor(const Model *model, const Tensor *tensor, RoleTrail *trail);

/* The coarse name that JSON has, such as "query". NULL for SLOT_NONE. */
const char *slot_role_name(Slot slot);

/* For people, as in "cross-attention query". NULL for SLOT_NONE. */
const char *slot_phrase(Slot slot);

/* A few letters for the head of a column, as in "q" or "down". NULL for most slots. */
const char *slot_brief_name(Slot slot);

static inline bool slot_is_in_layer(Slot slot) {
    return slot >= SLOT_ATTENTION_NORM && slot < SLOT_FINAL_NORM;
}

static inline bool slot_is_of_experts(Slot slot) {
    return slot >= SLOT_EXPERT_GATE_UP && slot <= SLOT_EXPERT_DOWN;
}

/* True for a label such as "layers" or "down_blocks". */
bool label_lists_layers(const char *label, size_t length);

/* Whether a tensor's label is that of its module's weight, or of its bias. */
bool label_is_weight(const char *label);
bool label_is_bias(const char *label);

/* Meta's and Mistral's own queries and keys turn neighbouring rows, as those of GGUF do. */
bool label_has_interleaved_rows(const char *label);

typedef enum { MODALITY_UNKNOWN, MODALITY_TEXT, MODALITY_IMAGE, MODALITY_AUDIO } Modality;
typedef enum { STACK_UNNAMED, STACK_ENCODER, STACK_DECODER } StackKind;

/* What a label such as "vision_tower" or "decoder" says of all that is inside. */
Modality label_modality(const char *label);
StackKind label_stack_kind(const char *label);

static inline bool modality_is_media(Modality modality) {
    return modality == MODALITY_IMAGE || modality == MODALITY_AUDIO;
}
