"""make install, and what it installs."""

import subprocess
from pathlib import Path

from helpers import BINARY, ENVIRONMENT, ROOT, write_arrays


def shell(*command, **options):
    environment = {k: v for k, v in ENVIRONMENT.items() if not k.startswith("MAKE")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_install_and_uninstall(tmp_path):
    build = Path(BINARY).parent
    make = ["make", "-C", ROOT, "-o", "all", "-o", BINARY, f"BUILD={build}"]
    make += [f"DESTDIR={tmp_path}/a stage", "PREFIX=/opt/t"]
    shell(*make, "install")
    prefix = tmp_path / "a stage" / "opt" / "t"
    assert shell(prefix / "bin" / "tenscope", "demo", cwd="/").startswith("DigitNamer (")
    assert r"\-\-edge\-items" in (prefix / "share/man/man1/tenscope.1").read_text()
    assert sum(path.is_file() for path in prefix.rglob("*")) == 5
    shell(*make, "uninstall")
    assert not any(path.is_file() for path in prefix.rglob("*"))


def test_bash_completes_tensor_names_as_text(tmp_path):
    names = ["w.plain", "w$(touch owned) x"]
    path = write_arrays(tmp_path / "m", dict.fromkeys([*names, "w\nls", "other"], (1,)))
    script = f"""
        . {ROOT}/completions/tenscope.bash
        COMP_WORDS=({BINARY} show {path} w) COMP_CWORD=3
        _tenscope
        eval "printf '%s\\n' ${{COMPREPLY[*]}}"
    """
    assert sorted(shell("bash", "-c", script, cwd=tmp_path).splitlines()) == sorted(names)
    assert not (tmp_path / "owned").exists()
