"""Which days an account has been billed for, and on which documents, as its items say."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from settlement.billing import wording
from settlement.billing.money import spoken
from settlement.ledger.sql import Sql

_WHERE = {
    "cancelled": "Cancelled",
    "rejected": "Rejected",
    "elsewhere": "Billed elsewhere",
    "moved": "No charge",
    "upgrade": "As billed before the upgrade",
}


@dataclass(frozen=True)
class Service:
    """One item that is more than a step in another's working."""

    period: str | None
    """Of its bill."""
    number: str | None
    source: str
    kind: str
    label: str
    quantity: Decimal
    first_day: date
    last_day: date
    currency: str
    amount_minor: int
    sign: int

    @property
    def what(self) -> str:
        seats = f" × {self.quantity:f}" if self.kind == "fee" and self.quantity != 1 else ""
        return f"{'Undone: ' * (self.sign < 0)}{self.label}{seats}"

    @property
    def days(self) -> str:
        return wording.span(self.first_day, self.last_day)

    @property
    def amount(self) -> str:
        return spoken(self.amount_minor, self.currency)

    @property
    def where(self) -> str:
        if self.source == "cancelled" and self.number:
            return f"{self.number}, cancelled"
        return self.number or _WHERE[self.source]


async def billed(sql: Sql, account: str, bill_id: str | None = None) -> list[Service]:
    """The service that the account, or one of its bills, was billed for, oldest first."""
    rows = await sql.all(
        """SELECT b.period, d.number, i.kind, label, quantity, first_day, last_day, i.currency,
               amount_minor, sign,
               CASE WHEN unwinding IS NOT NULL AND source = 'document' THEN 'cancelled'
                    ELSE source END AS source
           FROM items i LEFT JOIN bills b ON b.id = i.bill_id
               LEFT JOIN documents d ON d.cause = i.cause
           WHERE i.account = %(account)s AND amount_minor <> 0
             AND (%(bill)s::text IS NULL OR i.bill_id = %(bill)s) ORDER BY i.id""",
        account=account,
        bill=bill_id,
    )
    return [Service(**row._asdict()) for row in rows]
