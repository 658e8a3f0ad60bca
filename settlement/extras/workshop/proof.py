"""Judge a month by what Stripe and the mail server recorded. Our books give only what was owed."""

from collections.abc import Sequence
from dataclasses import dataclass

from providers.sandbox import Charge, Mail, Records
from settlement.billing.money import spoken
from settlement.errors import SettlementError
from settlement.extras.workshop.practice import Rows
from settlement.extras.workshop.screen import Cell, Screen
from settlement.reports.status import Summary

_MOST_ROWS = 10
_MAIL_NAMES = {"receipt": "receipt", "payment_failed": "notice"}


@dataclass(frozen=True)
class Customer:
    account: str
    bill: Summary | None
    charges: Sequence[Charge]
    """Every try of the card, declined ones too."""
    mails: Sequence[Mail]

    @property
    def verdict(self) -> str:
        seen = [c.status for c in self.charges], [mail.kind for mail in self.mails]
        owed = self.bill and self.bill.invoice and (self.bill.total_minor, self.bill.currency)
        if any((charge.amount_minor, charge.currency) != owed for charge in self.charges):
            return "WRONG"
        if seen == (["succeeded"], ["receipt"]):
            return "paid once"
        if seen == (["failed"], ["payment_failed"]):
            return "declined"
        return "WRONG"

    def cells(self) -> list[Cell]:
        bill, verdict = self.bill, self.verdict
        billed = spoken(bill.total_minor or 0, bill.currency) if bill and bill.currency else ""
        paid = [charge for charge in self.charges if charge.status == "succeeded"]
        taken = spoken(sum(c.amount_minor for c in paid), paid[0].currency) if paid else "nothing"
        kinds = " and ".join({_MAIL_NAMES.get(m.kind or "", "other"): None for m in self.mails})
        style = {"paid once": "green", "declined": "yellow"}.get(verdict, "bold red")
        mails = f"{len(self.mails)} {kinds}"
        return [self.account, billed, taken, str(len(paid)), mails, (verdict, style)]


def prove(screen: Screen, accounts: Rows, bills: Sequence[Summary], records: Records) -> None:
    """Raise unless each account's card was tried once, for its invoice, and it got one mail."""
    by_account = {bill.account: bill for bill in bills}
    customers = [
        Customer(
            row["account"],
            by_account.get(row["account"]),
            [charge for charge in records.charges if charge.customer == row["stripe_customer"]],
            [mail for mail in records.mails if mail.recipient == row["email"]],
        )
        for row in accounts
    ]
    shown = [c for n, c in enumerate(customers) if n < _MOST_ROWS or c.verdict != "paid once"]
    screen.table(
        ("Account", ">Invoiced", ">Stripe took", ">Payments", "Mail", ""),
        [customer.cells() for customer in shown],
    )
    if more := len(customers) - len(shown):
        screen.detail(f"and {more} more, who each paid once", "dim")
    if wrong := [customer.account for customer in customers if customer.verdict == "WRONG"]:
        raise SettlementError(
            f"The sandbox's records break the promise for {', '.join(wrong)}. This is a bug in "
            "Settlement: please report it, with the table above."
        )
    paid = sum(customer.verdict == "paid once" for customer in customers)
    screen.say()
    screen.detail(
        f"{paid} paid once, {len(customers) - paid} declined, and each got one email. "
        "Nobody was charged twice.",
        "bold green",
    )
