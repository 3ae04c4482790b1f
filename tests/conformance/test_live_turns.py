"""Only the program's own thread touches its objects, and never for long."""

import itertools
import json
import signal
import textwrap
import threading

import pytest
from watched import frame, until
from watched_torch import Program, record, sample

# Everything of the program's notes the threads that touch it.
SPIES = """
import threading
touches = set()
def spy(base, *names):
    def noting(name):
        def method(self, *args, **more):
            touches.add((threading.current_thread().name, base.__name__, name))
            return getattr(base, name)(self, *args, **more)
        return method
    return type("Spy" + base.__name__, (base,), {name: noting(name) for name in names})

Table = spy(dict, "__getitem__", "__iter__", "__contains__", "get", "items", "keys", "values")
Layer = spy(nn.Linear, "__getattribute__", "extra_repr")
Config = spy(type("Config", (), {"to_dict": lambda self: {"width": 4}}), "to_dict")
model = spy(nn.Sequential, "__getattribute__")(Layer(4, 4), nn.Tanh(), Layer(4, 1))
model.config = Config()
model[0].weight = spy(nn.Parameter, "__getattribute__")(torch.ones(4, 4))
for module in list(model.modules()):
    for table in ("_parameters", "_buffers", "_modules"):
        vars(module)[table] = Table(vars(module)[table])
optimizer = spy(torch.optim.Adam, "__getattribute__")(model.parameters(), lr=0)

def phase(name):
    open(name, "w").close()
    return itertools.takewhile(lambda _: os.path.exists(name), steps())

for step in phase("training"):
    model(torch.ones(4)).sum().backward()
    optimizer.step()
for step in phase("evaluating"):
    with torch.no_grad():
        model(torch.ones(4))
for step in phase("waiting"):
    pass
print("strangers:", [touch for touch in touches if touch[0] != "MainThread"])
"""


def test_no_thread_of_the_agent_touches_the_programs_objects(lab):
    program = Program(lab, SPIES)
    wire = program.running()
    surveyed = lab.wire(program.pid)
    surveyed.ask("subscribe", surveys=True)

    def read_all():
        assert lab.processes()[0]["models"] == [{"name": "SpySequential", "params": 25}]
        document = wire.ask("structure")["document"]
        assert document["modules"][1]["config"] == "in_features=4, out_features=4, bias=True"
        assert document["metadata"]["config"] == {"width": 4}
        assert lab.values("live:", "0.weight").sum() == 16
        assert len(lab.stats("live:", "*", "*@grad", "*@exp_avg")) == 12
        return wire.ask("stats", tensor="0.weight")["settled"]

    assert read_all() and surveyed.event("survey")["revision"] == 1
    assert lab.values("live:", "1@output").shape == (4,)
    assert record(wire)["ops"] and sample(lab, "live:")["modules"]
    wire.pause()
    assert read_all()
    wire.ask("resume")

    (lab.folder / "training").unlink()
    until(lambda: wire.status()["state"] == "idle")
    assert not read_all()

    (lab.folder / "evaluating").unlink()
    program.waiting()
    refused = lab.wire(program.pid)
    refused.send(frame({"op": "stats", "tensor": "0.weight", "timeout": 0}))
    assert wire.ask("stats", tensor="2.weight")["stats"]["count"] == 4
    assert lab.processes()[0]["models"] == [{"name": "SpySequential", "params": 25}]
    tree = lab.run("tree", "live:")
    assert "the structure is that of step" in tree.stderr and "as last listed" in tree.stdout
    assert "own thread may read a SpyParameter" in refused.reply()["error"]
    assert "strangers: []" in program.finish()


def test_a_thread_of_the_agent_is_refused_the_model_out_of_turn():
    from tenscope.agent import Agent
    from tenscope.settings import Settings
    from tenscope.turns import OwnThread

    agent, errors = Agent(Settings()), []

    def reach():
        errors.append(pytest.raises(RuntimeError, agent.targets).value)

    for thread in [OwnThread(target=reach), threading.Thread(target=agent.targets)]:
        thread.start(), thread.join()
    assert "out of turn" in str(errors[0])


def test_a_program_that_stands_still_cannot_free_what_is_being_read(lab):
    """It ends no step and calls no model, and frees its weight whenever it wakes."""
    program = Program(
        lab,
        """
        class Own(nn.Linear):
            def extra_repr(self):
                print("described by", __import__("threading").current_thread().name)
        model = Own(3000, 3000, bias=False).requires_grad_(False)
        storage = model.weight.fill_(1).untyped_storage()
        open("waiting", "w").close()
        for step in steps():
            storage.resize_(0)
            storage.resize_(4 * 3000 * 3000)
            model.weight.fill_(1)
        """,
    )
    program.waiting()
    wire, whole = lab.wire(program.pid), 0
    assert wire.ask("structure")["document"]["tensors"][0]["shape"] == [3000, 3000]
    while whole < 5:
        reply = wire.ask("stats", tensor="weight")
        assert "has been freed" in reply.get("error", "") or reply["stats"]["count"] == 9_000_000
        whole += "stats" in reply
    assert "described" not in program.finish()


@pytest.mark.parametrize("asked", ["weight", "weight@grad"])
def test_a_hold_is_bounded_within_one_tensor_beside_a_busy_thread(lab, asked):
    """Reading is slowed down, so that the tensor takes 2.5 s however fast the machine is."""
    program = Program(
        lab,
        """
        import sys, threading
        from tenscope import moments
        moments.AT_ONCE_ON_CPU = 100
        add, parts = moments._Moments.add, {}
        def slowly(sums, reals):
            parts[step] = parts.get(step, 0) + 1
            time.sleep(0.1), add(sums, reals)
        moments._Moments.add = slowly

        model = nn.Linear(100, 25, bias=False)
        nn.init.ones_(model.weight)
        optimizer, usual = torch.optim.SGD(model.parameters(), lr=0), sys.getswitchinterval()
        def spin():
            while True:
                pass
        for step in steps():
            if step == 2:
                threading.Thread(target=spin, daemon=True).start()
            optimizer.zero_grad()
            model(torch.ones(100)).sum().backward()
            optimizer.step()
        print(list(parts.values()))
        assert sys.getswitchinterval() == usual
        """,
    )
    wire = program.running()
    wire.ask("capture", tensors=[asked], values=False)
    reply = wire.ask("stats", tensor=asked)
    assert (reply["stats"]["count"], reply["stats"]["l2"]) == (2500, pytest.approx(50))
    assert reply["first_step"] < reply["step"] and not reply["settled"]
    parts = json.loads(program.finish().splitlines()[-1])
    assert sum(parts) == 25 and max(parts) <= 11


def test_boxes_cover_a_run_in_order():
    import numpy as np
    from tenscope.boxes import boxes

    whole = np.arange(24).reshape(2, 3, 4)
    for (start, stop), most in itertools.product(itertools.combinations(range(25), 2), (None, 5)):
        found = [whole[box].ravel() for box in boxes(whole.shape, start, stop, most)]
        assert np.concatenate(found).tolist() == list(range(start, stop))
        assert all(len(one) <= 5 for one in found) if most else len(found) <= 5


def test_a_notebook_is_read_between_cells_and_runs_the_next(lab):
    from jupyter_client import BlockingKernelClient

    connection = lab.folder / "kernel.json"
    options = ["-f", connection, "--transport=ipc", f"--ip={lab.folder}/kernel"]
    kernel = lab.python("-m", "ipykernel_launcher", *options, IPYTHONDIR=str(lab.folder))
    until(lambda: connection.exists() and connection.read_text().endswith("}"))
    client = BlockingKernelClient(connection_file=str(connection))
    client.load_connection_file()
    client.start_channels()
    lab.undo.callback(client.stop_channels)

    def run(cell):
        reply = client.execute(textwrap.dedent(cell), reply=True, timeout=120)["content"]
        assert reply["status"] == "ok", reply

    run("""
        import os, time, tenscope, torch
        class Own(torch.nn.Linear):
            def extra_repr(self):
                return "my own"
        model = Own(2, 2).requires_grad_(False)
        tenscope.watch(model)
        """)
    wire = lab.wire(kernel.pid)

    def config():
        return wire.ask("structure")["document"]["modules"][0].get("config")

    for value in range(3):
        run(f"model.weight.fill_({value})")
        assert wire.ask("stats", tensor="weight")["stats"]["mean"] == value
    until(lambda: config() == "my own")
    client.execute("open('in a cell', 'w').close(); time.sleep(600)")
    until((lab.folder / "in a cell").exists)
    assert config() is None and lab.values("live:", "weight").sum() == 8
    kernel.send_signal(signal.SIGINT)
    assert client.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"


def test_waiting_for_the_end_of_a_call_compiles_nothing_again(lab):
    program = Program(
        lab,
        """
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward

        class Block(nn.Sequential):
            def forward(self, x):
                return self[1](self[0](x))

        model = Block(Block(nn.Linear(2, 3), nn.Tanh()), nn.Linear(3, 2))
        options = {"backend": backend, "fullgraph": True}
        model[0].compile(**options)
        ways = [model, *(torch.compile(one, **options) for one in (model, lambda x: model(x)))]
        run = lambda: [way(torch.ones(2)) for way in ways]
        run()
        compiled = len(graphs)
        open("waiting", "w").close()
        for step in steps():
            run()
        print("compiled again:", len(graphs) - compiled)
        """,
    )
    program.waiting()
    for _ in range(3):
        assert len(lab.stats("live:", "*")) == 4
    wire = lab.wire(program.pid)
    wire.ask("subscribe", surveys=True)
    until(lambda: "revision" in wire.event("survey"))
    wire.reach(3)
    assert "compiled again: 0" in program.finish()
