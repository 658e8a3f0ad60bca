"""A document as a tax return sees it: in the seller's currency, and negative if it gives back."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from settlement.billing.drafts import Document, Exchange
from settlement.billing.money import to_major


@dataclass(frozen=True)
class Supply:
    document: Document
    series: str
    rate_day: date
    invoice_minor: int
    """The total of its invoice, which for a credit note is the one that it corrects."""

    @property
    def sign(self) -> int:
        return -1 if self.document.kind == "credit_note" else 1

    @property
    def exchange(self) -> Exchange:
        assert self.document.exchange
        return self.document.exchange

    @property
    def net_minor(self) -> int:
        return self.sign * self.at_home(self.document.draft.net_minor)

    @property
    def taxes_minor(self) -> dict[str, int]:
        return {t.name: self.sign * self.at_home(t.amount_minor) for t in self.document.draft.taxes}

    def at_home(self, amount_minor: int) -> int:
        return self.exchange.convert(amount_minor, self.document.draft.currency)

    def major(self, home_minor: int) -> Decimal:
        return to_major(home_minor, self.exchange.currency)
