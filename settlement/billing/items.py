"""Items: what is due for some days of service, and the record of what was billed for them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import TypeAdapter

from settlement.billing import wording
from settlement.billing.drafts import Line
from settlement.billing.money import round_half_up
from settlement.billing.periods import Period, days_between
from settlement.billing.plans import Cadence
from settlement.billing.values import Value

ItemKind = Literal["fee", "waiver", "usage", "minimum", "charge", "discount", "remainder"]
"""A remainder is a sum with no working, such as the part of a reduction for another invoice."""

Source = Literal["document", "draft", "cancelled", "rejected", "elsewhere", "moved", "upgrade"]
"""Why an item counts as billed. Only the first is money that we have asked for. The last three are
service that another system billed, a change that cost nothing, and a change in our own rules."""


class Group(NamedTuple):
    """The items whose changes are netted: a month's in arrears, or those of a term in advance."""

    month: Period
    """In which the term starts."""
    cadence: Cadence
    currency: str
    includes_tax: bool


class Item(Value):
    kind: ItemKind
    subscription: str = ""
    subject: str = ""
    """The meter, the id of the charge, the kind of discount, or who is to give a remainder."""
    plan: str = ""
    label: str
    remark: str = ""
    """Printed after its days."""
    quantity: Decimal = Decimal(1)
    """Seats or units. Of a percentage, the amount that it comes off."""
    price: Decimal | None = None
    """For one seat and the whole term, or for one unit. Of a discount, the figure agreed."""
    negotiated: bool = False
    working: str = ""
    first_day: date
    last_day: date
    cadence: Cadence
    term_start: date
    term_end: date
    """In arrears, a term is the calendar month."""
    at_renewal: bool = False
    currency: str
    includes_tax: bool = False
    amount_minor: int
    sign: Literal[1, -1] = 1
    """An item is never changed. Its reversal has the opposite sign and the opposite amount."""
    source: Source = "document"

    @cached_property
    def group(self) -> Group:
        return Group(Period.of(self.term_start), self.cadence, self.currency, self.includes_tax)

    @property
    def days(self) -> list[date]:
        return days_between(self.first_day, self.last_day)

    @property
    def term_days(self) -> int:
        return (self.term_end - self.term_start).days + 1

    @property
    def rate(self) -> Hashable:
        """What it costs a day. Where two items agree on this, nothing has changed."""
        if self.kind in ("fee", "waiver"):
            return self.kind, self.plan, self.quantity, self.price, self.term_days
        if self.kind == "discount":
            return self.kind, self.subject, self.price
        return self.kind, self.subject, self.amount_minor * self.sign

    @property
    def identity(self) -> Hashable:
        """A key that is the same for an item and its reversal, whatever their wording."""
        days = self.first_day, self.last_day, self.term_start
        return self.subscription, self.rate, self.negotiated, days, self.amount_minor * self.sign

    def but(self, **changes: object) -> "Item":
        fields = {name: getattr(self, name) for name in _FIELDS}
        return Item.model_validate(fields | {"source": "document"} | changes)

    def undone(self) -> "Item":
        return self.but(amount_minor=-self.amount_minor, sign=-self.sign)

    def worth_on(self, days: set[date]) -> Fraction:
        own = self.days
        return Fraction(self.amount_minor * len(days.intersection(own)), len(own))

    def line(self) -> Line:
        return Line(
            kind="unused" if self.kind == "remainder" else self.kind,
            description=f"{self.label}, {wording.span(self.first_day, self.last_day)}{self.remark}",
            quantity=self.quantity,
            unit_price=-self.price if self.price and self.kind == "waiver" else self.price,
            amount_minor=self.amount_minor,
            working=self.working,
            meter=self.subject if self.kind == "usage" else None,
            first_day=self.first_day,
            last_day=self.last_day,
        )

    @classmethod
    def in_arrears(cls, month: Period, **fields: object) -> Self:
        term = {"cadence": "arrears", "term_start": month.first_day, "term_end": month.last_day}
        return cls.model_validate(term | fields)


class Billed(Item):
    """An item on record."""

    bill_id: str | None = None
    other_seller: bool = False
    """The account has moved to another seller since."""
    corrects_elsewhere: bool = False
    """It is on a credit note of ours, for service that another system billed."""
    keeps_price: bool = True
    """False while the bill that first charged for its term is being made again."""

    @classmethod
    def of(cls, item: Item, bill_id: str | None = None) -> Self:
        return cls.model_validate(
            {name: getattr(item, name) for name in _FIELDS} | {"bill_id": bill_id}
        )

    @property
    def is_settled(self) -> bool:
        """A person has decided that it isn't to be paid."""
        return self.source in ("cancelled", "rejected")

    @property
    def payer(self) -> str:
        """The invoice that it is on, or else the decision that settled it."""
        if self.corrects_elsewhere:
            return "elsewhere"
        if self.source in ("document", "draft", "cancelled"):
            return self.bill_id or ""
        return f"{self.source} {self.bill_id or ''}".strip()


_FIELDS = tuple(Item.model_fields)
ITEMS = TypeAdapter(list[Item], config={"defer_build": True})


def total(items: Iterable[Item]) -> int:
    return sum(item.amount_minor for item in items)


def worth_on(items: Iterable[Item], days: set[date]) -> int:
    return round_half_up(sum((item.worth_on(days) for item in items), Fraction(0)))


def subtract(due: Sequence[Item], billed: Sequence[Item]) -> list[Item]:
    """The items that, added to `billed`, would make it `due`."""
    if not billed:
        return list(due)
    counts, examples = Counter[Hashable](), dict[Hashable, Item]()
    for direction, items in ((1, due), (-1, billed)):
        for item in items:
            counts[item.identity] += direction * item.sign
            examples.setdefault(item.identity, item)
    return [
        item.but() if (counts[key] > 0) == (item.sign > 0) else item.undone()
        for key, item in examples.items()
        for _ in range(abs(counts[key]))
    ]


def unreversed(items: Sequence[Item]) -> list[Item]:
    """The items that have not been reversed."""
    return [each.undone() for each in subtract((), items) if each.sign < 0]


def rounded_together(amounts: Iterable[Fraction]) -> Iterator[int]:
    """Round each amount to whole minor units, in a way that rounds their sum only once."""
    exact, given = Fraction(0), 0
    for amount in amounts:
        exact += amount
        yield (share := round_half_up(exact) - given)
        given += share
