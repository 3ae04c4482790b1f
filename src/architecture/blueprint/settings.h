/* Hyperparameters by what they mean, whatever a config or a GGUF file calls them. To add one, add
 * its name here and its spellings in settings.c. */
#pragma once

#include "model/model.h"

enum { MOST_LAYERS = 4096 }; /* of a stack that is described; of a longer one, nothing is known */

typedef enum {
    SETTING_LAYERS,
    SETTING_EXTRA_LAYERS, /* that predict further tokens. GGUF counts them among its layers */
    SETTING_WIDTH,
    SETTING_HEADS,
    SETTING_KV_HEADS,
    SETTING_KEY_SIZE, /* of one head */
    SETTING_VALUE_SIZE,
    SETTING_CONTEXT,
    SETTING_VOCABULARY,
    SETTING_MLP_WIDTH,
    SETTING_ACTIVATION,
    SETTING_NORM_EPSILON,
    SETTING_DROPOUT,       /* of the output of a block */
    SETTING_INNER_DROPOUT, /* inside an MLP */
    SETTING_TIED_HEAD,
    SETTING_DTYPE,
    SETTING_IS_PAIR,
    SETTING_IS_CAUSAL,
    SETTING_IS_BIDIRECTIONAL,
    SETTING_MULTI_QUERY,
    SETTING_GROUPS_QUERIES, /* Falcon's newer layers do, whatever MULTI_QUERY says */
    SETTING_PRUNED_HEADS,

    SETTING_ROPE_BASE,
    SETTING_ROPE_LOCAL_BASE, /* of sliding layers */
    SETTING_ROPE_FRACTION,   /* of a head that is turned */
    SETTING_ROPE_SIZE,       /* the same, as a count */
    SETTING_ROPE_TYPE,
    SETTING_ROPE_FACTOR,
    SETTING_ROPE_ORIGINAL_CONTEXT,

    SETTING_LAYER_TYPES,
    SETTING_LAYER_LETTERS, /* the same, with a letter for each */
    SETTING_WINDOW,
    SETTING_USES_WINDOW,
    SETTING_WINDOW_PATTERN, /* n: the last of every n layers is full. 0: none is. Or a list */
    SETTING_FIRST_WINDOW_LAYER,
    SETTING_CHUNK,
    SETTING_SHARED_LAYERS, /* the last so many use the cache of earlier ones */
    SETTING_ATTENTION_LAYERS,
    SETTING_ATTENTION_PERIOD,
    SETTING_ATTENTION_OFFSET,
    SETTING_ATTENTION_INTERVAL, /* the last of every so many layers has attention */
    SETTING_CROSS_LAYERS,
    SETTING_HAS_CROSS,

    SETTING_QUERY_RANK,
    SETTING_KV_RANK,
    SETTING_LATENT_ROPE_SIZE,
    SETTING_LATENT_PLAIN_SIZE, /* the part of a key that is not turned */
    SETTING_LATENT_KEY_SIZE,   /* both parts, as GGUF has them */
    SETTING_LATENT_VALUE_SIZE,
    SETTING_INDEX_SIZE, /* of the key by which sparse attention picks tokens */

    SETTING_EXPERTS,
    SETTING_ACTIVE_EXPERTS,
    SETTING_SHARED_EXPERTS,
    SETTING_EXPERT_WIDTH,
    SETTING_DENSE_LAYERS, /* the first so many have no experts */

    SETTING_STATE_SIZE,
    SETTING_STATE_WIDTH,
    SETTING_STATE_EXPANSION,
    SETTING_STATE_HEADS,
    SETTING_STATE_HEAD_SIZE,
    SETTING_STATE_GROUPS,
    SETTING_CONV_KERNEL,
    SETTING_SHORT_KERNEL, /* the same, where a convolution is all that a layer has */
    SETTING_LINEAR_KEY_HEADS,
    SETTING_LINEAR_KEY_SIZE,
    SETTING_LINEAR_VALUE_HEADS,
    SETTING_LINEAR_VALUE_SIZE,

    SETTING_IMAGE_SIZE,
    SETTING_PATCH_SIZE,
    SETTING_COUNT
} Setting;

/* Whose settings are wanted. A config with no section for them gives those at its top. */
typedef enum {
    SETTINGS_OF_WHOLE,
    SETTINGS_OF_DECODER, /* the language model, or the decoder of a pair */
    SETTINGS_OF_ENCODER, /* of text, or of a pair */
    SETTINGS_OF_VISION,
    SETTINGS_OF_AUDIO,
} SettingsScope;

typedef struct Settings {
    const Meta *section;    /* of the config, or all of GGUF's keys; NULL if there is neither */
    const Meta *whole;      /* the config that has the section */
    const char *type;       /* its model_type, or GGUF's architecture; or NULL */
    const char *family;     /* the same as transformers spells it: "qwen3_moe" for "qwen3moe" */
    const char *prefix;     /* of GGUF's keys, such as "llama."; NULL for a config */
    const char *class_name; /* that the whole model was saved from, or NULL */
    bool is_own;            /* the scope has a section to itself */

    /* Private. */
    const struct Family *row;
    bool is_keras; /* its type is the class of one of KerasHub's backbones */
    Meta defaults;
    const Meta *values[SETTING_COUNT];
    bool stated[SETTING_COUNT];
    const Meta **own_entries; /* by layer; NULL if none has any */
} Settings;

/* Made in `arena`, and never NULL. GGUF's keys win over a config, which gives only what they
 * lack. It may read from the file. */
const Settings *settings_new(Arena *arena, const ModelPart *part, SettingsScope scope);

/* What the source says, or else its family's default. NULL for neither, and for a null. */
static inline const Meta *setting_find(const Settings *settings, Setting setting) {
    return settings->values[setting];
}

static inline bool setting_is_stated(const Settings *settings, Setting setting) {
    return settings->stated[setting];
}

/* A list of one number, however often, counts as that number. */
int64_t setting_int(const Settings *settings, Setting setting, int64_t otherwise);
double setting_real(const Settings *settings, Setting setting, double otherwise);
bool setting_bool(const Settings *settings, Setting setting, bool otherwise);
const char *setting_text(const Settings *settings, Setting setting); /* or NULL */
const char *setting_activation(const Settings *settings);            /* the MLP's, or NULL */

/* For one layer, below MOST_LAYERS: its item of a list, its own entry in the config, or what holds
 * for all. */
const Meta *setting_at(const Settings *settings, Setting setting, int layer);
int64_t setting_int_at(const Settings *settings, Setting setting, int layer, int64_t otherwise);

/* By the source's own key, or else the family's default: "rope_scaling.beta_fast" in a config,
 * "rope.scaling.factor" in GGUF. Several keys, with spaces between, give the first that is there.
 * In GGUF, some of a config's keys find their counterparts. NULL as above. */
const Meta *setting_raw(const Settings *settings, const char *keys);

/* These read what the functions above find, and take NULL. */
int64_t setting_as_int(const Meta *value, int64_t otherwise);
double setting_as_real(const Meta *value, double otherwise);
bool setting_as_bool(const Meta *value, bool otherwise);
