"""Inter-process locks that are released when their process exits, also on file systems without `flock`."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

LEASE_SUFFIX = ".lease"
LEASE_SECONDS = 20
FLOCK_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre, and NFS without a lock daemon


@contextmanager
def hold_lock(path: Path, on_wait: Callable[[], object] = lambda: None, blocking: bool = True) -> Iterator[None]:
    """Hold the lock `path` for the enclosed code. Call `on_wait` if it takes over a second to acquire.

    Without `flock`, the lock is a lease that its holder renews, and that others take over once it has not been
    renewed for `LEASE_SECONDS`. Raise `TimeoutError` if another process holds it and `blocking` is false.
    """

    def acquire_lock(lock: filelock.BaseFileLock) -> None:
        """Acquire `lock`, and register its release on `stack`."""
        try:
            lock.acquire(timeout=1 if blocking else 0)
        except filelock.Timeout:
            if not blocking:
                raise
            on_wait()
            lock.acquire()
        stack.callback(lock.release)

    with ExitStack() as stack:
        try:
            acquire_lock(filelock.FileLock(path, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in FLOCK_UNSUPPORTED_ERRNOS:
                raise
            acquire_lock(filelock.SoftFileLease(f"{path}{LEASE_SUFFIX}", lease_duration=LEASE_SECONDS))
        yield
