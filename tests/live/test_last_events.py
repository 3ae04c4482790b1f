"""What a viewer is told when the program ends."""

import time

from watched import frame

SLOW_TO_DELIVER = """
import time, numpy, tenscope
from tenscope import feed, runtime
completed = feed._Steps.completed
feed._Steps.completed = lambda *given: time.sleep(0.5) or completed(*given)
tenscope.watch({"w": numpy.zeros(1)})
while not runtime.agent.feeds:
    time.sleep(0.01)
tenscope.step(loss=7)
"""


def test_the_last_step_arrives_though_the_agents_thread_is_held_up(lab):
    wire = lab.wire(lab.python(lab.write(SLOW_TO_DELIVER)).pid)
    wire.ask("subscribe")
    assert wire.event("step")["scalars"] == {"loss": 7}


FILLS_THE_SOCKET = """
import time, numpy, tenscope
from tenscope import runtime, server
server.FLUSH_SECONDS = 60  # so that a loaded machine decides nothing
tenscope.watch({"w": numpy.zeros(1)})
while not runtime.agent.feeds:
    time.sleep(0.01)
for step in range(1, 3001):
    tenscope.step(**{"x" * 200: step})
print("ending")
"""


def test_the_last_step_arrives_though_the_viewer_is_held_up(lab):
    program = lab.python(lab.write(FILLS_THE_SOCKET))
    wire = lab.wire(program.pid)
    wire.ask("subscribe")
    program.line("ending")
    time.sleep(0.6)
    events = [*wire.events, *iter(wire.receive, None)]
    assert (events[-1]["event"], events[-2]["status"]["step"]) == ("exit", 3000)


# The viewer's thread stands still once its events can come, until the agent has hung up on it.
ENDS_AT_ONCE = """
import threading, numpy, tenscope
from tenscope import agent, server, session
server.FLUSH_SECONDS = 60  # so that a loaded machine decides nothing
subscribed, stopped = threading.Event(), threading.Event()
subscribe, stop = agent.Agent.subscribe, session.Session.stop
agent.Agent.subscribe = lambda *given: (subscribe(*given), subscribed.set(), stopped.wait())
session.Session.stop = lambda *given: (stop(*given), stopped.set())
tenscope.watch({"w": numpy.zeros(1)})
subscribed.wait()
tenscope.step(loss=7)
"""


def test_the_last_step_arrives_though_the_program_ends_while_the_viewer_subscribes(lab):
    program = lab.python(lab.write(ENDS_AT_ONCE))
    wire = lab.wire(program.pid)
    wire.send(frame({"op": "subscribe"}))
    events = [one for one in iter(wire.receive, None) if one.get("event") in ("step", "exit")]
    assert [(one["event"], one.get("scalars")) for one in events] == [
        ("step", {"loss": 7}),
        ("exit", None),
    ]
    program.finish()
