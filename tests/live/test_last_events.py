"""What a viewer is told when the program ends."""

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
