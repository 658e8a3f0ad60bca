"""A file's rows beside the stored ones, for the kinds that are few enough to hold at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Generic, TypeVar
from zoneinfo import ZoneInfo

from settlement.accounts import agreements
from settlement.accounts.agreements import Adjustment, Charge, Note, Subscription
from settlement.billing.periods import Period
from settlement.errors import SettlementError
from settlement.importing.batch import Batch, Directory
from settlement.importing.formats.table import Record
from settlement.importing.report import Change, differences, listed
from settlement.importing.rows import Row

T = TypeVar("T", bound=Subscription | Adjustment | Note | Charge)
Rival = TypeVar("Rival", Adjustment, Note, Charge)


@dataclass
class Comparison(Generic[T]):
    """One file's rows beside the stored rows of the accounts that it names."""

    shape: type[T]
    lines: dict[T, int]
    stored: dict[T, int]
    """Each with its id."""
    emptied: set[str]
    """Accounts that the file says should have no rows."""

    @property
    def added(self) -> list[T]:
        return [row for row in self.lines if row not in self.stored]

    @property
    def unmentioned(self) -> list[T]:
        return [row for row in self.stored if row not in self.lines]


def refuse_rivals(batch: Batch, change: Comparison[Rival]) -> None:
    stored = by_account(change.unmentioned)
    rivals = [
        f"line {change.lines[row]}, beside {rival}"
        for row in change.added
        if (rival := next(filter(row.competes_with, stored[row.account]), None))
    ]
    if rivals:
        kind = batch.report.kind
        raise SettlementError(
            f"{batch.report.file} has {kind} that may be corrections of stored ones, so nothing "
            f"was imported.\n{listed(rivals)}\nSay --add if both should count. Say --replace to "
            f"give each account in the file only the file's {kind}."
        )


async def compare(
    batch: Batch, shape: type[T], parse: Callable[[Row, str, ZoneInfo], T]
) -> Comparison[T]:
    directory = await Directory.load(batch)

    def row_or_account(row: Row) -> T | str:
        account, zone = directory.find(row)
        others = (column for column in row.record.layout.places if column != "account")
        if batch.options.overlap == "replace" and not any(map(row.cell, others)):
            return account
        return parse(row, account, zone)

    found: list[tuple[Record, T | str]] = batch.read_all(row_or_account)
    change: Comparison[T] = Comparison(shape, {}, {}, set())
    copies = Counter[Charge]()
    for record, value in found:
        if isinstance(value, str):
            change.emptied.add(value)
        else:
            if isinstance(value, Charge) and not value.reference:  # Equal ones all count.
                copies[value] += 1
                value = replace(value, copy=copies[value])
            change.lines.pop(value, None)  # Its place is that of its last line.
            change.lines[value] = record.line
    batch.report.duplicate = len(found) - len(change.lines)
    accounts = [*change.emptied, *{row.account for row in change.lines}]
    change.stored = await agreements.load(batch.sql, shape, accounts)
    return change


async def write(batch: Batch, change: Comparison[T], dropped: list[T], replaced: set[T]) -> None:
    report, added = batch.report, change.added
    ids = [change.stored[row] for row in (*dropped, *replaced)]
    await agreements.replace(batch.sql, change.shape, ids, added, batch.id)
    emptied = len(change.emptied & {row.account for row in dropped})
    report.new = len(added) - len(replaced)
    report.updated = len(replaced) + emptied
    report.duplicate += len(change.lines) - len(added) - emptied
    report.removed = len(dropped)
    before = {row.key: row for row in replaced if isinstance(row, Subscription | Charge)}
    for row in added:
        if isinstance(row, Subscription | Charge) and (old := before.get(row.key)):
            what = f"{old}: {differences(asdict(old), asdict(row) | _kept(old))}"
            report.changes.append(Change("updated", what))
        else:
            report.changes.append(Change("new", str(row)))
    report.changes += [Change("removed", str(row)) for row in dropped]
    await batch.refresh_statistics(report.kind)


def _kept(row: Subscription | Charge) -> dict[str, object]:
    return {"inherits": row.inherits} if isinstance(row, Subscription) else {}


async def tell_of_pinned(
    batch: Batch, accounts: set[str], differs: Callable[[str, Period], bool]
) -> None:
    pinned = await batch.sql.all(
        """SELECT account, period FROM bills
           WHERE account = ANY(%(accounts)s) AND inputs IS NOT NULL AND unwinding IS NULL
             AND (items IS NOT NULL OR %(is_note)s AND length(period) = 7)
           ORDER BY period DESC, account""",
        accounts=list(accounts),
        is_note=batch.report.kind == "notes",
    )
    bills = [
        f"{b.account} {b.period}" for b in pinned if differs(b.account, Period.holding(b.period))
    ]
    if bills:
        batch.report.notices.append(
            "These bills are already drafted, and stay as they are. For one that isn't charged "
            f"yet, `settlement redraft ACCOUNT MONTH` reads it again.\n{listed(bills)}"
        )


def by_account(rows: Iterable[T]) -> defaultdict[str, list[T]]:
    grouped = defaultdict[str, list[T]](list)
    for row in rows:
        grouped[row.account].append(row)
    return grouped
