"""What watch() makes of arrays that cannot change, of objects that hold them, and of models."""

import json

# `Fixed` is an array as JAX has them. After step N the current weights are N.
PRELUDE = """
import dataclasses, time
import numpy as np
import tenscope

class Fixed:
    at = None
    def __init__(self, number):
        self.values = np.full(2, number, "f4")
        self.shape, self.dtype, self.donated = (2,), self.values.dtype, False
    def __array__(self, *_, **__):
        return self.values
    def __getitem__(self, index):
        return self.values[index]
    def reshape(self, *shape):
        return self.values.reshape(*shape)
    def is_deleted(self):
        return self.donated

def rest():
    print("ready")
    input()
"""


def start(lab, script):
    child = lab.python(lab.write(PRELUDE + script))
    child.line("ready")
    return child


def go_on(child):
    child.tell()
    child.line("ready")


def test_arrays_that_were_left_behind_are_refused(lab):
    script = """
params = {"w": Fixed(0), "frozen": Fixed(9)}
more = {"grad": {"w": Fixed(0)}, "fresh": lambda: {"w": Fixed(7)}}
tenscope.watch(params, more)
rest()
tenscope.step()
rest()
params["w"], more["grad"] = Fixed(2), {"w": Fixed(5)}
tenscope.step()
rest()
params["w"].donated = True
rest()
for step in (3, 4):
    tenscope.watch({"w": Fixed(step)})
    tenscope.step()
rest()
tenscope.step()
rest()
"""
    child = start(lab, script)
    assert "was given before the first step" in lab.run("show", "live:", "w").stderr
    go_on(child)
    for name in ("w", "w@grad"):
        assert "function that returns the current arrays" in lab.refusal("show", "live:", name)
    assert lab.values("live:", "w@fresh")[0] == 7
    go_on(child)
    assert [lab.values("live:", name)[0] for name in ("w", "frozen", "w@grad")] == [2, 9, 5]
    go_on(child)
    assert "donated" in lab.refusal("show", "live:", "w")
    go_on(child)
    assert lab.values("live:", "w")[0] == 4
    go_on(child)
    assert "still the array given after step 3" in lab.refusal("show", "live:", "w")


def test_a_step_brings_its_arrays(lab):
    script = """
tenscope.clock.Clock.is_running = lambda clock: False  # or each read waits for a step

def state(number):
    tree = lambda value: {"layer": {"w": Fixed(value)}}
    adam = [{"count": Fixed(0), "m": tree(number + 10)}]
    return {"params": tree(number), "opt_state": adam, "best": np.full(2, np.inf)}

tenscope.step(state(1), {"grad": {"layer": {"w": Fixed(-1)}}}, state=3, model=4)
rest()
tenscope.step(state(2))
rest()
tenscope.step()
rest()
"""
    child = start(lab, script)
    wire = lab.wire(child.pid)
    assert wire.ask("history")["steps"] == [{"step": 1, "state": 3, "model": 4}]
    assert wire.ask("models")["models"] == [{"name": "arrays", "params": 2}]
    path = "params.layer.w"
    assert [lab.values("live:", path + end)[0] for end in ("", "@m", "@grad")] == [1, 11, -1]
    revision = wire.ask("structure")["revision"]
    wire.ask("arm", on=True)
    go_on(child)
    assert [wire.ask("stats", tensor=path + end)["stats"]["max"] for end in ("", "@m")] == [2, 12]
    assert "given after step 1" in lab.refusal("show", "live:", f"{path}@grad")
    assert wire.status()["fault"] is None, "only weights and their like must be finite"
    go_on(child)
    assert "given after step 2" in lab.refusal("show", "live:", path)
    assert wire.ask("structure")["revision"] > revision


def test_scalars_without_names_do_not_replace_the_model(lab):
    script = """
tenscope.watch({"w": np.ones(3)})
tenscope.step(np.float32(2))
tenscope.step({"loss": 2.0, "accuracy": np.float32(1)})
print(tenscope.runtime.agent.target().parameter_count(), tenscope.runtime.agent.clock.step)
"""
    lines, errors = lab.python(lab.write(PRELUDE + script)).finish()
    assert lines == ["3 2"] and errors.count("step() takes scalars by name") == 1


def test_a_read_waits_for_the_step_that_has_taken_the_array(lab):
    script = """
from tenscope.turns import Errand, Turn

weight = Fixed(1)
tenscope.step({"w": weight})
weight.donated = True
agent = tenscope.runtime.agent
for is_running in (True, False):
    agent.clock.is_running = lambda: is_running
    listing = Errand(lambda turn: agent.census.structure(agent.target(), 1, 0), 0)
    reading = Errand(lambda turn: agent.target().tensor("w").check_readable(), 0)
    for errand in (listing, reading):
        errand.run(Turn(1, settled=False))
    print(list(listing.result["absent"]), reading.done.is_set(), reading.error)
"""
    assert lab.python(lab.write(PRELUDE + script)).finish()[0] == [
        "[] False None",
        "['w'] True no data: the program has donated or deleted it",
    ]


def test_a_sample_says_what_it_leaves_out(lab):
    script = """
tenscope.watch({"stale": {"w": Fixed(1)}, "fresh": {"w": np.ones(4)}})
print("ready")
while True:
    time.sleep(0.002)
    tenscope.step()
"""
    lab.wire(start(lab, script).pid).reach(1)
    result = lab.run("watch", "--modules", "--json", "-n", 1)
    assert set(json.loads(result.stdout.splitlines()[-1])["modules"]) == {"", "fresh"}
    assert "no figures for 'stale.w': it cannot change" in result.stderr


def test_a_model_is_never_called_and_a_function_is(lab):
    script = """
class Model:
    def __call__(self, *inputs):
        print("CALLED")

@dataclasses.dataclass
class Layer(Model):
    weight: object

@dataclasses.dataclass
class State:
    params: dict
    opt_state: tuple

class Getter:
    def __call__(self):
        return State({"w": Fixed(3)}, (Fixed(4),))

for given in (Layer(np.ones(2)), Getter(), Model, Model(), lambda x: print("CALLED")):
    tenscope.watch((lambda: Model()) if given is Model else given)
    rest()
"""
    child = start(lab, script)
    assert lab.values("live:", "weight")[0] == 1
    go_on(child)
    assert [lab.values("live:", name)[0] for name in ("params.w", "opt_state.0")] == [3, 4]
    assert lab.processes()[0]["models"] == [{"name": "arrays", "params": 2}]
    for _ in range(3):
        child.tell()
        assert child.line() == "ready"
        assert "a Model, in which it finds no arrays" in lab.refusal("tree", "live:")
    child.tell()
    output, errors = child.finish()
    assert "CALLED" not in output and "may be a model, which is never called" in errors


def test_every_step_is_printed_however_fast(lab):
    script = """
tenscope.watch({})
rest()
while len(tenscope.runtime.agent.feeds) < 2:
    time.sleep(0.01)
for step in range(1, 3001):
    tenscope.step(loss=-step)
rest()
"""
    child = start(lab, script)
    viewer = lab.viewer("watch", "--json", "-n", 3000)
    wire = lab.wire(child.pid)
    wire.ask("subscribe")
    child.tell()
    events = [json.loads(line) for line in viewer.finish()[0]]
    steps = [(one["step"], one["scalars"]["loss"]) for one in events if one["event"] == "step"]
    assert steps == [(step, -step) for step in range(1, 3001)]
    assert any("earlier" in wire.event("step") for _ in range(20))


def test_an_optimizers_state_adds_no_layers(lab):
    script = """
def layer():
    kernels = {name: {"kernel": np.ones((8, 2, 4), "f4")} for name in ("query", "key", "value")}
    return {"SelfAttention_0": {**kernels, "out": {"kernel": np.ones((2, 4, 8), "f4")}}}

def tree():
    return {f"Block_{i}": layer() for i in range(3)}

state = {"params": tree(), "opt_state": [{"mu": tree(), "nu": tree()}]}
tenscope.watch(state)
rest()
"""
    start(lab, script)
    assert lab.report("info", "live:")["architecture"]["layers"] == 3
    [device] = lab.report("plan", "live:")["devices"]
    assert (device["weights"], device["optimizer"]) == (3 * 4 * 64 * 4, 2 * 3 * 4 * 64 * 4)
