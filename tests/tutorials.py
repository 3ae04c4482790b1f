"""Follows a page of docs/tutorials as a reader would, in a scratch folder that holds data/.

- A line that starts with `$ ` is run by bash. The lines under it are all that it may print.
- `...` alone stands for any lines, and within a line for any text, such as a figure that varies.
- A command that ends in `&` is waited for until it has printed those lines. `kill $!` ends it.
- A block whose first line is `# name.py` is saved under that name.
- Other blocks are not run: they are for commands that open the explorer.

Two commands of others are stood in for. `hf download` takes its files from the shared cache, and
llama.cpp's conversion script, which is not installed, is a call of the package behind it.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from converted import convert
from downloads import download
from helpers import BINARY, ENVIRONMENT, ROOT

PAGES = sorted((ROOT / "docs" / "tutorials").glob("*.md"))
SECONDS = 600


def matches(shown, printed):
    pattern = ""
    for line in shown.splitlines():
        if line.strip() == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.rstrip().split("..."))) + r"\n"
    lines = "".join(line.rstrip() + "\n" for line in printed.splitlines())
    return re.fullmatch(pattern, lines) is not None


def launching(folder, runtime):
    """How each command is started. `runtime` keeps other tests' processes from being `live:`."""
    tools = [str(Path(BINARY).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    environment = {
        **ENVIRONMENT,
        "PATH": os.pathsep.join(tools),
        "PYTHONPATH": str(ROOT / "src" / "agent"),
        "XDG_RUNTIME_DIR": runtime,
    }
    return {
        "cwd": folder,
        "env": environment,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "encoding": "utf-8",
    }


@contextlib.contextmanager
def in_background(command, shown, options):
    """Gives what it has printed, once that is what the page shows or it has ended."""
    with subprocess.Popen(["bash", "-c", f"exec {command.rstrip('&')}"], **options) as process:
        deadline = threading.Timer(SECONDS, process.kill)
        deadline.start()
        try:
            printed = ""
            while not matches(shown, printed) and (line := process.stdout.readline()):
                printed += line
            yield printed
        finally:
            deadline.cancel()
            process.kill()


def execute(command, options):
    """What the command prints, on both streams."""
    result = subprocess.run(["bash", "-c", command], timeout=SECONDS, **options)
    found_something = command.startswith("tenscope") and result.returncode == 1
    assert result.returncode == 0 or found_something, f"$ {command}\n{result.stdout}"
    return result.stdout


def stand_in(command, folder):
    """False for a command that has no stand-in."""
    words = command.split()
    if words[:2] == ["hf", "download"] and words[-2] == "--local-dir":
        repository, *names = words[2:-2]
        cached = download(repository, *names)
        (folder / words[-1]).mkdir()
        for name in names:
            (folder / words[-1] / name).symlink_to(cached / name)
        return True
    if words[:2] == ["python", "llama.cpp/convert_hf_to_gguf.py"] and words[3] == "--outfile":
        convert(folder / words[2], folder / words[4], "bf16")
        return True
    return False


def examples(page, folder):
    """Each command with the lines under it. Scripts are saved on the way."""
    for block in re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.M | re.S):
        if script := re.match(r"# (\w+\.py)\n", block):
            (folder / script[1]).write_text(block)
            continue
        for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            command, _, shown = example.partition("\n")
            yield command, shown


def follow(page, folder):
    """Returns how many commands it ran."""
    shutil.copytree(ROOT / "data", folder / "data")
    count = 0
    with tempfile.TemporaryDirectory() as runtime, contextlib.ExitStack() as background:
        options = launching(folder, runtime)
        for command, shown in examples(page, folder):
            printed = ""
            if command.endswith("&"):
                printed = background.enter_context(in_background(command, shown, options))
            elif command == "kill $!":
                background.close()
            elif not stand_in(command, folder):
                printed = execute(command, options)
            assert matches(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
            count += 1
    return count
