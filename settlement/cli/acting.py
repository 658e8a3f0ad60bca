"""Record a decision about one bill, carry it out for that bill alone, and say how it stands."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from settlement.billing.money import spoken
from settlement.bills.states import OWING
from settlement.cli import month_report, workers
from settlement.cli.common import NEEDS_A_PERSON, with_database
from settlement.cli.output import say
from settlement.config import Settings
from settlement.decisions.paperwork import find_document, month_of
from settlement.gate import Target
from settlement.ledger.sql import Database
from settlement.reports import timeline

if TYPE_CHECKING:
    from settlement.agent.worker import Worker

Decide = Callable[[Database, Settings], Awaitable[object]]
"""If it returns words, they are printed."""


def target_of(name: str, period: str | None, config: Path | None) -> Target:
    """A bill by its account and period, or by its invoice's number alone."""
    if period:
        return Target(name, period)
    return month_of(with_database(config, lambda _, db: find_document(db, name, "invoice")))


def act(verb: str, target: Target, decide: Decide, *, yes: bool, config: Path | None) -> None:
    async def job(worker: "Worker") -> bool:
        if isinstance(said := await decide(worker.database, worker.workspace.settings), str):
            say(said)
        threads = await worker.work_on_bill(target.account, target.period)
        async with worker.database.snapshot() as sql:
            told = await timeline.tell(sql, target.account, target.period)
        bill, reason = told.bill, told.summary.reason or ""
        if any(need.reason == reason for need in told.needs):
            reason = ""
        if bill.state in OWING:
            reason = f"{spoken(bill.position.owed, bill.currency)} is owed. {reason}"
        state = told.summary.state.replace("_", " ")
        say(f"{target.account} {target.period}: {state}. {reason}".strip())
        for note in told.documents:
            if note.ends == "cancelled":
                say(f"Credit note {note.number}.")
        month_report.print_needs(told.needs)
        if error := await workers.outage(worker, *threads):
            raise error
        return bool(told.needs)

    if workers.with_worker(config, job, doing=f"{verb} the {target}", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)
