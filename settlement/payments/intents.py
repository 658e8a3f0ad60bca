"""The two-step charge: create an intent, store its id, and confirm only that id.

One intent succeeds at most once. So safety outlives the provider's idempotency keys, and a frozen
worker's late request.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from providers.contracts import AMOUNT_TOO_SMALL, METHOD_REMOVED, Payment
from settlement.billing.money import spoken
from settlement.billing.periods import period_name
from settlement.bills import bills
from settlement.bills.bills import Bill, Collection
from settlement.books import journal
from settlement.calls import call
from settlement.errors import Cause
from settlement.job import Job
from settlement.ledger import attempts, effects
from settlement.ledger.attempts import Outcome
from settlement.ledger.effects import Effect
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Sql
from settlement.payments import methods, payments

_AUTHENTICATE = (
    "Your bank wants you to confirm that we may charge this card. Please save the card with us "
    "again, and complete your bank's check when it appears."
)


class _Declined(Outcome):
    """The bank's answer, as against the provider's refusal of our request."""


class _Stopped(Exception):
    """The bill has been cancelled, closed or reduced, so nothing more may be sent."""


async def collect(job: Job, bill: Bill, intent: str | None = None) -> None:
    """Make the try that is due, if one is. A decline is an outcome, not an error."""
    collection = bill.collection
    if collection is None or not bill.is_being_tried:
        if collection and collection.status == "declined":  # Resumed just after a decline.
            await methods.note_decline(job, bill, collection.method)
        return
    with suppress(_Stopped):
        if collection.intent_id is None:
            collection = await _create(job, bill, collection, intent)
        if collection.intent_id and collection.method is None:
            collection = await _use_default_method(job, bill, collection)
        if collection.intent_id and collection.status == "new":
            await _confirm(job, bill, collection)


async def intend_to_create(sql: Sql, job: Job, bill: Bill) -> str | None:
    """Record that an intent is to be created, in the transaction that fixes the amount."""
    collection = bill.collection
    if collection is None or collection.status != "new" or collection.intent_id:
        return None
    return await effects.intend(sql, job.claim, _creation(job, bill, collection))


def check_may_charge(job: Job, bill: Bill) -> None:
    if bill.account_hold is not None:
        raise Hold(Cause.ACCOUNT, f"The account is on hold: {bill.account_hold}")
    bill.check_deadline(job.settings.budgets.deadline_days)


def check_is_for(
    payment: Payment, amount_minor: int, currency: str, cause: Cause = Cause.PAYMENT
) -> None:
    if payment.status == "unrecognised":
        raise Hold(cause, f"{payment.id} is in a state that Settlement doesn't know.")
    if (payment.amount_minor, payment.currency) != (amount_minor, currency):
        raise Hold(
            cause,
            f"{payment.id} is not for this bill's {spoken(amount_minor, currency)}. "
            "Compare the two in Stripe's dashboard.",
        )


def carry(sql: Sql, bill: Bill, amount_minor: int) -> None:
    journal.post(sql, bill.id, "carried", amount_minor, cause=f"{bill.id}/carried")


async def find_created(job: Job, bill: Bill, customer: str, key: str) -> Outcome | None:
    made = job.payments(bill.seller).payments(
        since=payments.earliest_payment(bill.period), customer=customer
    )
    found = [p async for p in made if p.metadata.get("settlement_key") == key]
    return Outcome("succeeded", found[-1].id) if found else None


async def observe(job: Job, bill: Bill, payment: Payment) -> None:
    """Record how the bill's intent stands, having asked the provider."""
    if bill.collection and (outcome := _outcome_of_try(payment, bill, bill.collection)):
        async with job.claim.transaction() as sql:
            found = replace(outcome, replayed=True)
            attempts.resolve(sql, f"{bill.intent_subject}/confirm", found, job.claim.worker)
            await _record_try(job, bill, bill.collection, sql, outcome)
            if payment.status in ("cancelled", "succeeded"):
                # No cancel follows an ended payment, so one whose reply was lost is settled here.
                cancel = Outcome(
                    "succeeded" if payment.status == "cancelled" else "rejected",
                    payment.id,
                    replayed=True,
                )
                attempts.resolve(sql, f"{bill.intent_subject}/cancel", cancel, job.claim.worker)


async def _authorise(job: Job, sql: Sql) -> None:
    """Check that the bill may still be charged. This runs before every send and resend."""
    bill = await bills.load(sql, job.id)
    if bill.must_stop:
        raise _Stopped
    check_may_charge(job, bill)


def _creation(job: Job, bill: Bill, collection: Collection) -> Effect:
    provider, customer = job.payments(bill.seller), collection.customer or ""

    async def send(key: str) -> Outcome:
        payment = await provider.create(
            key,
            customer=customer,
            amount_minor=collection.amount_minor,
            currency=bill.currency,
            description=_description(bill),
            metadata={
                "settlement_key": key,
                "settlement_bill": bill.id,
                "seller": bill.seller,
                "account": bill.account,
                "period": bill.period,
            },
        )
        check_is_for(payment, collection.amount_minor, bill.currency)
        return Outcome("succeeded", payment.id, replayed=payment.replayed)

    async def record(sql: Sql, outcome: Outcome) -> None:
        if outcome.provider_id:
            payments.store_intent(sql, bill.id, outcome.provider_id)
        elif outcome.code == AMOUNT_TOO_SMALL:
            await _record_try(job, bill, collection, sql, outcome)

    return Effect(
        subject=bill.intent_subject,
        kind="create",
        scope=job.services.key_scope + job.services.restores.key_suffix,
        request={
            "customer": customer,
            "amount_minor": collection.amount_minor,
            "currency": bill.currency,
        },
        send=send,
        look_up=partial(find_created, job, bill, customer),
        resend_within=provider.key_lifetime,
        harmless_twice=True,  # An intent whose id we never store is never confirmed.
        authorise=partial(_authorise, job),
        record=record,
    )


def _description(bill: Bill) -> str:
    """What was sold, which India needs to know before it lets a payment in from abroad."""
    return f"Services for {period_name(bill.period)}: {bill.draft.lines[0].description}"[:500]


async def _create(job: Job, bill: Bill, collection: Collection, intent: str | None) -> Collection:
    outcome = await call(job, _creation(job, bill, collection), intent=intent)
    if outcome.status == "succeeded":
        return replace(collection, intent_id=outcome.provider_id)
    if outcome.code == AMOUNT_TOO_SMALL:
        return replace(collection, status="carried")
    if not outcome.replayed:
        raise Hold(Cause.INPUTS, f"{outcome.detail} Check the account's stripe_customer.")
    # It was held for that refusal and has been woken, so try the account as it is now.
    async with job.claim.transaction() as sql:
        await attempts.supersede(sql, f"{bill.intent_subject}/create")
        prepare_try(sql, bill, methods.imported(bill))
    return collection


def prepare_try(sql: Sql, bill: Bill, method: str | None) -> None:
    mandate = methods.mandate_for(bill, method)
    payments.prepare_try(
        sql, bill.id, customer=bill.stripe_customer, method=method, mandate=mandate
    )


async def _use_default_method(job: Job, bill: Bill, collection: Collection) -> Collection:
    method = await methods.current(job, bill)
    async with job.claim.transaction() as sql:
        if method is None:
            payments.decline(sql, bill.id, "There is no payment method on file.")
            return replace(collection, status="declined")
        prepare_try(sql, bill, method)
    return replace(collection, method=method, mandate=methods.mandate_for(bill, method))


async def _confirm(job: Job, bill: Bill, collection: Collection) -> None:
    provider = job.payments(bill.seller)
    intent_id, method = collection.intent_id or "", collection.method or ""

    async def send(key: str) -> Outcome:
        payment = await provider.confirm(key, intent_id, method=method, mandate=collection.mandate)
        # The answer to our own try is news, even from a provider that doesn't number its tries.
        return _outcome_of_try(payment, bill, replace(collection, failures=0)) or Outcome(
            "rejected", detail="The payment was not attempted.", retryable=False
        )

    async def look_up(_: str) -> Outcome | None:
        return _outcome_of_try(await provider.fetch(intent_id), bill, collection)

    outcome = await call(
        job,
        Effect(
            subject=bill.intent_subject,
            kind="confirm",
            request={"intent": intent_id, "method": method, "mandate": collection.mandate},
            send=send,
            look_up=look_up,
            resend_within=provider.key_lifetime,
            harmless_twice=True,
            authorise=partial(_authorise, job),
            record=partial(_record_try, job, bill, collection),
        ),
    )
    if outcome.status == "rejected":  # Now, before a notice asks them to change their default.
        await methods.note_decline(job, bill, method)


def _outcome_of_try(payment: Payment, bill: Bill, collection: Collection) -> Outcome | None:
    """What became of the try that `collection` waits on, or None if the intent shows no trace."""
    check_is_for(payment, collection.amount_minor, bill.currency)
    answer = partial(Outcome, provider_id=payment.last_try, replayed=payment.replayed)
    if payment.status == "succeeded":
        return answer("succeeded")
    if payment.status == "processing":
        return answer("pending")
    if payment.status == "cancelled":
        return answer("rejected", code="cancelled", detail="The payment was cancelled.")
    is_new = not collection.failures or collection.status == "processing"
    if (why := payment.decline) and (is_new or payment.last_try not in (None, collection.last_try)):
        return _Declined(
            "rejected", payment.last_try, why.code, why.message, why.retryable, payment.replayed
        )
    return None


async def _record_try(
    job: Job, bill: Bill, collection: Collection, sql: Sql, outcome: Outcome
) -> None:
    if isinstance(outcome, _Declined):
        retry_days = job.settings.payments.retry_days if outcome.retryable else ()
        why = _AUTHENTICATE if outcome.code == "authentication_required" else outcome.detail
        payments.decline(sql, bill.id, why, last_try=outcome.provider_id, retry_days=retry_days)
        if outcome.code == METHOD_REMOVED:
            methods.note_removal(sql, collection)
    elif outcome.status == "succeeded":
        payments.advance(sql, bill.id, "succeeded")
        intent, amount = collection.intent_id or "", collection.amount_minor
        journal.post(
            sql, bill.id, "received", amount, cause=intent, book="stripe", reference=intent
        )
    elif outcome.status == "pending":
        payments.advance(sql, bill.id, "processing")
    elif outcome.code == "cancelled":
        payments.advance(sql, bill.id, "cancelled")
    elif outcome.code == AMOUNT_TOO_SMALL:
        # The minimum applies in the seller's settlement currency, so only the provider knows it.
        payments.advance(sql, bill.id, "carried")
        carry(sql, bill, collection.amount_minor)
    elif outcome.status == "rejected":
        payments.decline(sql, bill.id, outcome.detail, ours=True)
