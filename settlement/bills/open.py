"""Put the bills for a month, or for a day, on the queue."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from settlement.accounts import changes, sources
from settlement.accounts.accounts import check_exists
from settlement.accounts.sources import Candidate, Gathered
from settlement.billing import deadlines
from settlement.billing.drafts import Document, Unbillable
from settlement.billing.inputs import Inputs
from settlement.billing.periods import Period, day_in, is_opening, period_name
from settlement.billing.pricing import Pricing
from settlement.bills import bills, record
from settlement.books import journal
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.ledger import leases
from settlement.ledger.sql import Database, Sql

_EARLIEST_ZONE = "Pacific/Kiritimati"


@dataclass
class Opened:
    new: int = 0
    still_open: int = 0
    """Accounts in whose time zone the month has not ended, or the day begun."""
    unsubscribed: int = 0
    """Accounts with usage that no subscription covers."""
    notices: list[str] = field(default_factory=list)
    """What goes unbilled or ungiven, each with its account."""
    owed_elsewhere: list[str] = field(default_factory=list)
    """Accounts with less due for days that another system billed."""
    is_late: bool = False
    """The new bills' invoices will be dated after the law's time limit."""


def check_is_ours(settings: Settings, period: Period | str) -> None:
    if is_opening(str(period)):
        raise SettlementError(f"{period} is an invoice from another system. Run a month or a day.")
    if settings.first_period and str(period) < settings.first_period:
        raise SettlementError(
            f"{period_name(str(period))} is before first_period ({settings.first_period}), so it "
            "was billed elsewhere. If it wasn't, change first_period in settlement.toml."
        )


async def check_has_come(database: Database, period: str, now: datetime | None) -> None:
    """Refuse a period that is still to come in every time zone, before anything is rated for it."""
    async with database.session() as sql:
        now = now or (await sql.one("SELECT now() AS at")).at
    if sources.due_at(period, _EARLIEST_ZONE) > now:
        raise _still_open(period)


async def open_month(
    database: Database,
    settings: Settings,
    period: Period | str,
    *,
    now: datetime | None = None,
    account: str | None = None,
) -> Opened:
    """Add the bills that are missing, and have the parked ones look again at what they wait for.

    `period` may be a day. With `account`, the month doesn't count as run for anybody else.
    """
    opened, ended, period = Opened(), 0, str(period)
    async with database.session() as sql:
        if account:
            await check_exists(sql, account)
        now = now or (await sql.one("SELECT now() AS at")).at
        async for batch in sources.candidates(sql, settings, period, account):
            opened.still_open += sum(each.due_at > now and not each.billed for each in batch)
            ready = [each for each in batch if each.due_at <= now and not each.billed]
            ended += sum(each.billed or each.due_at <= now for each in batch)
            if due := await _due(database, sql, settings, period, ready, opened):
                async with sql.connection.transaction():
                    opened.new += await open_bills(sql, period, due)
                sellers = filter(None, map(settings.sellers.get, set(due.values())))
                month = Period.holding(period)
                opened.is_late |= any(deadlines.is_late(s, month, now.date()) for s in sellers)
        if day_in(period):
            opened.new += await open_bills(sql, period, await _paid_before_a_restore(sql, period))
        if not ended:
            _refuse_if_open(settings, period, now, opened)
        if opened.new >= 500:  # The planner would go on thinking of these tables as they were.
            await sql.run("ANALYZE threads, bills")
        await leases.recheck(sql, await _parked(sql, period))
    if not day_in(period) and not account:
        async with database.transaction() as sql:
            await _count_as_run(sql, period)
    return opened


async def _due(
    database: Database,
    sql: Sql,
    settings: Settings,
    period: str,
    ready: list[Candidate],
    opened: Opened,
) -> dict[str, str]:
    """The accounts that need a bill, with their sellers.

    One that can't be priced gets a bill too, which is then held.
    """
    unsure = [each.account for each in ready if not each.has_fee]
    gathered = await sources.gather(sql, settings, period, unsure) if unsure else {}
    unbilled: dict[str, Pricing] = {}
    for name, each in gathered.items():
        if isinstance(each, Unbillable):
            continue
        with suppress(Unbillable):
            pricing = Pricing(each.inputs)
            opened.unsubscribed += bool(each.inputs.usage) and not pricing.is_subscribed
            opened.notices += [f"{name}: {notice}" for notice in pricing.notices()]
            opened.owed_elsewhere += [name] * bool(pricing.owed_elsewhere)
            if not pricing.is_due:
                unbilled[name] = pricing
    if unbilled:
        async with database.transaction() as writing:
            await _keep_without_a_bill(writing, settings, unbilled, gathered)
    return {each.account: each.seller for each in ready if each.account not in unbilled}


async def _paid_before_a_restore(sql: Sql, day: str) -> dict[str, str]:
    """The accounts that have a stray payment for this day, with their sellers.

    Each needs a bill to adopt its payment, even if another has since laid claim to the days.
    """
    rows = await sql.all(
        """SELECT a.id, a.seller FROM incidents i JOIN accounts a ON a.id = account
           WHERE kind = 'stray_payment' AND closed_by IS NULL AND period = %(day)s
             AND NOT EXISTS (SELECT FROM bills WHERE account = a.id AND period = i.period)""",
        day=day,
    )
    return {row.id: row.seller for row in rows}


async def _keep_without_a_bill(
    sql: Sql,
    settings: Settings,
    unbilled: dict[str, Pricing],
    gathered: dict[str, Gathered | Unbillable],
) -> None:
    """Record that the month has been run, at today's prices, for accounts that get no bill."""
    for name, pricing in unbilled.items():
        if pricing.opening or pricing.free:  # Another run may be about to write them.
            journal.lock_account(sql, name)
            inputs = (await sources.gather_one(sql, settings, pricing.inputs.period, name)).inputs
            unbilled[name] = Pricing(inputs)
            record.settle(sql, name, unbilled[name].free)
    record.keep(sql, *(each for each in unbilled.values() if each.inputs.subscriptions))
    seen = min(each.last_import for each in gathered.values() if isinstance(each, Gathered))
    is_stale = await sql.run("SELECT FROM imports WHERE id > %(seen)s LIMIT 1", seen=seen)
    waits = (name for name, each in unbilled.items() if is_stale or not each.is_empty)
    changes.mark(sql, [(name, unbilled[name].since) for name in waits])


async def _count_as_run(sql: Sql, period: str) -> None:
    """Record that the month has been run.

    A month before all others changes which terms may have been billed elsewhere.
    """
    if await sql.run("INSERT INTO months VALUES (%(p)s) ON CONFLICT DO NOTHING", p=period):
        accounts = await sql.all(
            """SELECT DISTINCT account FROM billed_months WHERE first_day > %(day)s
               AND NOT EXISTS (SELECT FROM months WHERE period < %(period)s)""",
            day=(first_day := Period.parse(period).first_day),
            period=period,
        )
        changes.mark(sql, [(row.account, first_day) for row in accounts])


def _refuse_if_open(settings: Settings, period: str, now: datetime, opened: Opened) -> None:
    zones = {seller.timezone for seller in settings.sellers.values()}
    if opened.still_open or min(sources.due_at(period, zone) for zone in zones) > now:
        raise _still_open(period)


def _still_open(period: str) -> SettlementError:
    rule = "is still open, and a month is billed only once it has ended"
    if day_in(period):
        rule = "is still to come, and a day is billed only once it has begun"
    return SettlementError(
        f"{period_name(period)} {rule} in the account's time zone. For the amounts so far, "
        f"run: settlement preview {period}"
    )


async def _parked(sql: Sql, period: str) -> list[str]:
    """The threads to wake: this period's, and any cancellation, refund, mail or retry.

    Cron runs each day only once, so a later run also looks again at a day's bill that is held.
    """
    rows = await sql.all(
        f"""SELECT id FROM threads t
           WHERE finished_at IS NULL AND epoch > 0
             AND (kind <> 'bill' OR retries > 0 OR EXISTS (
                 SELECT FROM bills
                 WHERE id = t.id AND ({bills.IN_PERIOD} OR unwinding IS NOT NULL
                                      OR hold IS NOT NULL AND length(period) = 10)))""",
        period=period,
    )
    return [row.id for row in rows]


def _identity(seller: str, account: str, period: str, revision: int) -> str:
    """A bill's id, its thread's id, and the stem of its idempotency keys."""
    return f"{seller}/{bills.key_part(account)}/{period}/{revision}"


async def open_bills(sql: Sql, period: str, sellers: dict[str, str], revision: int = 1) -> int:
    """Add a bill and its thread for each account in `sellers`. Returns how many were new."""
    ids = [_identity(seller, account, period, revision) for account, seller in sellers.items()]
    await leases.enqueue(sql, "bill", *ids)
    return await sql.run(
        """INSERT INTO bills (id, account, seller, period, revision)
           SELECT *, %(period)s, %(revision)s
           FROM unnest(%(ids)s::text[], %(accounts)s::text[], %(sellers)s::text[])
           ON CONFLICT (id) DO NOTHING""",
        ids=ids,
        accounts=list(sellers),
        sellers=list(sellers.values()),
        period=period,
        revision=revision,
    )


async def open_elsewhere(sql: Sql, seller: str, invoice: Document, import_id: int | None) -> str:
    """Add a bill that is priced as another system's invoice was. Returns its id."""
    account, period, draft = invoice.account, invoice.period, invoice.draft
    inputs = Inputs(
        account=account,
        period=period,
        timezone=invoice.seller.timezone,
        seller=invoice.seller,
        customer=invoice.customer,
        subscriptions=(),
        plans={},
    )
    await open_bills(sql, period, {account: seller})
    sql.queue(
        """UPDATE bills SET inputs = %(inputs)s, draft = %(draft)s, digest = md5(id),
               last_import = %(last_import)s, currency = %(currency)s, subtotal_minor = %(net)s,
               discount_minor = 0, tax_minor = %(tax)s, total_minor = %(total)s
           WHERE id = %(id)s""",
        id=(bill_id := _identity(seller, account, period, 1)),
        inputs=inputs.model_dump_json(exclude_none=True),
        draft=draft.model_dump_json(),
        last_import=import_id,
        currency=draft.currency,
        net=draft.net_minor,
        tax=draft.tax_minor,
        total=draft.total_minor,
    )
    return bill_id


async def open_next_revision(sql: Sql, cancelled: bills.Bill) -> str:
    account, period, revision = cancelled.account, cancelled.period, cancelled.revision + 1
    seller = (await sql.one("SELECT seller FROM accounts WHERE id = %(id)s", id=account)).seller
    journal.lock_account(sql, account)
    record.forget(sql, cancelled)
    await open_bills(sql, period, {account: seller}, revision)
    return _identity(seller, account, period, revision)
