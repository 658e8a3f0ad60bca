"""The money that came in, from a bank statement as banks export it.

Which invoice a line pays is decided in `matching.py`.
"""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from settlement.billing.money import CURRENCIES
from settlement.billing.wording import quoted
from settlement.importing.batch import Batch
from settlement.importing.cells import key
from settlement.importing.numbers import currencies_of, split_unit
from settlement.importing.rows import Invalid, Row, Skipped

_UTC = ZoneInfo("UTC")
_IN = {"cr", "c", "credit", "in", "deposit", "bij", "h", "haben"}
_OUT = {"dr", "d", "debit", "out", "withdrawal", "af", "s", "soll"}
_MARK = re.compile(r"^[cd]r\b\.?|\(?(?<![a-z])(?:[cd]r|[cdhs])\.?\)?$", re.I)
_MINUS = re.compile(r"[-−–] ?|^\(|\)$")
_SUMMARY = re.compile(
    r"\W*((grand |sub ?)?totals?\W*$|(opening|closing|start|end)(ing)? balance"
    r"|balance (brought|carried|[bc]/?f)|(brought|carried) forward|[bc]/f\W*$)",
    re.I,
)
_DATED = re.compile(r"\d{5,}|(\w+,? )?\w+[-/. ]+\w+[-/., ]+\d\d.*")
_UNSETTLED = re.compile(r"pending|declined|failed|revers|revert|cancel|reject|vorgemerkt", re.I)
_GOING_OUT = "Money going out:"
_NO_PAYMENT = "These lines are no payments:"


@dataclass(frozen=True)
class Line:
    number: int
    day: date
    amount: Decimal
    reference: str
    currency: str | None
    withheld: Decimal
    invoice: str | None
    account: str | None
    key: str = ""
    """The same in every statement that has this payment."""


def read(batch: Batch) -> list[Line]:
    """Each payment once, in the order of the file."""
    lines, seen, alike = [], set(), Counter[tuple[object, ...]]()
    for _, (line, mark) in batch.read_all(_line):
        same = (line.day, line.amount.normalize(), key(line.reference))
        if (same, line.account, mark) in seen:
            batch.report.duplicate += 1
            continue
        seen.add((same, line.account, mark))
        alike[same, line.account] += 1
        text = "\n".join(map(str, (*same, alike[same, line.account])))
        lines.append(replace(line, key=hashlib.sha256(text.encode()).hexdigest()[:32]))
    return lines


def _line(row: Row) -> tuple[Line, tuple[str, ...]]:
    """With what tells two payments apart that have one date, amount and reference."""
    reference = " ".join(row.cell("reference").split())[:1000]
    if _is_summary(row, reference):
        raise Skipped(_NO_PAYMENT, quoted(" ".join(filter(None, row.record.cells))))
    if _UNSETTLED.search(row.cell("status")):
        raise Skipped("These haven't reached the account:", quoted(reference))
    column, amount, unit = _money_in(row)
    day = row.day("date", _UTC)
    if day > datetime.now(_UTC).date() + timedelta(days=1):
        raise Invalid("date", f"{day} is in the future; correct it, or give --date-order")
    currency = row.optional("currency") or unit or row.record.layout.currencies.get(column, "")
    possible = currencies_of(currency)
    withheld = Decimal(0) if row.is_empty("withheld") else row.money("withheld", CURRENCIES)
    line = Line(
        number=row.record.line,
        day=day,
        amount=amount,
        reference=reference,
        currency=None if len(possible) > 1 else next(iter(possible), currency.upper() or None),
        withheld=withheld,
        invoice=row.optional("invoice", 1000),
        account=row.optional("account"),
    )
    return line, (row.cell("balance"), row.cell("id"), key(row.cell("invoice")))


def _is_summary(row: Row, reference: str) -> bool:
    """Balances, totals, rules and small print. A payment with a bad date is none of them."""
    if _SUMMARY.match(reference) or _SUMMARY.match(row.cell("date")):
        return True
    if not re.search(r"\d", " ".join(map(row.cell, ("amount", "paid_in", "paid_out")))):
        return not _DATED.fullmatch(row.cell("date"))
    return not (_DATED.fullmatch(row.cell("date")) or row.cell("invoice") or key(reference))


def _money_in(row: Row) -> tuple[str, Decimal, str]:
    """Its column, its amount, and the currency's sign if it has one."""
    column = "paid_in" if row.has("paid_in") else "amount"
    if row.is_empty(column) and not row.is_empty("paid_out"):
        raise Skipped(_GOING_OUT)
    if column == "paid_in" and not key(row.cell(column)):
        raise Skipped(_NO_PAYMENT, quoted(row.cell("reference")))
    text = row.text(column)
    mark, figure = "".join(_MARK.findall(text)), _MARK.sub("", text).strip()
    unsigned, unit = split_unit(type(text)(_MINUS.sub("", figure).replace("+", "").strip()))
    amount = row.read_number(column, unsigned, places=2)
    direction = key(mark or row.cell("direction"))
    if direction and direction not in _IN | _OUT:
        raise Invalid("direction", f"{quoted(direction)} is not Cr or Dr; write one of them")
    is_out = direction in _OUT or key(row.cell("type")) in ("dr", "debit", "withdrawal")
    if is_out or _MINUS.search(figure) or not amount:
        raise Skipped(_GOING_OUT)
    return column, amount, unit
