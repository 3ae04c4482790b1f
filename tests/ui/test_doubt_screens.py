import numpy as np
from helpers import write_arrays
from screen import Explorer


def test_every_screen_has_the_doubts_of_the_model(tmp_path):
    write_arrays(tmp_path / "model.safetensors", {"a.qweight": np.ones((8, 8), np.int32)})
    with Explorer(tmp_path, size=(80, 24)) as ui:
        for key, sign in [("1", "module"), ("2", "dtype"), ("4", "Memory"), ("6", "Dtypes")]:
            ui.type(key)
            ui.see(sign, "64* params", "* stored elements")


def test_a_doubt_stands_beside_the_source_that_has_it(tmp_path):
    for name in ("a/model.safetensors", "a/other.pt", "b/model.safetensors"):
        write_arrays(tmp_path / name, {"fc.weight": np.ones((8, 8), np.float32)})
    for first, second in ("ab", "ba"):
        with Explorer(tmp_path / first, tmp_path / second, size=(120, 24)) as ui:
            ui.type("7")
            ui.see("No difference in 1 tensor")
            (line,) = [line for line in ui.text().splitlines() if " against " in line]
            assert ("left out" in line) == (second == "a")
