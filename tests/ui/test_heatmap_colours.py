"""The colours of a heatmap as tmux understands them, and the bytes that it takes to send them."""

import re
import subprocess

import numpy as np
import pytest
from helpers import write_arrays
from screen import Explorer

TRUE = {"COLORTERM": "truecolor"}
ROWS, COLUMNS = 36, 70  # a pixel for each value, at 80×24
DESCRIPTIONS = r"""
with-tc|a flag of tmux,
    Tc, use=tmux-256color,
direct|colour numbers are RGB,
    RGB, colors#0x1000000, pairs#0x10000,
    setaf=\E[38;2;%p1%{65536}%/%d;%p1%{256}%/%{255}%&%d;%p1%{255}%&%dm,
    setab=\E[48;2;%p1%{65536}%/%d;%p1%{256}%/%{255}%&%d;%p1%{255}%&%dm, use=tmux-256color,
xterm-kitty|known by its name,
    use=tmux-256color,
"""


def open_grid(ui):
    ui.see("Tree")
    ui.find("w")
    ui.keys("Enter", "Tab")
    ui.see("0x")


def open_heatmap(ui):
    open_grid(ui)
    ui.keys("Tab")
    ui.see("▄", "▸")


def characters(ui):
    """Rows of (glyph, ink, paper). A colour is None, (index,) or (red, green, blue)."""
    rows, pen = [[]], {3: None, 4: None}
    shown = ui.tmux("capture-pane", "-p", "-e", "-N")
    for codes, glyph in re.findall(r"\x1b\[([\d;]*)m|(.)", shown, re.DOTALL):
        numbers = [int(code or 0) for code in codes.split(";")]
        if glyph == "\n":
            rows.append([])
        elif glyph:
            rows[-1].append((glyph, pen[3], pen[4]))
        elif numbers[0] == 0:
            pen = {3: None, 4: None}
        elif numbers[0] in (38, 39, 48, 49):
            pen[numbers[0] // 10] = tuple(numbers[2:]) or None
    return rows


def pixels(ui):
    colours = []
    for row in characters(ui)[3 : 3 + ROWS // 2]:
        cells = row[4 : 4 + COLUMNS]
        colours += [paper for _, _, paper in cells]
        colours += [ink if glyph == "▄" else paper for glyph, ink, paper in cells]
    return [colour for colour in colours if colour]


@pytest.fixture
def shades(tmp_path):
    """Whole numbers from -24 to 24, in no order."""
    array = np.random.default_rng(0).integers(-24, 25, (ROWS, COLUMNS)).astype(np.float32)
    return array, write_arrays(tmp_path / "shades.safetensors", {"w": array})


def colours_by_value(ui, array):
    """Without the first pixel, where the cursor is. Each value must have one colour."""
    shown = ui.until(lambda: len(found := pixels(ui)) == array.size and found, "the picture")
    pairs = set(zip(array.ravel()[1:].tolist(), shown[1:], strict=True))
    assert len(pairs) == 49
    return dict(pairs)


def test_true_colours_brighten_with_the_magnitude_and_keep_the_sign(shades):
    array, source = shades
    with Explorer(source, size=(80, 24), env=TRUE) as ui:
        open_heatmap(ui)
        colours = colours_by_value(ui, array)
    for sign in (1, -1):
        ramp = np.array([colours[sign * size] for size in range(1, 25)])
        assert (np.diff(ramp @ [0.2126, 0.7152, 0.0722]) > 0).all()
        assert (np.sign(ramp[:, 0] - ramp[:, 2]) == sign).all()


@pytest.mark.parametrize(
    ("env", "count"),
    [
        ({}, 17),  # zero, near it, and 8 steps of each sign, of which the first is one grey
        ({**TRUE, "STY": "1.pts-0.host"}, 17),
        ({"TERM": "with-tc"}, 49),
        ({"TERM": "direct"}, 49),
        ({"TERM": "xterm-kitty"}, 49),
    ],
)
def test_true_colour_is_used_only_where_the_terminal_has_it(shades, tmp_path, env, count):
    array, source = shades
    (tmp_path / "terminals").write_text(DESCRIPTIONS)
    subprocess.run(["tic", "-x", "-o", tmp_path, tmp_path / "terminals"], check=True)
    with Explorer(source, size=(80, 24), env={**env, "TERMINFO": tmp_path}) as ui:
        open_heatmap(ui)
        assert len(set(colours_by_value(ui, array).values())) == count
        papers = {paper for _, _, paper in characters(ui)[1]}
        assert papers == {None, (0, 95, 175) if env.get("TERM") == "direct" else (25,)}


def test_no_color_wins_over_true_colour(shades):
    with Explorer(shades[1], size=(80, 24), env={**TRUE, "NO_COLOR": "1"}) as ui:
        open_grid(ui)
        ui.keys("Tab")
        ui.see("▸", "%=-, .+*#")
        assert {cell[1:] for row in characters(ui) for cell in row} == {(None, None)}


@pytest.mark.parametrize(("env", "most"), [({}, 9), (TRUE, 13)])
def test_a_frame_of_noise_takes_few_bytes_and_a_move_next_to_none(tmp_path, env, most):
    """Row by row, a character takes 20 bytes in 256 colours and 38 in true ones."""
    array = np.random.default_rng(0).standard_normal((900, 1950), np.float32)
    source = write_arrays(tmp_path / "noise.safetensors", {"w": array})
    with Explorer(source, size=(200, 50), env=env) as ui:
        open_grid(ui)
        written = ui.record()

        def sent_by_copy(number):
            """A copy follows the frame into the recording."""
            ui.keys("y")
            ui.until(lambda: written().count("\x1b]52") == number, "the copy")
            return len(written().encode())

        ui.keys("Tab")
        ui.see("largest of", "[0, 0]")
        frame = sent_by_copy(1)
        assert 3 * 195 * 45 < frame < most * 195 * 45
        ui.keys("Down")
        ui.see(without=["[0, 0]"])
        assert sent_by_copy(2) - frame < 1000
        assert not re.search(r"\x1b\](?!52)", written())  # no colour of the palette is redefined


def test_nothing_of_a_picture_stays_behind_and_it_comes_back_whole(tmp_path):
    array = np.random.default_rng(0).integers(-24, 25, (ROWS, COLUMNS)).astype(np.float32)
    source = write_arrays(tmp_path / "wide.safetensors", {"w重み\u0301": array})
    with Explorer(source, size=(80, 24), env=TRUE) as ui:
        open_heatmap(ui)
        before = colours_by_value(ui, array)
        screen = ui.see("w重み\u0301", "-24", "q quit")
        ui.keys("?")
        ui.see("zoom in", without=["▄"])
        assert all(len(paper or ()) < 3 for row in characters(ui) for _, _, paper in row)
        ui.keys("Escape")
        ui.until(lambda: ui.text() == screen, "the picture")
        ui.resize(50, 12)
        ui.see("largest of")
        ui.resize(80, 24)
        ui.keys("C-l")
        ui.until(lambda: ui.text() == screen, "the picture")
        assert colours_by_value(ui, array) == before
