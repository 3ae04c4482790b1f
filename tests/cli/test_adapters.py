"""LoRA adapters, against NumPy. tests/conformance has those that PEFT writes."""

import json
import re

import numpy as np
import pytest
from helpers import ROOT, capped, output, refusal, report, run, tensors, values, write_arrays
from large_files import write_sparse
from servers import Server, clean_env

PEFT = "base_model.model."
Q = "model.layers.0.q_proj"
CONFIG = {"peft_type": "LORA", "r": 3, "lora_alpha": 6}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


WEIGHT, A, B = normal(37, 53), normal(3, 53), normal(37, 3)
BASE = {f"{Q}.weight": WEIGHT, "model.norm.weight": normal(53)}
FACTORS = {f"{Q}.lora_A.weight": A, f"{Q}.lora_B.weight": B}


def write_peft(folder, factors=FACTORS, **settings):
    arrays = {PEFT + name: array for name, array in factors.items()}
    write_arrays(folder / "adapter_model.safetensors", arrays)
    (folder / "adapter_config.json").write_text(json.dumps({**CONFIG, **settings}))
    return folder


@pytest.fixture
def base(tmp_path):
    return write_arrays(tmp_path / "base.safetensors", BASE)


@pytest.fixture
def lora(tmp_path):
    return write_peft(tmp_path / "lora")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dora", [False, True])
@pytest.mark.parametrize("index", [":", "5", "::-3, 2:40", "1:9, ::-2", ":, 7", "30:, 17:", "3, 4"])
def test_any_window_has_the_same_values(tmp_path, base, index, dora):
    lengths = {f"{Q}.lora_magnitude_vector": normal(37)} if dora else {}
    lora = write_peft(tmp_path / "lora", FACTORS | lengths, use_dora=dora)
    expected = WEIGHT + 2 * B @ A
    if dora:
        expected *= (normal(37) / np.linalg.norm(expected, axis=1))[:, None]
    whole = values(base, f"{Q}.weight", "--adapter", lora)
    assert_close(whole, expected)
    found = values(base, f"{Q}.weight[{index}]", "--adapter", lora)
    np.testing.assert_array_equal(found, eval(f"whole[{index}]", {"whole": whole}))


@pytest.mark.parametrize("index", [":", "2, 1:3", "1:, :, 1", "::2, ::-1, :, 1:", ":, 2, :, 0"])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_windows_of_a_convolution(tmp_path, index, dtype):
    weight, down, up = normal(6, 5, 3, 2).astype(dtype), normal(3, 5, 3, 2), normal(6, 3, 1, 1)
    base = write_arrays(tmp_path / "base.safetensors", {"conv.weight": weight})
    lora = write_peft(tmp_path / "lora", {"conv.lora_A.weight": down, "conv.lora_B.weight": up})
    whole = weight + 2 * np.einsum("or,rihw->oihw", up[:, :, 0, 0], down)
    found = values(base, f"conv.weight[{index}]", "--adapter", lora)
    assert_close(found, eval(f"whole[{index}]", {"whole": whole}))


def test_what_it_changes(base, lora):
    shown = report("diff", base, lora, status=1)
    rows = {row["path"]: row for row in shown["tensors"]}
    error = np.linalg.norm(2 * B @ A) / np.linalg.norm(WEIGHT)
    assert rows[f"{Q}.weight"]["relative_l2"] == pytest.approx(error, rel=1e-5)
    assert rows["model.norm.weight"]["status"] == "same"
    assert not shown["removed"] and not shown["added"] and "merge" not in shown
    row = tensors(base, "--adapter", lora)[f"{Q}.weight"]
    assert (row["dtype"], row["bytes"]) == ("f32+lora", WEIGHT.nbytes)


def test_the_map_of_what_it_changes(tmp_path):
    names = [f"model.layers.{i}.self_attn.q_proj" for i in range(2)]
    base = write_arrays(tmp_path / "base.safetensors", {f"{name}.weight": WEIGHT for name in names})
    factors = {f"{names[1]}.lora_A.weight": A, f"{names[1]}.lora_B.weight": B}
    cells = report("map", base, write_peft(tmp_path / "lora", factors))["cells"]
    error = np.linalg.norm(2 * B @ A) / np.linalg.norm(WEIGHT)
    assert {cell["layer"]: cell["value"] for cell in cells} == pytest.approx({0: 0, 1: error})


def test_factors_are_compared_with_factors(tmp_path, lora):
    assert not report("diff", lora, write_peft(tmp_path / "again"))["differs"]
    inside = {f"{Q}.base_layer.weight": WEIGHT, **FACTORS}
    whole = write_arrays(tmp_path / "whole.safetensors", {PEFT + k: v for k, v in inside.items()})
    assert len(report("diff", whole, lora, status=1)["tensors"]) == 2
    assert "adapter" not in report("info", whole)


def test_an_adapter_alone(tmp_path):
    other = {"a.v_proj.lora_A.weight": normal(5, 4), "a.v_proj.lora_B.weight": normal(4, 5)}
    lora = write_peft(
        tmp_path / "lora",
        FACTORS | other,
        rank_pattern={"v_proj": 5},
        use_rslora=True,
        base_model_name_or_path="ORG/NAME",
    )
    assert "rsLoRA r=3-5 α=6 on v_proj, q_proj · base ORG/NAME" in output("info", lora)
    assert "a=6" in output("info", lora, "--ascii")
    found = report("info", lora)["adapter"]
    assert (found["rank"], found["alpha"], found["refusal"]) == ([3, 5], [6, 6], None)


@pytest.mark.parametrize("seed", range(8))
def test_the_first_pattern_that_matches_gives_the_alpha(tmp_path, seed):
    keys = [
        "b.v_proj",
        "a.q_proj",
        "a.v_proj",
        "a.v.proj",
        "..v_proj",
        "v_proj",
        "proj",
        "[av]_proj",
    ]
    keys = np.random.default_rng(seed).permutation(keys).tolist()
    alphas = {key: 10 + i for i, key in enumerate(keys)}
    factors = {"a.v_proj.lora_A.weight": normal(3, 4), "a.v_proj.lora_B.weight": normal(4, 3)}
    lora = write_peft(tmp_path / "lora", factors, alpha_pattern=alphas)
    first = next(key for key in keys if re.fullmatch(rf"(.*\.)?({key})", "a.v_proj"))
    assert report("info", lora)["adapter"]["alpha"] == [alphas[first]] * 2


ATTENTION = "attentions.1.transformer_blocks.0.attn1.to_q"
FLAT = ATTENTION.replace(".", "_")
TEXT = "text_model.encoder.layers.0.self_attn.q_proj"


@pytest.mark.parametrize(
    "weight, down",
    [
        (f"unet.down_blocks.1.{ATTENTION}", f"lora_unet_down_blocks_1_{FLAT}.lora_down"),
        (f"down_blocks.1.{ATTENTION}", f"unet.down_blocks.1.{ATTENTION}.lora.down"),
        ("mid.attn1.to_out.0", "unet.mid.attn1.processor.to_out_lora.down"),
        (
            f"down_blocks.1.{ATTENTION}",
            "lora_unet_input_blocks_5_1_transformer_blocks_0_attn1_to_q.lora_down",
        ),
        (
            "model.diffusion_model.output_blocks.7.1.transformer_blocks.0.attn1.to_q",
            f"lora_unet_up_blocks_2_{FLAT}.lora_down",
        ),
        (f"cond_stage_model.transformer.{TEXT}", f"lora_te_{TEXT.replace('.', '_')}.lora_down"),
        (f"text_encoder_2.{TEXT}", f"lora_te2_{TEXT.replace('.', '_')}.lora_down"),
        (
            "double_blocks.0.img_attn.proj",
            "diffusion_model.double_blocks.0.img_attn.proj.lora_down",
        ),
        ("language_model.model.layers.0.q", "model.language_model.layers.0.q.lora_down"),
    ],
)
def test_names_of_other_programs(tmp_path, weight, down):
    others = {f"text_encoder.other.{TEXT}.weight": WEIGHT}
    base = write_arrays(tmp_path / "base.safetensors", {f"{weight}.weight": WEIGHT, **others})
    factors = {f"{down}.weight": A, f"{down.removesuffix('down')}up.weight": B}
    scale = 1
    if down.endswith(".lora_down"):
        factors[down.replace(".lora_down", ".alpha")] = np.float16(1.5)
        scale = 0.5
    lora = write_arrays(tmp_path / "lora.safetensors", factors)
    assert_close(values(base, f"{weight}.weight", "--adapter", lora), WEIGHT + scale * B @ A)


@pytest.mark.parametrize("modules", [1, 63, 64, 128])
def test_kohya_is_known_at_any_size(tmp_path, modules):
    parts = {"alpha": np.float32(1), "lora_down.weight": A, "lora_up.weight": B}
    arrays = {f"lora_unet_{i}_to_q.{k}": v for i in range(modules) for k, v in parts.items()}
    header = {"ss_network_alpha": "1.0", "ss_sd_model_name": "sd.ckpt"}
    lora = write_arrays(tmp_path / "lora.safetensors", arrays, header)
    assert "LoRA r=3 α=1 on to_q · base sd.ckpt" in output("info", lora)


def test_a_grown_vocabulary_and_a_new_head(tmp_path):
    base = write_arrays(tmp_path / "base.safetensors", {**BASE, "embed.weight": normal(9, 53)})
    saved = {"embed.weight": normal(11, 53), "score.weight": normal(2, 53)}
    lora = write_peft(tmp_path / "lora", FACTORS | saved, modules_to_save=["embed", "score"])
    for name, array in saved.items():
        np.testing.assert_array_equal(values(base, name, "--adapter", lora), array)
    shown = report("diff", base, lora, status=1)
    assert [row["path"] for row in shown["reshaped"] + shown["added"]] == list(saved)


@pytest.mark.parametrize(
    "factors, settings, words",
    [
        ({f"{Q}.lora_A.weight": A}, {}, "lacks its factor B"),
        (
            FACTORS | {f"{Q}.lora_A.weight": (3, 50)},
            {},
            "is [37, 53], and the adapter has A [3, 50]",
        ),
        (FACTORS | {f"{Q}.lora_A.weight": (159,)}, {}, "not matrices"),
        (FACTORS | {f"{Q}.lora_A.weight": (0, 53)}, {}, "type and shape"),
        (FACTORS | {f"{Q}.lora_A.weight": A.astype(np.int32)}, {}, "type and shape"),
        (FACTORS | {f"{Q}.lora_E": (3, 1)}, {}, "any known kind of LoRA"),
        (FACTORS | {f"{Q}.lora_B.bias": (37,)}, {}, f"there is no '{Q}.bias'"),
        (FACTORS | {"model.layers.9.norm.weight": (3,)}, {}, "there is no 'model.layers.9"),
        (FACTORS | {"model.norm.weight": (53, 2)}, {}, "the adapter's own is [53, 2]"),
        (FACTORS | {"model.norm.weight": (50,)}, {}, "the adapter's own is [50]"),
        (FACTORS | {f"{Q}.lora_magnitude_vector": (5,)}, {"use_dora": True}, "magnitudes [5]"),
        (FACTORS | {k[6:]: v for k, v in FACTORS.items()}, {}, "are for"),
        ({k.replace("0", "1"): v for k, v in FACTORS.items()}, {}, "there is no 'model.layers.1"),
        (FACTORS, {"use_dora": True}, "no magnitudes"),
        (FACTORS, {"r": 4}, "has rank 3, and its config says 4"),
        (FACTORS, {"lora_alpha": "6"}, "lacks r or lora_alpha"),
        (FACTORS, {"peft_type": "VERA"}, "VERA"),
        (FACTORS, {"use_something_new": True}, "use_something_new"),
        (FACTORS, {"init_lora_weights": "olora"}, "olora"),
        (FACTORS, {"alpha_pattern": {"(?!k)q_proj": 1}}, "not understood"),
        (FACTORS, {"alpha_pattern": {"(a{999}){999}": 1}}, "not understood"),
        (FACTORS, {"alpha_pattern": {"q\\": 1}}, "not understood"),
        (FACTORS, {"alpha_pattern": [1]}, "not a table"),
        (FACTORS, {"alpha_pattern": {f"a|{i}": 1 for i in range(1025)}}, "over the limit"),
    ],
)
def test_refusals(tmp_path, base, factors, settings, words):
    lora = write_peft(tmp_path / "lora", factors, **settings)
    assert words in refusal("summary", base, "--adapter", lora)
    assert words in refusal("diff", base, lora)
    run("info", lora)


def test_more_refusals(tmp_path, base, lora):
    assert "not an adapter" in refusal("summary", base, "--adapter", base)
    assert "--adapter" in refusal("summary", base, "--adapter", tmp_path / "missing")
    assert "is an adapter too" in refusal("summary", lora, "--adapter", lora)
    assert "an export" in refusal("summary", ROOT / "data" / "digits.onnx", "--adapter", lora)
    loha = write_arrays(tmp_path / "loha.safetensors", {"q.hada_w1_a": A, "q.hada_w1_b": B})
    assert "LoHa" in refusal("summary", base, "--adapter", loha)
    (lora / "adapter_config.json").unlink()
    assert "scale is not known" in refusal("summary", base, "--adapter", lora)


def test_a_new_setting_that_is_off_is_no_obstacle(tmp_path, base):
    run("summary", base, "--adapter", write_peft(tmp_path / "lora", a=None, b=False, c={}, d=[]))


def spiked(array, value):
    array = array.copy()
    array[3, 4] = value
    return array


@pytest.mark.parametrize(
    "weight, norm, verdict, words",
    [
        (WEIGHT + 2 * B @ A, 0, "right", "the merge is right"),
        (WEIGHT, 0, "not_merged", "\nthe adapter is not merged\n"),
        (WEIGHT + 4 * B @ A, 0, "merged_twice", "merged twice"),
        (WEIGHT + B @ A, 0, "wrong_scale", "about 0.5 times"),
        (WEIGHT - 2 * B @ A, 0, "wrong_scale", "name the base first"),
        (WEIGHT + normal(37, 53, seed=1), 0, "wrong", "not by this adapter"),
        (WEIGHT + 2 * B @ A + normal(37, 53, seed=1), 0.1, "wrong", "on other weights"),
        (WEIGHT + 2 * B[::-1] @ A, 0, "wrong", "wrong in 1 of 1"),
        (WEIGHT + 2 * B @ A + 3 * normal(37, 53, seed=1), 0, "wrong", "wrong in 1 of 1"),
        (WEIGHT + B @ A + 3 * normal(37, 53, seed=1), 0, "wrong", "wrong in 1 of 1"),
        (spiked(WEIGHT + 2 * B @ A, 30), 0, "wrong", "wrong in 1 of 1"),
        (spiked(WEIGHT + 2 * B @ A, np.nan), 0, "wrong", "wrong in 1 of 1"),
        (WEIGHT + 2 * B @ A, 0.1, "others_differ", "differ in 1 other tensor"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_verdicts(tmp_path, base, lora, weight, norm, verdict, words, dtype):
    arrays = {f"{Q}.weight": weight, "model.norm.weight": normal(53) + np.float32(norm)}
    merged = write_arrays(
        tmp_path / "m.safetensors", {k: v.astype(dtype) for k, v in arrays.items()}
    )
    command, status = ("diff", base, merged, "--adapter", lora), int(verdict != "right")
    assert report(*command, status=status)["merge"]["verdict"] == verdict
    assert words in output(*command, status=status)


@pytest.mark.parametrize("times", [0, 2])
def test_a_merge_that_left_a_layer_out_says_so(tmp_path, times):
    other = Q.replace(".0.", ".1.")
    lora = write_peft(
        tmp_path / "lora", FACTORS | {k.replace(Q, other): v for k, v in FACTORS.items()}
    )
    base = write_arrays(
        tmp_path / "b.safetensors", {f"{Q}.weight": WEIGHT, f"{other}.weight": WEIGHT}
    )
    arrays = {f"{Q}.weight": WEIGHT + 2 * B @ A, f"{other}.weight": WEIGHT + times * 2 * B @ A}
    merged = write_arrays(tmp_path / "m.safetensors", arrays)
    text = output("diff", base, merged, "--adapter", lora, status=1)
    assert "wrong in 1 of 2" in text
    assert ("the merge left them out" in text) == (times == 0)


@pytest.mark.parametrize(
    ("times", "verdict"), [(1, "right"), (0, "not_merged"), (2, "merged_twice")]
)
@pytest.mark.parametrize("saved_as", [np.float16, np.float32])
def test_a_merge_that_was_widened_afterwards(tmp_path, lora, times, verdict, saved_as):
    base = write_arrays(tmp_path / "base.safetensors", {f"{Q}.weight": WEIGHT.astype(np.float16)})
    weight = (WEIGHT.astype(np.float16) + times * 2 * B @ A).astype(saved_as).astype(np.float32)
    merged = write_arrays(tmp_path / "m.safetensors", {f"{Q}.weight": weight})
    found = report("diff", base, merged, "--adapter", lora, status=int(verdict != "right"))
    assert found["merge"]["verdict"] == verdict


def test_a_merge_in_a_finer_type_is_held_to_that(tmp_path, lora):
    base = write_arrays(tmp_path / "base.safetensors", {f"{Q}.weight": WEIGHT.astype(np.float16)})
    weight = (WEIGHT.astype(np.float16) + 2 * B @ A) * np.float32(1 + 3e-4)
    merged = write_arrays(tmp_path / "m.safetensors", {f"{Q}.weight": weight})
    assert report("diff", base, merged, "--adapter", lora, status=1)["merge"]["verdict"] == "wrong"


CLASSIFIER = {"classifier.weight": normal(2, 53)}
T5_BIAS = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"


@pytest.mark.parametrize(
    ("name", "dropped", "saved", "verdict"),
    [
        ("model.embeddings.position_ids", np.arange(8)[None], {}, "right"),
        ("model.layers.0.attn.bias", normal(1, 1, 4, 4), {}, "right"),
        (T5_BIAS, normal(4, 2), {}, "right"),
        ("vocab_transform.weight", normal(53, 53), CLASSIFIER, "right"),
        ("cls.predictions.transform.dense.bias", normal(53), CLASSIFIER, "right"),
        ("cls.seq_relationship.weight", normal(2, 53), CLASSIFIER, "right"),
        ("lm_head.weight", normal(9, 53), CLASSIFIER, "right"),
        ("model.pooler.dense.bias", normal(53), CLASSIFIER, "right"),
        ("lm_head.weight", normal(9, 53), {}, "others_differ"),
        ("model.layers.0.k_proj.weight", normal(9, 53), CLASSIFIER, "others_differ"),
        ("model.layers.0.attn.bias", normal(4), {}, "others_differ"),
        ("model.norm.running_mean", normal(53), {}, "others_differ"),
    ],
)
def test_what_a_merge_may_drop(tmp_path, name, dropped, saved, verdict):
    base = write_arrays(tmp_path / "base.safetensors", {**BASE, name: dropped})
    lora = write_peft(tmp_path / "lora", FACTORS | saved, modules_to_save=["classifier"])
    arrays = {**BASE, **saved, f"{Q}.weight": WEIGHT + 2 * B @ A}
    merged = write_arrays(tmp_path / "m.safetensors", arrays)
    found = report("diff", base, merged, "--adapter", lora, status=int(verdict != "right"))
    assert found["merge"]["verdict"] == verdict


def test_an_adapter_before_its_base(tmp_path, lora):
    base = write_arrays(tmp_path / "m.safetensors", {f"w{i}": normal(2) for i in range(8)})
    assert "name the base model first" in output("diff", lora, base, status=1).splitlines()[0]


def test_an_adapter_without_its_option(base, lora):
    assert "write --adapter before it" in refusal("diff", base, base, lora)


def test_a_slice_of_a_merge(tmp_path, base, lora):
    weight = WEIGHT + 2 * B @ A
    weight[20:] = WEIGHT[20:]
    merged = write_arrays(tmp_path / "m.safetensors", {**BASE, f"{Q}.weight": weight})
    command = ("diff", base, merged, "--adapter", lora)
    assert "in what was compared, the merge is right" in output(*command, f"{Q}.weight[5:20]")
    assert report(*command, f"{Q}.weight[20:]", status=1)["merge"]["verdict"] == "not_merged"


def test_a_merge_that_lacks_the_tensor_is_wrong(tmp_path, base, lora):
    merged = write_arrays(tmp_path / "m.safetensors", {"model.norm.weight": normal(53)})
    assert report("diff", base, merged, "--adapter", lora, status=1)["merge"]["verdict"] == "wrong"


def test_memory_does_not_grow_with_the_weight(tmp_path):
    size = 17000  # 1.1 GiB as floats
    write_sparse(tmp_path / "base.safetensors", {"q.weight": (size, size)})
    down, up = normal(3, size), normal(size, 3)
    lora = write_peft(tmp_path / "lora", {"q.lora_A.weight": down, "q.lora_B.weight": up})
    found = report("stats", tmp_path / "base.safetensors", "--adapter", lora, preexec_fn=capped)
    l2 = 2 * np.sqrt(np.trace((up.T @ up) @ (down @ down.T)))
    assert found["tensors"][0]["l2"] == pytest.approx(l2, rel=1e-4)


def test_more_factors_than_are_kept(tmp_path):
    names = [f"layers.{i}.q" for i in range(200)]
    base = write_arrays(tmp_path / "base.safetensors", {f"{name}.weight": WEIGHT for name in names})
    factors, merged = {}, {}
    for i, name in enumerate(names):
        factors |= {f"{name}.lora_A.weight": A, f"{name}.lora_B.weight": normal(37, 3, seed=i)}
        merged[f"{name}.weight"] = WEIGHT + 2 * normal(37, 3, seed=i) @ A
    other = write_arrays(tmp_path / "merged.safetensors", merged)
    found = report("diff", base, other, "--adapter", write_peft(tmp_path / "lora", factors))
    assert (found["merge"]["verdict"], found["merge"]["adapted"]) == ("right", 200)


def test_remote_sources(tmp_path):
    weight, down, up = normal(2048, 1024), normal(3, 1024), normal(2048, 3)
    served = tmp_path / "served"
    write_arrays(served / "base.safetensors", {"q.weight": weight})
    write_peft(served / "lora", {"q.lora_A.weight": down, "q.lora_B.weight": up})
    with Server(served) as server:
        base, env = server.url("base.safetensors"), clean_env(tmp_path)
        lora = server.url("lora/adapter_model.safetensors")
        shown = report("show", base, "q.weight[2000, :4]", "--adapter", lora, env=env)
        assert_close(shown["values"], (weight + 2 * up @ down)[2000, :4])
        assert server.bytes < weight.nbytes / 4
        line = refusal("stats", base, "--adapter", lora, "--max-download", "2MiB", env=env)
        assert "would download about 8." in line
        server.reset()
        assert report("diff", base, lora, "--max-download", "10MiB", status=1, env=env)["differs"]
        assert server.bytes < 1.2 * weight.nbytes


@pytest.mark.parametrize(
    ("head", "saved"),
    [
        ("lm_head", "lm_head.modules_to_save.default"),
        ("lm_head", "lm_head.modules_to_save"),
        ("language_model.lm_head", "lm_head"),
    ],
)
def test_a_saved_head_replaces_the_one_it_was_copied_from(tmp_path, head, saved):
    old, trained = normal(9, 53), normal(9, 53, seed=1)
    base = write_arrays(tmp_path / "base.safetensors", BASE | {f"{head}.weight": old})
    whole = {f"{saved}.weight": trained, "lm_head.original_module.weight": old}
    lora = write_peft(tmp_path / "lora", FACTORS | whole, modules_to_save=["lm_head"])
    np.testing.assert_array_equal(values(base, f"{head}.weight", "--adapter", lora), trained)
    assert set(tensors(base, "--adapter", lora)) == {*BASE, f"{head}.weight"}


def test_a_head_saved_for_another_adapter_is_refused(tmp_path, base):
    whole = {"lm_head.modules_to_save.french.weight": normal(9, 53)}
    lora = write_peft(tmp_path / "lora", FACTORS | whole, modules_to_save=["lm_head"])
    assert "french.weight' is not a tensor of any known kind of LoRA" in refusal(
        "stats", base, "--adapter", lora
    )
