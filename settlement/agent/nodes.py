"""The billing graph's nodes. Each calls one step, and says what the bill needs next."""

from settlement.agent.state import BillState
from settlement.ledger.grants import Subject
from settlement.steps import (
    approving,
    charging,
    drafting,
    following,
    invoicing,
    mailing,
    notes,
    unwinding,
)
from settlement.steps.job import Job


async def read_usage(state: BillState, job: Job) -> BillState:
    has_notes, is_cancelled = await drafting.freeze_inputs(job)
    return {"needs": "unwinding" if is_cancelled else "reading" if has_notes else "nothing"}


async def prorate(state: BillState, job: Job) -> None:
    await notes.read_once(job)


async def price(state: BillState, job: Job) -> BillState:
    pinned, needs_approval = await drafting.pin_amount(job)
    return {
        "digest": pinned.digest,
        "amount_minor": pinned.amount_minor,
        "currency": pinned.currency,
        "needs": "approval" if needs_approval else "nothing",
    }


async def approve(state: BillState, job: Job) -> None:
    await approving.await_decision(job)


async def charge(state: BillState, job: Job) -> None:
    pinned = Subject(
        job.id, state.get("amount_minor", 0), state.get("currency", ""), state.get("digest", "")
    )
    await charging.charge(job, pinned)


async def invoice(state: BillState, job: Job) -> BillState:
    standing = await invoicing.issue(job)
    if standing is None:
        return {"needs": "unwinding"}
    return {"needs": "payment" if standing in ("processing", "unpaid") else "nothing"}


async def await_payment(state: BillState, job: Job) -> BillState:
    return {"needs": "retry" if await following.follow(job) == "retry" else "nothing"}


async def send_receipt(state: BillState, job: Job) -> None:
    await mailing.deliver(job, "receipt")


async def unwind(state: BillState, job: Job) -> None:
    await unwinding.unwind(job)
