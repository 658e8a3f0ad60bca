"""An entry as an accountant sees it: with its words, its documents and its home value."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal

from settlement.billing.drafts import Exchange


@dataclass(frozen=True)
class Entry:
    """One amount, from one book to another. Those with one `cause` and day are a transaction."""

    id: int
    day: date
    cause: str
    description: str
    seller: str
    account: str
    """Empty if it is no customer's, like a fee or a payout."""
    bill_id: str | None
    invoice: str | None
    document: str | None
    reference: str
    debit: str
    credit: str
    currency: str
    amount_minor: int
    """Nothing, if only the home value moves."""
    exchange: Exchange | None
    """To the seller's own currency. None if no rate is known for `rate_day`."""
    rate_day: date
    home_minor: int | None
    has_own_rate: bool
    """Whether it or its invoice stored one. Any other follows the imported rates until closed."""
    clears_from: date | None = None
    """An entry from before 0.3.0 took no odd penny. That is put right on this day."""
    vat_percent: Decimal | None = None
    """Of the net amount or the VAT of an invoice or a credit note. It is 0 if there is no VAT."""

    @property
    def is_foreign(self) -> bool:
        return not self.exchange or self.exchange.currency != self.currency

    def made_positive(self) -> "Entry":
        if (self.amount_minor or self.home_minor or 0) > 0:
            return self
        return replace(
            self,
            debit=self.credit,
            credit=self.debit,
            amount_minor=-self.amount_minor,
            home_minor=self.home_minor and -self.home_minor,
        )


def balances(entries: list[Entry]) -> dict[tuple[str, str], int]:
    """Debits less credits, by book and currency."""
    sums = Counter[tuple[str, str]]()
    for each in entries:
        sums[each.debit, each.currency] += each.amount_minor
        sums[each.credit, each.currency] -= each.amount_minor
    return dict(sorted(sums.items()))
