"""Packed weights: layers that their own libraries wrote and decoded, and variations of those."""

import json
import shutil
import struct

import numpy as np
import pytest
from helpers import FIXTURES, refusal, report, run, tensors, values, write_header

FOLDER = FIXTURES / "packed"
NAMES = sorted(path.name for path in FOLDER.iterdir())
# Types that NumPy lacks are carried as integers of their size.
CARRIERS = {"BF16": "u2", "F8_E4M3": "u1", "F8_E8M0": "u1"}
FP8_ONE = 0x38


def expected(name):
    return np.load(FOLDER / name / "expected.npz")["weight"]


def load(name):
    """The fixture's pieces as {name: (dtype, array)}, and its quantization config."""
    data = (FOLDER / name / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    pieces = {}
    for path, entry in json.loads(data[8:start]).items():
        dtype, (begin, end) = entry["dtype"], entry["data_offsets"]
        carrier = CARRIERS.get(dtype) or f"{dtype[0].lower()}{int(dtype[1:]) // 8}"
        array = np.frombuffer(data[start + begin : start + end], carrier).reshape(entry["shape"])
        pieces[path.split(".", 1)[1]] = (dtype, array)
    return pieces, json.loads((FOLDER / name / "config.json").read_text())["quantization_config"]


def write_pieces(path, pieces, prefix="layer.", metadata=None):
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, (dtype, array) in pieces.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[prefix + name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return write_header(path, header, data)


def save(folder, pieces, config=None, prefix="layer."):
    write_pieces(folder / "model.safetensors", pieces, prefix)
    if config is not None:
        (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return folder


def tiled(pieces, *times):
    return {name: (dtype, np.tile(array, times)) for name, (dtype, array) in pieces.items()}


def assert_weight(source, weight, path="layer.weight"):
    np.testing.assert_array_equal(values(source, path), weight)


def assert_stored(source, pieces):
    found = report("info", source)
    assert found["totals"]["params"] == sum(array.size for _, array in pieces.values())
    assert any("the count is of stored elements" in note for note in found["notes"])


@pytest.mark.parametrize("name", NAMES)
def test_one_weight_with_its_true_shape_and_values(name):
    source, weight = FOLDER / name, expected(name)
    summary = report("summary", source)
    (row,) = summary["tensors"]
    assert (row["path"], row["dtype"]) == ("layer.weight", name.split("-")[0])
    assert (row["shape"], row["kind"]) == (list(weight.shape), "parameter")
    assert summary["totals"]["params"] == weight.size
    assert row["bytes"] == sum(array.nbytes for _, array in load(name)[0].values())
    assert_weight(source, weight)
    for index in ("..., 1:6, 3:30", "..., ::-2, 32:0:-5", "..., 5, 7:8", "..., 1::3, :"):
        assert_weight(source, eval(f"weight[{index}]"), f"layer.weight[{index}]")


@pytest.mark.parametrize("name", ["gptq4-v1", "nf4-nested", "int8-bitsandbytes", "mxfp4"])
def test_the_pieces_stay_reachable(name):
    pieces = load(name)[0]
    assert set(tensors(FOLDER / name, "--stored")) == {f"layer.{piece}" for piece in pieces}
    for piece, (_, array) in pieces.items():
        assert_weight(FOLDER / name, array, f"layer.{piece}" + "@stored" * (piece == "weight"))


def test_pieces_leave_no_empty_modules(tmp_path):
    pieces, config = load("nf4-nested")
    layers = {f"{i}.{name}": piece for i in range(3) for name, piece in pieces.items()}
    source = save(tmp_path, {**layers, "norm.weight": ("F32", np.ones(4, "f4"))}, config, "")
    assert "quant_state" not in run("tree", source).stdout
    assert list(tensors(source)) == ["0.weight", "1.weight", "2.weight", "norm.weight"]
    assert_weight(source, expected("nf4-nested"), "2.weight")


@pytest.mark.parametrize(
    ("name", "outputs", "inputs"),
    [
        ("gptq3-auto", 70, 2),
        ("gptq4-auto", 3, 500),
        ("awq4", 70, 3),
        ("awq4", 600, 1),
        ("fp8-blocks", 3, 400),
    ],
)
def test_weights_larger_than_one_read(tmp_path, name, outputs, inputs):
    pieces, config = load(name)
    times = (outputs, inputs) if name.startswith("fp8") else (inputs, outputs)
    pieces = tiled(pieces, *times)
    weight = np.tile(expected(name), (outputs, inputs))
    # Doubling some outputs' scales keeps the copies apart.
    doubled = (np.arange(outputs) % 3 == 1) + np.int8(1)
    scales = "weight_scale_inv" if name.startswith("fp8") else "scales"
    array = pieces[scales][1] if name.startswith("fp8") else pieces[scales][1].T
    array *= np.repeat(doubled, len(array) // outputs)[:, None]
    weight *= np.repeat(doubled, len(weight) // outputs)[:, None]
    source = save(tmp_path, pieces, config)
    assert_weight(source, weight)
    assert_weight(source, weight[::-7, 5::1100], "layer.weight[::-7, 5::1100]")
    (stats,) = report("stats", source)["tensors"]
    assert (stats["min"], stats["max"]) == pytest.approx((weight.min(), weight.max()))
    assert stats["mean"] == pytest.approx(weight.mean(dtype="f8"), abs=1e-7)


def test_widths_differ_between_layers_of_a_text_config(tmp_path):
    names = ("gptq3-v2", "gptq4-v2")
    save(tmp_path, {f"{n}.{k}": piece for n in names for k, piece in load(n)[0].items()}, prefix="")
    config = {"text_config": {"quantization_config": {**load("gptq4-v2")[1], "bits": 4}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    for name in names:
        assert_weight(tmp_path, expected(name), f"{name}.weight")


def test_each_part_of_a_pipeline_has_its_own_config(tmp_path):
    for name in ("gptq4-auto", "gptq4-v2"):
        shutil.copytree(FOLDER / name, tmp_path / name)
    (tmp_path / "model_index.json").write_text("{}")
    for name in ("gptq4-auto", "gptq4-v2"):
        assert_weight(tmp_path, expected(name), f"{name}.layer.weight")


def test_pieces_in_different_shards(tmp_path):
    pieces = load("fp8-blocks")[0]
    shards = {name: f"model-0000{i + 1}-of-00002.safetensors" for i, name in enumerate(pieces)}
    for name, shard in shards.items():
        write_pieces(tmp_path / shard, {name: pieces[name]})
    index = {"weight_map": {f"layer.{name}": shard for name, shard in shards.items()}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_weight(tmp_path, expected("fp8-blocks"))
    (tmp_path / shards["weight_scale_inv"]).unlink()
    assert "lacks a piece" in report("info", tmp_path, status=None)["notes"][0]


def test_what_is_assumed_without_a_config_is_said(tmp_path):
    source = save(tmp_path / "gptq", load("gptq4-auto")[0])
    assert_weight(source, expected("gptq4-auto"))
    assert "version of GPTQ" in report("info", source)["notes"][0]
    one = ("F8_E4M3", np.full((192, 1), 0x38, np.uint8))
    source = save(
        tmp_path / "fp8", {"weight": one, "weight_scale_inv": ("F32", np.float32([[2], [3]]))}
    )
    assert_weight(source, np.repeat([[2], [3]], [128, 64], axis=0))
    assert "a size that fits is assumed" in report("info", source)["notes"][0]


def test_a_bare_scale_is_learned_unless_the_config_has_its_grid(tmp_path):
    pieces, config = load("fp8-blocks")
    pieces["scale"] = pieces.pop("weight_scale_inv")
    assert set(tensors(save(tmp_path, pieces))) == {"layer.weight", "layer.scale"}
    assert_weight(save(tmp_path, pieces, config), expected("fp8-blocks"))
    plain = {"weight": ("F32", np.ones((2, 2), "f4")), "weight_scale": ("F32", np.ones(2, "f4"))}
    assert report("info", save(tmp_path, plain, config))["totals"]["params"] == 6


def test_mlx_without_its_config_is_shown_as_stored(tmp_path):
    halves = ("F16", np.ones((4, 1), "f2"))
    pieces = {"weight": ("U32", np.ones((4, 8), "u4")), "scales": halves, "biases": halves}
    assert_stored(save(tmp_path, pieces), pieces)
    assert_weight(tmp_path, np.ones((4, 8)))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gptq4-v1", {"checkpoint_format": "marlin"}),
        ("gptq3-v2", {"checkpoint_format": "gptq_p"}),
        ("gptq4-auto", {"quant_method": "novel"}),
        ("awq4", {"version": "gemv"}),
        ("int8-channels", {"quant_method": "novel"}),
        ("nvfp4-modelopt", {"quant_method": "novel"}),
    ],
)
def test_known_names_with_another_meaning_are_shown_as_stored(tmp_path, name, change):
    pieces, config = load(name)
    assert_stored(save(tmp_path, pieces, {**config, **change}), pieces)


@pytest.mark.parametrize(
    ("name", "piece", "array"),
    [
        ("gptq4-v1", "qzeros", np.zeros((4, 5), "i4")),
        ("gptq4-v1", "g_idx", np.zeros(0, "i4")),
        ("awq4", "scales", np.zeros((0, 32), "f2")),
        ("nf4", "weight.absmax", np.zeros(3, "f4")),
        ("nf4", "weight.quant_map", np.zeros(15, "f4")),
        ("nf4", "weight.quant_state.bitsandbytes__nf4", np.frombuffer(b"{", "u1")),
        ("nf4-nested", "weight.nested_quant_map", np.zeros(16, "f4")),
        ("int8-bitsandbytes", "weight_format", np.array(2, "u1")),
        ("fp8-blocks", "weight_scale_inv", np.zeros((5, 7), "f4")),
        ("mxfp4", "weight_scales", np.zeros((2, 6, 3), "u1")),
        ("int4", "weight_shape", np.array([8, 2**62])),
        ("int4-zeros", "weight_zero_point", np.zeros((1, 3), "i4")),
    ],
)
def test_a_piece_that_does_not_fit_leaves_all_as_stored(tmp_path, name, piece, array):
    pieces, config = load(name)
    pieces[piece] = (pieces[piece][0], array)
    assert_stored(save(tmp_path, pieces, config), pieces)


def test_a_group_that_does_not_exist(tmp_path):
    pieces, config = load("gptq4-v1")
    pieces["g_idx"] = ("I32", np.full(64, 4, "i4"))
    message = refusal("show", save(tmp_path, pieces, config), "layer.weight")
    assert "'layer.g_idx' names group 4, but there are 4" in message


def test_a_piece_that_is_cut_off_leaves_the_count(tmp_path):
    path = save(tmp_path, *load("awq4")) / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    assert report("summary", tmp_path, status=None)["totals"]["params"] == expected("awq4").size
    assert (
        "no data: its file is cut short" in run("show", tmp_path, "layer.weight", status=2).stderr
    )


def test_a_weight_that_exists_already_is_kept(tmp_path):
    pieces, config = load("awq4")
    pieces["weight"] = ("F32", np.float32([1, 2]))
    assert_stored(save(tmp_path, pieces, config), pieces)
    assert_weight(tmp_path, [1, 2])


def test_other_names_for_the_same_pieces(tmp_path):
    pieces = load("fp8-channels")[0]
    for name in ("scale_weight", "qscale_weight"):
        renamed = {"weight": pieces["weight"], name: pieces["weight_scale"]}
        assert_weight(save(tmp_path, renamed), expected("fp8-channels"))
    dotted = {name.replace("_", "."): piece for name, piece in load("mxfp4")[0].items()}
    assert_weight(save(tmp_path, dotted), expected("mxfp4"))
    assert tensors(tmp_path).keys() == {"layer.weight"}
    assert "weight" not in run("tree", tmp_path).stdout


def test_stacked_experts_have_a_grid_each(tmp_path):
    pieces, config = load("fp8-part-blocks")
    pieces = tiled({name: pieces[name] for name in ("weight", "weight_scale")}, 2, 1, 1)
    pieces["weight_scale"][1][1] *= 2
    weight = expected("fp8-part-blocks")
    assert_weight(save(tmp_path, pieces, config), [weight, 2 * weight])


def test_compressed_tensors_with_inputs_out_of_order(tmp_path):
    """Swaps the first two words of each row with the last two, and so two groups of inputs."""
    pieces, config = load("int4-zeros")
    pieces["weight_packed"] = ("I32", pieces["weight_packed"][1][:, [4, 5, 2, 3, 0, 1]])
    pieces["weight_g_idx"] = ("I32", np.repeat(np.int32([2, 1, 0]), 16))
    swapped = expected("int4-zeros").reshape(-1, 3, 16)[:, ::-1].reshape(-1, 48)
    assert_weight(save(tmp_path, pieces, config), swapped)
    assert_weight(tmp_path, swapped[:, 20:40], "layer.weight[:, 20:40]")


def ones(dtype, *shape):
    carrier = CARRIERS.get(dtype) or f"{dtype[0].lower()}{int(dtype[1:]) // 8}"
    return dtype, np.full(shape, FP8_ONE if dtype == "F8_E4M3" else 1, carrier)


def undecoded(source):
    return [row["path"] for row in report("summary", source)["tensors"] if row.get("undecoded")]


def mismatches(source):
    """Each is a warning of `check` too."""
    found = report("info", source)["mismatches"]
    warnings = " ".join(run("check", source, status=None).stdout.split())
    assert all(message[:40] in warnings for message in found)
    return " ".join(found)


@pytest.mark.parametrize(
    "pieces",
    [
        {"fc.w_codes": ones("U8", 32, 32), "fc.w_group_scales": ones("F16", 32, 2)},
        {"fc.a": ones("U8", 32, 32), "fc.b": ones("F16", 32, 2)},
        {"fc.a": ones("I32", 8, 32), "fc.b": ones("F32", 2, 32)},
        {"fc.a": ones("I8", 32, 32), "fc.b": ones("F32", 32)},
        {"fc.a": ones("I8", 32, 32), "fc.b": ones("F32")},
        {"fc.a": ones("F8_E4M3", 32, 32), "fc.a_multiplier": ones("F32", 32, 1)},
        {"fc.weight": ones("F8_E4M3", 32, 32), "fc.weight_mult": ones("F32")},
        {"fc.weight": ones("F8_E4M3", 32, 32), "fc.w_mult": ones("F32", 1)},
        {"fc.weight": ones("F8_E4M3", 32, 32), "fc.s": ones("F16", 32)},
        {"fc.weight": ones("U8", 32, 32), "fc.e": ones("U8", 32, 2)},
        {"fc.weight": ones("U8", 32, 32), "fc.quantizer.scale": ones("F16", 32, 2)},
        {"fc.weight": ones("I8", 32, 32), "scales.fc": ones("F32", 32)},
        {"fc.blob": ones("U8", 512), "fc.blob.absmax": ones("F32", 16)},
        {"layer0_token_weight": ones("U8", 8, 8), "layer0_token_weight_scale": ones("F16", 8, 1)},
        {"fc_a": ones("U8", 32, 32), "fc_b": ones("F16", 32, 2)},
        {
            "fc.W_q": ones("U8", 16, 64),
            "fc.scale": ones("F16", 32, 1),
            "fc.zero": ones("F16", 32, 1),
        },
        {"fc.codes": ones("I16", 32, 4, 1), "fc.codebooks": ones("F16", 1, 256, 1, 8)},
        {"fc.trellis": ones("I16", 2, 2, 64), "fc.suh": ones("F16", 32)},
        {"fc.weight": ones("U8", 8, 32), "fc.weight_scale": ones("F32", 1)},
        {
            "fc._weight_qdata": ones("I32", 4, 2, 32, 4),
            "fc._weight_scale_and_zero": ones("F16", 2, 32, 2),
        },
    ],
    ids=lambda pieces: "+".join(pieces),
)
def test_codes_beside_scales_under_any_names(tmp_path, pieces):
    assert undecoded(save(tmp_path, pieces, prefix="")) == [next(iter(pieces))]


@pytest.mark.parametrize(
    "pieces",
    [
        {"text.position_ids": ones("I64", 1, 77), "text.scale": ones("F32")},
        {"text.position_ids": ones("I32", 1, 77), "text.cls": ones("F32", 1, 8)},
        {
            "attn.bias": ones("U8", 1, 1, 8, 8),
            "attn.masked_bias": ones("F32"),
            "attn.scale": ones("F32"),
        },
        {"attn.causal_mask": ones("U8", 8, 8), "attn.scale": ones("F32", 8, 1)},
        {
            "attn.relative_position_index": ones("I64", 9, 9),
            "attn.logit_scale": ones("F32", 9, 1, 1),
        },
        {"i8": ones("I8", 4, 64), "f8": ones("F8_E4M3", 4, 64), "f16": ones("F16", 4, 32)},
        {"rng_state": ones("U8", 5056), "loss_scale": ones("F32")},
        {"state.0.state1": ones("U8", 32, 32), "state.0.absmax1": ones("F32", 4)},
        {"x": ones("U8", 32, 64), "y": ones("F32", 32, 1), "logit_scale": ones("F32")},
        {"bn.num_batches_tracked": ones("I64"), "bn.scale": ones("F32", 8)},
        {"fc.weight": ones("F32", 8, 8), "fc.scale": ones("F32", 8, 1)},
        {"replay.obs": ones("U8", 32, 8, 8), "replay.rewards": ones("F32", 32, 1)},
        {"mesh.faces": ones("I32", 32, 3), "mesh.scale": ones("F32", 3)},
        {"gate.tid2eid": ones("I32", 32, 4), "gate.weight": ones("F32", 32, 8)},
    ],
    ids=lambda pieces: "+".join(pieces),
)
@pytest.mark.parametrize("config", [None, {"quant_method": "novel"}])
def test_ordinary_integers_and_learned_scales_are_not_packed(tmp_path, pieces, config):
    assert not undecoded(save(tmp_path, pieces, config, ""))


def test_a_model_that_was_only_cast_to_fp8_is_not_packed(tmp_path):
    pieces = {
        "fc.weight": ones("F8_E4M3", 8, 8),
        "fc.bias": ones("F16", 8),
        "norm.scale": ones("F8_E4M3", 8),
        "pos_embed": ones("F8_E4M3", 4, 8),
        "scale_shift_table": ones("F32", 2, 8),
    }
    assert not undecoded(save(tmp_path, pieces, prefix=""))


@pytest.mark.parametrize("place", ["config", "hf_quant_config", "quantization_map", "header"])
def test_settings_anywhere_make_integer_weights_packed(tmp_path, place):
    pieces = {"weight": ones("U8", 8, 8)}
    assert not undecoded(save(tmp_path, pieces))
    if place == "header":
        write_pieces(tmp_path / "model.safetensors", pieces, metadata={"quantization": "novel"})
    else:
        (tmp_path / f"{place}.json").write_text('{"quantization": {"kind": "novel"}}')
    assert undecoded(tmp_path) == ["layer.weight"]


def test_a_scale_that_the_scheme_does_not_have_is_a_doubt(tmp_path):
    pieces, config = load("fp8-tensor")
    source = save(tmp_path, {**pieces, "weight_offset": ones("F32", 1)}, config)
    assert [doubt["kind"] for doubt in report("info", source)["doubts"]] == ["assumed"]


@pytest.mark.parametrize(
    ("shape", "scales", "spread"),
    [
        ((4, 6, 3, 3), (4, 1, 1, 1), (4, 1, 1, 1)),
        ((4, 6, 3, 3), (1, 6, 1, 1), (1, 6, 1, 1)),
        ((4, 6, 3, 3), (4, 6), (4, 6, 1, 1)),
        ((4, 6, 3, 2), (4, 1, 3, 1), (4, 1, 3, 1)),
        ((3, 4, 8), (3,), (3, 1, 1)),
        ((3, 4, 8), (3, 4), (3, 4, 1)),
        ((3, 4, 8), (3, 8), (3, 1, 8)),
        ((3, 4, 8), (1, 1, 8), (1, 1, 8)),
        ((3, 4, 8), (3, 2, 1, 2, 1), (3, 2, 2)),
        ((4, 8), (8,), (1, 8)),
        ((4, 8), (4, 2, 1), (4, 2)),
        ((4, 8), (1, 4, 1), (4, 1)),
        ((4, 8), (2, 1, 4, 1), (2, 4)),
        ((4, 8), (1, 1, 2, 1), (1, 2)),
        ((4, 8), (4, 1, 1, 1), (4, 1)),
        ((4, 8), (1, 1, 1), (1, 1)),
        ((8,), (2,), (2,)),
    ],
)
def test_fp8_scales_of_any_rank(tmp_path, shape, scales, spread):
    factors = np.arange(1, np.prod(scales) + 1, dtype="f4")
    pieces = {"weight": ones("F8_E4M3", *shape), "weight_scale": ("F32", factors.reshape(scales))}
    block = np.ones([size // count for size, count in zip(shape, spread)])
    assert_weight(save(tmp_path, pieces), np.kron(factors.reshape(spread), block))


def test_scales_of_square_experts_may_be_of_either_axis(tmp_path):
    pieces = {"up_proj": ones("F8_E4M3", 2, 4, 4), "up_proj_weight_scale": ones("F32", 2, 4)}
    assert undecoded(save(tmp_path, pieces)) == ["layer.up_proj"]


@pytest.mark.parametrize(
    ("name", "change", "topic"),
    [
        ("gptq4-v1", {"bits": 8}, "bits"),
        ("gptq4-v1", {"bits": 8, "dynamic": {"+:.*layer": {"bits": 4}}}, None),
        ("gptq4-auto", {"group_size": 128}, "group size"),
        ("gptq4-auto", {"group_size": -1}, "group size"),
        ("gptq4-v2", {"sym": True}, "zero points"),
        ("awq4", {"bits": 4, "group_size": 16}, None),
        ("awq4", {"group_size": 64}, "group size"),
        ("int4", {"config_groups": {"a": {"weights": {"num_bits": 8}}}}, "bits"),
        ("int4", {"config_groups": {"a": {"weights": {"group_size": 128}}}}, "group size"),
        ("fp8-blocks", {"weight_block_size": [128, 128]}, "group size"),
        ("nvfp4-modelopt", {"group_size": 64}, "group size"),
    ],
)
def test_settings_that_do_not_fit_are_a_warning(tmp_path, name, change, topic):
    pieces, config = load(name)
    assert not mismatches(FOLDER / name)
    found = mismatches(save(tmp_path, pieces, {**config, **change}))
    assert f"do not fit the {topic} of 1 packed weight" in found if topic else not found
    assert_weight(tmp_path, expected(name))


@pytest.mark.parametrize("layout", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("stored", [7, 8])
def test_symmetric_zeros_tell_the_version_of_gptq(tmp_path, layout, stored):
    pieces, config = load("gptq4-auto")
    pieces["qzeros"] = ("I32", np.full(pieces["qzeros"][1].shape, stored * 0x11111111, "u4"))
    save(tmp_path, pieces, {**config, "sym": True, "checkpoint_format": layout})
    wrong = (stored == 8) == (layout == "gptq")
    assert ("zero point is 8" in mismatches(tmp_path)) == wrong
    assert bool(report("summary", tmp_path).get("doubts")) == wrong


def test_mlx_that_does_not_fit_its_config_is_shown_as_stored(tmp_path):
    halves = ones("F16", 4, 2)
    pieces = {"weight": ones("U32", 4, 16), "scales": halves, "biases": halves}
    assert_stored(save(tmp_path, pieces, {"bits": 8, "group_size": 64}), pieces)
    assert "a scale for each 256 bits" in mismatches(tmp_path)


@pytest.mark.parametrize(
    "mark", [b'{"format": "novel"}', b'{"format": "mxfp8", "convrot": true}', b"{", b"[1]"]
)
def test_a_comfyui_format_that_is_not_known_is_shown_as_stored(tmp_path, mark):
    pieces = {"weight": ones("F8_E4M3", 128, 128), "weight_scale": ones("U8", 128, 4)}
    pieces["comfy_quant"] = ("U8", np.frombuffer(mark, "u1"))
    assert_stored(save(tmp_path, pieces), pieces)


def test_modelopt_for_comfyui_does_not_say_whether_scales_are_tiled(tmp_path):
    pieces = load("nvfp4-modelopt")[0]
    header = {"quantization_config": '{"quant_method": "modelopt"}'}
    write_pieces(tmp_path / "small.safetensors", pieces, metadata=header)
    assert_weight(tmp_path / "small.safetensors", expected("nvfp4-modelopt"))
    pieces.update(tiled({name: pieces[name] for name in ("weight", "weight_scale")}, 16, 1))
    write_pieces(tmp_path / "tile.safetensors", pieces, metadata=header)
    assert undecoded(tmp_path / "tile.safetensors") == ["layer.weight"]


@pytest.mark.parametrize("other", ["onnx/control.onnx", "../../data/digits.gguf"])
@pytest.mark.parametrize("folder", ["a", "z"])
def test_a_packed_part_beside_a_graph_or_gguf(tmp_path, other, folder):
    shutil.copytree(FOLDER / "nf4", tmp_path / "packed", ignore=shutil.ignore_patterns("*.npz"))
    (tmp_path / folder).mkdir()
    shutil.copy(FIXTURES / other, tmp_path / folder)
    alone = report("summary", FIXTURES / other)["totals"]["params"]
    assert report("summary", tmp_path)["totals"]["params"] == alone + expected("nf4").size
    assert_weight(tmp_path, expected("nf4"), "packed.layer.weight")
    assert "quant_state" not in run("tree", tmp_path).stdout
