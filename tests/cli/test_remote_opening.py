"""What opening a remote source costs, and what is kept for the next time."""

import json
import resource
import shutil
import signal
import tarfile

import numpy as np
import pytest
from helpers import FIXTURES, capped, output, refusal, report, run, tensors, write_arrays
from mock_s3 import KEYS, MockS3
from servers import Server, clean_env, status

SHARDS = 12
READ_FILES = (".safetensors", ".json")


@pytest.fixture
def served(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def env(tmp_path):
    return clean_env(tmp_path)


def write_index(path, places):
    path.write_text(json.dumps({"weight_map": places}))


def write_sharded(folder, per_shard, shards=SHARDS):
    places = {}
    for shard in range(1, shards + 1):
        name = f"model-{shard:05}-of-{shards:05}.safetensors"
        names = [f"layers.{shard}.mlp.experts.{i}.down_proj.weight" for i in range(per_shard)]
        write_arrays(folder / name, dict.fromkeys(names, (100_000 // per_shard,)))
        places.update(dict.fromkeys(names, name))
    write_index(folder / "model.safetensors.index.json", places)
    (folder / "config.json").write_text('{"architectures": ["Tiny"]}')
    return folder


def shapes(source, **options):
    return {path: (row["dtype"], row["shape"]) for path, row in tensors(source, **options).items()}


def later_ranges(server):
    """The requests besides those that learn a file's size and version."""
    return [each for each in server.log if each.range[0] > 0]


def test_long_headers_of_all_shards_are_fetched_together_and_once(served, env):
    write_sharded(served, per_shard=2000)
    with Server(served, lockstep=True) as server:
        assert shapes(server.url(), env=env) == shapes(served)
        assert server.round_trips == 4  # names, the index, the shards' sizes, their headers
        assert len([each for each in server.log if "-of-" in each.path]) == 2 * SHARDS
        server.reset()
        assert shapes(server.url(), env=env) == shapes(served)
        assert not later_ranges(server)


def test_numbered_shards_without_an_index_are_asked_for_together(served, env):
    write_sharded(served, per_shard=2)
    (served / "model.safetensors.index.json").unlink()
    with Server(served, lockstep=True) as server:
        source = server.url(f"model-00003-of-{SHARDS:05}.safetensors")
        assert shapes(source, env=env) == shapes(served)
        assert server.round_trips == 3  # the shard, an index, the others


def test_the_parts_of_a_pipeline_are_asked_for_together(served, env):
    parts = [f"part{i}" for i in range(8)]
    (served / "model_index.json").write_text(json.dumps(dict.fromkeys(parts, ["a", "Model"])))
    for part in parts:
        write_sharded(served / part, per_shard=2, shards=1)
        (served / part / "model.safetensors.index.json").unlink()
        next((served / part).glob("*.safetensors")).rename(served / part / "model.safetensors")
    with Server(served, lockstep=True) as server:
        assert shapes(server.url(), env=env) == shapes(served)
        assert server.round_trips == 3  # the manifest, the parts' files, their rarer configs


def test_a_file_that_has_changed_is_not_read_from_what_was_kept(served, env):
    with Server(served) as server:
        for name in "ab":
            arrays = {f"{name}.{i}.a_long_name_for_a_long_header": (1,) for i in range(3000)}
            write_arrays(served / "next", arrays).rename(served / "w.safetensors")
            assert set(tensors(server.url("w.safetensors"), env=env)) == set(arrays)


def test_a_full_disk_keeps_nothing_and_stops_nothing(served, env, tmp_path):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    write_sharded(served, per_shard=2)
    with Server(served) as server:
        assert shapes(server.url(), env=env, preexec_fn=small_files) == shapes(served)
    assert not list((tmp_path / "home/.cache/tenscope/headers").iterdir())


def test_no_secret_is_shown_or_kept(served, env, tmp_path):
    write_arrays(served / "w.safetensors", {"w": (2,)})
    with Server(served) as server:
        plain = server.url("w.safetensors")
        source = plain.replace("//", "//me:hunter2@") + "?signature=hunter2"
        shown = [output(command, source, env=env) for command in ("tree", "info", "dump")]
        shown.append(refusal("show", source, "absent", env=env))
        assert report("info", source, env=env)["source"] == plain
    kept = [path.read_bytes() for path in (tmp_path / "home/.cache/tenscope/headers").iterdir()]
    assert len(kept) == 1
    assert b"hunter2" not in kept[0] + "".join(shown).encode()


def test_a_path_that_exists_wins(served, env, tmp_path):
    with Server(served) as server:
        source = server.url("w.safetensors")
        write_arrays(tmp_path / source, {"local": (2,)})
        assert set(tensors(source, env=env, cwd=tmp_path)) == {"local"}
        assert not server.log


def test_the_config_that_an_option_names_is_local(served, env, tmp_path):
    write_sharded(served, per_shard=2, shards=2)
    (tmp_path / "mine.json").write_text('{"architectures": ["Mine"]}')
    with Server(served) as server:
        shown = output("tree", server.url(), "--config", "mine.json", env=env, cwd=tmp_path)
        assert "Mine" in shown
        line = refusal("tree", server.url(), "--config", server.url("mine.json"), env=env)
        assert "--config names a local file" in line
        assert not any("mine" in each.path for each in server.log)


def test_a_failure_to_ask_is_not_taken_for_a_missing_file(served, env):
    write_sharded(served, per_shard=2, shards=2)
    (served / "model.safetensors.index.json").unlink()
    with Server(served) as server:
        server.inject(status(418), path="model-00002", times=None)
        assert "418" in refusal("tree", server.url("model-00001-of-00002.safetensors"), env=env)


def test_a_path_leads_into_a_remote_archive(served, env, tmp_path):
    weights = write_arrays(tmp_path / "w.safetensors", {"w": np.arange(4, dtype=np.int32)})
    with tarfile.open(served / "run.tar", "w") as archive:
        archive.add(weights, "best/w.safetensors")
        archive.add(FIXTURES / "gguf/little.gguf", "other/little.gguf")
    with Server(served) as server:
        source = server.url("run.tar/best/w.safetensors")
        assert "[0, 1, 2, 3]" in output("show", source, "w", env=env)


def test_a_missing_file_is_asked_for_once(served, env):
    with Server(served) as server:
        assert "w.gguf" in refusal("tree", server.url("a/v1.5/b/w.gguf"), env=env)
        assert len(server.log) == 1


@pytest.mark.parametrize(
    "name",
    [
        "core/types.npz",
        "gguf/little.gguf",
        "onnx/control.onnx",
        "pytorch/export.pt2",
        "pytorch/script.pt",
        "pytorch/tar.pth",
        "pytorch/views_legacy.pt",
    ],
)
def test_each_format_gives_what_it_does_locally_from_kept_headers_too(served, env, name):
    local = shutil.copy(FIXTURES / name, served)
    expected = output("stats", local)
    with Server(served) as server:
        for _ in range(2):
            source = server.url(name.partition("/")[2])
            assert output("stats", source, env=env).replace(source, str(local)) == expected


def in_bucket(server, tmp_path):
    return clean_env(tmp_path, AWS_ENDPOINT_URL=server.origin, **KEYS)


@pytest.mark.parametrize(
    "name",
    [
        "deepspeed/stage3_bf16_3",
        "deepspeed/kinds/experts",
        "deepspeed/kinds/pipeline",
        "packed/gptq4-v1",
        "packed/nf4",
        "pytorch/fsdp",
        "pytorch/sharded",
    ],
)
def test_each_kind_of_folder_gives_what_it_does_locally(tmp_path, name):
    with MockS3(FIXTURES) as server:
        env = in_bucket(server, tmp_path)
        for command in ("stats", "check"):
            local = run(command, FIXTURES / name, status=None)
            remote = run(command, f"s3://{name}", env=env, status=local.returncode)
            assert remote.stdout.replace("s3:/", str(FIXTURES)) == local.stdout
        server.reset()
        output("summary", f"s3://{name}", env=env)
        assert not [each for each in server.log if each.range and each.range[0] > 0]


def test_the_files_of_a_trainer_are_checked_without_a_second_listing(served, tmp_path):
    folder = write_sharded(served / "bucket/run", per_shard=2, shards=2)
    write_arrays(folder / "optimizer.safetensors", {"moment": np.float32([1, np.nan])})
    (folder / "trainer_state.json").write_text('{"log_history": [{"loss": NaN}]}')
    local = run("check", folder, status=1).stdout
    assert "optimizer.safetensors" in local and "trainer_state.json" in local
    with MockS3(served) as server:
        env = in_bucket(server, tmp_path)
        output("summary", "s3://bucket/run", env=env)
        to_open = len([each for each in server.log if not each.path.endswith(READ_FILES)])
        server.reset()
        remote = run("check", "s3://bucket/run", env=env, status=1).stdout
        assert len([each for each in server.log if not each.path.endswith(READ_FILES)]) == to_open
    assert remote.replace("s3:/", str(served)) == local


def test_the_ranks_and_the_folders_of_a_run_are_asked_for_together(served, tmp_path):
    with MockS3(served, lockstep=True) as server:
        costs = []
        for name, steps in (("stage1_fp32_1", 1), ("stage2_bf16_3", 6)):
            folder = shutil.copytree(FIXTURES / "deepspeed" / name, served / "bucket" / name)
            for step in range(steps):
                shutil.copytree(folder / "global_step2", folder / f"global_step1{step}")
            server.reset()
            output("summary", f"s3://bucket/{name}/", env=in_bucket(server, tmp_path))
            costs.append(server.round_trips)
        assert costs[1] == costs[0] + 1  # the first rank says how many others there are


def test_many_requests_in_flight_fit_a_small_address_space(served, env):
    write_sharded(served, per_shard=1, shards=100)
    with Server(served, lockstep=True) as server:
        assert len(tensors(server.url(), env=env, preexec_fn=capped)) == 100
