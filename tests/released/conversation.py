"""A recorded conversation between a viewer and an agent, played back to either side.

A conversation maps each scene to its exchanges. An exchange has a `request`, its `reply`, the
reply's `data` in hexadecimal if there is any, and the `events` that followed. The scene `reading`
has everything that only reads; each command that follows or controls the process has its own.
"""

import contextlib
import socket
import threading

from released import surface
from watched import Wire, frame, until

PID = 4242
FOLLOWING = ("pause", "step", "resume", "watch")
CONTROLS = ("subscribe", "pause", "step", "resume", "arm")
# These differ from one run of a program to the next, so only their types are compared.
VARYING = {"step", "serial", "seconds", "quiet", "state", "stop_at", "revision", "pid", "parent"}
VARYING |= {"place", "forward_place", "source", "memory", "used", "capacity", "settled"}
# And these from one version of PyTorch to the next.
VARYING |= {"pytorch", "graph"}


def scene_of(line):
    return line if line.partition(" ")[0] in FOLLOWING else "reading"


def listen(lab, serve):
    """Offers a process in the lab, and calls `serve` with the wire of each viewer."""
    lab.sockets.mkdir(0o700, exist_ok=True)
    server = lab.undo.enter_context(socket.socket(socket.AF_UNIX))
    server.bind(str(lab.sockets / f"{PID}.sock"))
    server.listen()
    lab.undo.callback(server.shutdown, socket.SHUT_RDWR)

    def attend(wire):
        with contextlib.suppress(OSError), contextlib.closing(wire):
            serve(wire)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                wire = Wire(server.accept()[0])
                threading.Thread(target=attend, args=[wire], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def covers(request, recorded):
    """A viewer may add keys, which the released agent ignored, and wait for another time."""
    return all(request.get(key) == value for key, value in recorded.items() if key != "timeout")


def answer(request, exchanges):
    """The recorded one. Rows that the released viewer asked for singly may be asked for at once."""
    found = next((one for one in exchanges if covers(request, one["request"])), None)
    if found or request["op"] != "window" or not request["ranges"] or request["ranges"][0][1] < 2:
        return found
    (start, count, step), *inner = request["ranges"]
    singly = [{**request, "ranges": [[start + i * step, 1, 1], *inner]} for i in range(count)]
    rows = [answer(one, exchanges) for one in singly]
    if not all(rows):
        return None
    reply = {**rows[0]["reply"], "counts": [count, *rows[0]["reply"]["counts"][1:]]}
    return {"reply": reply, "data": "".join(row["data"] for row in rows)}


class Replay:
    """Stands in for the released agent."""

    def __init__(self, lab, conversation):
        self.conversation = conversation
        self.play("reading")
        listen(lab, self._serve)

    def play(self, scene):
        self.exchanges, self.asked = self.conversation[scene], []

    def unasked(self):
        """The scene's requests to control the process that the viewer has not made."""
        wanted = [one["request"] for one in self.exchanges if one["request"]["op"] in CONTROLS]
        return [one for one in wanted if not any(covers(request, one) for request in self.asked)]

    def _serve(self, wire):
        exchanges, asked = self.exchanges + self.conversation["reading"], self.asked
        while request := wire.receive():
            asked.append(request)
            found = answer(request, exchanges)
            if not found:
                wire.send(frame({"error": f"the release was never asked {request}"}))
                continue
            wire.send(frame(found["reply"], bytes.fromhex(found.get("data", ""))))
            wire.send(b"".join(map(frame, found.get("events", []))))


def assert_covers(message, recorded):
    assert not surface.lost_types(surface.types([recorded]), surface.types([message])), message
    pinned, today = (surface.leaves([one], VARYING) for one in (recorded, message))
    assert {path: today.get(path) for path in pinned} == pinned


def assert_answers(lab, process, conversation):
    """Stands in for the released viewer, before a program that today's agent runs."""
    control = lab.wire(process.pid)
    control.reach(3)
    shift, awaited = 0, []  # `shift` takes a recorded step's number to this run's
    for exchanges in conversation.values():
        wire = lab.dial(process.pid)
        for exchange in exchanges:
            request, op = dict(exchange["request"]), exchange["request"]["op"]
            if op == "step":
                request["at"] += shift
            reply = wire.ask(**request)
            assert wire.data.hex() == exchange.get("data", ""), request
            assert_covers(steady(reply), steady(exchange["reply"]))
            if op == "pause":
                shift = reply["status"]["stop_at"] - exchange["reply"]["status"]["stop_at"]
            if op in ("pause", "step"):
                held = await_status(control, state="paused", step=reply["status"]["stop_at"])
                assert held["step"] == exchange["reply"]["status"]["stop_at"] + shift
            if op == "resume":
                assert reply["status"]["stop_at"] is None
            if op == "arm":
                control.reach(control.status()["step"] + 2)
                (lab.folder / "sicken").touch()
                await_status(control, state="broken")
                control.ask("resume")
        events = [event for exchange in exchanges for event in exchange.get("events", [])]
        awaited.append((wire, {event["event"]: event for event in events}))
        for name in awaited[-1][1].keys() & {"sample", "survey"}:
            assert_covers(wire.event(name), awaited[-1][1].pop(name))
    for wire, events in awaited:
        arrived = [*wire.events, *iter(wire.receive, None)]
        for name, recorded in events.items():
            assert_one_covers([one for one in arrived if one.get("event") == name], recorded)
    process.finish()


def await_status(wire, **wanted):
    return until(lambda: wanted.items() <= (status := wire.status()).items() and status)


def steady(message):
    """Without the parts of a status that are null or not as the moment has it."""
    status = {k: v for k, v in message.get("status", {}).items() if k not in ("place", "seconds")}
    return {**message, "status": status} if status else message


def assert_one_covers(events, recorded):
    assert events, f"no {recorded['event']} event came"
    for event in events[:-1]:
        with contextlib.suppress(AssertionError):
            return assert_covers(steady(event), steady(recorded))
    assert_covers(steady(events[-1]), steady(recorded))
