"""Put one job through the crash test on each engine, and print the table in docs/matrix.md.

uv run --extra temporal --group benchmark python -m scripts.matrix [PATTERN...]
"""

import argparse
import platform
import sys
from fnmatch import fnmatchcase
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.matrix.rows import ROWS, run
from settlement.crashtest import NoVerdict, Report
from settlement.database.local import local_postgres
from settlement.extras.crashtest.harness.plan import FAULTS, KEY_MODES
from settlement.extras.drill.forks import forget_the_outside

PACKAGES = ("langgraph", "langgraph-checkpoint-postgres", "langchain", "dbos", "temporalio")
HEADERS = ("Engine", "Safeguard", *(f"`{fault}`" for fault in FAULTS), "Failed")
MARKS = {"repeated": "**twice**", "lost": "**lost**", "reported": "reported", "once": "once"}


def cells(report: Report) -> list[str]:
    """For each fault, the worst verdict of any effect: with keys honoured, then forgotten."""
    found = []
    for fault in FAULTS:
        worst = []
        for keys in KEY_MODES:
            seen = {t.verdict for t in report.trials if (t.fault, t.keys) == (fault, keys)}
            worst.append(next(mark for verdict, mark in MARKS.items() if verdict in seen))
        found.append(" / ".join(dict.fromkeys(worst)))
    return [*found, f"{len(report.failures)} of {len(report.trials)}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"Of: {', '.join(ROWS)}")
    parser.add_argument("--reports", action="store_true", help="Print each row's whole report.")
    options = parser.parse_args()
    rows = [row for row in ROWS.values() if any(fnmatchcase(row.name, p) for p in options.patterns)]
    if not rows:
        parser.error(f"no row has such a name. They are {', '.join(ROWS)}")

    versions = {each.name: each.version for each in distributions()}
    listed = ", ".join(f"{name} {versions.get(name, 'missing')}" for name in PACKAGES)
    print(f"Python {platform.python_version()}, {listed}.\n")
    print(f"| {' | '.join(HEADERS)} |\n|{'---|' * len(HEADERS)}", flush=True)
    untested = 0
    with TemporaryDirectory() as folder, local_postgres(Path(folder)) as postgres:
        forget_the_outside()
        for number, row in enumerate(rows):
            try:
                report = run(row, postgres.url, Path(folder, str(number)))
            except NoVerdict as error:
                print(f"{row.name} has no verdict. {error}", file=sys.stderr)
                untested += 1
                continue
            print(f"| {' | '.join([row.engine, row.label, *cells(report)])} |", flush=True)
            if options.reports:
                print(f"\n{row.name}\n{report.text()}\n", file=sys.stderr)
    return 1 if untested else 0


sys.exit(main())
