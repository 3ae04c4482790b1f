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


def write_pieces(path, pieces, prefix="layer."):
    header, data = {}, b""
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


def test_mlx_is_shown_as_stored(tmp_path):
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
