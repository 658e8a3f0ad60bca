"""What a customer should have paid. It shares no code with the product, and no order of events.

Amounts are pence, with VAT. The sums hold once everything is settled: see `Operator.settle`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal

from providers.sandbox import Records

MONTHS = ("2025-01", "2025-02", "2025-03", "2025-04")
LAST_MONTHS = {"2025-05": "two", "2025-06": "uk"}
"""Billed only when settling, by each seller, to pick up late usage, credit and carried amounts."""
SMALLEST_CHARGE = 30

Statement = Mapping[str, int]
"""The totals of an account's statement, by their names in `statement --json`."""


def pence(amount: str) -> int:
    return int(Decimal(amount.replace(",", "")) * 100)


@dataclass
class Bill:
    """A month's latest bill, as the operator last saw it."""

    account: str
    month: str
    state: str = "unopened"
    invoice: str | None = None
    total: int = 0
    owed: int = 0

    def __str__(self) -> str:
        return f"{self.account} {self.month}"


@dataclass
class Customer:
    """What is true of one account, whatever the product believes."""

    account: str
    bills: dict[str, Bill]
    calls: Counter[str] = field(default_factory=Counter)
    amount_off: Counter[str] = field(default_factory=Counter)
    rose: Counter[str] = field(default_factory=Counter)
    """By month, what usage has added to its price since it was opened."""
    fell: bool = False
    refunds: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The invoice and the amount, by ticket, or by Stripe's id for one made in its dashboard."""
    credit_notes: set[str] = field(default_factory=set)
    """Those of `refunds` that moved no money."""
    granted: int = 0
    withheld: int = 0
    by_hand: int = 0
    """Transfers received, less those sent."""

    @property
    def id(self) -> str:
        return f"cus_{self.account}"

    def price(self, month: str, calls: int | None = None) -> int:
        """29.00, then 0.002 a call past 1,000, less any discount, and 20% VAT."""
        extra = max(0, (self.calls[month] if calls is None else calls) - 1000)
        return max(0, 2900 + extra // 5 - self.amount_off[month]) * 6 // 5

    def correct(self, month: str, calls: int) -> None:
        change = self.price(month, calls) - self.price(month)
        self.rose += Counter({month: change})
        self.fell |= change < 0
        self.calls[month] = calls


@dataclass(frozen=True)
class Year:
    """A contract for 2025, paid in advance, at 1.00 a seat a day."""

    seats: Mapping[date, int] = field(default_factory=lambda: {date(2025, 1, 1): 1})
    """From each day on."""
    half_price: tuple[date, date] | None = None

    @property
    def price(self) -> int:
        total = 0
        for day in (date(2025, 1, 1) + timedelta(n) for n in range(365)):
            seats = self.seats[max(start for start in self.seats if start <= day)]
            is_half = self.half_price and self.half_price[0] <= day <= self.half_price[1]
            total += seats * (60 if is_half else 120)
        return total


def out_of_pocket(customer: str, records: Records) -> int:
    """What Stripe has taken from this customer and not given back."""
    paid = {each.intent: each.amount_minor for each in records.paid if each.customer == customer}
    back = [(r.intent, r.amount_minor) for r in records.refunds if r.status != "failed"]
    back += [(d.intent, d.amount_minor) for d in records.disputes if d.status == "lost"]
    return sum(paid.values()) - sum(amount for intent, amount in back if intent in paid)


def check_statement(said: Statement, paid: int, granted: int) -> Iterator[str]:
    """Promise 7: the statement adds up, and its money is money that moved."""
    kept = said["received"] - said["returned"]
    forgone = said["withheld"] + said["written_off"] + said["granted"]
    if said["owed"] != said["invoiced"] - said["credited"] - kept - forgone:
        yield f"its statement doesn't add up: {dict(said)}"
    if kept != paid:
        yield f"its statement has {kept} received and kept, and it has paid {paid}"
    if said["granted"] != granted:
        yield f"its statement has {said['granted']} granted, not {granted}"
    if -said["owed"] > max(0, paid) + granted:
        yield f"it has {-said['owed']} of credit, having paid {paid} and been granted {granted}"


def check(customer: Customer, records: Records, said: Statement) -> Iterator[str]:
    paid = out_of_pocket(customer.id, records) + customer.by_hand
    owed, written_off = said["owed"], said["written_off"]
    least, most = (
        worth - customer.granted - said["withheld"] - written_off - owed
        for worth in _worth(customer, records)
    )
    if not least <= paid <= most:
        should = least if least == most else f"{least} to {most}"
        yield f"it has paid {paid}, not {should}, with {owed} owed and {written_off} written off"
    # Those are the product's own figures, so none may hide a difference.
    if not 0 <= said["withheld"] <= customer.withheld:
        yield f"{said['withheld']} is withheld, and at most {customer.withheld} could be"
    if owed >= SMALLEST_CHARGE:
        yield f"it still owes {owed}, and nothing collects it"
    last_bill = f"/{customer.account}/{max(LAST_MONTHS)}/"
    if owed < 0 and any(last_bill in c.metadata["settlement_bill"] for c in records.paid):
        yield f"its last bill was charged, and left {-owed} of credit unused"
    if not 0 <= written_off <= (limit := _most_written_off(customer, records)):
        yield f"{written_off} is written off, and at most {limit} could be"
    yield from check_statement(said, paid, customer.granted)


def _worth(customer: Customer, records: Records) -> tuple[int, int]:
    """The least and the most that its uncancelled bills come to, after refunds.

    They differ where it matters which came first. A correction is limited to what a refund has
    left of the invoice, and a refund after it pays out its credit. One made in Stripe's dashboard
    pays out any credit. A cancelled month's late usage may be on a later invoice, and another
    month's may have been on the cancelled one.
    """
    made = {each.id for each in records.refunds} | customer.credit_notes
    made |= {
        r.metadata.get("settlement_refund", "").removeprefix("refund/") for r in records.refunds
    }
    worth = overlap = late = 0
    for bill in customer.bills.values():
        if bill.state == "cancelled":
            late += customer.rose[bill.month]
            if customer.rose[bill.month] and not bill.invoice:  # Other invoices may have it all.
                overlap += customer.price(bill.month)
        else:
            own = {
                name: amount
                for name, (invoice, amount) in customer.refunds.items()
                if invoice == bill.invoice and name in made
            }
            worth += customer.price(bill.month) - sum(own.values())
            overlap += sum(
                amount for name, amount in own.items() if customer.fell or name.startswith("re_")
            )
    is_any_cancelled = any(bill.state == "cancelled" for bill in customer.bills.values())
    forgone = customer.rose.total() - late if is_any_cancelled else 0
    return worth - forgone, worth + late + overlap


def _most_written_off(customer: Customer, records: Records) -> int:
    """A bill can hold its own month, other months' late usage and a carried amount."""
    months = {bill.month for bill in customer.bills.values() if bill.state == "written_off"}
    if not months:
        return 0
    intents = {each.id for each in records.intents if each.customer == customer.id}
    if any(each.intent in intents and each.status == "lost" for each in records.disputes):
        months = set(customer.bills)  # The lost payment may have paid for those, as credit.
    return sum(map(customer.price, months)) + customer.rose.total() + SMALLEST_CHARGE
