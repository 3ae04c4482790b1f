/* The names that Hugging Face (in files, and in memory), GGUF, timm, diffusers, Megatron, T5X and
 * the own layers of PyTorch and Flax give to the parts of a model. */
#include "architecture/names/table.h"

#include "architecture/names/leaves.h"
#include "architecture/names/signs.h"
#include "architecture/words.h"

enum {
    ANYWHERE = (1u << SCOPE_SAME) - 1,
    OUTSIDE = WITHIN(OUTSIDE),
    EMBEDDINGS = WITHIN(EMBEDDINGS),
    INPUT = OUTSIDE | EMBEDDINGS,
    LAYER = WITHIN(LAYER),
    AROUND = OUTSIDE | LAYER | WITHIN(UNKNOWN), /* where a block may stand */
    ATTENTION = WITHIN(ATTENTION) | WITHIN(CROSS),
    MIXER = WITHIN(MIXER),
    STATE = WITHIN(STATE) | MIXER,
    MLP = WITHIN(MLP) | WITHIN(EXPERTS) | WITHIN(SHARED),
    MIXTURE = WITHIN(MLP) | MIXER | LAYER,
    PROJECTOR = WITHIN(PROJECTOR),
    HEAD = WITHIN(HEAD),
};

#define LISTS "layers layer h blocks block blk encoder transformer stages"
#define MIXERS                                                                              \
    "attn attn1 attention self_attn self_attention SelfAttention LocalSelfAttention mixer " \
    "TransientGlobalSelfAttention token_mixer attn_q attn_qkv"

/* The first row that fits wins. In cross-attention, in an expert and in a shared expert, a slot of
 * attention or of the MLP stands for its counterpart there. */
static const NameRow rows[] = {
    /* Wrappers. */
    {ANYWHERE,
     "module _orig_mod base_layer _fsdp_wrapped_module _checkpoint_wrapped_module "
     "original_module parametrizations",
     .opens = SCOPE_SAME},
    {WITHIN(WEIGHT), "linear layer weight default wg", .opens = SCOPE_SAME},
    {ANYWHERE,
     "lora_A lora_B lora_a lora_b lora_up lora_down lora_embedding_A lora_embedding_B "
     "lora_magnitude_vector",
     .slot = SLOT_ADAPTER},

    /* Embeddings. */
    {INPUT, "cls_token class_embedding class_embd class_token", .slot = SLOT_CLASS_TOKEN},
    {INPUT, "patch_embedding patch_embeddings patch_embed patch_embd patch_conv conv_proj",
     .slot = SLOT_PATCH_EMBEDDING, .opens = SCOPE_EMBEDDINGS},
    {EMBEDDINGS, "proj projection linear", .slot = SLOT_PATCH_EMBEDDING,
     .under = "patch_embedding patch_embeddings patch_embed pos_embed"},
    {OUTSIDE, "conv1", .slot = SLOT_PATCH_EMBEDDING, .beside = "ln_pre"},
    {OUTSIDE, "conv1", .slot = SLOT_STEM_1, .beside = "layers blocks"},
    {OUTSIDE, "conv2", .slot = SLOT_STEM_2, .beside = "layers blocks"},
    {INPUT,
     "embed_tokens token_embd wte word_embeddings tok_embeddings token_embedding "
     "token_embeddings embed_in shared tok_emb tokens_embed word_embedding",
     .slot = SLOT_TOKEN_EMBEDDING},
    {OUTSIDE, "embeddings embedding", .slot = SLOT_TOKEN_EMBEDDING, .opens = SCOPE_EMBEDDINGS},
    {EMBEDDINGS, "text_embeddings", .opens = SCOPE_SAME},
    {INPUT, "token_type_embeddings token_types tokentype_embeddings", .slot = SLOT_TYPE_EMBEDDING},
    {INPUT,
     "position_embeddings position_embedding embed_positions position_embd wpe pos_embed pos_emb "
     "positional_embedding pos_embedding positions_embed",
     .slot = SLOT_POSITION_EMBEDDING, .opens = SCOPE_EMBEDDINGS},
    {OUTSIDE, "rope_freqs", .slot = SLOT_ROTARY_FACTORS},
    {OUTSIDE, "rope_factors_long", .slot = SLOT_ROTARY_LONG_FACTORS},
    {OUTSIDE, "rope_factors_short", .slot = SLOT_ROTARY_SHORT_FACTORS},
    {EMBEDDINGS, "LayerNorm layer_norm layernorm norm", .slot = SLOT_EMBEDDING_NORM},
    {OUTSIDE,
     "layernorm_embedding token_embd_norm word_embeddings_layernorm emb_ln pre_layrnorm "
     "pre_layernorm layernorm_pre ln_pre pre_ln norm_pre",
     .slot = SLOT_EMBEDDING_NORM},

    /* The blocks of a layer. */
    {LAYER, "layer norm_attn_norm", .opens = SCOPE_SAME},
    {AROUND,
     "self_attn attn attention self_attention SelfAttention attn1 attentions "
     "multi_head_attention LocalSelfAttention TransientGlobalSelfAttention",
     .opens = SCOPE_ATTENTION},
    {AROUND,
     "encoder_attn crossattention cross_attn cross_attention EncDecAttention attn2 "
     "multihead_attn inter_attention",
     .opens = SCOPE_CROSS},
    {ATTENTION, "self attention attn output to_out core_attention", .opens = SCOPE_SAME},
    {LAYER, "mamba linear_attn", .opens = SCOPE_STATE},
    {LAYER, "mixer", .opens = SCOPE_MIXER},
    {LAYER, "conv", .opens = SCOPE_SHORT, .beside = "operator_norm"},
    {LAYER, "shortconv", .opens = SCOPE_SHORT},
    {AROUND, "mlp feed_forward ffn ff DenseReluDense block_sparse_moe moe feedforward",
     .opens = SCOPE_MLP},
    {LAYER, "intermediate output", .opens = SCOPE_MLP},
    {MIXTURE, "experts switch_mlp", .opens = SCOPE_EXPERTS},
    {MLP, "local_experts experts mlp net", .opens = SCOPE_SAME},
    {MIXTURE, "shared_experts shared_expert shared_mlp share_expert", .opens = SCOPE_SHARED},

    /* A layer's norms. */
    {LAYER, "layer_norm", .slot = SLOT_CROSS_NORM, .beside = "EncDecAttention"},
    {LAYER, "layer_norm", .slot = SLOT_MLP_NORM, .beside = "DenseReluDense mlp"},
    {LAYER, "norm2", .slot = SLOT_CROSS_NORM, .beside = "attn2 multihead_attn"},
    {LAYER, "norm norm1 layer_norm", .slot = SLOT_ATTENTION_NORM, .beside = MIXERS},
    {LAYER, "norm2 norm3", .slot = SLOT_MLP_NORM, .beside = MIXERS},
    {LAYER, "post_attention_layernorm post_attention_norm", .slot = SLOT_ATTENTION_POST_NORM,
     .beside = "post_feedforward_layernorm pre_feedforward_layernorm pre_mlp_layernorm "
               "post_ffw_norm ffn_norm"},
    {LAYER,
     "input_layernorm attn_norm attention_norm ln_1 ln1 norm_1 layer_norm1 layernorm_before "
     "self_attn_layer_norm ln_attn attn_ln operator_norm pre_attention_layernorm "
     "attention_layernorm",
     .slot = SLOT_ATTENTION_NORM},
    {LAYER, "sa_layer_norm attn_output_norm post_self_attn_layernorm attn_post_norm",
     .slot = SLOT_ATTENTION_POST_NORM},
    {ATTENTION, "LayerNorm", .slot = SLOT_ATTENTION_POST_NORM},
    {LAYER,
     "encoder_attn_layer_norm cross_attn_norm ln_cross_attn cross_attn_ln "
     "pre_cross_attn_layernorm",
     .slot = SLOT_CROSS_NORM},
    {LAYER,
     "post_attention_layernorm post_attention_norm pre_feedforward_layernorm ffn_norm ln_2 ln2 "
     "norm_2 layer_norm2 layernorm_after final_layer_norm ln_mlp mlp_ln mlp_norm "
     "pre_mlp_layernorm pre_ff_layernorm feedforward_layernorm",
     .slot = SLOT_MLP_NORM},
    {LAYER,
     "post_feedforward_layernorm post_ffw_norm post_mlp_layernorm output_layer_norm "
     "layer_output_norm ffn_post_norm",
     .slot = SLOT_MLP_POST_NORM},
    {MLP, "LayerNorm", .slot = SLOT_MLP_POST_NORM, .under = "output"},
    {LAYER, "ls1 layer_scale1 lambda_1 gamma_1", .slot = SLOT_ATTENTION_SCALE},
    {LAYER, "ls2 layer_scale2 lambda_2 gamma_2", .slot = SLOT_MLP_SCALE},

    /* State spaces, linear attention and short convolutions. */
    {STATE, "in_proj in_proj_qkvz in_proj_qkv", .slot = SLOT_STATE_IN},
    {STATE, "in_proj_ba in_proj_a in_proj_b in_proj_z", .slot = SLOT_STATE_GATES},
    {STATE, "conv1d", .slot = SLOT_STATE_CONVOLUTION},
    {STATE, "x_proj", .slot = SLOT_STATE_X},
    {STATE, "dt_proj dt", .slot = SLOT_STATE_STEP},
    {STATE, "A_log", .slot = SLOT_STATE_A},
    {STATE, "D", .slot = SLOT_STATE_D},
    {STATE, "norm", .slot = SLOT_STATE_NORM},
    {STATE, "out_proj", .slot = SLOT_STATE_OUT, .beside = "conv1d"},
    {WITHIN(SHORT), "in_proj", .slot = SLOT_SHORT_IN},
    {WITHIN(SHORT), "conv", .slot = SLOT_SHORT_CONVOLUTION},
    {WITHIN(SHORT), "out_proj", .slot = SLOT_SHORT_OUT},

    /* Attention. */
    {ATTENTION, "c_attn", .slot = SLOT_KV, .beside = "q_attn"},
    {ATTENTION | MIXER, "qkv_proj query_key_value c_attn qkv Wqkv wqkv linear_qkv to_qkv W_pack",
     .slot = SLOT_QKV},
    {ATTENTION, "in_proj", .slot = SLOT_QKV},
    {ATTENTION | MIXER, "q_proj query q wq q_lin to_q q_attn linear_q query_proj linear_q_proj",
     .slot = SLOT_QUERY},
    {ATTENTION | MIXER, "k_proj key k wk k_lin to_k linear_k key_proj", .slot = SLOT_KEY},
    {ATTENTION | MIXER, "v_proj value v wv v_lin to_v linear_v value_proj", .slot = SLOT_VALUE},
    {ATTENTION, "kv kv_proj key_value linear_kv to_kv", .slot = SLOT_KV},
    {ATTENTION, "q_a_proj wq_a linear_q_down_proj", .slot = SLOT_QUERY_A},
    {ATTENTION, "q_a_layernorm q_a_norm", .slot = SLOT_QUERY_A_NORM},
    {ATTENTION, "q_b_proj wq_b linear_q_up_proj", .slot = SLOT_QUERY_B},
    {ATTENTION, "kv_a_proj_with_mqa wkv_a wkv_a_with_mqa linear_kv_down_proj", .slot = SLOT_KV_A},
    {ATTENTION, "kv_a_layernorm kv_a_norm kv_norm kv_layernorm", .slot = SLOT_KV_A_NORM},
    {ATTENTION, "kv_b_proj wkv_b linear_kv_up_proj", .slot = SLOT_KV_B},
    {ATTENTION, "q_norm q_layernorm query_layernorm q_ln norm_q", .slot = SLOT_QUERY_NORM},
    {ATTENTION, "k_norm k_layernorm key_layernorm k_ln norm_k", .slot = SLOT_KEY_NORM},
    {ATTENTION, "relative_attention_bias relative_position_bias relative_position_bias_table",
     .slot = SLOT_RELATIVE_BIAS},
    {ATTENTION, "sinks", .slot = SLOT_SINKS},
    {ATTENTION, "gate_proj g_proj", .slot = SLOT_ATTENTION_GATE},
    {ATTENTION, "attn_sub_norm inner_attn_ln", .slot = SLOT_ATTENTION_INNER_NORM},
    {ATTENTION, "0", .slot = SLOT_ATTENTION_OUTPUT, .under = "to_out"},
    {ATTENTION | MIXER,
     "o_proj out_proj dense c_proj proj o wo Wo out out_lin linear_proj linear_out projection "
     "proj_attn output_proj projection_layer",
     .slot = SLOT_ATTENTION_OUTPUT},

    /* MLPs and experts. */
    {MIXTURE, "gate", .slot = SLOT_ROUTER, .beside = "experts switch_mlp"},
    {MIXTURE, "router", .slot = SLOT_ROUTER},
    {WITHIN(WEIGHT), "classifier", .opens = SCOPE_SAME, .under = "router"},
    {MIXTURE | WITHIN(WEIGHT), "e_score_correction_bias expert_bias", .slot = SLOT_ROUTER_BIAS},
    {MIXTURE, "shared_expert_gate", .slot = SLOT_SHARED_ROUTER},
    {MLP, "input_linear", .slot = SLOT_EXPERT_GATE_UP, .beside = "router"},
    {MLP, "output_linear", .slot = SLOT_EXPERT_DOWN, .beside = "router"},
    {MLP, "w3", .slot = SLOT_DOWN, .beside = "w12"},
    {MLP, "w2", .slot = SLOT_GATE, .beside = "c_proj"},
    {MLP, "w1", .slot = SLOT_GATE, .beside = "w3"},
    {MLP, "dense", .slot = SLOT_UP, .under = "intermediate"},
    {MLP, "dense", .slot = SLOT_DOWN, .under = "output"},
    {MLP, "0", .slot = SLOT_UP, .opens = SCOPE_MLP, .under = "net mlp", .beside = "2 3"},
    {MLP, "proj", .slot = SLOT_UP, .under = "0"},
    {MLP, "2 3", .slot = SLOT_DOWN, .under = "net mlp"},
    {MLP | MIXER, "gate_up_proj w12 weights_in input_linear", .slot = SLOT_GATE_UP},
    {MLP | MIXER, "gate_proj wi_0 fc1_g", .slot = SLOT_GATE},
    {MLP | MIXER,
     "up_proj fc1 c_fc dense_h_to_4h wi wi_1 Wi w1 w3 lin1 fc_in linear_fc1 intermediate_dense "
     "linear1 linear_1 fc1_x",
     .slot = SLOT_UP},
    {MLP, "ffn_sub_norm ffn_layernorm", .slot = SLOT_MLP_INNER_NORM},
    {MLP | MIXER,
     "down_proj fc2 c_proj dense_4h_to_h wo Wo w2 lin2 fc_out linear_fc2 output_dense linear2 "
     "linear_2 weights_out output_linear",
     .slot = SLOT_DOWN},
    {LAYER, "fc1 linear1 pwconv1", .slot = SLOT_UP},
    {LAYER, "fc2 linear2 pwconv2", .slot = SLOT_DOWN},

    /* GGUF has all of a layer on one level. */
    {LAYER, "attn_qkv", .slot = SLOT_QKV},
    {LAYER, "attn_q", .slot = SLOT_QUERY},
    {LAYER, "attn_k", .slot = SLOT_KEY},
    {LAYER, "attn_v", .slot = SLOT_VALUE},
    {LAYER, "attn_q_a", .slot = SLOT_QUERY_A},
    {LAYER, "attn_q_a_norm", .slot = SLOT_QUERY_A_NORM},
    {LAYER, "attn_q_b", .slot = SLOT_QUERY_B},
    {LAYER, "attn_kv_a_mqa", .slot = SLOT_KV_A},
    {LAYER, "attn_kv_a_norm", .slot = SLOT_KV_A_NORM},
    {LAYER, "attn_kv_b", .slot = SLOT_KV_B},
    {LAYER, "attn_k_b", .slot = SLOT_KEY_B},
    {LAYER, "attn_v_b", .slot = SLOT_VALUE_B},
    {LAYER, "attn_q_norm", .slot = SLOT_QUERY_NORM},
    {LAYER, "attn_k_norm", .slot = SLOT_KEY_NORM},
    {LAYER, "attn_rel_b", .slot = SLOT_RELATIVE_BIAS},
    {LAYER, "attn_sinks", .slot = SLOT_SINKS},
    {LAYER, "attn_gate", .slot = SLOT_ATTENTION_GATE},
    {LAYER, "attn_sub_norm", .slot = SLOT_ATTENTION_INNER_NORM},
    {LAYER, "attn_output attn_o attn_out", .slot = SLOT_ATTENTION_OUTPUT},
    {LAYER, "ssm_in", .slot = SLOT_STATE_IN},
    {LAYER, "ssm_ba ssm_alpha ssm_beta", .slot = SLOT_STATE_GATES},
    {LAYER, "ssm_conv1d", .slot = SLOT_STATE_CONVOLUTION},
    {LAYER, "ssm_x", .slot = SLOT_STATE_X},
    {LAYER, "ssm_dt", .slot = SLOT_STATE_STEP},
    {LAYER, "ssm_a", .slot = SLOT_STATE_A},
    {LAYER, "ssm_d", .slot = SLOT_STATE_D},
    {LAYER, "ssm_norm", .slot = SLOT_STATE_NORM},
    {LAYER, "ssm_out", .slot = SLOT_STATE_OUT},
    {LAYER, "cross_attn_q", .slot = SLOT_CROSS_QUERY},
    {LAYER, "cross_attn_k", .slot = SLOT_CROSS_KEY},
    {LAYER, "cross_attn_v", .slot = SLOT_CROSS_VALUE},
    {LAYER, "cross_attn_rel_b", .slot = SLOT_CROSS_RELATIVE_BIAS},
    {LAYER, "cross_attn_o", .slot = SLOT_CROSS_OUTPUT},
    {LAYER, "ffn_gate_inp", .slot = SLOT_ROUTER},
    {LAYER, "exp_probs_b", .slot = SLOT_ROUTER_BIAS},
    {LAYER, "ffn_gate", .slot = SLOT_GATE},
    {LAYER, "ffn_up", .slot = SLOT_UP},
    {LAYER, "ffn_sub_norm", .slot = SLOT_MLP_INNER_NORM},
    {LAYER, "ffn_down", .slot = SLOT_DOWN},
    {LAYER, "ffn_gate_up_exps", .slot = SLOT_EXPERT_GATE_UP},
    {LAYER, "ffn_gate_exps", .slot = SLOT_EXPERT_GATE},
    {LAYER, "ffn_up_exps", .slot = SLOT_EXPERT_UP},
    {LAYER, "ffn_down_exps", .slot = SLOT_EXPERT_DOWN},
    {LAYER, "ffn_gate_shexp", .slot = SLOT_SHARED_GATE},
    {LAYER, "ffn_up_shexp", .slot = SLOT_SHARED_UP},
    {LAYER, "ffn_down_shexp", .slot = SLOT_SHARED_DOWN},
    {LAYER, "ffn_gate_inp_shexp", .slot = SLOT_SHARED_ROUTER},

    /* After the layers. */
    {OUTSIDE,
     "output_norm ln_f norm_f final_layer_norm final_layernorm final_norm post_layernorm "
     "layernorm_post ln_post post_ln ln_final ln_out norm_out",
     .slot = SLOT_FINAL_NORM},
    {OUTSIDE, "norm layernorm layer_norm ln", .slot = SLOT_FINAL_NORM, .beside = LISTS},
    {OUTSIDE, "pooler", .slot = SLOT_POOLER, .opens = SCOPE_POOLER},
    {WITHIN(POOLER), "dense", .slot = SLOT_POOLER},
    {OUTSIDE, "multi_modal_projector mm_projector mm connector merger", .slot = SLOT_PROJECTOR,
     .opens = SCOPE_PROJECTOR},
    {PROJECTOR, "mlp a model modality_projection", .opens = SCOPE_SAME},
    {PROJECTOR, "mm_soft_emb_norm soft_emb_norm norm layer_norm ln_q input_norm",
     .slot = SLOT_PROJECTOR_NORM},
    {PROJECTOR, "linear_1 linear 0 mm_input_projection input_projection proj fc linear_fc1",
     .slot = SLOT_PROJECTOR},
    {PROJECTOR, "linear_2 2 linear_fc2", .slot = SLOT_PROJECTOR_2},
    {OUTSIDE, "visual_projection", .slot = SLOT_IMAGE_PROJECTION},
    {OUTSIDE, "text_projection", .slot = SLOT_TEXT_PROJECTION},
    {OUTSIDE, "logit_scale", .slot = SLOT_LOGIT_SCALE},
    {OUTSIDE, "lm_head output embed_out output_layer output_projection vocab_projector",
     .slot = SLOT_HEAD, .opens = SCOPE_HEAD},
    {OUTSIDE, "proj_out", .slot = SLOT_HEAD, .beside = "model"},
    {OUTSIDE, "final_logits_bias", .slot = SLOT_HEAD_BIAS},
    {OUTSIDE, "cls pre_classifier vocab_transform", .slot = SLOT_HEAD_DENSE, .opens = SCOPE_HEAD},
    {OUTSIDE, "vocab_layer_norm fc_norm", .slot = SLOT_HEAD_NORM},
    {OUTSIDE,
     "classifier score qa_outputs classification_head head heads class_labels_classifier "
     "ctc_head",
     .slot = SLOT_CLASSIFIER, .opens = SCOPE_HEAD},
    {OUTSIDE, "fc", .slot = SLOT_CLASSIFIER, .beside = "layer4"},
    {HEAD, "predictions transform", .opens = SCOPE_HEAD},
    {HEAD, "dense", .slot = SLOT_HEAD_DENSE},
    {HEAD, "LayerNorm layer_norm layernorm norm ln", .slot = SLOT_HEAD_NORM},
    {HEAD, "decoder linear", .slot = SLOT_HEAD},
    {HEAD, "bias", .slot = SLOT_HEAD_BIAS, .beside = "dense transform decoder"},
    {HEAD, "out_proj output seq_relationship fc head", .slot = SLOT_CLASSIFIER},

    /* Flax names a module by its class, and counts those in the order of their making. That need
       not be the order of their use, so only a kernel's shape tells one Dense from another. */
    {OUTSIDE, "Embed_0", .slot = SLOT_OTHER_EMBEDDING, .beside = "Embed_1"},
    {OUTSIDE, "Embed_1 Embed_2", .slot = SLOT_OTHER_EMBEDDING},
    {OUTSIDE, "Embed_0 token_embedder", .slot = SLOT_TOKEN_EMBEDDING},
    {OUTSIDE, "posembed_input posemb position_embedder", .slot = SLOT_POSITION_EMBEDDING},
    {LAYER, FLAX_SELF_ATTENTION, .opens = SCOPE_ATTENTION},
    {LAYER, FLAX_ATTENTION(0) FLAX_ATTENTION(1), .opens = SCOPE_UNKNOWN,
     .beside = "SelfAttention_0"},
    {LAYER, FLAX_ATTENTION(1), .opens = SCOPE_UNKNOWN, .beside = FLAX_ATTENTION(0)},
    {LAYER, FLAX_ATTENTION(0) FLAX_ATTENTION(1), .opens = SCOPE_ATTENTION},
    {LAYER, "encoder_decoder_attention", .opens = SCOPE_CROSS},
    {LAYER, "MlpBlock_0 MlpBlock_3 MLP_0 Mlp_0 FeedForward_0", .opens = SCOPE_MLP},
    {MLP, "Dense_0 Dense_1 Dense_2", .slot = SLOT_DOWN, .growth = -1},
    {MLP | LAYER, "Dense_0 Dense_1", .opens = SCOPE_UNKNOWN, .beside = "Dense_2"},
    {MLP, "Dense_0 Dense_1", .slot = SLOT_UP, .growth = 1},
    {LAYER, "Dense_0 Dense_1", .slot = SLOT_UP, .growth = 1, .beside = FLAX_MIXERS},
    {LAYER, "Dense_0 Dense_1", .slot = SLOT_DOWN, .growth = -1, .beside = FLAX_MIXERS},
    {LAYER, "pre_attention_layer_norm pre_self_attention_layer_norm pre_attention_norm",
     .slot = SLOT_ATTENTION_NORM},
    {LAYER, "pre_cross_attention_layer_norm", .slot = SLOT_CROSS_NORM},
    {LAYER, "pre_mlp_layer_norm post_self_attention_layer_norm pre_ffw_norm",
     .slot = SLOT_MLP_NORM},
    {OUTSIDE, "encoder_norm decoder_norm", .slot = SLOT_FINAL_NORM,
     .beside = "layers_0 encoderblock_0"},
    {OUTSIDE, "LayerNorm_0 RMSNorm_0", .opens = SCOPE_UNKNOWN, .beside = "LayerNorm_1 RMSNorm_1"},
    {OUTSIDE, "LayerNorm_0 RMSNorm_0", .slot = SLOT_FINAL_NORM,
     .beside = "layers layers_0 Block_0 EncoderBlock_0 DecoderBlock_0 TransformerBlock_0"},
    {OUTSIDE, "logits_dense", .slot = SLOT_HEAD},

    /* Gemma, as Google's own checkpoints have it. */
    {OUTSIDE, "input_embedding", .slot = SLOT_TOKEN_EMBEDDING, .under = "embedder"},
    {ATTENTION, "qkv_einsum", .slot = SLOT_QKV},
    {ATTENTION, "q_einsum", .slot = SLOT_QUERY},
    {ATTENTION, "kv_einsum", .slot = SLOT_KV},
    {ATTENTION, "_query_norm", .slot = SLOT_QUERY_NORM},
    {ATTENTION, "_key_norm", .slot = SLOT_KEY_NORM},
    {ATTENTION, "attn_vec_einsum", .slot = SLOT_ATTENTION_OUTPUT},
    {WITHIN(MLP), "gating_einsum", .slot = SLOT_GATE_UP},
    {WITHIN(MLP), "linear", .slot = SLOT_DOWN, .beside = "gating_einsum"},
};

/* The rows of each label, in their order. It is made once, and then only read. */
typedef struct {
    int row, next;
} Link;

static struct {
    Map first;
    VEC(Link) links;
} by_label;

static void index_rows(void) {
    enum { LABELS_IN_A_ROW = 4 };
    map_reserve(&by_label.first, LABELS_IN_A_ROW * COUNT_OF(rows));
    for (int row = COUNT_OF(rows) - 1; row >= 0; row--) {
        const char *list = rows[row].labels;
        size_t length;
        for (const char *label; (label = words_next(&list, &length));) {
            int *first = map_entry(&by_label.first, 0, label, length);
            vec_push(&by_label.links, {row, *first});
            *first = by_label.links.count - 1;
        }
    }
}

bool module_has_child(const Model *model, int module, const char *labels) {
    size_t length;
    for (const char *label; (label = words_next(&labels, &length));)
        if (model_find_child(model, module, label, length) != NONE)
            return true;
    return false;
}

static bool fits(const NameRow *row, const Model *model, int parent, Scope scope) {
    if (!(row->within & 1u << scope))
        return false;
    const Module *above = model_module(model, parent);
    if (row->under &&
        (parent == ROOT_MODULE || !words_list_has(row->under, above->label, above->label_length)))
        return false;
    return !row->beside || module_has_child(model, parent, row->beside);
}

static bool grows_so(const NameRow *row, const Model *model, int parent, const char *label,
                     size_t length) {
    if (!row->growth)
        return true;
    int module = model_find_child(model, parent, label, length);
    return module != NONE && leaf_growth(model, module) == row->growth;
}

const NameRow *table_find(const Model *model, int parent, Scope scope, const char *label,
                          size_t length) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_rows);
    int at = map_find(&by_label.first, 0, label, length);
    for (; at != NONE; at = by_label.links.items[at].next) {
        const NameRow *row = &rows[by_label.links.items[at].row];
        if (fits(row, model, parent, scope) && grows_so(row, model, parent, label, length))
            return row;
    }
    return NULL;
}

bool label_lists_layers(const char *label, size_t length) {
    static const char *const ends[] = {"layers", "blocks", "Layers", "Blocks"};
    enum { END = 6 };
    for (int i = 0; length >= END && i < COUNT_OF(ends); i++)
        if (memcmp(label + length - END, ends[i], END) == 0)
            return true;
    return words_list_has("layer block blk h stages", label, length);
}

bool label_is_weight(const char *label) {
    return text_equal(label, "weight") || text_equal(label, "gamma") || text_equal(label, "kernel");
}

bool label_is_bias(const char *label) {
    return text_equal(label, "bias") || text_equal(label, "beta");
}

bool label_has_interleaved_rows(const char *label) {
    return text_equal(label, "wq") || text_equal(label, "wk");
}

Modality label_modality(const char *label) {
    Signs signs = signs_of(label);
    if (text_equal(label, "v") || text_equal(label, "vit") || (signs & SIGN(IMAGE)))
        return MODALITY_IMAGE;
    if (text_equal(label, "a") || (signs & SIGN(AUDIO)))
        return MODALITY_AUDIO;
    return signs & SIGN(TEXT) ? MODALITY_TEXT : MODALITY_UNKNOWN;
}

StackKind label_stack_kind(const char *label) {
    Signs signs = signs_of(label);
    if (signs & SIGN(DECODER))
        return STACK_DECODER;
    return signs & SIGN(ENCODER) ? STACK_ENCODER : STACK_UNNAMED;
}
