"""File locks, durable writes, and what to say when the disk refuses."""

import fcntl
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from settlement.errors import SettlementError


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
        return self._try(fcntl.LOCK_EX)

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def is_taken(self) -> bool:
        # Asked with a shared lock, so that two who ask at once do not see each other.
        if free := self._try(fcntl.LOCK_SH):
            self.release()
        return not free

    def is_still_in_place(self) -> bool:
        return self.path.exists() and os.path.samestat(os.fstat(self.descriptor), self.path.stat())

    def _try(self, mode: int) -> bool:
        try:
            fcntl.flock(self.descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def flush(path: Path) -> None:
    """Make a file's contents, or a directory's names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_tree(top: Path) -> None:
    """Flush many files at a time, so that the disk can commit them together."""
    paths = [path for path in [top, *top.rglob("*")] if not path.is_symlink()]
    with ThreadPoolExecutor(32) as threads:
        list(threads.map(flush, paths))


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
