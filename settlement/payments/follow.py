"""Follow an invoice that is not yet paid to its end."""

from providers.contracts import NOT_FOUND, Refused
from settlement.billing.money import CURRENCIES
from settlement.bills import bills
from settlement.bills.bills import Bill, Collection
from settlement.bills.states import OWING
from settlement.calls import call
from settlement.errors import Cause
from settlement.job import Job
from settlement.ledger import attempts
from settlement.ledger.attempts import Outcome
from settlement.ledger.effects import Effect
from settlement.ledger.pauses import Hold, Wait
from settlement.ledger.sql import Sql
from settlement.payments import intents, methods, payments, settle

TOO_LATE_TO_STOP = "The payment at Stripe can't be stopped now, so its result is awaited."

_DAY_SECONDS = 86400
_REMIND_SECONDS = 12 * 3600  # So that a daily run always finds it due.


async def follow(job: Job) -> Wait | Bill:
    """Ask the provider once. Return a `Wait` while there is nothing to do but ask again."""
    bill = await bills.of(job)
    if bill.unwinding or not bill.invoice or not bill.collection:
        return bill
    if bill.must_stop:
        await cancel_intent(job, bill)
    elif bill.collection.status == "new":
        return bill
    else:
        await refresh(job, bill)
    stopped, bill = bill.must_stop, await bills.of(job)
    declined = stopped or bool(bill.collection and bill.collection.status == "declined")
    method, hold = None, None
    if declined and not (bill.closing or bill.on_terms):
        try:
            method = await methods.after_decline(job, bill)
        except Hold as undecided:  # Raised once the decline has been booked.
            hold = undecided

    async with bills.locked(job) as (sql, bill):
        if bill.unwinding or not (collection := bill.collection):
            return bill
        if (
            collection.status == "cancelled"
            and not bill.closing
            and _needs_another(bill, collection)
        ):
            bill = await collect_the_rest(sql, bill)
            collection = bill.collection or collection
        bill = await settle.book(sql, bill, collection)
        if bill.state not in OWING:
            return bill
        if bill.state == "invoiced":
            await _chase(job, sql, bill)
            return Wait(seconds=_REMIND_SECONDS)
        if method and not bill.must_stop and _worth_a_try(bill, collection, method):
            await attempts.supersede(sql, f"{bill.intent_subject}/confirm")
            intents.prepare_try(sql, bill, method)
            return bill
        retry_in = collection.retry_in_seconds if method or not declined else None
        is_left_unpaid = bill.state == "unpaid" and not bill.closing and collection.status != "new"
        if is_left_unpaid and (retry_in is None or retry_in > _DAY_SECONDS):
            await _chase(job, sql, bill)  # A retry that is near will pay, or send its own notice.
    if hold:
        raise hold
    if collection.status == "processing":
        return Wait(TOO_LATE_TO_STOP if bill.closing else "", seconds=job.poll_seconds)
    # Look daily for a new default payment method, and sooner if a retry falls due.
    return Wait(seconds=_DAY_SECONDS if retry_in is None else min(retry_in, _DAY_SECONDS))


async def _chase(job: Job, sql: Sql, bill: Bill) -> None:
    for chasing in job.services.workspace.plugins.hook.chase(
        sql=sql, bill=bill, settings=job.settings
    ):
        await chasing


def _needs_another(bill: Bill, collection: Collection) -> bool:
    owed_minor = bill.position.owed
    return owed_minor > 0 and (owed_minor != collection.amount_minor or collection.given_up)


async def collect_the_rest(sql: Sql, bill: Bill) -> Bill:
    """Arrange to collect what a credit note or a transfer has left owing.

    An intent's amount is fixed, so that needs another.
    """
    owed_minor = bill.position.owed
    is_tiny = owed_minor < CURRENCIES[bill.currency].minimum_charge_minor
    payments.start_again(sql, bill.id, owed_minor, "carried" if is_tiny else "declined")
    if is_tiny:
        intents.carry(sql, bill, owed_minor)
    return await bills.load(sql, bill.id)


def _worth_a_try(bill: Bill, collection: Collection, method: str) -> bool:
    is_due = collection.retry_in_seconds is not None and collection.retry_in_seconds <= 0
    is_new = (method, methods.mandate_for(bill, method)) != (collection.method, collection.mandate)
    return collection.status == "declined" and (is_due or is_new)


async def refresh(job: Job, bill: Bill) -> None:
    if not (bill.collection and bill.collection.intent_id and bill.collection.is_open):
        return
    try:
        payment = await job.payments(bill.seller).fetch(bill.collection.intent_id)
    except Refused as refusal:
        # One that was last seen declined took no money, and only we would have tried it again.
        if not (
            refusal.code == NOT_FOUND and bill.must_stop and bill.collection.status == "declined"
        ):
            raise
        async with job.claim.transaction() as sql:
            await give_up(sql, bill)
    else:
        await intents.observe(job, bill, payment)


async def give_up(sql: Sql, bill: Bill) -> None:
    """Stop asking about its intent. Whatever is still owed is then collected with a new one."""
    for kind in ("confirm", "cancel"):
        attempt = await attempts.current(sql, identity := f"{bill.intent_subject}/{kind}")
        if attempt and attempt.outcome.status in ("unknown", "pending"):
            await attempts.overrule(sql, identity, "rejected", "The payment was given up.")
    payments.give_up(sql, bill.id)


async def cancel_intent(job: Job, bill: Bill) -> None:
    """Make sure that the intent can't succeed later, or learn that it has, or still may."""
    if not bill.collection or not bill.collection.is_open:
        return
    if not bill.collection.intent_id:
        await _stop_creating(job, bill, bill.collection)
        return
    provider, intent_id = job.payments(bill.seller), bill.collection.intent_id

    async def send(key: str) -> Outcome:
        payment = await provider.cancel(key, intent_id)
        if payment.status == "cancelled":
            return Outcome("succeeded", intent_id, replayed=payment.replayed)
        return Outcome("rejected", intent_id, payment.status, f"The payment is {payment.status}.")

    async def look_up(_: str) -> Outcome | None:
        cancelled = (await provider.fetch(intent_id)).status == "cancelled"
        return Outcome("succeeded", intent_id) if cancelled else None

    async with job.claim.transaction() as sql:
        # It was processing last time. That refusal is saved under the old key.
        await attempts.supersede(sql, f"{bill.intent_subject}/cancel")
    outcome = await call(
        job,
        Effect(
            subject=bill.intent_subject,
            kind="cancel",
            request={"intent": intent_id},
            send=send,
            look_up=look_up,
            resend_within=provider.key_lifetime,
            harmless_twice=True,
        ),
    )
    await refresh(job, bill)
    left = (await bills.of(job)).collection
    if left and left.status in ("new", "declined"):
        if outcome.code == "processing":  # It has failed since, so now it can be cancelled.
            raise Wait(seconds=0)
        raise Hold(
            Cause.PAYMENT,
            f"Stripe would not cancel {intent_id}. Try again, or cancel it in Stripe's dashboard.",
            seconds=job.poll_seconds,
        )


async def _stop_creating(job: Job, bill: Bill, collection: Collection) -> None:
    """Stop a collection that has no stored intent, though a call to create one may be in doubt."""
    identity, found = f"{bill.intent_subject}/create", None
    async with job.claim.database.session() as sql:
        attempt = await attempts.current(sql, identity)
    if attempt and attempt.outcome.status == "unknown":
        found = await intents.find_created(job, bill, collection.customer or "", attempt.key)
    async with job.claim.transaction() as sql:
        if found and found.provider_id:
            attempts.resolve(sql, identity, found, job.claim.worker)
            payments.store_intent(sql, bill.id, found.provider_id)
        else:  # Should it land after all, it is an intent that nobody will confirm.
            await attempts.supersede(sql, identity, even_if_unknown=True)
            payments.advance(sql, bill.id, "cancelled")
    await cancel_intent(job, await bills.of(job))
