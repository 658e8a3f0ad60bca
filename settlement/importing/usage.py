"""Import usage, whichever system wrote it, and say what became of it."""

import re
from datetime import UTC
from decimal import Decimal
from urllib.parse import quote

from settlement.accounts import usage
from settlement.accounts.usage import Event
from settlement.billing.wording import count, number, quoted
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.importing.batch import Batch, Directory
from settlement.importing.cells import Exact, key, members
from settlement.importing.numbers import Numbers
from settlement.importing.report import MOST_LISTED, Change, Problem, listed
from settlement.importing.rows import Invalid, Row

_QUANTITY_NAMES = ("quantity", "value", "units")
_NUMBER = re.compile(r"-?\d[\d.,]*([eE][-+]?\d+)?")
_LABEL = re.compile(r"(^|[_\W])(?i:id|code|status|version|port|user|year|zip|time\w*|at)$|[a-z]Id$")


async def store(batch: Batch) -> None:
    sql, report = batch.sql, batch.report
    directory = await Directory.load(batch)
    events = Events(batch.settings, directory)
    lines = ((record.line, event) for record, event in batch.read(events.read))
    rows = await usage.stage(sql, lines, directory.zones)
    report.notices += events.notices()
    earlier = await usage.earlier_imports(sql, batch.id)
    if replacing := batch.options.overlap == "replace":
        report.removed, report.updated = await usage.remove_replaced(sql, earlier, batch.id)
        if kept := await usage.count_passed_over(sql):
            report.notices.append(
                f"Kept {count(kept, 'stored row')} on days that the file passes over. To clear "
                "a day, give it a row with the quantity 0."
            )
    await usage.find_fresh(sql, match_without_ids=replacing or bool(earlier))
    if batch.options.overlap == "refuse":
        await _refuse_overlap(batch, earlier)
    added = await usage.add_fresh(sql, batch.id)
    report.new = added - report.updated
    report.duplicate = rows - added
    if batch.options.dry_run:
        report.changes += [Change("new", _told(each)) for each in await usage.totals(sql, "fresh")]
    report.changes += [
        Change("removed", _told(each)) for each in await usage.totals(sql, "removed")
    ]
    await batch.refresh_statistics("usage")
    if report.duplicate:
        await _tell_of_conflicts(batch)
    if late := await usage.pinned_bills_changed(sql):
        report.notices.append(
            "These bills are already drafted, and stay as they are. The difference goes on each "
            f"account's next invoice as late usage.\n{listed(late)}"
        )


async def _refuse_overlap(batch: Batch, earlier: list[int]) -> None:
    if overlaps := await usage.overlaps(batch.sql, earlier, MOST_LISTED):
        lines = [
            f"{o.account}, {o.meter}: {count(o.stored, 'stored row')}, {_days(o)}" for o in overlaps
        ]
        raise SettlementError(
            f"{batch.report.file} overlaps usage that is already stored, and without ids the same "
            f"events could count twice. Nothing was imported.\n{listed(lines, overlaps[0].total)}\n"
            "Say --add if these are further events, or --replace if the file is the whole truth "
            "for its accounts, meters and days."
        )


def _told(total: usage.Total) -> str:
    rows = count(total.rows, "row")
    return f"{total.account}: {number(total.quantity)} {total.meter} in {total.period} ({rows})"


def _days(overlap: usage.Overlap) -> str:
    first, last = overlap.first_day, overlap.last_day
    return f"on {first}" if first == last else f"{first} to {last}"


async def _tell_of_conflicts(batch: Batch) -> None:
    for kept in await usage.conflicts(batch.sql, MOST_LISTED):
        at = kept.at.astimezone(UTC).isoformat().replace("+00:00", "Z")
        reason = f"{quoted(kept.event_id)} counts once, as {kept.quantity:f} {kept.meter} at {at}"
        batch.report.conflicts.append(Problem(kept.line, "id", reason))
        batch.report.conflicting = kept.total


class Events:
    def __init__(self, settings: Settings, directory: Directory) -> None:
        self._directory = directory
        charges = [charge for plan in settings.plans.values() for charge in plan.every_charge]
        self._priced = {charge.meter for charge in charges}
        self._counted = self._priced - {c.meter for c in charges if c.aggregate != "count"}
        self._numbers = Numbers("point", list)
        self._unpriced: set[str] = set()
        self._inferred: set[str] = set()
        self._units: dict[str, str] = {}

    def read(self, row: Row) -> Event:
        account, zone = self._directory.find(row)
        meter = row.text("meter", 100)
        if row.has("properties") and not row.cell("quantity"):
            quantity = self._from_properties(row, meter)
        elif meter in self._counted and not row.has("quantity"):
            quantity = Decimal(1)
        else:
            quantity = row.number("quantity")
        if (unit := row.cell("unit")) and key(self._units.setdefault(meter, unit)) != key(unit):
            raise Invalid("unit", f"earlier rows give {meter} in {self._units[meter]}; convert it")
        if row.has("source") and not row.cell("timestamp"):
            reason = (
                "the event has none, so its month is unknown; add it, or --default timestamp=DAY"
            )
            raise Invalid("time", reason)
        at = row.instant("timestamp", zone).astimezone(UTC)
        event_id = row.optional("id", 255)
        if event_id and row.has("source"):
            # A CloudEvent's id is unique only within its source. Quoting keeps the two apart.
            event_id = f"{quote(row.text('source', 100), safe='/:')} {event_id}"
        if meter not in self._priced and len(self._unpriced) < MOST_LISTED:
            self._unpriced.add(meter)
        return Event(account, meter, quantity, at, event_id, row.subscription())

    def notices(self) -> list[str]:
        notices = []
        if self._inferred:
            notices.append(
                "No column gives the quantity, so it was taken as below. To choose, use "
                f"--map quantity=properties.NAME.\n{listed(sorted(self._inferred))}"
            )
        if self._unpriced:
            notices.append(
                f"No plan prices these meters: {', '.join(sorted(self._unpriced))}. Their usage "
                "is kept, and not billed until one does."
            )
        return notices

    def _from_properties(self, row: Row, meter: str) -> Decimal:
        properties = members(row.cell("properties"))
        if properties is None:
            raise Invalid("properties", 'it is not a JSON object; write it like {"value": 12}')
        if "operation_type" in properties:
            raise Invalid(
                "properties",
                "operation_type adds or removes one of a set, which isn't a quantity; give the "
                "size of the set, for a meter whose aggregate is max or latest",
            )
        names = {key(name): name for name in properties}
        named = [names[name] for name in (*_QUANTITY_NAMES, key(meter)) if name in names]
        candidates = named[:1] or [
            name
            for name, value in properties.items()
            if _NUMBER.fullmatch(value) and not _LABEL.search(name)
        ]
        if not named and (meter in self._counted or not properties):
            self._infer(f"{meter}: 1 for each event")
            return Decimal(1)
        if len(candidates) != 1:
            heading = row.record.layout.heading("properties")
            cause = f"any of {', '.join(candidates[:5])} could be" if candidates else "none is"
            raise Invalid(
                "properties",
                f"{cause} the quantity; choose with --map quantity={heading}.NAME, or count "
                "events with --default quantity=1",
            )
        if not named:
            self._infer(f"{meter}: {candidates[0]}")
        try:
            return self._numbers.read(Exact(properties[candidates[0]]))
        except ValueError as error:
            raise Invalid("properties", f"{candidates[0]}: {error}") from None

    def _infer(self, choice: str) -> None:
        if len(self._inferred) < MOST_LISTED:
            self._inferred.add(choice)
