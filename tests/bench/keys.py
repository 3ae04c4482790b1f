"""Times the explorer through a pseudo-terminal: from a key, or the start, to its frame."""

import fcntl
import os
import pty
import select
import statistics
import struct
import termios
import time

from helpers import BINARY, ENVIRONMENT


class Session:
    def __init__(self, source):
        self.started = time.perf_counter()
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
            os.execve(BINARY, [BINARY, str(source)], {**ENVIRONMENT, "TERM": "xterm-256color"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.write(self.terminal, b"q")
        os.waitpid(self.pid, 0)
        os.close(self.terminal)

    def until(self, text):
        """Seconds from the start until the text has been drawn."""
        seen = b""
        while text.encode() not in seen:
            seen += os.read(self.terminal, 1 << 16)
        return time.perf_counter() - self.started

    def settle(self, quiet):
        while select.select([self.terminal], [], [], quiet)[0]:
            os.read(self.terminal, 1 << 16)

    def press(self, keys):
        os.write(self.terminal, keys.encode())

    def key_to_frame(self):
        """The median over cursor moves, down and back, until the frame's first bytes."""
        times = []
        for key in ("j" * 60 + "k" * 60) * 2:
            self.settle(0.005)
            start = time.perf_counter()
            self.press(key)
            select.select([self.terminal], [], [], 1)
            times.append(time.perf_counter() - start)
        return statistics.median(times)


def key_cost(source, keys):
    """After these keys have set the view up."""
    with Session(source) as session:
        session.until("quit")
        session.press(keys)
        session.settle(1.5)
        return session.key_to_frame()


def opening_time(source, keys, text):
    """The median from the start until the keys, typed ahead, have brought the text up."""
    times = []
    for _ in range(7):
        with Session(source) as session:
            session.until("quit")
            session.press(keys)
            times.append(session.until(text))
    return statistics.median(times)
