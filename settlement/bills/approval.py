"""The gate before money moves. Decisions are read from the grants table, never from a resume."""

import shlex
from dataclasses import replace

from settlement.accounts import accounts
from settlement.billing.approval import ApprovalPolicy
from settlement.billing.money import spoken
from settlement.billing.pricing import change_minor
from settlement.bills import bills, states
from settlement.bills.bills import Bill
from settlement.errors import Cause
from settlement.job import Job
from settlement.ledger import grants, leases
from settlement.ledger.grants import Grant, Subject
from settlement.ledger.pauses import Hold, Wait
from settlement.ledger.sql import Sql

POLICY = "(policy)"
"""Who decided, when no person had to."""


class NotApproved(Exception):
    """The approval has lapsed, or was withdrawn, since the gate was passed."""


def subject(bill: Bill) -> Subject:
    """What to ask approval for: the draft, and any balance that would be collected with it."""
    amount_minor = bill.total_minor + max(bill.balance_minor or 0, 0)
    return replace(bill.subject, amount_minor=max(amount_minor, bill.asked_minor or amount_minor))


def question(policy: ApprovalPolicy, bill: Bill) -> str:
    """Why the policy wants a person to approve this bill, or "" if it doesn't."""
    by_model = bill.adjustments and bill.reading and not bill.reading.by
    asked = policy.bill_question(
        subject(bill).amount_minor,
        bill.currency,
        noted=bill.reading is not None and not bill.reading.by,
        model_change_minor=change_minor(bill.inputs, bill.adjustments) if by_model else None,
    )
    asked = " ".join([asked, *bill.draft.doubts]).strip()
    if bill.reading and bill.reading.may_miss:
        asked = f"{asked} The notes may promise something that the model did not find."
    if by_model and not asked and any(each.lasts for each in bill.adjustments):
        asked = "The model read a change to the subscription, which later bills will follow."
    if bill.asked_minor is not None and subject(bill) != bill.asked:
        asked = asked or "The account's balance has grown since it was first put to a person."
    # Whoever set the notes aside, or adjusted the bill, has let this amount through.
    if (by := bill.reading and bill.reading.by) and (
        objection := policy.objection(by, subject(bill).amount_minor, bill.currency)
    ):
        asked += f" It was changed by {by}. {objection}"
    if asked and bill.adopted:
        asked += f" It is paid already ({bill.adopted}), so approving charges nothing."
    if asked and (owed_minor := bill.balance_minor or 0) > 0:
        asked += f" That includes {spoken(owed_minor, bill.currency)} from earlier invoices."
    return asked.strip()


def is_needed(policy: ApprovalPolicy, bill: Bill) -> bool:
    """Whether the bill needs approval.

    Once a person has been asked, their answer counts even if the policy is relaxed.
    """
    return not bill.collection and (bill.asked_minor is not None or bool(question(policy, bill)))


async def seek_for_bill(job: Job) -> Wait | None:
    """Return what the bill waits for, or None once there is nothing to wait for."""
    policy = job.settings.approval
    async with bills.locked(job) as (sql, bill):
        if bill.unwinding or bill.collection or not bill.is_priced:
            return None
        last = await grants.find(sql, bill.asked)
        asked = bill.asked if last and last.status == "rejected" else subject(bill)
        pause = await seek(sql, policy, asked, question(policy, bill))
        states.move(sql, bill.id, "awaiting_approval" if pause else "pending")
        if pause and not isinstance(pause, Hold):
            return Wait(f"{pause.reason} {await outdated(sql, bill)}".strip())
    if pause and last:
        raise Hold(Cause.REJECTED, rejection(last.decided_by or "", last.why, bill.adopted))
    return pause


async def outdated(sql: Sql, bill: Bill) -> str:
    """A warning, if the account's details are no longer those that the draft was made from."""
    now = (await accounts.customer(sql, bill.account)).model_dump()
    drafted = bill.inputs.customer.model_dump(exclude={"email"})
    changed = [name for name, value in drafted.items() if now[name] != value]
    query = "SELECT FROM accounts WHERE id = %(id)s AND seller <> %(seller)s"
    changed += ["seller"] * await sql.run(query, id=bill.account, seller=bill.seller)
    if not changed:
        return ""
    return (
        f"The account's {' and '.join(changed)} changed after this was drafted. To bill today's "
        f"details, run: settlement redraft {shlex.quote(bill.account)} {bill.period}"
    )


async def seek(sql: Sql, policy: ApprovalPolicy, subject: Subject, question: str) -> Wait | None:
    """Put the question if there is one. Return the pause to raise once this has committed."""
    grant = await grants.find(sql, subject)
    if grant is None:
        await grants.request(sql, subject, question)
        if question:
            return Wait(question)
        await grants.decide(sql, subject, "approved", by=POLICY)
        return None
    if grant.status == "rejected":
        return Hold(Cause.REJECTED, rejection(grant.decided_by or "", grant.why))
    if grant.status == "approved" and (lapse := _lapse(policy, subject, grant, question)):
        await grants.revoke(sql, subject, by=POLICY, why=lapse)
        leases.log(sql, subject.thread_id, "revoked", person=POLICY, detail=lapse)
        return Wait(f"The approval no longer holds. {lapse}")
    if grant.status in ("approved", "spent"):
        return None
    history = "" if grant.status == "undecided" else f" The last decision is {grant.status}."
    return Wait((question or grant.question) + history)


async def spend(sql: Sql, policy: ApprovalPolicy, subject: Subject, question: str) -> None:
    """Check the authority again, as it is now, and use it up."""
    grant = await grants.find(sql, subject)
    if grant is None or (grant.status != "spent" and _lapse(policy, subject, grant, question)):
        raise NotApproved
    if not await grants.spend(sql, subject, on=subject.thread_id):
        raise NotApproved


def rejection(by: str, why: str, paid_by: str | None = None) -> str:
    paid = f" It is paid already ({paid_by}). To refund that, cancel it." if paid_by else ""
    return f"Rejected by {by}{f': {why}' if why else '.'}{paid}"


def _lapse(policy: ApprovalPolicy, subject: Subject, grant: Grant, question: str) -> str:
    if grant.decided_by == POLICY:
        return question
    return policy.objection(grant.decided_by or "", subject.amount_minor, subject.currency)
