"""What the agent costs the run. Two processes step in turn, so both meet the same noise."""

import json
import math
import statistics

from helpers import BINARY
from race import Row
from watched import Lab

STEPS = 32  # in a race: they span the history's batches, the log's writes and the screen's samples
ROUNDS = 10
STUDENTS_T = 2.26  # for a 95% interval from that many

TRANSFORMER = """
import os, pty, re, shutil, subprocess, sys, time
import tenscope, torch
from torch import nn

layers = [nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(4)]
model = nn.Sequential(nn.Embedding(1000, 128), *layers, nn.Linear(128, 1000))
optimizer = torch.optim.AdamW(model.parameters())

def train(steps, batch):
    start = time.perf_counter()
    for _ in range(steps):
        ids = torch.randint(1000, (batch, 64))
        nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    return (time.perf_counter() - start) / steps

def open_live_screen():
    # The explorer itself, on a terminal that is copied to a file.
    screen, terminal = pty.openpty()
    command = [sys.argv[1], "attach", str(os.getpid())]
    env = {**os.environ, "TERM": "xterm", "LINES": "32", "COLUMNS": "120"}
    viewer = subprocess.Popen(command, stdin=terminal, stdout=terminal, env=env)
    with open("screen", "w") as file:
        copier = subprocess.Popen("cat", stdin=screen, stdout=file, stderr=subprocess.DEVNULL)
    os.close(screen), os.close(terminal)
    return viewer, copier

def close_live_screen(viewer, copier):
    viewer.terminate()
    viewer.wait(), copier.wait()
    shown = open("screen", "rb").read()
    assert b"cpu" in shown and re.search(rb"\\de-\\d", shown), "it showed no memory or no norms"

def begin(case, batch):
    viewer = None
    if case != "alone":
        tenscope.watch(model, optimizer, log="run" if case == "logged" else None)
    if case == "viewed":
        viewer = open_live_screen()
    train(4, batch)  # the agent lists the model once, after its first step
    while case == "logged" and not os.path.exists("run/model.json"):
        train(1, batch)
    return viewer

def end(case, viewer):
    if viewer:
        close_live_screen(*viewer)
    if case != "alone":
        assert {"loss", "grad_norm", "lr"} <= set(tenscope.runtime.agent.history.latest().scalars)
        tenscope.runtime.stop()
    if case == "logged":
        assert len(open("run/steps.jsonl").readlines()) > 4
        shutil.rmtree("run")

def take_turn(batch):
    # What the agent's threads do during the other process's step is charged to this one's.
    before = time.process_time()
    input()
    meanwhile = time.process_time() - before
    if tenscope.runtime.agent:
        tenscope.runtime.agent.clock.begin_step()  # or it would sample as if steps were slow
    return meanwhile + train(1, batch)

train(3, 8)
print(train(5, 8))
for line in sys.stdin:
    case, steps, batch = line.split()
    viewer = begin(case, int(batch))
    # Processors differ from moment to moment. The agent's threads and the viewer keep them all.
    processors = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(processors)])
    print("ready")
    for _ in range(int(steps)):
        print(take_turn(int(batch)))
    input()
    os.sched_setaffinity(0, processors)
    end(case, viewer)
    print("ended")
"""

LONG_RUN = """
import json, os, subprocess, sys, time
import tenscope, torch

watch = [sys.argv[1], "watch", "--modules"]
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
tenscope.watch(model, optimizer)
viewer = subprocess.Popen(watch, stdout=subprocess.DEVNULL)

def train(steps):
    start = time.perf_counter()
    for step in range(steps):
        model(torch.ones(8)).sum().backward()
        optimizer.step()
        if step % 1000 == 0:
            subprocess.Popen([sys.argv[1], "stats", "live:", "*@grad"], stdout=subprocess.DEVNULL)
    pages = [int(open(f"/proc/{pid}/statm").read().split()[1]) for pid in ("self", viewer.pid)]
    return (time.perf_counter() - start) / steps, sum(pages) * os.sysconf("SC_PAGESIZE") / 1e6

print(json.dumps([train(10_000), train(100_000)]))
"""


def measure(script):
    """What each of its lines holds. It may take minutes."""
    with Lab() as lab:
        child = lab.python(lab.write(script), BINARY)
        lines, _ = child.finish()
    return [json.loads(line) for line in lines]


def ask(child, words=""):
    print(words, file=child.stdin, flush=True)
    return child.line()


def race(plain, watched, case, batch):
    """The seconds that each takes for a step."""
    ask(plain, f"alone {STEPS} {batch}")
    ask(watched, f"{case} {STEPS} {batch}")
    pairs = [(float(ask(plain)), float(ask(watched))) for _ in range(STEPS)]
    ask(plain), ask(watched)
    return [statistics.mean(seconds) for seconds in zip(*pairs)]


def cost(name, case, most, children, batch):
    """In a round each process is watched once, since one may be the faster by luck."""
    plains, shares = [], []
    for _ in range(ROUNDS):
        both = [race(*children, case, batch), race(*children[::-1], case, batch)]
        plain, watched = map(statistics.mean, zip(*both))
        plains.append(plain)
        shares.append(100 * (watched / plain - 1))
    alone, share = statistics.mean(plains), statistics.mean(shares)
    doubt = STUDENTS_T * statistics.stdev(shares) / math.sqrt(ROUNDS)
    text = f"{share:+.1f}% ± {doubt:.1f}"
    ours = alone * (1 + share / 100)
    return Row(
        f"a training step, {name}", ours, "no agent", alone, text, f"≤ +{most}%", share <= most
    )


def races():
    with Lab() as lab:
        children = [lab.python(lab.write(TRANSFORMER, f"{name}.py"), BINARY) for name in "ab"]
        batch = max(1, round(8 * 0.1 / min(float(child.line()) for child in children)))
        yield cost("nobody attached", "idle", 1, children, batch)
        yield cost("with --log", "logged", 1, children, batch)
        yield cost("the Run screen open", "viewed", 3, children, batch)
    (early, before), (late, after) = measure(LONG_RUN)[-1]
    growth, name = after - before, "a tiny step, 100,000 times, watched"
    yield Row(
        name, late, "the first 10,000", early, f"{growth:+.1f} MB", "≤ 2 MB more", growth <= 2
    )
