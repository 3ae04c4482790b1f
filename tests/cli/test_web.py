"""Models behind http:// and https://, on any server that has ranges."""

import base64
import itertools
import json
import os
import shutil
import tarfile

import numpy as np
import pytest
from helpers import FIXTURES, output, refusal, report, run, tensors, write_arrays
from large_files import write_sparse
from servers import Reply, Server, clean_env, file_reply, no_ranges, redirect, status

ROWS = 3000  # of 1 KiB: the last lies far past what the first request brings
WEIGHT = np.arange(ROWS * 256, dtype=np.float32).reshape(ROWS, 256)
PAGE = {"Content-Type": "text/html; charset=utf-8"}, b"\n<!DOCTYPE html><title>Sign in</title>"


@pytest.fixture
def env(tmp_path):
    return clean_env(tmp_path)


@pytest.fixture
def site(tmp_path):
    write_arrays(tmp_path / "site" / "w.safetensors", {"w": WEIGHT})
    return tmp_path / "site"


@pytest.fixture
def server(site):
    with Server(site) as server:
        yield server


def last_row(source, env, **options):
    return run("show", source, "w[-1, :4]", env=env, **options)


def assert_reads(source, site, env):
    assert last_row(source, env).stdout == last_row(site / "w.safetensors", env).stdout


def is_later(request):
    return bool(request.range and request.range[0])


def write_shards(folder, names=("a", "b", "c"), index=True):
    files = {n: f"model-0000{i + 1}-of-0000{len(names)}.safetensors" for i, n in enumerate(names)}
    for name, file in files.items():
        write_arrays(folder / file, {name: (2, 3)})
    if index:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text('{"model_type": "made-up-family"}')


@pytest.mark.parametrize(
    "name",
    [
        "core/types.safetensors",
        "core/types.npz",
        "gguf/blocks.gguf",
        "gguf/split-00002-of-00003.gguf",
        "onnx/external.onnx",
        "pytorch/fsdp",
        "packed/gptq4-v1/",
        "packed/fp8-blocks",
        "packed/awq4/model.safetensors",
    ],
)
def test_a_url_reads_as_the_file_does(name, env):
    with Server(FIXTURES) as server:
        for command in ("summary", "stats"):
            remote = report(command, server.url(name), env=env)["tensors"]
            local = report(command, FIXTURES / name)["tensors"]
            assert json.dumps(remote).replace(server.origin, str(FIXTURES)) == json.dumps(local)


def test_one_request_lists_a_file(server, env):
    assert list(tensors(server.url("w.safetensors"), env=env)) == ["w"]
    (request,) = [each for each in server.log if each.path == "/w.safetensors"]
    assert request.method == "GET" and request.bytes < 200_000


def test_an_empty_file_is_called_so(server, site, env):
    (site / "empty.gguf").touch()
    assert "the file is empty" in refusal("summary", server.url("empty.gguf"), env=env)


@pytest.mark.parametrize("folder", ["a b", "100% é+=&", "what?#"])
def test_names_that_need_escaping(server, site, env, folder):
    write_shards(site / folder)
    source = server.url(f"{folder}/model.safetensors.index.json")
    assert list(tensors(source, env=env)) == ["a", "b", "c"]


def test_a_space_may_be_typed_as_it_is(server, site, env):
    write_shards(site / "my run")
    assert list(tensors(f"{server.origin}/my run/", env=env)) == ["a", "b", "c"]


def test_a_url_is_sent_as_it_was_written(server, site, env):
    write_shards(site / "o" / "a=b")
    start, query = "/o%2fa=b%2F", "?z=%2b&a=1"
    assert (
        len(tensors(f"{server.origin}{start}model.safetensors.index.json{query}#x", env=env)) == 3
    )
    assert all(r.target.startswith(start) and r.target.endswith(query) for r in server.log)


@pytest.mark.parametrize("index", [True, False])
def test_a_shard_brings_the_others_and_the_config(server, site, env, index):
    write_shards(site / "run", index=index)
    source = server.url("run/model-00002-of-00003.safetensors")
    assert list(tensors(source, env=env)) == ["a", "b", "c"]
    assert "made-up-family" in output("info", source, env=env)


@pytest.mark.parametrize("name", ["Qwen2.5-7B", "Qwen2.5-7B/", "Qwen2.5-7B//"])
@pytest.mark.parametrize("answer", [None, status(403), status(200, *PAGE)])
def test_a_folder_is_found_by_the_usual_names(server, site, env, name, answer):
    write_shards(site / "Qwen2.5-7B")
    if answer:
        server.inject(answer, times=None, when=lambda r: not (site / r.path[1:]).is_file())
    result = run("summary", server.url(name), "--json", env=env)
    assert [row["path"] for row in json.loads(result.stdout)["tensors"]] == ["a", "b", "c"]
    assert result.stderr == ""


def test_the_top_of_a_site_is_a_folder(server, site, env):
    write_shards(site)
    assert list(tensors(server.origin, env=env)) == ["a", "b", "c"]


def test_a_pipeline_names_its_folders(server, site, env):
    parts = {"unet": ["diffusers", "UNet"], "vae": ["diffusers", "VAE"], "off": [None, None]}
    parts["scheduler"] = ["diffusers", "EulerScheduler"]
    for name in ("unet", "vae"):
        write_arrays(site / "sd" / name / "diffusion_pytorch_model.safetensors", {"w": (2,)})
    (site / "sd" / "model_index.json").write_text(json.dumps(parts))
    result = run("summary", server.url("sd/"), "--json", env=env)
    assert [row["path"] for row in json.loads(result.stdout)["tensors"]] == ["unet.w", "vae.w"]
    assert result.stderr == ""


def test_a_folder_without_usual_names_says_what_to_do(server, env):
    assert "name the file of the weights" in refusal("summary", server.url(""), env=env)
    assert "if it is a folder, name the file" in refusal("summary", server.url("run"), env=env)


@pytest.mark.parametrize("answer", [None, status(400), status(401), status(403)])
def test_a_link_to_one_file_has_no_configs(server, site, env, answer):
    """Without an answer, the server ignores the name."""
    weights = site / "w.safetensors"
    if answer:
        server.inject(answer, path=".json", times=None)
    server.inject(lambda request, _: file_reply(request, weights), times=None)
    about = output("info", server.url("token/model.safetensors"), env=env)
    assert "config" not in about and not any(map(is_later, server.log))


@pytest.mark.parametrize(("name", "most"), [("w.safetensors", 1), ("run/", 2), ("run", 4)])
def test_few_round_trips(site, env, name, most):
    write_shards(site / "run")
    with Server(site, lockstep=True) as server:
        assert tensors(server.url(name), env=env)
        assert server.round_trips <= most


def test_a_name_that_fails_is_not_taken_for_absent(server, site, env):
    write_shards(site / "run")
    write_arrays(site / "run" / "adapter_model.safetensors", {"lora": (2,)})
    server.inject(status(501), path="index.json", times=None)
    assert "HTTP 501" in refusal("summary", server.url("run/"), env=env)


def test_a_path_leads_into_an_archive(server, site, env):
    write_shards(site / "run")
    with tarfile.open(site / "runs.tar", "w") as archive:
        archive.add(site / "run", "inner")
    assert list(tensors(server.url("runs.tar/inner"), env=env)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("fault", "query", "words"),
    [
        (status(404), "", "no such file"),
        (status(401), "", "write USER:PASSWORD@"),
        (status(403), "", "access is denied"),
        (status(403), "?sig=1", "may have expired: get a new one"),
        (status(200, *PAGE), "", "a web page, not a file"),
        (no_ranges(), "", "ranges"),
        (status(206, {"Content-Range": "bytes 0-131071/*"}, bytes(131072)), "", "tell its size"),
    ],
)
def test_each_refusal_has_its_message(server, env, fault, query, words):
    server.inject(fault, times=None)
    line = refusal("summary", server.url("w.safetensors") + query, env=env)
    assert words in line and server.url("w.safetensors") in line


@pytest.mark.parametrize("fault", [status(200, *PAGE), status(403)], ids=["index", "no index"])
def test_a_folder_of_unusual_names_is_not_taken_for_a_bad_link(server, env, fault):
    server.inject(fault, when=lambda request: request.path == "/splits")
    assert "folder, name the file" in refusal("summary", server.url("splits"), env=env)


def test_weights_may_be_served_as_html(server, site, env):
    def mislabel(request, answer):
        return file_reply(request, site / request.path[1:], headers=PAGE[0])

    server.inject(mislabel, times=None)
    assert_reads(server.url("w.safetensors"), site, env)


def test_a_denied_shard_is_not_called_missing(server, site, env):
    write_shards(site)
    server.inject(status(403), path="00002", times=None)
    source = server.url("model.safetensors.index.json") + "?sig=1"
    result = run("summary", source, env=env, status=None)
    assert "signed for one file only" in result.stdout + result.stderr


@pytest.mark.parametrize("url", ["http://", "https://me:se/cret@127.0.0.1/a", "http://a:b/%00"])
def test_a_url_that_is_not_valid(url, env):
    line = refusal("summary", url, env=env)
    assert "not a valid URL" in line and "cret" not in line


class Versions(Server):
    """Gives each file this ETag, or none. A careless one ignores conditions."""

    etag, is_careless = None, False

    def answer(self, request):
        if self.is_careless:
            del request.headers["If-Match"]
            del request.headers["If-Unmodified-Since"]
        return file_reply(request, self.folder / request.path[1:], self.etag)


@pytest.mark.parametrize(
    ("etag", "condition"),
    [('"one"', "If-Match"), ('W/"one"', "If-Unmodified-Since"), ("", "If-Unmodified-Since")],
)
def test_later_requests_are_for_the_same_version(site, env, etag, condition):
    with Versions(site) as server:
        server.etag = etag
        assert_reads(server.url("w.safetensors"), site, env)
        later = list(filter(is_later, server.log))
        assert later and all(each.headers[condition] for each in later)


@pytest.mark.parametrize("is_careless", [False, True])
@pytest.mark.parametrize("etag", [None, ""])
@pytest.mark.parametrize("change", ["newer", "older", "longer", "removed"])
def test_two_versions_are_never_mixed(site, env, is_careless, etag, change):
    path = site / "w.safetensors"
    then = path.stat().st_mtime

    def replace(request, answer):
        write_arrays(path, {"w": -WEIGHT, **({"more": (1,)} if change == "longer" else {})})
        os.utime(path, (then, then + {"newer": 9, "older": -9}.get(change, 0)))
        if change == "removed":
            path.unlink()
        return answer(request)

    with Versions(site) as server:
        server.etag, server.is_careless = etag, is_careless
        server.inject(replace, when=is_later)
        line = refusal("show", server.url("w.safetensors"), "w[-1, :4]", env=env)
        assert "changed or removed on the server" in line


def test_a_query_may_choose_the_file(site, env):
    """Both have one size and one ETag, yet the kept header of one is not that of the other."""
    for name in "ab":
        write_arrays(site / name, {f"{name}{i:0200}": (1,) for i in range(1000)})

    class Script(Server):
        def answer(self, request):
            return file_reply(request, site / request.query["id"], '"1"')

    with Script() as server:
        server.inject(status(404), times=None, when=lambda request: request.path != "/get")
        for name in "ab":
            found = tensors(server.url("get") + f"?id={name}", env=env)
            assert {path[0] for path in found} == {name}


def test_secrets_reach_the_server_and_nothing_else(server, site, env, tmp_path):
    write_shards(site)
    login = "Basic " + base64.b64encode(b"some one:p@ss-hush").decode()

    def lacks_secrets(request):
        return request.headers["Authorization"] != login or request.query != {"sig": "hush"}

    server.inject(status(401), times=None, when=lacks_secrets)
    start = server.origin.replace("//", "//some%20one:p%40ss-hush@")
    source = f"{start}/model.safetensors.index.json?sig=hush"
    commands = [["summary"], ["summary", "--json"], ["info"], ["dump"], ["check"], ["stats"]]
    results = [run(*command, source, env=env) for command in commands]
    assert not any(map(lacks_secrets, server.log))
    (site / "model-00002-of-00003.safetensors").unlink()
    results.append(run("check", source, env=env, status=1))
    results.append(run("show", source, "absent", env=env, status=2))
    results.append(run("diff", source, f"{start}/absent.gguf?sig=hush", env=env, status=2))
    results.append(run("info", source.replace("p%40ss", "wrong"), env=env, status=2))
    assert "refuses this user and password" in results[-1].stderr
    assert not any("hush" in result.stdout + result.stderr for result in results)
    kept = [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert not any(b"hush" in path.read_bytes() for path in kept)


class Signer(Server):
    """Redirects to a second server, with a signature that serves `uses` requests or one range."""

    def __init__(self, folder, uses=None):
        super().__init__()
        self.uses, self.signed, self.numbers = uses, {}, itertools.count()
        self.files = Server(folder)
        self.files.inject(self.check, times=None)

    def close(self):
        self.files.close()
        super().close()

    def answer(self, request):
        if not (self.files.folder / request.path[1:]).is_file():
            return Reply(404)
        signature = str(next(self.numbers))
        self.signed[signature] = request.range, itertools.count()
        return redirect(f"{self.files.url(request.path[1:])}?sig={signature}")(request, None)

    def check(self, request, answer):
        signed_range, used = self.signed[request.query["sig"]]
        is_valid = next(used) < self.uses if self.uses else request.range == signed_range
        return answer(request) if is_valid else Reply(403)


def test_a_redirect_is_followed_once(site, env):
    with Signer(site, uses=1000) as server:
        assert_reads(server.url("w.safetensors").replace("//", "//me:hush@"), site, env)
        assert len(server.signed) == 1 and len(server.files.log) > 1
        assert not any(request.headers["Authorization"] for request in server.files.log)


@pytest.mark.parametrize("uses", [1, 2, None])
def test_a_redirect_that_has_expired_is_followed_again(site, env, uses):
    write_arrays(site / "w.safetensors", {"w": np.tile(WEIGHT, (8, 1))})
    with Signer(site, uses) as server:
        remote = report("stats", server.url("w.safetensors"), env=env)["tensors"]
        assert remote == report("stats", site / "w.safetensors")["tensors"]
        assert len(server.signed) > 1


def test_a_path_that_exists_wins(server, site, env, tmp_path):
    source = server.url("w.safetensors")
    (tmp_path / source).parent.mkdir(parents=True)
    shutil.copy(site / "w.safetensors", tmp_path / source)
    assert list(tensors(source, env=env, cwd=tmp_path)) == ["w"]
    assert server.log == []


def test_kept_headers_are_not_believed_against_the_first_bytes(site, env):
    """As when a file is written twice in a second, or a package gives it its date."""
    with Versions(site) as server:
        server.etag = '"same"'
        for name in "ab":
            write_arrays(site / "w.safetensors", {name: WEIGHT})
            assert list(tensors(server.url("w.safetensors"), env=env)) == [name]


def write_many_shards(folder, count):
    """Each is longer than what its first request brings."""
    files = {f"w{i}": f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)}
    for name, file in files.items():
        write_sparse(folder / file, {name: (512, 512)})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def test_more_shards_than_their_first_bytes_fit_in_memory(site, env):
    count = 700
    write_many_shards(site, count)

    def after_all_others(request, answer):
        server.wait_for(lambda log: any(f"{count:05}-of" in each.path for each in log))
        return answer(request)

    with Server(site, lockstep=True) as server:
        server.inject(after_all_others, path="00001-of")
        assert len(tensors(server.url("model.safetensors.index.json"), env=env)) == count
        assert len(server.log) <= 2 * count and server.round_trips < count / 10


def test_first_bytes_count_towards_the_limit(server, site, env):
    write_many_shards(site, 300)
    source = server.url("model.safetensors.index.json")
    assert "raise it with --max-download" in refusal(
        "summary", source, "--max-download", "1MiB", env=env
    )
    assert len(server.log) < 100  # those that were in flight together
