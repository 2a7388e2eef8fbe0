"""Makes the calls of the conformance suite with the Python client.

chaos/conformance/doc.go describes the arguments and the lines.
"""

import argparse
import asyncio
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import idraft

# PyDLL keeps the interpreter's lock during the call, as uWSGI does.
FORKS: dict[str, Callable[[], int]] = {"fork": os.fork, "bare_fork": ctypes.PyDLL(None).fork}
output_lock = threading.Lock()


@dataclass
class Call:
    number: str
    method: str
    sequence: str
    count: int
    scope: str | None
    key: str | None
    shard_key: int | None
    got: list[int | str] = field(default_factory=list)

    @staticmethod
    def parse(line: str) -> "Call":
        number, method, sequence, count, scope, key, shard_key = line.rstrip("\n").split("\t")
        shard = int(shard_key) if shard_key else None
        return Call(number, method, sequence, int(count), scope or None, key or None, shard)

    def answer(self, error: Exception | None = None) -> None:
        reason = message = ""
        if error is not None:
            reason = error.reason if isinstance(error, idraft.IdraftError) else "unspecified"
            message = repr(error)
        ids = " ".join(map(str, self.got))
        with output_lock:
            print(self.number, ids, reason, message, sep="\t", flush=True)


def make(client: idraft.Client, call: Call) -> None:
    try:
        sequence = client.sequence(call.sequence, scope=call.scope)
        if call.method == "next_n":
            call.got += sequence.next_n(call.count)
        else:
            take = sequence.next_text if call.method == "next_text" else sequence.next
            for _ in range(call.count):
                call.got.append(take(key=call.key, shard_key=call.shard_key))
    except Exception as error:
        call.answer(error)
    else:
        call.answer()


async def make_async(client: idraft.AsyncClient, call: Call) -> None:
    try:
        sequence = client.sequence(call.sequence, scope=call.scope)
        if call.method == "next_n":
            call.got += await sequence.next_n(call.count)
        else:
            take = sequence.next_text if call.method == "next_text" else sequence.next
            for _ in range(call.count):
                call.got.append(await take(key=call.key, shard_key=call.shard_key))
    except Exception as error:
        call.answer(error)
    else:
        call.answer()


def make_in_child(client: idraft.Client, call: Call) -> None:
    # Without its hooks, Python itself can hang in the child of a process that has other threads.
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()
    if child := FORKS[call.method]():
        os.waitpid(child, 0)
    else:
        make(client, call)
        os._exit(0)


def serve(client: idraft.Client) -> None:
    for call in map(Call.parse, sys.stdin):
        if call.method in FORKS:
            make_in_child(client, call)
        else:
            threading.Thread(target=make, args=(client, call)).start()


def serve_async(client: idraft.AsyncClient) -> None:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    for call in map(Call.parse, sys.stdin):
        asyncio.run_coroutine_threadsafe(make_async(client, call), loop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--asyncio", action="store_true")
    parser.add_argument("timeout", type=float)
    parser.add_argument("token")
    parser.add_argument("endpoints", nargs="+")
    given = parser.parse_args()
    if given.asyncio:
        serve_async(idraft.AsyncClient(given.endpoints, given.token, timeout=given.timeout))
    else:
        serve(idraft.Client(given.endpoints, given.token, timeout=given.timeout))


if __name__ == "__main__":
    main()
