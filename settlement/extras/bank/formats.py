"""Choose a statement's reader, and read OFX and MT940 as a table with the usual columns."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from settlement.errors import SettlementError
from settlement.extras.bank import camt
from settlement.extras.bank.delimited import BankCsv
from settlement.extras.bank.entries import Entry, Unreadable
from settlement.importing.cells import Exact
from settlement.importing.columns import Columns
from settlement.importing.formats.table import Record, Table
from settlement.importing.formats.text import TextFile

if TYPE_CHECKING:
    from bankfile import Statement

MOST_BYTES = 20_000_000
"""These formats are read whole."""

Reader = Callable[[str, list[str]], list[Entry]]
"""Takes a file's text, and a list to add notices to."""


def open_text(file: TextFile, columns: Columns) -> Table:
    with file.open() as stream:
        head = stream.read(4096)
    for name, (sign, reader) in _FORMATS.items():
        if re.search(sign, head, re.IGNORECASE):
            return Entries(file, columns, name, reader)
    return BankCsv(file, columns)


class Entries(Table):
    """A line's number here is its place among the file's entries."""

    def __init__(self, file: TextFile, columns: Columns, format: str, reader: Reader) -> None:
        super().__init__(file.path, columns)
        if file.size_bytes > MOST_BYTES:
            raise SettlementError(
                f"{file.path.name} is over the limit of {MOST_BYTES // 10**6} MB for {format}. "
                "Export fewer days at a time."
            )
        self.notices += file.notices
        with file.open() as stream:
            text = stream.read()
        try:
            self._entries = reader(text, self.notices)
        except Unreadable as why:
            raise SettlementError(
                f"{file.path.name} can't be read as {format}: {why}. Export it again, or as CSV."
            ) from None
        self._layout = columns.layout(Entry._fields)
        # Each format has its own kind of id, which is known by its heading.
        self._layout.headings = [format if name == "id" else name for name in Entry._fields]

    def records(self) -> Iterator[Record]:
        for number, entry in enumerate(self._entries, start=1):
            yield Record(number, entry._replace(amount=Exact(entry.amount)), self._layout)


def _ofx(text: str, notices: list[str]) -> list[Entry]:
    if not (body := re.search(r"<OFX>.*</OFX>", text, re.IGNORECASE | re.DOTALL)):
        raise Unreadable("it has been cut short")
    # The text is decoded already, so its own header would mislead. Any DTD goes with that.
    statements = re.split(r"(?=<(?:CC)?STMTRS>)", body[0], flags=re.IGNORECASE)[1:]
    if not statements:
        raise Unreadable("it holds no bank statement")
    parts = [_parse(f"OFXHEADER:100\nENCODING:UTF-8\n\n<OFX>{each}") for each in statements]
    entries = [
        Entry(
            date=str(each.date),
            amount=f"{each.amount:f}",
            currency=each.currency or "",
            id=each.bank_reference or "",
            reference=_joined(each.counterparty_name, each.purpose, each.reference),
        )
        for part in parts
        for each in part.transactions
    ]
    return _all_of(entries, len(re.findall("<STMTTRN>", body[0], re.IGNORECASE)))


def _mt940(text: str, notices: list[str]) -> list[Entry]:
    statement = _parse(text[max(text.find(":20:"), 0) :])
    if not re.search(r"^:62[FM]?:", text[text.rfind("\n:61:") + 1 :], re.MULTILINE):
        raise Unreadable("it has no closing balance, so it may have been cut short")
    if any(warning.field == "62F" for warning in statement.warnings):
        notices.append("Its entries don't add up to its closing balance. Check it with the bank.")
    entries = [
        Entry(
            date=str(each.booking_date or each.date),
            amount=f"{each.amount:f}",
            currency=each.currency or "",
            id=each.bank_reference or "",
            reference=_joined(
                "Returned" if each.raw.get("status") == "RC" else "",
                each.counterparty_name,
                (each.purpose or "").replace("\n", ""),  # Lines are cut at 65 characters.
                each.reference,
                each.raw.get("extra_details"),
            ),
        )
        for each in statement.transactions
    ]
    return _all_of(entries, len(re.findall("^:61:", text, re.MULTILINE)))


def _parse(text: str) -> "Statement":
    import bankfile

    try:
        return bankfile.parse_bytes(text.encode())
    except ValueError:
        raise Unreadable("its fields are not as that format has them") from None


def _all_of(entries: list[Entry], expected: int) -> list[Entry]:
    """The library passes over an entry that it can't read, and that may be a payment."""
    if len(entries) != expected:
        raise Unreadable(f"only {len(entries)} of its {expected} entries have a date and an amount")
    return entries


def _joined(*texts: str | None) -> str:
    return " ".join(dict.fromkeys(text for text in texts if text and text != "NONREF"))


_FORMATS: dict[str, tuple[str, Reader]] = {
    "OFX": (r"\A\s*(OFXHEADER\s*:|<OFX>|<[?!][^\0]*<\??OFX\b)", _ofx),
    "CAMT.053": (r"\A\s*<[?!\w]", camt.read),
    "MT940": (r"(?m)^:(25|60F|61):", _mt940),
}
