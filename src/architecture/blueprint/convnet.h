/* What a convolutional network is made of, from names and shapes alone. Those prove no stride and
 * no activation, and the order within a block may be a guess, so nothing here rests on them. */
#pragma once

#include "architecture/names/signs.h"
#include "model/model.h"

enum { MOST_SIDES = 3 };

/* A convolution or a dense layer. */
typedef struct {
    int module;
    int at;         /* of its weight, in Model.order */
    int dimensions; /* 0 for a dense layer */
    int64_t sides[MOST_SIDES];
    int64_t inputs, outputs; /* as in PyTorch's shape: the inputs are those of one group */
    Signs signs;             /* of its path */
    bool is_depthwise, is_grouped;
    bool excites; /* it is part of a squeeze-and-excitation */
} ConvLayer;

/* A list of blocks. */
typedef struct {
    int module;
    int first, end; /* in Convnet.layers */
    int blocks;
    int64_t first_width, width; /* that its first and its last block put out, or NONE */
} ConvStage;

typedef struct {
    VEC(ConvLayer) layers; /* in the order of the tree */
    VEC(ConvStage) stages;
    int dimensions;
    int convolutions; /* of that many dimensions; the others are left out */
    int64_t most_channels;
    const ConvLayer *stem, *head; /* or NULL */
    bool is_one_series;           /* the stages are of one list, which has most convolutions */
    bool has_batch_norm, has_other_norm; /* with running statistics, and without */
    bool has_statistics_apart;           /* as in Flax, so that any norm may have them */
    bool has_attention;
} Convnet;

/* Of all that is inside the module. NULL unless convolutions are a good part of its layers. */
Convnet *convnet_new(const Model *model, const ModelPart *part, int root);
void convnet_free(Convnet *net); /* takes NULL */

static inline bool convnet_is_pointwise(const ConvLayer *layer) {
    for (int i = 0; i < layer->dimensions; i++)
        if (layer->sides[i] != 1)
            return false;
    return layer->dimensions > 0;
}

/* Private to convnet.c: fills in the stages, and marks the grouped convolutions. */
void convnet_find_stages(Convnet *net, const Model *model, int root);
