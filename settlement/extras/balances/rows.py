"""Read a file of opening balances, such as another system's list of unpaid invoices."""

import re
from datetime import datetime
from decimal import Decimal
from functools import partial

from settlement.billing.money import CURRENCIES, to_minor
from settlement.billing.wording import quoted
from settlement.extras.balances import undo
from settlement.extras.balances.balances import Balance, Conflict, Opening
from settlement.gate import Signature
from settlement.importing.batch import Batch, Directory
from settlement.importing.cells import key
from settlement.importing.kinds import FileKind
from settlement.importing.numbers import currencies_of, split_unit
from settlement.importing.report import Change
from settlement.importing.rows import Invalid, Row, Skipped

# `Amount` and `Total` are left out: they are usually what was invoiced, not what is still owed.
COLUMNS = {
    "account": "account_id customer_id customer",
    "number": """invoice invoice_number invoice_no invoice_id document_number num no credit_note
        credit_note_number""",
    "date": "invoice_date issue_date issued issued_on",
    "owed": """amount_due amount_owed outstanding amount_outstanding balance balance_due
        open_balance amount_remaining unpaid""",
    "*credit": "credit_balance credit_remaining remaining_credit",
    "*currency": "currency_code",
    "*due": "due_date due_on",
    "*status": "",
}
_MINUS = re.compile(r"[-−–] ?|^\(|\)$")
_TOTAL = re.compile(r"(grand |sub ?)?totals?\b", re.IGNORECASE)
_NOT_OWED = re.compile(r"draft|void|cancel|delet|uncollect|writ\w*.off|^paid", re.IGNORECASE)
_CHASED = (
    "Old invoices are never charged to a card. Reminders for the overdue ones start with the next "
    "run; to keep them from an account, use `settlement hold`."
)


async def store(signature: Signature, batch: Batch) -> None:
    report, opening = batch.report, Opening(batch.sql, batch.settings, batch.id, signature)
    for record, balance in batch.read_all(partial(_read, await Directory.load(batch))):
        try:
            is_new = await opening.add(balance)
        except Conflict as conflict:
            batch.rejects.add(record, "number", str(conflict))
            continue
        report.new += is_new
        report.duplicate += not is_new
        report.changes += [Change("new", str(balance))] * is_new
    if report.new:
        report.notices.append(opening.summary())
    if opening.owed:
        report.notices.append(_CHASED)


def _read(directory: Directory, row: Row) -> Balance:
    if row.is_empty("date") and any(map(_TOTAL.match, row.record.cells)):
        raise Skipped("Totals:")
    if _NOT_OWED.search(row.cell("status")):
        raise Skipped(
            "By their status, these are not owed:", f"{row.cell('number')}, {row.cell('status')}"
        )
    (account, zone), number = directory.find(row), row.text("number", 40)
    amounts = {name: _amount(row, name) for name in ("owed", "credit") if _is_given(row, name)}
    if not amounts:
        raise Invalid("owed", "it is empty; give what is left to pay, or a credit")
    if not any(amount for amount, _ in amounts.values()):
        raise Skipped("Nothing is left of these:", number)
    if all(amount for amount, _ in amounts.values()) and len(amounts) > 1:
        raise Invalid("credit", "the row is both owed and credit; give each a row of its own")
    column = next(name for name, (amount, _) in amounts.items() if amount)
    amount, unit = amounts[column]
    currency = _currency(row, column, unit)
    if abs(amount) >= 10**12 or amount != round(amount, CURRENCIES[currency].places):
        raise Invalid(column, f"{quoted(row.cell(column))} is not an amount of {currency}")
    day = row.day("date", zone)
    if day.year < 2000 or day > datetime.now(zone).date():
        raise Invalid("date", f"{day} can't be its date of issue; correct it, or give --date-order")
    due = None if row.is_empty("due") else row.day("due", zone)
    if due and due < day:
        raise Invalid("due", f"{due} is before its date, {day}; correct one, or give --date-order")
    # Reports write credit as a negative debt, and some put a minus in the credit's own column too.
    owed_minor = to_minor(amount if column == "owed" else -abs(amount), currency)
    return Balance(account, number, day, currency, owed_minor, due)


def _is_given(row: Row, column: str) -> bool:
    return not row.is_empty(column) and bool(key(row.cell(column)))


def _amount(row: Row, column: str) -> tuple[Decimal, str]:
    """With the currency's sign, if it has one."""
    text = row.text(column)
    if is_negative := bool(_MINUS.search(text)) and "e-" not in text.casefold():
        text = type(text)(_MINUS.sub("", text).strip())
    figure, unit = split_unit(text)
    amount = row.read_number(column, figure, places=2)
    return -amount if is_negative else amount, unit or row.record.layout.currencies.get(column, "")


def _currency(row: Row, column: str, unit: str) -> str:
    named = CURRENCIES.keys() if row.is_empty("currency") else {row.currency(column) or ""}
    possible = named & currencies_of(unit) if unit else named
    if not possible:
        raise Invalid(column, f"{quoted(row.cell(column))} is not in the row's currency")
    if len(possible) > 1:
        raise Invalid("currency", "it is missing; add it, or give --default currency=GBP")
    return next(iter(possible))


BALANCES = FileKind(COLUMNS, lambda *_: None, store, undo.take_back)
