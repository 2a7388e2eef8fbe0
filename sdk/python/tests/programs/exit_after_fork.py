"""Uses an AsyncClient, forks without hooks, and lets the child end as programs do."""

import asyncio
import ctypes
import os
import signal
import sys
import threading

import idraft

queue = idraft.AsyncClient(sys.argv[1:], timeout=60).sequence("queue")
first = asyncio.run(queue.next())
for thread in threading.enumerate():
    if thread.daemon:
        thread.join()

if pid := ctypes.PyDLL(None).fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
signal.alarm(30)
assert asyncio.run(queue.next()) > first
