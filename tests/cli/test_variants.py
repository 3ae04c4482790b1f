"""A model that a folder or a repository has in several GGUF types."""

import re
import struct

import numpy as np
import pytest
from helpers import output, refusal, report, run, tensors, values, write_arrays
from mock_hub import Hub

SOURCE = "hf://org/many"


def lay_out(folder, *names):
    """Each file has 1,024 elements for each place in the list, in a tensor named after its part."""
    for place, name in enumerate(names, 1):
        part = re.search(r"-0*(\d+)-of-", name)
        label = f"w{part[1] if part else ''}".encode()
        header = b"GGUF" + struct.pack("<IQQQ", 3, 1, 0, len(label)) + label
        header += struct.pack("<IQIQ", 1, 1024 * place, 0, 0)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = np.full(1024 * place, place, "f4").tobytes()
        (folder / name).write_bytes(header.ljust(64, b"\0") + data)
    return folder


def places(source, *arguments, **options):
    rows = tensors(source, *arguments, **options)
    return {path: row["shape"][0] // 1024 for path, row in rows.items()}


def offered(line):
    return re.findall(r"([^ ]+) \([\d.]+ \w+\)", line)


MANY = [
    "Llama-3.2-8B-UD-IQ1_S.gguf",
    "Llama-3.2-8B-Q4_0_4_8.gguf",
    "Llama-3.2-8B-Q4_K_M.gguf",
    "Llama-3.2-8B-Q6_K_L.gguf",
    "Llama-3.2-8B-Q8_0/Llama-3.2-8B-Q8_0-00001-of-00002.gguf",
    "Llama-3.2-8B-Q8_0/Llama-3.2-8B-Q8_0-00002-of-00002.gguf",
    "BF16/Llama-3.2-8B.gguf",
    "Llama-3.2-8B-imatrix.gguf",
]
NAMES = ["UD-IQ1_S", "Q4_0_4_8", "Q4_K_M", "Q6_K_L", "BF16", "Q8_0"]


@pytest.fixture
def hub(tmp_path):
    with Hub() as hub:
        hub.options = {"env": hub.env(tmp_path)}
        yield hub


def publish(hub, tmp_path, *names):
    hub.publish("org/many", lay_out(tmp_path / "m", *names))
    return tmp_path / "m"


def test_a_repository_lists_its_types_by_size_and_fetches_none(hub, tmp_path):
    folder = publish(hub, tmp_path, *MANY)
    line = refusal("summary", SOURCE, **hub.options)
    assert f"{SOURCE}: choose one of these with --variant: " in line
    assert offered(line) == NAMES
    size = sum((folder / name).stat().st_size for name in MANY[4:6])
    assert line.endswith(f"Q8_0 ({size / 1024:.1f} KiB)")
    assert len(hub.requests) == 1


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("Q4_K_M", {"w": 3}),
        ("q4_k_m", {"w": 3}),
        ("Llama-3.2-8B-Q4_K_M.gguf", {"w": 3}),
        ("IQ1_S", {"w": 1}),
        ("Q4_0_4_8", {"w": 2}),
        ("Q8_0", {"w1": 5, "w2": 6}),
        ("BF16", {"w": 7}),
    ],
)
def test_a_variant_is_chosen_the_same_here_and_there(hub, tmp_path, variant, expected):
    folder = publish(hub, tmp_path, *MANY)
    assert places(folder, "--variant", variant) == expected
    assert places(SOURCE, "--variant", variant, **hub.options) == expected
    assert len([request for request in hub.log if request.method == "HEAD"]) == len(expected)


def test_another_type_is_never_taken_for_the_one_that_is_asked_for(tmp_path):
    lay_out(tmp_path, *MANY)
    for wrong in "Q6_K", "F16", "Q5_K_M", "", "imatrix":
        line = refusal("summary", tmp_path, "--variant", wrong)
        assert f"no weights of variant '{wrong}'" in line and offered(line) == NAMES
    assert offered(refusal("summary", tmp_path, "--variant", "q4")) == ["Q4_0_4_8", "Q4_K_M"]


def test_a_local_folder_opens_one_and_names_the_choice(tmp_path):
    lay_out(tmp_path, *MANY, "Llama-3.2-8B-MXFP4_MOE.gguf", "Llama-3.2-8B-Q8_0.gguf")
    assert places(tmp_path) == {"w": 10}
    (note,) = [each for each in report("info", tmp_path)["notes"] if "--variant" in each]
    assert len(offered(note)) == 8
    assert "9 files left out" in output("tree", tmp_path)


def test_a_chosen_variant_does_not_lack_the_others(tmp_path):
    lay_out(tmp_path, *MANY[:-1])
    result = run("info", tmp_path, "--variant", "Q4_K_M")
    assert "left out" not in result.stdout and not result.stderr
    assert result.stdout.count("is another variant") == 5
    lay_out(tmp_path, "head.gguf")
    assert "1 file left out" in output("tree", tmp_path, "--variant", "Q4_K_M")


def test_a_plan_has_a_row_for_each_variant(hub, tmp_path):
    publish(hub, tmp_path, *MANY[:-1])
    command = ("plan", SOURCE, "--capacity", "14KiB", "--reserve", "0")
    rows = report(*command, **hub.options)["models"]
    assert [row["variant"] for row in rows] == NAMES
    for row in rows:
        alone = report(*command, "--variant", row["variant"], status=None, **hub.options)
        assert row["plan"] == alone
    lines = output(*command, **hub.options).splitlines()
    assert lines[1] == SOURCE and [line.split()[0] for line in lines[2:]] == NAMES
    assert [" fits" in line.lower() for line in lines[2:]] == [True] * 3 + [False] * 3
    assert len(report(*command, "--variant", "q4", **hub.options)["models"]) == 2
    run(*command, "--capacity", "1KiB", status=1, **hub.options)


def test_a_projector_comes_with_its_model(hub, tmp_path):
    projectors = [f"mmproj-{kind}.gguf" for kind in ("BF16", "F16", "F32")]
    folder = publish(hub, tmp_path, "Q4_K_M/v-Q4_K_M.gguf", "BF16/v-BF16.gguf", *projectors)
    assert offered(refusal("tree", SOURCE, **hub.options)) == ["Q4_K_M", "BF16"]
    for variant, expected in {
        "Q4_K_M": {"w": 1, "projector.w": 4},
        "BF16": {"w": 2, "projector.w": 3},
        "mmproj-F32": {"w": 5},
    }.items():
        assert places(SOURCE, "--variant", variant, **hub.options) == expected
    assert places(folder) == {"w": 2, "projector.w": 3}
    (folder / "mmproj-BF16.gguf").write_bytes(b"GGUF")
    result = run("summary", folder, status=2)
    assert "mmproj-BF16.gguf" in result.stderr and "2,048" in result.stdout


def test_several_models_go_by_their_whole_names(hub, tmp_path):
    names = ["v-1B-Q4_0", "v-1B-Q8_0", "v-1B.mmproj-f16", "v-12B-Q4_0", "v-12B.mmproj-f16", "w-f32"]
    publish(hub, tmp_path, *(f"{name}.gguf" for name in names))
    listed = offered(refusal("tree", SOURCE, **hub.options))
    assert listed == ["v-1B-Q4_0", "Q8_0", "v-12B-Q4_0", "f32"]
    line = refusal("tree", SOURCE, "--variant", "Q4_0", **hub.options)
    assert offered(line) == ["v-1B-Q4_0", "v-12B-Q4_0"]
    assert [places(SOURCE, "--variant", name, **hub.options) for name in listed] == [
        {"w": 1, "projector.w": 3},
        {"w": 2, "projector.w": 3},
        {"w": 4, "projector.w": 5},
        {"w": 6},
    ]


@pytest.mark.parametrize(
    "names",
    [
        "a-Q4_K_M.gguf",
        "a-Q4_K_M.gguf mmproj-f16.gguf mmproj-f32.gguf",
        "encoder-f16.gguf decoder-Q8_0.gguf",
        "encoder/model-f16.gguf decoder/model-Q8_0.gguf",
        "a-Q8_0.gguf a-Q8_0-00001-of-00002.gguf a-Q8_0-00002-of-00002.gguf",
        "Q4_K_M/a-Q4_K_M.gguf mmproj-f16.gguf",
    ],
)
def test_without_rivals_there_is_nothing_to_choose(hub, tmp_path, names):
    folder = publish(hub, tmp_path, *names.split())
    assert places(SOURCE, **hub.options) == places(folder)
    assert 1 in places(folder).values()


def test_other_formats_keep_their_place(hub, tmp_path):
    write_arrays(tmp_path / "m" / "model.safetensors", {"plain": (1024,)})
    write_arrays(tmp_path / "m" / "model.fp16.safetensors", {"half": (1024,)})
    publish(hub, tmp_path, "gguf/a-fp16.gguf", "gguf/a-Q4_0.gguf")
    assert places(SOURCE, **hub.options) == {"plain": 1}
    assert places(SOURCE, "--variant", "fp16", **hub.options) == {"half": 1}
    assert places(SOURCE, "--variant", "Q4_0", **hub.options) == {"w": 2}
    assert "--variant chooses among fp16" in output("info", SOURCE, **hub.options)
    assert offered(refusal("tree", f"{SOURCE}/gguf", **hub.options)) == ["fp16", "Q4_0"]


def test_a_download_cache_offers_its_current_revision(tmp_path):
    top = tmp_path / "models--org--many"
    lay_out(top / "snapshots", "old/a-Q4_0.gguf", "new/a-Q4_0.gguf", "new/Q8_0/a-Q8_0.gguf")
    (top / "refs").mkdir()
    (top / "refs" / "main").write_text("new")
    assert places(top, "--variant", "Q4_0") == {"w": 2}
    assert values(top, "w", "--variant", "Q8_0")[0] == 3


def test_a_long_list_stays_whole_as_far_as_it_goes(hub, tmp_path):
    kinds = ["Q4_0", "Q8_0"]
    publish(hub, tmp_path, *(f"size-{i}B-{kind}.gguf" for i in range(30) for kind in kinds))
    line = refusal("tree", SOURCE, **hub.options)
    assert "..." not in line and f" and {60 - len(offered(line))} more" in line
    line = refusal("tree", SOURCE, "--variant", "size-29B", **hub.options)
    assert offered(line) == ["size-29B-Q4_0", "size-29B-Q8_0"]


def test_a_diff_takes_the_type_for_the_side_that_has_it(hub, tmp_path):
    publish(hub, tmp_path, *MANY)
    mine = tmp_path / "mine"
    mine.mkdir()
    write_arrays(mine / "model.safetensors", {"w": np.full(3 * 1024, 3, "f4")})
    for sides in [(mine, SOURCE), (SOURCE, mine)]:
        run("diff", *sides, "--variant", "Q4_K_M", **hub.options)
        run("diff", *sides, "--variant", "Q6_K_L", status=1, **hub.options)
        assert "no weights of variant" in refusal(
            "diff", *sides, "--variant", "Q5_0", **hub.options
        )
    assert "no weights of variant" in refusal("tree", mine, "--variant", "Q4_K_M")
