"""Tiny random models of any family of transformers, and what their caches hold."""

import torch
import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

# Each is given to the families that have such a key. They differ, to be told apart.
SIZES = {
    "hidden_size d_model n_embd": 48,
    "num_hidden_layers n_layer n_layers num_layers decoder_layers": 6,
    "encoder_layers": 2,
    "num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads": 6,
    "encoder_attention_heads": 3,
    "num_key_value_heads": 2,
    "head_dim d_kv": 16,
    "intermediate_size intermediate_size_mlp ffn_dim d_ff decoder_ffn_dim encoder_ffn_dim": 40,
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size": 24,
    "moe_shared_expert_intermediate_size expert_ffn_hidden_size ffn_hidden_size": 24,
    "vocab_size vocab_size_per_layer_input": 136,
    "max_position_embeddings n_positions max_seq_len max_target_positions": 96,
    "num_local_experts num_experts n_routed_experts moe_num_experts": 4,
    "num_experts_per_tok num_experts_per_token moe_k moe_topk": 2,
    "n_group topk_group num_expert_group first_k_dense_replace num_dense_layers": 1,
    "sliding_window sliding_window_size attention_chunk_size attention_window_size window_size": 7,
    "max_window_layers": 4,
    "kv_lora_rank": 20,
    "q_lora_rank": 28,
    "qk_rope_head_dim rotary_dim": 4,
    "qk_nope_head_dim": 12,
    "v_head_dim": 10,
    "mamba_d_state ssm_state_size state_size": 5,
    "mamba_n_heads mamba_num_heads": 8,
    "mamba_d_head mamba_head_dim": 12,
    "mamba_d_ssm": 96,
    "mamba_n_groups n_groups": 2,
    "mamba_chunk_size chunk_size": 8,
    "linear_key_head_dim linear_head_dim": 6,
    "linear_value_head_dim": 10,
    "linear_num_key_heads linear_num_heads": 2,
    "linear_num_value_heads": 4,
    "hidden_size_per_layer_input laurel_rank": 8,
    "num_kv_shared_layers": 0,
    "pad_token_id bos_token_id eos_token_id decoder_start_token_id": 1,
}


def tiny_config(family, **changes):
    kind = CONFIG_MAPPING[family]
    fields = kind.__dataclass_fields__
    sizes = {key: size for keys, size in SIZES.items() for key in keys.split() if key in fields}
    if "kv_lora_rank" in fields:
        sizes.pop("head_dim", None)
        sizes["num_key_value_heads"] = 6
    return kind(**(sizes | changes))


def tiny_model(family, auto=transformers.AutoModelForCausalLM, **changes):
    torch.manual_seed(0)
    return auto.from_config(tiny_config(family, **changes)).eval()


def elements_in(holder):
    """Of the floating tensors that it holds, however deep."""
    if isinstance(holder, torch.Tensor):
        return holder.numel() if holder.is_floating_point() else 0
    if isinstance(holder, dict):
        return elements_in(list(holder.values()))
    if isinstance(holder, list | tuple):
        return sum(map(elements_in, holder))
    is_cache = "Cache" in type(holder).__name__ or "Layer" in type(holder).__name__
    return elements_in(vars(holder)) if is_cache else 0


def cache_after(model, tokens, **inputs):
    """The elements that transformers keeps after so many tokens of one sequence."""
    name = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"
    with torch.no_grad():
        outputs = model(**{name: torch.arange(2, 2 + tokens)[None]}, **inputs, use_cache=True)
    return elements_in(outputs.get("past_key_values"))
