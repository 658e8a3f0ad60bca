"""A person's decision on something that no provider can settle."""

from settlement import wiring
from settlement.billing.money import spoken
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.config import Settings, Workspace
from settlement.corrections import limits, refunds, tickets
from settlement.corrections.send_back import credit_note_of, post_return
from settlement.errors import Cause, SettlementError
from settlement.gate import Overtaken, Signature, Target, check_repeat, one_line
from settlement.ledger import attempts, leases
from settlement.ledger.attempts import Attempt
from settlement.ledger.sql import Database, Sql
from settlement.mail import outbox
from settlement.payments import follow, incidents
from settlement.payments.adopt import adopt
from settlement.reports.needs import Need


async def resolve(
    database: Database,
    workspace: Workspace,
    need: Need,
    action: str,
    signature: Signature,
    *,
    invoice: str | None = None,
    provider_id: str | None = None,
) -> None:
    """Carry out one of the need's choices.

    `invoice`, with `adopt`, is the number that the forgotten run gave the bill. `provider_id`,
    with `done`, is what the provider calls the thing that it made.
    """
    settings = workspace.settings
    signature.need_reason()
    provider_id = provider_id and one_line(provider_id, "provider's id", most=255)
    if action not in need.actions:
        raise SettlementError(f"{action!r} doesn't apply here. Try: {'; '.join(need.commands)}")
    if need.kind != "mail" and need.cause not in ("dispute", "stray_refund"):
        signature.need_approver(settings, need.amount_minor, need.currency)
    if provider_id and action == "done" and need.cause in ("refund", "refund_rest"):
        await _check_refund(database, workspace, need, provider_id)
    async with database.transaction() as sql:
        if need.thread_id:
            await leases.lock(sql, need.thread_id)
        if need.kind == "incident":
            is_current = await _incident(sql, settings, need, action, signature, invoice)
        elif need.kind == "mail":
            is_current = await _mail(sql, need, action)
        elif need.kind == "refund":
            is_current = await _failed_refund(sql, need)
        elif need.cause == Cause.PAYMENT:
            is_current = await _give_up_payment(sql, need)
        else:
            is_current = await _effect(sql, need, action, provider_id)
        if not is_current:
            target = Target(need.account, need.period, need.ticket)
            await check_repeat(sql, target, signature, "resolved", action)
            raise Overtaken("That has changed since it was listed. Look again.")
        if thread_id := need.thread_id or need.bill_id:
            signature.log(
                sql, thread_id, "resolved", ": ".join(filter(None, (action, need.provider_id)))
            )


async def _check_refund(database: Database, workspace: Workspace, need: Need, id: str) -> None:
    """Ask Stripe whether that id is this refund. Any other would be booked twice, or wrongly."""
    async with database.session() as sql:
        bill = await bills.load(sql, need.bill_id or "")
        is_taken = await sql.run(
            """SELECT FROM effects WHERE provider_id = %(id)s
               UNION ALL SELECT FROM refunds WHERE adopted = %(id)s""",
            id=id,
        )
    intent_id = (bill.collection and bill.collection.intent_id) or ""
    async with wiring.payments_by_seller(workspace, database) as by_seller:
        if bill.seller not in by_seller:
            raise SettlementError(f"There is no Stripe key for {bill.seller!r} to check {id} with.")
        made = [each async for each in by_seller[bill.seller].refunds(payment_id=intent_id)]
    amount = spoken(need.amount_minor, need.currency)
    if is_taken or not any(
        (each.id, each.amount_minor) == (id, need.amount_minor)
        and each.status != "failed"
        and each.metadata.get("settlement_refund", need.thread_id) == need.thread_id
        for each in made
    ):
        raise SettlementError(
            f"{id} is not a refund of {amount} from {intent_id} that is still to be accounted "
            "for. Open that payment in Stripe's dashboard, and copy the id of its refund."
        )


async def _give_up_payment(sql: Sql, need: Need) -> bool:
    thread = await sql.one("SELECT hold FROM threads WHERE id = %(id)s", id=need.thread_id)
    await follow.give_up(sql, await bills.lock(sql, need.bill_id or ""))
    await leases.wake(sql, need.thread_id or "")
    return bool(thread.hold == Cause.PAYMENT)


async def _mail(sql: Sql, need: Need, action: str) -> bool:
    status = await outbox.decide(sql, need.subject, resend=action == "resend")
    was_tried = await attempts.supersede(sql, need.subject, even_if_unknown=True)
    if status and action == "dismiss" and was_tried:  # Its copies were waiting for it.
        await outbox.copy(sql, need.subject)
    if status == "pending":
        await leases.wake(sql, need.thread_id or "")
    return status is not None


async def _effect(sql: Sql, need: Need, action: str, provider_id: str | None) -> bool:
    was_refused = need.kind == "held"
    identity = (
        await attempts.last_rejected(sql, need.subject) or "" if was_refused else need.subject
    )
    attempt = await attempts.current(sql, identity)
    if not attempt or attempt.outcome.status != ("rejected" if was_refused else "unknown"):
        return False
    if action == "done":
        await attempts.overrule(sql, identity, "succeeded", "A person vouched for it.", provider_id)
        await _book_vouched(sql, need, identity, attempt, provider_id)
    else:
        await attempts.supersede(sql, identity, even_if_unknown=True)
    await leases.wake(sql, need.thread_id or "")
    return True


async def _book_vouched(
    sql: Sql, need: Need, identity: str, attempt: Attempt, provider_id: str | None
) -> None:
    thread_id = need.thread_id or ""
    if identity not in (f"{thread_id}/refund", f"{thread_id}/refund_rest"):
        return
    bill_id = (await refunds.load(sql, thread_id)).bill_id if need.ticket else thread_id
    by_hand = attempt.outcome.status == "rejected"
    await post_return(
        sql,
        bill_id,
        int(attempt.request["amount_minor"] or 0),
        f"{attempt.key}/by hand" if by_hand else provider_id or f"{identity}/vouched",
        till="bank" if by_hand else "stripe",
        document=credit_note_of(thread_id, bill_id),
    )
    incidents.dismiss(sql, "stray_refund", provider_id or "", "It is on record now.")


async def _failed_refund(sql: Sql, need: Need) -> bool:
    ticket = await refunds.load(sql, need.subject)
    await refunds.set_state(sql, ticket.id, "refused", f"{ticket.detail} {refunds.CLOSED}")
    if ticket.is_credited:  # It was owed, so closing it says that it went back another way.
        bill = await bills.lock(sql, ticket.bill_id)
        amount_minor = min(ticket.amount_minor, -bill.position.owed)
        await post_return(
            sql, bill.id, amount_minor, bill.next_cause, till="bank", document=ticket.id
        )
    return ticket.state == "failed"


async def _incident(
    sql: Sql,
    settings: Settings,
    need: Need,
    action: str,
    signature: Signature,
    invoice: str | None,
) -> bool:
    if need.cause == "stray_refund":
        return await _adopt_refund(sql, settings, need, signature)
    incident = await incidents.close(sql, int(need.subject), signature.by, signature.why)
    if incident is None:
        return False
    if action == "adopt":
        await adopt(sql, settings, incident, invoice)
    if need.cause in ("refund_failed", "paid_twice"):
        bill = await _bill_of(sql, incident.provider_id)
        if action == "retry":  # A cancellation's refund. The month may have been billed again.
            await leases.wake(sql, bill.id)
        else:
            owed_minor = await limits.owed_back(sql, bill)
            await post_return(sql, bill.id, owed_minor, bill.next_cause, till="bank")
    return True


async def _adopt_refund(sql: Sql, settings: Settings, need: Need, signature: Signature) -> bool:
    refund_id = need.provider_id or ""
    bill = await _bill_of(sql, refund_id)
    if not bill.unwinding:  # Or cancelling it credits the whole invoice.
        await tickets.adopt(sql, settings, bill.id, refund_id, refund_id, signature)
    return True


async def _bill_of(sql: Sql, provider_id: str) -> Bill:
    row = await sql.one(
        """SELECT bill_id FROM journal WHERE cause = %(id)s
           UNION ALL SELECT thread_id FROM effects WHERE provider_id = %(id)s LIMIT 1""",
        id=provider_id,
    )
    await leases.lock(sql, row.bill_id)
    return await bills.lock(sql, row.bill_id)
