import subprocess
import sys

from race import HERE, MODELS, faster, ours, peer


def races():
    path = MODELS / "llama-405b.dcp"
    if not (path / ".metadata").exists():  # 582,144 chunks, in 100 MB of metadata
        subprocess.run([sys.executable, HERE / "make_distributed.py", path, "512"], check=True)
    command = ours("summary", path)
    yield faster("summary llama-405b.dcp", command, "read_metadata", peer("list", path), 7, 48)
