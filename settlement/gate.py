"""The one gate for decisions, behind both the command line and the dashboard.

A decision says who made it and why, takes its turn with the workers, and is refused if what the
person saw no longer stands. With approvers named, one that lets money move needs an approver.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from providers.text import has_control
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.config import Settings
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.ledger import leases
from settlement.ledger.sql import Database, Sql


def one_line(text: str, what: str, *, most: int, required: bool = True) -> str:
    line = " ".join(text.split())
    if has_control(line):
        raise SettlementError(f"The {what} has a control character in it. Type it again.")
    if len(line) > most:
        raise SettlementError(f"The {what} is over {most} characters. Shorten it.")
    if required and not line:
        raise SettlementError(f"The {what} is empty. Give one.")
    return line


class Overtaken(SettlementError):
    """The decision is about a state that no longer stands."""


@dataclass(frozen=True)
class Target:
    """A bill by its account and month, or a refund by its ticket."""

    account: str = ""
    period: str = ""
    ticket: str | None = None
    noun: str = field(default="refund", compare=False)
    """What to call the ticket, which may be for a credit note."""

    def __str__(self) -> str:
        if self.ticket:
            return f"{self.noun} {self.ticket}"
        return f"bill for {self.account} in {self.period}"

    def check_seen(self, current: str, seen: str | None) -> None:
        """Refuse if it has changed since the person saw it.

        With no `seen`, they take it as it is.
        """
        if seen is not None and seen != current:
            raise Overtaken(f"The {self} has changed since you looked at it. Look again.")


@dataclass
class Signature:
    by: str
    why: str = ""

    def __post_init__(self) -> None:
        self.by = one_line(self.by, "name", most=200)
        self.why = one_line(self.why, "reason", most=1000, required=False)
        if self.by.startswith("("):  # Kept for decisions that no person made.
            raise SettlementError("A name can't start with a bracket. Give your own name.")

    def need_reason(self) -> None:
        one_line(self.why, "reason", most=1000)

    def need_approver(self, settings: Settings, amount_minor: int, currency: str) -> None:
        if objection := settings.approval.objection(self.by, amount_minor, currency):
            raise SettlementError(f"{objection} Ask another approver.")

    def need_approver_if_large(self, settings: Settings, amount_minor: int, currency: str) -> None:
        """Require an approver for giving up this much, if a refund of that size would need one."""
        if settings.approval.refund_question(amount_minor, currency, proposed=False):
            self.need_approver(settings, amount_minor, currency)

    def log(self, sql: Sql, thread_id: str, event: str, what: str = "") -> None:
        detail = ": ".join(filter(None, (what, self.why)))
        leases.log(sql, thread_id, event, person=self.by, detail=detail)


@asynccontextmanager
async def deciding(
    database: Database, target: Target, signature: Signature, event: str, what: str = ""
) -> AsyncIterator[tuple[Sql, Bill]]:
    """A transaction in which no worker can change the bill. Its end puts the decision on record."""
    async with database.transaction() as sql:
        bill_id, thread_id = await _threads(sql, target)
        await leases.lock(sql, bill_id)
        await leases.lock(sql, thread_id)
        try:
            yield sql, await bills.lock(sql, bill_id)
        except Overtaken:
            await check_repeat(sql, target, signature, event, what)
            raise
        signature.log(sql, thread_id, event, what)


async def check_repeat(
    sql: Sql, target: Target, signature: Signature, event: str, what: str = ""
) -> None:
    """Raise if the last decision was this very one, as after a double click.

    Call this before refusing.
    """
    last = await sql.one(
        """WITH month AS (SELECT id FROM bills WHERE (account, period) = (%(account)s, %(period)s))
           SELECT event, person, detail FROM thread_log
           WHERE person IS NOT NULL AND thread_id IN (
               SELECT id FROM refunds WHERE ticket = %(ticket)s
               UNION ALL SELECT id FROM month WHERE %(ticket)s::text IS NULL
               UNION ALL SELECT thread_id FROM messages JOIN month ON month.id = bill_id
                         WHERE %(ticket)s::text IS NULL)
           ORDER BY id DESC LIMIT 1""",
        **vars(target),
    )
    is_same = last and (last.event, last.person) == (event, signature.by)
    if is_same and (not what or f"{last.detail}: ".startswith(f"{what}: ")):
        raise AlreadyRecorded(f"Your decision on the {target} is already recorded.")


async def _threads(sql: Sql, target: Target) -> tuple[str, str]:
    """The bill's, and the one that the decision is about."""
    if target.ticket is None:
        bill = await bills.find(sql, target.account, target.period)
        return bill.id, bill.id
    row = await sql.one("SELECT bill_id, id FROM refunds WHERE ticket = %(t)s", t=target.ticket)
    if row is None:
        raise SettlementError(
            f"There is no refund with the ticket {target.ticket!r}. Check its spelling."
        )
    return row.bill_id, row.id
