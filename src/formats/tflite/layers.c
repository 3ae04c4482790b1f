#include "formats/tflite/layers.h"

#include "architecture/words.h"

#define PRODUCT "MatMul BatchMatMul Einsum dot_general Linear"
#define CONVOLUTION "Conv conv"

/* In the order of an LSTM's inputs: the input, forget, cell and output gates. */
#define GATES(way)                                                                            \
    "weight_ii" way " weight_if" way " weight_ig" way " weight_io" way " weight_hi" way       \
    " weight_hf" way " weight_hg" way " weight_ho" way " weight_ci" way " weight_cf" way      \
    " weight_co" way " bias_i" way " bias_f" way " bias_g" way " bias_o" way " weight_hr" way \
    " bias_hr" way
#define LSTM "- " GATES("") " - - weight_norm_i weight_norm_f weight_norm_g weight_norm_o"

static const Layer layers[] = {
    {"FULLY_CONNECTED", "Linear", PRODUCT " " CONVOLUTION, "- weight bias"},
    {"BATCH_MATMUL", "Linear", PRODUCT, "weight weight"},
    {"CONV_2D", "Conv2d", CONVOLUTION, "- weight bias"},
    {"DEPTHWISE_CONV_2D", "DepthwiseConv2d", "depthwise Depthwise", "- weight bias"},
    {"CONV_3D", "Conv3d", CONVOLUTION, "- weight bias"},
    {"TRANSPOSE_CONV", "ConvTranspose2d", CONVOLUTION, "- weight - bias"},
    {"CONV_3D_TRANSPOSE", "ConvTranspose3d", CONVOLUTION, "- weight - bias"},
    {"Convolution2DTransposeBias", "ConvTranspose2d", CONVOLUTION, "- weight bias"},
    {"EMBEDDING_LOOKUP", "Embedding", NULL, "- weight"},
    {"GATHER", "Embedding", NULL, "weight"},
    {"GATHER_ND", "Embedding", NULL, "weight"},
    {"PRELU", "PReLU", NULL, "- weight"},
    {"LSTM", "LSTM", NULL, LSTM},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM", NULL, LSTM},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", "LSTM", NULL, "- " GATES("") " " GATES("_reverse")},
    {"RNN", "RNN", NULL, "- weight_ih weight_hh bias"},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", "RNN", NULL, "- weight_ih weight_hh bias"},
    {"BIDIRECTIONAL_SEQUENCE_RNN", "RNN", NULL,
     "- weight_ih weight_hh bias - weight_ih_reverse weight_hh_reverse bias_reverse"},
    {"SVDF", "SVDF", NULL, "- weight_feature weight_time bias"},
    {"odml.rms_norm", "RMSNorm", NULL, "- weight"},
    {"odml.group_norm", "GroupNorm", NULL, "- weight bias"},
};

const Layer *layer_of(const Op *op) {
    for (int i = 0; i < COUNT_OF(layers); i++)
        if (text_equal(op->type, layers[i].op))
            return &layers[i];
    return NULL;
}

bool layer_add_label(Text *text, const Layer *layer, int input) {
    const char *rest = layer ? layer->labels : "";
    size_t length;
    for (const char *label; (label = words_next(&rest, &length)); input--)
        if (!input && *label != '-') {
            text_append(text, label, length);
            return true;
        }
    return false;
}

bool layer_prepares(const Op *op) {
    static const char *const types[] = {"DEQUANTIZE", "DENSIFY", "QUANTIZE", "CAST", NULL};
    return op->inputs.count == 1 && op->inputs.items[0] != NONE && op->outputs.count == 1 &&
           op->outputs.items[0] != NONE && text_index(op->type, types) != NONE;
}
