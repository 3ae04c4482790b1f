"""Models of many files take no round trip for each."""

import shutil

import numpy as np
import onnx_files
import pytest
from helpers import FIXTURES, output, refusal, write_arrays
from mock_s3 import KEYS, MockS3
from onnx_files import field, weight
from servers import Server, clean_env


def in_bucket(server, home):
    return clean_env(home, AWS_ENDPOINT_URL=server.origin, **KEYS)


@pytest.mark.parametrize(
    ("name", "trips"),
    [("pytorch/fsdp", 4), ("pytorch/sharded", 4), ("megatron/core_0_14/iter_0000007", 4)],
)
def test_the_ranks_of_a_distributed_checkpoint(tmp_path, name, trips):
    with Server(FIXTURES, lockstep=True) as server:
        remote = output("stats", server.url(f"{name}/"), env=clean_env(tmp_path))
        assert remote == output("stats", FIXTURES / name)
        assert server.round_trips <= trips


def test_onnx_with_a_file_for_each_tensor(tmp_path):
    weights = []
    for i in range(20):
        np.float32([i, -i]).tofile(tmp_path / f"w{i}")
        location = field(13, field(1, "location"), field(2, f"w{i}"))
        weights.append(weight(f"w{i}", [2], location, field(14, 1)))
    path = onnx_files.write(tmp_path, *weights)
    with Server(tmp_path, lockstep=True) as server:
        remote = output("stats", server.url(path.name), env=clean_env(tmp_path))
        assert remote == output("stats", path)
        assert server.round_trips == 4  # the model, two files, all others


def test_the_small_files_of_a_trainers_ranks(tmp_path):
    folder = tmp_path / "bucket/run"
    write_arrays(folder / "model.safetensors", {"w": np.float32([1, 2])})
    for rank in range(20):
        shutil.copy(FIXTURES / "pytorch/bare.pt", folder / f"rng_state_{rank}.pth")
    with MockS3(tmp_path, lockstep=True) as server:
        remote = output("check", "s3://bucket/run/", env=in_bucket(server, tmp_path))
        assert remote == output("check", folder) and "19 more files" in remote
        assert server.round_trips == 3  # the listing, the model, the ranks


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "bucket/run"
    for step in (1, 2, 3):
        arrays = {"model.head.weight": np.float32([step]), f"only{step}": np.float32([-step])}
        write_arrays(folder / f"checkpoint-{step}/model.safetensors", arrays)
    write_arrays(folder / "checkpoint-3/optimizer.safetensors", {"moment": np.float32([7])})
    return folder


@pytest.mark.parametrize("name", ["model.haed.weight", "model.*.bias", "haed[:2]"])
def test_a_mistyped_name_opens_no_sibling(run, tmp_path, name):
    with MockS3(tmp_path) as server:
        remote = refusal("show", "s3://bucket/run", name, env=in_bucket(server, tmp_path))
        assert remote.replace("s3:/", str(tmp_path)) == refusal("show", run, name)
        opened = {each.path for each in server.log if each.path.endswith(".safetensors")}
        assert opened == {"/bucket/run/checkpoint-3/model.safetensors"}


@pytest.mark.parametrize(
    "name",
    [
        "checkpoint-1.only1",
        "checkpoint-2.model.head.weight[:1]",
        "checkpoint-3.only3",
        "*.only2",
        "checkpoint-1-2.model.*",
    ],
)
def test_a_name_in_a_sibling_is_found(run, tmp_path, name):
    command = "show" if name.endswith("]") else "stats"
    with MockS3(tmp_path) as server:
        remote = output(command, "s3://bucket/run", name, env=in_bucket(server, tmp_path))
        assert remote == output(command, run, name)
