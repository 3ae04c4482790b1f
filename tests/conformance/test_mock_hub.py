"""The mock Hub is what huggingface_hub takes the Hub to be, so tests against it mean something.
Through it, tenscope and that client are compared too."""

import json
import urllib.error
import urllib.request

import huggingface_hub
import numpy as np
import pytest
from helpers import report, write_arrays
from huggingface_hub import constants, errors
from mock_hub import Hub

NAME = "org/tiny"


@pytest.fixture(params=["hub", "mirror"])
def hub(request, tmp_path, monkeypatch):
    folder = tmp_path / "model"
    write_arrays(folder / "model.safetensors", {"w": np.arange(6, dtype="f4").reshape(2, 3)})
    write_arrays(folder / "a b" / "c#d" / "more.safetensors", {"v": (4,)})
    (folder / "config.json").write_text(json.dumps({"model_type": "tiny"}))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)  # which asks the real Hub
    with Hub(page_size=2, mirror=request.param == "mirror") as hub:
        hub.commit, hub.model = hub.publish(NAME, folder), folder
        hub.api = huggingface_hub.HfApi(hub.origin, token=False)
        yield hub


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_info_and_paged_listings(hub):
    sizes = {path: len(content) for path, content in contents(hub.model).items()}
    info = hub.api.model_info(NAME, revision="main", files_metadata=True)
    assert info.sha == hub.commit
    told = {each.rfilename: each.size for each in info.siblings}
    assert told == (dict.fromkeys(sizes) if hub.mirror else sizes)
    tree = list(hub.api.list_repo_tree(NAME, recursive=True))
    files = [each for each in tree if isinstance(each, huggingface_hub.RepoFile)]
    assert {each.path: each.size for each in files} == sizes
    assert [each.path for each in tree if each not in files] == ["a b", "a b/c#d"]
    assert [each.path for each in hub.api.list_repo_tree(NAME, "a b")] == ["a b/c#d"]


def test_a_download_and_a_header(hub, tmp_path):
    snapshot = hub.api.snapshot_download(NAME, cache_dir=tmp_path / "cache")
    assert snapshot.endswith(hub.commit)
    assert contents(tmp_path / snapshot) == contents(hub.model)
    header = hub.api.parse_safetensors_file_metadata(NAME, "model.safetensors")
    assert header.parameter_count == {"F32": 6}
    assert bool(hub.cdn.log) != hub.mirror


@pytest.mark.parametrize("hub", ["hub"], indirect=True)
def test_each_refusal_is_the_error_of_its_name(hub, tmp_path):
    hub.publish("org/gated", hub.model, gated=True)
    hub.publish("org/private", hub.model, private=True)

    def download(name, file="config.json", **options):
        return hub.api.hf_hub_download(name, file, cache_dir=tmp_path / "cache", **options)

    for error, name, options in [
        (errors.GatedRepoError, "org/gated", {}),
        (errors.GatedRepoError, "org/gated", {"token": "hf_stranger"}),
        (errors.RepositoryNotFoundError, "org/private", {"token": "hf_stranger"}),
        (errors.HfHubHTTPError, "org/private", {}),  # a bare 401, which it names only for https
        (errors.RepositoryNotFoundError, "org/none", {"token": "hf_member"}),
        (errors.RevisionNotFoundError, NAME, {"revision": "v9"}),
        (errors.RemoteEntryNotFoundError, NAME, {"file": "none.json"}),
        (errors.HfHubHTTPError, NAME, {"token": "hf_wrong"}),
    ]:
        with pytest.raises(error) as caught:
            download(name, **options)
        assert caught.type is error
    for name in "org/gated", "org/private":
        assert download(name, "model.safetensors", token="hf_member")


@pytest.mark.parametrize("hub", ["hub"], indirect=True)
def test_signatures_expire_and_bind_a_range(hub):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(url, wanted):
        return opener.open(urllib.request.Request(url, headers={"Range": f"bytes={wanted}"}))

    url = hub.url(f"{NAME}/resolve/main/model.safetensors")
    bound, free = get(url, "0-7").url, hub.api.get_hf_file_metadata(url=url).location
    assert get(bound, "0-7").status == get(free, "8-9").status == 206
    with pytest.raises(urllib.error.HTTPError, match="403"):
        get(bound, "8-9")
    hub.cdn.expire()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        get(free, "8-9")


def test_what_the_client_has_downloaded_is_read_from_its_cache(hub, tmp_path):
    hub.api.snapshot_download(NAME, cache_dir=tmp_path / "cache")
    hub.reset()
    for offline in "0", "1":
        env = hub.env(tmp_path, HF_HUB_CACHE=tmp_path / "cache", HF_HUB_OFFLINE=offline)
        assert report("show", f"hf://{NAME}", "w[1]", env=env)["values"] == [3, 4, 5]
    assert all(request.path.startswith(f"/api/models/{NAME}/") for request in hub.requests)


@pytest.mark.parametrize("hub", ["hub"], indirect=True)
def test_an_address_means_what_it_means_to_the_client(hub, tmp_path):
    for source in [
        "hf://models/org/tiny/a b",
        "hf://datasets/org/tiny@refs/convert/parquet-v2/model.safetensors",
        "hf://spaces/org/tiny@refs/pr/12/a b/c#d/",
        "hf://kernels/org/tiny@fix%2Fit",
        f"{hub.origin}/datasets/org/tiny/blame/refs%2Fpr%2F3/a%20b/c%23d/more.safetensors?x=1",
    ]:
        meant = huggingface_hub.parse_hf_uri(source, endpoint=hub.origin)
        name = NAME if meant.type == "model" else f"{meant.type}s/{NAME}"
        hub.repositories.clear()
        commit = hub.publish(name, hub.model, meant.revision or "main")
        pinned = f"hf://{name}@{commit}/{meant.path_in_repo}".rstrip("/")
        assert f"this version is {pinned}" in report("info", source, env=hub.env(tmp_path))["notes"]
