"""`payouts`."""

from dataclasses import dataclass
from datetime import date

import typer

from settlement.billing.money import figure, spoken
from settlement.cli.common import NEEDS_A_PERSON, ConfigOption, JsonOption, with_database
from settlement.cli.output import count, print_json, say, table, warn
from settlement.cli.shapes import amounts
from settlement.config import Workspace
from settlement.extras.payouts.balances import Outcome, catch_up
from settlement.ledger.sql import Database, Sql

_MOST_SHOWN = 10
_HEADINGS = {
    "payouts": "Payouts",
    "waiting": "Moved at Stripe, and not yet final",
    "suspense": "In suspense, because Settlement didn't cause it",
}


@dataclass(frozen=True)
class Listed:
    id: str
    seller: str
    date: date
    currency: str
    amount_minor: int
    status: str


def payouts(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Book Stripe's fees, disputes and payouts.

    Each is booked once, however often this runs. What Settlement didn't cause goes to suspense.
    It moves no money, and exits 3 if the books and Stripe's balance still differ.

    Example: settlement payouts
    """

    async def job(
        workspace: Workspace, database: Database
    ) -> tuple[Outcome, dict[str, list[Listed]]]:
        outcome = await catch_up(workspace, database)
        async with database.snapshot() as sql:
            return outcome, await _lists(sql)

    outcome, lists = with_database(config, job)
    if as_json:
        balances = [amounts(each, each.currency) for each in outcome.comparisons]
        shaped = {name: [amounts(e, e.currency) for e in rows] for name, rows in lists.items()}
        print_json({"new": outcome.new, "balances": balances} | shaped)
    else:
        _print(outcome, lists)
    problems = [each.problem for each in outcome.comparisons if each.problem]
    for warning in outcome.warnings + problems:
        warn(warning)
    if problems:
        raise typer.Exit(NEEDS_A_PERSON)


async def _lists(sql: Sql) -> dict[str, list[Listed]]:
    """Newest first."""
    sent = await sql.all(
        """SELECT subject, seller, created_at::date, currency, -amount_minor AS minor, CASE
               WHEN EXISTS (SELECT FROM balance_transactions
                            WHERE subject = t.subject AND amount_minor > 0) THEN 'failed'
               WHEN bank_line IS NOT NULL THEN 'on the bank statement'
               WHEN arrived_on IS NOT NULL THEN 'paid' ELSE 'in transit' END AS status
           FROM balance_transactions t WHERE kind = 'payout' AND amount_minor < 0
             AND subject = source ORDER BY t.created_at DESC"""
    )
    held = await sql.all(
        """SELECT subject, seller, created_at::date, currency, amount_minor, description, state
           FROM balance_transactions t
           WHERE state = 'suspense' OR state = 'waiting' AND kind <> 'payout' AND NOT EXISTS (
               SELECT FROM balance_transactions
               WHERE subject = t.subject AND created_at > t.created_at)
           ORDER BY t.created_at DESC"""
    )
    return {"payouts": [Listed(*row) for row in sent]} | {
        state: [Listed(*row[:-1]) for row in held if row.state == state]
        for state in ("waiting", "suspense")
    }


def _print(outcome: Outcome, lists: dict[str, list[Listed]]) -> None:
    say(f"Booked {count(outcome.new, 'new transaction')}.", "bold")
    if outcome.comparisons:
        table(
            ("Seller", "", ">At Stripe", ">In the books"),
            (
                (
                    ", ".join(each.sellers),
                    each.currency,
                    figure(each.stripe_minor, each.currency),
                    figure(each.books_minor, each.currency),
                )
                for each in outcome.comparisons
            ),
        )
    for each in outcome.comparisons:
        if each.unlisted_minor:
            amount = spoken(each.unlisted_minor, each.currency)
            say(f"Stripe has yet to show payments of {amount}. Run this again in an hour.")
    for name, rows in lists.items():
        if rows:
            say()
            table(
                (_HEADINGS[name], "", "", ">", ""),
                (
                    (e.id, e.seller, e.date, spoken(e.amount_minor, e.currency), e.status)
                    for e in rows[:_MOST_SHOWN]
                ),
            )
        if len(rows) > _MOST_SHOWN:
            say(f"For {len(rows) - _MOST_SHOWN} earlier, add --json.", "dim")
