"""Once-only tools, approvals and budgets for any LangGraph agent. See docs/your-agent.md."""

from settlement.ledger.tools.budget import Budget
from settlement.ledger.tools.guard import idempotency_key, once
from settlement.ledger.tools.ledger import Call, Ledger
from settlement.ledger.tools.refusals import AlreadyDone, Declined, TryLater, Unknown

__all__ = [
    "AlreadyDone",
    "Budget",
    "Call",
    "Declined",
    "Ledger",
    "TryLater",
    "Unknown",
    "idempotency_key",
    "once",
]
