"""A lock that the system takes back when its process dies, and whose file goes when it is released."""

import contextlib
import os
import sys
import threading

_held: set["FileLock"] = set()
_changing = threading.RLock()  # Keeps a fork from copying a descriptor that `_held` does not list.


class FileLock:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = -1

    def acquire(self) -> bool:
        """False if there is another holder, in this process or another. Never waits."""
        with _changing:
            while self not in _held:
                descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
                try:
                    if not try_lock(descriptor):
                        return False
                    # The last holder may have removed the file since we opened it.
                    with contextlib.suppress(FileNotFoundError):
                        if os.path.samestat(os.fstat(descriptor), os.stat(self._path)):
                            self._descriptor = descriptor
                            _held.add(self)
                finally:
                    if self not in _held:
                        os.close(descriptor)
            return True

    def release(self) -> None:
        with _changing:
            if self in _held:
                _held.remove(self)
                with contextlib.suppress(OSError):
                    _remove_and_close(self._path, self._descriptor)


if sys.platform == "win32":
    import msvcrt

    def try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _remove_and_close(path: str, descriptor: int) -> None:
        os.close(descriptor)
        os.unlink(path)  # Windows refuses if the next holder has it open.

else:
    import fcntl

    def try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _remove_and_close(path: str, descriptor: int) -> None:
        try:
            os.unlink(path)  # While it is still ours.
        finally:
            os.close(descriptor)

    def _disown() -> None:
        """A forked child would otherwise keep the lock after its parent was killed."""
        while _held:
            os.close(_held.pop()._descriptor)
        _changing.release()

    os.register_at_fork(before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_disown)
