"""`doctor`."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from settlement.agent.added_steps import declared_by
from settlement.cli.common import ConfigOption, JsonOption, config_path
from settlement.cli.output import count, print_json, say
from settlement.cli.paragraphs import say_wrapped
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.doctor.checks import examine
from settlement.plugins import Check

_STYLES = {"ok": None, "warn": "yellow", "fail": "red", "skip": "dim"}
_MOST_ACCOUNTS = 5
_MOST_OF_A_KIND = 10


def doctor(
    as_json: JsonOption = False,
    config: ConfigOption = None,
    send_test: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Mail this address a test from each seller."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Don't ask Stripe about each account.")
    ] = False,
) -> None:
    """Rehearse a run: check everything that it depends on.

    It charges and creates nothing, and costs no model call. Exits 1 if anything fails.

    Example: settlement doctor --send-test me@example.com
    """
    checks = asyncio.run(examine(config_path(config), quick=quick, test_recipient=send_test))
    checks += asyncio.run(_from_plugins(config_path(config)))
    is_well = all(check.status != "fail" for check in checks)
    if as_json:
        print_json({"ok": is_well, "checks": list(map(asdict, checks))})
    else:
        _print_text(checks)
    if not is_well:
        raise typer.Exit(1)


async def _from_plugins(config: Path) -> list[Check]:
    try:
        workspace = Workspace.load(config)
    except SettlementError:
        return []  # The first check has said why.
    answers = workspace.plugins.hook.doctor_checks(workspace=workspace)
    checks = [check for answer in answers for check in await answer]
    return checks + _plugins(workspace) if workspace.settings.plugins else checks


def _plugins(workspace: Workspace) -> list[Check]:
    try:
        steps = ", ".join(declared_by(workspace.plugins, workspace)) or "none"
    except SettlementError as error:
        return [Check("plugins", "fail", str(error))]
    names = ", ".join(workspace.settings.plugins)
    return [Check("plugins", "ok", f"Loaded {names}. Steps after payment: {steps}.")]


def _print_text(checks: Sequence[Check]) -> None:
    kinds = Counter((check.name, check.status) for check in checks)
    shown: Counter[tuple[str, str]] = Counter()
    for check in checks:
        kind, lead = (check.name, check.status), f"{check.status:<5} {check.name:<10} "
        shown[kind] += 1
        if shown[kind] <= _MOST_OF_A_KIND:
            text = _whose(check.accounts) + check.detail
        elif shown[kind] == kinds[kind]:
            text = f"And {kinds[kind] - _MOST_OF_A_KIND:,} more, which --json lists."
        else:
            continue
        say_wrapped(text, lead, _STYLES[check.status], indent=len(lead))
    say()
    statuses = Counter(check.status for check in checks)
    warnings = count(statuses["warn"], "warning")
    if statuses["fail"]:
        say(f"{count(statuses['fail'], 'failure')}, {warnings}.", "bold red")
    else:
        say(f"No failures, {warnings}.", "bold green")


def _whose(accounts: Sequence[str]) -> str:
    more = f" and {len(accounts) - _MOST_ACCOUNTS:,} more" if accounts[_MOST_ACCOUNTS:] else ""
    return f"{', '.join(accounts[:_MOST_ACCOUNTS])}{more}: " if accounts else ""
