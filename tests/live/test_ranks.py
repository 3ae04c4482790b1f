"""The table of ranks, from mock agents whose times are known exactly."""

import pytest
from watched import frame

NAMES = ["data", "forward", "backward", "optimizer", "other"]
EVEN = [0.01, 0.03, 0.05, 0.008, 0.002]


def timing(phases=EVEN, late=(0, 0, 0), **keys):
    """Ten steps of 0.1 s. `late` is by how much it comes to the forward pass, the backward pass,
    and its gradients."""
    arrivals = [[step, *(step / 10 + lag for lag in late)] for step in range(31, 41)]
    known = {"seconds": sum(phases), "phases": dict(zip(NAMES, phases)), "arrivals": arrivals}
    return {**known, "loss": 2.5, "host": "a", "place": "/src/train.py:41", **keys}


def serve(lab, timings, state="running", world=None):
    for rank, one in enumerate(timings):
        status = {"state": state, "step": 40, "seconds": 0.1}
        process = {"pid": 7 + rank, "job": "j", "rank": rank, "world": world or len(timings)}
        answers = {
            "hello": frame({"protocol": 1, "process": process, "status": status}),
            "models": frame({"models": []}),
            "status": frame(
                {"reply": "status", "status": status, **({"timing": one} if one else {})}
            ),
        }
        lab.mock(answers, name=str(7 + rank))


SLOW_LOADER = [0.06, 0.03, 0.05, 0.008, 0.002]
WAITS_IN_FORWARD = [0.01, 0.08, 0.05, 0.008, 0.002]
WAITS_IN_BACKWARD = [0.01, 0.03, 0.1, 0.008, 0.002]
WAITS_IN_DATA = SLOW_LOADER
SLOW_FORWARD = WAITS_IN_FORWARD
STILL = {"still": True, "collectives": 9}


def test_the_table(lab):
    late = timing(SLOW_LOADER, (0.05, 0.05, 0.05), loss="NaN", phase="data")
    serve(lab, [timing(WAITS_IN_BACKWARD, collective="backward"), late], world=3)
    titles, quick, slow, verdict = lab.run("ps").stdout.splitlines()[-4:]
    assert titles.split() == ["rank", "step", "loss", *NAMES, "line"]
    assert " ".join(quick.split()).startswith("0 40 2.5 10 ms 30 ms 100 ms 8.0 ms 2.0 ms ██▓")
    assert quick.endswith("train.py:41, in backward")
    assert slow.split()[:6] == ["▸", "1", "40", "nan", "60", "ms"]
    assert slow.count("█") == round(24 * 60 / 150)
    assert verdict.split(" · ") == [
        "rank 1 is the straggler: 50 ms behind in each step, lost in data",
        "only 2 of 3 ranks can be reached",
    ]


@pytest.mark.parametrize(
    "ranks, causes",
    [
        ([timing(), timing(late=(0.005, 0.005, 0.005))], [None, None]),
        # The same phases, and the clock says who waits for whom.
        ([timing(WAITS_IN_FORWARD), timing(SLOW_LOADER, (0.05, 0, 0))], [None, "data"]),
        ([timing(SLOW_FORWARD, (0, 0.05, 0.05)), timing(WAITS_IN_DATA)], ["forward", None]),
        (
            [timing(), timing(late=(0, 0, 0.04)), timing(late=(0, 0, 0.015))],
            [None, "backward", None],
        ),
        ([timing(), timing(late=(0.05, 0.05, 0.05), host="b")], [None, None]),
    ],
    ids=["even", "loader", "forward", "backward", "another machine's clock"],
)
def test_the_straggler(lab, ranks, causes):
    serve(lab, ranks)
    found = lab.processes()
    assert [one.get("behind_in") for one in found] == causes
    assert [one["mark"] for one in found] == [cause and "straggler" for cause in causes]


@pytest.mark.parametrize(
    "ranks, marks",
    [
        (
            [timing(**STILL), timing(collectives=8), timing(**STILL)],
            ["waiting", "absent", "waiting"],
        ),
        ([timing(**STILL), timing(**STILL, collective="all_gather")], ["absent", "waiting"]),
        ([timing(**STILL), timing(**STILL)], [None, None]),
        ([timing(collectives=9, collective="all_reduce"), timing(collectives=8)], [None, None]),
    ],
    ids=["by counts, as on a GPU", "by stacks", "all asleep", "a long evaluation"],
)
def test_the_rank_that_is_not_in_the_collective(lab, ranks, marks):
    serve(lab, ranks, state="idle")
    assert [one["mark"] for one in lab.processes()] == marks


def test_an_older_agent_has_no_table(lab):
    serve(lab, [None, None])
    assert len(lab.run("ps").stdout.splitlines()) == 3
    assert "mark" not in lab.processes()[0]


def test_nonsense_is_unknown(lab):
    arrivals = [[-1, 1], [2**62, "NaN", "Infinity", 1e300], [], 7]
    odd = {"seconds": -1, "phases": {"data": "Infinity", "forward": 1e300}, "arrivals": arrivals}
    serve(lab, [timing(), {**odd, "host": "a", "place": "\x1b[2J", "collectives": -5}])
    assert "\x1b" not in lab.run("ps").stdout
    assert not {"phases", "loss", "behind"} & lab.processes()[1].keys()
