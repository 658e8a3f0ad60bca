"""The command line, for both `settlement crash-test` and `python -m settlement.crashtest`."""

import argparse
import json
import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.plan import FREEZE, KEY_HEADER, TIMEOUT
from settlement.extras.crashtest.harness.report import WIDTH, wrap
from settlement.extras.crashtest.harness.run import MODULE, crash_test

OPTIONS = {
    "--service": (
        "VARIABLE[=URL]",
        "A variable from which the program reads an address. Requests go on to URL, which must "
        "be loopback, or to a built-in receiver. For mail, URL is smtp://",
    ),
    "--resume": ("COMMAND", "What resumes the program, if not the same command."),
    "--effect": ("PATTERN", "Count these requests as effects, as in 'GET /send*'."),
    "--ignore": ("PATTERN", "Don't count these, as in 'POST /search' or a service's VARIABLE."),
    "--key-header": ("NAME", f"The header that holds idempotency keys ({KEY_HEADER})."),
    "--trial": ("NAME", "Run only these, as in 1:reply_held:forgotten or '*:frozen'."),
    "--timeout": ("SECONDS", f"How long one run of the program may take ({TIMEOUT})."),
    "--freeze": ("SECONDS", f"How long to wait for a takeover ({FREEZE}). Outlast your lease."),
}

_DESCRIPTION = """\
Kill any program round each of its effects, and count what arrived.

Each trial is a new job, with its id in CRASH_TEST_ID and an empty folder in
CRASH_TEST_DIR. A resume that exits 3 has reported its doubt, and lost nothing.
This exits 0 if nothing was repeated or lost, and 1 otherwise or with no verdict.

Example: %(prog)s --service SHOP_URL -- python my_agent.py
"""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog=MODULE,
        usage="%(prog)s [OPTIONS] -- COMMAND...",
        description=_DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )

    def option(flag: str, **settings: Any) -> None:
        metavar, text = OPTIONS[flag]
        parser.add_argument(flag, metavar=metavar, help=text, **settings)

    option("--service", dest="services", action="append")
    option("--resume")
    option("--effect", dest="effects", action="append")
    option("--ignore", action="append")
    option("--key-header")
    option("--trial", dest="trials", action="append")
    option("--timeout", type=seconds)
    option("--freeze", type=seconds)
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print JSON.")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="What runs the program.")
    return show(**vars(parser.parse_args()))


def show(command: Sequence[str], *, as_json: bool = False, **options: Any) -> int:
    """Run `crash_test` with those options, print how it went, and return the exit code."""
    try:
        with at_a_terminal():
            report = crash_test(command, progress=show_progress, **options)
    except KeyboardInterrupt:
        return 130
    except NoVerdict as error:
        print(wrap(f"No verdict. {error}"), file=sys.stderr)
        if as_json:
            print(json.dumps({"effects": [], "trials": [], "error": str(error)}, indent=2))
        return 1
    print(json.dumps(report.as_json(), indent=2) if as_json else report.text(colour=in_colour()))
    return 0 if report.passed else 1


def in_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError("give a number of seconds above 0.")


@contextmanager
def at_a_terminal() -> Iterator[None]:
    """Tidy up after SIGTERM or a closed window as after Ctrl-C, and wipe the progress line."""
    before = {
        ending: signal.signal(ending, lambda number, frame: sys.exit(128 + number))
        for ending in (signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)
        show_progress("")


def show_progress(line: str) -> None:
    """Write over the last line on a terminal, and below it in a log."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line[:WIDTH]}", end="", file=sys.stderr, flush=True)
    elif line:
        print(line[:WIDTH], file=sys.stderr, flush=True)
