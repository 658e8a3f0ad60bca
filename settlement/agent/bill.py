"""The billing graph: one thread for each bill.

Every node reads the bill from our tables, does only what is still to do, and routes by what it
found there. So any node is safe to run again, and a thread with no checkpoints can start from the
top. An interrupt's resume value is never an answer: it only means "look at the ledger again".
"""

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from settlement.agent import added_steps
from settlement.agent.flow import Around, EffectClass, Flow, Graph, Step, add_steps
from settlement.agent.state import BillInput, BillState
from settlement.bills import approval, bills, draft
from settlement.bills.bills import Bill
from settlement.bills.states import OWING
from settlement.config.timeouts import Timeouts
from settlement.corrections import cancel
from settlement.job import Job
from settlement.ledger.grants import Subject
from settlement.ledger.pauses import Wait
from settlement.mail.send import deliver
from settlement.payments.charge import charge_once
from settlement.payments.follow import follow
from settlement.payments.settle import invoice_once


async def read_usage(state: BillState, runtime: Runtime[Job]) -> Command[str]:
    bill = await draft.pin_inputs(runtime.context)
    if bill.unwinding:
        return Command(goto="unwind")
    return Command(goto="prorate" if bill.has_unread_notes else "price")


async def prorate(state: BillState, runtime: Runtime[Job]) -> None:
    await draft.read_its_notes(runtime.context)


async def price(state: BillState, runtime: Runtime[Job]) -> Command[str]:
    job = runtime.context
    bill = await draft.pin_amount(job)
    if bill.unwinding:
        return Command(goto="unwind")
    if not bill.is_priced:  # A person has redrafted it.
        return Command(goto="read_usage")
    return Command(
        goto="approve" if approval.is_needed(job.settings.approval, bill) else "charge",
        update={"digest": bill.digest, "amount_minor": bill.total_minor, "currency": bill.currency},
    )


async def approve(state: BillState, runtime: Runtime[Job]) -> None:
    job = runtime.context
    while pause := await approval.seek_for_bill(job):
        job.pause = pause
        asked = (await bills.of(job)).asked
        interrupt(
            {"kind": "approval", "amount_minor": asked.amount_minor, "currency": asked.currency}
        )


async def charge(state: BillState, runtime: Runtime[Job]) -> Command[str]:
    job = runtime.context
    pinned = Subject(
        job.id, state.get("amount_minor", 0), state.get("currency", ""), state.get("digest", "")
    )
    bill = await charge_once(job, pinned)
    if bill.unwinding:
        return Command(goto="unwind")
    if not bill.is_priced or bill.subject != pinned:  # A person has redrafted it.
        return Command(goto="read_usage")
    return Command(goto="invoice" if bill.collection else "approve")  # An approval can lapse.


async def invoice(state: BillState, runtime: Runtime[Job]) -> Command[str]:
    bill = await invoice_once(runtime.context)
    if bill.state in OWING and not bill.is_being_tried:
        return Command(goto="await_payment")
    return Command(goto=await _by_state(runtime.context, bill))


async def await_payment(state: BillState, runtime: Runtime[Job]) -> Command[str]:
    job = runtime.context
    while isinstance(found := await follow(job), Wait):
        job.pause = found
        bill = await bills.of(job)
        interrupt(
            {"kind": "payment", "amount_minor": bill.position.owed, "currency": bill.currency}
        )
    return Command(goto=await _by_state(job, found))


async def after_payment(state: BillState, runtime: Runtime[Job]) -> Command[str]:
    """Take one of the steps that plug-ins add. Each gets its own checkpoint and timeout."""
    job = runtime.context
    if (await bills.of(job)).state in _PAID and (due := await added_steps.due(job)):
        await added_steps.take(job, due[0])
    return Command(goto="invoice")  # Which routes it by what has happened since.


async def send_receipt(state: BillState, runtime: Runtime[Job]) -> None:
    await deliver(runtime.context)


async def unwind(state: BillState, runtime: Runtime[Job]) -> None:
    await cancel.unwind(runtime.context, [step.undo for step in STEPS if step.undo])


async def _by_state(job: Job, bill: Bill) -> str:
    if bill.unwinding:
        return "unwind"
    if bill.state in _PAID:
        return "after_payment" if await added_steps.due(job) else "send_receipt"
    return END if bill.state == "written_off" else "charge"  # For its first try, or its next.


_PAID = ("paid", "carried")
_ONWARD = ("charge", "after_payment", "send_receipt", "unwind", END)

STEPS = [
    Step(read_usage, EffectClass.WRITE, to=("prorate", "price", "unwind")),
    Step(prorate, EffectClass.COSTLY, "model"),
    Step(price, EffectClass.WRITE, to=("approve", "charge", "read_usage", "unwind")),
    Step(approve, EffectClass.INTERRUPT),
    Step(
        charge,
        EffectClass.KEYED,
        "payments",
        to=("invoice", "approve", "read_usage", "unwind"),
        undo=cancel.undo_charge,
    ),
    Step(invoice, EffectClass.WRITE, to=("await_payment", *_ONWARD), undo=cancel.credit_invoice),
    Step(await_payment, EffectClass.INTERRUPT, "payments", to=_ONWARD),
    Step(after_payment, EffectClass.KEYED, "payments", ("invoice",), added_steps.undo_all),
    Step(send_receipt, EffectClass.IRREVERSIBLE, "mail", undo=cancel.drop_mail),
    Step(unwind, EffectClass.COMPENSATIONS, "payments"),
]


def build(timeouts: Timeouts, around: Around | None = None) -> Graph:
    graph: Graph = StateGraph(
        BillState, input_schema=BillInput, context_schema=None if around else Job
    )
    add_steps(graph, STEPS, timeouts, around)
    graph.add_edge(START, "read_usage")
    graph.add_edge("prorate", "price")
    graph.add_edge("approve", "charge")
    graph.add_edge("send_receipt", END)
    graph.add_edge("unwind", END)
    return graph


FLOW = Flow(
    build,
    inputs="""SELECT id, json_build_object('account', account, 'period', period) AS input
              FROM bills WHERE id = ANY(%(ids)s)""",
    finished="""SELECT FROM bills
                WHERE id = %(id)s AND state IN ('paid', 'carried', 'written_off', 'cancelled')
                  AND NOT EXISTS (SELECT FROM messages WHERE thread_id = %(id)s
                                  AND status IN ('pending', 'sending'))""",
)
