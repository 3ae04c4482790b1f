"""ollama:NAME, on stores that the tests write."""

import os
import socket
import struct

import numpy as np
import pytest
from helpers import BINARY, ROOT, output, refusal, report, run, tensors, write_arrays
from ollama_store import layer, pull
from screen import Explorer

DIGITS = ROOT / "data" / "digits.gguf"


def gguf(name, count):
    """One f32 vector, of 0, 1, 2 ..."""
    entry = struct.pack("<Q", len(name)) + name.encode() + struct.pack("<IQIQ", 1, count, 0, 0)
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 0) + entry
    return header + bytes(-len(header) % 32) + np.arange(count, dtype=np.float32).tobytes()


def counts(source, env):
    return {path: row["shape"][0] for path, row in tensors(source, env=env).items()}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "home" / ".ollama" / "models"


@pytest.fixture
def env(store):
    return {"OLLAMA_MODELS": str(store)}


@pytest.fixture
def library(store):
    """Each model has a tensor of its own length."""
    paths = [
        "qwen3/8b",
        "qwen3/latest",
        "registry.ollama.ai/ann/qwen3/8b",
        "hf.co/Org/Net-GGUF/Q4_K_M",
        "localhost:5000/library/qwen3/latest",
        "gemma3/1b",
    ]
    for i, path in enumerate(paths):
        pull(store, path, [layer(store, "model", gguf("w", 8 * (i + 1)))])


def test_a_model_is_its_gguf_file(store, env):
    layers = [
        layer(store, "template", b"{{ .Prompt }}"),
        layer(store, "model", DIGITS.read_bytes()),
        layer(store, "params", b'{"temperature": 0.5}'),
    ]
    manifest = pull(store, "digits/q8", layers)
    assert tensors("ollama:digits:q8", env=env) == tensors(DIGITS)
    assert output("stats", "ollama:digits:q8", env=env) == output("stats", DIGITS)
    info = report("info", "ollama:digits:q8", env=env)
    assert info["architecture"] == report("info", DIGITS)["architecture"]
    assert info["metadata"]["ollama"] == {
        "manifest": str(manifest),
        "parameters": {"temperature": 0.5},
    }


@pytest.mark.parametrize(
    "name, length",
    [
        ("qwen3:8b", 8),
        ("QWEN3:8B", 8),
        ("library/qwen3:8b", 8),
        ("registry.ollama.ai/library/qwen3:8b", 8),
        ("//qwen3:8b", 8),
        ("qwen3", 16),
        ("ann/qwen3:8b", 24),
        ("hf.co/org/net-gguf:q4_k_m", 32),
        ("localhost:5000/library/qwen3", 40),
    ],
)
def test_the_forms_of_a_name(library, env, name, length):
    assert counts(f"ollama:{name}", env) == {"w": length}


def test_the_store_is_at_home_unless_the_variable_names_another(library, tmp_path):
    home = {"HOME": str(tmp_path / "home"), "OLLAMA_MODELS": ""}
    assert counts("ollama:qwen3", home) == {"w": 16}
    line = refusal("tree", "ollama:qwen3", env={**home, "OLLAMA_MODELS": str(tmp_path / "none")})
    assert f"no models in {tmp_path / 'none'}; run ollama pull" in line


def test_a_file_of_that_name_wins(library, env, tmp_path):
    write_arrays(tmp_path / "ollama:qwen3", {"mine": (2,)})
    assert list(tensors("ollama:qwen3", env=env, cwd=tmp_path)) == ["mine"]


@pytest.mark.parametrize("name", ["gemma3", "gema3:1b", "gemma3:4b"])
def test_a_missing_name_suggests_the_nearest(library, env, name):
    line = refusal("tree", f"ollama:{name}", env=env)
    assert f"ollama:{name}: Ollama has not pulled this model; nearest: ollama:gemma3:1b" in line


def test_a_projector_and_adapters_are_parts(store, env):
    kinds = [("projector", 8), ("model", 16), ("adapter", 24), ("adapter", 32)]
    pull(store, "llava/latest", [layer(store, kind, gguf("w", n)) for kind, n in kinds])
    expected = {"w": 16, "projector.w": 8, "adapter.w": 24, "adapter_2.w": 32}
    assert counts("ollama:llava", env) == expected
    assert "6., 7.]" in output("show", "ollama:llava", "projector.w", env=env)


def test_a_file_for_each_tensor(store, env, tmp_path):
    def tensor(name, arrays):
        content = write_arrays(tmp_path / "blob", arrays).read_bytes()
        return layer(store, "tensor", content, name=name)

    packed = {"fc.weight": np.ones((64, 8), np.uint32), "fc.weight.scale": (64, 2)}
    layers = [
        layer(store, "json", b'{"architectures": ["NetForThings"]}', name="config.json"),
        layer(store, "json", b'{"steps": 4}', name="scheduler/config.json"),
        tensor("norm.weight", {"norm.weight": (3,)}),
        tensor("fc.weight", packed),
        tensor("vae/bias", {"bias": (5,)}),
    ]
    pull(store, "net/mlx", layers)
    expected = {"norm.weight": 3, "fc.weight": 64, "fc.weight.scale": 64, "vae.bias": 5}
    assert counts("ollama:net:mlx", env) == expected
    result = run("tree", "ollama:net:mlx", env=env)
    assert "NetForThings" in result.stdout
    assert "stored elements" in result.stderr + result.stdout


def test_a_missing_layer_says_how_to_get_it(store, env):
    layers = [layer(store, "model", gguf("w", 8)), layer(store, "projector", gguf("v", 8))]
    pull(store, "llava/7b", layers)
    for missing, shown in ((layers[1], True), (layers[0], False)):
        (store / "blobs" / missing["digest"].replace(":", "-")).unlink()
        result = run("summary", "ollama:llava:7b", env=env, status=2)
        kind = missing["mediaType"].split(".")[-1]
        assert f"this {kind} layer is missing; run ollama pull llava:7b" in result.stderr
        assert ("f32" in result.stdout) == shown


@pytest.mark.parametrize("digest", ["sha256:/../../outside", "../outside", "sha256:" + "a" * 65, 7])
def test_a_digest_cannot_leave_the_store(store, env, digest):
    pull(store, "bad/latest", [{**layer(store, "model", gguf("w", 8)), "digest": digest}])
    (store / "blobs" / "sha256-").mkdir()
    (store / "outside").write_bytes(gguf("w", 8))
    assert "the digest of a layer is no SHA-256" in refusal("tree", "ollama:bad", env=env)


def test_a_name_cannot_leave_the_store(library, store, env):
    (store / "outside").write_bytes(pull(store, "a/b", []).read_bytes())
    assert "has not pulled" in refusal("tree", "ollama:../../..:outside", env=env)


@pytest.mark.parametrize(
    "content, cause",
    [
        ('{"layers": null}', "a cloud model has none"),
        ('{"layers": [1, {}, {"mediaType": 2}]}', "lists no weights"),
        ("[]", "lists no weights"),
        ('{"layers": [', "JSON"),
    ],
)
def test_a_manifest_without_weights(store, env, content, cause):
    pull(store, "big/cloud", []).write_text(content)
    assert cause in refusal("tree", "ollama:big:cloud", env=env)


def test_a_manifest_of_very_many_layers(store, env):
    one = layer(store, "adapter", gguf("w", 8))
    pull(store, "many/latest", [one] * 100_001)
    assert "limit of 100,000 files" in refusal("tree", "ollama:many", env=env)
    pull(store, "many/latest", [layer(store, "model", gguf("w", 8)), *[one] * 70])
    paths = list(counts("ollama:many", env))
    assert (len(paths), sum("." in path for path in paths)) == (71, 64)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
def test_a_store_that_may_not_be_read(library, store, env):
    store.chmod(0)
    try:
        assert "join the group ollama" in refusal("tree", "ollama:qwen3", env=env)
    finally:
        store.chmod(0o700)


def test_completion_offers_names_and_their_tensors(library, env):
    def offers(*words):
        return output("--complete", *words, env=env).split()

    both = ["ollama:qwen3:8b", "ollama:qwen3:latest"]
    assert offers("ollama:q") == offers("tree", "ollama:q") == both
    assert offers("diff", "ollama:gemma3:1b", "ollama:q") == both
    assert offers("show", "ollama:qwen3", "") == ["w"]
    assert offers("show", "ollama:qwen3", "ollama:") == []
    assert offers("tree", "") == []  # so that the shell offers files


@pytest.mark.parametrize("source", ["http://{}/m.gguf", "hf://a/b", "s3://b/m.gguf", "live:{}"])
def test_completion_stays_local(source, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        env = {
            **dict.fromkeys(["HF_ENDPOINT", "AWS_ENDPOINT_URL"], f"http://{address}"),
            **dict.fromkeys(["HOME", "HF_HOME", "XDG_CACHE_HOME"], str(tmp_path)),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "*"),
        }
        assert output("--complete", "show", source.format(address), "", env=env) == ""
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "typed, completed",
    [
        ("ollama:ge", "ollama:gemma3:1b"),
        ("tree ollama:qwen3:l", "tree ollama:qwen3:latest"),
        ("tree ollama:gemma3:", "tree ollama:gemma3:1b"),
        ("show ollama:qwen3:8b ", "show ollama:qwen3:8b w"),
    ],
)
def test_bash_completes_across_colons(library, store, typed, completed):
    with Explorer(shell=True, size=(200, 10)) as ui:
        setup = f"export OLLAMA_MODELS={store}; . {ROOT}/completions/tenscope.bash"
        ui.type(f"{setup}; complete -F _tenscope {BINARY}; clear\r")
        ui.type(f"{BINARY} {typed}\t")
        ui.see(f"{BINARY} {completed}\n")
