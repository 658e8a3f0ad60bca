"""Who owes what, and for how long."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from settlement.bills.bills import INVOICE_CAUSE
from settlement.books.journal import BALANCE
from settlement.ledger.sql import Sql

BUCKETS = ("not_due", "processing", "days_0_30", "days_31_60", "days_61_90", "days_over_90")
_LAST_DAYS = (30, 60, 90)


class OpenInvoice(NamedTuple):
    account: str
    currency: str
    number: str
    period: str
    issued_on: date
    due: date
    age_days: int
    """Since it fell due. Negative until then."""
    state: str
    amount_minor: int

    @property
    def bucket(self) -> str:
        """A payment on its way from the bank isn't overdue, whatever its age."""
        if self.state == "processing":
            return "processing"
        return BUCKETS[2 + bisect_left(_LAST_DAYS, self.age_days) if self.age_days >= 0 else 0]


@dataclass(frozen=True)
class Debt:
    """What one account owes in one currency, or with no account, what they all do."""

    account: str | None
    currency: str
    invoices: list[OpenInvoice]

    def owed_minor(self, bucket: str | None = None) -> int:
        return sum(each.amount_minor for each in self.invoices if bucket in (None, each.bucket))


class Balance(NamedTuple):
    account: str
    currency: str
    amount_minor: int
    """Positive is carried, and joins the next payment. Negative is credit."""


@dataclass(frozen=True)
class AgedDebt:
    accounts: list[Debt]
    """By currency, and then the largest first."""
    totals: list[Debt]
    balances: list[Balance]
    owed_back: list[Balance]
    """Refunds that have been credited and not paid, and payments made twice."""


async def aged_debt(sql: Sql) -> AgedDebt:
    rows = await sql.all(
        f"""SELECT account, currency, number, period, issued_on, due, state, owed AS amount_minor,
                (now() AT TIME ZONE (body -> 'seller' ->> 'timezone'))::date - due AS age_days
            FROM bills b JOIN positions p ON p.bill_id = b.id
                JOIN documents d ON d.cause = {INVOICE_CAUSE}, coalesce(due_on, issued_on) due
            WHERE owed > 0 ORDER BY currency, account, due"""
    )
    debts: dict[tuple[str | None, str], Debt] = {}
    for invoice in (OpenInvoice(**row._asdict()) for row in rows):
        for account in (invoice.account, None):
            nothing = Debt(account, invoice.currency, [])
            debts.setdefault((account, invoice.currency), nothing).invoices.append(invoice)
    ranked = sorted(debts.values(), key=lambda debt: (debt.currency, -debt.owed_minor()))
    balances = await sql.all(
        f"""SELECT * FROM (
                SELECT account, currency,
                    ({BALANCE} AND (j.account, j.currency) = (a.account, a.currency))
                        AS amount_minor
                FROM (SELECT DISTINCT account, currency FROM journal
                      WHERE 'balance' IN (debit, credit)) a
            ) balances WHERE amount_minor <> 0 ORDER BY currency, account"""
    )
    owed_back = await sql.all(
        """SELECT account, currency, -sum(owed)::bigint AS amount_minor
           FROM bills b JOIN positions p ON p.bill_id = b.id JOIN documents d ON d.cause = b.id
           WHERE owed < 0 GROUP BY 1, 2 ORDER BY 2, 1"""
    )
    return AgedDebt(
        accounts=[debt for debt in ranked if debt.account is not None],
        totals=[debt for debt in ranked if debt.account is None],
        balances=[Balance(**row._asdict()) for row in balances],
        owed_back=[Balance(**row._asdict()) for row in owed_back],
    )
