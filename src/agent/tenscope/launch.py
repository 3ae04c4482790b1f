"""What the program gives to `python -c`, with the name of a module that answers. Standard input has
two lines of JSON: the agent's sources by file name, and the request. It stays open for as long as
the reply is wanted."""

import sys

# Before anything is imported, since the current folder may be a model's.
if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if folder not in ("", ".")]

import contextlib  # noqa: E402
import importlib.util  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import shutil  # noqa: E402
import signal  # noqa: E402
import threading  # noqa: E402
from typing import Any  # noqa: E402


class Embedded:
    """Imports the agent from its sources, in place of any that is installed."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> Any:
        stem = name.replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in self.sources:
                loader: Any = self
                is_package = file.endswith("/__init__.py")
                return importlib.util.spec_from_loader(
                    name, loader, origin=file, is_package=is_package
                )
        return None

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        file = module.__spec__.origin
        module.__file__ = f"<agent>/{file}"
        exec(compile(self.sources[file], module.__file__, "exec"), vars(module))


def end_with_the_program(requests: Any, scratch: str) -> None:
    """The program ends this process itself, unless it is killed first."""
    requests.read()
    shutil.rmtree(scratch, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Embedded(json.loads(requests.readline())).install()
    request = json.loads(requests.readline())
    scratch = os.environ.get("TENSCOPE_SCRATCH", "")
    threading.Thread(target=end_with_the_program, args=(requests, scratch), daemon=True).start()
    with contextlib.suppress(OSError):
        here = os.path.realpath(os.getcwd())
        folders = map(os.path.abspath, sys.path)
        sys.path[:] = [folder for folder in folders if os.path.realpath(folder) != here]
    os.chdir(scratch or "/")
    reply = importlib.import_module(sys.argv[1]).answer(request)
    replies.write(f"\n{json.dumps(reply, separators=(',', ':'))}\n")
    replies.flush()
    os._exit(0)  # unloading PyTorch takes a second


if __name__ == "__main__":
    main()
