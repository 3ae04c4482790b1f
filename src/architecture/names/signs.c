#include "architecture/names/signs.h"

#include "architecture/words.h"
#include "base/map.h"

#include <pthread.h>

static const struct {
    Signs signs;
    const char *words;
} vocabulary[] = {
    {SIGN(TIME), "time timestep"},
    {SIGN(STEM), "stem patch patchify patchifier subsampling subsample frontend prenet first base "
                 "init"},
    {SIGN(EMBEDDING), "embed embeds embedding embeddings embedder emb embd token tokens wte"},
    {SIGN(POSITION), "pos position positions positional rope rotary rel relative"},
    {SIGN(BACKBONE), "backbone features feature extractor trunk"},
    {SIGN(IMAGE), "vision visual image img video vpm"},
    {SIGN(AUDIO), "audio speech acoustic"},
    {SIGN(TEXT), "text language llm txt"},
    {SIGN(BRIDGE), "projector connector merger resampler qformer perceiver aligner"},
    {SIGN(ENCODER), "encoder encoders enc downs"},
    {SIGN(DECODER), "decoder decoders dec ups"},
    {SIGN(LAYERS), "layers layer blocks block blk h stages stage levels level resblocks "
                   "transformer transformers"},
    {SIGN(MIDDLE), "mid middle bottleneck"},
    {SIGN(LATER), "single neck fpn postnet vocoder"},
    {SIGN(POOL), "pool pooler pooling attnpool"},
    {SIGN(HEAD), "head heads classifier classification predictor prediction predictions pred "
                 "logits score lm mlm ctc"},
    {SIGN(BEFORE), "pre before"},
    {SIGN(AFTER), "post after"},
    {SIGN(IN), "in input inputs inp downsampling"},
    {SIGN(OUT), "out output outputs o final last top full"},
    {SIGN(UP), "up expand expansion exp intermediate"},
    {SIGN(DOWN), "down reduce project pwl"},
    {SIGN(NORM), "norm norms layernorm rmsnorm groupnorm normalization ln gn"},
    {SIGN(NORM) | SIGN(BATCH), "bn batchnorm"},
    {SIGN(BATCH), "batch"},
    {SIGN(ATTENTION), "attn attention attentions att mha self mixer"},
    {SIGN(CROSS), "cross"},
    {SIGN(CROSS) | SIGN(ATTENTION), "crossattention xattn"},
    {SIGN(QUERY), "q query queries qkv wq"},
    {SIGN(KEY), "k key keys kv wk"},
    {SIGN(VALUE), "v value values wv"},
    {SIGN(MLP), "mlp mlps ffn ff ffw feed feedforward moe experts"},
    {SIGN(GATE), "gate router gating"},
    {SIGN(DENSE), "fc linear dense lin"},
    {SIGN(PROJECTION), "proj projection"},
    {SIGN(CONVOLUTION), "conv convs convolution"},
    {SIGN(CONVOLUTION) | SIGN(DEPTHWISE), "dwconv"},
    {SIGN(CONVOLUTION) | SIGN(POINTWISE), "pwconv"},
    {SIGN(DEPTHWISE), "dw depthwise"},
    {SIGN(POINTWISE), "pw pointwise"},
    {SIGN(EXCITATION), "se excite excitation eca adapter"},
    {SIGN(RESIDUAL_BLOCKS), "resnets"},
    {SIGN(SHORTCUT), "shortcut skip downsample downsamplers upsample upsamplers"},
    {0, "d"}, /* of "conv2d" */
};

/* It is made once, and then only read. */
static Map row_by_word;

static void index_words(void) {
    for (int row = 0; row < COUNT_OF(vocabulary); row++) {
        const char *list = vocabulary[row].words;
        size_t length;
        for (const char *word; (word = words_next(&list, &length));)
            *map_entry(&row_by_word, 0, word, length) = row;
    }
}

Signs signs_of(const char *label) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_words);
    Signs signs = 0;
    Word word;
    while (words_read(&label, &word)) {
        int row = map_find(&row_by_word, 0, word.text, word.length);
        signs |= row == NONE ? SIGN(OTHER_WORD) : vocabulary[row].signs;
    }
    if (signs & SIGN(NORM)) /* as in "layer_norm" */
        signs &= ~SIGN(LAYERS);
    return signs;
}
