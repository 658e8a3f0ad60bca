"""Run Python scripts without their seconds of imports, for a test that starts hundreds of them.

A server imports the modules once, and forks for each run. The fork joins the process group of the
command that asked for it, so the crash test's SIGKILL and SIGSTOP strike the script itself.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from settlement.extras.crashtest.harness.errors import NoVerdict


@contextmanager
def warm_python(modules: Sequence[str]) -> Iterator[list[str]]:
    """Yield a command that stands in for `python`, in front of a script and its arguments."""
    with (
        TemporaryDirectory(prefix="warm-python-") as folder,
        subprocess.Popen(
            [sys.executable, "-m", __name__, folder, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        ) as server,
    ):
        try:
            if not (server.stdout and server.stdout.readline()):
                raise NoVerdict(f"Python could not import {', '.join(modules)}. Install them.")
            yield [sys.executable, "-IS", str(Path(__file__).with_name("warm_client.py")), folder]
        finally:
            server.kill()


def _serve(folder: str, *modules: str) -> None:
    for module in modules:
        import_module(module)
    gc.freeze()  # Otherwise each fork's first collection copies every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.chdir(folder)  # A socket's path must be short.
    with socket.create_server("socket", family=socket.AF_UNIX) as listener:
        print("ready", flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as client:
                if not os.fork():
                    try:
                        client.sendall(bytes([_run_for(client)]))
                    finally:
                        os._exit(0)


def _run_for(client: socket.socket) -> int:
    """Become the client's process in all but its number, and run its script."""
    _, outputs, _, _ = socket.recv_fds(client, 1, 2)
    group, folder, environment, sys.argv = json.loads(client.makefile().readline())
    os.setpgid(0, group)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for ours, theirs in zip((0, 1, 2), (os.open(os.devnull, os.O_RDONLY), *outputs), strict=True):
        os.dup2(theirs, ours)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    sys.dont_write_bytecode = True
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            return (ending.code or 0) % 256
        print(ending.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
    return 0


if __name__ == "__main__":
    _serve(*sys.argv[1:])
