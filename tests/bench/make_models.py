#!/usr/bin/env python3
"""Write the benchmark models into a folder: make_models.py DIR [NAME ...]

The shapes are those of real models and the files come from the formats' own writers
(the MoE shards aside, which are sparse); the weights are seeded noise. About 6.5 GB on disk.
Needs torch, safetensors, gguf, onnx and numpy.

  llama-1b         Hugging Face folder, bf16, 2 shards, 1.24 G parameters
  llama-1b.pt      the same weights through torch.save
  llama-1b.gguf    Q4_K and Q6_K blocks, with a 128,256-token vocabulary
  moe-671b         DeepSeek-V3: 163 sparse shards, 91,991 tensors, about 690 GB apparent size
  deep.onnx        100,000 ops and 330 MB of embedded weights, no value_info
"""

import json
import math
import struct
import sys
from pathlib import Path

import numpy as np


def llama_shapes():
    yield "model.embed_tokens.weight", (128256, 2048)
    for i in range(16):
        layer = f"model.layers.{i}."
        yield layer + "input_layernorm.weight", (2048,)
        for name, rows in (("q", 2048), ("k", 512), ("v", 512), ("o", 2048)):
            yield layer + f"self_attn.{name}_proj.weight", (rows, 2048)
        yield layer + "post_attention_layernorm.weight", (2048,)
        yield layer + "mlp.gate_proj.weight", (8192, 2048)
        yield layer + "mlp.up_proj.weight", (8192, 2048)
        yield layer + "mlp.down_proj.weight", (2048, 8192)
    yield "model.norm.weight", (2048,)


def llama_weights():
    import torch

    torch.manual_seed(0)
    return {n: (torch.randn(s) * 0.02 + (len(s) == 1)).bfloat16() for n, s in llama_shapes()}


def write_index(folder, weight_map, total, config):
    index = {"metadata": {"total_size": total}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(
        json.dumps(index, indent=2, sort_keys=True)
    )
    (folder / "config.json").write_text(json.dumps(config))


def llama_folder(folder):
    from safetensors.torch import save_file

    folder.mkdir(exist_ok=True)
    weights = llama_weights()
    names, weight_map = list(weights), {}
    for i, part in enumerate((names[:55], names[55:]), 1):
        shard = f"model-{i:05}-of-00002.safetensors"
        save_file({n: weights[n] for n in part}, folder / shard, metadata={"format": "pt"})
        weight_map |= dict.fromkeys(part, shard)
    total = sum(w.nbytes for w in weights.values())
    write_index(folder, weight_map, total, {"architectures": ["LlamaForCausalLM"]})


def llama_torch(path):
    import torch

    torch.save(llama_weights(), path)


def llama_gguf(path):
    import gguf

    rng = np.random.default_rng(0)
    kinds = gguf.GGMLQuantizationType
    scale_offsets = {kinds.Q4_K: (0, 2), kinds.Q6_K: (208,)}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 16)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(16)
    writer.add_token_list([f"token{i}" for i in range(128256)])
    writer.add_token_types([1] * 128256)
    writer.add_token_merges([f"a{i} b{i}" for i in range(280147)])
    for name, shape in llama_shapes():
        name = names.get_name(name, try_suffixes=(".weight",))
        if len(shape) == 1:
            writer.add_tensor(name, rng.normal(1, 0.02, shape).astype(np.float32))
            continue
        kind = kinds.Q6_K if "embd" in name or "down" in name else kinds.Q4_K
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = rng.integers(0, 256, (math.prod(shape) // elements, size), dtype=np.uint8)
        for at in scale_offsets[kind]:
            blocks[:, at : at + 2] = (
                rng.uniform(1e-5, 1e-4, (len(blocks), 1)).astype("<f2").view(np.uint8)
            )
        writer.add_tensor(name, blocks.reshape(shape[0], -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


MOE_CONFIG = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "attention_bias": False,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "first_k_dense_replace": 3,
    "hidden_act": "silu",
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "kv_lora_rank": 512,
    "max_position_embeddings": 163840,
    "model_type": "deepseek_v3",
    "moe_intermediate_size": 2048,
    "moe_layer_freq": 1,
    "n_group": 8,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "norm_topk_prob": True,
    "num_attention_heads": 128,
    "num_experts_per_tok": 8,
    "num_hidden_layers": 61,
    "num_key_value_heads": 128,
    "num_nextn_predict_layers": 1,
    "q_lora_rank": 1536,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "quantization_config": {
        "activation_scheme": "dynamic",
        "fmt": "e4m3",
        "quant_method": "fp8",
        "weight_block_size": [128, 128],
    },
    "rms_norm_eps": 1e-06,
    "rope_scaling": {
        "beta_fast": 32,
        "beta_slow": 1,
        "factor": 40,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
        "original_max_position_embeddings": 4096,
        "type": "yarn",
    },
    "rope_theta": 10000,
    "routed_scaling_factor": 2.5,
    "scoring_func": "sigmoid",
    "tie_word_embeddings": False,
    "topk_group": 4,
    "topk_method": "noaux_tc",
    "torch_dtype": "bfloat16",
    "v_head_dim": 128,
    "vocab_size": 129280,
}


def moe_tensors():
    def fp8(name, rows, cols):
        yield name + ".weight", "F8_E4M3", [rows, cols], 1
        yield name + ".weight_scale_inv", "F32", [-(-rows // 128), -(-cols // 128)], 4

    def mlp(name, width):
        yield from fp8(name + ".gate_proj", width, 7168)
        yield from fp8(name + ".up_proj", width, 7168)
        yield from fp8(name + ".down_proj", 7168, width)

    attention = {
        "q_a_proj": (1536, 7168),
        "q_b_proj": (24576, 1536),
        "kv_a_proj_with_mqa": (576, 7168),
        "kv_b_proj": (32768, 512),
        "o_proj": (7168, 16384),
    }
    yield "model.embed_tokens.weight", "BF16", [129280, 7168], 2
    for i in range(62):  # the last predicts a further token
        layer = f"model.layers.{i}"
        for norm in ("input_layernorm", "post_attention_layernorm"):
            yield f"{layer}.{norm}.weight", "BF16", [7168], 2
        yield f"{layer}.self_attn.q_a_layernorm.weight", "BF16", [1536], 2
        yield f"{layer}.self_attn.kv_a_layernorm.weight", "BF16", [512], 2
        for name, shape in attention.items():
            yield from fp8(f"{layer}.self_attn.{name}", *shape)
        if i < 3:
            yield from mlp(layer + ".mlp", 18432)
            continue
        yield layer + ".mlp.gate.weight", "BF16", [256, 7168], 2
        yield layer + ".mlp.gate.e_score_correction_bias", "F32", [256], 4
        yield from mlp(layer + ".mlp.shared_experts", 2048)
        for expert in range(256):
            yield from mlp(f"{layer}.mlp.experts.{expert}", 2048)
    for norm in ("enorm", "hnorm", "shared_head.norm"):
        yield f"{layer}.{norm}.weight", "BF16", [7168], 2
    yield f"{layer}.eh_proj.weight", "BF16", [7168, 14336], 2
    for name in ("embed_tokens", "shared_head.head"):
        yield f"{layer}.{name}.weight", "BF16", [129280, 7168], 2
    yield "model.norm.weight", "BF16", [7168], 2
    yield "lm_head.weight", "BF16", [129280, 7168], 2


def moe_folder(folder):
    folder.mkdir(exist_ok=True)
    tensors, weight_map, total = list(moe_tensors()), {}, 0
    per_shard = -(-len(tensors) // 163)
    for i in range(163):
        shard, header, end = f"model-{i + 1:05}-of-000163.safetensors", {}, 0
        for name, dtype, shape, width in tensors[i * per_shard : (i + 1) * per_shard]:
            start, end = end, end + math.prod(shape) * width
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
            weight_map[name] = shard
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        with open(folder / shard, "wb") as out:
            out.write(struct.pack("<Q", len(text)) + text)
            out.truncate(8 + len(text) + end)
        total += end
    write_index(folder, weight_map, total, MOE_CONFIG)


def deep_onnx(path):
    import onnx
    from onnx import helper, numpy_helper

    rng = np.random.default_rng(0)
    nodes, weights, x = [], [], "x"
    for i in range(20000):
        at = f"/blocks.{i}/"
        weights.append(
            numpy_helper.from_array(
                rng.standard_normal((64, 64), np.float32), f"blocks.{i}.fc.weight"
            )
        )
        weights.append(
            numpy_helper.from_array(rng.standard_normal(64, np.float32), f"blocks.{i}.fc.bias")
        )
        steps = (
            ("fc/MatMul", [x, f"blocks.{i}.fc.weight"]),
            ("fc/Add", [at + "fc/MatMul_out", f"blocks.{i}.fc.bias"]),
            ("act/Sigmoid", [at + "fc/Add_out"]),
            ("act/Mul", [at + "fc/Add_out", at + "act/Sigmoid_out"]),
            ("Add", [x, at + "act/Mul_out"]),
        )
        nodes += [
            helper.make_node(s.split("/")[-1], ins, [at + s + "_out"], name=at + s)
            for s, ins in steps
        ]
        x = at + "Add_out"
    ends = [
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["batch", 64])] for n in ("x", x)
    ]
    graph = helper.make_graph(nodes, "deep", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


MODELS = {
    "llama-1b": llama_folder,
    "llama-1b.pt": llama_torch,
    "llama-1b.gguf": llama_gguf,
    "moe-671b": moe_folder,
    "deep.onnx": deep_onnx,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(MODELS):
        sys.exit(__doc__)
    root = Path(sys.argv[1])
    root.mkdir(parents=True, exist_ok=True)
    for model in sys.argv[2:] or MODELS:
        print(root / model, flush=True)
        MODELS[model](root / model)
