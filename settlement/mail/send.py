"""Hand a buffered message to the mail server at most once."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from providers.contracts import (
    QUEUE_FULL,
    RECIPIENT_DEFERRED,
    Envelope,
    NoAnswer,
    Refused,
    Unavailable,
)
from settlement.calls import call
from settlement.errors import Cause, SettlementError
from settlement.job import Job
from settlement.ledger.attempts import Outcome
from settlement.ledger.effects import Effect
from settlement.ledger.pauses import Hold, Wait
from settlement.ledger.sql import Sql
from settlement.mail import outbox
from settlement.mail.compose import compose
from settlement.mail.outbox import IN_DOUBT, Message, Withdrawn

_QUICK_RETRIES = 2
_GIVE_UP_AFTER = timedelta(days=1)


async def deliver(job: Job) -> None:
    """Send one message from the outbox.

    One that can't be sent, or may have been, is left for a person, and the thread ends.
    """
    async with job.claim.database.session() as sql:
        message = await outbox.unsent(sql, job.id)
    if message is None:
        return None
    if not message.recipient:
        return await _leave(job, message, "dropped", "The account has been erased.")
    mailer, in_doubt = job.services.mailer, message.status == "sending"
    if in_doubt and mailer.key_lifetime is None:
        return await _leave(job, message, "unknown", IN_DOUBT)

    await job.services.restores.check()  # Puts its number in the mark before a customer sees it.
    message = _as_of_today(job, message)
    if message.kind == "reminder":
        async with job.claim.database.session() as sql:
            for worded in job.services.workspace.plugins.hook.word_reminder(
                sql=sql, message=message
            ):
                message = await worded
    content = await _compose(job, message)
    try:
        # All that is safe to repeat comes before the intent, to keep the doubtful window short.
        async with mailer.envelope(message.document.seller.email, message.recipient) as envelope:
            await call(job, _effect(job, message, envelope, content))
    except Refused as error:
        await _leave(job, message, "unknown" if in_doubt else "failed", str(error))
    except Unavailable as error:
        if error.code == QUEUE_FULL:  # It is only waiting its turn under messages_per_second.
            raise Wait(seconds=0) from None
        if error.code != RECIPIENT_DEFERRED or job.claim.retries < _QUICK_RETRIES:
            raise
        # This is one address, not an outage. A mistyped domain is put off for ever.
        if datetime.now(UTC) - message.created_at < _GIVE_UP_AFTER:
            raise Wait(str(error), seconds=job.poll_seconds) from None
        await _leave(job, message, "unknown" if in_doubt else "failed", str(error))
    except NoAnswer as error:
        if mailer.key_lifetime:
            raise
        await _leave(job, message, "unknown", str(error))
    except Hold:  # The relay's window has closed.
        await _leave(job, message, "unknown", IN_DOUBT)
    except Withdrawn:
        await _leave(job, message, "unknown" if in_doubt else "dropped", IN_DOUBT * in_doubt)


def _as_of_today(job: Job, message: Message) -> Message:
    """The message with the seller's address and bank details as they are today."""
    seller = message.document.seller
    today = job.settings.sellers.get(message.seller, seller)
    seller = seller.model_copy(
        update=today.model_dump(include={"email", "bank_details", "portal_url"})
    )
    changes = {"seller": seller, "settled_since_minor": message.settled_minor}
    return replace(message, document=message.document.model_copy(update=changes))


async def _compose(job: Job, message: Message) -> bytes:
    templates, document, pdf = job.services.workspace.templates, message.document, None
    is_about_several = message.view and message.view.kind != document.kind
    try:
        if job.settings.receipts.attach_pdf and not is_about_several:
            from settlement.documents.pdf import render_pdf  # Loads typst and the fonts.

            pdf = await asyncio.to_thread(render_pdf, document, templates)
        return compose(
            message.kind,
            document,
            key=message.id,
            recipient=message.recipient,
            sent_at=message.created_at,
            detail=message.detail,
            view=message.view,
            pdf=pdf,
            templates=templates,
        )
    except SettlementError as error:
        raise Hold(Cause.TEMPLATE, str(error)) from None


def _effect(job: Job, message: Message, envelope: Envelope, content: bytes) -> Effect:
    async def send(key: str) -> Outcome:
        return Outcome("succeeded", detail=await envelope.send(key, content))

    async def authorise(sql: Sql) -> None:
        outbox.begin_sending(sql, message.id)

    return Effect(
        subject=job.id,
        kind=outbox.effect_kind(message.kind),
        request={"document": message.document.number},
        send=send,
        resend_within=job.services.mailer.key_lifetime,
        authorise=authorise,
        record=partial(_record, message),
    )


async def _record(message: Message, sql: Sql, outcome: Outcome) -> None:
    if outcome.status == "succeeded":
        outbox.mark(sql, message.id, "sent")
        if message.has_copies:
            await outbox.copy(sql, message.id)
    elif outcome.status == "rejected":
        # A refused resend says nothing about the send before it.
        status: outbox.Status = "unknown" if message.status == "sending" else "failed"
        outbox.mark(sql, message.id, status, outcome.detail)
    elif outcome.status == "unsent":
        outbox.mark(sql, message.id, "pending", outcome.detail)


async def _leave(job: Job, message: Message, status: outbox.Status, problem: str) -> None:
    async with job.claim.transaction() as sql:
        await outbox.give_up(sql, message.id, status, problem)
