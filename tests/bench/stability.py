#!/usr/bin/env python3
"""Probes a fresh start of each real server many times while every core is busy, and names the rows that vary.

usage: stability.py BINARY [RUNS [SERVER...]]
"""
import collections
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "fixtures/targets"))
import real_servers  # noqa: E402

SERVERS_AT_ONCE = 4


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def results(binary: Path, name: str) -> dict[str, str]:
    """A failure's outcome counts too, since a known issue must go on matching it."""
    with real_servers.start(name, binary) as target:
        done = subprocess.run([binary, *target.unobserved, "--json", "-", "--out-dir", "", "--run-timeout", "400"],
                              capture_output=True)
    return {f"{row['lane']} {row['id']}": row["verdict"] + f" {row['outcome']}" * (row["verdict"] == "FAIL")
            for row in json.loads(done.stdout)["rows"]}


def is_stable(binary: Path, name: str, count: int) -> bool:
    runs = [results(binary, name) for _ in range(count)]
    seen = {row: collections.Counter(run.get(row, "absent") for run in runs) for row in set().union(*runs)}
    varied = sorted(f"  {row}: {dict(tally)}" for row, tally in seen.items() if len(tally) > 1)
    print("\n".join([f"{name}: {len(seen)} rows, {count} runs, {len(varied)} varied", *varied]), flush=True)
    return not varied


def main() -> int:
    binary = Path(sys.argv[1]).resolve()
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    with busy_cores(), ThreadPoolExecutor(SERVERS_AT_ONCE) as pool:
        stable = list(pool.map(lambda name: is_stable(binary, name, count), sys.argv[3:] or real_servers.SERVERS))
    return int(not all(stable))


if __name__ == "__main__":
    sys.exit(main())
