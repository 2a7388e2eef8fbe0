"""Compares the buffered `next` with `uuid.uuid4`, in one run, on a cluster that it starts.

    python sdk/python/benchmarks/next.py [CALLS]

It runs the program that IDRAFT_BIN names, or else idraft. The times include the refills.
"""

import json
import os
import platform
import statistics
import subprocess
import sys
import timeit
import uuid

import idraft

ROUNDS = 11
SEQUENCES = os.path.join(os.path.dirname(__file__), "idraft.yaml")


def compare(sequence: idraft.Sequence, calls: int) -> None:
    """Times the two in turn, so that a change in the machine's load affects both."""
    names = {"sequence": sequence, "uuid": uuid}
    timers = [timeit.Timer(call, globals=names) for call in ("sequence.next()", "uuid.uuid4()")]
    rounds = [[timer.timeit(calls) / calls * 1e9 for timer in timers] for _ in range(ROUNDS)]
    ours, theirs = zip(*rounds, strict=True)

    print(f"Python {platform.python_version()}, median of {ROUNDS} rounds of {calls:,} calls")
    for name, times in (("next", ours), ("uuid4", theirs)):
        print(f"{name:6}{statistics.median(times):6.0f} ns  ({min(times):.0f} to {max(times):.0f})")
    print(f"ratio {statistics.median(theirs) / statistics.median(ours):6.1f}")


def main() -> None:
    calls = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
    program = os.environ.get("IDRAFT_BIN", "idraft")
    command = [program, "dev", "--ephemeral", "--port", "0", "--apply", SEQUENCES, "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as cluster:
        try:
            assert cluster.stdout
            with idraft.Client(json.loads(cluster.stdout.readline())["http"]) as client:
                compare(client.sequence("orders"), calls)
        finally:
            cluster.terminate()


if __name__ == "__main__":
    main()
