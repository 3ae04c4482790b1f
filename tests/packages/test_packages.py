"""The wheel and the Debian package that `make test-packages` has built, outside the checkout."""

import base64
import csv
import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import screen
from helpers import ENVIRONMENT, ROOT, write_arrays
from mock_s3 import KEYS, MockS3
from orbax_files import unpack
from servers import clean_env

BUILD = ROOT / "build"
AGENT = ROOT / "src/agent"
# It has the loader and the libraries of glibc 2.28, and nothing else of a system.
SYSROOT = next(BUILD.glob("conda/*/sysroot"), None)
WATCHED = """
import subprocess, sys
import tenscope
tenscope.watch({})
print(tenscope.__file__)
print(subprocess.check_output([sys.argv[1], "ps"], text=True))
"""


def shell(*command, env=None, cwd="/"):
    variables = {**ENVIRONMENT, **(env or {})}
    variables = {name: str(value) for name, value in variables.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=variables, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def newest(pattern):
    return max(BUILD.glob(pattern), key=os.path.getmtime)


def agent_files(folder):
    return {path.relative_to(folder) for path in folder.glob("tenscope/**/*.py")}


@pytest.fixture(scope="module")
def wheel():
    return newest("tenscope-*.whl")


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "a venv"
    shell(sys.executable, "-m", "venv", folder)
    shell(folder / "bin/python", "-m", "pip", "install", "--no-index", wheel)
    return folder


@pytest.fixture(scope="module")
def program(venv):
    return venv / "bin/tenscope"


def test_the_record_is_true_and_no_file_names_this_folder(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (record,) = (name for name in files if name.endswith("/RECORD"))
    rows = list(csv.reader(files.pop(record).decode().splitlines()))
    assert {row[0] for row in rows} == {*files, record}
    for name, digest, size in rows[:-1]:
        assert base64.urlsafe_b64decode(digest[7:] + "=") == hashlib.sha256(files[name]).digest()
        assert int(size) == len(files[name]) and bytes(BUILD) not in files[name], name
    libraries = {name.split("/tenscope-")[1] for name in files if "/lib/tenscope/" in name}
    assert libraries == {name.split("/")[2] for name in files if "/licenses/lib" in name}


def test_the_program_is_no_script_and_has_the_version_of_the_wheel(wheel, program):
    assert program.read_bytes().startswith(b"\x7fELF")
    assert shell(program, "--version").split() == wheel.name.split("-")[:2]


def test_it_needs_only_glibc(wheel, venv, program, tmp_path):
    loader, allowed = [], [f"{venv}/"]
    if SYSROOT:
        assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 28
        folder = SYSROOT / "lib64"
        loader = [next(folder.glob("ld-linux*")), "--inhibit-cache", "--library-path", folder]
        allowed.append(f"{SYSROOT}/")

    def ask(*arguments):
        env = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": tmp_path / "loaded"}
        return shell(*loader, program, *arguments, env=env)

    assert ask("demo").startswith("DigitNamer (")
    assert "61,364" in ask("summary", ROOT / "data/digits.pt")
    np.savez_compressed(tmp_path / "deflated.npz", w=np.arange(5.0))
    assert json.loads(ask("stats", tmp_path / "deflated.npz", "--json"))["tensors"][0]["mean"] == 2
    zstd = unpack(tmp_path) / "assorted-ocdbt-2"
    (grid,) = json.loads(ask("stats", zstd, "grid", "--json"))["tensors"]
    assert grid["max"] == pytest.approx(np.load(f"{zstd}.npz")["grid"].max())

    log = "".join(path.read_text() for path in tmp_path.glob("loaded.*"))
    loaded = set(re.findall(r"calling init: (.*)", log))
    assert {"libzip", "libzstd", "libz"} <= set(re.findall(r"/tenscope-(\w+)\.so", str(loaded)))
    for path in loaded:
        is_glibc = re.match(r"(libc|libm|libdl|librt|libpthread)\.|ld-", Path(path).name)
        assert path.startswith(tuple(allowed)) or (is_glibc and not SYSROOT), path


def test_a_bucket_is_listed_with_the_libcurl_of_the_host(program, tmp_path):
    write_arrays(tmp_path / "bucket/model/model.safetensors", {"only.weight": (3, 4)})
    with MockS3(tmp_path) as s3:
        env = {**clean_env(tmp_path), **KEYS, "AWS_ENDPOINT_URL": s3.origin}
        assert "only.weight" in shell(program, "summary", "s3://bucket/model/", env=env)


def test_both_ways_to_start_the_agent(venv, program, lab):
    script = lab.folder / lab.write(WATCHED)
    python = venv / "bin/python"
    own = shell(python, "-m", "tenscope", script, program, env=lab.env)
    assert own.startswith(f"{venv}/") and "train.py" in own
    assert "train.py" in shell(program, "run", sys.executable, script, program, env=lab.env)
    assert agent_files(Path(own.splitlines()[0]).parent.parent) == agent_files(AGENT)
    names = shell(program, "run", "env", env={**lab.env, "TERM": "xterm-ghostty"})
    assert "ggml-agent" in names and not re.search(r"(?m)^TERMINFO=(hex|b64)", names)


@pytest.mark.parametrize("term", ["tmux-256color", "xterm-ghostty", "only-at-home"])
def test_the_explorer_finds_a_description(term, program, tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.write_text("only-at-home|a terminal,\n\tuse=tmux-256color,\n")
    shell("/usr/bin/tic", "-x", "-o", tmp_path / ".terminfo", source)
    monkeypatch.setattr(screen, "BINARY", str(program))
    with screen.Explorer("demo", env={"TERM": term, "HOME": tmp_path}, cwd="/") as ui:
        ui.see("vision_tower", "q quit")


def test_pip_builds_the_same_wheel(wheel, venv, tmp_path):
    shell(venv / "bin/python", "-m", "pip", "wheel", "-w", tmp_path, ROOT)
    assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()


def test_the_agent_installs_alone(venv, tmp_path):
    source = shutil.copytree(AGENT, tmp_path / "agent")
    shell(venv / "bin/python", "-m", "pip", "install", "--target", tmp_path / "site", source)
    assert agent_files(tmp_path / "site") == agent_files(AGENT)


def test_the_debian_package(tmp_path):
    package = newest("tenscope_*.deb")
    depends = shell("dpkg-deb", "--field", package, "Depends")
    for name in ("ncursesw", "uv", "cjson", "zip", "curl", "expat", "zstd"):
        assert f"lib{name}" in depends
    assert "zlib1g" in depends
    shell("dpkg", "-x", package, tmp_path)
    assert shell(tmp_path / "usr/bin/tenscope", "demo").startswith("DigitNamer (")
    assert agent_files(tmp_path / "usr/lib/python3/dist-packages") == agent_files(AGENT)
    assert b".TH" in gzip.decompress((tmp_path / "usr/share/man/man1/tenscope.1.gz").read_bytes())
    assert (tmp_path / "usr/share/bash-completion/completions/tenscope").is_file()
