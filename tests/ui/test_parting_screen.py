"""The Diff screen on the outputs of two saved runs."""

from saved_passes import forward, write_run
from screen import Explorer


def test_it_opens_at_the_first_divergence(tmp_path):
    write_run(tmp_path / "a", forward())
    write_run(tmp_path / "b", forward(bug=0.01, noise=1e-7), step=2)
    with Explorer("a", "b", cwd=tmp_path, size=(80, 24)) as ui:
        ui.see("first divergence: layers.2.up@output", "tolerance 5e-05", "the steps differ")
        ui.see_cursor_on("→ layers.2.up@output")
        ui.keys("Y")
        assert ui.until(ui.clipboard, "the clipboard") == "tenscope diff a b '*@output'"
        ui.keys("Enter")
        ui.see("second minus first")
        ui.keys("Escape")
        ui.see("first divergence")
        ui.keys("O", "C-u")
        ui.type("layers.?@output")
        ui.keys("Enter")
        ui.see("first divergence: layers.2@output", "10 of 10")
        ui.keys("t")
        ui.type("0.5")
        ui.keys("Enter")
        ui.see("no divergence", without=["→"])
