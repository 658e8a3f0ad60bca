"""A statement's rows as lines, whichever way its bank lays them out."""

import re
from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

from settlement.billing.money import CURRENCIES
from settlement.billing.wording import quoted
from settlement.extras.bank.lines import REDATED_WITHIN, Line
from settlement.importing.batch import Batch
from settlement.importing.cells import key
from settlement.importing.numbers import currencies_of, split_unit
from settlement.importing.rows import Invalid, Row, Skipped

RETURN = re.compile(
    r"\b(unpaid|unp|return(ed)?|rtn|rtd|revers(al|ed)|recall(ed)?|bounced?|dishonou?r(ed)?"
    r"|r(ü|ue)ck(lastschrift|buchung|gabe|überweisung)|retour|storno|stornering|impayé|devolución)\b",
    re.I,
)
GOING_OUT = "Money going out:"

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
_UNSETTLED = re.compile(
    r"pending|declined|failed|revers|revert|cancel|reject|refund|return|void|expired|vorgemerkt",
    re.I,
)
_NO_ID = re.compile(r"0*|nonref|notprovided|noref")
_NO_PAYMENT = "These lines are no payments:"
_REPEATED = "These repeat another line's id or balance, so count once:"


async def read(batch: Batch) -> list[Line]:
    """Each line once, in the order of the file. Equal lines all count, unless the bank says not."""
    is_signed = any(map(_MINUS.search, batch.table.values("amount")))
    today = (await batch.sql.one("SELECT now()::date AS day")).day
    found = [line for _, line in batch.read_all(partial(_line, is_signed=is_signed, today=today))]
    _drop_shared_ids(found)
    lines, seen = [], set[tuple[object, ...]]()
    for line in found:
        mark = (line.bank_id,) if line.bank_id else (line.day, line.balance)
        same = (*mark, line.amount, line.words, line.account, line.invoice)
        if (line.bank_id or line.balance) and same in seen:
            batch.report.duplicate += 1
            batch.remarks.add(_REPEATED, f"line {line.number}: {line}")
        else:
            seen.add(same)
            lines.append(line)
    return lines


def _drop_shared_ids(lines: list[Line]) -> None:
    """What a file gives to different payments is a batch's number or a cheque's, and no id."""
    groups = defaultdict(list)
    for line in lines:
        if line.bank_id:
            groups[line.bank_id, line.amount > 0].append(line)
    for group in groups.values():
        days = [line.day for line in group]
        is_one = len({(line.amount, line.words) for line in group}) == 1
        if not is_one or max(days) - min(days) > REDATED_WITHIN:
            for line in group:
                line.bank_id = None


def _line(row: Row, is_signed: bool, today: date) -> Line:
    reference = " ".join(row.cell("reference").split())[:1000]
    if _is_summary(row, reference):
        raise Skipped(_NO_PAYMENT, quoted(" ".join(filter(None, row.record.cells))))
    is_partial = "partial" in row.cell("status").casefold()
    if _UNSETTLED.search(row.cell("status")) and not is_partial:
        raise Skipped("By their status, these aren't in the account:", quoted(reference))
    column, is_out = _side(row, is_signed)
    try:
        line = _read(row, column, reference, today)
    except Invalid:
        if is_out and not RETURN.search(reference):
            raise Skipped(GOING_OUT) from None
        raise
    if not line.amount:
        raise Skipped(GOING_OUT)
    if is_out:
        line.amount = -line.amount
    if is_partial:
        line.doubt(f"its status is {quoted(row.cell('status'))}")
    return line


def _read(row: Row, column: str, reference: str, today: date) -> Line:
    text = row.text(column)
    figure = _MINUS.sub("", _MARK.sub("", text).strip()).replace("+", "").strip()
    unsigned, unit = split_unit(type(text)(figure))
    amount, day = row.read_number(column, unsigned, places=2), row.day("date", _UTC)
    if day > today + timedelta(days=1):
        raise Invalid("date", f"{day} is in the future; correct it, or give --date-order")
    currency = row.optional("currency") or unit or row.record.layout.currencies.get(column, "")
    possible, bank_id = currencies_of(currency), row.optional("id", 1000) or ""
    return Line(
        number=row.record.line,
        day=day,
        amount=amount,
        reference=reference,
        currency=None if len(possible) > 1 else next(iter(possible), currency.upper() or None),
        withheld=Decimal(0) if row.is_empty("withheld") else row.money("withheld", CURRENCIES),
        invoice=row.optional("invoice", 1000),
        account=row.optional("account"),
        bank_id=None if _NO_ID.fullmatch(key(bank_id)) else bank_id.lstrip("0")[:200],
        id_kind=key(row.record.layout.heading("id")),
        balance=_balance(row),
    )


def _balance(row: Row) -> str:
    """The same for 1,200.50 and for a spreadsheet's 1200.5. It is only ever compared."""
    text = row.cell("balance")
    whole, *part = re.split(r"[.,](?=\d\d?\D*$)", text)
    digits = re.sub(r"\D", "", whole) + re.sub(r"\D", "", "".join(part)).ljust(2, "0")
    is_overdrawn = _MINUS.search(text) or "dr" in text.casefold()
    return f"{'-' if is_overdrawn else ''}{digits}" if re.search(r"\d", text) else ""


def _is_summary(row: Row, reference: str) -> bool:
    """Balances, totals, rules and small print. A payment with a bad date is none of them."""
    if _SUMMARY.match(reference) or _SUMMARY.match(row.cell("date")):
        return True
    if not re.search(r"\d", " ".join(map(row.cell, ("amount", "paid_in", "paid_out")))):
        return not _DATED.fullmatch(row.cell("date"))
    return not (_DATED.fullmatch(row.cell("date")) or row.cell("invoice") or key(reference))


def _side(row: Row, is_signed: bool) -> tuple[str, bool]:
    """The column that holds its amount, and whether the money went out."""
    column = "paid_in" if row.has("paid_in") else "amount"
    if not re.search("[1-9]", row.cell(column)) and re.search("[1-9]", row.cell("paid_out")):
        return "paid_out", True
    if column == "paid_in" and not key(row.cell(column)):
        raise Skipped(_NO_PAYMENT, quoted(row.cell("reference")))
    mark, figure = "".join(_MARK.findall(row.cell(column))), _MARK.sub("", row.cell(column)).strip()
    # Where the amounts show their own direction, a column of marks is about the balance.
    is_plain = column == "amount" and not (is_signed and row.has("balance"))
    direction = key(mark or row.cell("direction") * is_plain)
    if direction and direction not in _IN | _OUT:
        raise Invalid("direction", f"{quoted(direction)} is not Cr or Dr; write one of them")
    is_debit = is_plain and key(row.cell("type")) in ("dr", "debit", "withdrawal")
    return column, bool(direction in _OUT or is_debit or _MINUS.search(figure))
