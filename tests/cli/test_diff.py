import numpy as np
import pytest
from helpers import output, refusal, report, run, write_arrays, write_document

RNG = np.random.default_rng(0)
NOISE, MORE = RNG.standard_normal((2, 300, 701))


def base():
    rng = np.random.default_rng(1)
    names = [f"layers.{i}.{part}.weight" for i in range(6) for part in ("attn", "mlp")]
    return {name: rng.standard_normal((8, 8)).astype("f4") for name in [*names, "head.weight"]}


@pytest.fixture
def files(tmp_path):
    def write(first, second):
        return [
            write_arrays(tmp_path / name / "m.safetensors", arrays)
            for name, arrays in (("a", first), ("b", second))
        ]

    return write


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (NOISE.astype("f4"), (NOISE + 1e-4 * MORE).astype("f4")),
        (NOISE.astype("f4"), NOISE.astype("f2")),
        (NOISE.astype("f2"), MORE.astype("f2")),
        (NOISE.astype("f4"), np.where(MORE > 4, 0, NOISE).astype("f4")),
        ((NOISE * 1e30).astype("f4"), (NOISE * 1.5e30).astype("f4")),
        ((NOISE * 1e-30).astype("f4"), (MORE * 1e-30).astype("f4")),
        (NOISE, NOISE.astype("f4")),
        ((NOISE * 20).astype("i1"), (NOISE * 21).astype("i4")),
        ((NOISE + 1j * MORE).astype("c8"), (NOISE - 1j * MORE).astype("c8")),
    ],
)
def test_figures_agree_with_float64(files, a, b):
    (row,) = report("diff", *files({"x": a}, {"x": b}), status=1)["tensors"]
    a, b = a.astype("c16"), b.astype("c16")
    gap, norm = np.abs(b - a), np.linalg.norm
    assert row["relative_l2"] == pytest.approx(norm(gap) / norm(a), rel=1e-6, abs=0)
    below_one = norm(a / norm(a) - b / norm(b)) ** 2 / 2  # a dot product would lose these digits
    assert 1 - row["cosine"] == pytest.approx(below_one, rel=1e-4, abs=1e-14)
    assert row["max_difference"] == pytest.approx(gap.max(), rel=1e-7, abs=0)
    assert row["max_difference"] == pytest.approx(gap[tuple(row["max_at"])], rel=1e-15, abs=0)
    assert (row["changed"], row["fraction_changed"]) == ((a != b).sum(), (a != b).mean())


@pytest.mark.parametrize("scale", [1e300, 1e-300, 1e306])
@pytest.mark.parametrize("noise", [1, 1e-5])
def test_doubles_whose_squares_do_not_fit(files, scale, noise):
    a = NOISE * np.logspace(0, -6, len(NOISE))[:, None]  # so that tiles differ in their exponents
    b = np.where(np.arange(len(a))[:, None] < 150, a * (1 + noise * MORE), a)
    (row,) = report("diff", *files({"x": a * scale}, {"x": b * scale}), status=1)["tensors"]
    norm = np.linalg.norm
    assert row["relative_l2"] == pytest.approx(norm(b - a) / norm(a), rel=1e-9, abs=0)
    below_one = norm(a / norm(a) - b / norm(b)) ** 2 / 2
    assert 1 - row["cosine"] == pytest.approx(below_one, rel=1e-9, abs=1e-15)


def test_a_cosine_between_the_two_ends_of_the_range(files):
    a, b = NOISE.ravel(), (NOISE + MORE).ravel()
    (row,) = report("diff", *files({"x": a * 1e300}, {"x": b * 1e-300}), status=1)["tensors"]
    assert row["cosine"] == pytest.approx(a @ b / np.sqrt((a @ a) * (b @ b)), rel=1e-12)
    assert row["relative_l2"] == pytest.approx(1, rel=1e-12)


def test_no_change_is_too_small(files):
    big = np.int64([2**62, -(2**62)])
    result = report("diff", *files({"x": big}, {"x": big + [0, 1]}), status=1)["tensors"][0]
    assert (result["changed"], result["max_difference"], result["max_at"]) == (1, 1, [1])


def test_nan_equals_only_nan(files):
    a = np.float32([1, np.nan, np.inf, 0])
    run("diff", *files({"x": a}, {"x": np.float16([1, np.nan, np.inf, -0.0])}))
    paths = files({"x": a}, {"x": np.float32([1, 2, np.inf, 0])})
    (row,) = report("diff", *paths, "--tolerance", "1e9", status=1)["tensors"]
    assert (row["relative_l2"], row["max_at"]) == ("Infinity", [1])


def test_a_fine_tune_shows_just_its_layers(files):
    tuned = base()
    for layer, factor in ((1, 1.01), (4, 1.1)):
        for part in ("attn", "mlp"):
            tuned[f"layers.{layer}.{part}.weight"] *= factor
    paths = files(base(), tuned)
    *rows, foot = output("diff", *paths, "--depth", 1, status=1).splitlines()[1:]
    assert [row.split()[:2] for row in rows] == [["layers.4", "0.1"], ["layers.1", "0.01"]]
    assert foot.startswith("13 tensors: 4 changed, 9 the same")
    assert output("diff", *paths, "--sort", "path", status=1).split("\n")[1].startswith("layers.1")
    modules = {row["path"]: row for row in report("diff", *paths, status=1)["modules"]}
    assert modules["layers"]["fraction_changed"] == 1 / 3
    assert "layers.4" not in output("diff", *paths, "--tolerance", 0.2)
    run("diff", *paths, "--tolerance", 0.05, status=1)
    run("diff", *paths, "layers.[02].*")
    run("diff", *paths, "--keys")


def test_added_removed_and_reshaped(files):
    second = base()
    second["fc.weight"] = second.pop("head.weight")
    second["layers.0.mlp.weight"] = (4, 16)
    for part in ("attn", "mlp"):
        second[f"layers.6.{part}.weight"] = second.pop(f"layers.5.{part}.weight")
    result = report("diff", *files(base(), second), "--keys", status=1)
    assert [[row["path"] for row in result[key]] for key in ("removed", "added", "reshaped")] == [
        ["layers.5.attn.weight", "layers.5.mlp.weight", "head.weight"],
        ["layers.6.attn.weight", "layers.6.mlp.weight", "fc.weight"],
        ["layers.0.mlp.weight"],
    ]
    assert result["renames"] == []


@pytest.mark.parametrize(
    ("rename", "prefixes"),
    [
        (lambda name: "module." + name, ["module."]),
        (lambda name: "_orig_mod.module." + name, ["module.", "_orig_mod."]),
        (lambda name: name.replace("layers", "model.layers"), ["model."]),
        (
            lambda name: "base_model.model." + name.replace("attn.", "attn.base_layer."),
            ["base_layer.", "base_model.model."],
        ),
    ],
)
def test_renames_are_inferred_both_ways(files, rename, prefixes):
    paths = files(base(), {rename(name): array for name, array in base().items()})
    assert [row["new"] for row in report("diff", *paths)["renames"]] == prefixes
    assert [row["old"] for row in report("diff", *paths[::-1])["renames"]] == prefixes
    assert f"'{prefixes[0]}'" in output("diff", *paths, "--keys")


def test_bare_arrays_pair_whatever_their_files_are_called(tmp_path):
    np.save(tmp_path / "before.npy", NOISE)
    np.save(tmp_path / "after.npy", NOISE * 1.5)
    (row,) = report("diff", tmp_path / "before.npy", tmp_path / "after.npy", status=1)["tensors"]
    assert row["relative_l2"] == pytest.approx(0.5)


def test_given_renames(files):
    paths = files(base(), {name.replace("mlp", "ffn"): array for name, array in base().items()})
    run("diff", *paths, status=1)
    for order in (paths, paths[::-1]):
        assert report("diff", *order, "--rename", "mlp=ffn")["renames"][0]["tensors"] == 6


def test_values_that_cannot_be_read_are_an_error(files):
    paths = files(base(), base())
    paths[1].write_bytes(paths[1].read_bytes()[:-4])
    result = report("diff", *paths, status=2)
    assert result["differs"] is None
    assert [row["path"] for row in result["unreadable"]] == ["head.weight"]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [(["--rename", "x"], "OLD=NEW"), (["--tolerance", "nan"], "a number"), (["z*"], "no tensor")],
)
def test_bad_requests(files, arguments, text):
    assert text in refusal("diff", *files(base(), base()), *arguments)


def test_counters_and_masks_stay_out_of_the_norms_of_a_module(tmp_path):
    def checkpoint(name, weight, step):
        arrays = {
            "bn.weight": np.full(4, weight, np.float32),
            "bn.num_batches_tracked": np.int64(step),
            "bn.mask": np.full((2, 2), -1e9, np.float32),
            "rng": np.full(8, 4_000_000_000, np.uint32),
        }
        return write_arrays(tmp_path / name, arrays)

    found = report("diff", checkpoint("a", 2, 10), checkpoint("b", 3, 900), status=1)
    assert found["totals"]["relative_l2"] == found["modules"][0]["relative_l2"] == 0.5
    assert found["totals"]["changed"] == 5
    assert [row["relative_l2"] for row in found["tensors"]] == [89, 0.5, 0, 0]


def test_metadata_that_differs_is_named_and_does_not_count(tmp_path):
    same = {"name": "run", "betas": [0.9, {"b": 1}]}
    first = write_document(
        tmp_path / "a", metadata={**same, "optim": {"lr": 1, "eps": 2}, "old": 0}
    )
    second = write_document(
        tmp_path / "b", metadata={"optim": {"eps": 2, "lr": 3}, **same, "new": 0}
    )
    assert report("diff", first, first)["notes"] == []
    (note,) = report("diff", first, second)["notes"]
    assert note.endswith(": optim.lr, old, new")


def test_a_flat_list_has_the_worst_of_all_first(tmp_path):
    errors = {"a.x": 0.125, "a.y": 4, "b.x": 0.5, "b.y": 0}
    before = write_arrays(tmp_path / "a.safetensors", {name: np.ones(4, "f4") for name in errors})
    after = {name: np.full(4, 1 + error, "f4") for name, error in errors.items()}
    printed = run(
        "diff", before, write_arrays(tmp_path / "b.safetensors", after), "--flat", status=1
    ).stdout
    rows = [line.split()[:2] for line in printed.splitlines()[1:-1]]
    assert rows == [["a.y", "4"], ["b.x", "0.5"], ["a.x", "0.125"]]


@pytest.mark.parametrize(
    "second, reason",
    [
        ({f"blk{i}_w": (i + 1,) for i in range(12)}, "may be named in another way"),
        ({f"blk{i}_w": (i + 50,) for i in range(12)}, "may be different models"),
        ({"h0": (1,), "h1": (2,)}, "the second is only a part of the first"),
        ({f"h{i}": (i + 1,) for i in range(7)}, None),
    ],
)
def test_the_reason_comes_first_when_most_names_do_not_pair(tmp_path, second, reason):
    a = write_arrays(tmp_path / "a.safetensors", {f"h{i}": (i + 1,) for i in range(12)})
    b = write_arrays(tmp_path / "b.safetensors", second)
    lines = run("diff", a, b, status=1).stdout.splitlines()
    found = report("diff", a, b, status=1)
    if reason is None:
        assert lines[0].startswith("removed") and "why_unpaired" not in found
        return
    assert lines[0].endswith(reason)
    assert lines[1].endswith("such as h11 [12]")
    assert found["why_unpaired"][:2] == lines[:2]
