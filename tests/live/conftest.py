import pytest

# After step N every weight is N. Within a step they differ, so a torn read shows.
COUNTER = """
import sys, threading, time
import numpy as np
import tenscope

params = {"layer": {"weight": np.zeros((400, 1000), "f4"), "bias": np.zeros(4, "f4")}}
grads = {"layer": {"weight": np.ones((400, 1000), "f4"), "bias": np.full(4, 3, "f4")}}
tenscope.watch(params, {"grad": grads, "momentum": grads})
told = threading.Thread(target=sys.stdin.readline, daemon=True)
told.start()
step = 0
while told.is_alive():
    step += 1
    params["layer"]["weight"][:200] += 1
    time.sleep(0.002)
    params["layer"]["weight"][200:] += 1
    params["layer"]["bias"] += 1
    tenscope.step(loss=np.float32(step), other=float("inf"))
    if step == 3:
        print("ready")
print("stalling")
sys.stdin.readline()
"""


@pytest.fixture
def start_counter(lab):
    def start(**env):
        child = lab.python(lab.write(COUNTER), **env)
        child.line("ready")
        return child

    return start


@pytest.fixture
def counter(start_counter):
    return start_counter()
