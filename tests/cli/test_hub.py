"""hf:// sources, against the mock Hub."""

import json
import shutil
import socket

import numpy as np
import pytest
from alike import assert_alike
from helpers import FIXTURES, ROOT, output, refusal, report, run, tensors, write_arrays
from mock_hub import Hub, as_json
from servers import Reply, cut_body, redirect, stall, status

NAME = "org/tiny"
SOURCE = f"hf://{NAME}"
MODEL = "model.safetensors"


def sharded(folder, count=3, start=0):
    """Each shard is too long to be fetched whole with its header."""
    weight_map = {}
    for i in range(count):
        name = f"model-{i + 1:05}-of-{count:05}.safetensors"
        write_arrays(folder / name, {f"w{i}": np.arange(1 << 19, dtype="f4") + start + i})
        weight_map[f"w{i}"] = name
    (folder / f"{MODEL}.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text('{"architectures": ["TinyModel"]}')
    return folder


def single(folder, value=0, name=MODEL):
    write_arrays(folder / name, {"w": np.arange(1 << 19, dtype="f4") + value})
    return folder


def element(source, env, tensor="w", at=400_000):
    return report("show", source, f"{tensor}[{at}]", env=env)["values"] - at


@pytest.fixture
def hub():
    with Hub() as hub:
        yield hub


@pytest.fixture(params=["hub", "mirror"])
def either(request):
    with Hub(mirror=request.param == "mirror", page_size=2) as hub:
        yield hub


@pytest.fixture
def env(request, tmp_path):
    hub = request.getfixturevalue("either" if "either" in request.fixturenames else "hub")
    return hub.env(tmp_path)


def download(hub, cache, commit, name=NAME, leave_out=()):
    """Lays out a commit as the Hub's client does, and returns the repository's folder."""
    top = cache / f"models--{name.replace('/', '--')}"
    for path, file in hub.repositories[name].commits[commit].items():
        if path not in leave_out:
            link, blob = top / "snapshots" / commit / path, top / "blobs" / file.etag
            for each in link, blob, top / "refs" / "main":
                each.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copy(file.path, blob))
    (top / "refs" / "main").write_text(commit)
    return top


@pytest.mark.parametrize(
    "source",
    [
        ROOT / "data" / "digits",
        FIXTURES / "packed" / "gptq4-v2",
        FIXTURES / "pytorch" / "sharded",
        FIXTURES / "gguf" / "split-00002-of-00003.gguf",
        FIXTURES / "onnx" / "external.onnx",
    ],
    ids=lambda path: path.name,
)
def test_a_repository_reads_as_its_download_does(either, env, source):
    folder = source if source.is_dir() else source.parent
    either.publish(NAME, folder)
    remote = SOURCE if source.is_dir() else f"{SOURCE}/{source.name}"
    assert_alike(remote, source, env)


def test_a_large_tensor_reads_as_its_download_does(either, env, tmp_path):
    random = np.random.default_rng(0)
    arrays = {"large": random.random((2048, 1024), "f4"), "small": random.random(7, "f4")}
    either.publish(NAME, write_arrays(tmp_path / "m" / MODEL, arrays).parent)
    assert_alike(SOURCE, tmp_path / "m", env)
    assert either.bytes + either.cdn.bytes < 4 << 20


def test_the_ways_to_name_a_place(either, env, tmp_path):
    odd = "a b/c#d@e%41?.safetensors"
    commit = either.publish(NAME, single(single(tmp_path / "main", 1), 2, odd))
    for value, revision in enumerate(["v1", "refs/pr/7", "fix/it"], 3):
        either.publish(NAME, single(tmp_path / str(value), value), revision)
    either.publish("datasets/org/tiny", single(tmp_path / "data", 6))
    either.renamed = {"org/old": NAME, "older": NAME}
    page = f"{either.origin}/{NAME}"
    for source, value in {
        SOURCE: 1,
        f"hf://models/{NAME}/": 1,
        f"{SOURCE}@{commit}": 1,
        f"{SOURCE}@{commit[:7]}/{MODEL}": 1,
        "hf://org/old": 1,
        "hf://older": 1,
        f"hf://older@v1/{MODEL}": 3,
        f"{either.origin}/older/resolve/main/{MODEL}": 1,
        f"{SOURCE}/a b": 2,
        f"{SOURCE}/{odd}": 2,
        f"{SOURCE}@v1": 3,
        f"{SOURCE}@refs/pr/7/{MODEL}": 4,
        f"{SOURCE}@fix%2Fit": 5,
        "hf://datasets/org/tiny": 6,
        page: 1,
        f"{page}/blob/main/a%20b/c%23d@e%2541%3F.safetensors": 2,
        f"{page}/resolve/v1/{MODEL}?download=true": 3,
        f"{page}/tree/refs%2Fpr%2F7": 4,
    }.items():
        assert element(source, env) == value, source


def test_one_commit_is_read_and_named(hub, env, tmp_path):
    old = hub.publish(NAME, sharded(tmp_path / "old"))

    def push_meanwhile(request, answer):
        reply = answer(request)
        hub.publish(NAME, sharded(tmp_path / "new", 2, 100))
        return reply

    hub.inject(push_meanwhile, path="/api/")
    found = report("info", SOURCE, env=env)
    assert found["totals"]["tensors"] == 3
    assert found["notes"] == [f"this version is {SOURCE}@{old}"]
    assert all(old in request.path for request in hub.log[1:])
    assert (element(SOURCE, env, "w1"), element(f"{SOURCE}@{old}", env, "w1")) == (101, 1)
    assert report("tree", f"{SOURCE}@{old}", env=env)["name"] == NAME


def test_a_shard_costs_two_requests(hub, env, tmp_path):
    hub.publish(NAME, sharded(tmp_path / "m", 5))
    assert len(tensors(SOURCE, env=env)) == 5
    asked = [request for request in hub.log if request.path.endswith(".safetensors")]
    assert [(request.method, request.range) for request in asked] == [("HEAD", None)] * 5
    assert len(hub.cdn.log) == 5
    assert sum("/api/models/" in request.path for request in hub.log) == 1
    hub.reset()
    assert len(tensors(SOURCE, env=env)) == 5
    assert len(hub.requests) == 1


@pytest.mark.parametrize(("mirror", "most"), [(False, 3), (True, 4)])
def test_a_file_opens_in_few_round_trips(tmp_path, mirror, most):
    with Hub(mirror=mirror, lockstep=True) as hub:
        (single(tmp_path / "m") / "config.json").write_text("{}")
        hub.publish(NAME, tmp_path / "m")
        assert list(tensors(SOURCE, env=hub.env(tmp_path))) == ["w"]
        assert hub.round_trips <= most


def test_many_ranges_of_a_file_share_one_signature(hub, env, tmp_path):
    write_arrays(tmp_path / "m" / MODEL, {"w": np.ones(1 << 22, "f4")})
    hub.publish(NAME, tmp_path / "m")
    assert report("stats", SOURCE, env=env)["tensors"][0]["mean"] == 1
    assert [request.method for request in hub.log] == ["GET", "HEAD"]
    assert len({request.range for request in hub.cdn.log}) > 1
    assert {request.status for request in hub.cdn.log} == {206}


def test_an_expired_signature_is_renewed(hub, env, tmp_path):
    write_arrays(tmp_path / "m" / MODEL, {"w": np.ones(1 << 22, "f4")})
    hub.publish(NAME, tmp_path / "m")
    hub.cdn.inject(lambda request, answer: hub.cdn.expire() or answer(request), skip=1)
    assert report("stats", SOURCE, env=env)["tensors"][0]["mean"] == 1
    assert [request.method for request in hub.log] == ["GET", "HEAD", "HEAD"]
    assert {request.status for request in hub.cdn.log} == {206, 403}


def test_a_file_server_that_always_refuses(hub, env, tmp_path):
    hub.publish(NAME, single(tmp_path / "m"))
    hub.cdn.inject(status(403), times=None)
    line = refusal("summary", SOURCE, env=env)
    assert f"{SOURCE}/{MODEL}: the Hub's file server refuses it (403)" in line
    assert "secret" not in line
    assert len(hub.cdn.log) < 20


def test_passing_faults_are_sat_out(hub, env, tmp_path):
    hub.publish(NAME, single(tmp_path / "m", 7))
    hub.inject(status(429, {"Retry-After": "0"}), path="/api/")
    hub.inject(status(503, {"Retry-After": "0"}), path="/resolve/")
    hub.cdn.inject(cut_body())
    assert element(SOURCE, env) == 7
    assert {429, 503} < {request.status for request in hub.log}


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_each_timeout_ends_its_stall(hub, env, tmp_path, variable):
    hub.publish(NAME, single(tmp_path / "m", 7))
    (hub if "ETAG" in variable else hub.cdn).inject(stall())
    never = dict.fromkeys(["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"], "1500000000000")
    assert element(SOURCE, {**env, **never, variable: "1"}) == 7


def test_a_rate_limit_says_how_long_and_what_raises_it(hub, env):
    hub.inject(status(429, {"RateLimit": '"api";r=0;t=3000'}), times=None)
    line = refusal("summary", SOURCE, env=env)
    assert "429" in line and "51 minutes" in line and "hf auth login" in line


def test_a_large_repository_is_listed_as_far_as_it_is_looked_at(hub, env, tmp_path):
    folder = single(tmp_path / "m", 4, f"voices/en/{MODEL}")
    (folder / "text").mkdir()
    for i in range(1100):
        (folder / "text" / f"{i}.txt").touch()
    hub.publish(NAME, folder)
    for source, pages in (f"{SOURCE}/voices/en/{MODEL}", 1), (SOURCE, 2):
        hub.reset()
        assert element(source, env) == 4
        assert sum("/tree/" in request.path for request in hub.log) == pages
    assert "no such file" in refusal("tree", f"{SOURCE}/voices/fr/{MODEL}", env=env)


def row(path, **more):
    return {"type": "file", "path": path, "size": 1, **more}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(200, body=b"<html>Sign in to the network"), "does not answer as the Hub does"),
        (as_json({}), "no JSON array"),
        (as_json([row("../../secret.bin")]), "no path inside the repository"),
        (as_json([row("/etc/a.bin")]), "no path inside the repository"),
        (as_json([row("a/" * 3000 + "b")]), "no path inside the repository"),
        (as_json([7]), "no path inside the repository"),
        (as_json([row("a.bin", size=-1)]), "a file has no size"),
        (as_json([row("a"), row("a/b")]), "both a file and a folder"),
        (as_json([], {"Link": '<file:///etc/passwd>; rel="next"'}), "no URL"),
        (as_json([], {"Link": '<?cursor=0>; rel="next"'}), "limit of 1,000 pages"),
        (as_json([row(f"{i}/" + "a/" * 1000 + "b") for i in range(200)]), "limit of 200,000"),
        (Reply(404), "does not give the whole list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_listing(tmp_path, reply, cause):
    with Hub(mirror=True) as hub:
        hub.publish(NAME, single(tmp_path / "m"))
        hub.inject(lambda request, answer: reply, path="/tree/", times=None)
        line = refusal("summary", SOURCE, env=hub.env(tmp_path))
    assert line.count(SOURCE) == 1 and cause in line


def test_a_commit_is_a_hash(hub, env):
    hub.inject(lambda request, answer: as_json({"sha": "../" * 13 + "a"}), times=None)
    assert "names no commit" in refusal("summary", SOURCE, env=env)


@pytest.mark.parametrize(
    ("method", "header", "value"),
    [
        ("HEAD", "X-Repo-Commit", "0" * 40),
        ("HEAD", "X-Linked-Etag", '"' + "0" * 64 + '"'),
        ("GET", "ETag", '"another"'),
    ],
)
def test_two_versions_are_never_mixed(hub, env, tmp_path, method, header, value):
    def change(request, answer):
        reply = answer(request)
        reply.headers[header] = value
        return reply

    hub.publish(NAME, single(tmp_path / "m"))
    if method == "HEAD":
        hub.inject(change, path="/resolve/", times=None)
    else:
        hub.cdn.inject(change, times=None, skip=1)
    assert "another version" in refusal("show", SOURCE, "w[400000]", env=env)


def test_a_file_of_another_size_than_was_listed(either, env, tmp_path):
    either.publish(NAME, single(tmp_path / "m"))
    with (tmp_path / "m" / MODEL).open("ab") as file:
        file.write(b"more")
    assert "another version" in refusal("summary", SOURCE, env=env)


def test_a_redirect_leads_only_to_the_web(hub, env, tmp_path):
    hub.publish(NAME, single(tmp_path / "m"))
    to_disk = redirect(f"file://{tmp_path}/m/{MODEL}", headers={"X-Linked-Etag": '"a"'})
    hub.inject(to_disk, path="/resolve/", times=None)
    assert "not http or https" in refusal("summary", SOURCE, env=env)


@pytest.mark.parametrize(
    ("source", "token", "words"),
    [
        ("org/gated", "", "gated; ask for access at {origin}/org/gated, then run hf auth login"),
        ("org/gated", "hf_stranger", "/org/gated, as the owner of the token in HF_TOKEN"),
        ("org/private", "", "no such repository, or a private one; check the name, or run hf"),
        ("org/none", "", "no such repository, or a private one; check the name, or run hf"),
        ("org/private", "hf_stranger", "a private one that the token in HF_TOKEN may not see"),
        (NAME, "hf_wrong", "the token in HF_TOKEN is invalid or has expired; renew it, or unset"),
        (NAME, "hf_a\r\nX-More: b", "the token in HF_TOKEN has a space or an odd character"),
        (f"{NAME}@v9", "", "no branch, tag or commit 'v9'"),
        (f"{NAME}/confg.json", "", "no such file in this repository; nearest: config.json"),
        ("tiny", "", "or set HF_TOKEN; most names are written hf://ORG/NAME"),
        ("ti--ny", "", "not a repository's name; write hf://ORG/NAME"),
        (f"{NAME}@", "", "name a branch, tag or commit"),
        (f"{NAME}/../other", "", "has '..' in it"),
        ("buckets/org/tiny", "", "buckets are not read"),
    ],
)
def test_each_refusal_has_its_next_step(hub, env, tmp_path, source, token, words):
    folder = sharded(tmp_path / "m")
    hub.publish(NAME, folder)
    hub.publish("org/gated", folder, gated=True)
    hub.publish("org/private", folder, private=True)
    result = run("summary", f"hf://{source}", env={**env, "HF_TOKEN": token}, status=2)
    (line,) = result.stderr.splitlines()
    assert words.format(origin=hub.origin) in line
    assert not result.stdout and "hf_" not in line and "more" not in line


@pytest.mark.parametrize(
    ("code", "headers", "words"),
    [
        (403, {}, "the token in HF_TOKEN lacks the right to read it"),
        (403, {"X-Error-Message": "Access to this resource is disabled."}, "has disabled"),
        (403, {"X-Error-Code": "EgressLimitReached"}, "used up its downloads"),
        (401, {"X-Error-Message": "Token hf_member is expired"}, "invalid or has expired"),
        (404, {}, "has no such repository"),
    ],
)
def test_rarer_refusals(hub, env, code, headers, words):
    hub.inject(status(code, headers), times=None)
    line = refusal("summary", SOURCE, env={**env, "HF_TOKEN": "hf_member"})
    assert words in line and "hf_member" not in line


def test_the_token_goes_only_to_the_hub(hub, env, tmp_path):
    hub.publish(NAME, sharded(tmp_path / "m"), private=True, gated=True)
    env["HF_TOKEN"] = "hf_member"
    said = output("dump", SOURCE, env=env) + output("info", SOURCE, env=env)
    assert element(SOURCE, env, "w2") == 2
    assert {request.headers["Authorization"] for request in hub.log} == {"Bearer hf_member"}
    assert {request.headers["Authorization"] for request in hub.cdn.log} == {None}
    kept = b"".join(path.read_bytes() for path in tmp_path.glob("home/**/*") if path.is_file())
    for secret in "hf_member", "Signature":
        assert secret not in said and secret.encode() not in kept


def test_a_next_page_elsewhere_gets_no_token(tmp_path):
    with Hub(mirror=True) as hub:
        hub.publish(NAME, single(tmp_path / "m"))
        link = {"Link": f'<?cursor=0>; rel="prev", <{hub.cdn.origin}/more>; rel="next"'}
        hub.inject(lambda request, answer: Reply(200, link, answer(request).body), path="/tree/")
        hub.cdn.inject(lambda request, answer: as_json([]))
        assert list(tensors(SOURCE, env=hub.env(tmp_path, HF_TOKEN="hf_member"))) == ["w"]
        assert [request.headers["Authorization"] for request in hub.cdn.log] == [None]


def test_where_the_token_is_looked_for(hub, env, tmp_path):
    def sent():
        run("summary", SOURCE, env=env, status=2)
        return hub.log[-1].headers["Authorization"]

    assert sent() is None
    for variable, value, file in [
        ("XDG_CACHE_HOME", tmp_path / "xdg", tmp_path / "xdg" / "huggingface" / "token"),
        ("HF_HOME", "~/hf", tmp_path / "home" / "hf" / "token"),
        ("HF_TOKEN_PATH", "$HOME/key", tmp_path / "home" / "key"),
        ("HUGGING_FACE_HUB_TOKEN", " by_HUGGING_FACE_HUB_TOKEN", None),
        ("HF_TOKEN", "by_HF_TOKEN\n", None),
    ]:
        env[variable] = str(value)
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"by_{variable}\r\n")
        assert sent() == f"Bearer by_{variable}"
    env["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "yes"
    assert sent() is None
    assert "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" in refusal("summary", SOURCE, env=env)


def test_an_endpoint_with_a_password_or_none_at_all(hub, env, tmp_path):
    hub.inject(status(404), times=None)
    env["HF_ENDPOINT"] = hub.origin.replace("//", "//me:sesame@") + "/hf/"
    line = refusal("summary", SOURCE, env=env)
    assert f"{hub.origin}/hf has no such repository" in line and "sesame" not in line
    assert hub.log[0].path == f"/hf/api/models/{NAME}/revision/main"
    assert "HF_ENDPOINT is no URL" in refusal("summary", SOURCE, env={**env, "HF_ENDPOINT": "x y"})


def test_a_password_of_the_endpoint_goes_with_each_of_its_requests(either, env, tmp_path):
    either.tokens.add("Basic bWU6c2VzYW1l")
    either.publish(NAME, sharded(tmp_path / "m"))
    env["HF_ENDPOINT"] = either.origin.replace("//", "//me:sesame@")
    assert element(SOURCE, env, "w1") == 1
    assert {request.headers["Authorization"] for request in either.log} == {"Basic bWU6c2VzYW1l"}


def test_downloaded_files_are_read_from_the_cache(hub, env, tmp_path):
    folder, last = sharded(tmp_path / "m"), "model-00003-of-00003.safetensors"
    download(hub, tmp_path / "cache", hub.publish(NAME, folder), leave_out=[last])
    (folder / "README.md").write_text("a later commit, with the same weights")
    hub.publish(NAME, folder)
    env["HF_HUB_CACHE"] = str(tmp_path / "cache")
    assert [element(SOURCE, env, f"w{i}") for i in range(3)] == [0, 1, 2]
    assert {request.path.rpartition("/")[2] for request in hub.log} == {"main", last}


def test_an_old_or_cut_download_is_not_read(hub, env, tmp_path):
    env["HF_HUB_CACHE"] = str(tmp_path / "cache")
    download(hub, tmp_path / "cache", hub.publish(NAME, single(tmp_path / "old", 1)))
    commit = hub.publish(NAME, single(tmp_path / "new", 2))
    assert element(SOURCE, env) == 2
    top = download(hub, tmp_path / "cache", commit)
    (top / "snapshots" / commit / MODEL).write_bytes(b"cut")
    assert element(SOURCE, env) == 2


def test_a_cache_without_links(hub, env, tmp_path):
    commit = hub.publish(NAME, single(tmp_path / "m", 3))
    shutil.copytree(tmp_path / "m", tmp_path / "models--org--tiny" / "snapshots" / commit)
    assert element(SOURCE, {**env, "HF_HUB_CACHE": str(tmp_path)}) == 3
    assert len(hub.requests) == 1


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline_there_is_only_the_cache(hub, env, tmp_path, variable):
    commit = hub.publish(NAME, sharded(tmp_path / "m"))
    download(hub, tmp_path / "cache", commit)
    env |= {"HF_HUB_CACHE": str(tmp_path / "cache"), variable: "On"}
    assert element(SOURCE, env, "w2") == element(f"{SOURCE}@{commit}", env, "w2") == 2
    assert report("info", SOURCE, env=env)["notes"] == [f"this version is {SOURCE}@{commit}"]
    for source in "hf://org/other", f"{SOURCE}@v1", f"{SOURCE}/none.bin":
        line = refusal("summary", source, env=env)
        assert f"{source}: not in the Hugging Face cache, and {variable} is set" in line
    assert not hub.requests


def test_a_hub_out_of_reach_offers_the_cache(hub, env, tmp_path):
    download(hub, tmp_path / "cache", hub.publish(NAME, single(tmp_path / "m")))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "HF_HUB_OFFLINE" not in refusal("summary", SOURCE, env=env)
        env["HF_HUB_CACHE"] = str(tmp_path / "cache")
        assert "set HF_HUB_OFFLINE=1" in refusal("summary", SOURCE, env=env)


def test_a_bare_name_suggests_the_hub_and_leaves_it_alone(hub, env, tmp_path):
    hub.publish(NAME, single(tmp_path / "runs"))
    for name in NAME, f"{NAME}@v1":
        assert refusal("tree", name, env=env).endswith(f"for the Hub, write hf://{name}")
    for path in "runs/none", "/org/none", "a/b/c", "none":
        assert "hf://" not in refusal("tree", path, env=env, cwd=tmp_path)
    assert not hub.requests


def test_a_repository_without_weights(hub, env, tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m" / "README.md").write_text("soon")
    hub.publish(NAME, tmp_path / "m")
    line = refusal("tree", SOURCE, env=env)
    assert "no weights in this folder" in line and "hf download" not in line


def test_a_config_that_does_not_come_is_not_done_without(hub, env):
    """It says how weights are packed, so the figures would differ from one run to the next."""
    hub.publish(NAME, FIXTURES / "packed" / "gptq4-v1")
    hub.inject(status(501), path="/config.json", times=None)
    assert "config.json: the server has a fault" in refusal("summary", SOURCE, env=env)
