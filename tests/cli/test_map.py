"""map: its cells against NumPy, and where they stand."""

import numpy as np
import pytest
from helpers import FIXTURES, ROOT, output, refusal, report, run, values, write_arrays
from large_files import MIB, write_sparse
from mapped import METRICS, PAIR_METRICS, decoder, values_of
from servers import Server, clean_env

SHAPES = {"dense": (0, True), "stacked": (5, True), "listed": (5, False)}


def saved(folder, arrays, name="a"):
    write_arrays(folder / f"{name}.safetensors", arrays)
    return folder / f"{name}.safetensors"


def cells(*arguments):
    return report("map", *arguments)["cells"]


def worst(text):
    return [line.split()[0] for line in text.partition("\n\n")[2].splitlines()[1:]]


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_cells_of_one_source(tmp_path, kind, metric):
    arrays = decoder(3, *SHAPES[kind], width=40)
    for array in arrays.values():
        array[np.abs(array) < 0.003] = 0
    result = report("map", saved(tmp_path, arrays), "--metric", metric)
    assert result["metric"] == metric
    assert {cell["path"] for cell in result["cells"]} == set(arrays)
    assert sum(values_of(arrays, cell).size for cell in result["cells"]) == sum(
        array.size for array in arrays.values()
    )
    for cell in result["cells"]:
        assert cell["value"] == pytest.approx(METRICS[metric](values_of(arrays, cell)), rel=1e-5)


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("metric", PAIR_METRICS)
def test_cells_of_two_sources(tmp_path, kind, metric):
    rng = np.random.default_rng(1)
    first = decoder(3, *SHAPES[kind], width=40)
    second = {k: (v + rng.normal(0, 0.01, v.shape)).astype(np.float16) for k, v in first.items()}
    found = cells(saved(tmp_path, first), saved(tmp_path, second, "b"), "--metric", metric)
    assert len(found) == len(cells(tmp_path / "a.safetensors"))
    for cell in found:
        expected = PAIR_METRICS[metric](values_of(first, cell), values_of(second, cell))
        assert cell["value"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("stacked", [True, False])
def test_places(tmp_path, stacked):
    found = cells(saved(tmp_path, decoder(2, 3, stacked)))
    places = [
        (cell["layer"], cell["role"], cell.get("column"), cell.get("expert")) for cell in found
    ]
    assert len(set(places)) == len(places)
    assert places[0] == (None, "embedding", None, None)
    assert places[-1] == (None, "head", None, None)
    assert (1, "query", "q", None) in places
    assert {place[3] for place in places if place[:3] == (1, "expert", "e_down")} == {0, 1, 2}


@pytest.mark.parametrize("family", ["mixtral", "deepseek_v3", "gpt_oss", "gemma3_text"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_folder_against_its_gguf_file(family, order):
    """Each cell has the sum of the diff's entries for it, and here those are all the same."""
    pair = [FIXTURES / "converted" / family, FIXTURES / "converted" / f"{family}.gguf"][::order]
    result = report("map", *pair)
    assert result["added"] == 0
    assert [cell["value"] for cell in result["cells"]] == [0] * len(cells(pair[0]))


def test_one_changed_expert_of_a_converted_file(tmp_path):
    folder, path = FIXTURES / "converted" / "mixtral", FIXTURES / "converted" / "mixtral.gguf"
    name = "blk.0.ffn_up_exps.weight"
    expert = values(path, name)[1]
    content = path.read_bytes()
    assert content.count(expert.tobytes()) == 1
    changed = tmp_path / "changed.gguf"
    changed.write_bytes(content.replace(expert.tobytes(), (expert * 2).tobytes()))
    for pair, error in ((folder, changed), 1), ((changed, folder), 0.5), ((path, changed), 1):
        [cell] = [cell for cell in cells(*pair) if cell["value"]]
        assert (cell["layer"], cell["expert"], cell["column"]) == (0, 1, "e_up")
        assert cell["value"] == pytest.approx(error)


def test_bits_and_types():
    sample = ROOT / "data" / "digits.gguf"
    bits = {"f32": 32, "f16": 16, "q8_0": 8.5, "q4_0": 4.5}
    found = cells(sample, "--metric", "bits")
    assert len({cell["dtype"] for cell in found}) > 1
    assert [cell["value"] for cell in found] == [bits[cell["dtype"]] for cell in found]
    assert "q8_0" in output("map", ROOT / "data" / "digits.pt", sample, "--metric", "bits")


def test_the_grid(tmp_path):
    arrays = {name: np.full_like(array, 0.5) for name, array in decoder(2).items()}
    arrays["model.layers.1.mlp.up_proj.weight"][:] = 0.0123
    arrays["model.layers.1.mystery.weight"] = np.full((2, 2), 20000, np.float32)
    assert output("map", saved(tmp_path, arrays)).partition("\n\n")[0].splitlines() == [
        "rms",
        "     .500 model.embed_tokens",
        "        q      k      v      o   gate     up   down mystery a_norm m_norm",
        " 0   .500   .500   .500   .500   .500   .500   .500           .500   .500",
        " 1   .500   .500   .500   .500   .500  .0123   .500   20.0k   .500   .500",
        "     .500 model.norm",
        "     .500 lm_head",
    ]


def test_the_worst_are_broken_then_dead_then_large(tmp_path):
    arrays = decoder(4, 8)
    arrays["model.layers.0.mlp.experts.up_proj"][5] *= 10
    arrays["model.layers.2.mlp.experts.down_proj"][7] = 0
    arrays["model.layers.3.input_layernorm.weight"][2] = np.nan
    path = saved(tmp_path, arrays)
    assert worst(output("map", path, "--experts"))[:3] == [
        "model.layers.3.input_layernorm.weight",
        "model.layers.2.mlp.experts.down_proj[7]",
        "model.layers.0.mlp.experts.up_proj[5]",
    ]
    [broken] = [cell for cell in cells(path) if cell.get("nonfinite")]
    assert broken["value"] == pytest.approx(np.sqrt(np.nanmean(arrays[broken["path"]] ** 2)))


def test_a_small_absmax_is_no_outlier(tmp_path):
    arrays = decoder(4)
    arrays["model.layers.1.mlp.up_proj.weight"] /= 1000
    arrays["model.layers.2.mlp.up_proj.weight"][3, 4] = 1
    path = saved(tmp_path, arrays)
    assert worst(output("map", path))[0] == "model.layers.1.mlp.up_proj.weight"
    assert (
        worst(output("map", path, "--metric", "absmax"))[0] == "model.layers.2.mlp.up_proj.weight"
    )


def test_what_an_adapter_changes(tmp_path):
    rng = np.random.default_rng(2)
    arrays = decoder(2)
    name = "model.layers.1.self_attn.v_proj"
    down, up = rng.normal(size=(2, 16)), rng.normal(size=(16, 2))
    factors = {"A": down.astype(np.float32), "B": up.astype(np.float32)}
    named = {f"base_model.model.{name}.lora_{side}.weight": one for side, one in factors.items()}
    lora = saved(tmp_path / "lora", named, "adapter_model").parent
    (lora / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 2, "lora_alpha": 4}')
    base, weight = saved(tmp_path, arrays), arrays[f"{name}.weight"]
    expected = PAIR_METRICS["error"](weight, weight + 2 * up @ down)
    changed = {cell["path"]: cell["value"] for cell in cells(base, lora) if cell["value"] != 0}
    assert changed == {f"{name}.weight": pytest.approx(expected, rel=1e-5)}


def test_the_factors_of_an_adapter_are_named_by_their_weight(tmp_path):
    arrays = {
        f"base_model.model.model.layers.{layer}.{name}_proj.lora_{factor}.weight": (4, 4)
        for layer in "01"
        for name in ("mlp.down", "self_attn.q")
        for factor in "AB"
    }
    header = output("map", saved(tmp_path, arrays)).splitlines()[1]
    assert header.split() == ["q.A", "q.B", "down.A", "down.B"]
    arrays = {f"blk.{layer}.attn_q.weight.lora_{x}": (4, 4) for layer in "01" for x in "ab"}
    assert output("map", saved(tmp_path, arrays, "b")).splitlines()[1].split() == ["q.A", "q.B"]


@pytest.mark.parametrize(("value", "figure"), [(0.09999, ".100"), (9.999, "10.0"), (99.99, "100")])
def test_a_figure_that_rounds_up_keeps_three_digits(tmp_path, value, figure):
    text = output("map", saved(tmp_path, {"w": np.full(4, value, np.float32)}))
    assert text.splitlines()[1].split() == [figure, "w"]


def test_stacks_stand_apart_and_blocks_stand_for_layers(tmp_path):
    names = [f"{side}.layers.{i}.self_attn.q_proj" for side in ("encoder", "decoder") for i in "01"]
    names += [f"stem.layer{stage}.{block}.conv1" for stage in "12" for block in "01"]
    text = output("map", saved(tmp_path, {f"{name}.weight": (4, 4) for name in names}))
    lines = [line.split()[0] for line in text.splitlines()]
    assert {"encoder.layers.*", "decoder.layers.*", "stem.layer*.*", "conv1", "2.1"} <= set(lines)


def test_what_cannot_be_compared_has_no_figure(tmp_path):
    first, second = decoder(2), decoder(2)
    del second["model.norm.weight"]
    second |= {"lm_head.weight": (41, 16), "extra": (3,)}
    pair = saved(tmp_path, first), saved(tmp_path, second, "b")
    assert {cell["path"]: cell["note"] for cell in cells(*pair) if cell["value"] is None} == {
        "model.norm.weight": "only in the first",
        "lm_head.weight": "its shape differs",
    }
    assert "2 cells without a figure · 1 tensor only in the second" in output("map", *pair)


def test_a_file_that_is_cut_short_shows_the_rest(tmp_path):
    path = saved(tmp_path, decoder(2))
    path.write_bytes(path.read_bytes()[:-100])
    found = report("map", path, status=2)["cells"]
    assert [cell["path"] for cell in found if cell["value"] is None] == ["lm_head.weight"]


def test_a_file_without_tensors_says_so(tmp_path):
    assert "has no tensors" in output("map", saved(tmp_path, {}))


def test_requests_that_make_no_sense(tmp_path):
    path = saved(tmp_path, decoder(1))
    assert "needs a second SOURCE" in refusal("map", path, "--metric", "error")
    assert "needs a live process" in refusal("map", path, "--metric", "gradient")
    assert "is of one SOURCE" in refusal("map", path, path, "--metric", "rms")
    assert "no layer has experts" in refusal("map", path, "--experts")
    assert "kurtosis" in refusal("map", path, "--metric", "mean")


def test_the_word_alone_opens_a_path_of_that_name(tmp_path):
    assert "SOURCE is missing" in refusal("map", cwd=tmp_path)
    saved(tmp_path / "map", decoder(1), "model")
    assert output("map", cwd=tmp_path) == output("tree", "map", cwd=tmp_path)
    assert report("map", "map", cwd=tmp_path)["metric"] == "rms"


def test_a_remote_source_is_read_once_and_only_if_allowed(tmp_path):
    arrays = decoder(2, 16, width=128)
    path = saved(tmp_path / "served", arrays)
    write_sparse(tmp_path / "served" / "huge.safetensors", {"weight": (32768, 32768)})
    with Server(tmp_path / "served") as server:
        env = clean_env(tmp_path)
        huge = server.url("huge.safetensors")
        assert "would download about 4.00 GiB" in run("map", huge, status=2, env=env).stderr
        assert report("map", huge, "--metric", "params", env=env)["cells"][0]["value"] == 1 << 30
        assert server.bytes < MIB
        assert report("map", server.url(path.name), env=env)["cells"] == cells(path)
        assert server.bytes < MIB + path.stat().st_size
