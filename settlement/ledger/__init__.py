"""The exactly-once machinery: leases, effects, grants, budgets and the saga.

Nothing here knows about billing, and only `checkpointer` and `tools` know about LangGraph. It is
also a distribution of its own, `settlement-ledger`.
"""
