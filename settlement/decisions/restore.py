"""A person's decisions in recovering from a restored backup."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product
from zoneinfo import ZoneInfo

from settlement import wiring
from settlement.billing import numbering
from settlement.billing.wording import count
from settlement.bills import bills
from settlement.config import Settings, Workspace
from settlement.database import old_copy
from settlement.documents import documents
from settlement.errors import AlreadyRecorded, Cause, SettlementError
from settlement.gate import Overtaken, Signature, Target, deciding
from settlement.ledger import leases
from settlement.ledger.sql import Database, Sql
from settlement.mail import outbox
from settlement.payments import strays


async def finish(
    database: Database, workspace: Workspace, signature: Signature, last_numbers: Sequence[str] = ()
) -> None:
    """Let billing go on. `last_numbers` are the last that customers were sent, if no mark knows."""
    signature.need_reason()
    signature.need_approver(workspace.settings, 0, "")
    numbers = dict(sorted(_in_its_series(workspace.settings, each) for each in last_numbers))
    async with wiring.payments_by_seller(workspace, database) as payments:
        paid = await strays.sweep(database, payments, thorough=True)
    async with database.transaction() as sql:
        if numbers:  # A machine that was restored whole may have shown no sign of it.
            finding = f"Its numbers had reached {', '.join(last_numbers)}."
            await old_copy.declare(sql, {finding: None}, numbers)
        query = "SELECT FROM incidents WHERE kind = 'stray_payment' AND closed_by IS NULL"
        if left := await sql.run(query):
            raise SettlementError(
                f"Stripe has {count(left, 'payment')} that the database lacks, so customers could "
                "be charged twice. Adopt or close each first. To list them, run: settlement check"
            )
        for name, last in (await old_copy.last_numbers(sql)).items():
            kind, series, seller = name.split(" ", 2)
            documents.carry_on_after(sql, seller, kind, series, last)
        await _skip_numbers_of_adopted(sql, workspace.settings)
        if not await old_copy.close(sql, signature.by, signature.why):
            raise AlreadyRecorded("The database is not an old copy, so billing can go on.")
        await outbox.doubt_unsent(sql, paid)
        # A worker that has a thread now may be about to hold it.
        query = """SELECT id FROM threads
                   WHERE finished_at IS NULL AND (hold = %(cause)s OR worker IS NOT NULL)"""
        await leases.wake(sql, *(row.id for row in await sql.all(query, cause=str(Cause.RESTORED))))


def _todays_series(settings: Settings, seller: str, kind: numbering.Kind) -> numbering.Series:
    details = settings.sellers[seller]
    today = datetime.now(UTC).astimezone(ZoneInfo(details.timezone)).date()
    return numbering.series(details, kind, today)


def _in_its_series(settings: Settings, number: str) -> tuple[str, int]:
    kinds: tuple[numbering.Kind, ...] = ("invoice", "credit_note")
    examples = []
    for seller, kind in product(settings.sellers, kinds):
        series = _todays_series(settings, seller, kind)
        if sequence := series.sequence(number):
            return f"{kind} {documents.series_name(series)} {seller}", sequence
        examples.append(series.number(1))
    raise SettlementError(f"{number!r} isn't a number like {' or '.join(examples)}.")


async def _skip_numbers_of_adopted(sql: Sql, settings: Settings) -> None:
    """Even with no mark, we know that the lost run gave each adopted payment an invoice."""
    for seller, details in settings.sellers.items():
        name = documents.series_name(_todays_series(settings, seller, "invoice"))
        row = await sql.one(
            f"""SELECT count(*) AS adopted, (
                   SELECT coalesce(max(sequence) FILTER (WHERE series = %(name)s),
                                   CASE count(*) WHEN 0 THEN %(first)s - 1 ELSE 0 END)
                   FROM documents WHERE seller = %(seller)s AND kind = 'invoice'
                     AND {documents.IS_OURS}) AS last
               FROM bills b WHERE seller = %(seller)s AND adopted_payment IS NOT NULL
                 AND state <> 'cancelled' AND NOT EXISTS (SELECT FROM documents WHERE cause = b.id)
            """,
            seller=seller,
            name=name,
            first=details.first_invoice_number,
        )
        if row.adopted:
            documents.carry_on_after(sql, seller, "invoice", name, row.last + row.adopted)


async def keep_number(
    database: Database, settings: Settings, target: Target, invoice: str, signature: Signature
) -> None:
    """Give a bill that left no payment at Stripe the number that the lost run gave it."""
    async with deciding(database, target, signature, "resolved", "adopt") as (sql, bill):
        is_lost = await old_copy.is_old_copy(sql) or await old_copy.has_lost(sql, bill.period)
        if bill.invoice or bill.unwinding or not is_lost:
            raise Overtaken(f"The {target} has no forgotten payment or number to adopt.")
        sequence = await documents.reserve_number(sql, settings, bill, invoice)
        bills.note_adoption(sql, bill.id, bill.adopted, sequence)
        if await old_copy.is_old_copy(sql):
            await old_copy.declare(sql, {f"It has lost invoices for {bill.period}.": bill.period})
