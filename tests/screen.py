"""Drives the real binary in tmux. Tests wait on what the screen shows, never on the clock."""

import functools
import re
import shlex
import shutil
import string
import subprocess
import tempfile
import time
from pathlib import Path

from helpers import BINARY, ENVIRONMENT

PATIENCE = 30
CONFIG = """
set -g status off
set -g default-terminal tmux-256color
set -g escape-time 0
set -g set-clipboard on
"""
CURSOR = "48;5;25m"
ESC = "\x1b\x1b"  # one alone would wait for the rest of a sequence

# For fumble().
# A digit, q and Ctrl-O would leave too soon. What names a path comes whole, and is then closed.
KEYS = [
    *(key for key in string.ascii_letters if key not in "qDW"),
    *"+-*0<>[]{}();!#? jjkkhlVV",
    *["\r", "\t", "\x7f", ESC] * 4,
    *(f"\x1b[{code}" for code in ("A", "B", "C", "D", "Z", "5~", "6~", "H", "F")),
    *(f"{key}\x15{text}\r{ESC}" for key, text in [("D", "digits.gguf"), ("W", "kept\r\x15*")]),
    *["/w\r", "/2\r", "@\r", ":\x15::2\r", ":\x150:0\r", ":\x15300\r", "O\x15*@grad\r", "B\r"],
]


class Explorer:
    """`with Explorer(source) as ui`: leaving the block quits, and checks the exit status.

    With `shell=True` it starts an interactive shell instead, for tests that type commands.
    """

    def __init__(self, *arguments, size=(120, 32), env=None, cwd=None, shell=False, status=0):
        self.folder = Path(tempfile.mkdtemp(prefix="tenscope-"))
        self.expected_status = None if shell else status
        (self.folder / "conf").write_text(CONFIG)
        self.term = (env or {}).get("TERM", "tmux-256color")
        settings = [f"{name}={value}" for name, value in {"COLORTERM": "", **(env or {})}.items()]
        program = shlex.join(["env", *settings, BINARY, *map(str, arguments)])
        kept = shlex.quote(str(self.folder))
        command = f"{program} 2>{kept}/errors; echo $? >{kept}/ended; mv {kept}/ended {kept}/status"
        command = "PS1='ready> ' bash --norc" if shell else command + "; cat"
        window = ["-x", size[0], "-y", size[1], "-c", cwd or Path.cwd()]
        self.tmux("new-session", "-d", *window, "sh", "-c", command)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure and self.expected_status is not None:
                self.keys("Escape")
                self.until(lambda: self.keys("q") or self.status() is not None, "it to quit")
                assert self.status() == self.expected_status, self.errors()
        finally:
            self.tmux("kill-server")
            shutil.rmtree(self.folder, ignore_errors=True)

    def tmux(self, *arguments):
        server = ["tmux", "-u", "-S", self.folder / "socket", "-f", self.folder / "conf"]
        command = [*map(str, server), *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", env=ENVIRONMENT
        ).stdout

    def status(self):
        path = self.folder / "status"
        return int(path.read_text()) if path.exists() else None

    def errors(self):
        path = self.folder / "errors"
        return path.read_text() if path.exists() else ""

    def keys(self, *names):
        """Keys by their tmux names: "Down", "Enter", "C-z", "j"."""
        self.tmux("send-keys", "--", *(r"\;" if name == ";" else name for name in names))

    def type(self, text):
        self.tmux("send-keys", "-H", *(f"{byte:02x}" for byte in text.encode()))

    def click_text(self, x, y, button=0):
        """At a cell, counted from 0. Buttons 64 and 65 are the wheel."""
        if self.reports_sgr:
            release = f"\x1b[<{button};{x + 1};{y + 1}m" if button < 64 else ""
            return f"\x1b[<{button};{x + 1};{y + 1}M{release}"
        codes = [button, 3] if button < 64 else [button]
        return "".join(f"\x1b[M{32 + code:c}{33 + x:c}{33 + y:c}" for code in codes)

    def click(self, x, y, button=0):
        self.type(self.click_text(x, y, button))

    @functools.cached_property
    def reports_sgr(self):
        return b"<" in subprocess.check_output(["tput", "-T", self.term, "kmous"])

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def fumble(self, rng, keys):
        """Random keys with clicks among them, in one write, and perhaps a resize."""
        burst = rng.choices(keys, k=rng.randint(1, 12))
        for _ in range(rng.choice([0, 0, 1, 3])):
            click = self.click_text(
                rng.randrange(90), rng.randrange(30), rng.choice([0, 0, 64, 65])
            )
            burst.insert(rng.randint(0, len(burst)), click)
        self.type("".join(burst))
        if rng.random() < 0.3:
            self.resize(*rng.choice([(1, 1), (7, 3), (30, 8), (80, 24), (120, 5), (200, 60)]))

    def text(self, colours=False):
        return self.tmux("capture-pane", "-p", *(["-e"] if colours else []))

    def record(self):
        """Returns a function that gives all that has been written to the terminal since."""
        path = self.folder / "written"
        path.touch()
        self.tmux("pipe-pane", f"cat >>{shlex.quote(str(path))}")
        return lambda: path.read_text(errors="replace")

    def cursor_line(self):
        """The highlighted row below the tabs, without the side pane."""
        rows = [row for row in self.text(colours=True).splitlines()[2:] if CURSOR in row]
        plain = re.sub(r"\x1b\[[0-9;]*m", "", rows[0].split(CURSOR, 1)[1]) if rows else ""
        return re.split(r" [│┃] ", plain)[0] if plain.lstrip()[:1] not in "│●○├╭╰" else plain

    def clipboard(self):
        return self.tmux("show-buffer")

    def until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited for {what}\n{self.text()}{self.errors()}"
            time.sleep(0.01)
        return result

    def see(self, *texts, without=()):
        """Waits for a screen with all of the texts and none of `without`, and returns it."""

        def shown():
            screen = self.text()
            wanted = all(text in screen for text in texts)
            return wanted and not any(text in screen for text in without) and screen

        # Twice in a row, since tmux may have taken in only a part of a frame.
        return self.until(lambda: shown() and shown(), f"{texts} without {without}")

    def see_cursor_on(self, text):
        self.until(lambda: text in self.cursor_line(), f"the cursor on {text!r}")

    def find(self, query):
        """Searches, and leaves the cursor on the match."""
        self.type(f"/{query}\r")
