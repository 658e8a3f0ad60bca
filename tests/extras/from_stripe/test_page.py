"""The commands in docs/going-live.md, as they stand on the page, in a real shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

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
    receipts = [each.recipient for each in sandbox.records().mails if each.kind == "receipt"]
    assert receipts == [f"{name}@example.com" for name in ("monthly", "debtor", "trial")]
    assert sandbox.records().paid[-1].customer == "cus_trial"
