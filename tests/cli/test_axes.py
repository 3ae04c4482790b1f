"""Heads and experts by name, globs with slices, and show --top, against NumPy."""

import json

import numpy as np
import pytest
from attention_models import HEADS, LAYERS, SIZE, WIDTH, WORDS, write_gpt2, write_mixture
from helpers import output, refusal, report, run, write_arrays
from large_files import MIB, write_sparse
from servers import Server, clean_env

LAYER = "model.layers.1."


@pytest.fixture
def mixture(tmp_path):
    return tmp_path / "mixture", write_mixture(tmp_path / "mixture")


def shown(source, text):
    return np.array(report("show", source, text)["values"], np.float32)


def fused_head(weight, head):
    return weight.reshape(WIDTH, 3, HEADS, SIZE)[:, :, head].reshape(WIDTH, -1)


@pytest.mark.parametrize(
    ("name", "named", "plain"),
    [
        ("self_attn.q_proj.weight", "head=3", np.s_[24:32]),
        ("self_attn.q_proj.weight", " head = -4 , ::-2", np.s_[:8, ::-2]),
        ("self_attn.q_proj.weight", "5, head=1", np.s_[8:16, 5]),
        ("self_attn.q_proj.weight", "None, head=1, ...", np.s_[None, 8:16]),
        ("self_attn.q_proj.bias", "head=2", np.s_[16:24]),
        ("self_attn.v_proj.weight", "head=1", np.s_[8:16]),
        ("self_attn.o_proj.weight", "head=1", np.s_[:, 8:16]),
        ("self_attn.o_proj.weight", "head=1, 2:4", np.s_[2:4, 8:16]),
        ("mlp.experts.down_proj", "expert=3", np.s_[3]),
        ("mlp.experts.gate_up_proj", "..., 2, expert=4", np.s_[4, :, 2]),
        ("mlp.gate.weight", "expert=1", np.s_[1]),
    ],
)
def test_a_name_takes_its_own_axis(mixture, name, named, plain):
    folder, arrays = mixture
    assert np.array_equal(shown(folder, f"{LAYER}{name}[{named}]"), arrays[LAYER + name][plain])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("self_attn.k_proj.weight[head=2]", "its heads are 0 to 1"),
        ("self_attn.q_proj.weight[head=x]", "not a whole number"),
        ("self_attn.q_proj.weight[head=]", "not a whole number"),
        ("self_attn.q_proj.weight[head=1, head=2]", "names axis 0 twice"),
        ("self_attn.q_proj.weight[head=1, 0, 0]", "too many indices"),
        ("self_attn.q_proj.weight[heads=1]", "the names are head"),
        ("self_attn.q_proj.weight[k=1]", "not a fused projection"),
        ("self_attn.q_proj.weight[expert=1]", "no axis of experts"),
        ("self_attn.q_norm.weight[head=0]", "all heads share it"),
        ("mlp.experts.down_proj[expert=5]", "its experts are 0 to 4"),
        ("mlp.experts.down_proj[head=0]", "it has no heads"),
    ],
)
def test_a_name_that_does_not_fit_says_why(mixture, text, reason):
    assert reason in refusal("show", mixture[0], LAYER + text)


def test_heads_are_not_guessed(tmp_path):
    """Without a config, or with one that takes this for half of the rows, as a rank has."""
    arrays = write_mixture(tmp_path / "whole", num_attention_heads=8, num_key_value_heads=4)
    arrays = {name: array for name, array in arrays.items() if "q_norm" not in name}
    write_arrays(tmp_path / "bare.safetensors", arrays)
    halves = {name: array[:16] if "q_proj" in name else array for name, array in arrays.items()}
    halves |= {name: array[:, :16] for name, array in arrays.items() if "o_proj" in name}
    halves |= {n: a[:8] for n, a in arrays.items() if "k_proj" in n or "v_proj" in n}
    write_arrays(tmp_path / "whole" / "model.safetensors", halves)
    for source in tmp_path / "bare.safetensors", tmp_path / "whole":
        message = refusal("show", source, f"{LAYER}self_attn.q_proj.weight[head=0]")
        assert "heads are not known" in message
        assert "--config" in message


def test_a_fused_head_is_its_query_key_and_value(tmp_path):
    folder = tmp_path / "gpt2"
    arrays = write_gpt2(folder)
    weight = arrays["h.2.attn.c_attn.weight"]
    assert np.array_equal(shown(folder, "h.2.attn.c_attn.weight[head=2]"), fused_head(weight, 2))
    assert np.array_equal(shown(folder, "h.2.attn.c_attn.weight[k=1, 3]"), weight[3, 40:48])
    square = arrays["h.2.attn.c_proj.weight"]
    assert np.array_equal(shown(folder, "h.2.attn.c_proj.weight[head=1]"), square[8:16])
    write_arrays(tmp_path / "plain.safetensors", {"w": fused_head(weight, 2)})
    assert output("show", folder, "h.2.attn.c_attn.weight[head=2]", "--threshold", 9) == output(
        "show", tmp_path / "plain.safetensors", "w", "--threshold", 9
    )


def test_stats_takes_a_glob_with_a_slice(mixture):
    folder, arrays = mixture
    rows = report("stats", folder, "*.1.self_attn.*[head=1]", "*.1.*o_proj*[head=1]")["tensors"]
    found = {row["path"].removeprefix(LAYER + "self_attn."): row["max"] for row in rows}
    names = ["q_proj.weight", "q_proj.bias", "k_proj.weight", "v_proj.weight"]
    expected = {f"{name}[head=1]": arrays[f"{LAYER}self_attn.{name}"][8:16].max() for name in names}
    expected["o_proj.weight[head=1]"] = arrays[LAYER + "self_attn.o_proj.weight"][:, 8:16].max()
    assert found == pytest.approx(expected) and len(rows) == len(expected)
    assert "it has no heads" in refusal("stats", folder, "*.mlp.*[head=1]")
    assert "its heads are 0 to 1" in refusal("stats", folder, "*_proj.weight[head=3]")


def test_a_glob_finds_an_expert_that_is_not_stacked(tmp_path):
    rng = np.random.default_rng(0)
    name = "model.layers.{}.mlp.experts.{}.down_proj.weight".format
    arrays = {name(i, j): rng.random((4, 3), np.float32) for i in range(2) for j in range(3)}
    source = write_arrays(tmp_path / "w.safetensors", arrays)
    run("export", source, "*.down_proj*[expert=2, 1]", "-o", tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), [arrays[name(i, 2)][1] for i in range(2)])
    assert "expert 0's alone" in refusal("stats", source, "*.down_proj*[expert=3]")


def test_a_remote_head_costs_only_its_rows(tmp_path):
    shapes = {
        f"model.layers.{i}.self_attn.{x}_proj.weight": (2048, 2048) for i in (0, 1) for x in "qkvo"
    }
    write_sparse(tmp_path / "served" / "model.safetensors", shapes)
    config = {"model_type": "llama", "hidden_size": 2048, "num_attention_heads": 16}
    (tmp_path / "served" / "config.json").write_text(json.dumps(config))
    with Server(tmp_path / "served") as server:
        source, env = server.url("model.safetensors"), clean_env(tmp_path)
        for command, *more in ["stats"], ["show", "--top", 1], ["export", "-o", tmp_path / "out"]:
            server.reset()
            run(command, source, "*.q_proj.weight[head=3]", *more, env=env)
            assert 2 * MIB <= server.bytes < 3 * MIB
            message = refusal(
                command, source, "*.q_proj.*", *more, "--max-download", "9MiB", env=env
            )
            assert "about 32.0 MiB" in message


def test_brackets_that_a_pattern_can_use_stay_its_own(mixture):
    rows = report("stats", mixture[0], "model.layers.*[02]")["tensors"]
    assert {row["path"].split(".")[2] for row in rows} == {"0", "2"}
    rows = report("stats", mixture[0], "*.gate.weight[2]")["tensors"]
    assert [row["path"] for row in rows] == [
        f"model.layers.{i}.mlp.gate.weight[2]" for i in range(LAYERS)
    ]


def test_show_and_export_take_a_glob(mixture, tmp_path):
    folder, arrays = mixture
    glob = "*.down_proj[expert=2, :3]"
    paths = [f"model.layers.{i}.mlp.experts.down_proj" for i in range(LAYERS)]
    expected = np.stack([arrays[path][2, :3] for path in paths])
    listed = report("show", folder, glob)["tensors"]
    assert [one["path"] for one in listed] == paths
    assert np.array_equal(np.float32([one["values"] for one in listed]), expected)
    singles = [f"{path}[expert=2, :3]" for path in paths]
    assert output("show", folder, glob) == "\n".join(
        f"{single}\n{output('show', folder, single)}" for single in singles
    )
    run("export", folder, glob, "-o", tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    assert "differ in shape" in refusal("export", folder, "*_proj.weight", "-o", tmp_path / "no")


def test_a_stack_of_several_types_loses_nothing(tmp_path):
    arrays = {"a": np.float16([1, 2]), "b": np.float32([1e-9, 1e9]), "c": np.int32([1, 2])}
    source = write_arrays(tmp_path / "w.safetensors", arrays)
    run("export", source, "[ab]*", "-o", tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), np.stack([arrays["a"], arrays["b"]]))
    assert "differ in dtype" in refusal("export", source, "*", "-o", tmp_path / "out.npy")


def test_diff_takes_a_glob_with_a_slice(tmp_path):
    arrays = write_gpt2(tmp_path / "before")
    name = "h.1.attn.c_attn.weight"
    old = arrays[name].copy()
    arrays[name][5, 2 * WIDTH + 3 * SIZE + 1] += 2
    write_arrays(tmp_path / "after.safetensors", arrays)
    sources = [tmp_path / "before", tmp_path / "after.safetensors"]
    for pair in sources, sources[::-1]:  # only one of them has a config
        same = report("diff", *pair, "*.attn.*[head=2]")
        assert len(same["tensors"]) == 2 * LAYERS and not same["differs"]
    rows = report("diff", *sources, "*c_attn*[head=3]", status=1)["tensors"]
    (row,) = [row for row in rows if row["status"] == "changed"]
    assert (row["path"], row["part"], row["max_at"]) == (name, "[head=3]", [5, 89])
    assert row["relative_l2"] == pytest.approx(2 / np.linalg.norm(fused_head(old, 3)), rel=1e-5)
    assert "[head=3]" in output("diff", *sources, "*c_attn*[head=3]", status=1)
    assert "it has no heads" in refusal("diff", *sources, "*.mlp.*[head=3]")


@pytest.mark.parametrize("count", [1, 7, 700_000])
def test_top_is_by_magnitude_with_the_first_of_equals_first(tmp_path, count):
    array = np.random.default_rng(0).standard_normal((600, 500)).astype(np.float16)
    source = write_arrays(tmp_path / "w.safetensors", {"w": array})
    if count > array.size:
        array, text = array[:3, :4], "w[:3, :4]"
    else:
        text = "w"
    order = np.argsort(-np.abs(array), None, kind="stable")[:count]
    result = report("show", source, text, "--top", count)
    assert result["ranked_by"] == "magnitude"
    assert [one["index"] for one in result["top"]] == [
        list(np.unravel_index(at, array.shape)) for at in order
    ]
    assert np.array_equal(np.float16([one["value"] for one in result["top"]]), array.flat[order])


def test_top_of_odd_values(tmp_path):
    arrays = {
        "broken": np.float32([1, -np.inf, 3, np.nan, 2]),
        "large": np.int64([5, -(2**62) - 1]),
        "empty": (0, 3),
    }
    source = write_arrays(tmp_path / "w.safetensors", arrays)
    found = report("show", source, "broken", "--top", 3)["top"]
    assert [one["index"] for one in found] == [[3], [1], [2]]
    assert str(-(2**62) - 1) in output("show", source, "large", "--top", 1)
    assert report("show", source, "empty", "--top", 1)["top"] == []
    assert "--top" in refusal("show", source, "large", "--top", 0)


def test_top_gives_labels_and_indices_in_the_whole_tensor(mixture):
    folder, arrays = mixture
    name = LAYER + "self_attn.o_proj.weight"
    (first,) = report("show", folder, f"{name}[head=2]", "--top", 1)["top"]
    row, column = np.unravel_index(np.abs(arrays[name][:, 16:24]).argmax(), (WIDTH, SIZE))
    assert (first["index"], first["label"]) == ([row, 16 + column], "head 2")
    lines = output("show", folder, "lm_head.weight[1]", "--top", 1).splitlines()
    assert lines[0].split() == ["Index", "Value", "Label"] and lines[1].endswith('  " Paris"')


def test_top_of_logits_is_the_likeliest_tokens_at_each_position(mixture):
    folder, arrays = mixture
    logits = np.random.default_rng(1).standard_normal((1, 2, len(WORDS)), np.float32) - 100
    logits[0, 0, 2], logits[0, 1, 1], logits[0, 1, 7] = -90, -95, -np.inf
    write_arrays(folder / "model.safetensors", {**arrays, "logits": logits})
    shares = np.exp(logits.astype(float))
    shares /= shares.sum(-1, keepdims=True)
    result = report("show", folder, "logits", "--top", 3)
    order = [(0, at, i) for at in range(2) for i in np.argsort(-logits[0, at])[:3]]
    assert result["ranked_by"] == "logit"
    assert [tuple(one["index"]) for one in result["top"]] == order
    assert [one["probability"] for one in result["top"]] == pytest.approx(
        [shares[i] for i in order]
    )
    assert [one["label"] for one in result["top"][::3]] == ['" Rome"', '" Paris"']
    assert f'{shares[0, 1, 1]:.2%}  " Paris"' in output("show", folder, "logits[0, -1]", "--top", 1)
    (part,) = report("show", folder, "logits[0, 0, 1:9]", "--top", 1)["top"]
    assert part["label"] == '" Rome"' and "probability" not in part
