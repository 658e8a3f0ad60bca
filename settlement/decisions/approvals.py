"""What waits for approval, and the decisions on it. The next run, or a worker, acts on them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from settlement.accounts import agreements
from settlement.billing.inputs import Adjustment
from settlement.billing.money import spoken
from settlement.billing.pricing import Pricing, price
from settlement.bills import bills, record, states
from settlement.bills.approval import outdated, rejection
from settlement.bills.bills import Bill
from settlement.bills.draft import reopen
from settlement.books import journal
from settlement.config import Settings
from settlement.corrections import credit_notes, reductions, refunds
from settlement.corrections.refunds import Ticket
from settlement.errors import Cause, SettlementError
from settlement.gate import Overtaken, Signature, Target, deciding
from settlement.ledger import grants, leases
from settlement.ledger.grants import Subject
from settlement.ledger.sql import Database, Sql

CORRECTION_REJECTED = "What was in doubt won't be billed. The rest of the bill goes ahead."


@dataclass(frozen=True)
class Approval:
    target: Target
    name: str
    question: str
    requested_at: datetime
    amount_minor: int
    currency: str
    draft: str
    """Pass this to `decide`, so that only what was shown can be approved."""
    notes: tuple[str, ...] = ()
    """A bill's notes, or a refund's support message."""
    quotes: tuple[str, ...] = ()
    adjustments: tuple[Adjustment, ...] = ()
    read_by: str | None = None
    without_reading_minor: int | None = None
    refund: Ticket | None = None


async def pending(
    sql: Sql, period: str | None = None, *, account: str | None = None, limit: int | None = None
) -> list[Approval]:
    rows = await sql.all(
        f"""SELECT * FROM (
               SELECT b.id AS bill_id, NULL AS refund_id, period, account FROM bills b
               JOIN threads USING (id) WHERE state = 'awaiting_approval' AND hold IS NULL
             UNION ALL
               SELECT b.id, r.id, period, account FROM refunds r JOIN bills b ON b.id = r.bill_id
               WHERE r.state = 'awaiting_approval'
           ) waiting, LATERAL (SELECT name FROM accounts WHERE id = account) a
           WHERE coalesce({bills.IN_PERIOD}, true)
             AND (%(account)s::text IS NULL OR account = %(account)s)
           ORDER BY period, account LIMIT %(limit)s""",
        period=period,
        account=account,
        limit=limit,
    )
    found = [await _describe(sql, row.bill_id, row.refund_id, row.name) for row in rows]
    return [each for each in found if each]


async def _describe(sql: Sql, bill_id: str, refund_id: str | None, name: str) -> Approval | None:
    bill = await bills.load(sql, bill_id)
    refund = await refunds.load(sql, refund_id) if refund_id else None
    subject = refund.subject if refund else bill.asked
    if (grant := await grants.find(sql, subject)) is None:
        return None  # It changed as we looked.
    if refund:
        notes, quotes = tuple(filter(None, [refund.message])), tuple(filter(None, [refund.quote]))
    else:
        notes, quotes = bill.inputs.notes, tuple(a.quote for a in bill.adjustments if a.quote)
    reading = None if refund else bill.reading
    adjustments = reading.adjustments if reading else ()
    question = grant.question or "The approval policy has changed since it was granted."
    return Approval(
        target=Target(bill.account, bill.period, *((refund.ticket, refund.noun) if refund else ())),
        name=name,
        question=f"{question} {'' if refund else await outdated(sql, bill)}".strip(),
        requested_at=grant.requested_at,
        amount_minor=subject.amount_minor,
        currency=subject.currency,
        draft=subject.digest,
        notes=notes,
        quotes=quotes,
        adjustments=adjustments,
        read_by=(reading.by or reading.model) if reading else None,
        without_reading_minor=price(bill.inputs).total_minor if adjustments else None,
        refund=refund,
    )


async def decide(
    database: Database,
    settings: Settings,
    target: Target,
    decision: Literal["approved", "rejected"],
    signature: Signature,
    *,
    draft: str | None = None,
) -> str:
    """Return what it covers, in words. Of two at once, one stands and the other is refused."""
    policy = settings.approval
    async with deciding(database, target, signature, decision) as (sql, bill):
        subject, refund = await _subject(sql, target, bill)
        target.check_seen(subject.digest, draft)
        amount_minor = subject.amount_minor if decision == "approved" else 0
        signature.need_approver(settings, amount_minor, subject.currency)
        if refund and decision == "approved" and _same(refund.requested_by, signature.by):
            raise SettlementError(
                f"{signature.by} asked for this {refund.noun}. Someone else must approve it."
            )
        valid_for = timedelta(seconds=int(policy.expires_hours * 3600))
        if not await grants.decide(
            sql, subject, decision, by=signature.by, why=signature.why, valid_for=valid_for
        ):
            raise Overtaken(await _why_not(sql, target, subject))

        rejected = (
            rejection(signature.by, signature.why, bill.adopted if not refund else None)
            if decision == "rejected"
            else None
        )
        if refund and not (rejected or refund.moves_money):
            await _issue_credit(sql, settings, refund)
        elif refund and rejected:
            if refund.corrects:
                await reductions.reject(sql, settings, refund)
            await credit_notes.refuse(sql, refund, rejected)
        elif refund:
            await refunds.set_state(sql, refund.id, "granted")
        elif rejected and await _reject_corrections(sql, bill):
            return CORRECTION_REJECTED
        else:
            states.move(sql, subject.thread_id, "pending")
        await leases.wake(sql, subject.thread_id)
        if rejected and not refund:
            await leases.hold(sql, subject.thread_id, Cause.REJECTED, rejected)
        covered = f"{spoken(subject.amount_minor, subject.currency)}."
        return covered if refund or rejected else f"{covered} {await outdated(sql, bill)}".strip()


async def _issue_credit(sql: Sql, settings: Settings, ticket: Ticket) -> None:
    await grants.spend(sql, ticket.subject, on=ticket.id)
    await leases.wake(sql, ticket.id)
    await (reductions.approve if ticket.corrects else credit_notes.issue)(sql, settings, ticket)


async def _reject_corrections(sql: Sql, bill: Bill) -> bool:
    """Settle those that the bill was in doubt for, and draft the rest again. False if none."""
    if not bill.draft.doubts or not (items := Pricing(bill.inputs, bill.adjustments).doubtful()):
        return False
    journal.lock_account(sql, bill.account)
    record.settle(sql, bill.account, [each.but(source="rejected") for each in items], bill.id)
    await reopen(sql, bill, reading=bill.reading, keep_inputs=False)
    return True


async def limit_discount(
    database: Database,
    settings: Settings,
    target: Target,
    signature: Signature,
    *,
    draft: str | None = None,
) -> None:
    """Keep the discounts that outrun their dates within them. The next run works it out again."""
    async with deciding(database, target, signature, "discount_limited") as (sql, bill):
        subject, refund = await _subject(sql, target, bill)
        target.check_seen(subject.digest, draft)
        ids = []
        if refund and (found := await reductions.of_ticket(sql, settings, refund)):
            ids = found.pricing.reaching(found.differences) if not refund.credit_note else []
        elif not refund and bill.is_priced and not bill.collection:
            pricing = Pricing(bill.inputs, bill.adjustments)
            ids = pricing.reaching(pricing.taken)
        if not ids:
            raise Overtaken(f"The {target} has no discount that waits to be limited to its dates.")
        signature.need_approver(settings, subject.amount_minor, subject.currency)
        agreements.decide_reach(sql, ids, "dates")
        if refund:
            await reductions.withdraw(sql, refund)
        else:
            await reopen(sql, bill, reading=bill.reading, keep_inputs=False)


async def revoke(
    database: Database, settings: Settings, target: Target, signature: Signature
) -> None:
    """Withdraw an approval that hasn't been spent, or a bill's rejection. It then waits again."""
    async with deciding(database, target, signature, "revoked") as (sql, bill):
        subject, refund = await _subject(sql, target, bill)
        if (grant := await grants.find(sql, subject)) and grant.status == "rejected":
            signature.need_approver(settings, subject.amount_minor, subject.currency)
        if not await grants.revoke(sql, subject, by=signature.by, why=signature.why):
            raise Overtaken(await _why_not(sql, target, subject))
        if refund:
            await refunds.set_state(sql, refund.id, "awaiting_approval")
        else:
            states.move(sql, subject.thread_id, "awaiting_approval")
        await leases.wake(sql, subject.thread_id)


async def _subject(sql: Sql, target: Target, bill: Bill) -> tuple[Subject, Ticket | None]:
    if target.ticket is None:
        if bill.unwinding:
            raise Overtaken(f"The {target} has been cancelled, so there is nothing to decide.")
        return bill.asked, None
    refund = await refunds.find(sql, target.ticket)
    if refund.state in ("requested", "failed", "refused"):  # It has nothing reserved.
        raise Overtaken(
            f"The {target} is {refund.state}, so there is nothing to decide. {refund.detail}"
        )
    return refund.subject, refund


async def _why_not(sql: Sql, target: Target, subject: Subject) -> str:
    grant = await grants.find(sql, subject)
    if grant is None:
        return f"The {target} isn't waiting for approval. To see what is, run: settlement approvals"
    if grant.status == "spent":
        return f"The {target} was approved by {grant.decided_by}, and that has been acted on."
    if grant.status in ("approved", "rejected"):
        return (
            f"The {target} was already {grant.status} by {grant.decided_by}. "
            "To change that, use `settlement revoke` first."
        )
    return f"The {target} has no decision to withdraw."


def _same(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()
