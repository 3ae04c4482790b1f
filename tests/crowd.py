"""Viewers that ask a job for everything and die, in an order and at moments that a seed picks."""

import collections
import contextlib
import json
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from watched import Wire, frame, until

PATIENCE = 120  # seconds; no request may fail for want of a processor
ENVIRONMENT = {"TENSCOPE_TIMEOUT": str(PATIENCE)}


class Crowd:
    """A request that is left to finish must succeed. What the replies say is kept for the test."""

    def __init__(self, lab, pids, row, seed):
        self.lab, self.pids, self.row = lab, pids, row
        self.seeds = random.Random(seed)
        self.is_gentle = False  # nothing is asked that takes compiled code off its course
        self.controls = threading.Lock()  # a viewer would undo another's pause
        self.served = collections.Counter()
        self.windows = []
        self.stats = []
        self.samples = []
        self.scalars = collections.defaultdict(dict)  # by step, then rank

    def _source(self, dice):
        return f"live:{dice.choice(self.pids)}"

    @contextlib.contextmanager
    def _wire(self, pid):
        """Raises OSError if the process has ended."""
        with contextlib.closing(Wire(socket.socket(socket.AF_UNIX))) as wire:
            wire.connection.connect(str(self.lab.sockets / f"{pid}.sock"))
            if not wire.ask("hello", protocol=1):
                raise ConnectionResetError
            yield wire

    def _run(self, *words):
        return self.lab.run(*words, env=ENVIRONMENT).stdout

    def _commands(self, source):
        row = self.row
        commands = {
            "ps": ["ps"],
            "structure": ["summary", source],
            "values": ["show", source, row.weight],
            "stats": ["stats", source, "*"],
            "steps": ["watch", source, "-n", 2],
        }
        if row.trains:
            commands["gradients"] = ["stats", source, "*@grad"]
            commands["gradient"] = ["show", source, f"{row.weight}@grad"]
            commands["state"] = ["stats", source, "*@exp_avg"]
        if len(self.pids) > 1:
            commands["diff"] = ["diff", *(f"live:{pid}" for pid in self.pids)]
        if not self.is_gentle:
            commands["activation"] = ["show", source, f"{row.module}@output"]
            commands["activations"] = ["stats", source, "*@input"]
            commands["recording"] = ["graph", source]
        return commands

    def _requests(self):
        row = self.row
        requests = [
            {"op": "models"},
            {"op": "structure"},
            {"op": "stats", "tensor": row.weight},
            {"op": "window", "tensor": row.weight, "ranges": [[0, 2, 1]] * 2, "runs": True},
            {"op": "capture", "tensors": ["*@grad"]},
            {"op": "subscribe", "samples": True, "surveys": True},
        ]
        if not self.is_gentle:
            requests += [{"op": "record"}, {"op": "capture", "tensors": ["*@output"]}]
        return requests

    # Viewers that are served.

    def _command(self, name):
        def act(dice):
            assert self._run(*self._commands(self._source(dice))[name])

        act.__name__ = name
        return act

    def window(self, dice):
        with self._wire(dice.choice(self.pids)) as wire:
            shape = wire.ask("stats", tensor=self.row.weight, timeout=PATIENCE)["shape"]
            asked = {"ranges": [[0, size, 1] for size in shape], "runs": True, "copy": False}
            for _ in range(3):
                reply = wire.ask("window", tensor=self.row.weight, timeout=PATIENCE, **asked)
                assert "error" not in reply, reply
                self.windows.append((reply, wire.data))

    def merged_stats(self, dice):
        printed = self._run("stats", self._source(dice), self.row.weight, "--json")
        self.stats.append(json.loads(printed))

    def merged_sample(self, dice):
        printed = self._run("watch", self._source(dice), "--modules", "--json", "-n", 1)
        self.samples.append(json.loads(printed.splitlines()[-1]))

    def subscription(self, dice):
        with contextlib.ExitStack() as stack:
            wires = [stack.enter_context(self._wire(pid)) for pid in self.pids]
            replies = [wire.ask("subscribe", samples=True, surveys=True) for wire in wires]
            # The step under way may have been missed in part.
            first = 2 + max(reply["status"]["step"] for reply in replies)
            for rank, wire in enumerate(wires):
                step, awaited = 0, {"sample", "survey"}
                while step < first + 3 or awaited:
                    event = wire.events.pop(0) if wire.events else wire.receive()
                    awaited.discard(event["event"])
                    if event["event"] == "step":
                        step = event["status"]["step"]
                        for one in [*event.get("earlier", []), {**event, "step": step}]:
                            if one["step"] >= first:
                                self.scalars[one["step"]][rank] = one["scalars"]

    def arming(self, dice):
        """It outlasts the viewer that asked for it."""
        pid = dice.choice(self.pids)
        with self._wire(pid) as wire:
            status = wire.ask("arm", on=True)["status"]
        with self._wire(pid) as wire:
            wire.ask("subscribe")
            while (now := wire.event("step")["status"])["step"] < status["step"] + 3:
                assert now["armed"] and not now["fault"], now
            assert not wire.ask("arm", on=False)["status"]["fault"]

    @contextlib.contextmanager
    def pause(self, source="live:"):
        """Yields the viewer that holds it, and waits for all ranks to go on once it has ended."""
        with self.controls:
            holder = self.lab.viewer("pause", source, **ENVIRONMENT)
            holder.line()
            yield holder
            self._await_no_pause()

    def _await_no_pause(self):
        for pid in self.pids:
            with self._wire(pid) as wire:
                until(lambda: wire.status()["stop_at"] is None)  # noqa: B023

    def paused_step(self):
        """All ranks must have stopped after the same."""
        statuses = set()
        for pid in self.pids:
            with self._wire(pid) as wire:
                status = wire.status()
                statuses.add((status["state"], status["step"]))
        ((state, step),) = statuses
        assert state == "paused"
        return step

    def stepping(self, dice):
        with self.pause(self._source(dice)) as holder:
            count, before = dice.randint(1, 3), self.paused_step()
            self._run("step", self._source(dice), "-n", count)
            assert self.paused_step() == before + count
            self._run("resume", self._source(dice))
            holder.finish()

    # Viewers that die.

    def killed_in_a_pause(self, dice):
        with self.pause(self._source(dice)) as holder:
            self.dropped_request(dice)
            holder.kill()

    def dropped_pause(self, dice):
        """Of one rank alone, so that the other is left waiting in a collective."""
        with self.controls:
            with self._wire(dice.choice(self.pids)) as wire:
                wire.ask("pause")
                time.sleep(dice.uniform(0, 0.08))
            self._await_no_pause()

    def killed_command(self, dice):
        words = dice.choice(list(self._commands(self._source(dice)).values()))
        viewer = self.lab.viewer(*words)
        time.sleep(dice.uniform(0, 0.06))
        viewer.kill()
        viewer.wait()

    def dropped_request(self, dice):
        """Before the reply is read, or before the request is whole."""
        request = frame(dice.choice(self._requests()))
        with self._wire(dice.choice(self.pids)) as wire:
            wire.send(request[: dice.randrange(len(request))] if dice.random() < 0.2 else request)
            time.sleep(dice.uniform(0, 0.02))

    # Crowds.

    def deck(self):
        acts = [self._command(name) for name in self._commands("")]
        acts += [self.window, self.window, self.merged_stats, self.merged_sample]
        acts += [self.subscription, self.stepping, self.killed_in_a_pause, self.dropped_pause]
        return acts if self.is_gentle else [*acts, self.arming]

    def play(self, viewers=3):
        """Each act of the deck, by several viewers at once."""

        def play_one(act, seed):
            dice = random.Random(seed)
            time.sleep(dice.uniform(0, 0.03))
            act(dice)
            return act.__name__

        acts = self.deck()
        self.seeds.shuffle(acts)
        pool = ThreadPoolExecutor(viewers)
        try:
            self.served.update(pool.map(play_one, acts, [self.seeds.random() for _ in acts]))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @contextlib.contextmanager
    def dying(self):
        """Viewers come and die while the block lasts, even as the job starts or ends."""
        dice, over = random.Random(self.seeds.random()), threading.Event()

        def come_and_die():
            while not over.wait(dice.uniform(0, 0.1)):
                act = dice.choice([self.killed_command, self.dropped_request, self.dropped_request])
                with contextlib.suppress(OSError):  # the job has ended
                    act(dice)
                    self.served[act.__name__] += 1

        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(come_and_die)
            try:
                yield
            finally:
                over.set()
            done.result()
