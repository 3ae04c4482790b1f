"""The graphs that tenscope builds from GGUF files, run and held to what transformers computes with
the models that the files were converted from."""

import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers
from converted import COMMON, DECODERS, convert, converted, llama_tool, randomize
from graph_runner import run_graph
from helpers import refusal, report
from torch.utils.flop_counter import FlopCounterMode

IDS = np.random.default_rng(0).integers(3, 300, (2, 13))
NARROW = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2, "head_dim": 4}


def rope(kind, theta=50.0, **keys):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": theta, **keys}}


def yarn(**keys):
    return rope("yarn", factor=4.0, original_max_position_embeddings=64, **keys)


def long_rope(context):
    factors = {"short_factor": [1.0, 1.5, 2.0, 3.0], "long_factor": [2.0, 3.0, 5.0, 9.0]}
    own = {"original_max_position_embeddings": context}
    return own | rope("longrope", partial_rotary_factor=0.5, **factors, **own)


LLAMA_3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA_3 = rope("llama3", 500000.0, original_max_position_embeddings=8192, **LLAMA_3)
GEMMA_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 300.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
}

# The first word is the family.
CASES = {
    **{family: {} for family in DECODERS},
    "llama with biases and a tied head": {
        "attention_bias": True,
        "mlp_bias": True,
        "tie_word_embeddings": True,
        "rms_norm_eps": 0.1,
    },
    "llama 3": LLAMA_3,
    "llama stretched evenly": rope("linear", factor=3.0),
    "qwen2 with yarn": yarn(),
    "qwen3 with a yarn of its own": yarn(attention_factor=1.3, beta_fast=4.0, beta_slow=0.5),
    "gemma2 with low caps": {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0},
    "gemma2 as deep as the 27B": {**NARROW, "num_hidden_layers": 46, "query_pre_attn_scalar": 8},
    "gemma3_text with two rotations": {"rope_parameters": GEMMA_ROPE},
    "gemma3_text as deep as the 27B": {
        **NARROW,
        "num_hidden_layers": 62,
        "query_pre_attn_scalar": 8,
    },
    "phi3 within its first context": long_rope(32),
    "phi3 past its first context": long_rope(8),
    "phi3 with a window": {"sliding_window": 5},
    "olmo3 under the name of olmo2": {"num_hidden_layers": 5, "sliding_window": 4},
    "gpt_neox one block after the other": {"use_parallel_residual": False},
    "qwen3_moe with yarn": yarn(),
    "deepseek_v3 with yarn": yarn(mscale=1.0, mscale_all_dim=1.0),
    "deepseek_v3 in its simplest form": {
        "q_lora_rank": None,
        "n_group": 1,
        "topk_group": 1,
        "norm_topk_prob": False,
        "n_shared_experts": 2,
    },
    "gpt_oss with square experts": {"intermediate_size": 64, "num_hidden_layers": 3},
}


def run(path):
    """The weights are those that gguf-py reads."""
    stored = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}
    inputs = {"input_ids": IDS, "token_type_ids": np.zeros_like(IDS)}
    return run_graph(path, inputs, read=stored.get)


def assert_near(ours, theirs, tolerance=2e-4):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


def compare(model, path, name="logits"):
    model.set_experts_implementation("eager")
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        theirs = model(torch.from_numpy(IDS))[name].numpy()
    ran = run(path)
    assert_near(ran.outputs[name], theirs)
    assert ran.product_flops == counter.get_total_flops()


@pytest.mark.parametrize("name", CASES)
def test_the_graph_computes_what_the_original_does(tmp_path, name):
    model, _, path = converted(name.split()[0], tmp_path, **CASES[name])
    compare(model, path)


@pytest.mark.parametrize("name", ["BertModel", "DistilBertModel", "RobertaModel"])
def test_an_encoder(tmp_path, name):
    made = getattr(transformers, name)
    sizes = {"hidden_dim": 96} if name == "DistilBertModel" else {}
    options = {} if sizes else {"add_pooling_layer": False}
    model = randomize(made(made.config_class(**COMMON, **sizes), **options))
    model.set_attn_implementation("eager")
    model.save_pretrained(tmp_path / "model")
    compare(model, convert(tmp_path / "model", tmp_path / "model.gguf"), name="last_hidden_state")


@pytest.mark.parametrize("family", ["llama", "deepseek_v3"])
def test_a_quantized_and_split_file(tmp_path, family):
    _, _, exact = converted(family, tmp_path, num_hidden_layers=2)
    path = tmp_path / "small.gguf"
    for command in (
        [llama_tool("llama-quantize"), exact, path, "Q8_0", "1"],
        [llama_tool("llama-gguf-split"), "--split-max-tensors", "10", path, tmp_path / "part"],
    ):
        subprocess.run(command, capture_output=True, check=True)
    ran, wanted = run_graph(next(tmp_path.glob("part-*")), {"input_ids": IDS}), run(exact)
    assert [op["type"] for op in ran.graph["ops"]] == [op["type"] for op in wanted.graph["ops"]]
    assert ran.product_flops == wanted.product_flops
    gaps = np.abs(ran.outputs["logits"] - wanted.outputs["logits"])
    assert np.median(gaps) < 0.03 * wanted.outputs["logits"].std()  # a token may change experts


def test_a_model_for_embeddings_has_no_head(tmp_path):
    model, folder, _ = converted("qwen3", tmp_path, tie_word_embeddings=True)
    (folder / "modules.json").write_text(
        '[{"type": "sentence_transformers.models.Pooling", "path": "p"}]'
    )
    (folder / "p").mkdir()
    (folder / "p" / "config.json").write_text('{"pooling_mode": "lasttoken"}')
    compare(model.model, convert(folder, tmp_path / "pooled.gguf"), name="last_hidden_state")


@pytest.mark.parametrize(
    "family, changes, reason",
    [
        ("granite", {}, "granite"),
        ("nemotron", {}, "nemotron"),
        ("deepseek_v3", {"scoring_func": "softmax"}, "expert_gating_func"),
    ],
)
def test_no_graph_is_made_up(tmp_path, family, changes, reason):
    _, _, path = converted(family, tmp_path, **changes)
    assert reason in refusal("graph", path)
    assert report("summary", path)["tensors"]
