"""Checkpoints that the installed Orbax writes now, against what it reads back."""

import subprocess
import sys

from helpers import ROOT, report
from orbax_files import assert_holds


def test_every_layout_gives_the_arrays_that_its_library_does(tmp_path):
    command = [sys.executable, ROOT / "tests/orbax_writers.py", tmp_path]
    written = subprocess.run(command, capture_output=True, text=True)
    assert written.returncode == 0, written.stderr
    folders = [path for path in tmp_path.iterdir() if path.is_dir()]
    assert len(folders) == 21
    for folder in folders:
        assert_holds(folder, f"{folder}.npz")
        assert not report("info", folder)["problems"]
    assert_holds(tmp_path / "run", tmp_path / "run@1.npz", "--step", 1)
