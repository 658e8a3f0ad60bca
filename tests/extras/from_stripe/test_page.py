"""The commands in docs/going-live.md, as they stand on the page, in a real shell."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from settlement.billing.periods import Period
from settlement.database.local import discard

PAGE = (Path(__file__).parents[3] / "docs" / "going-live.md").read_text()


@pytest.mark.slow
def test_the_example_company_moves_in(tmp_path, sandbox):
    _installing, script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).split("\n", 1)
    secrets = "".join(f"export {name}={value}\n" for name, value in sandbox.env.items())
    script = script.replace("settlement sandbox > .env", f"echo '{secrets}' > .env")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    try:
        said = subprocess.run(
            ["bash", "-c", f"trap 'echo \"exit $?: $BASH_COMMAND\"' ERR\n{script}"],
            cwd=tmp_path,
            env={"PATH": path, "HOME": os.environ["HOME"], "TZ": "UTC"},
            capture_output=True,
            text=True,
        )
    finally:
        discard(tmp_path / "moving")
    assert re.findall(r"^exit (\d): settlement (\w+)", said.stdout, re.M) == [
        ("1", "import"),
        ("3", "run"),
    ], said.stdout + said.stderr
    offer = said.stderr[said.stderr.index("[plans.") :].split('"360.00"')[0]
    assert offer in PAGE
    assert "to look at" not in said.stdout
    today = datetime.now(UTC).date()
    share = (Period.of(today).days - today.day + 1) / Period.of(today).days
    taken_minor = sum(each.amount_minor for each in sandbox.records().paid)
    assert taken_minor == pytest.approx(max(11160 * share - 1500, 0), abs=30)  # Or it is carried.
