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
    def __init__(self, *sources, env=ENVIRONMENT):
        self.started = time.perf_counter()
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
            os.execve(BINARY, [BINARY, *map(str, sources)], {**env, "TERM": "xterm-256color"})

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

    def answer(self, keys):
        """Seconds from the keys until the first bytes of a frame."""
        start = time.perf_counter()
        self.press(keys)
        select.select([self.terminal], [], [], 10)
        return time.perf_counter() - start

    def key_to_frame(self, there="j", back="k"):
        """The median over cursor moves, down and back, until the frame's first bytes."""
        times = []
        for key in (there * 60 + back * 60) * 2:
            self.settle(0.005)
            times.append(self.answer(key))
        return statistics.median(times)


def key_cost(source, keys):
    """After these keys have set the view up."""
    with Session(source) as session:
        session.until("quit")
        session.press(keys)
        session.settle(1.5)
        return session.key_to_frame()


def chart_cost(source):
    with Session(source) as session:
        session.until("at step")
        session.settle(0.5)
        return session.key_to_frame("h", "l")


def opening_time(source, keys, text):
    """The median from the start until the keys, typed ahead, have brought the text up."""
    times = []
    for _ in range(7):
        with Session(source) as session:
            session.until("quit")
            session.press(keys)
            times.append(session.until(text))
    return statistics.median(times)


def open_view(session, keys, text):
    session.until("quit")
    session.press(keys)
    session.until(text)
    session.settle(0.5)


def typing_cost(source, keys, text):
    """The median from a key in a prompt to its frame. `keys` open the prompt, which shows `text`.

    The query matches nothing, so all rows have to be tried, and each key comes while that goes on
    for the key before it.
    """
    times = []
    with Session(source) as session:
        open_view(session, keys, text)
        session.press("#")
        for key in ("#" * 10 + "\x7f" * 10) * 5:
            session.settle(0.01)
            times.append(session.answer(key))
        session.press("\r")
    return statistics.median(times)


def result_time(source, keys, text, query, result):
    """The median from a query, typed into such a prompt, until `result` has been drawn."""
    times = []
    with Session(source) as session:
        open_view(session, keys, text)
        for _ in range(5):
            before = time.perf_counter() - session.started
            session.press(query)
            times.append(session.until(result) - before)
            session.press("\x15")
            session.settle(0.5)
        session.press("\r")
    return statistics.median(times)
