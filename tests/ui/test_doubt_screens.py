import numpy as np
from helpers import write_arrays
from screen import Explorer


def test_every_screen_has_the_doubts_of_the_model(tmp_path):
    write_arrays(tmp_path / "model.safetensors", {"a.qweight": np.ones((8, 8), np.int32)})
    with Explorer(tmp_path, size=(80, 24)) as ui:
        for key, sign in [("1", "module"), ("2", "dtype"), ("4", "Memory"), ("6", "Types")]:
            ui.type(key)
            ui.see(sign, "64* params", "* stored elements")
