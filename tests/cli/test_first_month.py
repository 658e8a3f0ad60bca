"""The tutorial's commands, as they stand on its page."""

import re
import subprocess
from pathlib import Path

import pytest

from settlement.database.local import discard

PAGE = (Path(__file__).parents[2] / "docs" / "first-month.md").read_text()


@pytest.mark.slow
def test_every_command_works(office, sandbox):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    _installing, *steps = re.findall(r"^cat .*?^END$|^[^\n]+", script, re.M | re.S)
    office.env, codes, printed = {}, [], ""
    try:
        for step in steps:
            if step.startswith("cd "):
                office.folder /= step.removeprefix("cd ")
            elif step.startswith("cat "):
                subprocess.run(["sh", "-c", step], cwd=office.folder, check=True)
            elif step == "settlement sandbox > .env":
                secrets = "".join(f"export {k}={v}\n" for k, v in sandbox.env.items())
                (office.folder / ".env").write_text(secrets)
            else:
                result = office.cli(step.removeprefix("settlement "), None)
                codes.append((step, result.code))
                printed += result.out
        bills = office.status("2026-09").values()
    finally:
        discard(office.folder)
    assert [each for each in codes if each[1]] == [("settlement run 2026-09", 3)] * 2
    assert [(bill["state"], bill["receipt"]) for bill in bills] == [("paid", "sent")] * 7
    assert [refund.amount_minor for refund in sandbox.records().refunds] == [500]
    assert office.mailed("reminder") == ["railway"]
    assert len(office.paid()) == len(dict(office.paid())) == 5
    assert [each for each in re.findall(r"£([\d,.]+\d)", PAGE) if not shown(each, printed)] == []


def shown(amount, printed):
    return amount in printed or amount.replace(",", "") in printed
