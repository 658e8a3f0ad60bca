"""A bill as our tables have it. Its status comes from here, never from a checkpoint."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Literal
from urllib.parse import quote

from settlement.billing.drafts import Draft
from settlement.billing.inputs import Adjustment, Inputs
from settlement.billing.items import ITEMS, Item
from settlement.billing.periods import is_opening
from settlement.billing.readings import Reading
from settlement.bills.states import Closing, State
from settlement.books.journal import BALANCE, Position
from settlement.errors import SettlementError
from settlement.job import Job
from settlement.ledger.budgets import BudgetSpent
from settlement.ledger.grants import Subject
from settlement.ledger.sql import Row, Sql

PaymentStatus = Literal[
    "not_needed", "carried", "on_terms", "new", "processing", "succeeded", "declined", "cancelled"
]

# Each node loads its bill afresh, and these rarely change in between.
parse_inputs = lru_cache(256)(Inputs.model_validate_json)
_parse_draft = lru_cache(256)(Draft.model_validate_json)


@dataclass(frozen=True)
class Collection:
    """The bill's row in `payments`: a fixed amount, one intent, and how that stands."""

    amount_minor: int
    balance_minor: int
    """The part of the account's balance that the amount includes."""
    status: PaymentStatus
    """`new` while a try is about to be made, or its outcome is unknown."""
    customer: str | None = None
    method: str | None = None
    mandate: str | None = None
    intent_id: str | None = None
    last_try: str | None = None
    failures: int = 0
    failure: str = ""
    failure_is_ours: bool = False
    retryable: bool = False
    retry_in_seconds: float | None = None
    round: int = 0
    """Raised each time that its intent is replaced by one for another amount."""
    given_up: bool = False
    """The provider is never asked about its intent again, as after a move to another account."""

    @property
    def is_open(self) -> bool:
        return self.status in ("new", "processing", "declined")


@dataclass(frozen=True)
class Bill:
    id: str
    account: str
    period: str
    revision: int
    seller: str
    state: State
    draft_version: int
    digest: str
    currency: str
    total_minor: int
    closing: Closing | None
    unwinding: str | None
    """Why it was cancelled, from the moment that was decided."""
    adopted: str | None
    """Its payment, if that was made by a run that a restore has lost."""
    invoice: str | None
    invoice_cause: str
    due_on: date | None
    age: timedelta
    loaded_at: datetime
    asked_minor: int | None
    """The largest amount that a person has been asked to approve for this draft."""
    joined: str | None
    """The later bill that took over the amount that this one carried."""
    inputs_json: str | None
    reading_json: str | None
    draft_json: str | None
    items_json: str | None
    """Its draft's, until they are invoiced."""
    # The account as it is now, not as it was pinned.
    email: str
    stripe_customer: str
    on_terms: bool
    terms_days: int | None
    payment_method: str | None
    method_is_replaced: bool
    """The customer has chosen another default since that method was declined."""
    mandate: str | None
    account_hold: str | None
    balance_minor: int | None
    """None if the account has never had one."""
    position: Position
    collection: Collection | None

    @property
    def is_pinned(self) -> bool:
        return self.inputs_json is not None

    @property
    def is_priced(self) -> bool:
        return self.draft_json is not None

    @cached_property
    def inputs(self) -> Inputs:
        return parse_inputs(self.inputs_json or "")

    @cached_property
    def draft(self) -> Draft:
        return _parse_draft(self.draft_json or "")

    @property
    def items(self) -> list[Item]:
        return ITEMS.validate_json(self.items_json or "[]")

    @cached_property
    def reading(self) -> Reading | None:
        return Reading.model_validate_json(self.reading_json) if self.reading_json else None

    @property
    def has_unread_notes(self) -> bool:
        return bool(self.inputs.notes) and (self.reading is None or bool(self.reading.problem))

    @property
    def must_stop(self) -> bool:
        """Whether its intent must be cancelled: a person says so, or its amount is out of date."""
        if self.unwinding or self.closing or not (self.invoice and self.collection):
            return bool(self.unwinding or self.closing)
        return self.collection.is_open and self.collection.amount_minor != self.position.owed

    @property
    def is_being_tried(self) -> bool:
        """Whether a try to collect it is due, or has an unknown outcome."""
        return bool(self.collection and self.collection.status == "new" and not self.must_stop)

    @property
    def intent_subject(self) -> str:
        """The stem of the keys for its current intent."""
        round = self.collection.round if self.collection else 0
        return f"{self.id}/intent-{round + 1}" if round else self.id

    @property
    def next_cause(self) -> str:
        """The cause for its next journal entry, if nothing else names one. Hold the bill's lock."""
        return f"{self.id}/{self.position.entries}"

    @property
    def adjustments(self) -> tuple[Adjustment, ...]:
        return self.reading.adjustments if self.reading and not self.reading.problem else ()

    @property
    def subject(self) -> Subject:
        """This exact draft, as something that can be approved."""
        return Subject(self.id, self.total_minor, self.currency, self.digest)

    @property
    def asked(self) -> Subject:
        """What a decision on it covers."""
        return replace(self.subject, amount_minor=self.asked_minor or self.total_minor)

    def check_is_ours(self) -> None:
        """Refuse an invoice from the system before ours.

        Only the system that issued an invoice knows the tax that undoing it would give back.
        """
        if is_opening(self.period):
            raise SettlementError(
                f"{self.invoice or 'That invoice'} was issued by the system before Settlement, so "
                "it can't be changed here. Use `settlement write-off` or `settlement credit`, or "
                "`settlement undo-import` if it was imported wrongly."
            )

    def check_deadline(self, days: float) -> None:
        """Raise if the bill is too old to be charged. It can still be invoiced, or unwound."""
        if self.age >= timedelta(days=days):
            raise BudgetSpent("deadline_days", f"{days:g}")


METHOD_IS_REPLACED = """EXISTS (SELECT FROM declined_methods d WHERE replaced
    AND (d.customer, d.method) = (a.stripe_customer, a.payment_method))"""

IN_PERIOD = """(period = %(period)s OR length(period) = 10
    AND period BETWEEN %(period)s::text || '-01' AND %(period)s::text || '-31')"""
"""As `periods.covers`: a month has its days' bills too."""

IS_OPENING = "length(period) > 10"
"""As `periods.is_opening`: the bill stands for an invoice from the system before ours."""

INVOICE_CAUSE = "coalesce(b.reissued_as, b.id)"
"""The cause of the invoice that stands for the bill `b`."""

_SELECT = f"""
    SELECT b.id, b.account, b.period, b.revision, b.seller, b.state, b.edition AS draft_version,
        coalesce(b.digest, '') AS digest, coalesce(b.currency, '') AS currency,
        coalesce(b.total_minor, 0) AS total_minor, b.closing, b.unwinding,
        b.adopted_payment AS adopted,
        d.number AS invoice, d.due_on, {INVOICE_CAUSE} AS invoice_cause,
        (SELECT now() - clock_started_at FROM threads WHERE id = b.id) AS age, now() AS loaded_at,
        (SELECT max(amount_minor) FROM grants WHERE thread_id = b.id AND digest = b.digest)
            AS asked_minor,
        b.joined,
        b.inputs::text AS inputs_json, b.reading::text AS reading_json, b.draft::text AS draft_json,
        b.items::text AS items_json,
        a.email, coalesce(a.stripe_customer, '') AS stripe_customer, a.terms_days,
        a.collection = 'invoice' AS on_terms, a.payment_method, a.mandate, a.hold AS account_hold,
        {METHOD_IS_REPLACED} AS method_is_replaced,
        ({BALANCE} AND j.account = a.id AND j.currency = b.currency) AS balance_minor,
        (SELECT to_jsonb(p) - 'bill_id' FROM positions p WHERE bill_id = b.id) AS position,
        (SELECT to_json(p) FROM (
            SELECT amount_minor, balance_minor, status, customer, method, mandate, intent_id,
                   last_try, failures, failure, failure_is_ours, retryable, round, given_up,
                   extract(epoch FROM retry_at - now()) AS retry_in_seconds
            FROM payments WHERE bill_id = b.id) p) AS collection
    FROM bills b JOIN accounts a ON a.id = b.account
        LEFT JOIN documents d ON d.cause = {INVOICE_CAUSE}"""


def _bill(row: Row) -> Bill:
    collection, position = row.collection and Collection(**row.collection), row.position or {}
    return Bill(**row._asdict() | {"collection": collection, "position": Position(**position)})


async def load(sql: Sql, bill_id: str) -> Bill:
    return _bill(await sql.one(f"{_SELECT} WHERE b.id = %(id)s", id=bill_id))


async def of(job: Job) -> Bill:
    async with job.claim.database.session() as sql:
        return await load(sql, job.id)


@asynccontextmanager
async def locked(job: Job) -> AsyncIterator[tuple[Sql, Bill]]:
    """A fenced transaction, and the bill as it stands. Nobody else changes it until the commit."""
    async with job.claim.transaction() as sql:
        yield sql, await lock(sql, job.id)


async def find(sql: Sql, account: str, period: str, revision: int | None = None) -> Bill:
    """Load an account's bill for a period: the latest revision, unless one is named."""
    row = await sql.one(
        f"""{_SELECT} WHERE b.account = %(account)s AND b.period = %(period)s
              AND b.revision = coalesce(%(revision)s::int, b.revision)
            ORDER BY b.revision DESC LIMIT 1""",
        account=account,
        period=period,
        revision=revision,
    )
    if row is None and (days := await days_billed(sql, account, period)):
        raise SettlementError(
            f"{account!r} has no bill for {period} itself. Name one of its days: {', '.join(days)}."
        )
    if row is None:
        raise SettlementError(
            f"There is no bill for {account!r} in {period}. "
            f"To list that month's bills, run: settlement status {period}"
        )
    return _bill(row)


async def days_billed(sql: Sql, account: str, month: str) -> list[str]:
    """The days in that month for which the account has a bill."""
    rows = await sql.all(
        f"""SELECT DISTINCT period FROM bills
            WHERE account = %(account)s AND {IN_PERIOD} AND period <> %(period)s ORDER BY 1""",
        account=account,
        period=month,
    )
    return [row.period for row in rows]


async def of_account(sql: Sql, account: str) -> list[Bill]:
    """The account's bills, apart from any that is cancelled or being cancelled."""
    query = f"{_SELECT} WHERE b.account = %(account)s AND b.unwinding IS NULL ORDER BY b.period"
    return list(map(_bill, await sql.all(query, account=account)))


async def of_month(sql: Sql, period: str, accounts: Sequence[str]) -> dict[str, Bill]:
    """Each account's latest revision."""
    rows = await sql.all(
        f"""{_SELECT} WHERE b.period = %(period)s AND b.account = ANY(%(accounts)s)
            ORDER BY b.revision""",
        period=period,
        accounts=list(accounts),
    )
    return {row.account: _bill(row) for row in rows}


def key_part(name: str) -> str:
    """A user's name for something, made short and ASCII, and still different from every other."""
    quoted = quote(name, safe="")
    return quoted if len(quoted) <= 100 else hashlib.sha256(name.encode()).hexdigest()


async def lock(sql: Sql, bill_id: str) -> Bill:
    """Lock the bill's row and load it.

    Whoever posts to a bill's books, from any thread, takes turns on its row.
    """
    sql.queue("SELECT FROM bills WHERE id = %(id)s FOR NO KEY UPDATE", id=bill_id)
    return await load(sql, bill_id)


def take_over_carried(sql: Sql, bill: Bill) -> None:
    """Link to this bill the earlier ones whose amounts were waiting in the account's balance."""
    sql.queue(
        """UPDATE bills b SET joined = %(id)s
           WHERE account = %(account)s AND currency = %(currency)s AND state = 'carried'
             AND coalesce((SELECT state = 'carried' FROM bills WHERE id = b.joined), true)""",
        id=bill.id,
        account=bill.account,
        currency=bill.currency,
    )


def hand_back_carried(sql: Sql, bill: Bill) -> None:
    query = "UPDATE bills SET joined = NULL WHERE account = %(account)s AND joined = %(id)s"
    sql.queue(query, id=bill.id, account=bill.account)


def note_adoption(sql: Sql, bill_id: str, payment_id: str | None, sequence: int | None) -> None:
    sql.queue(
        """UPDATE bills SET adopted_payment = %(payment)s, adopted_number = %(sequence)s
           WHERE id = %(id)s""",
        id=bill_id,
        payment=payment_id,
        sequence=sequence,
    )


def note_successor(sql: Sql, bill_id: str, payment_id: str, sequence: int | None) -> None:
    sql.queue(
        """UPDATE bills SET successor = %(payment)s, adopted_number = %(sequence)s
           WHERE id = %(id)s AND successor IS NULL""",
        or_else=SettlementError(f"A later bill has its payment already. Close {payment_id}."),
        id=bill_id,
        payment=payment_id,
        sequence=sequence,
    )


def note_reissue(sql: Sql, bill_id: str, cause: str) -> None:
    sql.queue("UPDATE bills SET reissued_as = %(cause)s WHERE id = %(id)s", id=bill_id, cause=cause)
