"""The list of a repository's variants, for the source and for what it is compared with."""

import os
import random

import pytest
from helpers import ROOT, run
from mock_hub import Hub
from screen import Explorer
from servers import stall

SOURCE = "hf://org/digits"
GGUF = (ROOT / "data" / "digits.gguf").read_bytes()
SIZES = {"Q4_K_M": 1 << 20, "Q8_0": 2 << 20, "F16": 4 << 20}


@pytest.fixture
def hub(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    for name, size in SIZES.items():
        (folder / f"digits-{name}.gguf").write_bytes(GGUF.ljust(size, b"\0"))
    (folder / "digits-Q2_K.gguf").write_bytes(b"GGUF".ljust(1 << 19, b"\xff"))
    with Hub() as hub:
        hub.publish("org/digits", folder)
        hub.settings = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path, "HF_ENDPOINT": hub.origin}
        # The start screen must list no process or model of this machine's.
        hub.settings.update(XDG_RUNTIME_DIR=tmp_path, OLLAMA_MODELS=tmp_path)
        yield hub


def explore(hub, *arguments, **options):
    return Explorer(*arguments, env=hub.settings, size=(80, 24), **options)


def choose(ui, name):
    ui.see("Which of its 4 variants?")
    ui.find(name)
    ui.see_cursor_on(name)
    ui.keys("Enter")


def copied(ui):
    ui.type("Y")
    ui.see("copied")
    return ui.until(ui.clipboard, "a copy")


def test_the_whole_screen(hub):
    with explore(hub, SOURCE) as ui:
        rows = ui.see("Enter open").splitlines()
    assert rows[0].startswith(" hf://org/digits ")
    assert rows[1:] == [
        " Which of its 4 variants? Only headers are read.",
        " Q2_K       512 KiB  ██▌",
        " Q4_K_M    1.00 MiB  █████",
        " Q8_0      2.00 MiB  ██████████",
        " F16       4.00 MiB  ████████████████████",
        *[""] * 17,
        " Enter open  / search  q quit",
    ]
    assert not hub.cdn.log


def test_the_choice_holds_for_a_reload_and_a_copied_command(hub):
    with explore(hub, SOURCE) as ui:
        choose(ui, "Q8_0")
        ui.see("Tree", "org/digits  Q8_0  ")
        ui.type("r")
        ui.see("reloaded")
        ui.type("6")
        ui.see("digits-F16.gguf is another variant", without=["Q8_0.gguf is another"])
        assert copied(ui) == f"tenscope info {SOURCE} --variant Q8_0"


def test_a_variant_that_does_not_open_leaves_the_list(hub):
    with explore(hub, SOURCE) as ui:
        choose(ui, "Q2_K")
        ui.see("digits-Q2_K.gguf", "F16")
        hub.cdn.inject(stall())
        choose(ui, "Q8_0")
        hub.cdn.wait_for(lambda log: any(request.status == 0 for request in log))
        ui.keys("Escape")
        ui.see("stopped opening")
        choose(ui, "F16")
        ui.see("Tree")


def test_two_variants_are_compared(hub):
    with explore(hub, SOURCE, SOURCE) as ui:
        choose(ui, "Q8_0")
        ui.until(lambda: "Q2_K" in ui.cursor_line(), "the list for the second")
        choose(ui, "F16")
        ui.see(f"against {SOURCE} F16", "No difference")
        command = copied(ui).split()
    assert command[2:] == [f"{SOURCE}/digits-Q8_0.gguf", f"{SOURCE}/digits-F16.gguf"]
    run(*command[1:], env=hub.env(hub.settings["HOME"]))


def test_escape_goes_back_to_the_start_screen(hub, tmp_path):
    with explore(hub, cwd=tmp_path) as ui:
        ui.type(f"{SOURCE}\r")
        ui.see("Which of its", "Esc back")
        ui.keys("Escape")
        ui.see(SOURCE, without=["Which of its"])
        ui.keys("Enter")
        choose(ui, "F16")
        ui.see("Tree", "Summary")


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "1"))))
def test_random_keys_clicks_and_sizes(hub, seed):
    rng = random.Random(seed)
    keys = [*"jjjkkGgnivoyYr7?d", *["\r"] * 4, "/Q\r", "D\r", "\x1b[6~"]
    with explore(hub, SOURCE, SOURCE) as ui:
        ui.see("Which of its")
        for _ in range(40):
            ui.fumble(rng, keys)
        assert ui.status() is None, ui.errors()
