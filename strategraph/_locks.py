"""A lock between processes that leaves no file behind."""

import contextlib
import os

import filelock


class FileLock:
    """Has one holder among all processes, threads and tasks. The system takes it back when its process dies."""

    def __init__(self, path: str) -> None:
        # A soft lock would outlive a killed process.
        self._lock = filelock.FileLock(path, mode=0o600, thread_local=False, fallback_to_soft=False)

    def acquire(self) -> bool:
        """False if there is another holder. Never waits."""
        with contextlib.suppress(filelock.Timeout):
            self._lock.acquire(blocking=False)
        return self._lock.is_locked

    def release(self) -> None:
        if self._lock.is_locked:  # Not so in a forked child.
            # While the file is still ours: filelock does not count a lock on a removed file as acquired.
            with contextlib.suppress(OSError):
                os.unlink(self._lock.lock_file)
            self._lock.release()
