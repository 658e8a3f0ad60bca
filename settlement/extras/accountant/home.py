"""A seller's documents, with their values in its own currency."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Self

from settlement.accounts import rates
from settlement.accounts.rates import Key, Rate
from settlement.billing.drafts import Document, Exchange
from settlement.billing.money import home_currency
from settlement.errors import SettlementError
from settlement.ledger.sql import Sql

FIRST_ISSUED = "(SELECT issued_on FROM documents WHERE cause = d.bill_id) AS first_issued_on"
"""Of `documents d`. All of a bill's documents take the rate of its first invoice."""


@dataclass(frozen=True)
class Rates:
    known: dict[Key, Rate] = field(default_factory=dict)
    keys: list[Key] = field(default_factory=list)
    fixed: dict[str, str] = field(default_factory=dict)
    """Those that a closed month used, by `fixed_key`."""

    @classmethod
    async def load(cls, sql: Sql) -> Self:
        known = {rate.key: rate for rate in await rates.load_all(sql)}
        closings = await sql.all("SELECT rates FROM closings")
        return cls(known, sorted(known), {k: v for row in closings for k, v in row.rates.items()})

    def on(self, currency: str, country: str, day: date) -> Exchange | None:
        home = home_currency(country) or currency
        if home == currency:
            return Exchange(currency=home, rate=Decimal(1))
        if fixed := self.fixed.get(fixed_key(currency, home, day)):
            return Exchange(currency=home, rate=Decimal(fixed))
        # However old it is: only an invoice that is still to be issued needs a rate that is good.
        found = []
        for pair in ((currency, home), (home, currency)):
            index = bisect_right(self.keys, Key(*pair, day))
            if index and self.keys[index - 1][:2] == pair:
                found.append(self.known[self.keys[index - 1]])
        newest = max(found, key=lambda rate: rate.day, default=None)
        return Exchange(currency=home, rate=newest.worth_of(currency)) if newest else None

    def of(self, printed: object, currency: str, country: str, day: date) -> Exchange | None:
        """`printed` is an invoice's own rate as it is stored, if it has one."""
        return Exchange.model_validate(printed) if printed else self.on(currency, country, day)

    def fill(self, document: Document, first_issued_on: date) -> Document:
        """One that was issued with no rate takes whatever has been imported for that day since."""
        found = self.on(document.draft.currency, document.seller.country, first_issued_on)
        return document.model_copy(update={"exchange": document.exchange or found})


def fixed_key(currency: str, home: str, day: date) -> str:
    return str(Key(currency, home, day))


def need_rates(missing: Iterable[tuple[str, date]], country: str, what: str) -> None:
    """`missing` are the currencies and days that have none."""
    first_days = dict(sorted(missing, reverse=True))
    if first_days:
        home = home_currency(country)
        rows = " and ".join(f"`{code},{home},{day},RATE`" for code, day in first_days.items())
        raise SettlementError(
            f"{what} is in {home}, and some exchange rates are missing. Put {rows} under the "
            "headings `currency,to,date,rate`, and run: settlement import rates FILE"
        )
