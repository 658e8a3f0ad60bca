"""From imported rows to a pinned amount. Each step does only what is still to do."""

import hashlib
from dataclasses import replace
from functools import lru_cache

from settlement.accounts import agreements, changes, sources
from settlement.billing.drafts import Draft, Unbillable
from settlement.billing.inputs import Adjustment
from settlement.billing.items import ITEMS
from settlement.billing.pricing import Pricing
from settlement.billing.readings import Reading
from settlement.bills import bills, record, states
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.errors import Cause, SettlementError
from settlement.job import Job
from settlement.ledger import leases
from settlement.ledger.killpoints import reach
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Sql
from settlement.notes.ask import ask
from settlement.notes.read import ERASED, read_notes


async def pin_inputs(job: Job) -> Bill:
    """Copy all that the amount depends on into the bill, where no import or edit can reach it."""
    async with bills.locked(job) as (sql, bill):
        if bill.unwinding or bill.is_pinned:
            return bill
        try:
            return await _pin_inputs(sql, job, bill)
        except Unbillable as problem:
            raise Hold(Cause.INPUTS, str(problem)) from None


async def _check_earlier_changes(sql: Sql, bill: Bill) -> None:
    for earlier in await bills.of_account(sql, bill.account):
        if earlier.period < bill.period and not earlier.collection and _lasting(earlier):
            raise Unbillable(
                f"Its bill for {earlier.period} changes the subscription, and isn't charged yet. "
                "Settle that one, then run this month again."
            )


def _lasting(bill: Bill) -> list[Adjustment]:
    return [each for each in bill.adjustments if each.lasts]


async def _pin_inputs(sql: Sql, job: Job, bill: Bill) -> Bill:
    journal.lock_account(sql, bill.account)
    gathered = await sources.gather_one(sql, job.settings, bill.period, bill.account)
    if gathered.has_earlier_reading:
        await _check_earlier_changes(sql, bill)
    if gathered.goes_after:
        raise Unbillable(
            f"Its bill for {gathered.goes_after} was paid before the restore, and isn't invoiced "
            "yet. Once it is, run this one again."
        )
    bill = replace(bill, inputs_json=gathered.inputs.model_dump_json(exclude_none=True))
    # Inputs that can't be priced stay unpinned, so correcting them is enough.
    pricing, _ = _priced(bill.inputs_json or "", ())
    record.keep(sql, pricing)
    sql.queue(
        """UPDATE bills SET inputs = %(inputs)s, items = %(items)s::jsonb, seller = %(seller)s,
               last_import = %(last_import)s
           WHERE id = %(id)s""",
        id=bill.id,
        inputs=bill.inputs_json,
        items=ITEMS.dump_json(pricing.items).decode(),
        seller=gathered.seller,
        last_import=gathered.last_import,
    )
    return bill


@lru_cache(256)
def _priced(inputs_json: str, read: tuple[Adjustment, ...]) -> tuple[Pricing, Draft]:
    """Price these inputs, with a cache.

    A bill with no notes is priced as it is pinned, and the next node needn't do it again.
    """
    pricing = Pricing(bills.parse_inputs(inputs_json), read)
    return pricing, pricing.draft()


async def read_its_notes(job: Job) -> None:
    """Store a reading of the bill's notes, or hold it. It never goes on as if there were none."""
    bill = await bills.of(job)
    if bill.unwinding or not bill.is_pinned:
        return
    reading = bill.reading
    if reading is None:
        bill.check_deadline(job.settings.budgets.deadline_days)
        reading = await ask(job, bill.period, lambda model: read_notes(model, bill.inputs))
        async with job.claim.transaction() as sql:
            # First write wins, and so does a person who changed the bill while the model read.
            sql.queue(
                """UPDATE bills SET reading = %(reading)s
                   WHERE id = %(id)s AND reading IS NULL AND edition = %(version)s""",
                id=bill.id,
                version=bill.draft_version,
                reading=reading.model_dump_json(),
            )
        reach(job.id, "model", "after_outcome")
    if reading.problem:
        raise Hold(Cause.NOTE, reading.problem)


async def pin_amount(job: Job) -> Bill:
    """Price the bill and store its draft.

    The bill comes back unpriced if a person has changed it since its inputs were pinned.
    """
    async with bills.locked(job) as (sql, bill):
        if bill.unwinding or bill.is_priced or not bill.is_pinned or bill.has_unread_notes:
            return bill
        pricing, draft = _priced(bill.inputs_json or "", bill.adjustments)
        if bill.reading or bill.draft_version:  # Otherwise they were stored as it was pinned.
            record.draft(sql, bill.id, pricing.items)
        draft_json = draft.model_dump_json()
        made_from = f"{bill.draft_version}\n{bill.inputs_json}\n{bill.reading_json}\n{draft_json}"
        digest = hashlib.sha256(made_from.encode()).hexdigest()[:32]
        sql.queue(
            """UPDATE bills SET draft = %(draft)s, digest = %(digest)s, currency = %(currency)s,
                   subtotal_minor = %(subtotal)s, discount_minor = %(discount)s,
                   tax_minor = %(tax)s, total_minor = %(total)s
               WHERE id = %(id)s""",
            id=bill.id,
            draft=draft_json,
            digest=digest,
            currency=draft.currency,
            subtotal=draft.subtotal_minor,
            discount=draft.discount_minor,
            tax=draft.tax_minor,
            total=draft.total_minor,
        )
    return replace(
        bill,
        draft_json=draft_json,
        digest=digest,
        currency=draft.currency,
        total_minor=draft.total_minor,
    )


async def keep_changes(sql: Sql, bill: Bill) -> None:
    """Add the approved reading of its notes to the contract, as the bill is committed."""
    if bill.adjustments or bill.draft.doubts:
        pricing = Pricing(bill.inputs, bill.adjustments)
        agreements.decide_reach(sql, pricing.reaching(pricing.taken), "term")
        if bill.adjustments:
            record.keep(sql, pricing, read=bill.adjustments)
    if lasting := _lasting(bill):
        try:
            await agreements.change_subscription(sql, bill.account, bill.inputs.month, lasting)
        except Unbillable as problem:
            raise Hold(Cause.DRAFT, f"Its subscription has changed since. {problem}") from None


async def settle_cancelled(sql: Sql, job: Job, bill: Bill) -> None:
    """Record a cancelled bill's service as settled, so that no later bill charges for it."""
    if not bill.is_pinned:
        try:
            await _pin_inputs(sql, job, bill)
            bill = await bills.load(sql, bill.id)
        except Unbillable:  # Nobody knows what it would have cost, so a person will be asked.
            for day in record.unseen_days(bill):
                changes.mark(sql, [(bill.account, day)], unseen=True)
    record.cancel(sql, bill)


async def reopen(sql: Sql, bill: Bill, *, reading: Reading | None, keep_inputs: bool) -> None:
    """Drop the draft. The next one has a new version, which no earlier approval covers."""
    if bill.collection or bill.unwinding:
        raise SettlementError(
            f"The bill for {bill.account} in {bill.period} can't change: it is "
            f"{'cancelled' if bill.unwinding else 'past the point of charging'}. To correct it, "
            "use `settlement refund`, or `settlement cancel` and then `settlement rebill`."
        )
    states.move(sql, bill.id, "pending")
    if not keep_inputs:
        record.forget(sql, bill)
    sql.queue(
        """UPDATE bills SET edition = edition + 1, reading = %(reading)s,
               inputs = CASE WHEN %(keep)s THEN inputs END, draft = NULL, digest = NULL,
               subtotal_minor = NULL, discount_minor = NULL, tax_minor = NULL, total_minor = NULL
           WHERE id = %(id)s""",
        id=bill.id,
        reading=reading and reading.model_dump_json(),
        keep=keep_inputs,
    )
    await leases.wake(sql, bill.id)


async def erase_notes(sql: Sql, bill: Bill) -> None:
    """Erase the bill's copy of its notes. Their reading stays, since it explains the amount."""
    if not bill.is_pinned or not bill.inputs.notes:
        return
    unquoted = tuple(each.model_copy(update={"quote": ""}) for each in bill.adjustments)
    reading = bill.reading and bill.reading.model_copy(
        update={"adjustments": unquoted, "problem": bill.reading.problem and ERASED}
    )
    inputs = bill.inputs.model_copy(update={"notes": (ERASED,)})
    await sql.run(
        "UPDATE bills SET inputs = %(inputs)s, reading = %(reading)s WHERE id = %(id)s",
        id=bill.id,
        inputs=inputs.model_dump_json(exclude_none=True),
        reading=reading and reading.model_dump_json(),
    )


def erase_customer(sql: Sql, bill: Bill) -> None:
    """Erase the bill's copy of the customer, apart from what decides the tax."""
    if not bill.is_pinned:
        return
    unnamed = {"name": ERASED, "address": ERASED, "email": "", "po_number": None}
    inputs = bill.inputs.model_copy(
        update={"customer": bill.inputs.customer.model_copy(update=unnamed)}
    )
    query = "UPDATE bills SET inputs = %(inputs)s WHERE id = %(id)s"
    sql.queue(query, id=bill.id, inputs=inputs.model_dump_json(exclude_none=True))
