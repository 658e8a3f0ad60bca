"""One import under way: what every kind of file needs in order to be stored."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Self, TypeVar
from zoneinfo import ZoneInfo

from settlement.billing.wording import quoted
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.importing.cells import clean
from settlement.importing.dates import Dates
from settlement.importing.formats.table import Record, Table
from settlement.importing.numbers import Ambiguous, Numbers
from settlement.importing.options import DateOrder, Options
from settlement.importing.rejects import Rejects
from settlement.importing.report import Remarks, Report, listed
from settlement.importing.rows import Invalid, Row, Skipped
from settlement.ledger.sql import Sql

T = TypeVar("T")
Progress = Callable[[int, int], None]
"""Told how many hundredths of the file have been read, and the 100."""

MOST_ROWS = 250_000
"""For every kind but usage, which is streamed."""

_DATE_COLUMNS = (
    "start",
    "end",
    "first_day",
    "last_day",
    "timestamp",
    "period",
    "trial_end",
    "date",
    "until",
    "billed_through",
    "due",
)
_NUMBER_COLUMNS = (
    *("seats", "quantity", "value", "fee", "amount", "rate"),
    *("paid_in", "paid_out", "owed", "credit"),
)


@dataclass(frozen=True)
class Batch:
    id: int
    sql: Sql
    settings: Settings
    options: Options
    table: Table
    report: Report
    rejects: Rejects
    on_progress: Progress
    remarks: Remarks = field(default_factory=Remarks)

    def read(self, parse: Callable[[Row], T]) -> Iterator[tuple[Record, T]]:
        """Yield what `parse` makes of each row. Where it raises Invalid, reject the row."""
        table, defaults, layout = self.table, self.table.columns.defaults, None
        risky: dict[str, str] = {}
        banks_order: DateOrder | None = "dmy" if self.report.kind == "payments" else None
        dates = Dates(self.options.date_order, partial(table.values, *_DATE_COLUMNS), banks_order)
        column = partial(table.values, *_NUMBER_COLUMNS)
        numbers = Numbers(self.options.decimal, column, table.separator)
        for count, record in enumerate(table.records()):
            if count % 1000 == 0:
                self.on_progress(int(table.share_read * 100), 100)
            if record.layout is not layout and len(table.unused_headings) < 100:
                layout = record.layout
                table.unused_headings |= dict.fromkeys(layout.unused)
            for index, risk in record.layout.risks.items():
                heading = record.layout.headings[index]
                if heading not in risky and risk.is_in(cell := clean(record.cells[index])):
                    risky[heading] = f"{quoted(cell)} on line {record.line}; {risk.advice}"
            try:
                if record.fault:
                    raise Invalid("", record.fault)
                written = record.layout.read(record.cells)
                value = parse(Row(record, written, defaults, dates, numbers, self.remarks))
            except Invalid as invalid:
                self.rejects.add(record, invalid.column, invalid.reason)
            except Skipped as skipped:
                self.report.skipped += 1
                detail = skipped.detail and f"line {record.line}: {skipped.detail}"
                self.remarks.add(f"Skipped. {skipped.topic}", detail)
            except Ambiguous as error:
                raise SettlementError(f"{table.path.name}, {error}") from None
            else:
                yield record, value
        self.on_progress(100, 100)
        if risky:
            raise SettlementError(
                f"{self.report.file} has columns that could change a bill, and that wouldn't be "
                "used, so nothing was imported.\n"
                f"{listed([f'{heading}: {why}' for heading, why in risky.items()])}\n"
                "Use one with --map COLUMN=HEADING, or pass over them with "
                + " ".join(f"--ignore {shlex.quote(heading)}" for heading in risky)
            )

    def read_all(self, parse: Callable[[Row], T]) -> list[tuple[Record, T]]:
        # Counting is quick, and checking a row is not.
        large = self.table.path.stat().st_size > MOST_ROWS
        if large and next(islice(self.table.records(), MOST_ROWS, None), None):
            raise SettlementError(
                f"{self.report.file} is over the limit of {MOST_ROWS:,} rows. Split it, and "
                "import each part."
            )
        return list(self.read(parse))

    async def refresh_statistics(self, table: str) -> None:
        """Without this, a run straight after a large import is planned for an empty table."""
        if self.report.new + self.report.removed >= 1000 and not self.options.dry_run:
            await self.sql.run(f"ANALYZE {table}")


class Directory:
    """The stored accounts, and the zone in which each one's days begin."""

    def __init__(self) -> None:
        self.zones: dict[str, ZoneInfo] = {}
        self._by_customer: dict[str, list[str]] = {}
        self._lost_sellers: dict[str, str] = {}
        self._folded: dict[str, str] = {}

    @classmethod
    async def load(cls, batch: Batch) -> Self:
        directory = cls()
        query = "SELECT id, timezone, seller, stripe_customer FROM accounts ORDER BY id"
        for account in await batch.sql.all(query):
            if seller := batch.settings.sellers.get(account.seller):
                directory.zones[account.id] = ZoneInfo(account.timezone or seller.timezone)
                directory._by_customer.setdefault(account.stripe_customer, []).append(account.id)
                directory._folded[account.id.casefold().lstrip("0")] = account.id
            else:
                directory._lost_sellers[account.id] = account.seller
        return directory

    def find(self, row: Row) -> tuple[str, ZoneInfo]:
        """The account that a row names, by its own id or by its Stripe customer's."""
        name = row.text("account")
        if zone := self.zones.get(name):
            return name, zone
        for other in row.record.layout.choices("account", row.record.cells):
            if zone := self.zones.get(other):
                return other, zone
        match self._by_customer.get(name, []):
            case [account]:
                return account, self.zones[account]
            case [first, second, *_]:
                reason = f"is the Stripe customer of both {first} and {second}; name the account"
            case _ if seller := self._lost_sellers.get(name):
                reason = f"has the seller {seller}, which is not in settlement.toml; add it there"
            case _ if near := self._folded.get(name.casefold().lstrip("0")):
                reason = f"is not an account; did you mean {near!r}?"
            case _:
                reason = "is not an account; correct it, or import the account first"
        raise Invalid("account", f"{quoted(name)} {reason}")
