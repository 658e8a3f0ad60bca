"""File locks, durable writes, and what to say when the disk refuses."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from settlement.errors import SettlementError

if sys.platform != "win32":
    import fcntl


class FileLock:
    """An flock. The kernel drops it when its last holder dies, so it is never stale."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)

    def __enter__(self) -> "FileLock":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def share(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_SH)

    def take(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)

    def try_take(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def is_free(self) -> bool:
        if free := self.try_take():
            self.release()
        return free

    def is_still_in_place(self) -> bool:
        return self.path.exists() and os.path.samestat(os.fstat(self.descriptor), self.path.stat())


def flush(path: Path) -> None:
    """Make a file's contents, or a directory's names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rename_durably(source: Path, target: Path) -> None:
    source.rename(target)
    flush(target.parent)


@contextmanager
def explaining_disk_errors(problem: str, fix: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise SettlementError(f"{problem}: {error.strerror or error}{place}. {fix}") from error
