"""Where two saved runs part."""

import numpy as np
import pytest
from helpers import ROOT, output, refusal, report, run, write_arrays
from saved_passes import IDS, forward, write_run

BUG = "layers.2.up@output"
OTHER_NAMES = ("tokens", "blocks", "fc_in", "fc_out", "classifier")


@pytest.fixture
def runs(tmp_path):
    def write(second, first=None, step=1):
        number = len(list(tmp_path.iterdir()))
        return (
            write_run(tmp_path / f"a{number}", first or forward()),
            write_run(tmp_path / f"b{number}", second, step),
        )

    return write


def paths(found):
    return [row["path"] for row in found["tensors"]]


def test_the_first_divergence_is_marked_in_the_order_of_making(runs):
    first, second = forward(), forward(bug=0.01, noise=1e-7)
    pair = runs(second)
    found = report("diff", *pair, "*@output", status=1)
    assert paths(found) == list(first)[1:]
    assert (found["first_divergence"], found["inputs_differ"]) == (BUG, False)
    for row in found["tensors"]:
        a, b = (side[row["path"]].astype("f8") for side in (first, second))
        assert row["relative_l2"] == pytest.approx(np.linalg.norm(b - a) / np.linalg.norm(a), 1e-3)
    lines = output("diff", *pair, "*@output", status=1).splitlines()
    assert [line.split()[0] for line in lines[1:-1]] == paths(found)
    assert [line.split()[0] for line in lines if "← first divergence" in line] == [BUG]
    assert (
        lines[-1] == f"first divergence: {BUG}; 39 of 39 tensors compared; tolerance 5e-05 for f32"
    )
    assert output("diff", *pair, status=1).splitlines() == lines  # they have no weights
    assert report("diff", *pair, "*@output", "--sort=max", status=1)["first_divergence"] == BUG
    assert report("diff", *pair, "*@output", "--tolerance=0.1")["first_divergence"] is None
    exact = report("diff", *pair, "*@output", "--tolerance=0", status=1)
    assert exact["first_divergence"] == "embed@output"
    some = report("diff", *pair, "layers.?@output[0, :2]", status=1)
    assert (some["first_divergence"], some["tensors"][0]["count"]) == ("layers.2@output", 16)


@pytest.mark.parametrize(("dtype", "noise", "tolerance"), [("f8", 1e-6, 5e-5), ("f2", 1e-3, 1e-2)])
def test_the_tolerance_is_that_of_the_coarser_type(runs, dtype, noise, tolerance):
    found = report("diff", *runs(forward(noise=noise, dtype=dtype)), "*@output")
    assert (found["first_divergence"], found["tolerance"]) == (None, tolerance)
    wrong = runs(forward(bug=3 * tolerance, noise=noise, dtype=dtype))
    assert report("diff", *wrong, "*@output", status=1)["first_divergence"] == BUG


def test_a_small_bug_shows_as_a_jump_and_a_nan_as_a_divergence(runs):
    found = report("diff", *runs(forward(bug=1e-5)), "*@output")
    assert (found["first_divergence"], found["first_jump"]) == (None, BUG)
    broken = forward()
    broken[BUG][0, 0, 0] = np.nan
    assert report("diff", *runs(broken), "*@output", status=1)["first_divergence"] == BUG


def test_other_inputs_and_steps_are_warned_of(runs):
    other = forward()
    del other["@input.ids"]
    pair = runs({"@input.tokens": IDS + 1, **other}, step=7)
    result = run("diff", *pair, "*@output", "--json")
    assert "the inputs differ: @input.ids has other values" in result.stderr
    assert "the steps differ, 1 and 7" in result.stderr
    assert output("diff", *pair, "*@output").splitlines()[-1].startswith("the inputs differ; ")
    assert report("diff", *runs({"@input.x": IDS, **other}))["inputs_differ"] is False
    unknown = report("diff", *runs(other))
    assert unknown["inputs_differ"] is None and "not known" in unknown["notes"][0]


def test_a_port_with_other_names_and_other_modules(runs):
    port = {}
    for path, values in forward(bug=0.01, names=OTHER_NAMES).items():
        port[path] = values
        if path == "tokens@output":
            port["dropout@output"] = values
    pair = runs(port)
    found = report("diff", *pair, "*@output", status=1)
    assert found["first_divergence"] == BUG
    row = found["tensors"][paths(found).index(BUG)]
    assert (row["second_path"], row["by_place"]) == ("blocks.2.fc_in@output", True)
    assert [row["path"] for row in found["removed"]] == ["embed@output"]  # either of two
    assert report("diff", *pair, "layers.2*@output", status=1)["first_divergence"] == BUG
    assert "*@grad" in refusal("diff", *pair, "*@grad")
    renames = ["--rename=embed=tokens", "--rename=layers=blocks", "--rename=.up=.fc_in"]
    named = report("diff", *pair, "*.up@output", *renames, status=1)
    assert (named["first_divergence"], len(named["tensors"])) == (BUG, 12)
    assert not any("by_place" in row for row in named["tensors"])
    assert "--rename" in refusal("diff", *runs({"x@output": IDS}, {"y@output": IDS.T}), "*@output")
    assert "nothing@output" in refusal("diff", *pair, "nothing@output")


def test_a_guess_that_the_values_refute_is_no_divergence(runs):
    rng = np.random.default_rng(0)
    first, second = {}, {}
    for i in range(3):
        q, k, out = rng.normal(size=(3, 4, 4)).astype("f4")
        first.update({f"l.{i}.q@output": q, f"l.{i}.k@output": k, f"l.{i}@output": out})
        second.update({f"l.{i}.key@output": k, f"l.{i}.query@output": q})
        second[f"l.{i}@output"] = out + (i == 2)
    pair = runs(second, first)
    assert report("diff", *pair, status=1)["first_divergence"] == "l.2@output"
    assert "wrongly paired with l.0.key@output" in output("diff", *pair, status=1)


def test_shapes(runs):
    def with_up(change, **options):
        port = forward(**options)
        return runs({**port, BUG: np.ascontiguousarray(change(port[BUG]))})

    assert not report("diff", *with_up(lambda x: x.reshape(6, 16)))["differs"]
    flat = with_up(lambda x: x.reshape(1, 6, 16), bug=0.01)
    assert report("diff", *flat, status=1)["first_divergence"] == BUG
    turned = report("diff", *with_up(lambda x: x.transpose(0, 2, 1)), status=1)
    assert (turned["first_divergence"], turned["reshaped"][0]["path"]) == (None, BUG)
    assert report("diff", *with_up(lambda x: x[:, :2]), status=1)["first_divergence"] == BUG


def test_a_gradient_that_is_zero_but_for_rounding(runs):
    def gradients(rounding, scale):
        ones = np.ones(4, "f4")
        return {"k.bias@grad": ones * rounding, "k.weight@grad": ones, "q.bias@grad": ones * scale}

    first = gradients(1e-9, 1e-7)
    assert not report("diff", *runs(gradients(-2e-9, 1e-7), first), "*@grad")["differs"]
    found = report("diff", *runs(gradients(-2e-9, 2e-7), first), "*@grad", status=1)
    assert found["first_divergence"] == "q.bias@grad"


def test_a_plain_file_takes_the_order_of_the_run(runs, tmp_path):
    port = dict(sorted(forward(bug=0.01, noise=1e-7).items()))
    file = write_arrays(tmp_path / "port.safetensors", port)
    found = report("diff", file, runs(forward())[0], "*@output", status=1)
    assert (found["first_divergence"], paths(found)) == (BUG, list(forward())[1:])


@pytest.mark.parametrize(
    "name, way",
    [
        ("digits.onnx", "python -m tenscope.onnx {file} --inputs {saved} -o onnx-run"),
        ("digits.gguf", "tenscope run -- llama-server -m {file}"),
        ("digits.pt", "tenscope run -- python SCRIPT"),
    ],
)
def test_a_file_of_weights_says_how_to_get_its_outputs(runs, name, way):
    saved, file = runs(forward())[0], ROOT / "data" / name
    said = refusal("diff", saved, file)
    assert f"{file}: it has weights, and no outputs; " in said
    assert said.rstrip().endswith(way.format(file=file, saved=saved))


def test_an_export_with_the_right_weights_leads_on_to_its_outputs():
    pair = ROOT / "data/digits.onnx", ROOT / "data/digits"
    assert output("diff", *pair, status=None).endswith("if the outputs differ, add '*@output'\n")
    said = refusal("diff", *pair, "*@output")
    assert "tenscope save live:PID ref '*@output' && python -m tenscope.onnx " in said
