"""The program under test, in a process group of its own."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from threading import RLock

from settlement.extras.crashtest.harness.errors import NoVerdict

# Its input closes however this process ends, so even our own SIGKILL leaves no program running.
_WATCHDOG = 'read _; kill -s KILL -- "-$1"'


class Process:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.last_words = ""
        """The end of its output, once it has ended."""
        self._lock = RLock()
        self._ended = False
        self._output = TemporaryFile()  # noqa: SIM115 (`kill` closes it)
        try:
            self._leader = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                process_group=0,
            )
        except OSError as error:
            self._output.close()
            raise NoVerdict(
                f"Can't run {command[0]}: {error.strerror}. Give the command as you would type "
                "it, and put one that needs a shell in sh -c '...'."
            ) from None
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", str(self._leader.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def exit_code(self) -> int | None:
        """None while the command runs. Once it has ended, whatever it left running is killed."""
        with self._lock:
            if self._leader.poll() is not None:
                self.kill()
            return self._leader.returncode

    def signal(self, number: signal.Signals) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if not self._ended:  # After that, the group's number may be somebody else's.
                os.killpg(self._leader.pid, number)

    def kill(self) -> None:
        with self._lock:
            if self._ended:
                return
            self.signal(signal.SIGKILL)
            self._ended = True
            self._watchdog.kill()
            self._watchdog.communicate()
            self._leader.wait()
            with self._output as output:
                output.seek(max(0, output.seek(0, os.SEEK_END) - 65536))
                self.last_words = output.read().decode(errors="replace")
