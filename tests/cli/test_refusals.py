"""A refusal names what the thing is and the next step, and calls no sound file damaged."""

import bz2
import gzip
import lzma
import os
import re
import subprocess
import zipfile
import zlib

import pytest
from helpers import ROOT, output, refusal, report, run, write_arrays

SAMPLE = ROOT / "data" / "digits.pt"
DAMAGE = re.compile("damaged|cut short|ends early|unknown format")


def assert_named(path, *words, **options):
    message = refusal("summary", path, **options).replace(os.path.dirname(path), "")
    assert all(word in message for word in words), message
    assert not DAMAGE.search(message)


@pytest.mark.parametrize(
    ("compress", "tool"),
    [
        (gzip.compress, "gunzip"),
        (lzma.compress, "unxz"),
        (lambda data: lzma.compress(data, lzma.FORMAT_ALONE), "unlzma"),
        (bz2.compress, "bunzip2"),
        (zlib.compress, "zlib"),
    ],
)
def test_compressed_files(tmp_path, compress, tool):
    (tmp_path / "model.pt").write_bytes(compress(SAMPLE.read_bytes()[:2000]))
    assert_named(tmp_path / "model.pt", "compressed with", tool)


@pytest.mark.parametrize(
    ("name", "content", "word"),
    [
        ("saved_model.pb", b"\x08\x01\x12\x02\x0a\x00", "TensorFlow"),
        ("model.ckpt.data-00000-of-00001", b"\1\2\3\4", "TensorFlow checkpoint"),
        ("ggml-base.bin", b"lmgg\x99\xca\0\0", "GGML"),
        ("openvino_model.bin", b"\1\2\3\4", "OpenVINO"),
        ("pytorch_model.bin", b"Entry not found", "server's refusal"),
        ("model.safetensors", b'{"error":"Invalid credentials"}', "server's refusal"),
        ("model.safetensors", b"../../blobs/12ab", "link"),
        ("model.safetensors", bytes(4000), "unfinished download"),
    ],
)
def test_other_things_by_file_and_by_folder(tmp_path, name, content, word):
    (tmp_path / name).write_bytes(content)
    assert_named(tmp_path / name, word, ";")
    assert_named(tmp_path, word, name)


@pytest.mark.parametrize(
    ("name", "content", "word"),
    [
        ("tokenizer.json", b'{"version": "1.0"}', "tokenizer"),
        ("spiece.model", b"\x0a\x0e\x0a\x05<unk>", "tokenizer"),
        ("model.onnx_data", b"\1\2\3\4", "name the .onnx"),
        ("m.json", b'{"tenscope": 1,}', "trailing comma"),
        ("m.json", b'{"tenscope": 1, "tensors": [{"path": "a,]"},\n]}', "trailing comma"),
        ("m.json", b'{"tenscope": 1 // one\n}', "comment"),
        ("m.json", b'// by hand\n{"tenscope": 1}', "comment"),
        ("m.json", b"{'tenscope': 1}", "single quotes"),
        ("m.json", b'{"a": 1}\n{"a": 2}\n', "JSON Lines"),
        ("m.json", '{"tenscope": 1}'.encode("utf-16"), "UTF-16"),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "b",}}', "trailing comma"),
    ],
)
def test_what_lies_beside_a_model(tmp_path, name, content, word):
    (tmp_path / name).write_bytes(content)
    assert_named(tmp_path / name, word)


def test_folders_and_archives_of_other_tools(tmp_path):
    with zipfile.ZipFile(SAMPLE) as archive:
        archive.extractall(tmp_path / "model.pt")
    (pickle,) = tmp_path.rglob("data.pkl")
    for source in (tmp_path, tmp_path / "model.pt", pickle.parent, pickle):
        assert_named(source, "unzipped")
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", b"\x89HDF")
    assert_named(tmp_path / "m.keras", "Keras")


@pytest.mark.parametrize("ending", [".incomplete", ".part", ".crdownload"])
def test_an_unfinished_download(tmp_path, ending):
    path = tmp_path / f"model.pt{ending}"
    path.write_bytes(SAMPLE.read_bytes()[:3000])
    for source in (path, tmp_path, tmp_path / "model.pt"):
        assert_named(source, "an unfinished download", ending)
    write_arrays(tmp_path / "model-00001-of-00002.safetensors", {"a": (1,)})
    assert "a download is unfinished" in run("tree", tmp_path, status=2).stderr


def test_a_cache_that_is_still_fetching(tmp_path):
    snapshot = tmp_path / "models--a--b" / "snapshots" / "aa"
    snapshot.mkdir(parents=True)
    assert "hf download a/b" in refusal("tree", snapshot)
    (tmp_path / "models--a--b" / "blobs").mkdir()
    (tmp_path / "models--a--b" / "blobs" / "12ab.incomplete").touch()
    for source in (snapshot, snapshot.parent, snapshot.parent.parent):
        assert_named(source, "an unfinished download")


def test_a_file_that_aria2_is_filling_is_not_trusted(tmp_path):
    path = write_arrays(tmp_path / "model.safetensors", {"a": (1,)})
    (tmp_path / "model.safetensors.aria2").touch()
    for source in (path, tmp_path):
        assert "an unfinished download" in run("stats", source, status=2).stderr


def test_a_dump_can_be_piped_back(tmp_path):
    dump = output("dump", SAMPLE)
    assert output("tree", "-", input=dump) == output("tree", SAMPLE)
    assert report("summary", "-", input=dump)["totals"] == report("summary", SAMPLE)["totals"]
    run("diff", "--keys", "-", "-", input=dump)
    assert "nothing came" in refusal("tree", "-", stdin=subprocess.DEVNULL)
    with SAMPLE.open("rb") as file:
        assert "name their file" in refusal("tree", "-", stdin=file)
    assert "standard input: the JSON ends early" in refusal("tree", "-", input=dump[:-3])
    os.mkfifo(tmp_path / "pipe")
    assert_named(tmp_path / "pipe", "a pipe", "write -")
