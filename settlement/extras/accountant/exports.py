"""A month's registers and PDFs, as files for an accountant."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

from settlement.billing.money import to_major
from settlement.billing.periods import Period
from settlement.bills.bills import IN_PERIOD, IS_OPENING
from settlement.config import Settings
from settlement.documents import documents
from settlement.documents.documents import file_name
from settlement.errors import SettlementError
from settlement.extras.accountant.entries import Entry
from settlement.extras.accountant.home import FIRST_ISSUED, Rates
from settlement.extras.accountant.journal import posted
from settlement.extras.accountant.registers import HOME_COLUMNS, REGISTERS
from settlement.extras.accountant.sheets import Cell, Sheet, write_sheet
from settlement.ledger.sql import Database, Row

PAYMENT_COLUMNS = (
    *("date", "kind", "invoice", "credit_note", "period", "seller", "account", "customer"),
    *("currency", "amount", "reference", "ticket", *HOME_COLUMNS, "home_amount"),
)

# What happens to another system's invoice belongs to no month that we billed, so its date counts.
_WANTED = f"""b.seller = coalesce(%(seller)s, b.seller)
    AND CASE WHEN %(by_date)s OR {IS_OPENING} THEN {{day}} BETWEEN %(first_day)s AND %(last_day)s
             ELSE {IN_PERIOD} END"""

_DOCUMENTS = f"""
    SELECT {documents.COLUMNS}, {FIRST_ISSUED}
    FROM documents d JOIN bills b ON b.id = d.bill_id
    WHERE {documents.IS_OURS} AND {_WANTED.format(day="issued_on")}
    ORDER BY d.seller, kind DESC, issued_on, series, sequence"""

_PAYMENTS = f"""
    SELECT day::text AS date,
        CASE WHEN j.kind = 'received' THEN CASE debit WHEN 'bank' THEN 'paid_elsewhere'
                 WHEN 'bank_fees' THEN 'bank_fee' ELSE 'payment' END
             WHEN credit = 'bank' THEN 'refunded_elsewhere' ELSE event END AS kind,
        i.number AS invoice,
        (SELECT number FROM documents WHERE cause = coalesce(document, r.id)) AS credit_note,
        period, inputs -> 'seller' ->> 'name' AS seller, b.account,
        inputs -> 'customer' ->> 'name' AS customer, b.currency,
        CASE j.kind WHEN 'received' THEN 1 ELSE -1 END * j.amount_minor AS amount_minor,
        nullif(j.reference, '') AS reference, ticket, j.id
    FROM journal j JOIN bills b ON b.id = j.bill_id LEFT JOIN documents i ON i.cause = b.id
        LEFT JOIN refunds r ON r.bill_id = b.id AND (r.id = document OR r.adopted = j.cause)
    WHERE j.kind IN ('received', 'returned') AND 'opening' NOT IN (debit, credit)
      AND {_WANTED.format(day="day")}
    ORDER BY j.at, j.id"""

# Credit that went back by transfer belongs to no invoice, so its date counts.
_PAID_BACK = """
    SELECT day::text AS date, event AS kind, %(names)s::jsonb ->> j.seller AS seller, account,
        a.name AS customer, j.currency, -amount_minor AS amount_minor, reference, j.id
    FROM journal j JOIN accounts a ON a.id = account
    WHERE event = 'paid_back' AND bill_id IS NULL AND j.seller = coalesce(%(seller)s, j.seller)
      AND day BETWEEN %(first_day)s AND %(last_day)s ORDER BY j.id"""

_QUERIES = (("payments", _PAYMENTS), ("payments", _PAID_BACK), ("documents", _DOCUMENTS))


@dataclass(frozen=True)
class Written:
    path: Path
    rows: int


@dataclass
class Export:
    """Get one from `staged`. Then `read`, write each part, and `publish`."""

    period: Period
    by_issue_date: bool
    folder: Path
    stage: Path
    seller: str | None = None
    rates: Rates = field(default_factory=Rates)
    foreign: dict[int, Entry] = field(default_factory=dict)
    """The journal's entries in other currencies, by id."""

    async def read(self, database: Database, settings: Settings) -> int:
        """Copy one instant of the books to disk, so that slow PDFs keep no transaction open.

        Returns the number of documents.
        """
        wanted = {
            "seller": self.seller,
            "names": json.dumps({key: each.name for key, each in settings.sellers.items()}),
            "by_date": self.by_issue_date,
            "period": str(self.period),
            "first_day": self.period.first_day,
            "last_day": self.period.last_day,
        }
        found = 0
        async with database.snapshot() as sql, sql.connection.cursor("export") as cursor:
            self.rates = await Rates.load(sql)
            entries = await posted(sql, settings, self.rates, self.seller, date.max, date.max)
            self.foreign = {e.id: e for e in entries if e.is_foreign and e.amount_minor}
            await sql.run("SET LOCAL jit = off; SET LOCAL cursor_tuple_fraction = 1")
            for name, query in _QUERIES:
                await cursor.execute(query, wanted)
                with (self.stage / name).open("a") as spool:
                    async for row in cursor:
                        spool.write(json.dumps(row._asdict(), default=str) + "\n")
                        found += name == "documents"
        return found

    def write_register(self, part: str, format: Literal["csv", "json"]) -> Written:
        rows: Iterable[Sequence[Cell]]
        if part == "payments":
            columns: Sequence[str] = PAYMENT_COLUMNS
            rows = map(self._payment_row, self._spooled("payments"))
        else:
            columns, rows_of = REGISTERS[part].columns, REGISTERS[part].rows
            issued = (
                self.rates.fill(documents.from_row(row), date.fromisoformat(row.first_issued_on))
                for row in self._spooled("documents")
            )
            rows = (row for document in issued for row in rows_of(document))
        name, counter = f"{self._name(part)}.{format}", count()
        encoding = "utf-8-sig" if format == "csv" else "utf-8"  # Excel needs the mark.
        with (self.stage / name).open("w", encoding=encoding, newline="") as file:
            write_sheet(file, columns, (row for row, _ in zip(rows, counter, strict=False)), format)
            file.flush()
            os.fsync(file.fileno())
        return Written(self.folder / name, next(counter))

    def write_pdfs(self, templates: Path | None, on_progress: Callable[[int], None]) -> Written:
        from settlement.documents.pdf import render_pdf  # Loads typst and the fonts.

        name, done = self._name("pdfs"), 0
        (self.stage / name).mkdir()
        for done, document in enumerate(map(documents.from_row, self._spooled("documents")), 1):
            (self.stage / name / file_name(document)).write_bytes(render_pdf(document, templates))
            on_progress(done)
        return Written(self.folder / name, done)

    def publish(self, written: Sequence[Written]) -> None:
        """Only once every part is whole. An earlier export's files of the same name give way."""
        for each in written:
            finished = self.stage / each.path.name
            if finished.is_dir() and each.path.is_dir():
                for pdf in finished.iterdir():
                    pdf.replace(each.path / pdf.name)
            else:
                finished.replace(each.path)

    def _payment_row(self, row: Row) -> list[Cell]:
        """At the value that it has in the journal."""
        row.amount = to_major(row.amount_minor, row.currency)
        if not (entry := self.foreign.get(row.id)):
            row.home_currency, row.exchange_rate = row.currency, Decimal(1)
            row.home_amount = row.amount
        elif entry.exchange and entry.home_minor is not None:
            row.home_currency, row.exchange_rate = entry.exchange.currency, entry.exchange.rate
            sign = row.amount_minor // entry.amount_minor
            row.home_amount = to_major(sign * entry.home_minor, row.home_currency)
        return [getattr(row, column, None) for column in PAYMENT_COLUMNS]

    def _name(self, part: str) -> str:
        return "-".join(
            filter(None, [part, self.seller, "issued" * self.by_issue_date, str(self.period)])
        )

    def _spooled(self, name: str) -> Iterator[Row]:
        with (self.stage / name).open() as spool:
            yield from (SimpleNamespace(**json.loads(line)) for line in spool)


@contextmanager
def staged(
    period: Period, folder: Path, *, by_issue_date: bool, seller: str | None = None
) -> Iterator[Export]:
    with _stage(folder) as stage:
        yield Export(period, by_issue_date, folder, stage, seller)


def write_sheets(folder: Path, sheets: Mapping[str, Sheet]) -> list[Written]:
    """By file name. None appears until all are whole."""
    with _stage(folder) as stage:
        for name, sheet in sheets.items():
            with (stage / name).open("w", encoding="utf-8", newline="") as file:
                write_sheet(file, sheet.columns, sheet.rows, "csv")
        return [Written((stage / n).replace(folder / n), len(s.rows)) for n, s in sheets.items()]


@contextmanager
def _stage(folder: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".unfinished-export-") as stage:
            yield Path(stage)
    except OSError as error:
        raise SettlementError(
            f"Can't write the export to {error.filename2 or folder}: {error.strerror}. "
            "Put that right, or name another folder with --to."
        ) from None
