"""What the agent costs the run. One process takes turns, so the cases meet the same noise."""

import json
import math
import statistics

from helpers import BINARY
from race import Row
from watched import Lab

TRANSFORMER = """
import json, os, pty, re, shutil, subprocess, sys, time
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

train(3, 8)
batch = max(1, round(8 * 0.1 / train(5, 8)))

def alone(steps):
    train(1, batch)
    return train(steps, batch)

def idle(steps, **options):
    tenscope.watch(model, optimizer, **options)
    train(1, batch)  # the agent lists the model once, after its first step
    start = time.perf_counter()
    train(steps, batch)
    kept = tenscope.runtime.agent.history.latest()  # with the work that it has put off
    seconds = (time.perf_counter() - start) / steps
    tenscope.runtime.stop()
    assert {"loss", "grad_norm", "lr", "seconds"} <= set(kept.scalars)
    return seconds

def logged(steps):
    tenscope.watch(model, optimizer, log="run")
    while not os.path.exists("run/model.json"):  # it is written once
        train(1, batch)
    seconds = train(steps, batch)
    tenscope.runtime.stop()
    assert len(open("run/steps.jsonl").readlines()) > steps
    shutil.rmtree("run")
    return seconds

def viewed(steps):
    tenscope.watch(model, optimizer)
    viewer = open_live_screen()
    train(3, batch)
    seconds = train(steps, batch)
    close_live_screen(*viewer)
    tenscope.runtime.stop()
    return seconds

# The shorter the turns, the more of the noise is shared. A turn must span the log's writes, though,
# and the screen's samples.
for case, turns, steps in [(idle, 240, 2), (logged, 120, 5), (viewed, 30, 16)]:
    orders = ([alone, case][:: (-1) ** turn] for turn in range(turns))
    pairs = [{one.__name__: one(steps) for one in order} for order in orders]
    print(json.dumps([[pair["alone"], pair[case.__name__]] for pair in pairs]))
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


def cost(name, pairs, most):
    """The median over the pairs, with half the width of its 95% interval, by order statistics."""
    alone = statistics.median(seconds for seconds, _ in pairs)
    shares = sorted(100 * (ours / theirs - 1) for theirs, ours in pairs)
    share = statistics.median(shares)
    rank = math.floor(len(shares) / 2 - 0.98 * math.sqrt(len(shares)))
    doubt = (shares[-rank] - shares[rank - 1]) / 2
    text = f"{share:+.1f}% ± {doubt:.1f}"
    ours = alone * (1 + share / 100)
    return Row(
        f"a training step, {name}", ours, "no agent", alone, text, f"≤ +{most}%", share <= most
    )


def races():
    idle, logged, viewed = measure(TRANSFORMER)
    yield cost("nobody attached", idle, 1)
    yield cost("with --log", logged, 1)
    yield cost("the Run screen open", viewed, 3)
    (early, before), (late, after) = measure(LONG_RUN)[-1]
    growth, name = after - before, "a tiny step, 100,000 times, watched"
    yield Row(
        name, late, "the first 10,000", early, f"{growth:+.1f} MB", "≤ 2 MB more", growth <= 2
    )
