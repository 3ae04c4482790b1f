"""What is known of a model from Flax's names, and its diff against PyTorch's."""

import json

import numpy as np
import pytest
from helpers import FIXTURES, output, refusal, report, values, write_arrays

FLAX = FIXTURES / "flax"
DESCRIPTION = "4 layers · width 8 · 2 heads · vocabulary 20"  # as make_flax.py builds it


def headline(source):
    return output("info", source).splitlines()[0]


@pytest.mark.parametrize("name", ["transformer", "scanned"])
def test_the_overview_reads_automatic_names(name):
    assert headline(FLAX / f"{name}.msgpack") == DESCRIPTION


def test_layers_fold_and_are_in_forward_order():
    labels = [line.split()[0] for line in output("tree", FLAX / "transformer.msgpack").splitlines()]
    expected = "Embed_0 Block_0-3 LayerNorm_0 MultiHeadDotProductAttention_0 query key value out "
    expected += "LayerNorm_1 MlpBlock_0 Dense_0 Dense_1 LayerNorm_0 logits"
    assert [label.rstrip(":") for label in labels[2:]] == expected.split()


def test_heads_that_have_an_axis_are_taken_by_name():
    source, attention = (
        FLAX / "transformer.msgpack",
        "params.Block_1.MultiHeadDotProductAttention_0",
    )
    query, out = (f"{attention}.{name}.kernel" for name in ("query", "out"))
    assert (values(source, f"{query}[head=1]").ravel() == values(source, query)[:, 1].ravel()).all()
    assert (values(source, f"{out}[head=1]").ravel() == values(source, out)[1].ravel()).all()


def maxtext(prefix, layers):
    """With the layers on the second axis."""
    shapes = {
        "pre_self_attention_layer_norm.scale": (8,),
        "self_attention.query.kernel": (8, 4, 3),
        "self_attention.key.kernel": (8, 2, 3),
        "self_attention.value.kernel": (8, 2, 3),
        "self_attention.out.kernel": (4, 3, 8),
        "mlp.wi_0.kernel": (8, 16),
        "mlp.wo.kernel": (16, 8),
    }
    return {prefix + name: (shape[0], layers, *shape[1:]) for name, shape in shapes.items()}


@pytest.mark.parametrize("lists", [["layers."], ["layers.layers_0.", "layers.layers_1."]])
def test_scanned_layers_are_counted_along_their_axis(tmp_path, lists):
    arrays = {"token_embedder.embedding": (50, 8)}
    for name in lists:
        arrays |= maxtext(f"decoder.{name}", 6 // len(lists))
    source = write_arrays(tmp_path / "model.safetensors", arrays)
    assert headline(source) == "decoder · 6 layers · width 8 · 4 heads, 2 KV · vocabulary 50"


@pytest.mark.parametrize("is_scanned", [False, True])
def test_kernels_with_further_axes_are_linear_layers_in_a_plan(tmp_path, is_scanned):
    arrays = maxtext("decoder.layers.", 3)
    if not is_scanned:
        arrays = {
            name.replace("layers.", f"layers_{i}."): (shape[0], *shape[2:])
            for name, shape in arrays.items()
            for i in range(3)
        }
    source = write_arrays(tmp_path / "model.safetensors", arrays)
    [device] = report("plan", source, "--context", 4, "--train", "sgd", "--lora", 2)["devices"]
    sides = 2 * (8 + 12) + 2 * (8 + 6) + 2 * (8 + 16)
    assert device["gradients"] == 3 * sides * 2 * 4


def test_an_optimizers_state_is_no_further_stack(tmp_path):
    arrays = maxtext("params.layers.", 5)
    alone = headline(write_arrays(tmp_path / "alone.safetensors", arrays))
    arrays |= maxtext("optimizer.mu.layers.", 5) | maxtext("optimizer.nu.layers.", 5)
    assert alone.startswith("5 layers")
    assert headline(write_arrays(tmp_path / "state.safetensors", arrays)) == alone


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def statuses(tmp_path, first, second, status=0):
    paths = [write_arrays(tmp_path / f"{i}.safetensors", a) for i, a in enumerate([first, second])]
    rows = report("diff", *paths, status=status)["tensors"]
    return {row["path"]: row["status"] for row in rows}


def test_a_diff_pairs_haikus_names(tmp_path):
    torch = {"mlp.linear.0.weight": noise(3, 4), "mlp.linear.0.bias": noise(3)}
    torch |= {"norm.weight": noise(4), "norm.bias": noise(4)}
    haiku = {"mlp/~/linear_0.w": noise(3, 4).T, "mlp/~/linear_0.b": noise(3)}
    haiku |= {"norm.scale": noise(4), "norm.offset": noise(4)}
    assert statuses(tmp_path, torch, haiku) == dict.fromkeys(torch, "same")


def test_square_kernels_lie_as_the_others_do(tmp_path):
    weights = {"c_attn.weight": noise(4, 12), "c_proj.weight": noise(4, 4)}
    alike = {name.replace("weight", "kernel"): array for name, array in weights.items()}
    assert set(statuses(tmp_path, weights, alike).values()) == {"same"}
    forgotten = alike | {"c_attn.kernel": noise(4, 12).T}
    found = statuses(tmp_path, weights, forgotten, status=1)
    assert found == {"c_attn.weight": "same", "c_proj.weight": "changed"}


def llama():
    shapes = {"model.embed_tokens": (20, 8), "model.norm": (8,), "lm_head": (20, 8)}
    layer = {"input_layernorm": (8,), "post_attention_layernorm": (8,), "mlp.down_proj": (8, 12)}
    layer |= {f"self_attn.{x}_proj": (8 if x in "qo" else 4, 8) for x in "qkvo"}
    layer |= {f"mlp.{x}_proj": (12, 8) for x in ("gate", "up")}
    return shapes | {f"model.layers.0.{name}": shape for name, shape in layer.items()}


def test_a_graph_is_built_on_kernels(tmp_path):
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 8}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 1}
    config |= {"intermediate_size": 12, "vocab_size": 20, "tie_word_embeddings": False}
    weights = {f"{name}.weight": shape for name, shape in llama().items()}
    kernels = {f"{name}.kernel": shape[::-1] for name, shape in llama().items() if len(shape) > 1}
    kernels |= {f"{name}.scale": shape for name, shape in llama().items() if len(shape) == 1}
    kernels["model.embed_tokens.embedding"] = kernels.pop("model.embed_tokens.kernel")[::-1]
    totals = []
    for name, arrays in [("weights", weights), ("kernels", kernels)]:
        write_arrays(tmp_path / name / "model.safetensors", arrays)
        (tmp_path / name / "config.json").write_text(json.dumps(config))
        totals.append(
            [line for line in output("plan", tmp_path / name).splitlines() if "FLOPs" in line]
        )
    assert totals[0] and totals[0] == totals[1]


def test_a_path_without_params_is_suggested_first():
    line = refusal("show", FLAX / "transformer.msgpack", "LayerNorm_0.scale")
    assert "nearest: params.LayerNorm_0.scale," in line


def test_biases_with_an_axis_of_heads_follow_the_matrices_in_the_map():
    titles = output("map", FLAX / "transformer.msgpack").splitlines()[2].split()
    assert titles[:4] == ["q", "k", "v", "o"] and "q.b" in titles


def test_a_random_key_has_no_cell(tmp_path):
    arrays = {"dense.kernel": (4, 4), "rngs.key": np.array([7, 2**31], np.uint32)}
    assert "rngs" not in output("map", write_arrays(tmp_path / "m.safetensors", arrays))


@pytest.mark.parametrize(
    "attention, heads",
    [
        ({"q_einsum.w": (4, 8, 6), "kv_einsum.w": (2, 1, 8, 6)}, "4 heads, 1 KV"),
        ({"qkv_einsum.w": (3, 4, 8, 6)}, "4 heads"),
    ],
)
@pytest.mark.parametrize("leaf", ["", ".w"])
def test_gemma_has_its_heads_before_its_inputs(tmp_path, attention, heads, leaf):
    """The shapes are those of the gemma package."""
    layer = {f"attn.{name}": shape for name, shape in attention.items()}
    layer |= {"attn.attn_vec_einsum.w": (4, 6, 8), "pre_attention_norm.scale": (8,)}
    layer |= {f"mlp.gating_einsum{leaf}": (2, 8, 20), f"mlp.linear{leaf}": (20, 8)}
    arrays = {f"layer_{i}.{name}": shape for i in range(3) for name, shape in layer.items()}
    arrays |= {"embedder.input_embedding": (50, 8), "final_norm.scale": (8,)}
    source = write_arrays(tmp_path / "model.safetensors", arrays)
    assert headline(source).endswith(f"3 layers · width 8 · {heads} · vocabulary 50")
    for name in attention:
        path = f"layer_1.attn.{name}"
        first = values(source, path)[..., 0, :, :]
        assert np.array_equal(values(source, f"{path}[head=0]").ravel(), first.ravel())
