"""One row's cells as typed values."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Context, Decimal
from functools import reduce
from itertools import islice
from typing import TypeVar
from zoneinfo import ZoneInfo

from settlement.billing.money import CURRENCIES
from settlement.billing.periods import Period
from settlement.billing.wording import quoted
from settlement.importing.cells import NOTHING, Exact, Nested, key
from settlement.importing.dates import Dates
from settlement.importing.formats.table import Record
from settlement.importing.numbers import Ambiguous, Numbers, currencies_of, split_unit
from settlement.importing.report import Problem, Remarks

T = TypeVar("T")

_ANSWERS = dict.fromkeys(["yes", "y", "true", "t", "1"], True) | dict.fromkeys(
    ["no", "n", "false", "f", "0"], False
)
# A blank figure has a default, such as the list price. A failed sum, or nil, must not get that.
_FIGURES = {"fee", "amount", "value", "months", "terms_days", "withheld", "paid_in", "paid_out"}
_NOT_BLANK = {"nan", "nat", "nil"}
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|ERROR!|##+)")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
_EXACTLY = Context(prec=50)
_INSTANTS = "An end with a time zone is the instant at which it stops, not a last day:"


class Invalid(Exception):
    """Rejects one row. The reason gives the cause, then the fix."""

    def __init__(self, column: str, reason: str) -> None:
        self.column = column
        self.reason = reason


class Skipped(Exception):
    """Leaves out a row that is sound, but not for us. The report counts it under `topic`."""

    def __init__(self, topic: str, detail: str = "") -> None:
        self.topic = topic
        self.detail = detail


@dataclass(slots=True)
class Row:
    record: Record
    written: Mapping[str, str]
    """By column, what the file itself has."""
    _defaults: Mapping[str, str]
    _dates: Dates
    _numbers: Numbers
    _remarks: Remarks

    def has(self, column: str) -> bool:
        """Whether the file has the column at all, empty or not."""
        return column in self.written or column in self._defaults

    def cell(self, column: str) -> str:
        return self.written.get(column) or self._defaults.get(column, "")

    def is_empty(self, column: str) -> bool:
        text = self.cell(column).casefold()
        return text in NOTHING and not (text in _NOT_BLANK and column in _FIGURES)

    def text(self, column: str, most: int = 200, *, lines: bool = False) -> str:
        text = self.cell(column)
        if not text:
            if self.has(column):
                raise Invalid(column, "it is empty; fill it in")
            raise Invalid(column, f"it is missing; add it, or name it with --map {column}=NAME")
        return _checked(column, text, most, lines)

    def optional(self, column: str, most: int = 200) -> str | None:
        return None if self.is_empty(column) else _checked(column, self.cell(column), most, False)

    def subscription(self) -> str | None:
        """In lower case, so that `Support` and `support` aren't billed side by side."""
        name = self.optional("subscription", 100)
        return name and name.casefold()

    def choice(self, column: str, names: Collection[str], what: str) -> str:
        """One of `names`, in any case or spacing."""
        written = [self.text(column), *self.record.layout.choices(column, self.record.cells)]
        for text in written:
            near = [text] if text in names else [name for name in names if key(name) == key(text)]
            if len(near) == 1:
                return str(near[0])
        choices = ", ".join(islice(names, 20)) or "(there are none)"
        raise Invalid(column, f"{quoted(written[-1])} is not {what}; use one of: {choices}")

    def yes_or_no(self, column: str) -> bool | None:
        if self.is_empty(column):
            return None
        if (answer := _ANSWERS.get(self.cell(column).casefold())) is None:
            raise Invalid(column, f"{quoted(self.cell(column))} is not yes or no; write one")
        return answer

    def number(self, column: str, *, with_unit: bool = False, places: int | None = None) -> Decimal:
        """`places` is how many decimals it usually has, which can settle `1,200`."""
        layout, text = self.record.layout, self.text(column)
        if len(layout.places.get(column, ())) > 1 and self.written[column]:
            parts = filter(None, layout.parts(column, self.record.cells))
            texts = (split_unit(part)[0] if with_unit else part for part in parts)
            return reduce(_EXACTLY.add, (self.read_number(column, each, places) for each in texts))
        return self.read_number(column, split_unit(text)[0] if with_unit else text, places)

    def read_number(self, column: str, text: str, places: int | None) -> Decimal:
        """`text` is the column's cell, or the part of it that is a number."""
        if self.record.layout.from_a_system and "," not in text:
            text = Exact(text)
        return self._parsed(column, self._numbers.read, text, places)

    def currency(self, amount: str) -> str | None:
        """From the column `currency`, or from an amount's sign or heading if that settles it."""
        if not self.is_empty("currency") and len(currencies_of(self.cell("currency"))) != 1:
            return self.choice("currency", CURRENCIES, "a currency")
        possible = currencies_of(self.optional("currency") or self._unit(amount))
        return possible.pop() if len(possible) == 1 else None

    def money(self, column: str, currencies: Collection[str]) -> Decimal:
        """An amount, unless its sign or its heading puts it in another currency."""
        unit = self._unit(column)
        if unit and currencies_of(unit).isdisjoint(currencies):
            reason = "is not an amount in the account's currency; write it like 50.00"
            raise Invalid(column, f"{quoted(self.text(column))} {reason}")
        return self.number(column, with_unit=True, places=2)

    def day(self, column: str, zone: ZoneInfo) -> date:
        return self._parsed(column, self._dates.day, self.text(column), zone, self._zone(column))

    def last_day(self, column: str, zone: ZoneInfo, first_day: date) -> date:
        """date.max for what exports write to mean that there is no end."""
        written = self.text(column), zone, self._zone(column)
        day = self._parsed(column, self._dates.last_day, *written)
        if day < first_day:
            raise Invalid(column, f"{day} is before the first day, {first_day}; correct one")
        if day != date.max and self._dates.is_instant(*written):
            self.remark(_INSTANTS, f"{written[0]}, so the last day is {day}")
        return day

    def instant(self, column: str, zone: ZoneInfo) -> datetime:
        text = self.text(column)
        return self._parsed(column, self._dates.instant, text, zone, self._zone(column))

    def month(self, column: str, zone: ZoneInfo) -> Period:
        return self._parsed(column, self._dates.month, self.text(column), zone)

    def remark(self, topic: str, detail: str) -> None:
        """Have the report mention this row, under a topic that many rows may share."""
        self._remarks.add(topic, f"line {self.record.line}: {detail}")

    def _unit(self, column: str) -> str:
        return split_unit(self.text(column))[1] or self.record.layout.currencies.get(column, "")

    def _zone(self, column: str) -> str:
        layout = self.record.layout
        return self.cell("timezone") or layout.zones.get(column, "")

    def _parsed(self, column: str, read: Callable[..., T], *arguments: object) -> T:
        try:
            return read(*arguments)
        except ValueError as error:
            raise Invalid(column, str(error)) from None
        except Ambiguous as error:
            # Not a bad row, so --skip-invalid must not drop it.
            heading = self.record.layout.heading(column)
            raise Ambiguous(Problem(self.record.line, heading, str(error))) from None


def _checked(column: str, text: str, most: int, lines: bool) -> str:
    if isinstance(text, Nested):
        raise Invalid(column, f"it is a list or an object; name a part with --map {column}=A.B")
    if len(text) > most:
        raise Invalid(column, f"it has {len(text):,} characters; shorten it to {most:,}")
    if text[0] == "#" and _SPREADSHEET_ERROR.fullmatch(text):
        raise Invalid(column, f"{text} is a spreadsheet's error; correct the formula")
    if (
        "E+" in text
        and column in ("id", "account", "timestamp", "tax_id", "number")
        and _ROUNDED.fullmatch(text)
    ):
        raise Invalid(
            column, f"a spreadsheet has rounded it to {quoted(text)}; export the column as text"
        )
    return " ".join(text.split()) if "\n" in text and not lines else text
