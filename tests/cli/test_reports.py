"""tree, summary, info, dump, and the command line itself."""

import json
import re

import numpy as np
import pytest
from helpers import ROOT, output, refusal, report, run, tensors, write_arrays, write_document

SAMPLE = ROOT / "data" / "digits.onnx"
HOSTILE = "a\x1b]0;owned\x07\n\x9b31m\u202eb"


def linear(path, inputs, outputs, **more):
    common = {"dtype": "f32", "kind": "parameter", **more}
    return [
        {"path": f"{path}.weight", "shape": [outputs, inputs], **common},
        {"path": f"{path}.bias", "shape": [outputs], **common},
    ]


@pytest.fixture
def mlp(tmp_path):
    types = {"": "Mlp", "layers": "ModuleList", **{f"layers.{i}": "Linear" for i in range(3)}}
    return write_document(
        tmp_path / "mlp.json",
        modules=[{"path": path, "type": name} for path, name in {**types, "act": "ReLU"}.items()],
        tensors=linear("layers.0", 784, 32, trainable=False)
        + linear("layers.1", 32, 16, trainable=True)
        + linear("layers.2", 16, 10, trainable=True),
    )


def test_the_printed_tree(mlp):
    assert output("tree", mlp).splitlines() == [
        "Mlp (25,818 params, 698 trainable)",
        "  layers.0: Linear (25,120, frozen)",
        "  layers.1: Linear (528)",
        "  layers.2: Linear (170)",
    ]
    assert output(mlp) == output("tree", mlp)


def test_the_summary(mlp):
    lines = output("summary", mlp).splitlines()
    assert lines[0].split() == ["path", "shape", "dtype", "kind", "trainable", "params", "bytes"]
    assert lines[1] == "layers.0.weight  [32, 784]  f32    parameter  no         25,088  100,352"
    assert lines[-1] == "25,818 params (698 trainable), 103,272 bytes"
    totals = report("summary", mlp, "layers.1", "*2.bias")["totals"]
    assert [totals[key] for key in ("tensors", "params", "trainable", "bytes")] == [
        3,
        538,
        538,
        2152,
    ]
    assert list(tensors(mlp, "--sort", "bytes"))[:2] == ["layers.0.weight", "layers.1.weight"]
    assert list(tensors(mlp, "--sort", "bytes", "--reverse"))[0] == "layers.2.bias"
    assert "no tensor matches 'nothing'" in refusal("summary", mlp, "nothing")
    assert "there are path, shape" in refusal("summary", mlp, "--sort", "colour")


@pytest.mark.parametrize("command", ["summary", "stats"])
def test_a_filter_keeps_the_rows_with_every_word(tmp_path, command):
    half = np.zeros((2, 3), np.float16)
    arrays = {"a.weight": half, "a.bias": half[0], "b.weight": (2, 3), "c.weight": half}
    source = write_arrays(tmp_path / "model.safetensors", arrays)
    rows = report(command, source, "a", "b", "--filter", "F16 [2,")["tensors"]
    assert [row["path"] for row in rows] == ["a.weight"]
    assert "no tensor has 'i8'" in refusal(command, source, "--filter", "i8")


@pytest.mark.parametrize(
    ("glob", "paths"),
    [
        (
            "h.9-10",
            ["h.9.e_0.w", "h.9.e_1.w", "h.9.e_2.w", "h.10.e_0.w", "h.10.e_1.w", "h.10.e_2.w"],
        ),
        ("*.1-2.e_2-9", ["h.1.e_2.w", "h.2.e_2.w"]),
        ("h.[0-1].e_0.*", ["h.0.e_0.w", "h.1.e_0.w"]),
        ("x.1-2", ["x.1-2.w"]),
    ],
)
def test_a_glob_takes_a_range_as_the_tree_writes_it(tmp_path, glob, paths):
    names = [f"h.{i}.e_{k}.w" for i in range(12) for k in range(3)] + ["x.1-2.w"]
    source = write_arrays(tmp_path / "model.safetensors", dict.fromkeys(names, (1,)))
    assert list(tensors(source, glob)) == paths


def test_a_key_of_the_metadata_is_not_taken_for_a_slip(tmp_path):
    source = write_document(tmp_path / "m", metadata={"scheduler": {"step": 3}})
    assert "is metadata, not a tensor" in refusal("show", source, "scheduler.step")


def test_a_size_that_is_not_known_is_not_zero(tmp_path):
    source = write_document(tmp_path / "m", tensors=[{"path": "w", "dtype": "odd", "shape": [3]}])
    assert tensors(source)["w"]["bytes"] is None
    assert output("summary", source).splitlines()[1].split()[-1] == "?"


def test_what_is_not_recorded_is_unknown_or_a_guess(tmp_path):
    path = write_arrays(tmp_path / "m", {"bn.weight": (4,), "bn.running_mean": (4,)})
    summary = report("summary", path)
    assert summary["totals"]["trainable"] is None
    assert [(row["kind"], row["trainable"], row["kind_guessed"]) for row in summary["tensors"]] == [
        ("parameter", None, True),
        ("buffer", None, True),
    ]
    assert "bn: BatchNorm? (8)" in output("tree", path)


def test_tied_tensors_count_once(tmp_path):
    shared = {"dtype": "f16", "shape": [10, 4]}
    rows = [{"path": "a.weight", **shared}, {"path": "b.weight", "tied_to": "a.weight", **shared}]
    path = write_document(tmp_path / "m", tensors=rows)
    for globs in ([], ["b.weight"]):
        totals = report("summary", path, *globs)["totals"]
        assert (totals["params"], totals["bytes"]) == (40, 80)
    assert "(40, tied)" in output("tree", path)


def test_runs_fold_and_numbers_sort_naturally(tmp_path):
    names = sorted(f"layers.{i}.w" for i in range(12))
    path = write_arrays(tmp_path / "m", {n: (5,) if n == "layers.2.w" else (3,) for n in names})
    assert output("tree", path).splitlines()[1:] == [
        "  layers.0-1 ×2 (each 3)",
        "  layers.2 (5)",
        "  layers.3-11 ×9 (each 3)",
    ]
    assert re.findall(r"layers\.(\d+)", output("tree", path, "--no-fold")) == [*map(str, range(12))]
    assert "layers.3-11" in output("tree", path, "--sort", "size").splitlines()[1]
    assert "x9" in output("tree", path, env={"LC_ALL": "C"})


def test_names_that_are_not_tidy_paths(tmp_path):
    names = ["", ".", "a..b", "a.", ".a.b", "a", "a.b", "x" * 10000, ".".join(["d"] * 3000)]
    path = write_arrays(tmp_path / "m", {name: np.int8([i]) for i, name in enumerate(names)})
    assert sorted(tensors(path)) == sorted(names)
    assert report("tree", path, "--depth", 0)["params"] == len(names)
    for i, name in enumerate(names):
        assert report("show", path, name)["values"] == [i]


MODALITIES = {
    "llava": (
        ["vision_tower", "multi_modal_projector", "language_model.model"],
        "images/Encoders/vision_tower images/Input Projections/multi_modal_projector",
    ),
    "live llava": (
        ["model.vision_tower", "model.multi_modal_projector", "model.language_model", "lm_head"],
        "images/Encoders/vision_tower images/Input Projections/multi_modal_projector",
    ),
    "qwen2-vl": (
        ["visual.blocks", "visual.merger", "model.embed_tokens", "lm_head"],
        "images/Encoders/visual images/Input Projections/merger",
    ),
    "qwen2-audio": (
        ["audio_tower", "multi_modal_projector", "language_model"],
        "audio/Encoders/audio_tower audio/Input Projections/multi_modal_projector",
    ),
    "whisper": (["model.encoder.conv1", "model.decoder"], "audio/Encoders/encoder"),
    "mimo": (
        [
            "modality_submodules.speech.decoders.wave",
            "modality_submodules.speech.output_projections.0",
            "language_model",
        ],
        "speech/Decoders/wave speech/Output Projections/0",
    ),
}


@pytest.mark.parametrize("family", MODALITIES)
def test_modalities(tmp_path, family):
    modules, expected = MODALITIES[family]
    path = write_arrays(tmp_path / "m", {f"{name}.weight": (2,) for name in [*modules, "odd"]})
    root = report("tree", path, "--modalities")
    modalities, language, other = root["children"]
    found = [
        f"{modality['name']}/{group['name']}/{member['name']}"
        for modality in modalities["children"]
        for group in modality["children"]
        for member in group["children"]
    ]
    assert " ".join(found) == expected
    assert (language["name"], other["children"][0]["name"]) == ("Language Model", "odd")
    assert sum(child["params"] for child in root["children"]) == 2 * len(modules) + 2


def test_the_sample_prints_its_modalities():
    assert output("tree", ROOT / "data" / "digits.pt", "--modalities").splitlines()[1:] == [
        "├── Modalities",
        "│   └── images",
        "│       ├── Encoders",
        "│       │   └── vision_tower: VisionEncoder",
        "│       └── Input Projections",
        "│           └── multi_modal_projector: Projector",
        "└── Language Model: Speller",
    ]
    assert re.search(r"vision_tower: VisionEncoder \(12,592, frozen\)", output("demo"))


def test_info(tmp_path):
    arrays = {"a": np.zeros(10, np.float16), "b": (10,)}
    path = write_arrays(tmp_path / "m", arrays, {"licence": "MIT", "story": "one\ntwo"})
    info = report("info", path)
    assert [(row["dtype"], row["bytes"]) for row in info["dtypes"]] == [("f32", 40), ("f16", 20)]
    assert info["files"] == [{"path": str(path), "bytes": path.stat().st_size}]
    assert "24.00 bits per weight" in output("info", path)
    assert output("info", path, "lic*") == "safetensors.licence  MIT\n"
    assert output("info", path, "story").splitlines()[1:] == ["  one", "  two"]
    assert "no metadata key matches" in refusal("info", path, "absent")


@pytest.mark.parametrize("command", ["tree --tensors", "summary", "info", "dump", "stats", "plan"])
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_control_characters_never_reach_the_terminal(tmp_path, command, flags):
    path = write_arrays(tmp_path / "m", {f"{HOSTILE}.模型": (2,)}, {HOSTILE: HOSTILE})
    printed = output(*command.split(), path, *flags)
    assert "owned" in printed
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed)
    assert "\x1b" not in refusal("show", path, "wrong")
    assert list(tensors(path)) == [f"{HOSTILE}.模型"]


@pytest.mark.parametrize("name", ["digits.onnx", "digits.pt", "digits.gguf", "digits"])
def test_a_dump_opens_as_the_same_model(tmp_path, name):
    source, copy = ROOT / "data" / name, tmp_path / "copy.json"
    copy.write_text(output("dump", source))
    documents = [json.loads(text) for text in (output("dump", copy), copy.read_text())]
    for document in documents:  # the order of a graph's values means nothing
        document.get("graph", {}).get("values", []).sort(key=lambda value: value["name"])
    assert documents[0] == documents[1]
    assert output("tree", copy, "--tensors") == output("tree", source, "--tensors")
    assert tensors(copy) == tensors(source)


def test_the_documented_example_opens(tmp_path):
    manual = (ROOT / "docs/sources/model-document.md").read_text()
    (tmp_path / "m").write_text(manual.split("```json\n")[1].split("```")[0])
    assert output("show", tmp_path / "m", "fc.weight") == (
        "[[ 0.5000, -1.2500]]\nTensor[[1, 2], f32, cuda:0]\n"
    )
    assert "y{f32, [batch, 1]} <= Gemm(" in output("graph", tmp_path / "m", "--format", "list")


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"tenscope": 2}, "version 2"),
        ({"tensors": [{"path": "a", "dtype": "f32", "shape": [2], "values": [1]}]}, "1 value"),
        ({"tensors": [{"path": "a", "dtype": "i8", "shape": [], "values": [1.5]}]}, "type i8"),
        ({"tensors": [{"path": "a", "tied_to": "a"}]}, "no other tensor"),
        ({"tensors": 3}, "not a list"),
        ({"graph": {"ops": [{"name": "x"}]}}, "has no type"),
    ],
)
def test_a_bad_document(tmp_path, document, cause):
    assert cause in refusal("tree", write_document(tmp_path / "m", **document))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tree"], "SOURCE is missing; see tenscope tree --help"),
        (["show", SAMPLE], "TENSOR is missing"),
        (["diff", SAMPLE], "the second SOURCE is missing"),
        (["summary", SAMPLE, "q_proj"], "as in '*q_proj*'"),
        (["tree", SAMPLE, "extra"], "unexpected argument 'extra'"),
        (["tree", SAMPLE, "--colour"], "unknown option --colour"),
        (["tree", SAMPLE, "--depth"], "--depth needs a value"),
        (["tree", SAMPLE, "--depth", "-1"], "from 0 up, not '-1'"),
        (["show", SAMPLE, "x", "--sci", "maybe"], "auto|on|off"),
        (["show", SAMPLE, "x", "--precision", "99"], "from 0 to 40"),
        (["export", SAMPLE, "x"], "-o FILE"),
    ],
)
def test_a_bad_command_line(arguments, cause):
    assert cause in refusal(*arguments)


def test_help_version_and_completion():
    commands = output("--complete", "").split()
    assert {"demo", "tree", "diff", "attach"} <= set(commands)
    manual = (ROOT / "docs/using/commands.md").read_text()
    for command in commands:
        assert f"  {command} " in output("--help")
        assert output(command, "--help").startswith(f"Usage: tenscope {command}")
        assert f"| `{command}" in manual
    assert re.fullmatch(r"tenscope \d+\.\d+\.\d+\n", output("--version"))
    assert output("--complete", "show", SAMPLE, "--sci", "o").split() == ["on", "off"]
    assert (
        output("--complete", "show", SAMPLE, "vision_tower.norm.w") == "vision_tower.norm.weight\n"
    )
    assert run(status=2).stdout == output("--help") == output("help")
    assert output("help", "diff") == output("diff", "--help")
