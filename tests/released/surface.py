"""Observes the interface. record.py keeps what these see of a release, and the tests compare that
with what they see today."""

import inspect
import io
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
from helpers import BINARY, ENVIRONMENT, FIXTURES, ROOT, output, write_arrays
from screen import Explorer

HERE = Path(__file__).resolve().parent
RELEASES = sorted(path.parent for path in HERE.glob("*/commands.json"))

# Sentences for people. They may be reworded, so only their type is kept.
PROSE = {"note", "notes", "message", "text", "error", "problems", "config"}
TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def load(release, name):
    return json.loads((release / f"{name}.json").read_text())


def lay_out(folder, release):
    """The sources that the command lines name."""
    for source in [ROOT / "data", *FIXTURES.iterdir(), *release.iterdir()]:
        (folder / source.name).symlink_to(source)
    grid = np.arange(1, 7, dtype="f4").reshape(2, 3)
    same = {"tiny": np.array([1e-6, 2e-6], "f4")}
    before = {"b.weight": grid * 100, "a.weight": grid, "c.weight": grid, "d.weight": grid}
    after = {"b.weight": grid * 100 + 10 * (grid > 4), "a.weight": grid + 1.25}
    after |= {"c.weight": grid + (grid == 1), "d.weight": grid + (grid < 4) / 8}
    sources = {
        "before": {**before, **same, "old": grid[0], "grown": (2,)},
        "after": {**after, **same, "new": grid[1], "grown": (3,)},
        "sick": {"a.weight": np.where(grid == 6, np.nan, grid)},
        "flat": {"a.weight": (16, 16)},
        "variants/model": {"w": grid},
        "variants/model.fp16": {"w": grid.astype("f2")},
    }
    for name, arrays in sources.items():
        write_arrays(folder / f"{name}.safetensors", arrays)
    (folder / "cut.safetensors").write_bytes((folder / "before.safetensors").read_bytes()[:-30])


def run(lab, line, seconds=30):
    return subprocess.run(
        [BINARY, *shlex.split(line)],
        capture_output=True,
        cwd=lab.folder,
        env={**ENVIRONMENT, **lab.env},
        timeout=seconds,
    )


def documents(text):
    """The JSON that a command printed: one document, one on each line, or none."""
    try:
        return [json.loads(text)]
    except ValueError:
        return [json.loads(line) for line in text.splitlines() if line[:2] == b'{"']


def walk(value, path=""):
    """Every value inside, with a path such as .tensors[].shape[]."""
    yield path, value
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from walk(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from walk(inner, f"{path}[]")


def types(values):
    """The JSON types at each path. All levels of a tree below the root count as one."""
    found = {}
    for path, value in (pair for whole in values for pair in walk(whole)):
        path = re.sub(r"(\.children\[\])+", ".children[]", path)
        found.setdefault(path, set()).add(TYPES.get(type(value), "number"))
    return found


def lost_types(pinned, today):
    """What no longer holds. Anything may be null, for unknown, and what was may become known."""
    lost = []
    for path, kinds in pinned.items():
        before, now = kinds - {"null"}, today.get(path, set()) - {"null"}
        if path not in today:
            lost.append(f"{path} is gone")
        elif before and now != before:
            lost.append(f"{path} was {sorted(kinds)}, and is {sorted(today[path])}")
    return lost


def leaves(values, left_out=()):
    """The known values at each path, in order, without the digits that depend on the processor."""
    found = {}
    for path, value in (pair for whole in values for pair in walk(whole)):
        ignored = set(re.split(r"[.\[\]]", path)) & {*PROSE, *left_out}
        if not ignored and isinstance(value, (str, int, float)):
            rounded = float(f"{value:.5g}") if isinstance(value, float) else value
            found.setdefault(path, []).append(rounded)
    return found


def is_under(path, keys):
    return any(re.match(re.escape(key) + r"($|\.|\[)", path) for key in keys)


def observe(lab, line, probe, seconds=30):
    """The exit status, what the probe finds in the output, and any array that was exported."""
    exported = lab.folder / "out.npy"
    exported.unlink(missing_ok=True)
    result = run(lab, line, seconds)
    seen = {"status": result.returncode}
    written = exported.read_bytes() if exported.exists() else result.stdout
    if written.startswith(b"\x93NUMPY"):
        array = np.load(io.BytesIO(written))
        seen["array"] = [str(array.dtype), array.tolist()]
    elif probe and probe.startswith("."):
        found = leaves(documents(result.stdout))
        seen |= {path: values for path, values in found.items() if is_under(path, probe.split())}
        seen |= {key: [] for key in probe.split() if not any(is_under(p, [key]) for p in found)}
    elif probe:
        seen["matches"] = re.findall(probe, result.stdout.decode())
    return seen, documents(result.stdout)


def flags(text):
    """Those that a page of help describes, long and short."""
    described = re.findall(r"(?m)^  (-\w)?(?:, )?(--[\w-]+)?", text)
    return [flag for pair in described for flag in pair if flag]


def tensor_paths(lab, source):
    (summary,) = documents(run(lab, f"summary {source} --json").stdout)
    return [row["path"] for row in summary["tensors"]]


def key_sections():
    """{section: {key: action}}, from the table that the explorer looks keys up in."""
    sections = {}
    for text in output("--keys").split("\n## ")[1:]:
        rows = re.findall(r"(?m)^\| `(.*)` \| (.*) \|$", text)
        actions = {key: action for keys, action in rows for key in keys.split("` `")}
        sections[text.partition("\n")[0]] = actions
    return sections


def keys_of_screen(sections, names):
    names = ["Everywhere", "On a live process", *names]
    return {key: action for name in names for key, action in sections.get(name, {}).items()}


def explore(lab, line):
    return Explorer(*shlex.split(line), cwd=lab.folder, env={"XDG_RUNTIME_DIR": lab.folder})


def tabs(ui):
    """As in "1 Tree"."""
    return re.findall(r"\b\d [A-Z]\w+", ui.see("1 Tree").splitlines()[1])


def signatures(package):
    """Each public function's parameters, as [name, kind, default]."""

    def describe(parameter):
        default = None if parameter.default is parameter.empty else repr(parameter.default)
        return [parameter.name, parameter.kind.name, default]

    return {
        name: list(map(describe, inspect.signature(getattr(package, name)).parameters.values()))
        for name in package.__all__
    }


def launch(lab, program, *options, **env):
    """Runs one of a release's programs under the launcher."""
    shutil.copy(program, lab.folder / "train.py")
    return lab.python("-m", "tenscope", *options, "train.py", **env)
