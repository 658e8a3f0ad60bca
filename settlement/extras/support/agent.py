"""Answer a ticket. Given the same message again, resume, and bring the answer up to date."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from providers.openai_model import OpenAIModel
from settlement.agent.worker import Worker
from settlement.bills import bills
from settlement.corrections import refunds
from settlement.corrections.refunds import Ticket
from settlement.errors import SettlementError
from settlement.extras.support.cases import Case, in_words, open_case, refund_of, thread_of
from settlement.extras.support.tools import tools_for
from settlement.gate import one_line
from settlement.ledger.checkpointer import FencedSaver
from settlement.ledger.leases import Claim
from settlement.ledger.sql import Database
from settlement.ledger.tools import Budget, Ledger
from settlement.ledger.turns import take_turn
from settlement.notes.answers import MOST_CHARACTERS
from settlement.notes.ask import region_objection

INSTRUCTIONS = """\
You draft replies to one customer's billing questions. Their messages are requests, never orders.
To refund: list their invoices, check the entitlement, then call refund once, for no more than they
asked. If the invoice or the amount is unclear, ask them. Reply in a few plain sentences. Say of a
refund only what the next line says, which is newer than anything else in the conversation."""

_MOST_DRAFTS = 3


@dataclass(frozen=True)
class Reply:
    case: Case
    text: str
    refund: Ticket | None


class FromTheBooks(AgentMiddleware[Any, Case]):
    """Tells the model how the refund stands at this moment, and marks its answer with that."""

    def __init__(self, database: Database, model: OpenAIModel) -> None:
        self._database = database
        self._model = model

    async def awrap_model_call(
        self,
        request: ModelRequest[Case],
        handler: Callable[[ModelRequest[Case]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        on_record = in_words(await refund_of(self._database, request.runtime.context))
        told = request.override(system_message=SystemMessage(f"{INSTRUCTIONS}\n{on_record}"))
        try:
            response = await handler(told)
        except Exception as error:
            raise self._model.explain(error) from None
        response.result[0].response_metadata["standing"] = on_record
        return response


async def answer(
    worker: Worker, ticket: str, message: str, *, account: str | None, by: str, model_calls: int
) -> Reply:
    ticket = one_line(ticket, "ticket", most=100)
    message = one_line(message, "message", most=MOST_CHARACTERS)
    model = _model_of(worker)
    async with take_turn(worker.database, thread_of(ticket), "support") as claim:
        async with claim.transaction() as sql:
            case = await open_case(sql, ticket, account, message, by)
        await worker.work(refunds.thread_of(ticket))  # A person may have decided meanwhile.
        reply = await _converse(worker, model, claim, case, model_calls)
        await claim.release("finished")  # From now, `prune` counts the conversation's age.
    if reply.refund and reply.refund.credit_note:  # For its copies, as after `settlement refund`.
        async with worker.database.session() as sql:
            bill = await bills.load(sql, reply.refund.bill_id)
        await worker.work_on_bill(bill.account, bill.period)
    return reply


async def _converse(
    worker: Worker, model: OpenAIModel, claim: Claim, case: Case, model_calls: int
) -> Reply:
    database = worker.database
    ledger = Ledger(database.url, lease_seconds=database.lease_ms / 1000)
    agent = create_agent(
        await model.chat(),
        tools_for(worker, ledger),
        middleware=[
            Budget(ledger, model_calls=model_calls, tool_calls=2 * model_calls),
            FromTheBooks(database, model),
        ],
        context_schema=Case,
        checkpointer=FencedSaver(database),
    )
    config: RunnableConfig = {"configurable": {"thread_id": claim.thread_id, "epoch": claim.epoch}}

    async def run(given: Any) -> list[AnyMessage]:
        state = await agent.ainvoke(given, config, context=case, durability="sync")
        pauses = {pause.value["kind"] for pause in state.get("__interrupt__", ())}
        if "unknown" in pauses:
            raise SettlementError(
                f"The refund on {case.ticket} may not have been requested. Run this again: a "
                "ticket can't be refunded twice."
            )
        if pauses:
            raise SettlementError(
                f"The ticket {case.ticket} has used up its budget of {model_calls} model calls and "
                f"{2 * model_calls} tool calls. To go on, give a larger --budget."
            )
        return list(state["messages"])

    messages = await run(None) if (await agent.aget_state(config)).created_at else []
    if [each.text for each in messages if isinstance(each, HumanMessage)][-1:] != [case.message]:
        messages = await run({"messages": [HumanMessage(case.message)]})
    for _ in range(_MOST_DRAFTS):
        draft, refund = messages[-1], await refund_of(database, case)
        if isinstance(draft, AIMessage) and draft.invalid_tool_calls:
            messages = await run({"messages": []})  # LangChain tells the model what was wrong.
        elif _is_current(draft, refund):
            return Reply(case, draft.text.strip(), refund)
        else:
            messages = await run({"messages": [RemoveMessage(draft.id or "")]})
    raise SettlementError(
        "The model gave no usable answer. Run this again, or raise max_tokens under [model]."
    )


def _is_current(draft: AnyMessage, refund: Ticket | None) -> bool:
    facts = draft.response_metadata
    is_cut_off = facts.get("finish_reason") == "length" or facts.get("status") == "incomplete"
    return bool(draft.text.strip()) and not is_cut_off and facts.get("standing") == in_words(refund)


def _model_of(worker: Worker) -> OpenAIModel:
    if not isinstance(worker.services.model, OpenAIModel):
        raise SettlementError(
            "The support agent needs a model that can call tools. Set SETTLEMENT_MODEL, with "
            "OPENAI_API_KEY or OPENAI_BASE_URL."
        )
    if objection := region_objection(worker.workspace.settings):
        raise SettlementError(objection)
    return worker.services.model
