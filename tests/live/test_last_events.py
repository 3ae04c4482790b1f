"""What a viewer is told when the program ends."""

import time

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
