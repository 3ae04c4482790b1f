"""The graph of a checkpoint in each command, and when there is none. What it computes is held to
transformers in tests/conformance."""

import json

import checkpoints
import numpy as np
import pytest
from checkpoints import INNER, VOCABULARY, WIDTH, write
from helpers import ROOT, output, refusal, report, run, write_arrays

LAYER = "model.layers.0."
SIZES = ["--dim", "batch=2", "--dim", "sequence=5"]


def test_every_view_has_it_and_says_where_it_is_from(tmp_path):
    write(tmp_path, layers=5)
    for command in (["graph"], ["graph", "--format", "list"], ["trace"], ["plan"]):
        assert "graph built from the llama architecture" in output(*command, tmp_path)
    assert "layers.1-4 ×4" in output("graph", tmp_path)
    assert "layers.0.gated" in output("trace", tmp_path, "layers.0.mlp")
    assert "FLOPs" in output("tree", tmp_path, "--cost")
    assert report("graph", tmp_path)["origin"] == "architecture"
    assert report("graph", ROOT / "data" / "digits.onnx")["origin"] == "file"
    assert "graph" not in json.loads(output("dump", tmp_path))


def test_each_weight_goes_to_an_op_of_its_own_module(tmp_path):
    graph = report("graph", write(tmp_path, layers=2), *SIZES)
    tensors = {value["name"]: value["tensor"] for value in graph["values"] if "tensor" in value}
    assert set(tensors.values()) == {row["path"] for row in report("summary", tmp_path)["tensors"]}
    for op in graph["ops"]:
        for name in set(op["inputs"]) & set(tensors):
            assert tensors[name] == op["module"] + ".weight"
    shapes = {value["name"]: value["shape"] for value in graph["values"]}
    assert [shapes[name] for name in graph["outputs"]] == [[2, 5, VOCABULARY]]


def test_experts_are_one_op_that_costs_the_active_ones(tmp_path):
    graph = report("graph", write(tmp_path, "mixtral"), *SIZES)
    [op] = [op for op in graph["ops"] if op["type"] == "RoutedExperts"]
    assert len(op["inputs"]) == 3 + 3 * 3
    tokens, active = 2 * 5, 2
    assert op["flops"] == tokens * active * 3 * 2 * WIDTH * INNER


def test_activations_have_the_type_of_the_embedding(tmp_path):
    half = {"model.embed_tokens.weight": np.zeros((VOCABULARY, WIDTH), np.float16)}
    graph = report("graph", write(tmp_path, tensors=half))
    types = {value["name"]: value["dtype"] for value in graph["values"]}
    assert {types[name] for name in ("cos", "layers.0.mlp_input", "logits")} == {"f16"}


def test_a_head_that_the_class_does_not_load_is_said_not_to_run(tmp_path):
    graph = report("graph", write(tmp_path, architectures=["LlamaModel"]))
    assert graph["outputs"] == ["last_hidden_state"]
    assert graph["provenance"].endswith("; not run: lm_head")


def test_a_tied_head_is_named(tmp_path):
    write(tmp_path / "tied", tensors={"lm_head.weight": None}, tie_word_embeddings=True)
    assert "Gemm  lm_head, tied" in output("graph", tmp_path / "tied")
    assert "tied" not in output("graph", write(tmp_path / "own"))


def test_a_resized_vocabulary_is_the_tensors(tmp_path):
    graph = report("graph", write(tmp_path, vocab_size=VOCABULARY - 1), *SIZES)
    assert graph["values"][-1]["shape"] == [2, 5, VOCABULARY]
    assert "vocabulary: the config says 9" in output("check", tmp_path, status=None)


def rewrite(folder, change):
    path = folder / "model.safetensors"
    shapes = {row["path"]: tuple(row["shape"]) for row in report("summary", path)["tensors"]}
    write_arrays(path, change(shapes))
    return folder


def under(prefix, shapes):
    return {prefix + name: shape for name, shape in shapes.items()}


def test_a_model_for_embeddings_may_keep_the_class_that_it_was_trained_from(tmp_path):
    write(tmp_path, tensors={"lm_head.weight": None}, tie_word_embeddings=False)
    rewrite(tmp_path, lambda shapes: {n.removeprefix("model."): s for n, s in shapes.items()})
    assert report("graph", tmp_path)["outputs"] == ["last_hidden_state"]
    assert "not tied" not in output("check", tmp_path, status=None)


def test_what_a_training_checkpoint_keeps_beside_the_model(tmp_path):
    rewrite(write(tmp_path), lambda own: under("model.", own) | under("ema.", own) | {"loss": ()})
    assert report("graph", tmp_path)["provenance"].endswith(("not run: ema", "not run: model"))
    assert report("info", tmp_path)["architecture"]["active_params"] is None
    rewrite(tmp_path, lambda shapes: shapes | {"temperature": ()})
    assert "temperature has no place" in refusal("graph", tmp_path)


def test_gptq_may_have_a_bias_that_the_family_lacks(tmp_path):
    down = LAYER + "self_attn.o_proj."
    packed = {
        down + "weight": None,
        down + "qweight": np.zeros((1, WIDTH), np.int32),
        down + "qzeros": np.full((1, 1), 0x77777777, np.int32),
        down + "scales": np.ones((1, WIDTH), np.float16),
        down + "bias": (WIDTH,),
    }
    config = {"quant_method": "gptq", "bits": 4, "group_size": 8}
    graph = report("graph", write(tmp_path, tensors=packed, quantization_config=config))
    assert down + "bias" in {value.get("tensor") for value in graph["values"]}


def test_the_way_to_a_config_is_told(tmp_path):
    (write(tmp_path) / "config.json").unlink()
    assert "--config FILE" in refusal("graph", tmp_path)
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "base model" in refusal("graph", tmp_path)


def test_a_part_of_a_pipeline_is_named(tmp_path):
    write(tmp_path / "text_encoder")
    write(tmp_path / "other", model_type="unheard_of")
    parts = {name: ["transformers", "LlamaForCausalLM"] for name in ("text_encoder", "other")}
    (tmp_path / "model_index.json").write_text(json.dumps({"_class_name": "Pipeline", **parts}))
    assert "such as text_encoder" in refusal("graph", tmp_path)
    assert "unheard_of" in refusal("graph", tmp_path, "other")
    assert "no part 'text'" in refusal("graph", tmp_path, "text")
    assert report("graph", tmp_path, "text_encoder")["ops"][0]["module"].startswith("text_encoder.")
    assert "layers.0.gated" in output("trace", tmp_path, "text_encoder.layers.0.mlp")


NOT_UNDERSTOOD = [
    ({"model_type": "mamba"}, "the family 'mamba' is not known"),
    ({"model_type": None}, "names no model_type"),
    ({"architectures": ["LlamaForRewards"]}, "the class LlamaForRewards is not known"),
    ({"hidden_act": "xielu"}, "the activation 'xielu'"),
    ({"rope_scaling": {"rope_type": "proportional"}}, "'proportional'"),
    ({"rope_scaling": {"type": "linear"}}, "factor is missing"),
    ({"rope_scaling": {"type": "longrope", "long_factor": [1]}}, "long_factor"),
    ({"partial_rotary_factor": 0.5}, "a rotation of 2"),
    ({"attn_logit_softcapping": 30}, "attn_logit_softcapping"),
    ({"clip_qkv": 8}, "clip_qkv"),
    ({"rms_norm_eps": "small"}, "rms_norm_eps"),
    ({"attention_bias": True}, f"the bias that goes with {LAYER}self_attn.q_proj.weight"),
    ({"num_hidden_layers": 2}, "layers"),
    ({"num_key_value_heads": 2}, "heads"),
    ({"layer_types": ["sparse_attention"]}, "layer 0"),
    ({"tensors": {LAYER + "mlp.up_proj.weight": None}}, "in model.layers.0 is missing"),
    ({"tensors": {"lm_head.weight": None}}, "head"),
    ({"tensors": {LAYER + "self_attn.q_norm.weight": (4,)}}, "q_norm.weight has no place"),
    ({"tensors": {LAYER + "mlp.up_proj.bias": (INNER,)}}, "up_proj.bias has no place"),
    ({"tensors": {LAYER + "mlp.up_proj.lora_A.weight": (2, WIDTH)}}, "lora_A.weight has no place"),
    ({"tensors": {"v_head.weight": (1, WIDTH)}}, "v_head.weight has no place"),
    ({"tensors": {"model.norm.weight": (7,)}}, "model.norm.weight is [7], not [8]"),
    ({"tensors": {"model.norm.weight": np.zeros(WIDTH, np.int8)}}, "packed"),
    ({"family": "mixtral", "num_experts_per_tok": 4}, "active"),
    (
        {"family": "mixtral", "tensors": {LAYER + "block_sparse_moe.experts.2.w2.weight": None}},
        "the down weight of expert 2 in layer 0 is missing",
    ),
    (
        {"family": "mixtral", "tensors": {LAYER + "block_sparse_moe.experts.1.w3.weight": (1, 8)}},
        "experts.1.w3.weight is [1, 8], not [6, 8]",
    ),
]


@pytest.mark.parametrize(("change", "reason"), NOT_UNDERSTOOD, ids=[r for _, r in NOT_UNDERSTOOD])
def test_what_is_not_understood_means_no_graph(change, reason, tmp_path):
    write(tmp_path, **change)
    assert reason in refusal("graph", tmp_path).partition("none can be built: ")[2]
    assert "built from" not in output("plan", tmp_path)


def test_a_scale_for_activations_is_no_weight_left_over(tmp_path):
    write(tmp_path, tensors={LAYER + "self_attn.k_proj.k_scale": ()})
    assert report("graph", tmp_path)["provenance"] == "built from the llama architecture"


@pytest.mark.parametrize("family", checkpoints.FAMILIES)
def test_no_number_in_a_config_breaks_it(family, tmp_path):
    path = write(tmp_path, family) / "config.json"
    config = json.loads(path.read_text())
    changes = []
    for bad in (0, -1, 1e-300, 1e300, 2**62, [], "x"):
        changes += [{key: bad} for key in config]
        changes += [{"rope_scaling": checkpoints.YARN | {key: bad}} for key in checkpoints.YARN]
    for change in changes:
        path.write_text(json.dumps(config | change))
        result = run("graph", tmp_path, "--json", status=None)
        assert result.returncode in (0, 2), change
        assert "NaN" not in result.stdout and "Infinity" not in result.stdout, change
