import io
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from rich.console import Console

from settlement.extras.workshop.screen import Screen

CLOSED = "127.0.0.1:1"
HOSTILE = {
    "STRIPE_API_KEY": "sk_live_not_for_the_demo",
    "STRIPE_API_BASE": f"http://{CLOSED}",
    "OPENAI_BASE_URL": f"http://{CLOSED}/v1",
    "SETTLEMENT_SMTP_URL": f"smtp://{CLOSED}",
    "SETTLEMENT_DATABASE_URL": f"postgresql://{CLOSED}/real",
    "SETTLEMENT_CONFIG": "missing.toml",
}


class Demo:
    """The real command, from a cold start, in the shell of somebody who does real billing."""

    def __init__(self, folder, arguments):
        self.folder = folder
        self.output = ""
        self.process = subprocess.Popen(
            [sys.executable, "-m", "settlement", "demo", *arguments],
            cwd=folder,
            env=os.environ | HOSTILE | {"TMPDIR": str(folder), "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def line_with(self, text):
        for line in self.process.stdout:
            self.output += line
            if text in line:
                return line.strip()
        pytest.fail(f"It never said {text!r}:\n{self.output}")

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def finish(self):
        """Return the exit code, once it has been seen to leave nothing behind."""
        self.output += self.process.stdout.read()
        code = self.process.wait()
        deadline = time.monotonic() + 10
        while survivors := self._survivors():
            assert time.monotonic() < deadline, survivors
            time.sleep(0.05)
        assert not list(self.folder.iterdir())
        assert "Traceback" not in self.output
        return code

    def _survivors(self):
        """Processes that inherited its temporary folder or work in it, where /proc can tell."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                traces = (process / "environ").read_bytes() + bytes((process / "cwd").readlink())
            except OSError:
                continue
            if bytes(self.folder) in traces:
                found.append(process.name)
        return found


@pytest.fixture
def demo():
    started = []
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)  # As root, Postgres runs as another user, who must get in.

        def start(*arguments):
            started.append(Demo(Path(name), arguments))
            return started[-1]

        yield start
        for each in started:
            each.process.terminate()
            each.process.communicate()


@pytest.fixture
def screen():
    """What it was shown is in `screen.console.file`."""
    return Screen(Console(file=io.StringIO(), width=80))
