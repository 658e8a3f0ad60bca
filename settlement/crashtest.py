"""The crash test's public names, and `python -m settlement.crashtest`."""

import sys

from settlement.extras.crashtest.harness.cli import main
from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.report import Report, Result
from settlement.extras.crashtest.harness.run import crash_test

__all__ = ["NoVerdict", "Report", "Result", "crash_test"]

if __name__ == "__main__":
    sys.exit(main())
