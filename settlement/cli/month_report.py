"""How `run` and `status` describe a month, and whatever waits for a person."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import compress
from operator import not_
from textwrap import shorten

from settlement.billing.money import figure, spoken
from settlement.billing.periods import covers, day_in
from settlement.cli import shapes
from settlement.cli.output import count, print_json, say, table
from settlement.decisions.redraft import describe
from settlement.ledger.sql import Database
from settlement.reports import status
from settlement.reports.needs import Need, needs
from settlement.reports.status import Summary, Totals

MOST_ROWS = 40
_MOST_NEEDS = 12
_MOST_OF_A_NOTE = 1000


async def report(
    database: Database,
    month: str,
    *,
    as_json: bool,
    brief: bool,
    state: str | None = None,
) -> bool:
    """Print the month, and return whether anything in it, or before it, waits for a person.

    If `brief`, a long list of bills is left out.
    """
    async with database.snapshot() as sql:
        counts = await status.counts(sql, month)
        totals = await status.totals(sql, month)
        waiting = await needs(sql, through=month)
        is_long = brief and not as_json and sum(counts.values()) > MOST_ROWS
        bills = (
            [] if is_long else await status.summaries(sql, month, state=state, with_drafts=as_json)
        )
    if as_json:
        own = [not each.period or covers(month, each.period) for each in waiting]
        print_json(
            {
                "period": month,
                "bills": list(map(shapes.summary, bills)),
                "states": counts,
                "totals": list(map(shapes.totals, totals)),
                "waiting": list(map(shapes.need, compress(waiting, own))),
                "earlier": list(map(shapes.need, compress(waiting, map(not_, own)))),
            }
        )
    elif not counts:
        advice = "" if day_in(month) else " Import subscriptions that cover it, then run it."
        say(f"There are no bills for {month}.{advice}")
        print_needs(waiting)
    else:
        _print_bills(bills, month)
        states = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items())
        say(f"{month}: {count(sum(counts.values()), 'bill')}. {states}.", "bold")
        if is_long:
            say(f"To list them: settlement status {month} --all, or --state unpaid", "dim")
        _print_totals(totals)
        print_needs(waiting)
    return bool(waiting)


def _print_bills(bills: Sequence[Summary], month: str) -> None:
    def name(bill: Summary) -> str:
        return bill.account if bill.period == month else f"{bill.account} {bill.period}"

    if not bills:
        return
    table(
        ("Account", "State", ">Total", "Invoice", "Receipt"),
        (
            (name(b), b.state, _amount(b.total_minor, b.currency), b.invoice, b.receipt)
            for b in bills
        ),
    )
    say()
    needs_a_word = ("unpaid", "pending", "paid", "cancelled")
    explained = [b for b in bills if b.reason and b.state in needs_a_word]
    for bill in explained[:MOST_ROWS]:
        say(f"{name(bill)}: {bill.reason}", "dim")
    if explained:
        say()


def _amount(amount_minor: int | None, currency: str | None) -> str | None:
    return spoken(amount_minor, currency) if currency and amount_minor is not None else None


def _print_totals(totals: Sequence[Totals]) -> None:
    """A column for each currency, which adds up from top to bottom."""
    if not totals:
        return
    columns = [
        [*each.sum, ("Owed", each.owed_minor), ("Not invoiced yet", each.not_invoiced_minor)]
        for each in totals
    ]
    say()
    table(
        ["", *(f">{each.currency}" for each in totals)],
        (
            [
                row[0][0],
                *(figure(minor, t.currency) for t, (_, minor) in zip(totals, row, strict=True)),
            ]
            for row in zip(*columns, strict=True)
            if row[0][0] in ("Billed", "Collected", "Owed") or any(minor for _, minor in row)
        ),
    )


def print_needs(waiting: Sequence[Need], *, most: int | None = _MOST_NEEDS) -> None:
    if not waiting:
        return
    say()
    say(f"Waiting for a person ({len(waiting):,})", "bold yellow")
    for need in waiting[:most]:
        refund = f", refund {need.ticket}" if need.ticket else ""
        about = f"{need.account} {need.period}".strip() or "Every month"
        say(f"  {about}{refund} ({need.kind}, {age(need.since)})", "bold")
        say(f"    {need.reason}")
        if need.recipient:
            say(f"    Address: {need.recipient}")
        if note := need.note:
            for text in note.notes:
                say(f"    Note: {shorten(text, _MOST_OF_A_NOTE, placeholder=' …')}")
            if note.read_by:
                found = "; ".join(map(describe, note.adjustments)) or "no adjustment"
                say(f"    Read by {note.read_by}: {found}")
        results = {each.command: each.result for each in need.choices if each.is_resolve}
        for command in need.commands:
            say(f"    {command}", "cyan")
            if command in results:
                say(f"      {results[command]}", "dim")
    if most and len(waiting) > most:
        say(f"  and {len(waiting) - most:,} more. To list them all: settlement check")


def age(since: datetime) -> str:
    seconds = (datetime.now(UTC) - since).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"for {count(int(seconds // length), unit)}"
    return "just now"
