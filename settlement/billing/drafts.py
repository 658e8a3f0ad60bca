"""A priced bill, and the documents that are issued from one."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Literal, Self

from settlement.billing.money import plain, to_major, to_minor
from settlement.billing.parties import Customer, Seller
from settlement.billing.periods import is_opening
from settlement.billing.values import Value
from settlement.errors import SettlementError


class Unbillable(SettlementError):
    """These inputs have no right amount. The message says what to change."""


LineKind = Literal[
    "fee", "unused", "waiver", "usage", "minimum", "late_usage", "charge", "discount", "credit"
]


class Line(Value):
    kind: LineKind
    description: str
    quantity: Decimal
    unit_price: Decimal | None
    """In major units. None where no single price applies, as with graduated tiers."""
    amount_minor: int
    working: str = ""
    """The arithmetic, in words that a customer can check: `29.00 × 17/31 days`."""
    meter: str | None = None
    """Set on usage lines."""
    first_day: date | None = None
    last_day: date | None = None
    """Of the service that it is for."""

    def dated(self, days: Sequence[date]) -> Self:
        return self.model_copy(update={"first_day": days[0], "last_day": days[-1]})

    @classmethod
    def single(
        cls, kind: LineKind, description: str, amount_minor: int, currency: str, working: str = ""
    ) -> Self:
        """One of something, priced at its whole amount."""
        return cls(
            kind=kind,
            description=description,
            quantity=Decimal(1),
            unit_price=to_major(amount_minor, currency),
            amount_minor=amount_minor,
            working=working,
        )


class TaxLine(Value):
    name: str
    percent: Decimal
    amount_minor: int


class Draft(Value):
    currency: str
    lines: tuple[Line, ...]
    discounts: tuple[Line, ...] = ()
    """Their amounts are positive, and come off the subtotal."""
    taxes: tuple[TaxLine, ...] = ()
    tax_note: str = ""
    """Why no tax is due, where the law wants that printed."""
    warnings: tuple[str, ...] = ()
    """For the operator: usage that nothing prices, a metered plan with no usage."""
    doubts: tuple[str, ...] = ()
    """Why a person must approve it."""

    @property
    def subtotal_minor(self) -> int:
        return sum(line.amount_minor for line in self.lines)

    @property
    def discount_minor(self) -> int:
        return sum(line.amount_minor for line in self.discounts)

    @property
    def net_minor(self) -> int:
        return self.subtotal_minor - self.discount_minor

    @property
    def tax_minor(self) -> int:
        return sum(tax.amount_minor for tax in self.taxes)

    @property
    def total_minor(self) -> int:
        return self.net_minor + self.tax_minor


class Exchange(Value):
    """What one unit of a document's currency is worth in the seller's own."""

    currency: str
    rate: Decimal

    def convert(self, amount_minor: int, currency: str) -> int:
        return to_minor(
            Fraction(plain(amount_minor, currency)) * Fraction(self.rate), self.currency
        )


class Document(Value):
    """An invoice or a credit note, as issued. A credit note's amounts are positive."""

    kind: Literal["invoice", "credit_note"]
    number: str
    issued_on: date
    account: str
    period: str
    seller: Seller
    customer: Customer
    draft: Draft
    exchange: Exchange | None = None
    """For one in a foreign currency, on the day of issue. A credit note keeps its invoice's."""
    balance_minor: int = 0
    """Applied after tax: positive if carried from earlier invoices, negative for credit."""
    carried_forward: bool = False
    """The amount due is too small to collect, and joins the next collection."""
    corrects: str | None = None
    corrects_issued_on: date | None = None
    reason: str = ""
    is_refunded: bool = True
    """Whether money went back with this credit note."""
    due_on: date | None = None
    """Of an invoice on terms."""
    ends: Literal["cancelled", "replaced"] | None = None
    """What a credit note does to its invoice, if it takes all that is left."""
    replaces: str | None = None
    term: str | None = None
    """All that is known of another system's invoice, when it is credited. Its number is ours."""
    paid_minor: int | None = None
    """Only once an invoice is paid, and never stored: what came in for it."""
    settled_since_minor: int = 0
    """Only in mail about an invoice: what has come off it since it was issued."""

    @property
    def is_opening(self) -> bool:
        """It restates what is left of an invoice from the system before ours."""
        return self.kind == "invoice" and is_opening(self.period)

    @property
    def due_minor(self) -> int:
        return self.draft.total_minor + self.balance_minor - self.settled_since_minor
