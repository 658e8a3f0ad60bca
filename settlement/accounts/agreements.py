"""What was agreed with an account: its subscriptions, adjustments, notes and one-off charges."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import date
from decimal import Decimal
from typing import Any, Literal, TypeVar

from settlement.accounts import changes, imports
from settlement.billing import inputs
from settlement.billing.periods import Period
from settlement.billing.segments import changed_rows
from settlement.billing.wording import quoted
from settlement.ledger.sql import Sql


@dataclass(frozen=True)
class Subscription:
    account: str
    plan: str
    first_day: date
    last_day: date | None
    seats: int
    subscription: str = inputs.MAIN
    fee: Decimal | None = None
    trial_end: date | None = None
    billed_through: date | None = None
    inherits: tuple[str, ...] = ()
    """Named as in `inputs.Subscription`. Their own values count only if no row is in force."""

    def __str__(self) -> str:
        return f"{self.account}: {self.priced}"

    @property
    def key(self) -> tuple[str, str, date]:
        """A row replaces a stored one that has the same."""
        return self.account, self.subscription, self.first_day

    @property
    def priced(self) -> inputs.Subscription:
        return inputs.Subscription(
            plan=self.plan,
            start=self.first_day,
            end=self.last_day,
            seats=self.seats,
            name=self.subscription,
            fee=self.fee,
            trial_end=self.trial_end,
            billed_through=self.billed_through,
            inherits=self.inherits,
        )

    @classmethod
    def of(cls, account: str, row: inputs.Subscription) -> "Subscription":
        dates = row.trial_end, row.billed_through
        return cls(
            account,
            row.plan,
            row.start,
            row.end,
            row.seats,
            row.name,
            row.fee,
            *dates,
            row.inherits,
        )


@dataclass(frozen=True)
class Adjustment:
    account: str
    kind: str
    value: Decimal | None
    first_day: date
    last_day: date
    reason: str
    months: int | None = None
    """Then `last_day` is the soonest that it can end, since a trial puts it off."""

    def __str__(self) -> str:
        until = "with no end" if self.last_day == date.max else f"to {self.last_day}"
        if self.months:
            until = f"on, for {self.months} month{'s' * (self.months > 1)}"
        value = "" if self.value is None else f" {self.value:f}"
        reason = f" ({quoted(self.reason)})" if self.reason else ""
        return f"{self.account}: {self.kind}{value}, {self.first_day} {until}{reason}"

    def touches(self, month: Period) -> bool:
        return self.first_day <= month.last_day and self.last_day >= month.first_day

    def competes_with(self, other: "Adjustment") -> bool:
        """Whether one may be a correction of the other."""
        first, last = max(self.first_day, other.first_day), min(self.last_day, other.last_day)
        if self.kind == "waive_days":
            return other.kind == self.kind and first <= last
        # A discount applies to the whole of any month that it touches.
        return other.kind == self.kind and Period.of(first) <= Period.of(last)


@dataclass(frozen=True)
class Note:
    account: str
    period: str
    note: str

    def __str__(self) -> str:
        return f"{self.account}: {self.period}, {quoted(self.note)}"

    def touches(self, month: Period) -> bool:
        return self.period == str(month)

    def competes_with(self, other: "Note") -> bool:
        return self.period == other.period


@dataclass(frozen=True)
class Charge:
    account: str
    day: date
    description: str
    amount: Decimal
    quantity: Decimal
    currency: str | None
    reference: str | None
    copy: int = 1
    """Which it is of the equal rows in its file."""

    def __str__(self) -> str:
        price = f"{self.quantity:f} × {self.amount:f}"
        return f"{self.account}: {quoted(self.description)}, {price} on {self.day}"

    @property
    def key(self) -> tuple[str, str | None]:
        return self.account, self.reference

    def competes_with(self, other: "Charge") -> bool:
        """Two that both have ids are known to be two charges."""
        if (self.reference and other.reference) or Period.of(self.day) != Period.of(other.day):
            return False
        same_words = self.description.casefold() == other.description.casefold()
        return same_words or (self.day, self.amount) == (other.day, other.amount)


Agreement = TypeVar("Agreement", bound=Subscription | Adjustment | Note | Charge)
_TABLES = {
    Subscription: "subscriptions",
    Adjustment: "adjustments",
    Note: "notes",
    Charge: "charges",
}


async def load(sql: Sql, shape: type[Agreement], accounts: list[str]) -> dict[Agreement, int]:
    """Each with its id, oldest first."""
    rows = await sql.all(
        f"SELECT * FROM {_TABLES[shape]} WHERE account = ANY(%(accounts)s) ORDER BY id",
        accounts=accounts,
    )
    names = [field.name for field in fields(shape)]
    return {shape(*(_hashable(getattr(row, name)) for name in names)): row.id for row in rows}


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


async def replace(
    sql: Sql,
    shape: type[Agreement],
    old_ids: list[int],
    new: Sequence[Agreement],
    import_id: int | None,
) -> None:
    table, names = _TABLES[shape], [field.name for field in fields(shape)]
    await mark_changed(sql, table, "id = ANY(%(ids)s)", ids=old_ids)
    await sql.run(
        f"""WITH gone AS (DELETE FROM {table} WHERE id = ANY(%(ids)s) RETURNING *)
            {imports.KEEP_GONE}""",
        ids=old_ids,
        import_id=import_id,
    )
    statement = f"COPY {table} (import_id, {', '.join(names)}) FROM STDIN"
    async with sql.connection.cursor() as cursor, cursor.copy(statement) as copy:
        for row in new:
            values = (getattr(row, name) for name in names)
            await copy.write_row([import_id, *(list(v) if type(v) is tuple else v for v in values)])
    await mark_changed(
        sql,
        table,
        "account = ANY(%(accounts)s) AND import_id IS NOT DISTINCT FROM %(id)s::bigint",
        accounts=list({row.account for row in new}),
        id=import_id,
    )


async def mark_changed(sql: Sql, table: str, condition: str, **params: object) -> None:
    """Have the days of these rows rated again: before they go, or once they have come."""
    # The day before a row starts may have its term's bill.
    day = {"subscriptions": "first_day - 1", "adjustments": "first_day", "charges": "day"}
    if table in day:
        query = f"SELECT account, min({day[table]}) FROM {table} WHERE {condition} GROUP BY 1"
        changes.mark(sql, await sql.all(query, **params))


async def billed_charges(sql: Sql, accounts: list[str]) -> set[int]:
    """The ids of those that are on a bill, unless it has been cancelled."""
    rows = await sql.all(
        """SELECT subject FROM bills b, LATERAL (
                   SELECT kind, subject FROM items WHERE bill_id = b.id UNION ALL
                   SELECT * FROM jsonb_to_recordset(b.items) AS drafted (kind text, subject text)) i
           WHERE account = ANY(%(accounts)s) AND unwinding IS NULL AND kind = 'charge'""",
        accounts=accounts,
    )
    return {int(row.subject) for row in rows}


def decide_reach(sql: Sql, ids: Sequence[int | None], reach: Literal["term", "dates"]) -> None:
    """Keep a person's word on whether these discounts cover a whole term."""
    query = "UPDATE adjustments SET reach = %(reach)s WHERE id = ANY(%(ids)s::bigint[])"
    sql.queue(query, ids=list(ids), reach=reach)


async def change_subscription(
    sql: Sql, account: str, month: Period, read: Sequence[inputs.Adjustment]
) -> None:
    """Make rows of a note's changes. They apply to today's rows, which may have them already."""
    await sql.run("SELECT FROM subscriptions WHERE account = %(a)s FOR UPDATE", a=account)
    stored = {row.priced: id for row, id in (await load(sql, Subscription, [account])).items()}
    rows = changed_rows(list(stored), month, read)
    new = [Subscription.of(account, row) for row in rows if row not in stored]
    await replace(
        sql, Subscription, [id for row, id in stored.items() if row not in rows], new, None
    )


async def erase_notes(sql: Sql, account: str, period: str, mark: str) -> None:
    """Put one mark in place of all the month's notes, if it has any."""
    await sql.run(
        """WITH replaced AS (
               DELETE FROM replaced_rows
               WHERE account = %(account)s AND was ->> 'period' = %(period)s AND was ? 'note'
           ), erased AS (
               DELETE FROM notes WHERE account = %(account)s AND period = %(period)s
               RETURNING account, period)
           INSERT INTO notes (account, period, note) SELECT DISTINCT *, %(mark)s FROM erased""",
        account=account,
        period=period,
        mark=mark,
    )


async def erase_words(sql: Sql, account: str, mark: str) -> None:
    """Erase all that people wrote about the account."""
    for (period,) in await sql.all("SELECT period FROM notes WHERE account = %(id)s", id=account):
        await erase_notes(sql, account, period, mark)
    sql.queue("UPDATE adjustments SET reason = '' WHERE account = %(id)s", id=account)
    sql.queue("DELETE FROM replaced_rows WHERE account = %(id)s AND was ? 'note'", id=account)
    sql.queue(
        """UPDATE replaced_rows SET was = jsonb_set(was, '{reason}', '""', false)
           WHERE account = %(id)s""",
        id=account,
    )
