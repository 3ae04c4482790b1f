"""Compares what tenscope says of a remote source with what it says of the same files on disk."""

import json
import subprocess

from helpers import BINARY, output, report


def exported(source, tensor, env):
    command = [BINARY, "export", "-o", "-", "--", str(source), tensor]
    return subprocess.run(command, capture_output=True, env=env, timeout=600, check=True).stdout


def assert_alike(remote, local, env):
    """A download may lack a repository's other files, so what is left out is not compared."""

    def folder_of(source):
        return str(source) if local.is_dir() else str(source).rpartition("/")[0]

    def both(command, *arguments, keys=("tensors",)):
        found = []
        for source in remote, local:
            whole = report(command, source, *arguments, env=env, timeout=600)
            text = json.dumps({key: whole[key] for key in keys})
            found.append(json.loads(text.replace(folder_of(source), "FOLDER")))
        assert found[0] == found[1]
        return found[0]

    both("info", keys=("format", "type", "metadata", "problems"))
    rows = both("summary")["tensors"]
    small = [row["path"] for row in rows if 0 < row["bytes"] < 4 << 20]
    for path in small[0], small[len(small) // 2], small[-1]:
        assert both("stats", "--filter", path)["tensors"]
        assert exported(remote, path, env) == exported(local, path, env)
    largest = max(rows, key=lambda row: row["bytes"])["path"]
    assert output("show", remote, largest, env=env) == output("show", local, largest, env=env)
