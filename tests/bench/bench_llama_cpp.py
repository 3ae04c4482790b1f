"""What the ggml agent costs llama-server. Two servers answer in turn, and meet the same noise."""

import contextlib
import math
import statistics
import sys

from llama_server import Server
from race import MODELS, Row
from watched import Lab

ROUNDS = 10  # each with new servers, since one process may be the faster by luck
REQUESTS = 8
TOKENS = 32
STUDENTS_T = 2.26  # for a 95% interval from that many

# The layers of SmolLM2-135M. The agent costs by the evaluation, so a small model is its worst case.
SIZES = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}


def model():
    path = MODELS / "llama-cpp" / "llama-q8_0.gguf"
    if not path.exists():
        from converted import converted

        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.redirect_stdout(sys.stderr):
            converted("llama", path.parent, "q8_0", **SIZES)
    return path


def seconds_for_a_token(server):
    return server.complete([1, 70, 80], TOKENS)["timings"]["predicted_per_token_ms"] / 1000


def race(path):
    with Lab() as lab:
        servers = [Server(lab, path, watched=watched) for watched in (False, True)]
        times = [[seconds_for_a_token(server) for server in servers] for _ in range(1 + REQUESTS)]
        assert len(lab.processes()) == 1
    return [statistics.median(own) for own in zip(*times[1:])]


def races():
    pairs = [race(model()) for _ in range(ROUNDS)]
    alone = statistics.mean(plain for plain, _ in pairs)
    shares = [100 * (watched / plain - 1) for plain, watched in pairs]
    share, doubt = (
        statistics.mean(shares),
        STUDENTS_T * statistics.stdev(shares) / math.sqrt(ROUNDS),
    )
    ours = alone * (1 + share / 100)
    name = f"a token of llama-server, nobody attached ({1 / ours:.0f} a second)"
    yield Row(name, ours, "no agent", alone, f"{share:+.1f}% ± {doubt:.1f}", "≤ +1%", share <= 1)
