"""Real models on the Hub give the same output where they are as when they are downloaded."""

import pytest
from alike import assert_alike
from downloads import download
from helpers import NETWORK, report
from servers import clean_env

WEIGHTS = "model.safetensors"


@pytest.fixture
def env(tmp_path):
    """With an empty download cache, or nothing would be read remotely."""
    return clean_env(tmp_path, **{**NETWORK, "HF_HUB_CACHE": tmp_path / "empty"})


@pytest.mark.parametrize(
    ("name", "inside", "files"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "", [WEIGHTS, "modules.json"]),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "", [WEIGHTS]),
        ("openai-community/gpt2", WEIGHTS, [WEIGHTS]),
        ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", ["onnx/model.onnx"]),
    ],
)
def test_a_model_reads_as_its_download_does(env, name, inside, files):
    snapshot = download(name, "config.json", *files)
    source = f"hf://{name}/{inside}".rstrip("/")
    pinned = f"hf://{name}@{snapshot.name}/{inside}".rstrip("/")
    assert f"this version is {pinned}" in report("info", source, env=env)["notes"]
    assert_alike(source, snapshot / inside, env)
    assert not report("diff", "--keys", pinned, snapshot / inside, env=env)["differs"]


def test_a_downloaded_file_is_not_fetched_again(env):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    snapshot = download(name, "config.json", WEIGHTS)
    env["HF_HUB_CACHE"] = str(snapshot.parents[2])
    there = report("stats", f"hf://{name}/{WEIGHTS}", "--max-download", "2MiB", env=env)
    assert there["tensors"] == report("stats", snapshot / WEIGHTS)["tensors"]
