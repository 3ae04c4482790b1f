"""Models and their conversions to GGUF. The conformance tests have every family."""

import json
import struct

import numpy as np
import pytest
from helpers import FIXTURES, capped, report, tensors, values, write_arrays

FOLDER = FIXTURES / "converted"
FAMILIES = sorted(path.stem for path in FOLDER.glob("*.gguf"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_conversion_is_no_difference(family):
    sources = FOLDER / family, FOLDER / f"{family}.gguf"
    params = report("summary", sources[0])["totals"]["params"]
    for first, second in sources, sources[::-1]:
        result = report("diff", first, second)
        assert result["removed"] == result["added"] == []
        assert not any("differs" in note for note in result["notes"])
        assert sum(row["count"] for row in result["tensors"] if row["status"] == "same") >= params


def test_a_setting_that_the_conversion_has_wrong_is_named(tmp_path):
    data = (FOLDER / "mixtral.gguf").read_bytes()
    key = b"rope.freq_base" + struct.pack("<I", 6)
    assert key + struct.pack("<f", 1e6) in data
    path = tmp_path / "m.gguf"
    path.write_bytes(data.replace(key + struct.pack("<f", 1e6), key + struct.pack("<f", 1e4)))
    notes = report("diff", FOLDER / "mixtral", path)["notes"]
    assert notes[-1] == "the RoPE base differs, which changes the outputs: 1000000 → 10000"


@pytest.mark.parametrize("family", FAMILIES)
def test_its_graph_takes_every_weight(family):
    path = FOLDER / f"{family}.gguf"
    graph = report("graph", path)
    assert graph["origin"] == "architecture"
    assert {value.get("tensor") for value in graph["values"]} - {None} == set(tensors(path))


def test_metas_own_names_come_with_the_row_order_of_gguf(tmp_path):
    path = FOLDER / "mixtral.gguf"
    arrays = {
        f"layers.0.attention.w{n}.weight": values(path, f"blk.0.attn_{n}.weight") for n in "qk"
    }
    result = report("diff", write_arrays(tmp_path / "m.safetensors", arrays), path, status=1)
    assert [row["status"] for row in result["tensors"]] == ["same", "same"]


def test_a_second_copy_of_the_weights_is_not_paired(tmp_path):
    path = FOLDER / "mixtral.gguf"
    arrays = {f"{name}.layers.0.self_attn.v_proj.weight": np.ones((4, 8)) for name in ("a", "b")}
    result = report("diff", write_arrays(tmp_path / "m.safetensors", arrays), path, status=1)
    assert (len(result["tensors"]), len(result["removed"])) == (1, 1)


def test_an_impossible_count_of_experts_is_one_row(tmp_path):
    data = (FOLDER / "mixtral.gguf").read_bytes()
    start = b"ffn_up_exps.weight" + struct.pack("<IQQ", 3, 8, 4)
    assert start in data
    path = tmp_path / "m.gguf"
    path.write_bytes(
        data.replace(start + struct.pack("<Q", 3), start + struct.pack("<Q", 3_000_000))
    )
    result = report("diff", FOLDER / "mixtral", path, status=2, preexec_fn=capped)
    assert [row["path"] for row in result["added"]] == ["blk.0.ffn_up_exps.weight"]


def queries_named(name, tmp_path):
    query = values(FOLDER / "mixtral", "model.layers.0.self_attn.q_proj.weight")
    return write_arrays(tmp_path / "m.safetensors", {name: query})


@pytest.mark.parametrize(
    "renames",
    [
        ["net.3.asks=model.layers.0.self_attn.q_proj"],
        ["net.3=model.layers.0", "asks=self_attn.q_proj"],
        ["net.3.asks=blk.0.attn_q"],
    ],
)
def test_a_rename_steers_the_pairing_and_the_row_order_is_still_undone(renames, tmp_path):
    sources = queries_named("net.3.asks.weight", tmp_path), FOLDER / "mixtral.gguf"
    for first, second in sources, sources[::-1]:
        result = report("diff", first, second, *(f"--rename={r}" for r in renames), status=1)
        assert [row["status"] for row in result["tensors"]] == ["same"]
        assert [rename["tensors"] for rename in result["renames"]] == [1] * len(renames)


def test_a_rename_chooses_among_copies(tmp_path):
    path = FOLDER / "mixtral.gguf"
    name, own = "layers.0.self_attn.v_proj.weight", values(path, "blk.0.attn_v.weight")
    both = write_arrays(tmp_path / "m.safetensors", {f"a.{name}": own + 1, f"z.{name}": own})
    result = report("diff", both, path, "--rename=z.=model.", status=1)
    assert [row["status"] for row in result["tensors"]] == ["same"]


def test_a_config_gives_what_the_keys_lack(tmp_path):
    path, config = tmp_path / "m.gguf", tmp_path / "given.json"
    data = (FOLDER / "mixtral.gguf").read_bytes()
    path.write_bytes(data.replace(b"llama.context_length", b"llama.unknown_length"))
    stated = {"max_position_embeddings": 77, "sliding_window": 5, "num_experts_per_tok": 1}
    config.write_text(json.dumps({"model_type": "mixtral", **stated}))
    alone = report("info", path)["architecture"]
    given = report("info", path, "--config", config)["architecture"]
    assert (alone["context"], alone["cache"]["window"]) == (None, None)
    assert (given["context"], given["cache"]["window"]) == (77, 5)
    assert given["active_experts"] == alone["active_experts"] != 1
