"""Follows a page of docs/tutorials as a reader would, in a scratch folder that holds data/.

- A line that starts with `$ ` is run by bash. The lines under it are all that it may print.
- `...` alone stands for any lines, and within a line for any text, such as a figure that varies.
- A block whose first line is `# name.py` is saved under that name.
- Other blocks are not run: they are for commands that open the explorer.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from downloads import EXCUSE
from helpers import BINARY, ENVIRONMENT, NETWORK, ROOT

PAGES = sorted((ROOT / "docs" / "tutorials").glob("*.md"))


def matches(shown, printed):
    pattern = ""
    for line in shown.splitlines():
        if line.strip() == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.rstrip().split("..."))) + r"\n"
    lines = "".join(line.rstrip() + "\n" for line in printed.splitlines())
    return re.fullmatch(pattern, lines) is not None


def execute(command, folder):
    """What the command prints, on both streams."""
    tools = [str(Path(BINARY).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    downloads = command.startswith("hf download")
    environment = {
        **ENVIRONMENT,
        **(NETWORK if downloads else {}),
        "PATH": os.pathsep.join(tools),
        "PYTHONPATH": str(ROOT / "src" / "agent"),
    }
    result = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=600,
    )
    if downloads and result.returncode == 1:
        pytest.skip(f"{EXCUSE}: {command}")
    found_something = command.startswith("tenscope") and result.returncode == 1
    assert result.returncode == 0 or found_something, f"$ {command}\n{result.stdout}"
    return result.stdout


def follow(page, folder):
    """Returns how many commands it ran."""
    shutil.copytree(ROOT / "data", folder / "data")
    count = 0
    for block in re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.M | re.S):
        if script := re.match(r"# (\w+\.py)\n", block):
            (folder / script[1]).write_text(block)
            continue
        for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            command, _, shown = example.partition("\n")
            printed = execute(command, folder)
            assert matches(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
            count += 1
    return count
