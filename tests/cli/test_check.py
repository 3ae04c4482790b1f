import argparse
import itertools
import json
import pickle
import resource
import shutil
import zipfile

import numpy as np
import pytest
from helpers import (
    FIXTURES,
    output,
    refusal,
    report,
    run,
    tensors,
    values,
    write_arrays,
    write_document,
)

RNG = np.random.default_rng(0)
NAN, INF = float("nan"), float("inf")


def weights(*shape):
    return RNG.normal(0, 0.02, shape).astype("f4")


def healthy(layers=range(5)):
    """With everything that looks odd and is not."""
    arrays = {
        "embed.weight": weights(50, 16),
        "head.0.weight": weights(16, 16),
        "head.2.weight": weights(16, 16),
        "head.4.weight": weights(16, 16),
        "attention_mask": np.triu(np.full((16, 16), -np.inf, "f4"), 1),
        "onnx::Add_7": np.triu(np.full((16, 16), -3.4e38, "f4"), 1),
        "position_ids": np.arange(100_000, 100_016)[None],
        "best_loss": np.float32(np.inf),
        "optimizer.state.0.exp_avg": (16, 16),
        "optimizer.state.1.exp_avg": (16, 16),
        "optimizer.state.3.exp_avg": (16, 16),
    }
    arrays["embed.weight"][0] = 0
    for i in layers:
        arrays[f"layers.{i}.fc.weight"] = weights(32, 16) * (1 + i / 2)
        arrays[f"layers.{i}.fc.bias"] = (32,)
        arrays[f"layers.{i}.norm.weight"] = np.ones(16, "f4")
        arrays[f"layers.{i}.attn.bias"] = np.tril(np.ones((1, 1, 16, 16), "f4"), -1)
    return arrays


def findings(folder, arrays, status=0):
    path = write_arrays(folder / "m.safetensors", arrays)
    found = report("check", path, status=status)["findings"]
    run("check", path, "--strict", status=int(bool(found)))
    return [(row["severity"], row["rule"], row["path"], row["index"]) for row in found]


def test_a_healthy_model_passes_without_noise(tmp_path):
    assert findings(tmp_path, healthy()) == []


@pytest.mark.parametrize(
    ("where", "value", "severity", "rule", "index"),
    [
        ((3, 7), np.nan, "error", "nan", [3, 7]),
        ((31, 15), -np.inf, "error", "inf", [31, 15]),
        (..., 0, "warning", "all_zero", None),
        (..., 0.02, "warning", "constant", None),
        (slice(4, 6), 0, "warning", "dead_rows", [4, 0]),
        (..., weights(32, 16) * 100, "warning", "scale", None),
        (..., weights(32, 16) / 100, "warning", "scale", None),
    ],
)
def test_one_fault_gives_one_finding(tmp_path, where, value, severity, rule, index):
    arrays = healthy()
    arrays["layers.2.fc.weight"][where] = value
    found = findings(tmp_path, arrays, status=int(severity == "error"))
    assert found == [(severity, rule, "layers.2.fc.weight", index)]


def test_a_lone_infinity_counts_if_it_is_learned(tmp_path):
    arrays = {"logit_scale": np.float32(np.inf), "best": np.float32(np.inf)}
    assert findings(tmp_path, arrays, status=1) == [("error", "inf", "logit_scale", [])]


def test_overflow_starts_where_f16_rounds_to_infinity(tmp_path):
    arrays = {"a.weight": np.float32([1, 65519]), "b.weight": np.float32([1, -65520, 2])}
    assert findings(tmp_path, arrays) == [("warning", "f16_overflow", "b.weight", [1])]


@pytest.mark.parametrize(
    ("layers", "text"),
    [([0, 1, 3, 4], "2 is missing"), ([0, 4, 5], "1 to 3 are missing"), ([1, 2], "0 is missing")],
)
def test_gaps_in_layer_numbers(tmp_path, layers, text):
    assert findings(tmp_path, healthy(layers)) == [("warning", "gap", "layers", None)]
    assert text in output("check", tmp_path / "m.safetensors")


@pytest.mark.parametrize("columns", [8, 1000, 65_536, 70_001, 2_200_000])
def test_dead_rows_across_the_ends_of_reads(tmp_path, columns):
    rows = max(5_000_000 // columns, 4)
    matrix = np.zeros((rows, columns), "f4")
    alive = np.flatnonzero(RNG.random(rows) < 0.5) if rows > 4 else np.array([0, 2])
    matrix[alive, RNG.integers(0, columns, len(alive))] = 1
    dead = np.flatnonzero(~matrix.any(axis=1))
    path = write_arrays(tmp_path / "m.safetensors", {"fc.weight": matrix})
    (found,) = report("check", path)["findings"]
    assert found["message"].startswith(f"{len(dead):,} dead rows")
    assert found["index"] == [dead[0], 0]


def test_errors_come_first_and_name_the_element(tmp_path):
    arrays = {"a.weight": (4, 8), "b.weight": np.float32([[1, 2], [np.nan, 3]])}
    assert output("check", write_arrays(tmp_path / "m.safetensors", arrays), status=1) == (
        "error    b.weight[1, 0]  1 NaN in 4 values\n"
        "warning  a.weight  all 32 values are zero\n"
        "1 error, 1 warning; 2 tensors checked\n"
    )


@pytest.mark.parametrize("fault", ["missing", "cut", "index"])
def test_damage_is_an_error_with_status_1(tmp_path, fault):
    shards = {name: f"model-0000{i}-of-00002.safetensors" for i, name in enumerate("ab", 1)}
    for name, shard in shards.items():
        last = write_arrays(tmp_path / shard, {name: weights(8, 8)})
    if fault == "missing":
        last.unlink()
    elif fault == "cut":
        last.write_bytes(last.read_bytes()[:-4])
    else:
        shards = {"a": shards["b"], "b": shards["a"]}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    result = report("check", tmp_path, status=1)
    assert {row["rule"] for row in result["findings"]} == {
        "mismatch" if fault == "index" else "damage"
    }
    assert result["checked"] == 1 + (fault == "index")


def spoiled(arrays, *prefixes):
    for name, array in arrays.items():
        if name.startswith(prefixes) and not name.endswith("attn.bias"):
            arrays[name] = np.full(array if isinstance(array, tuple) else array.shape, np.nan, "f4")
    return arrays


@pytest.mark.parametrize(
    ("prefix", "line", "count"),
    [
        ("layers.2.", "layers.2  all values are NaN, in 3 of 4 tensors", 3),
        ("layers.", "layers  all values are NaN, in 15 of 20 tensors", 15),
        ("layers.2.fc.", "layers.2.fc  all values are NaN, in all 2 tensors", 2),
    ],
)
def test_a_module_that_is_all_nan_is_one_finding(tmp_path, prefix, line, count):
    path = write_arrays(tmp_path / "m.safetensors", spoiled(healthy(), prefix))
    found, verdict = output("check", path, status=1).splitlines()
    assert found == f"error    {line}"
    assert verdict.startswith("1 error, 0 warnings")
    result = report("check", path, status=1)
    assert [row["group"] for row in result["findings"]] == [0] * count
    assert all(row["path"].startswith(prefix) for row in result["findings"])
    assert [row["path"] for row in result["groups"]] == [prefix[:-1]]


def test_a_module_with_sound_values_is_not_called_all_nan(tmp_path):
    arrays = spoiled(healthy(), "layers.1.", "layers.2.")
    arrays["layers.2.fc.weight"][0, 0] = 0.04
    lines = output("check", write_arrays(tmp_path / "m.safetensors", arrays), status=1).splitlines()
    assert [line.split()[1] for line in lines[:-1]] == [
        "layers.1",
        "layers.2.norm.weight[0]",
        "layers.2.fc.weight[0,",
        "layers.2.fc.bias[0]",
    ]


def test_weights_that_were_not_gathered(tmp_path):
    arrays = {"cls_token": (0,), "dummy_param": (0,), "observer.min_val": (0,)}
    for i in range(3):
        arrays |= {f"blocks.{i}.fc.weight": (0,), f"blocks.{i}.fc.bias": weights(8)}
    paths = ["cls_token", *(f"blocks.{i}.fc.weight" for i in range(3))]
    assert findings(tmp_path, arrays, status=1) == [("error", "empty", p, None) for p in paths]
    many = {f"blocks.{i}.fc.weight": (0,) for i in range(30)}
    lines = output("check", write_arrays(tmp_path / "m.safetensors", many), status=1).splitlines()
    assert len(lines) == 2
    assert "blocks.0.fc.weight  like 29 other tensors: empty" in lines[0]


def test_other_empty_tensors(tmp_path):
    arrays = {"roi": (0,), "pruned.weight": (0, 8), "fc.weight": weights(8, 8)}
    assert findings(tmp_path, arrays) == [("warning", "empty", "pruned.weight", None)]


@pytest.mark.parametrize(
    "name", ["layers.{}.mlp.experts.down_proj", "blk.{}.ffn_up_exps.weight", "h.{}.moe.w1.weight"]
)
@pytest.mark.parametrize(
    ("where", "factor", "rule", "index", "text"),
    [
        (3, 20, "scale", [3, 0, 0], "expert 3 of 16: scale is 20 times larger"),
        (3, 1e4, "scale", [3, 0, 0], "expert 3 of 16"),
        (15, 0.01, "scale", [15, 0, 0], "times smaller"),
        ([2, 5, 9], 0, "all_zero", [2, 0, 0], "experts 2, 5 and 9 of 16: all values are zero"),
        ((7, 4), 0, "dead_rows", [7, 4, 0], "expert 7 of 16: 1 dead row"),
        (6, np.nan, "nan", [6, 0, 0], "8,100 NaN in 129,600 values, in expert 6 of 16"),
        ((9, 2, 1), np.inf, "inf", [9, 2, 1], "in expert 9 of 16"),
    ],
)
def test_a_bad_expert_among_stacked_ones(tmp_path, name, where, factor, rule, index, text):
    arrays = {name.format(i): np.sign(weights(16, 90, 90)) / 64 for i in range(3)}
    arrays[name.format(1)][where] *= factor
    path = write_arrays(tmp_path / "m.safetensors", arrays)
    (found,) = report("check", path, "--strict", status=1)["findings"]
    assert (found["rule"], found["path"], found["index"]) == (rule, name.format(1), index)
    assert text in found["message"]


def test_the_filters_of_a_convolution_are_no_experts(tmp_path):
    arrays = {"conv.weight": weights(16, 8, 3), "experts.0.mix.weight": weights(16, 8, 3)}
    for array in arrays.values():
        array[3] *= 100
    assert findings(tmp_path, arrays) == []


def test_moments_have_rules_of_their_own(tmp_path):
    squares = np.zeros((4, 8), "f4")
    squares[1] = np.inf  # as a mask might look
    arrays = {
        "optimizer.state.0.exp_avg": np.full((4, 8), 1e20, "f4"),
        "optimizer.state.0.exp_avg_sq": squares,
        "optimizer.state.1.exp_avg": np.float32(np.inf),
        "optimizer.state.2.exp_avg_sq": np.float32([1, -2]),
    }
    assert findings(tmp_path, arrays, status=1) == [
        ("error", "inf", "optimizer.state.0.exp_avg_sq", [1, 0]),
        ("error", "inf", "optimizer.state.1.exp_avg", []),
        ("error", "negative", "optimizer.state.2.exp_avg_sq", [1]),
    ]


def pickled(folder, value, name="m.pkl"):
    (folder / name).write_bytes(pickle.dumps(value))
    return folder / name


@pytest.mark.parametrize(
    ("saved", "path"),
    [
        ({"loss": NAN}, "loss"),
        ({"metrics": {"valLoss": INF}}, "metrics.valLoss"),
        ({"loss": np.float32(NAN)}, "loss"),
        ({"loss": np.array(INF)}, "loss"),
        ({"losses": {"train": [2.0, 1.0, NAN, NAN]}}, "losses.train.2"),
        ({"losses": [1.0] * 100_100 + [NAN]}, "losses.100100"),
        ({"best_loss": NAN}, "best_loss"),
        ({"best_loss": INF, "best": {"loss": INF}, "accuracy": NAN, "glossary": NAN}, None),
        ({"args": {"max_loss": NAN}, "loss_type": "inf", "loss": 0.5}, None),
    ],
)
def test_a_saved_loss(tmp_path, saved, path):
    found = report("check", pickled(tmp_path, {"fc.weight": weights(8, 8), **saved}))["findings"]
    assert [(row["rule"], row["path"]) for row in found] == ([("loss", path)] if path else [])


def test_a_loss_in_the_metadata_of_safetensors(tmp_path):
    path = write_arrays(tmp_path / "m.safetensors", {"a": weights(4)}, {"train_loss": "nan"})
    assert "train_loss  the saved loss is NaN" in output("check", path, "--strict", status=1)


def test_the_log_of_a_trainer(tmp_path):
    path = write_arrays(tmp_path / "model.safetensors", {"fc.weight": weights(8, 8)})
    log = [{"loss": loss, "grad_norm": INF, "step": 10 * i} for i, loss in enumerate([2, NAN, INF])]
    text = json.dumps({"best_metric": None, "log_history": log})
    (tmp_path / "trainer_state.json").write_text(text)
    assert output("check", tmp_path) == (
        "warning  trainer_state.json: log_history.1.loss  "
        "the saved loss is NaN at step 10, the first of 2 that are not finite\n"
        "0 errors, 1 warning; 1 tensor checked, with trainer_state.json\n"
    )
    assert report("check", path)["findings"] == []
    (tmp_path / "trainer_state.json").write_text(text[:-9])
    (found,) = report("check", tmp_path, status=1)["findings"]
    assert (found["rule"], found["file"]) == ("damage", "trainer_state.json")


@pytest.mark.parametrize(
    "name", ["training_args.bin", "random_states_0.pkl", "custom_checkpoint_1.pkl", "scheduler.bin"]
)
def test_the_other_files_of_a_trainer(tmp_path, name):
    write_arrays(tmp_path / "model.safetensors", {"fc.weight": weights(8, 8)})
    pickled(tmp_path, {"hook": len}, name)
    (found,) = report("check", tmp_path)["findings"]
    assert (found["rule"], found["file"]) == ("import", name)


@pytest.mark.parametrize(("value", "errors"), [(1, 0), (INF, 150)])
def test_more_ranks_than_descriptors(tmp_path, value, errors):
    def allow_few():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    write_arrays(tmp_path / "model.safetensors", {"fc.weight": weights(8, 8)})
    for rank in range(150):
        write_arrays(tmp_path / f"optimizer_{rank}.pt", {"exp_avg": np.float32([0, value])})
    found = report("check", tmp_path, status=None, preexec_fn=allow_few)
    assert [finding["rule"] for finding in found["findings"]] == ["inf"] * errors
    assert found["checked"] == 151


@pytest.mark.parametrize("name", ["stage1_fp32_1", "stage2_fp16_2", "stage3_bf16_3"])
def test_the_optimizer_of_deepspeed(tmp_path, name):
    folder = shutil.copytree(FIXTURES / "deepspeed" / name, tmp_path / name)
    run("check", folder, "--strict")
    path = max(folder.glob("*/*_optim_states.pt"))
    moment = next(key for key in tensors(path) if key.endswith("exp_avg_sq"))
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    stored = values(path, moment).tobytes()
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(
                member, content.replace(stored, np.float32(INF).tobytes() + stored[4:])
            )
    (found,) = report("check", folder, status=1)["findings"]
    assert (found["rule"], found["path"]) == ("inf", moment)
    assert folder / found["file"] == path


@pytest.mark.parametrize("name", ["deepspeed/stage3_bf16_3", "megatron/core_0_14"])
def test_each_pickle_of_a_sharded_checkpoint(tmp_path, name):
    folder = shutil.copytree(FIXTURES / name, tmp_path / "copy")
    paths = sorted(folder.glob("*/*.pt"))
    assert paths
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in members.items():
                is_pickle = member.endswith("data.pkl")
                archive.writestr(member, after_proto(CALL, content) if is_pickle else content)
    found = report("check", folder)["findings"]
    assert sorted(folder / row["file"] for row in found) == paths


def test_what_was_not_checked_stands_beside_the_verdict(tmp_path):
    rows = [{"path": name, "dtype": "f32", "shape": [2]} for name in "abc"]
    rows[0]["values"] = [1, 2]
    path = write_document(tmp_path / "m.json", tensors=rows)
    assert "1 tensor checked; 2 tensors not checked" in output("check", path)
    (doubt,) = report("check", path)["doubts"]
    assert (doubt["kind"], doubt["count"]) == ("not_checked", 2)


# These are only ever read by tenscope. Python would call len("").
ARRAY = pickle.dumps({"fc.bias": np.ones(4, "f4")}, 2)
LEGACY = [pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}, {"a": 1}, [])]


def after_proto(opcodes, rest=ARRAY):
    return rest[:2] + opcodes + b"0" + rest[2:]


CALL = b"cbuiltins\nlen\nU\x00\x85R"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (after_proto(CALL), "builtins.len"),
        (after_proto(b"\x8c\x08builtins\x8c\x03len\x93"), "builtins.len"),
        (after_proto(b"(U\x00ibuiltins\nlen\n"), "builtins.len"),
        (after_proto(b"\x82\x07"), "copyreg.extension_7"),
        (after_proto(b"ctorch\nSize.mro\n"), "torch.Size.mro"),
        (after_proto(b"ctorch\nload\n"), "torch.load"),
        (after_proto(b"cnumpy\nload\n"), "numpy.load"),
        (after_proto(b"ccollections\nOrderedDict Counter\n"), "collections.OrderedDict Counter"),
        (after_proto(b"c__torch__.net\nNet\n"), "__torch__.net.Net"),
        (ARRAY + ARRAY + after_proto(CALL), "builtins.len"),
        *(
            (
                b"".join([*LEGACY[:i], after_proto(CALL, LEGACY[i]), *LEGACY[i + 1 :]]),
                "builtins.len",
            )
            for i in range(5)
        ),
    ],
    ids=itertools.count(),
)
def test_imports_outside_the_list(tmp_path, content, name):
    (tmp_path / "m.pt").write_bytes(content)
    (found,) = report("check", tmp_path / "m.pt")["findings"]
    assert (found["severity"], found["rule"], found["file"]) == ("warning", "import", "m.pt")
    assert found["message"].endswith(f" {name}")


def test_many_imports_do_not_hide_an_alarming_one(tmp_path):
    names = b"".join(b"cmine\nClass%d\n0" % i for i in range(50))
    (tmp_path / "m.pt").write_bytes(after_proto(names + CALL))
    assert "builtins.len, mine.Class0" in output("check", tmp_path / "m.pt")


def test_a_damaged_pickle_still_tells_what_it_imports(tmp_path):
    (tmp_path / "m.pt").write_bytes(after_proto(CALL + b"\xff"))
    assert refusal("check", tmp_path / "m.pt").endswith("would still import builtins.len")


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_imports_nothing_of_note(tmp_path, protocol):
    value = {"w": weights(4), "n": np.int64(1), "args": argparse.Namespace(a={1}, b=b"x", c=1j)}
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(value, protocol))
    text = output("check", tmp_path / "m.pkl", "--strict")
    assert text.startswith("nothing wrong found")
    assert "safe" not in text
