"""Runs the fuzzer on each target, and prints a row for each. Exits with 1 if any found a fault."""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import seeds  # noqa: E402

SHORT_RUNS = 1000
LONGEST_INPUT = 24_000
LONGER_INPUTS = {"training": 64_000, "hdf5": 48_000}  # whose seeds would be cut short
SPEEDS = "malloc_context_size=5:quarantine_size_mb=16"
LIMITS = ["-timeout=20", "-rss_limit_mb=1500", "-malloc_limit_mb=256"]


def prepare(target, scratch):
    """The fuzzer's options, and the files that it starts from."""
    (scratch / "seeds").mkdir()
    for number, seed in enumerate(seeds.seeds(target)):
        (scratch / "seeds" / f"{number:03}").write_bytes(seed)
    (scratch / "words").write_text(seeds.dictionary(target))
    files = sorted((scratch / "seeds").iterdir())
    (scratch / "list").write_text(",".join(map(str, files)))
    longest = LONGER_INPUTS.get(target, LONGEST_INPUT)
    return [f"-max_len={longest}", f"-dict={scratch}/words", f"-seed_inputs=@{scratch}/list"], files


def write_variants(command, environment, count, corpus):
    """Coverage differs from run to run, with addresses and threads. So it guides nothing here."""
    options = ["-seed=1", "-runs=0", "-use_cmp=0", "-use_memmem=0", "-detect_leaks=0"]
    environment = {**environment, "TENSCOPE_FUZZ_VARIANTS": str(count)}
    subprocess.run(
        [*command, *options], cwd=corpus, env=environment, check=True, capture_output=True
    )


def fuzz(build, target, seconds):
    """For a time, adding to a kept corpus; or else the same few inputs each time."""
    log = build / f"{target}.log"
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as file:
        corpus = build / "corpus" / target if seconds else Path(scratch) / "corpus"
        corpus.mkdir(parents=True, exist_ok=True)
        options, files = prepare(target, Path(scratch))
        command = [build.resolve() / "fuzzer", *LIMITS, *options]
        environment = {
            **os.environ,
            "TENSCOPE_FUZZ": target,
            "TMPDIR": scratch,
            "LC_ALL": "C.UTF-8",
        }
        environment |= {"UBSAN_OPTIONS": "print_stacktrace=1", "ASAN_OPTIONS": SPEEDS}
        if seconds:
            command += [f"-max_total_time={seconds}", "-entropic_scale_per_exec_time=1"]
        else:
            write_variants(command, environment, math.ceil(SHORT_RUNS / len(files)), corpus)
            command += ["-runs=0"]
        command += [f"-artifact_prefix={build}/{target}-", "-print_final_stats=1", corpus]
        start = time.monotonic()
        process = subprocess.Popen(command, stderr=file, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    text = log.read_text(errors="replace")
    runs, edges = (last_number(label, text) for label in ("number_of_executed_units:", "cov:"))
    wall, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    print(
        f"{target:12}{wall:6.0f} s{cpu:6.0f} s of CPU"
        f"{runs:12,} runs{edges:8,} edges  {f'FAULT, see {log}' if status else 'no fault'}",
        flush=True,
    )
    if status:
        print(*text.splitlines()[-60:], sep="\n", file=sys.stderr)
    return not status


def last_number(label, text):
    return int([0, *re.findall(rf"{label} +(\d+)", text)][-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds the fuzzer")
    parser.add_argument("targets", nargs="*", help=f"all by default: {' '.join(seeds.TARGETS)}")
    parser.add_argument("--seconds", type=int, help="for each target; without it, a short pass")
    options = parser.parse_intermixed_args()
    if unknown := set(options.targets) - set(seeds.TARGETS):
        parser.error(f"no target {min(unknown)}; there are {', '.join(seeds.TARGETS)}")
    targets = options.targets or seeds.TARGETS
    results = [fuzz(options.build, target, options.seconds) for target in targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
