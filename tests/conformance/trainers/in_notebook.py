"""The front end of a real kernel, which trains for a few steps in each cell. What the cells print,
it prints. After the last it leaves the kernel at its prompt until the file `stop` appears."""

import multiprocessing
import os
import random
import time
from pathlib import Path

import by_hand  # noqa: F401
from ipykernel.kernelapp import IPKernelApp
from jupyter_client import BlockingKernelClient, write_connection_file


def main():
    sockets = {"transport": "ipc", "ip": os.path.abspath(os.environ["RUN"]), "key": b"key"}
    path, _ = write_connection_file(os.path.abspath("kernel.json"), **sockets)
    os.environ["IPYTHONDIR"] = os.path.abspath("ipython")
    fork = multiprocessing.get_context("fork")
    kernel = fork.Process(target=IPKernelApp.launch_instance, args=[["-f", path]])
    kernel.start()
    client = BlockingKernelClient(connection_file=path)
    client.load_connection_file()
    client.start_channels(hb=False)
    client.wait_for_ready(120)

    def run(cell):
        reply = client.execute_interactive(cell, user_expressions={"over": "loop.log.is_over"})
        assert reply["content"]["status"] == "ok", reply["content"]
        return reply["content"]["user_expressions"]["over"]["data"]["text/plain"] == "True"

    run("import by_hand; loop = by_hand.Loop()")
    if os.environ["RUN"] == "watched":
        run("import tenscope; tenscope.watch(loop.model, loop.optimizer);")
    while not run("for _ in range(4): loop.step()"):
        time.sleep(0 if Path("last").exists() else random.uniform(0, 0.06))
    Path("waiting").touch()
    while not Path("stop").exists():
        time.sleep(0.01)
    client.shutdown()
    kernel.join()
    assert kernel.exitcode == 0


if __name__ == "__main__":
    main()
