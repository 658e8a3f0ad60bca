"""The support agent as LangChain's own middleware would have it, with no ledger.

The model, the instructions and the tools' names are the same as ours. The refund has an
idempotency key made from the ticket, and every step is checkpointed before the next begins.
"""

from decimal import Decimal
from typing import Any, cast

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from providers.openai_model import OpenAIModel
from settlement import wiring
from settlement.billing.money import plain, spoken, to_minor
from settlement.config import Workspace
from settlement.extras.support.agent import INSTRUCTIONS


async def run(workspace: Workspace, payment: str, ticket: str, limit: int, given: Any) -> str:
    """Start with some input, or resume with none. Return the reply, or "waiting"."""
    stripe = wiring.payments_for(workspace, None, "STRIPE_API_KEY")
    model = cast(OpenAIModel, wiring.model_for(workspace))

    async def list_invoices() -> list[dict[str, str]]:
        """List this customer's invoices."""
        return [{"invoice": "CAFE-1"}]

    async def check_entitlement(invoice: str) -> dict[str, str]:
        """Find how much of an invoice can still be refunded."""
        paid_minor = (await stripe.fetch(payment)).amount_minor
        returned_minor = sum([r.amount_minor async for r in stripe.refunds(payment_id=payment)])
        return {"refundable": plain(paid_minor - returned_minor, "GBP")}

    async def refund(invoice: str, amount: Decimal) -> str:
        """Refund part of an invoice."""
        amount_minor = to_minor(amount, "GBP")
        await stripe.refund(ticket, payment, amount_minor=amount_minor, metadata={})
        return f"A refund of {spoken(amount_minor, 'GBP')} on {invoice} has been paid."

    url = workspace.environment["SETTLEMENT_DATABASE_URL"]
    middleware: list[Any] = [
        HumanInTheLoopMiddleware({"refund": True}),
        ModelCallLimitMiddleware(thread_limit=limit),
    ]
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        agent = create_agent(
            await model.chat(),
            [list_invoices, check_entitlement, refund],
            system_prompt=INSTRUCTIONS,
            middleware=middleware,
            checkpointer=saver,
        )
        try:
            state = await agent.ainvoke(
                given, {"configurable": {"thread_id": ticket}}, durability="sync"
            )
        finally:
            await stripe.close()
            await model.close()
    return "waiting" if "__interrupt__" in state else str(state["messages"][-1].text)
