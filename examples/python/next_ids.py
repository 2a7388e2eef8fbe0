#!/usr/bin/env python3
"""Prints IDs from idraft, through plain generated gRPC stubs.

Generate the stubs once, from the repository's root:

    mkdir stubs
    protoc -I rpc/idraftv1 --python_out=stubs --grpc_python_out=stubs \
        --plugin=protoc-gen-grpc_python="$(command -v grpc_python_plugin)" \
        rpc/idraftv1/idraft/v1/*.proto
    PYTHONPATH=stubs python3 examples/python/next_ids.py 127.0.0.1:7400,127.0.0.1:7410 demo 3
"""

import itertools
import sys
import time

import grpc
from idraft.v1 import id_pb2, id_pb2_grpc

TRY_ANOTHER = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def next_ids(nodes, sequence, count, retry_seconds=10):
    """Tries the nodes in turn. A retry may leave a gap, but never repeats an ID."""
    request = id_pb2.NextRequest(sequence=sequence, count=count)
    deadline = time.monotonic() + retry_seconds
    for node in itertools.cycle(nodes):
        try:
            return node.Next(request, timeout=2).ids
        except grpc.RpcError as error:
            if error.code() not in TRY_ANOTHER or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def main():
    if len(sys.argv) != 4:
        sys.exit("usage: next_ids.py HOST:PORT,... SEQUENCE COUNT")
    endpoints, sequence, count = sys.argv[1:]
    nodes = [id_pb2_grpc.IDServiceStub(grpc.insecure_channel(e)) for e in endpoints.split(",")]
    try:
        print(*next_ids(nodes, sequence, int(count)), sep="\n")
    except grpc.RpcError as error:
        sys.exit(f"no ID: {error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
