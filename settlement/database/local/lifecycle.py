"""Share one server between any number of processes."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from settlement.database.local.accounts import server_account
from settlement.database.local.binaries import ANY_MAJOR, find_binaries
from settlement.database.local.files import FileLock, rename_durably
from settlement.database.local.folder import Folder
from settlement.database.local.postmaster import Postmaster
from settlement.errors import SettlementError


class LocalServer:
    """A running server. `url` stays the same across restarts and may be given to subprocesses."""

    def __init__(self, folder: Folder, users: FileLock, postmaster: Postmaster) -> None:
        self.url = postmaster.url
        self.data_directory = folder.data
        self._folder = folder
        self._users = users
        self._postmaster = postmaster

    @property
    def bin_directory(self) -> Path:
        major = self._folder.data_major()
        return find_binaries(range(major, major + 1), server_account(self._folder.path))

    def ensure_running(self) -> None:
        """Start the server again if it has died. Cheap when it has not."""
        with self._folder.explaining_errors():
            if not self._postmaster.answers():
                with self._in_control():
                    self._adopt_or_start()

    def restart(self, immediate: bool = False) -> None:
        """Drop every connection. An immediate restart skips the checkpoint, as a crash would."""
        with self._folder.explaining_errors(), self._in_control():
            self._postmaster.stop(immediate=immediate)
            self._adopt_or_start()

    @contextmanager
    def _in_control(self) -> Iterator[None]:
        if not self._users.is_still_in_place():
            raise SettlementError(
                f"{self._folder.path} was moved or deleted while this command was using it. "
                "Run the command again from where the workspace is now."
            )
        with FileLock(self._folder.control_lock) as control:
            control.take()
            yield

    def _adopt_or_start(self) -> None:
        if not self._postmaster.comes_up(self._folder.data):
            account = server_account(self._folder.path)
            self._postmaster.start(self._folder.data, self.bin_directory, account)


@contextmanager
def local_postgres(workspace: Path) -> Iterator[LocalServer]:
    """Use the workspace's server, creating and starting it as needed."""
    folder = Folder(workspace)
    with ExitStack() as stack:
        with folder.explaining_errors():
            folder.create()
            users = stack.enter_context(FileLock(folder.users_lock))
            users.share()
            postmaster = Postmaster(folder, stack.enter_context(FileLock(folder.server_lock)))
            stack.callback(_leave, users, postmaster)
            if not folder.is_settled():
                _prepare_data(folder, postmaster)
        server = LocalServer(folder, users, postmaster)
        server.ensure_running()
        yield server


def has_database(workspace: Path) -> bool:
    """Whether one was ever created here, even if it has since been damaged. Changes nothing."""
    folder = Folder(workspace)
    with folder.explaining_errors():
        return folder.has_had_data()


def discard(workspace: Path) -> None:
    """Delete a throwaway workspace's database, stopping any server that a killed user left."""
    folder = Folder(workspace)
    if folder.path.exists():
        with folder.explaining_errors(), alone_with(folder, to="discard"):
            shutil.rmtree(folder.path)


@contextmanager
def alone_with(folder: Folder, *, to: str) -> Iterator[Postmaster]:
    """Stop the server and keep everyone else waiting; or refuse, if it is in use."""
    with FileLock(folder.users_lock) as users, FileLock(folder.server_lock) as server_lock:
        if not users.try_take():
            raise SettlementError(
                f"Cannot {to} the database in {folder.path} while another command is using it. "
                "Stop every run, worker and web page of this workspace, then try again."
            )
        postmaster = Postmaster(folder, server_lock)
        postmaster.stop()
        yield postmaster


def _prepare_data(folder: Folder, postmaster: Postmaster) -> None:
    with FileLock(folder.control_lock) as control:
        control.take()
        if not folder.has_had_data():
            account = server_account(folder.path)
            binaries = find_binaries(ANY_MAJOR, account)
            postmaster.initialise(folder.unfinished_data, binaries, account)
            rename_durably(folder.unfinished_data, folder.finished_data)
        elif folder.unfinished_data.exists():
            # A restore was killed, and may have left its own server running on our socket.
            postmaster.stop(immediate=True)
            shutil.rmtree(folder.unfinished_data)
        folder.put_finished_data_in_place()
        folder.note_whereabouts()


def _leave(users: FileLock, postmaster: Postmaster) -> None:
    # Let go before asking, or two who leave together would each see the other and neither stop it.
    users.release()
    if users.try_take():
        postmaster.stop()
