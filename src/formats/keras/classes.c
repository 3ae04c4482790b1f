#include "formats/keras/classes.h"

#include "architecture/words.h"

#include <ctype.h>

#define BIAS \
    { "bias", 1, "use_bias", false }
#define SLOT(name, rank) \
    { name, rank, NULL, false }
#define OPTIONAL(name, argument) \
    { name, ANY_RANK, argument, false }
#define STATISTIC(name) \
    { name, ANY_RANK, NULL, true }

// clang-format off
static const Class classes[] = {
    {"Dense", {SLOT("kernel", 2), BIAS}, "units"},
    {"EinsumDense", {SLOT("kernel", ANY_RANK), OPTIONAL("bias", "bias_axes")}, NULL},
    {"Conv1D", {SLOT("kernel", 3), BIAS}, "filters"},
    {"Conv2D", {SLOT("kernel", 4), BIAS}, "filters"},
    {"Conv3D", {SLOT("kernel", 5), BIAS}, "filters"},
    {"Conv1DTranspose Conv2DTranspose Conv3DTranspose DepthwiseConv1D DepthwiseConv2D",
     {SLOT("kernel", ANY_RANK), BIAS}, NULL},
    {"SeparableConv1D SeparableConv2D",
     {SLOT("depthwise_kernel", ANY_RANK), SLOT("pointwise_kernel", ANY_RANK), BIAS}, NULL},
    {"Embedding", {SLOT("embeddings", 2)}, "output_dim"},
    {"ReversibleEmbedding", {SLOT("embeddings", 2), OPTIONAL("reverse_embeddings", "")}, "output_dim"},
    {"BatchNormalization SyncBatchNormalization",
     {OPTIONAL("gamma", "scale"), OPTIONAL("beta", "center"), STATISTIC("moving_mean"),
      STATISTIC("moving_variance")}, NULL},
    {"LayerNormalization GroupNormalization", {OPTIONAL("gamma", "scale"), OPTIONAL("beta", "center")}, NULL},
    {"RMSNormalization", {SLOT("scale", ANY_RANK)}, NULL},
    {"Normalization", {{"mean", ANY_RANK, "", true}, {"variance", ANY_RANK, "", true}, {"count", 0, "", true}}, NULL},
    {"SpectralNormalization", {STATISTIC("vector_u")}, NULL},
    {"PReLU", {SLOT("alpha", ANY_RANK)}, NULL},
    {"Attention", {{"scale", 0, "use_scale", false}, {"concat_score_weight", 0, "", false}}, NULL},
    {"AdditiveAttention", {{"scale", 1, "use_scale", false}}, NULL},
    {"LSTMCell GRUCell SimpleRNNCell ConvLSTMCell",
     {SLOT("kernel", ANY_RANK), SLOT("recurrent_kernel", ANY_RANK), OPTIONAL("bias", "use_bias")}, NULL},

    /* These have no variables of their own, and are here for their spelling. */
    {"Functional Sequential InputLayer LSTM GRU SimpleRNN RNN StackedRNNCells ConvLSTM1D ConvLSTM2D "
     "ConvLSTM3D Bidirectional TimeDistributed MultiHeadAttention GroupedQueryAttention Activation "
     "ReLU LeakyReLU ELU Softmax Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D Flatten "
     "Reshape Permute Add Subtract Multiply Average Maximum Minimum Concatenate Dot Lambda Rescaling "
     "MaxPooling1D MaxPooling2D MaxPooling3D AveragePooling1D AveragePooling2D AveragePooling3D "
     "GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D GlobalAveragePooling1D "
     "GlobalAveragePooling2D GlobalAveragePooling3D ZeroPadding1D ZeroPadding2D ZeroPadding3D "
     "Cropping1D Cropping2D Cropping3D UpSampling1D UpSampling2D UpSampling3D", {{0}}, NULL},
};

#define HEADS "MultiHeadAttention GroupedQueryAttention"

/* The layers that these make for themselves, which no config lists. */
static const struct {
    const char *holders, *attribute, *name, *class_name;
} parts[] = {
    {HEADS, "query_dense", "query", "EinsumDense"},
    {HEADS, "key_dense", "key", "EinsumDense"},
    {HEADS, "value_dense", "value", "EinsumDense"},
    {HEADS, "output_dense", "attention_output", "EinsumDense"},
    {"LSTM", "cell", "lstm_cell", "LSTMCell"},
    {"GRU", "cell", "gru_cell", "GRUCell"},
    {"SimpleRNN", "cell", "simple_rnn_cell", "SimpleRNNCell"},
    {"ConvLSTM1D ConvLSTM2D ConvLSTM3D", "cell", "conv_lstm_cell", "ConvLSTMCell"},
};
// clang-format on

static bool is_upper(char byte) {
    return byte >= 'A' && byte <= 'Z';
}

static bool is_lower(char byte) {
    return byte >= 'a' && byte <= 'z';
}

/* As Keras does it: Conv2DTranspose is conv2d_transpose, and PReLU is p_re_lu. */
const char *class_snake_name(Arena *arena, const char *class_name) {
    char *snake = arena_array(arena, char, 2 * strlen(class_name) + 1);
    char *end = snake;
    for (const char *at = class_name; *at; at++) {
        if (at > class_name && is_upper(*at) && (is_lower(at[1]) || is_lower(at[-1])))
            *end++ = '_';
        *end++ = (char)tolower((unsigned char)*at);
    }
    return snake;
}

/* The length of "dense" in "dense_12". */
static size_t length_without_number(const char *name) {
    size_t stem;
    bool is_numbered = label_number(name, &stem) != NONE && stem > 1 && name[stem - 1] == '_';
    return is_numbered ? stem - 1 : strlen(name);
}

static bool spells(const char *snake, size_t length, const char *word) {
    for (const char *end = snake + length; snake < end; snake++)
        if (*snake != '_' && (!*word || *snake != tolower((unsigned char)*word++)))
            return false;
    return !*word || *word == ' ';
}

/* The class of Keras that gives its layers this name, or NULL. */
static const char *class_named(Keras *keras, const char *name) {
    size_t length = length_without_number(name);
    for (int i = 0; i < COUNT_OF(classes); i++) {
        for (const char *word = classes[i].classes; *word; word += strspn(word, " ")) {
            size_t letters = strcspn(word, " ");
            if (spells(name, length, word))
                return arena_substring(&keras->arena, word, letters);
            word += letters;
        }
    }
    return NULL;
}

void class_from_group(Keras *keras, Layer *layer, const char *group) {
    layer->class_name = class_named(keras, group);
    if (layer_is(layer, "InputLayer"))
        layer->sort = SORT_INPUT;
    if (layer->class_name)
        return;
    size_t length = length_without_number(group);
    char *spelled = arena_array(&keras->arena, char, length + 1);
    layer->class_name = spelled;
    layer->is_custom = layer->is_guessed = true;
    for (size_t i = 0; i < length; i++)
        if (group[i] != '_')
            *spelled++ =
                (char)(i && group[i - 1] != '_' ? group[i] : toupper((unsigned char)group[i]));
}

static bool is_holder(const Layer *layer, int part) {
    return layer->class_name && !layer->is_custom &&
           words_list_has(parts[part].holders, layer->class_name, strlen(layer->class_name));
}

bool class_has_parts(const Layer *layer) {
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (is_holder(layer, i))
            return true;
    return false;
}

bool class_add_parts(Keras *keras, Layer *holder, Error *error) {
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (!is_holder(holder, i) || layer_find(keras, &keras->by_name, holder, parts[i].name))
            continue;
        Layer *part = layer_add(keras, holder, parts[i].name, error);
        if (!part)
            return false;
        part->class_name = parts[i].class_name;
        part->is_guessed = holder->is_guessed;
        const char *hidden = arena_printf(&keras->arena, "_%s", parts[i].attribute);
        layer_enter(keras, &keras->by_group, holder, parts[i].attribute, part);
        layer_enter(keras, &keras->by_group, holder, hidden, part);
    }
    return true;
}

void class_from_name(Keras *keras, Layer *layer) {
    const char *name = layer->name;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (is_holder(layer->parent, i) && length_without_number(name) == strlen(parts[i].name) &&
            text_starts(name, parts[i].name)) {
            layer->class_name = parts[i].class_name;
            layer->is_guessed = layer->parent->is_guessed;
            return;
        }
    }
    if (text_starts(name, "forward_") || text_starts(name, "backward_"))
        name = strchr(name, '_') + 1;
    /* A layer that was given no name has that of its class. */
    layer->class_name = class_named(keras, name);
    layer->is_guessed = layer->class_name;
}

const Class *class_of(const Layer *layer) {
    for (int i = 0; i < COUNT_OF(classes) && layer->class_name && !layer->is_custom; i++)
        if (words_list_has(classes[i].classes, layer->class_name, strlen(layer->class_name)))
            return &classes[i];
    return NULL;
}

bool class_needs_variables(const Layer *layer) {
    const Class *class = class_of(layer);
    for (int i = 0; class && i < MOST_SLOTS; i++)
        if (class->slots[i].name && !class->slots[i].argument)
            return true;
    return false;
}
