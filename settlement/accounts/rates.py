"""Exchange rates. One serves in both directions, from its day until it lapses or a newer begins."""

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Context, Decimal
from typing import NamedTuple

from settlement.accounts.imports import KEEP_GONE
from settlement.ledger.sql import Sql

GOOD_FOR = timedelta(days=45)
_INVERSE = Context(prec=10)


class Key(NamedTuple):
    currency: str
    to_currency: str
    day: date

    def __str__(self) -> str:
        return f"{self.currency} to {self.to_currency} from {self.day}"


class Rate(NamedTuple):
    """What one `currency` is worth in `to_currency`."""

    currency: str
    to_currency: str
    day: date
    rate: Decimal
    until: date | None

    @property
    def key(self) -> Key:
        return Key(self.currency, self.to_currency, self.day)

    @property
    def pair(self) -> tuple[str, str]:
        """The same in both directions."""
        return min(self.currency, self.to_currency), max(self.currency, self.to_currency)

    @property
    def last_day(self) -> date:
        return max(self.day + GOOD_FOR, self.until or self.day)

    def worth_of(self, currency: str) -> Decimal:
        """What one unit of either currency is worth in the other."""
        return self.rate if currency == self.currency else _INVERSE.divide(1, self.rate)


_COLUMNS = ", ".join(Rate._fields)


async def load_all(sql: Sql) -> list[Rate]:
    """Oldest first."""
    return [Rate(*row) for row in await sql.all(f"SELECT {_COLUMNS} FROM rates ORDER BY 3, 1, 2")]


async def on(sql: Sql, currency: str, to_currency: str, day: date) -> Rate | None:
    """The newest rate that is good on that day, or else the newest that has lapsed."""
    row = await sql.one(
        f"""SELECT {_COLUMNS} FROM rates
            WHERE (currency, to_currency) IN ((%(from)s, %(to)s), (%(to)s, %(from)s))
              AND day <= %(day)s
            ORDER BY greatest(day + {GOOD_FOR.days}, until) < %(day)s, day DESC,
                     currency <> %(from)s LIMIT 1""",
        **{"from": currency, "to": to_currency, "day": day},
    )
    return Rate(*row) if row else None


async def lapsed(sql: Sql) -> list[str]:
    """A warning for each pair of currencies that has had a rate, and has none that is good now."""
    today = (await sql.one("SELECT now()::date AS day")).day
    begun = [rate for rate in await load_all(sql) if rate.day <= today]
    longest = {rate.pair: rate for rate in sorted(begun, key=lambda rate: rate.last_day)}
    return [
        f"The exchange rate for {rate.key} lapsed after {rate.last_day}, so bills that need it "
        "are held. Import a new one, or this one again with a later `until`."
        for rate in longest.values()
        if rate.last_day < today
    ]


async def save(sql: Sql, rates: Sequence[Rate], import_id: int) -> None:
    """Each replaces any stored rate that has its key."""
    columns = {name: [getattr(rate, name) for rate in rates] for name in Rate._fields}
    keys = "%(currency)s::text[], %(to_currency)s::text[], %(day)s::date[]"
    await sql.run(
        f"""WITH gone AS (
                DELETE FROM rates
                WHERE (currency, to_currency, day) IN (SELECT * FROM unnest({keys}))
                RETURNING *) {KEEP_GONE}""",
        import_id=import_id,
        **columns,
    )
    await sql.run(
        f"""INSERT INTO rates ({_COLUMNS}, import_id)
            SELECT *, %(import_id)s FROM unnest({keys}, %(rate)s::numeric[], %(until)s::date[])""",
        import_id=import_id,
        **columns,
    )
