"""The keys that change the Plan screen's workload."""

import shlex

from helpers import ROOT, output
from screen import Explorer

SAMPLE = ROOT / "data" / "digits.gguf"


def copied(ui):
    ui.keys("Y")
    return shlex.split(ui.until(ui.clipboard, "the clipboard"))[1:]


def test_keys_change_the_workload_and_the_copied_command_prints_the_same():
    with Explorer(SAMPLE, size=(80, 40)) as ui:
        ui.keys("4")
        ui.see("Memory")
        ui.type("C2x2GiB\r")
        ui.see("inference · batch 1", "reserve")
        ui.type("O\x15--context 1k --reserve 0\r")
        ui.see("1 × 1,024 tokens", without=["reserve"])
        ui.keys("X", "X", "x", "B", "B", "b")
        ui.see("2 × 2,048 tokens")
        ui.keys("T", "T", "T")
        ui.see("· nf4")
        ui.keys("m", "s", "s")
        ui.see("adamw · LoRA 16 · checkpointing", "fsdp", "cuda:0-1", "optimizer")
        printed = output(*copied(ui)).partition("Memory")[2].partition("Assumptions")[0]
        assert "optimizer" in printed
        ui.see(*(line.strip() for line in printed.splitlines()))


def test_a_wrong_option_leaves_the_plan_as_it_was():
    with Explorer(SAMPLE) as ui:
        ui.keys("4")
        ui.see("Memory")
        ui.keys("s")
        ui.see("--split tensor needs the devices")
        ui.type("O--lora 8\r")
        ui.see("add --train")
        ui.type(" --train sgd\r")
        ui.see_cursor_on("sgd · LoRA 8")
