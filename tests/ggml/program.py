"""Runs the mock of llama.cpp, which it loads late and privately, as Python's bindings do. Each line
of its input is a JSON list: the name of a function here, and its arguments."""

import ctypes
import json
import os
import signal
import sys

signal.signal(signal.SIGPIPE, signal.SIG_DFL)
models = {}


def ints(numbers):
    return (ctypes.c_int32 * len(numbers))(*numbers)


def load(library, path, on_device, name="main"):
    library = ctypes.CDLL(library)
    library.mock_load.restype = ctypes.c_void_p
    library.mock_decode.restype = ctypes.c_double
    models[name] = library, ctypes.c_void_p(library.mock_load(path.encode(), on_device))


def unload(name="main"):
    library, model = models.pop(name)
    library.mock_unload(model)


def decode(tokens, positions, outputs, name="main"):
    library, model = models[name]
    return library.mock_decode(model, ints(tokens), ints(positions), len(tokens), outputs)


def use_callback():
    library, model = models["main"]
    library.mock_use_callback(model)


def counts():
    library, model = models["main"]
    library.mock_counts(model, found := ints([0, 0, 0]))
    return dict(zip(["splits", "waits", "calls"], found))


def decode_in_child(*arguments):
    if not (child := os.fork()):
        ctypes.CDLL(None).exit(int(decode(*arguments)) % 100)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


for line in sys.stdin:
    function, *arguments = json.loads(line)
    print(json.dumps(globals()[function](*arguments)), flush=True)
