"""The flight recorder: what it keeps, and the events that it notes. Time is on a clock of ours."""

import math
import threading
import types

import numpy as np
import pytest
from watched import AGENT


@pytest.fixture
def package(monkeypatch):
    monkeypatch.syspath_prepend(AGENT)
    import tenscope.agent

    return tenscope


class Run:
    """An agent with no socket."""

    def __init__(self, package, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(package.clock, "time", types.SimpleNamespace(monotonic=self.time))
        self.agent = package.agent.Agent(package.settings.Settings.read({}))
        self.history = self.agent.history

    def time(self):
        return self.now

    def step(self, seconds=0.125, /, **scalars):
        self.now += seconds
        self.agent.mark_step(scalars)

    def told(self):
        return self.history.told()[0]

    def events(self, kind=None):
        events = self.told()["events"]
        return [(one["step"], one["kind"]) for one in events if kind in (None, one["kind"])]


@pytest.fixture
def run(package, monkeypatch):
    return Run(package, monkeypatch)


def spikes_in(package, values):
    judge = package.spikes.Judge()
    return [step for step, value in enumerate(values.tolist(), 1) if judge.step({"loss": value})]


STEPS = np.arange(3000)
HEALTHY = {
    "noisy": lambda noise: 2 + 0.1 * noise,
    "negative": lambda noise: -50 + 3 * noise,
    "around zero": lambda noise: noise,
    "constant": lambda noise: 0 * noise + 1,
    "falling to nothing": lambda noise: 10 * np.exp(-STEPS / 300 + 0.2 * noise),
    "warming up": lambda noise: np.minimum(STEPS / 200, 1) * np.exp(0.2 * noise),
    "by epochs": lambda noise: 2 + STEPS % 500 / 500 + 0.02 * noise,
}


@pytest.mark.parametrize("curve", HEALTHY)
def test_a_healthy_curve_has_only_the_spikes_that_are_planted(package, curve):
    values = HEALTHY[curve](np.random.default_rng(1).normal(size=len(STEPS)))
    assert spikes_in(package, values) == []
    values[96::97] += 3 * np.ptp(values) + 1
    assert spikes_in(package, values) == list(range(97, 3000, 97))


def test_a_heavy_tail_has_few_spikes(package):
    assert len(spikes_in(package, np.random.default_rng(1).lognormal(size=10_000))) < 15


def test_a_rise_that_lasts_is_one_spike_unless_it_goes_higher(package):
    assert spikes_in(package, np.array([1.0] * 50 + [9, 8, 20, 9] + [5] * 100)) == [51, 53]


def test_a_step_has_one_spike_and_a_nan_is_noted_as_it_begins(run):
    for loss, norm in [(2, 1)] * 20 + [(9, 50), (2, 1), (2.5, 1), (math.nan, math.inf)]:
        run.step(loss=loss, grad_norm=norm)
    for loss in (math.nan, 2, -math.inf):
        run.step(loss=loss)
    assert [tuple(one.values()) for one in run.told()["events"]] == [
        (21, "spike", "loss 9, 4.5× its recent 2; grad_norm 50, 50× its recent 1"),
        (23, "spike", "loss 2.5, up from its recent 2"),
        (24, "nan", "loss is NaN; grad_norm is infinite"),
        (27, "nan", "loss is infinite"),
    ]
    assert run.told()["steps"][23].items() >= {"loss": "NaN", "grad_norm": "Infinity"}.items()


def test_a_record_keeps_its_own_keys_and_leaves_out_what_is_no_number(run, capsys):
    class Remote:
        def __float__(self):
            raise SystemExit("the program was made to wait")

    run.step(step=7, seconds=8, phases=9, kind=1, text=2)
    run.step(loss=np.float32(0.5), many=np.ones(3), words="two", remote=Remote(), huge=10**400)
    assert run.told()["steps"] == [
        {"step": 1, "step_": 7, "seconds_": 8, "phases_": 9, "kind": 1, "text": 2},
        {"step": 2, "loss": 0.5, "seconds": 0.125},
    ]
    assert capsys.readouterr().err == ""


def test_old_steps_are_thinned_to_their_extremes_and_events(package, run, monkeypatch):
    for name, most in (("WHOLE_STEPS", 500), ("THINNED_STEPS", 300)):
        monkeypatch.setattr(package.steps, name, most)
    values = np.random.default_rng(0).uniform(1, 2, (20_000, 2))
    values[996::997, 0] = 50
    values[[1234, 7777, 15_000], 1] = 99, -99, math.nan
    followed, cursor = [], 0
    for step, (loss, other) in enumerate(values.tolist(), 1):
        run.history.add(step, {"loss": loss, "other": other}, None, {})
        if step == 4321:
            run.history.note(step, "stall", "dull, but marked")
        if step % 400 == 0:
            news, cursor = run.history.told(cursor)
            assert "thinned_before" not in news
            followed += news["steps"]
    assert [one["loss"] for one in followed] == values[:, 0].tolist()

    told = run.told()
    kept = [one["step"] for one in told["steps"]]
    whole = kept[kept.index(told["thinned_before"]) :]
    assert kept == sorted(set(kept)) and len(kept) < 500 + 64 + 300 + 30
    assert whole == list(range(whole[0], 20_001)) and len(whole) >= 500
    assert {1, 1235, 4321, 7778, 15_001, *range(997, 20_000, 997)} <= set(kept)
    assert all(one["loss"] == values[one["step"] - 1, 0] for one in told["steps"])
    assert np.diff(kept).max() < 1000
    assert len(run.events("spike")) == 20


def test_a_flood_of_events_hides_no_other_kind(package, run, monkeypatch):
    monkeypatch.setattr(package.history, "MOST_EVENTS", 100)
    for step in range(1, 1000):
        run.history.note(step, "nan" if step == 3 else "skipped", "")
    events = run.events()
    assert len(events) <= 100 and (events[0], events[-1]) == ((3, "nan"), (999, "skipped"))


def test_numbers_that_come_late_are_recorded_in_order(package, run):
    sent = {}
    for step in (1, 2):
        run.history.add(step, lambda step=step: sent.get(step), 0.5, {"data": 0.5})
    run.history.amend(2, {"eval_loss": 7.0, "loss": 0.0})
    sent[2] = {"loss": 2.0}
    assert run.history.since() == ([], 0) and run.history.latest() is None
    sent[1] = {"loss": 1.0}
    records, cursor = run.history.since()
    timed = {"seconds": 0.5, "phases": {"data": 0.5}}
    assert records == [
        {"step": 1, "loss": 1, **timed},
        {"step": 2, "loss": 2, "eval_loss": 7, **timed},
    ]
    run.history.amend(2, {"bleu": 3.0})
    assert run.history.since(cursor)[0] == [{**records[1], "bleu": 3}]

    for step in range(3, 4 + package.history.MOST_WAITING):  # from a GPU that hangs
        run.history.add(step, lambda: None, 0.5, {})
    assert run.told()["steps"][2:] == [{"step": 3, "seconds": 0.5}]


def test_a_stall_is_slow_for_its_kind_of_step_and_no_viewers_doing(run):
    def evaluate(seconds):
        run.agent.events.has_evaluated = True
        run.step(seconds)

    for seconds in [600, 60, *[0.125] * 8, 0.875, 3]:  # it starts, and compiles
        run.step(seconds)
    for seconds in [20] * 5 + [200]:
        evaluate(seconds)
    run.agent.leave_out(4)
    run.step(4.125)
    for _ in range(40):  # slower for good
        run.step(2)
    run.step(9)
    stalls = [step for step, _ in run.events("stall")]
    assert stalls[:3] == [12, 18, 20] and stalls[-1] < 40
    assert run.told()["events"][0]["text"] == "the step took 3 s, against a usual 125 ms"


def test_a_hang_is_noted_once_while_it_lasts_and_a_pause_never(run):
    for _ in range(9):
        run.step()
    run.agent.pause(run, 10)
    stepping = threading.Thread(target=run.step, daemon=True)
    stepping.start()
    while run.agent.gate.held_at is None:
        stepping.join(0.001)
    run.now += 1000
    assert run.events() == []
    run.agent.gate.resume()
    stepping.join()
    run.step()
    run.now += 29
    assert run.events() == [] and run.told()["steps"][-1]["seconds"] == 0.125
    run.now += 2
    (hang,) = run.told()["events"]
    assert hang["step"] == 11 and hang["text"].startswith("no step has followed for 31 s")
    run.now += 100
    assert run.events() == [(11, "stall")]
    run.step()
    assert run.events() == [(11, "stall"), (12, "stall")]


def test_a_pause_that_is_confirmed_while_its_step_is_recorded_stays_at_that_step(run, monkeypatch):
    """A job's ranks are all told twice, and none may go on further than the others."""
    held = []
    monkeypatch.setattr(run.agent.events, "step_ended", lambda *_: run.agent.pause(run, 2))
    monkeypatch.setattr(run.agent.handover, "hold", lambda step, *_: held.append(step))
    run.step()
    run.step()
    assert held == [2] and run.agent.gate.stop_at == 2


SPIKING = """
import sys, numpy, tenscope
tenscope.watch({"weight": numpy.ones(2)})
for step in range(1, 6001):
    tenscope.step(loss=30 if step % 97 == 0 else 2 + step % 5 / 100)
    if step == 500:
        print("ready")
        sys.stdin.readline()
print("done")
sys.stdin.readline()
"""


def test_a_viewer_that_comes_late_misses_nothing(lab):
    def spikes(events):
        return [one["step"] for one in events if one["kind"] == "spike"]

    program = lab.python(lab.write(SPIKING))
    program.line("ready")
    wire = lab.dial(program.pid)
    assert "history" in wire.ask("hello", protocol=1)["offers"]
    kept = wire.ask("history")
    assert len(kept["steps"]) == 500 and spikes(kept["events"]) == [97, 194, 291, 388, 485]
    wire.ask("subscribe", history=True)
    first = wire.event("history")
    assert first["steps"] == kept["steps"]
    program.tell()
    steps, events = first["steps"], first["events"]
    while steps[-1]["step"] < 6000:
        news = wire.event("history")
        steps += news["steps"]
        events += news["events"]
    assert [one["step"] for one in steps] == list(range(1, 6001))
    assert spikes(events) == list(range(97, 6000, 97))
    assert "failed" not in program.finish()[1]
