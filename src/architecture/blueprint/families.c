#include "architecture/blueprint/families.h"

#include "architecture/words.h"
#include "base/text.h"

/* A family with a row is one whose every way of caching is known here. transformers 4 leaves a
 * class's defaults out of a nested config, and old configs lack keys that came later. */
static const Family configs[] = {
    {"llama", FORM_DECODER,
     "hidden_size=4096 intermediate_size=11008 num_hidden_layers=32 num_attention_heads=32 "
     "max_position_embeddings=2048 vocab_size=32000 hidden_act=silu rms_norm_eps=1e-6 "
     "rope_theta=10000 tie_word_embeddings=false use_sliding_window=false",
     NULL},
    {"mistral", FORM_DECODER,
     "hidden_size=4096 intermediate_size=14336 num_hidden_layers=32 num_attention_heads=32 "
     "num_key_value_heads=8 max_position_embeddings=131072 vocab_size=32000 hidden_act=silu "
     "rms_norm_eps=1e-6 rope_theta=10000 tie_word_embeddings=false sliding_window=4096 "
     "sliding_window_pattern=0",
     NULL},
    {"mixtral", FORM_DECODER,
     "num_key_value_heads=8 num_local_experts=8 num_experts_per_tok=2 hidden_act=silu "
     "rms_norm_eps=1e-5 rope_theta=1000000 tie_word_embeddings=false sliding_window_pattern=0",
     NULL},
    {"qwen2 qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text", FORM_DECODER,
     "hidden_size=4096 intermediate_size=22016 num_hidden_layers=32 num_attention_heads=32 "
     "num_key_value_heads=32 max_position_embeddings=32768 vocab_size=151936 hidden_act=silu "
     "rms_norm_eps=1e-6 rope_theta=10000 tie_word_embeddings=false use_sliding_window=false "
     "sliding_window=4096 max_window_layers=28",
     NULL},
    {"qwen3", FORM_DECODER,
     "head_dim=128 max_position_embeddings=32768 vocab_size=151936 hidden_act=silu "
     "rms_norm_eps=1e-6 rope_theta=10000 tie_word_embeddings=false use_sliding_window=false "
     "sliding_window=4096 max_window_layers=28",
     NULL},
    {"qwen3_moe", FORM_DECODER,
     "num_experts_per_tok=8 hidden_act=silu rms_norm_eps=1e-6 rope_theta=10000 "
     "tie_word_embeddings=false use_sliding_window=false sliding_window=4096 "
     "sliding_window_pattern=0",
     NULL},
    {"gemma", FORM_DECODER,
     "head_dim=256 num_attention_heads=16 num_key_value_heads=16 max_position_embeddings=8192 "
     "vocab_size=256000 rms_norm_eps=1e-6 rope_theta=10000 tie_word_embeddings=true",
     NULL},
    {"gemma2 vaultgemma", FORM_DECODER,
     "hidden_size=2304 intermediate_size=9216 num_hidden_layers=26 num_attention_heads=8 "
     "num_key_value_heads=4 head_dim=256 max_position_embeddings=8192 vocab_size=256000 "
     "hidden_activation=gelu_pytorch_tanh rms_norm_eps=1e-6 rope_theta=10000 "
     "tie_word_embeddings=true sliding_window=4096 sliding_window_pattern=2 "
     "query_pre_attn_scalar=256 attn_logit_softcapping=50 final_logit_softcapping=30",
     NULL},
    {"gemma3_text", FORM_DECODER,
     "hidden_size=2304 intermediate_size=9216 num_hidden_layers=26 num_attention_heads=8 "
     "num_key_value_heads=4 head_dim=256 max_position_embeddings=131072 vocab_size=262208 "
     "hidden_activation=gelu_pytorch_tanh rms_norm_eps=1e-6 rope_theta=1000000 "
     "rope_local_base_freq=10000 tie_word_embeddings=true sliding_window=4096 "
     "sliding_window_pattern=6 query_pre_attn_scalar=256",
     NULL},
    {"gemma3n_text", FORM_DECODER,
     "head_dim=256 sliding_window=512 sliding_window_pattern=5 num_kv_shared_layers=15", NULL},
    {"phi3", FORM_DECODER,
     "hidden_act=silu rms_norm_eps=1e-5 rope_theta=10000 tie_word_embeddings=false "
     "sliding_window_pattern=0",
     NULL},
    {"olmo2", FORM_DECODER,
     "hidden_act=silu rms_norm_eps=1e-5 rope_theta=10000 tie_word_embeddings=false", NULL},
    {"gpt2", FORM_DECODER,
     "n_embd=768 n_head=12 n_layer=12 n_positions=1024 vocab_size=50257 "
     "activation_function=gelu_new layer_norm_epsilon=1e-5 tie_word_embeddings=true",
     NULL},
    {"gpt_neox", FORM_DECODER,
     "hidden_act=gelu layer_norm_eps=1e-5 rope_theta=10000 rotary_pct=0.25 "
     "use_parallel_residual=true tie_word_embeddings=false",
     NULL},
    {"deepseek_v3 deepseek_v32", FORM_DECODER,
     "hidden_act=silu rms_norm_eps=1e-6 rope_theta=10000 tie_word_embeddings=false", NULL},
    {"gpt_oss", FORM_DECODER,
     "head_dim=64 num_experts_per_tok=4 rms_norm_eps=1e-5 rope_theta=150000 "
     "tie_word_embeddings=false sliding_window=128 sliding_window_pattern=2",
     NULL},
    {"phimoe starcoder2 ministral ministral3 phi4_multimodal", FORM_DECODER,
     "sliding_window_pattern=0", NULL},
    {"cohere2 cohere2_moe olmo3 exaone4", FORM_DECODER,
     "sliding_window=4096 sliding_window_pattern=4", NULL},
    {"llama4_text", FORM_DECODER, "attention_chunk_size=8192 sliding_window_pattern=4", NULL},
    {"falcon RefinedWeb RefinedWebModel gpt_bigcode", FORM_DECODER, "multi_query=true", NULL},
    {"opt", FORM_DECODER, "num_attention_heads=12 max_position_embeddings=2048", NULL},
    {"trocr", FORM_DECODER, NULL, NULL},
    {"mamba falcon_mamba", FORM_DECODER, "layer_types=mamba state_size=16 conv_kernel=4 expand=2",
     NULL},
    {"mamba2", FORM_DECODER, "layer_types=mamba state_size=128 conv_kernel=4 expand=2 n_groups=8",
     NULL},
    {"jamba", FORM_DECODER, "attn_layer_period=8 attn_layer_offset=4", NULL},
    {"qwen3_next qwen3_5_text qwen3_5_moe_text", FORM_DECODER, "full_attention_interval=4", NULL},
    {"bamba granitemoehybrid", FORM_DECODER, "layer_types=mamba", NULL},
    {"falcon_h1", FORM_DECODER, "layer_types=attention_beside_mamba", NULL},
    {"nemotron_h lfm2 lfm2_moe", FORM_DECODER, "use_sliding_window=false", NULL},

    {"bert roberta xlm-roberta camembert electra", FORM_ENCODER,
     "hidden_size=768 intermediate_size=3072 num_hidden_layers=12 num_attention_heads=12 "
     "max_position_embeddings=512 hidden_act=gelu layer_norm_eps=1e-12 tie_word_embeddings=true",
     NULL},
    {"distilbert", FORM_ENCODER, "activation=gelu layer_norm_eps=1e-12 tie_word_embeddings=true",
     NULL},
    {"vit deit", FORM_ENCODER,
     "hidden_size=768 intermediate_size=3072 num_hidden_layers=12 num_attention_heads=12 "
     "hidden_act=gelu layer_norm_eps=1e-12 image_size=224 patch_size=16 num_channels=3",
     NULL},
    {"clip_text_model", FORM_ENCODER,
     "hidden_size=512 intermediate_size=2048 num_hidden_layers=12 num_attention_heads=8 "
     "max_position_embeddings=77 vocab_size=49408 hidden_act=quick_gelu layer_norm_eps=1e-5",
     NULL},
    {"clip_vision_model", FORM_ENCODER,
     "hidden_size=768 intermediate_size=3072 num_hidden_layers=12 num_attention_heads=12 "
     "hidden_act=quick_gelu layer_norm_eps=1e-5 image_size=224 patch_size=32 num_channels=3",
     NULL},
    {"siglip_text_model", FORM_ENCODER,
     "hidden_size=768 intermediate_size=3072 num_hidden_layers=12 num_attention_heads=12 "
     "max_position_embeddings=64 vocab_size=32000 hidden_act=gelu_pytorch_tanh "
     "layer_norm_eps=1e-6",
     NULL},
    {"siglip_vision_model", FORM_ENCODER,
     "hidden_size=768 intermediate_size=3072 num_hidden_layers=12 num_attention_heads=12 "
     "hidden_act=gelu_pytorch_tanh layer_norm_eps=1e-6 image_size=224 patch_size=16 "
     "num_channels=3",
     NULL},
    {"albert mpnet deberta deberta-v2 modernbert nomic_bert longformer big_bird esm  "
     "layoutlm layoutlmv3 clip siglip dinov2 beit swin wav2vec2 hubert wavlm",
     FORM_ENCODER, NULL, NULL},

    {"t5 mt5 umt5", FORM_PAIR,
     "d_model=512 d_kv=64 d_ff=2048 num_layers=6 num_heads=8 layer_norm_epsilon=1e-6 "
     "feed_forward_proj=relu relative_attention_num_buckets=32 "
     "relative_attention_max_distance=128 tie_word_embeddings=true",
     NULL},
    {"bart mbart marian pegasus m2m_100", FORM_PAIR,
     "activation_function=gelu layer_norm_eps=1e-5 tie_word_embeddings=true", NULL},
    {"whisper", FORM_PAIR,
     "activation_function=gelu layer_norm_eps=1e-5 max_source_positions=1500 "
     "max_target_positions=448 num_mel_bins=80 tie_word_embeddings=true",
     NULL},

    /* KerasHub's, by their classes. */
    {"GPT2Backbone GemmaBackbone Gemma3Backbone LlamaBackbone Llama3Backbone MistralBackbone "
     "MixtralBackbone Phi3Backbone QwenBackbone Qwen3Backbone",
     FORM_DECODER, NULL, NULL},
    {"BertBackbone DistilBertBackbone RobertaBackbone", FORM_ENCODER, NULL, NULL},
};

#define SILU "hidden_activation=silu rope.freq_base=10000 "
#define GELU_TANH "hidden_activation=gelu_pytorch_tanh rope.freq_base=10000 "

/* These are in llama.cpp's code: its files name no activation, and only lately a pattern of
 * windows. Where it rounds a corner, as with GPT-NeoX's GELU, the row has what the published models
 * do. */
static const Family architectures[] = {
    {"gemma falcon starcoder2 mamba mamba2 jamba lfm2", FORM_DECODER, NULL, NULL},
    {"llama qwen2 qwen3", FORM_DECODER, SILU, NULL},
    {"olmo2", FORM_DECODER, SILU "attention.sliding_window_pattern=4", NULL},
    {"gpt2", FORM_DECODER, GELU_TANH, NULL},
    {"phi3", FORM_DECODER, SILU "attention.sliding_window_pattern=0", NULL},
    {"gemma2", FORM_DECODER,
     GELU_TANH "attention.sliding_window=4096 attention.sliding_window_pattern=2 "
               "attn_logit_softcapping=50 final_logit_softcapping=30",
     NULL},
    {"gemma3", FORM_DECODER,
     GELU_TANH "attention.sliding_window_pattern=6 rope.freq_base_swa=10000", "gemma3_text"},
    {"gemma3n", FORM_DECODER, "attention.sliding_window_pattern=5", "gemma3n_text"},
    {"gpt-oss", FORM_DECODER, SILU "attention.sliding_window_pattern=2 rope_scaling.truncate=false",
     "gpt_oss"},
    {"cohere2 exaone4", FORM_DECODER, "attention.sliding_window_pattern=4", NULL},
    {"llama4", FORM_DECODER, "attention.chunk_size=8192 attention.sliding_window_pattern=4",
     "llama4_text"},
    {"gptneox", FORM_DECODER, "hidden_activation=gelu rope.freq_base=10000", "gpt_neox"},
    {"qwen3moe", FORM_DECODER, SILU "norm_topk_prob=true", "qwen3_moe"},
    {"deepseek2", FORM_DECODER,
     SILU "norm_topk_prob=false routed_scaling_factor=1 n_group=1 topk_group=1", "deepseek_v3"},
    {"qwen3next", FORM_DECODER, "full_attention_interval=4", "qwen3_next"},
    {"bert", FORM_ENCODER, "hidden_activation=gelu", NULL},
    {"nomic-bert nomic-bert-moe jina-bert-v2 jina-bert-v3 neo-bert modern-bert eurobert "
     "t5encoder gemma-embedding clip",
     FORM_ENCODER, NULL, NULL},
    {"t5", FORM_PAIR, NULL, NULL},
};

const Family *family_find(const char *type, bool is_gguf) {
    const Family *rows = is_gguf ? architectures : configs;
    int count = is_gguf ? COUNT_OF(architectures) : COUNT_OF(configs);
    for (int i = 0; i < count; i++)
        if (words_listed(rows[i].types, type))
            return &rows[i];
    return NULL;
}
