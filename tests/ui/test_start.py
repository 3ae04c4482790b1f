"""`tenscope` alone. Its whole screens are in test_screens.py."""

import contextlib
import os
import random
import re
import shutil
import socket

import numpy as np
import pytest
from helpers import BINARY, FIXTURES, refusal, write_arrays
from home import DATA, cache, environment, furnish, run_process, work
from orbax_files import unpack
from screen import Explorer
from servers import Server

TITLE = "Open which model?"
BUSY = ["looking", "reading"]


@contextlib.contextmanager
def start(lab, *arguments, size=(120, 40), **options):
    """Leaves by Esc, since q is text here."""
    with Explorer(*arguments, size=size, env=environment(lab), cwd=work(lab), **options) as ui:
        ui.see(TITLE)
        yield ui

        def has_left():
            ui.keys("Escape")
            return ui.status() is not None or "1 Tree" in ui.text()

        ui.until(has_left, "it to leave the start screen")


def row(ui, name):
    """The cells after the name, once it has been read."""
    pattern = rf"^ [ ●] {re.escape(name)}  +([^\s┃].*)$"
    found = ui.until(lambda: re.search(pattern, ui.text(), re.M), f"the figures of {name}")
    return re.split(r"  +", found[1].strip(" ┃"))


def names(ui):
    """Of the first group."""
    lines = ui.text().split("This folder\n")[1].split("\n\n")[0].splitlines()
    return [line.split()[0] for line in lines]


def tiny(path, count=2):
    return write_arrays(path, {"w": (count,)})


def test_figures_are_those_of_the_model(lab):
    write_arrays(work(lab) / "m.safetensors", {"a": np.zeros((300, 100), np.float16), "b": (120,)})
    with start(lab) as ui:
        assert row(ui, "m.safetensors") == ["safetensors", "f16", "30.1 K", "59.1 KiB"]


def test_doubts_are_marked_and_explained(lab):
    packed = {"fc.weight": np.ones((64, 8), np.uint32), "fc.weight.scale": (64, 2)}
    write_arrays(work(lab) / "packed.safetensors", packed)
    tiny(work(lab) / "half" / "model-00001-of-00002.safetensors")
    with start(lab) as ui:
        assert row(ui, "packed.safetensors")[-2:] == ["640*", "2.50 KiB !"]
        ui.see("* counts stored elements of 1 packed tensor")
        assert row(ui, "half/")[-1].endswith("!")
        ui.keys("Down")
        ui.see("model-00002-of-00002.safetensors: this shard is missing")


def test_what_counts_as_a_model_in_this_folder(lab):
    folder = work(lab)
    for name in [
        "top.safetensors",
        "shards/model-00001-of-00002.safetensors",
        "shards/model-00002-of-00002.safetensors",
        "shards/optimizer.pt",
        "two/a.safetensors",
        "two/b.safetensors",
        "pipeline/unet/diffusion_pytorch_model.safetensors",
        "logs/version_0/checkpoints/last.ckpt",
        ".hidden/m.safetensors",
        "env/site-packages/m.safetensors",
        "a/b/c/d/e/too-deep.safetensors",
        "data/0001.npy",
    ]:
        tiny(folder / name)
    (folder / "pipeline" / "model_index.json").write_text("{}")
    shutil.copytree(FIXTURES / "pytorch" / "fsdp", folder / "fsdp")
    (folder / "two" / "back").symlink_to(folder)
    (folder / "zlink").symlink_to(folder / "two")
    os.mkfifo(folder / "pipe.pt")
    with start(lab) as ui:
        ui.see("last.ckpt")
        assert names(ui) == [
            "top.safetensors",
            "fsdp/",
            "pipeline/",
            "shards/",
            "two/a.safetensors",
            "two/b.safetensors",
            "logs/version_0/checkpoints/last.ckpt",
        ]
        assert "distributed" in row(ui, "fsdp/")


def test_a_managers_folder_comes_before_its_steps(lab, tmp_path):
    shutil.copytree(unpack(tmp_path) / "run", work(lab) / "ckpt")
    with start(lab) as ui:
        ui.see("ckpt/3/")
        assert names(ui) == ["ckpt/", "ckpt/1/", "ckpt/2/", "ckpt/3/"]
        assert row(ui, "ckpt/") == row(ui, "ckpt/3/")


def test_inside_a_models_own_folder(lab):
    shutil.copytree(DATA / "digits", work(lab), dirs_exist_ok=True)
    with start(lab) as ui:
        ui.see_cursor_on("./")
        ui.keys("Enter")
        ui.see("1 Tree", "vision_tower")


@pytest.mark.parametrize(
    "typed, title, source",
    [
        ("ONNX", "digits.onnx", "digits.onnx"),
        ("runs 1000", "checkpoint-1000", "runs/checkpoint-1000"),
        ("acme", "acme/digits-small", "acme/digits-small"),
        ("q8", "digits:q8_0", "ollama:digits:q8_0"),
        ("train", "8 Live", "live:7"),
    ],
)
def test_typing_filters_and_enter_opens(lab, typed, title, source):
    furnish(lab)
    with start(lab) as ui:
        ui.type(f"{typed}\r1Y")  # at once: keys wait for the search, and then for the model
        ui.see(title, f"copied: tenscope tree {source}")


def test_a_name_that_is_typed_in_full_wins(lab):
    for name in ("am.safetensors", "m.safetensors"):
        tiny(work(lab) / name)
    with start(lab) as ui:
        ui.type("m.safetensors")
        ui.see("> m.safetensors", "am.safetensors", without=["→"])
        ui.see_cursor_on("  m.safetensors")


def test_a_typed_path_is_completed_and_opened(lab):
    furnish(lab)
    tiny(environment(lab)["HOME"] / "far" / "away.safetensors")
    with start(lab) as ui:
        ui.type("../f\t\t")
        ui.see("> ../far/away.safetensors")
        ui.type("\x15 ~/far/away.safetensors \r")
        ui.see("1 Tree", "away.safetensors")


def test_marking_two_opens_their_difference(lab):
    furnish(lab)
    with start(lab) as ui:
        ui.type("digits.pt\t")
        ui.see("Compare digits.pt with which model?", "● digits.pt")
        ui.keys("Tab")
        ui.see(TITLE, without=["●"])
        ui.type("\t\x15q8\t")
        ui.see("7 Diff", "cosine")
        ui.type("Y")
        ui.see("tenscope diff digits.pt ollama:digits:q8_0")


def test_ctrl_o_comes_back_to_the_list_with_nothing_of_the_last_source(lab):
    for name in "abc":
        write_arrays(work(lab) / f"{name}.safetensors", {f"only_{name}": (2,)})
    with start(lab) as ui:
        ui.see("c.safetensors", without=BUSY)
        ui.keys("Down", "Tab", "Down", "Enter")
        ui.see("7 Diff", "only_b", "only_c", "Ctrl-O models")
        ui.keys("C-o")
        ui.see(TITLE)
        ui.see_cursor_on("b.safetensors")
        ui.keys("Up", "Enter")
        ui.see("1 Tree", "only_a", without=["7 Diff", "only_b", "reloaded"])


def test_ctrl_o_drops_the_options_of_a_source_that_the_command_named(lab):
    write_arrays(work(lab) / "first/model.fp16.safetensors", {"only_first": (2,)})
    write_arrays(work(lab) / "second/model.safetensors", {"only_second": (2,)})
    arguments = "first", "--variant", "fp16"
    with Explorer(*arguments, env=environment(lab), cwd=work(lab)) as ui:
        ui.see("only_first")
        ui.type("\x0fsecond\rY")
        ui.see("only_second", "copied: tenscope tree second", without=["--variant"])


def test_a_typed_source_can_be_marked(lab):
    furnish(lab)
    with start(lab) as ui:
        ui.type("./digits.pt\x14./digits.gguf\r")
        ui.see("7 Diff", "cosine")


def test_a_failed_open_comes_back_to_the_list(lab):
    furnish(lab)
    with start(lab) as ui:
        ui.type("digits.pt\t\x15./nothing\x14")
        ui.see("7 Diff", "./nothing: ")
    with start(lab) as ui:
        ui.type("./nothing\x14digits.pt\r")
        ui.see("./nothing: no such file", "> digits.pt")
        ui.keys("Escape")
        ui.see("Esc unmark")
        ui.keys("Escape")
        ui.see(TITLE)
        ui.type("onnx\r")
        ui.see("1 Tree", "digits.onnx", without=["7 Diff"])


def test_a_typed_url_is_fetched_only_on_enter_and_its_secret_is_not_repeated(lab):
    shutil.copy(DATA / "digits.pt", work(lab))
    with Server(DATA) as server, start(lab) as ui:
        url = server.url("digits.gguf")
        ui.type(f"{url}?signature=secret\t")
        ui.see(f"Compare {url} with", "f32", without=["secret", *BUSY])
        assert not server.log
        ui.keys("Enter")
        ui.see("7 Diff", "digits.gguf", "digits.pt", without=["secret"])


def test_a_cached_repository_of_several_variants_says_that_one_is_counted(lab):
    snapshot = cache(lab, "acme/net-GGUF")
    for name in ("Q4_K_M", "Q8_0"):
        shutil.copy(DATA / "digits.gguf", snapshot / f"net-{name}.gguf")
    with start(lab) as ui:
        assert row(ui, "acme/net-GGUF")[-2:] == ["61.4 K", "112 KiB !"]
        ui.see("1 file left out")


def test_esc_stops_an_open_that_hangs(lab):
    furnish(lab)
    with socket.socket(socket.AF_UNIX) as silent, start(lab) as ui:
        silent.bind(str(lab.folder / "silent.sock"))
        silent.listen()
        ui.type(f"live:{lab.folder}/silent.sock\r")
        ui.see("Opening live:", "Esc stop")
        ui.keys("Escape")
        ui.see(TITLE, without=["Opening"])


def test_a_process_that_hangs_holds_up_nothing_else(lab):
    shutil.copy(DATA / "digits.onnx", work(lab))
    lab.sockets.mkdir(0o700)
    with contextlib.ExitStack() as stack:
        for pid in range(100, 160):  # each is waited for in turn: longer than this test would
            silent = stack.enter_context(socket.socket(socket.AF_UNIX))
            silent.bind(str(lab.sockets / f"{pid}.sock"))
            silent.listen()
        with start(lab) as ui:
            assert row(ui, "digits.onnx")[-3] == "f32"
            ui.see("looking")
            ui.keys("Enter")
            ui.see("1 Tree")


def test_processes_are_asked_what_ps_asks_and_each_model_is_offered(lab):
    requests = run_process(lab, "Student", "Teacher")
    lab.processes()
    of_ps = list(requests)
    with start(lab) as ui:
        ui.see("Student", "Teacher", "paused", without=BUSY)
        assert requests == of_ps * 2
        ui.keys("Down", "Enter")
        ui.see("8 Live")
        ui.type("1Y")
        ui.see("tenscope tree", "live:7#1")


def test_looking_again_finds_what_is_new(lab):
    with start(lab) as ui:
        ui.see("No model was found")
        tiny(work(lab) / "new.safetensors")
        ui.keys("C-r")
        ui.see("new.safetensors", without=["No model was found", "Sample"])


def test_with_nothing_to_open_it_offers_the_sample(lab):
    with start(lab) as ui:
        ui.see("No model was found", "hf://", "tenscope run -- python SCRIPT")
        ui.see("Sample")
        ui.keys("Enter")
        ui.see("1 Tree", "digits.onnx")


def test_a_path_does_not_stand_in_for_a_cached_model_of_its_name(lab):
    tiny(cache(lab, "acme/net") / "model.safetensors", 5)
    (cache(lab, "acme/tokenizer") / "tokenizer.json").write_text("{}")
    (work(lab) / "acme" / "net").mkdir(parents=True)
    with start(lab) as ui:
        assert row(ui, "acme/net")[-2] == "5"
        assert row(ui, "acme/tokenizer") == ["no weights"]


def test_a_long_group_is_folded_and_only_rows_in_view_are_read(lab):
    for i in range(300):
        tiny(work(lab) / f"epoch{i}.safetensors", i + 1)
    tiny(cache(lab, "acme/net") / "model.safetensors")
    with start(lab, size=(80, 24)) as ui:
        ui.see("… 292 more", "acme/net")
        ui.keys(*["Down"] * 8)
        ui.see("Enter show all")
        ui.keys("Enter")
        ui.see_cursor_on("epoch8.")
        tiny(work(lab) / "epoch299.safetensors", 777)  # its old figure was never read
        ui.keys("End", "Up")
        ui.see_cursor_on("epoch299.")
        assert row(ui, "epoch299.safetensors")[-2] == "777"


def test_a_huge_folder_is_cut_short_and_says_so(lab):
    first = tiny(work(lab) / "m0.safetensors")
    for i in range(1, 5001):
        os.link(first, work(lab) / f"m{i}.safetensors")
    with start(lab) as ui:
        ui.see("only the first 5,000 are listed")
        ui.type("m5000.safetensors\r")
        ui.see("1 Tree", "m5000")


def test_the_mouse_chooses_and_opens(lab):
    furnish(lab)
    with start(lab) as ui:
        lines = ui.see("ollama:digits:q8_0", "live:7", "runs/checkpoint-1000", "acme").splitlines()
        ui.click(5, lines.index(" Hugging Face cache"))
        ui.see_cursor_on("acme/digits-small")
        ui.click(5, lines.index(" Ollama") + 1)
        ui.see_cursor_on("ollama:digits:q8_0")
        ui.click(5, lines.index(" Ollama") + 1)
        ui.see("1 Tree", "digits:q8_0")


def test_ascii_and_names_with_control_characters(lab):
    tiny(work(lab) / "a\x1b[31mé.safetensors")
    with start(lab, "--ascii") as ui:
        ui.see("a\\x1b[31m", "f32")
        ui.type("a\t")
        assert ui.see("* a\\x1b[31m", "> a").isascii()


def test_without_a_terminal_it_prints_the_help(lab):
    assert "SOURCE is missing; see tenscope --help" in refusal("--ascii")
    settings = " ".join(f"'{name}={value}'" for name, value in environment(lab).items())
    for command in (f"{BINARY} </dev/null", f"TERM=dumb {BINARY}"):
        with Explorer(shell=True, size=(400, 80), cwd=work(lab)) as ui:
            ui.type(f"env {settings} {command}; echo status $?\r")
            ui.see("Usage:", "status 2")


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "3"))))
def test_random_keys_clicks_and_sizes(lab, seed):
    """Nothing opens here, so the keys stay on the start screen."""
    rng = random.Random(seed)
    for i in range(30):
        (work(lab) / f"bad{i}-編.pt").write_bytes(b"\x07" * i)
    cache(lab, "acme/empty")
    arrows = [f"\x1b[{code}" for code in ("A", "B", "B", "C", "D", "H", "F", "5~", "6~", "3~", "Z")]
    keys = [*"bad1 2*[\\編\t\t\r\x7f\x7f\x15\x15\x15\x17\x14\x12\x0c\x0e\x10", *arrows]
    with start(lab) as ui:
        for _ in range(60):
            ui.fumble(rng, keys)
        ui.resize(80, 24)
        ui.see(" model?")
        assert ui.status() is None, ui.errors()


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "3"))))
def test_random_keys_between_the_list_and_its_models(lab, seed):
    rng = random.Random(seed)
    furnish(lab)
    with start(lab) as ui:
        ui.see("digits.onnx", without=BUSY)
        for _ in range(25):
            ui.type("\x15" + rng.choice(["digits.onnx", "digits.pt", "acme", "live:7"]) + "\r")
            ui.see("1 Tree")
            ui.type("".join(rng.choices("123456jjjl\r\tvra", k=rng.randrange(8))) + "\x0f")
            ui.see(TITLE)
        assert ui.status() is None, ui.errors()
