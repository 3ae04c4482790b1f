"""Against a mock of the Hub on loopback, where each request takes 30 ms."""

import json
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from helpers import write_arrays, write_header
from make_models import llama_shapes
from mock_hub import Hub
from race import Row, model, once, ours, peer

DELAY = 0.03
SHARDS = 163
FILES = ("llama-1b.pt", "llama-1b.gguf")
WIDTH, GROUP = 8192, 128


class Client:
    """Runs commands against a Hub, with nothing kept from before unless it is asked to."""

    def __init__(self, hub, folder):
        self.hub, self.folder = hub, folder

    def once(self, command, keeps=False):
        if not keeps:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.hub.reset()
        variables = [f"{name}={value}" for name, value in self.hub.env(self.folder).items()]
        return once([shutil.which("env"), "-i", *variables, *command])

    def seconds(self, command, keeps=False, runs=5):
        return statistics.median(self.once(command, keeps) for _ in range(runs))

    def cost(self, command):
        """Round trips one after another, and bytes. In lockstep the machine's load adds none."""
        self.hub.lockstep = self.hub.cdn.lockstep = True
        self.once(command)
        self.hub.lockstep = self.hub.cdn.lockstep = False
        return self.hub.round_trips, sum(request.bytes for request in self.hub.requests)

    def shard_requests(self):
        """Those that resolve a shard, and those that read one."""
        resolving = [each for each in self.hub.log if each.path.endswith(".safetensors")]
        return len(resolving), len(self.hub.cdn.log)


def write_sparse_llama(folder):
    header, end = {}, 0
    for name, shape in llama_shapes():
        start, end = end, end + 2 * int(np.prod(shape))
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    path = write_header(folder / "model.safetensors", header)
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size + end)
    (folder / "config.json").write_text('{"architectures": ["LlamaForCausalLM"]}')


def write_gptq(folder):
    """One weight of 4 bits, in act-order."""
    rng = np.random.default_rng(0)
    arrays = {
        "fc.qweight": rng.integers(2**31, size=(WIDTH // 8, WIDTH), dtype=np.int32),
        "fc.qzeros": np.full((WIDTH // GROUP, WIDTH // 8), 0x77777777, np.int32),
        "fc.scales": rng.uniform(0.001, 0.01, (WIDTH // GROUP, WIDTH)).astype(np.float16),
        "fc.g_idx": (rng.permutation(WIDTH) // GROUP).astype(np.int32),
    }
    write_arrays(folder / "model.safetensors", arrays)
    method = {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "desc_act": True}
    (folder / "config.json").write_text(json.dumps({"quantization_config": method}))


def publish(hub, scratch):
    hub.publish("bench/moe-671b", model("moe-671b"))
    write_sparse_llama(scratch / "llama-1b")
    write_gptq(scratch / "gptq")
    for name in FILES:
        (scratch / name).mkdir()
        (scratch / name / name).symlink_to(model(name).resolve())
    for folder in scratch.iterdir():
        hub.publish(f"bench/{folder.name}", folder)


def counted(name, seconds, figure, target, met):
    return Row(name, seconds, "one request", DELAY, figure, target, met)


def shard_rows(client):
    command, name = ours("summary", "hf://bench/moe-671b"), "summary moe-671b, remote"
    theirs = client.seconds(peer("remote", "bench/moe-671b"), runs=3)
    mine = client.seconds(command)
    ratio = theirs / mine
    yield Row(name, mine, "huggingface_hub", theirs, f"{ratio:.1f}× faster", "≥ 3×", ratio >= 3)
    each = client.shard_requests()[1] / SHARDS
    yield counted(name, mine, f"{each:.2f} requests a shard", "≤ 2 after resolving", each <= 2)
    again = client.seconds(command, keeps=True)
    count = sum(client.shard_requests())
    yield counted(f"{name}, again", again, f"{count} requests for shards", "none", count == 0)


def file_rows(client):
    for path in ("llama-1b/model.safetensors", *(f"{name}/{name}" for name in FILES)):
        command = ours("summary", f"hf://bench/{path}")
        trips, _ = client.cost(command)
        name = f"summary {Path(path).name}, remote"
        yield counted(name, client.seconds(command), f"{trips} round trips", "≤ 8", trips <= 8)


def show_rows(client):
    shown = [
        ("bf16", "llama-1b", "model.embed_tokens.weight"),
        ("bf16 in a .pt", "llama-1b.pt", "model.layers.9.mlp.up_proj.weight"),
        ("Q4_K", "llama-1b.gguf", "blk.9.ffn_up.weight"),
        ("FP8 blocks", "moe-671b", "model.layers.9.self_attn.o_proj.weight"),
        ("GPTQ", "gptq", "fc.weight"),
    ]
    for kind, name, tensor in shown:
        listed_trips, listed_bytes = client.cost(ours("info", f"hf://bench/{name}"))
        command = ours("show", f"hf://bench/{name}", tensor)
        trips, size = client.cost(command)
        trips, megabytes = trips - listed_trips, (size - listed_bytes) / 1e6
        figure = f"{trips:+} round trips, {megabytes:+.2f} MB"
        met = trips <= 3 and megabytes <= 2
        seconds = client.seconds(command, runs=3)
        yield counted(f"show {kind}, remote", seconds, figure, "≤ 3, ≤ 2 MB", met)


def races():
    with tempfile.TemporaryDirectory() as scratch, Hub(delay=DELAY) as hub:
        publish(hub, Path(scratch))
        client = Client(hub, Path(scratch) / "client")
        for rows in (shard_rows, file_rows, show_rows):
            yield from rows(client)
