#!/usr/bin/env python3
"""Pins a release in tests/released/NAME, which must hold its two programs, arrays.py and module.py.

Run it at the release's commit, with a Python that has PyTorch. TENSCOPE names the binary.
"""

import argparse
import contextlib
import importlib
import json
import re
import shlex
import socket
import subprocess
import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import watched  # noqa: E402
from helpers import command_names, output  # noqa: E402
from released import cases, surface  # noqa: E402
from released.conversation import PID, Replay, await_status, listen, scene_of  # noqa: E402
from watched import Lab, frame, until  # noqa: E402

WIDTH = 100
REPEATING = ("step", "sample", "survey")


def render(value, indent=""):
    """JSON with a line for each item that does not fit on its parent's."""
    text, inner = json.dumps(value, ensure_ascii=False), indent + " "
    if len(indent + text) <= WIDTH or not isinstance(value, (dict, list)):
        return text
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {render(item, inner)}" for key, item in value.items()]
    else:
        items = [render(item, inner) for item in value]
    lines = [items[0]]
    for item in items[1:]:
        if "\n" in lines[-1] + item or len(inner + lines[-1] + item) > WIDTH - 3:
            lines.append(item)
        else:
            lines[-1] += f", {item}"
    return text[0] + f",\n{inner}".join(lines) + text[-1]


def save(release, name, value):
    (release / f"{name}.json").write_text(render(value) + "\n")


def anonymous(value, lab, pid):
    """Without what tells of the machine that it was recorded on."""
    if isinstance(value, dict):
        stand_ins = {"pid": PID, "parent": 1, "capacity": 1 << 34, "used": 1 << 28}
        known = {key: stand_ins[key] for key in stand_ins if isinstance(value.get(key), int)}
        return {key: anonymous(item, lab, pid) for key, item in value.items()} | known
    if isinstance(value, list):
        return [anonymous(item, lab, pid) for item in value]
    if isinstance(value, str):
        value = value.replace(f"{lab.folder}/", "").replace(str(pid), str(PID))
        assert sys.prefix not in value and str(watched.AGENT) not in value, value
    return value


class Tap:
    """Passes frames between viewers in one lab and a process in another, and keeps them."""

    def __init__(self, lab, process_lab, pid):
        self.process_lab, self.pid = process_lab, pid
        self.conversation, self.scene = {}, "reading"
        listen(lab, self._serve)

    def _serve(self, viewer):
        agent, pending = self.process_lab.dial(self.pid), []
        exchanges = self.conversation.setdefault(self.scene, [])
        answers = threading.Thread(target=self._answer, args=[agent, viewer, pending, exchanges])
        answers.start()
        while request := viewer.receive():
            pending.append(request)
            agent.send(frame(request))
        agent.connection.shutdown(socket.SHUT_WR)
        answers.join()

    def _answer(self, agent, viewer, pending, exchanges):
        last = {}
        while message := agent.receive():
            message = anonymous(message, self.process_lab, self.pid)
            if "event" not in message and "waiting" not in message:
                last = {"request": pending.pop(0), "reply": message}
                last |= {"data": agent.data.hex()} if agent.data else {}
                exchanges.append(last)
            elif message.get("event", "heartbeat") != "heartbeat":
                last.setdefault("events", []).append(message)
            with contextlib.suppress(OSError):
                viewer.send(frame(message, agent.data))
        with contextlib.suppress(OSError):
            viewer.connection.shutdown(socket.SHUT_RDWR)


def thinned(exchanges):
    """Each request once, and the first two of each kind of event that keeps coming."""
    kept = {}
    for exchange in exchanges:
        events = exchange.get("events", [])
        names = [event["event"] for event in events]
        repeated = [name in REPEATING and names[:i].count(name) > 1 for i, name in enumerate(names)]
        events[:] = [event for event, dropped in zip(events, repeated) if not dropped]
        kept.setdefault(json.dumps(exchange["request"]), exchange)
    return list(kept.values())


def follow(tap, lab, control, line):
    """Runs a command that follows the process, and does what it waits for. `pause` is left on."""
    tap.scene = line
    viewer = lab.viewer(*shlex.split(line))
    if line == "pause":
        viewer.line("paused")
        return
    if "--break-on-nan" in line:
        control.reach(await_status(control, armed=True)["step"] + 2)
        (tap.process_lab.folder / "sicken").touch()
        viewer.line("broken")
        control.ask("resume")
    viewer.finish()


def converse(release, program, reading):
    with Lab() as process_lab, Lab() as lab:
        surface.lay_out(lab.folder, release)
        process = surface.launch(process_lab, release / f"{program}.py")
        control = process_lab.wire(process.pid)
        control.reach(3)
        tap = Tap(lab, process_lab, process.pid)
        for line in reading:
            surface.run(lab, line)
        tap.scene = "explorer"
        with surface.explore(lab, "attach") as ui:
            ui.keys(surface.tabs(ui)[-1][0])
            until(lambda: all(f"'{e}'" in str(tap.conversation) for e in ("survey", "sample")))
        for line, _ in cases.LINES_AND_PROBES:
            if scene_of(line) != "reading":
                follow(tap, lab, control, line)
        process.finish()
        return {scene: thinned(exchanges) for scene, exchanges in tap.conversation.items()}


def report_lines():
    for source, tensor in cases.SOURCES.values():
        for report in cases.REPORTS:
            if tensor or "{tensor}" not in report:
                yield report.format(source=source, tensor=tensor) + " --json"


def record_files(release):
    """The stored forms: a model document with a graph, and a NaN report."""
    with Lab() as lab:
        process = surface.launch(lab, release / "module.py")
        lab.wire(process.pid).reach(3)
        document = json.loads(lab.run("dump", "live:", "--record").stdout)
        save(release, "document", anonymous(document, lab, process.pid))
    with Lab() as lab:
        (lab.folder / "sicken").touch()
        process = surface.launch(lab, release / "module.py", "--break-on-nan", "--report", "r.json")
        process.finish()
        report = json.loads((lab.folder / "r.json").read_text())
        save(release, "nan-report", anonymous(report, lab, process.pid))


def idle_flags(lab, replay, line, probe, seen):
    """The flags of a line that could be left out, and the test of it would still pass."""
    words = shlex.split(line)
    page = output(*words[:1], "--help", status=None)
    for i, word in enumerate(words):
        end = i + 1 + bool(re.search(rf"(?m)^  (-\w, )?{re.escape(word)}(, \S+)? [^ ]", page))
        is_default = {line, " ".join(words[i:end])} & {*cases.DEFAULTS}
        if word in surface.flags(page) and not is_default:
            replay.play(scene_of(line))
            shorter = shlex.join(words[:i] + words[end:])
            with contextlib.suppress(subprocess.TimeoutExpired):
                if surface.observe(lab, shorter, probe, 2)[0] == seen and not replay.unasked():
                    yield word


def record_commands(lab, replay, flags):
    results, printed, exercised = {}, {}, set()
    for line, probe in cases.LINES_AND_PROBES:
        replay.play(scene_of(line))
        seen, printed[line] = surface.observe(lab, line, probe)
        results[line] = {"probe": probe, **seen} if probe else seen
        words = shlex.split(line)
        command = words[0] if words and words[0] in flags else ""
        idle = list(idle_flags(lab, replay, line, probe, seen))
        exercised |= {(command, word) for word in words if word not in idle}
    common = set(flags[""]) - {"--json"}  # one line is enough for what many commands share
    wanted = {(command, flag) for command in flags for flag in {command, *flags[command]} - common}
    missed = (wanted - exercised - {("", "")}) | (common - {word for _, word in exercised})
    assert not missed, f"no line of cases.py depends on {missed}"
    return results, printed


def record_json(lab, replay, printed):
    """For each command: numbered lines, and for each key and type the numbers of those that print
    it. They are its reports on each kind of source, and any other line that shows a new key."""
    replay.play("reading")
    reports = {line: surface.documents(surface.run(lab, line).stdout) for line in report_lines()}
    names, commands = command_names(), {}
    for line, documents in {**reports, **printed}.items():
        found = surface.types(documents).items()
        keys = [f"{path} {kind}" for path, kinds in found for kind in sorted(kinds)]
        if not keys:
            continue
        name = line.split()[0] if line.split()[0] in names else "SOURCE"
        pinned = commands.setdefault(name, {"lines": {}, "keys": {}})
        if line in reports or set(keys) - set(pinned["keys"]):
            number = str(len(pinned["lines"]))
            pinned["lines"][number] = line
            for key in keys:
                pinned["keys"].setdefault(key, []).append(number)
    for pinned in commands.values():
        for key, numbers in pinned["keys"].items():
            is_in_all = len(numbers) == len(pinned["lines"])
            pinned["keys"][key] = "all" if is_in_all else " ".join(numbers)
    return commands


def record_keys(lab, replay):
    replay.play("explorer")
    tabs = {}
    for line in cases.EXPLORED:
        with surface.explore(lab, line) as ui:
            tabs[line] = surface.tabs(ui)
    return {"sections": surface.key_sections(), "screens": cases.SCREENS, "tabs": tabs}


def record_paths(lab):
    found = [path for pattern in cases.MODELS for path in sorted(lab.folder.glob(pattern))]
    sources = [str(path.relative_to(lab.folder)) for path in found]
    sources += [f"{source} --stored" for source in sources if source.startswith("packed/")]
    return {source: surface.tensor_paths(lab, source) for source in sources}


def record_agent(lab):
    sys.path.insert(0, str(watched.AGENT))
    page = "\n".join(lab.python("-m", "tenscope", "--help").finish()[0])
    functions = surface.signatures(importlib.import_module("tenscope"))
    return {"functions": functions, "launcher": surface.flags(page)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the release's commit or version")
    parser.add_argument("--agent", type=Path, default=watched.AGENT, help="its src/agent")
    options = parser.parse_args()
    release, watched.AGENT = surface.HERE / options.name, options.agent

    record_files(release)
    lines = [line for line, _ in cases.LINES_AND_PROBES] + list(report_lines())
    reading = [line for line in lines if re.search(r"live:|^ps|^attach", line)]
    save(release, "arrays-conversation", converse(release, "arrays", cases.ARRAY_LINES))
    save(release, "module-conversation", converse(release, "module", reading))

    with Lab() as lab:
        surface.lay_out(lab.folder, release)
        replay = Replay(lab, surface.load(release, "module-conversation"))
        flags = {name: surface.flags(output(name, "--help")) for name in command_names()}
        flags[""] = surface.flags(output("--help"))
        results, printed = record_commands(lab, replay, flags)
        save(release, "flags", flags)
        save(release, "commands", results)
        save(release, "json-keys", record_json(lab, replay, printed))
        save(release, "keys", record_keys(lab, replay))
        save(release, "tensor-paths", record_paths(lab))
        save(release, "agent", record_agent(lab))


if __name__ == "__main__":
    main()
