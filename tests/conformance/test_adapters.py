"""Adapters that PEFT and diffusers write, against their own merges."""

import copy
import json
import shutil

import gguf
import numpy as np
import peft
import pytest
import torch
import transformers
from helpers import output, refusal, report, values
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

SIZES = {
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def llama(tied=False):
    config = transformers.LlamaConfig(
        **SIZES, vocab_size=99, num_key_value_heads=2, attention_bias=True, tie_word_embeddings=tied
    )
    return transformers.LlamaForCausalLM(config)


def tied_llama():
    return llama(tied=True)


def gpt2():
    config = transformers.GPT2Config(n_embd=40, n_layer=2, n_head=4, vocab_size=99, n_positions=16)
    return transformers.GPT2LMHeadModel(config)


def bert():
    return transformers.BertForSequenceClassification(
        transformers.BertConfig(**SIZES, vocab_size=99)
    )


def convolutions():
    nn = torch.nn
    layers = {
        "line": nn.Conv1d(6, 10, 3),
        "plane": nn.Conv2d(5, 9, (3, 2)),
        "point": nn.Conv2d(7, 7, 1),
        "cube": nn.Conv3d(3, 6, 2),
    }
    return nn.ModuleDict(layers)


QV = ["q_proj", "v_proj"]
KERNELS = ["line", "plane", "point", "cube"]
PATTERNS = {
    "rank_pattern": {"v_proj": 2, r"^model.layers.1.mlp.up_proj": 7, "proj": 3},
    "alpha_pattern": {r"layers\.\d+\.self_attn\.(?:q|k)_proj": 3, "layers.0.mlp.down_proj": 50},
}
CASES = {
    "plain": (llama, {"target_modules": QV}),
    "all linear": (llama, {"target_modules": "all-linear"}),
    "rsLoRA": (llama, {"target_modules": QV, "use_rslora": True}),
    "DoRA": (llama, {"target_modules": "all-linear", "use_dora": True}),
    "patterns": (llama, dict(target_modules="all-linear", use_rslora=True, **PATTERNS)),
    "embeddings": (llama, {"target_modules": ["embed_tokens", "lm_head"]}),
    "embedding DoRA": (llama, {"target_modules": ["embed_tokens"], "use_dora": True}),
    "tied embedding": (tied_llama, {"target_modules": ["embed_tokens", "q_proj"]}),
    "saved": (llama, {"target_modules": QV, "modules_to_save": ["lm_head", "input_layernorm"]}),
    "saved tied head": (tied_llama, {"target_modules": QV, "modules_to_save": ["lm_head"]}),
    "saved tied embedding": (
        tied_llama,
        {"target_modules": QV, "modules_to_save": ["embed_tokens"]},
    ),
    "all biases": (llama, {"target_modules": QV, "bias": "all"}),
    "own biases": (llama, {"target_modules": QV, "bias": "lora_only"}),
    "bias of B": (llama, {"target_modules": QV, "lora_bias": True}),
    "one layer": (llama, {"target_modules": QV, "layers_to_transform": [1]}),
    "Conv1D": (gpt2, {"target_modules": ["c_attn", "c_proj", "c_fc"], "fan_in_fan_out": True}),
    "square Conv1D, unsaid": (gpt2, {"target_modules": ["attn.c_proj"]}),
    "square Linear, missaid": (llama, {"target_modules": ["q_proj"], "fan_in_fan_out": True}),
    "Conv1D DoRA": (gpt2, {"target_modules": ["c_attn", "c_proj"], "use_dora": True}),
    "classifier": (bert, {"target_modules": ["query", "value"], "task_type": "SEQ_CLS"}),
    "convolutions": (convolutions, {"target_modules": KERNELS}),
    "convolution DoRA": (convolutions, {"target_modules": KERNELS, "use_dora": True}),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def save(model, folder):
    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder)
    else:
        folder.mkdir()
        save_file(model.state_dict(), folder / "model.safetensors")
    return folder


def train(model, strength=0.05):
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += strength * torch.randn_like(parameter)


def make(folder, build, settings, dtype=torch.float32, strength=0.05, narrow=False):
    """The folders of a base, an adapter, and PEFT's merge of the two."""
    torch.manual_seed(0)
    model = build().to(dtype)
    base = save(model, folder / "base")
    config = LoraConfig(**{"r": 4, "lora_alpha": 12, **copy.deepcopy(settings)})
    adapted = get_peft_model(model, config, autocast_adapter_dtype=not narrow)
    train(adapted, strength)
    adapted.save_pretrained(folder / "lora")
    return base, folder / "lora", save(adapted.merge_and_unload(), folder / "merged")


def verdict(base, merged, lora, status):
    return report("diff", base, merged, "--adapter", lora, status=status)["merge"]


@pytest.mark.parametrize("case", CASES)
def test_values_equal_the_merge(tmp_path, case):
    base, lora, merged = make(tmp_path, *CASES[case])
    before, after = (load_file(each / "model.safetensors") for each in (base, merged))
    changed = {name for name in after if name not in before or not after[name].equal(before[name])}
    assert changed
    for name in changed:
        found = values(base, name, "--adapter", lora)
        np.testing.assert_allclose(found, after[name], rtol=2e-6, atol=2e-7, err_msg=name)
    assert verdict(base, merged, lora, 0)["verdict"] == "right"
    assert verdict(base, base, lora, 1)["verdict"] in ("not_merged", "wrong")
    shown = report("diff", base, lora, status=1)
    rows = [row for row in shown["tensors"] if row["status"] == "changed"] + shown["added"]
    assert {row["path"] for row in rows} == changed
    assert not shown["removed"]


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("case", ["all linear", "DoRA", "Conv1D", "saved", "bias of B"])
def test_a_merge_in_16_bits_is_right(tmp_path, case, dtype, narrow):
    base, lora, merged = make(tmp_path, *CASES[case], dtype, strength=0.01, narrow=narrow)
    assert verdict(base, merged, lora, 0)["remainder"] < 1e-4
    assert verdict(base, base, lora, 1)["verdict"] == "not_merged"


def merged_with(folder, base, lora, times=1, alpha=12):
    changed = shutil.copytree(lora, folder / f"lora-{times}-{alpha}")
    config = json.loads((lora / "adapter_config.json").read_text())
    (changed / "adapter_config.json").write_text(json.dumps({**config, "lora_alpha": alpha}))
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.bfloat16)
    for _ in range(times):
        model = peft.PeftModel.from_pretrained(model, changed).merge_and_unload()
    return save(model, folder / f"merged-{times}-{alpha}")


# The weaker adapter moves most weights by less than one unit in their last place.
@pytest.mark.parametrize("strength", [0.02, 0.0002])
def test_wrong_merges_are_caught_in_bf16(tmp_path, strength):
    base, lora, merged = make(tmp_path, *CASES["all linear"], torch.bfloat16, strength)
    assert verdict(base, merged, lora, 0)["verdict"] == "right"
    assert verdict(base, base, lora, 1)["verdict"] == "not_merged"
    twice = verdict(base, merged_with(tmp_path, base, lora, times=2), lora, 1)
    assert twice["verdict"] == "merged_twice"
    for alpha in (6, 14):
        scaled = verdict(base, merged_with(tmp_path, base, lora, alpha=alpha), lora, 1)
        assert scaled["verdict"] == "wrong_scale"
        # Rounding drops more of a smaller change, so the weak one's scale is rough.
        assert scaled["scale"] == pytest.approx(alpha / 12, rel=0.02 if strength > 0.01 else 0.15)


def test_a_base_that_was_loaded_in_bf16_merges_rightly(tmp_path):
    base, lora, _ = make(tmp_path, *CASES["plain"], strength=0.001)
    assert verdict(base, merged_with(tmp_path, base, lora), lora, 0)["verdict"] == "right"


def test_saved_weights_that_stay_tied(tmp_path):
    settings = {
        "target_modules": QV,
        "modules_to_save": ["embed_tokens"],
        "ensure_weight_tying": True,
    }
    base, lora, merged = make(tmp_path, tied_llama, settings)
    assert verdict(base, merged, lora, 0)["verdict"] == "right"


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "saved", [None, ["embed_tokens", "lm_head"], ["lm_head"], ["embed_tokens"]]
)
def test_tokens_that_were_added_before_training(tmp_path, tied, saved):
    torch.manual_seed(0)
    base = save(llama(tied), tmp_path / "base")
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    model.resize_token_embeddings(104)
    adapted = get_peft_model(model, LoraConfig(target_modules=QV, modules_to_save=saved))
    train(adapted)
    lora = save(adapted, tmp_path / "lora")
    merged = save(adapted.merge_and_unload(), tmp_path / "merged")
    assert verdict(base, merged, lora, 0)["verdict"] == "right"
    head = values(base, "lm_head.weight", "--adapter", lora)
    np.testing.assert_array_equal(head, model.lm_head.weight.detach())


def test_a_merge_into_a_tied_head_spoils_the_embedding(tmp_path):
    base, lora, merged = make(tmp_path, tied_llama, {"target_modules": ["lm_head"]})
    assert verdict(base, merged, lora, 1)["verdict"] == "wrong"


def test_the_overview(tmp_path):
    _, lora, _ = make(tmp_path, llama, {"target_modules": QV, "r": 8, "lora_alpha": 16})
    config = json.loads((lora / "adapter_config.json").read_text())
    config["base_model_name_or_path"] = "ORG/NAME"
    (lora / "adapter_config.json").write_text(json.dumps(config))
    assert "LoRA r=8 α=16 on q_proj, v_proj · base ORG/NAME" in output("info", lora)


@pytest.mark.parametrize(
    "config, words",
    [
        (peft.IA3Config(target_modules=QV, feedforward_modules=[]), "IA3"),
        (peft.LoHaConfig(target_modules=QV), "LOHA"),
        (peft.AdaLoraConfig(target_modules=QV, total_step=10), "ADALORA"),
        (LoraConfig(target_modules=QV, init_lora_weights="pissa"), "pissa"),
        (LoraConfig(target_modules=QV, trainable_token_indices=[1]), "trainable_token_indices"),
        (LoraConfig(target_modules=QV, layer_replication=[(0, 2), (1, 2)]), "layer_replication"),
    ],
)
def test_other_kinds_are_refused(tmp_path, config, words):
    model = llama()
    base = save(model, tmp_path / "base")
    get_peft_model(model, config).save_pretrained(tmp_path / "lora")
    assert words in refusal("stats", base, "--adapter", tmp_path / "lora")
    assert words in refusal("diff", base, tmp_path / "lora")
    assert words in report("info", tmp_path / "lora")["adapter"]["refusal"]


def test_diffusers_and_kohya(tmp_path):
    from diffusers import StableDiffusionPipeline, UNet2DConditionModel
    from diffusers.utils import convert_state_dict_to_diffusers, convert_state_dict_to_kohya

    torch.manual_seed(0)
    unet = UNet2DConditionModel(
        block_out_channels=(8, 16),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=12,
        norm_num_groups=4,
        attention_head_dim=2,
    )
    base = save(unet, tmp_path / "unet")
    targets = ["to_q", "to_k", "to_out.0", "proj_in", "conv1", "ff.net.0.proj"]
    config = LoraConfig(r=4, lora_alpha=10, target_modules=targets, alpha_pattern={"to_k": 2})
    unet.add_adapter(config)
    train(unet)
    factors = peft.get_peft_model_state_dict(unet)
    StableDiffusionPipeline.save_lora_weights(
        tmp_path / "diffusers",
        convert_state_dict_to_diffusers(factors),
        unet_lora_adapter_metadata=config.to_dict(),
    )
    kohya = convert_state_dict_to_kohya({f"unet.{name}": each for name, each in factors.items()})
    for name in [name for name in kohya if name.endswith(".alpha")]:
        kohya[name] = torch.tensor(2 if "to_k" in name else 10)
    save_file(kohya, tmp_path / "kohya.safetensors")
    unet.fuse_lora()
    unet.unload_lora()
    merged = save(unet, tmp_path / "merged")
    for lora in (tmp_path / "diffusers", tmp_path / "kohya.safetensors"):
        found = verdict(base, merged, lora, 0)
        assert (found["verdict"], found["adapted"]) == ("right", len(factors) // 2)


def write_gguf(path, arrays, alpha=None):
    writer = gguf.GGUFWriter(path, "llama")
    if alpha is not None:
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    for name, array in arrays.items():
        kind = gguf.GGMLQuantizationType.Q8_0 if array.dtype == np.uint8 else None
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("alpha, scale", [(6, 1.5), (0, 1)])
def test_gguf(tmp_path, alpha, scale):
    random = np.random.default_rng(0)
    kind = gguf.GGMLQuantizationType.Q8_0
    shapes = {  # the weight, A and B, as llama.cpp has them
        "token_embd.weight": [(50, 64), (50, 4), (64, 4)],
        "blk.0.attn_q.weight": [(32, 64), (4, 64), (32, 4)],
        "blk.0.ffn_up_exps.weight": [(3, 20, 64), (3, 4, 64), (3, 20, 4)],
    }
    weights, factors, expected = {}, {}, {}
    for name, sizes in shapes.items():
        weight, a, b = (random.normal(size=size).astype(np.float32) for size in sizes)
        weights[name] = gguf.quantize(weight, kind)
        factors |= {f"{name}.lora_a": a, f"{name}.lora_b": b}
        change = a @ b.T if name == "token_embd.weight" else b @ a
        expected[name] = gguf.dequantize(weights[name], kind) + np.float32(scale) * change
    base = write_gguf(tmp_path / "base.gguf", weights)
    lora = write_gguf(tmp_path / "lora.gguf", factors, alpha)
    for name, array in expected.items():
        np.testing.assert_allclose(values(base, name, "--adapter", lora), array, atol=1e-5)
    found = values(base, "blk.0.ffn_up_exps.weight[::-2, 3:, ::5]", "--adapter", lora)
    np.testing.assert_allclose(
        found, expected["blk.0.ffn_up_exps.weight"][::-2, 3:, ::5], atol=1e-5
    )
    merged = write_gguf(tmp_path / "merged.gguf", expected)
    assert verdict(base, merged, lora, 0)["verdict"] == "right"
    packed = {name: gguf.quantize(array, kind) for name, array in expected.items()}
    found = verdict(base, write_gguf(tmp_path / "packed.gguf", packed), lora, 1)
    assert (found["verdict"], found["scale"]) == ("unsure", pytest.approx(1, abs=0.01))


def test_a_packed_base(tmp_path):
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    base, lora, merged = make(tmp_path, *CASES["plain"])
    state, after = (load_file(each / "model.safetensors") for each in (base, merged))
    name = "model.layers.1.self_attn.q_proj.weight"
    change = after[name] - state[name]
    state[name], packing = quantize_4bit(state[name], quant_type="nf4")
    flat = copy.copy(packing)  # on a CPU, bitsandbytes decodes rows of whole blocks only
    flat.shape = torch.Size([change.numel() // packing.blocksize, packing.blocksize])
    decoded = dequantize_4bit(state[name], flat).reshape(change.shape)
    state |= {f"{name}.{key}": each for key, each in packing.as_dict(packed=True).items()}
    save_file(state, tmp_path / "nf4.safetensors")
    found = values(tmp_path / "nf4.safetensors", name, "--adapter", lora)
    np.testing.assert_allclose(found, decoded + change, atol=1e-6)
    rows = report("diff", tmp_path / "nf4.safetensors", lora, status=1)["tensors"]
    assert sum(row["status"] == "changed" for row in rows) == 4
