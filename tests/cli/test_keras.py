"""Files that Keras 3 and Keras 2 wrote, against what each said of its models."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from helpers import FIXTURES, capped, output, refusal, report, run, tensors, values
from keras_checks import (
    bound_graph,
    check_classes,
    check_outputs,
    check_totals,
    check_unnamed_weights,
    check_weights,
    facts_of,
    parameters,
    rewrite,
    weights_of,
)
from servers import Server


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    for version in "23":
        zipfile.ZipFile(FIXTURES / "keras" / f"keras{version}.zip").extractall(folder / version)
    return folder


def layer(config, name):
    return next(one for one in config["config"]["layers"] if one["config"]["name"] == name)


@pytest.mark.parametrize(
    "name",
    [
        "3/small.keras",
        "3/small.h5",
        "3/nested.keras",
        "3/nested.h5",
        "2/small.keras",
        "2/small.h5",
        "2/nested.h5",
        "2/nested.keras",
        "2/scoped.h5",
        "2/renamed.h5",
        "2/images.h5",
    ],
)
def test_a_whole_model_is_what_keras_says(saved, name):
    path = saved / name
    facts = facts_of(path)
    check_weights(path, weights_of(path))
    check_totals(path, facts)
    check_classes(path, facts)
    check_outputs(path, facts)


def test_the_result_of_a_time_distributed_has_its_name(saved):
    shapes = {one["name"]: one["shape"] for one in bound_graph(saved / "2/nested.h5")["values"]}
    assert shapes["over"] == [2, 7, 4]


@pytest.mark.parametrize(
    "name", ["3/small.weights.h5", "3/unzipped", "3/sharded", "3/sharded/small.weights.json"]
)
def test_other_ways_to_save_have_the_same_names(saved, name):
    check_weights(saved / name, weights_of(saved / "3/small"))
    assert not report("info", saved / name).get("doubts")


@pytest.mark.parametrize("name", ["2/small_weights_only.h5", "3/small.weights.h5"])
def test_weights_alone_do_not_say_what_is_frozen(saved, name):
    check_weights(saved / name, weights_of((saved / name).with_name("small")))
    assert report("info", saved / name)["totals"]["trainable"] is None


@pytest.mark.parametrize("name", ["2/nested.weights.h5", "3/nested.weights.h5"])
def test_weights_without_their_config_are_all_there(saved, name):
    check_unnamed_weights(saved / name, weights_of(saved / name))


def test_weights_alone_are_in_the_order_of_the_model(saved):
    assert list(tensors(saved / "3/nested.weights.h5"))[:2] == ["twice.kernel", "twice.bias"]
    assert list(parameters(saved / "3/small.weights.h5")) == list(weights_of(saved / "3/small"))


@pytest.mark.parametrize("name", ["3/small.keras", "3/small.h5", "2/small.keras", "2/small.h5"])
def test_the_optimizer_is_no_parameter(saved, name):
    state = [row for path, row in tensors(saved / name).items() if path.startswith("optimizer.")]
    assert {row["kind"] for row in state} == {"array"}
    moments = sum(np.prod(row["shape"]) for row in state if row["shape"])
    assert moments == 2 * facts_of(saved / name)["trainable"]
    [device] = report("plan", saved / name, "--train", "adamw")["devices"]
    rest = [row for path, row in tensors(saved / name).items() if not path.startswith("optimizer.")]
    assert device["weights"] == sum(row["bytes"] for row in rest)


def test_the_way_to_a_graph_is_that_of_keras(saved):
    assert "torch" not in refusal("graph", saved / "3/nested.weights.h5")


def test_a_backbone_of_keras_hub_is_described_by_its_config(saved, tmp_path):
    def make_gemma(config):
        sizes = {"num_layers": 3, "hidden_dim": 24, "intermediate_dim": 48, "head_dim": 8}
        sizes |= {"num_query_heads": 4, "num_key_value_heads": 2, "vocabulary_size": 50}
        sizes |= {"use_sliding_window_attention": True, "sliding_window_size": 4}
        config.update(module="keras_hub", class_name="GemmaBackbone", config=sizes)

    source = rewrite(saved / "3/small.keras", tmp_path / "gemma.keras", make_gemma)
    headline = output("info", source).splitlines()[0]
    assert headline == "decoder · 3 layers · width 24 · 4 heads, 2 KV · vocabulary 50"
    [device] = report("plan", source, "--context", 10)["devices"]
    assert device["cache"] == np.zeros((3, 2, 10, 2, 8), "f4").nbytes, "as its _build_cache has it"


def test_formats_of_one_model_are_the_same_in_a_diff(saved):
    run("diff", saved / "3/nested.keras", saved / "3/nested.h5")
    run("diff", saved / "3/nested.keras", saved / "3/nested.h5", "--graph")


@pytest.mark.parametrize("name", ["3/tied.keras", "2/tied.keras"])
def test_a_layer_that_two_models_share_counts_once(saved, name):
    info = report("info", saved / name)
    assert info["totals"]["parameters"] == facts_of(saved / name)["parameters"]
    assert info["mismatches"] == []
    graph = check_outputs(saved / name, facts_of(saved / name))
    assert [op["inputs"][1] for op in graph["ops"][:2]] == ["shared.kernel"] * 2


@pytest.mark.parametrize("name", ["3/nested.keras", "3/nested.h5", "2/nested.keras", "2/nested.h5"])
def test_each_call_takes_the_right_result(saved, name):
    ops = {op["name"]: op["inputs"] for op in report("graph", saved / name)["ops"]}
    calls = [op for op in ops if op.startswith("inner.a")]
    assert sorted(ops[call][0] for call in calls) == ["repeat", "row.b", "twice#2"]
    by_input = {ops[call][0]: call for call in calls}
    assert ops["act"] == [by_input["row.b"]]
    assert ops["twice#2"][0] == "act"
    assert ops["attend"][:2] == [by_input["twice#2"], "x"]
    assert ops["repeat"] == ["gru:1"]


def test_flops(saved):
    ops = {op["name"]: op["flops"] for op in bound_graph(saved / "3/small.keras")["ops"]}
    outputs = 2 * 4 * 4 * 3
    assert ops["conv"] == 2 * outputs * 3 * 3 * 2 + outputs
    assert (ops["norm"], ops["flat"], ops["fixed"]) == (2 * outputs, 0, 2 * outputs * 4)


def test_a_custom_layer_keeps_its_numbers_and_has_no_cost(saved):
    path = saved / "3/custom.keras"
    np.testing.assert_array_equal(values(path, "scaled.0"), weights_of(path)["scaled.gain"])
    check_unnamed_weights(path, weights_of(path))
    assert "3 variables of custom layers" in report("info", path)["notes"][0]
    graph = bound_graph(path)
    assert graph["ops"][0]["flops_lower_bound"]
    assert next(v["shape"][1] for v in graph["values"] if v["name"] == "scaled") == 5
    check_weights(saved / "3/custom.h5", weights_of(path))


def test_renamed_layers_that_cannot_be_matched_are_in_doubt(saved, tmp_path):
    path = tmp_path / "m.h5"
    content = (saved / "2/renamed.h5").read_bytes()
    path.write_bytes(content.replace(b'"class_name": "LSTM"', b'"class_name": "Mine"'))
    info = report("info", path)
    assert info["mismatches"] == []
    assert info["totals"]["parameters"] == facts_of(saved / "2/renamed")["parameters"]
    assert "whether those are frozen is a guess" in info["doubts"][0]["message"]


def test_a_layer_that_is_stored_twice_without_a_mark_is_in_doubt(saved):
    (doubt,) = report("info", saved / "3/tied.h5")["doubts"]
    assert doubt["count"] == 2
    assert "'shared' and 'tower.shared' both count" in doubt["message"]
    assert not report("info", saved / "3/nested.h5").get("doubts")
    totals = report("info", saved / "2/tied.h5", status=None)["totals"]  # Keras 2 spoils its graph
    assert totals["parameters"] == facts_of(saved / "2/tied")["parameters"]


def test_attention_that_is_frozen_alone_is_in_doubt(saved, tmp_path):
    def freeze(config):
        layer(config, "attend")["config"]["trainable"] = False

    def freeze_all(config):
        config["config"]["trainable"] = False

    path = rewrite(saved / "3/nested.keras", tmp_path / "m.keras", freeze)
    assert not tensors(path)["attend.query.kernel"]["trainable"]
    assert [doubt["count"] for doubt in report("info", path)["doubts"]] == [8]
    assert not report("info", rewrite(path, tmp_path / "all.keras", freeze_all)).get("doubts")


def test_a_custom_class_with_a_known_name_is_not_taken_for_it(saved, tmp_path):
    def change(config):
        layer(config, "fixed")["module"] = "my_layers"

    path = rewrite(saved / "3/small.keras", tmp_path / "m.keras", change)
    assert {"fixed.0", "fixed.1", "head.kernel"} <= set(tensors(path))


@pytest.mark.parametrize("name", ["3/custom.keras", "3/custom.h5"])
def test_check_warns_of_a_lambda(saved, name):
    assert "may run, the code of the Lambda 'double'" in output("check", saved / name, status=None)


def test_a_subclassed_model_has_its_metric_apart(saved):
    path = saved / "2/subclassed.keras"
    weights = weights_of(path)
    del weights["total"], weights["count"]
    check_unnamed_weights(path, weights)
    assert tensors(path)["metrics.mean.0"]["kind"] == "array"


def test_a_subclassed_model_has_the_names_of_its_layers(saved):
    path = saved / "3/subclassed.keras"
    check_unnamed_weights(path, weights_of(path))
    assert {"block_0.kernel", "steady.moving_mean"} <= set(parameters(path))
    assert report("info", path)["totals"]["trainable"] is None


def test_int8_is_decoded(saved):
    for path, weight in weights_of(saved / "3/quantizable").items():
        step = 0 if path.endswith("bias") else np.abs(weight).max() / 127
        assert np.abs(values(saved / "3/int8.keras", path) - weight).max() <= 0.51 * step, path
    assert tensors(saved / "3/int8.keras", "--stored")["dense.kernel"]["dtype"] == "i8"


@pytest.mark.parametrize("name", ["int4.keras", "int8.weights.h5"])
def test_codes_that_are_not_decoded_are_in_doubt(saved, name):
    doubts = report("info", saved / "3" / name)["doubts"]
    assert sum(doubt["count"] for doubt in doubts) == 5
    assert "head.bias" not in tensors(saved / "3" / name)


def test_compressed_in_an_archive_and_remote(saved, tmp_path):
    expected = weights_of(saved / "3/small")
    path = rewrite(saved / "3/small.keras", tmp_path / "m.keras", compression=zipfile.ZIP_DEFLATED)
    check_weights(path, expected)
    check_weights(FIXTURES / "keras" / "keras3.zip" / "small.keras", expected)
    check_weights(FIXTURES / "keras" / "keras3.zip" / "sharded", expected)
    variables = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with Server(saved / "3") as server:
        for name in ("small.keras", "small.h5", "sharded/small.weights.json"):
            assert set(parameters(server.url(name), env=variables)) == set(expected)


def test_a_folder_prefers_other_formats(saved, tmp_path):
    shutil.copy(saved / "3/small.keras", tmp_path / "model.keras")
    assert report("info", tmp_path)["format"] == "Keras"
    np.savez(tmp_path / "model.npz", weight=np.zeros(3))
    assert list(tensors(tmp_path)) == ["weight"]


def test_models_side_by_side_have_their_prefixes(saved, tmp_path):
    for name in ("small", "tied"):
        shutil.copy(saved / f"3/{name}.keras", tmp_path)
    assert {"small.conv.kernel", "tied.tower.own.bias"} <= set(tensors(tmp_path))


@pytest.mark.parametrize("name", ["whole", "sharded"])
def test_a_checkpoint_of_transformers(tmp_path, name):
    zipfile.ZipFile(FIXTURES / "keras" / "transformers.zip").extractall(tmp_path)
    info = report("info", tmp_path / name)
    assert info["totals"]["parameters"] == int((tmp_path / "parameters").read_text())
    assert (info["problems"], info["mismatches"]) == ([], [])
    paths = {"bert.encoder.layer.0.attention.self.query.kernel", "cls.predictions.bias"}
    assert paths <= set(tensors(tmp_path / name))


def test_one_shard_says_that_it_is_one(saved):
    doubts = report("info", saved / "3/sharded/small_00001.weights.h5")["doubts"]
    assert "small.weights.json" in doubts[0]["message"]


def test_a_missing_shard_is_a_problem(saved, tmp_path):
    shutil.copytree(saved / "3/sharded", tmp_path / "m")
    (tmp_path / "m/small_00001.weights.h5").unlink()
    info = report("info", tmp_path / "m", status=None)
    assert "small_00001.weights.h5" in info["problems"][0]
    assert "conv.kernel" in tensors(tmp_path / "m", status=None)


def test_a_shard_must_be_beside_its_index(tmp_path):
    path = tmp_path / "m.weights.json"
    path.write_text(json.dumps({"weight_map": {"/vars": ["../other.weights.h5"]}}))
    assert "no file beside it" in refusal("info", path)


def test_damage_to_one_member_leaves_the_other(saved, tmp_path):
    path = rewrite(saved / "3/small.keras", tmp_path / "a.keras", config=b"{")
    assert "its config is ignored" in report("info", path, status=None)["problems"][0]
    assert "conv.kernel" in tensors(path, status=None)
    path = rewrite(saved / "3/small.keras", tmp_path / "b.keras", model=b"nothing")
    assert len(report("info", path, status=None)["problems"]) == 1
    assert len(report("graph", path, status=None)["ops"]) == 5


def test_a_config_that_does_not_fit_its_weights_is_reported(saved, tmp_path):
    def change(config):
        layer(config, "fixed")["config"]["units"] = 9
        config["config"]["layers"].append(layer(config, "conv") | {"name": "more"})

    path = rewrite(saved / "3/small.keras", tmp_path / "m.keras", change)
    first, second = report("info", path, status=None)["mismatches"]
    assert "'fixed' units=9, but its weights have 4" in first
    assert "has the Conv2D 'more', but the weights do not" in second


@pytest.mark.parametrize(
    ("history", "words"),
    [
        (["nowhere", 0, 0], "no layer is named 'nowhere'"),
        (["x", 5, 0], "has no call"),
        (["act", 0, 0], "takes its own result"),
        (["x", 0, 10**9], "is not [layer, call, result]"),
    ],
)
def test_a_broken_graph_leaves_the_weights(saved, tmp_path, history, words):
    def change(config):
        layer(config, "act")["inbound_nodes"][0]["args"][0]["config"]["keras_history"] = history

    path = rewrite(saved / "3/nested.keras", tmp_path / "m.keras", change)
    (problem,) = report("info", path, status=None)["problems"]
    assert words in problem
    assert "gru.gru_cell.kernel" in tensors(path, status=None)


def test_models_that_call_each_other_twice_over_stop_at_the_limit(saved, tmp_path):
    inner = {"class_name": "ReLU", "config": {"name": "m"}}
    for _ in range(40):
        inner["inbound_nodes"] = [[["x", 0, 0, {}]], [["m", 0, 0, {}]]]
        layers = [{"class_name": "InputLayer", "config": {"name": "x"}}, inner]
        ends = {"input_layers": [["x", 0, 0]], "output_layers": [["m", 1, 0]]}
        inner = {"class_name": "Functional", "config": {"name": "m", "layers": layers, **ends}}
    path = rewrite(saved / "3/small.keras", tmp_path / "m.keras", config=json.dumps(inner))
    (problem,) = report("info", path, status=None, preexec_fn=capped)["problems"]
    assert "its graph is left out: over the limit" in problem
