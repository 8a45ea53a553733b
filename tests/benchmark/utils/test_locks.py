"""Locks on a file system whose `flock` fails, as Lustre's does."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

pytest.importorskip("fcntl")

SCRIPT = """
import errno, fcntl, socket, sys, time
def fail_flock(*_):
    raise OSError(getattr(errno, sys.argv[2]), "no flock")
fcntl.flock, socket.gethostname = fail_flock, lambda: sys.argv[1]
from pathlib import Path
from writerbench.utils import locks
locks.LEASE_SECONDS = 1.5
with locks.hold_lock(Path("lock"), on_wait=lambda: print("waiting", flush=True)):
    Path(sys.argv[1]).touch()
    print("acquired", flush=True)
    time.sleep(float(sys.argv[3]))
"""


@pytest.mark.parametrize("errno_name", ["ENOSYS", "ENOLCK"])
def test_lease_is_held_until_its_process_is_killed(errno_name):
    def start_process(hostname, hold_seconds):
        command = [sys.executable, "-c", SCRIPT, hostname, errno_name, hold_seconds]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    with start_process("node1", "60") as holder:
        try:
            assert holder.stdout.readline() == "acquired\n"
            waiter = start_process("node2", "0")
            assert waiter.stdout.readline() == "waiting\n"
            time.sleep(2)  # longer than the lease
            assert not Path("node2").exists()
        finally:
            holder.kill()
    try:
        assert waiter.communicate(timeout=30)[0] == "acquired\n"
    finally:
        waiter.kill()
