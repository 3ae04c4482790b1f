"""Random keys, clicks and resizes on each screen of a JAX process and of llama.cpp, while they
work. MONKEYS=N takes N seeds for each."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from converted import converted
from llama_server import Server
from screen import ESC, KEYS, Explorer

JAX_LOOP = Path(__file__).parent / "trainers" / "jax_endless.py"
DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=8", "JAX_PLATFORMS": "cpu"}
LIVE_KEYS = [
    *KEYS,
    *"zZZRr",
    "@input\r",
    "D\x15live:\r" + ESC,
    "B\x15loss>0\r" + ESC,
    "B\x15\r" + ESC,
]
each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "1"))))


def fumble_everywhere(lab, rng, names, meanwhile=lambda: None):
    """On each numbered screen, and in a view of each of the tensors."""
    tensors = [f"1/{name}\r\r" + "\t" * rng.randrange(5) for name in names]
    ways = [*"12345689", "1D\x15live:\r", *tensors]
    rng.shuffle(ways)
    env = {**lab.env, "COLORTERM": rng.choice(["", "truecolor"]), "TENSCOPE_TIMEOUT": "1"}
    with Explorer("attach", env=env, cwd=lab.folder) as ui:
        ui.see("1 Tree")
        for way in ways:
            ui.resize(120, 32)
            ui.type(ESC * 3 + way)
            for _ in range(4):
                ui.fumble(rng, LIVE_KEYS)
                meanwhile()
                time.sleep(rng.choice([0, 0, 0.03, 0.2]))  # for replies to come between the keys
            assert ui.status() is None, ui.errors()
        ui.until(lambda: ui.type(ESC * 3 + "q") or ui.status() is not None, "it to quit")


@each_seed
def test_random_keys_on_jax(lab, seed):
    rng = random.Random(seed)
    child = lab.python(JAX_LOOP, **DEVICES)
    wire = lab.wire(child.pid)
    wire.reach(2)

    def meanwhile():
        sign = lab.folder / rng.choice(["nan", "hang"])
        if sign.exists():
            sign.unlink()
        elif rng.random() < 0.2:
            sign.touch()

    fumble_everywhere(lab, rng, ["1.kernel", "2.bias", "codes", "empty", "rng"], meanwhile)
    (lab.folder / "hang").unlink(missing_ok=True)
    wire.reach(wire.status()["step"] + 3)
    (lab.folder / "stop").touch()
    errors = child.finish()[1]
    assert "the run goes on" not in errors and "Traceback" not in errors


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return converted("llama", tmp_path_factory.mktemp("llama"), num_hidden_layers=3)[2]


@each_seed
def test_random_keys_on_llama_cpp(lab, llama, seed):
    server = Server(lab, llama)
    ids = [1, 70, 200, 31]
    before = server.complete(ids, 8)["tokens"]
    with server.asked_over_and_over(ids, 4):
        names = ["token_embd.weight", "1.attn_q.weight", "output_norm.weight"]
        fumble_everywhere(lab, random.Random(seed), names)
    assert server.complete(ids, 8)["tokens"] == before
    server.child.send_signal(signal.SIGINT)
    server.child.finish()
