"""The crash test: kill any program round each of its effects, and count what arrived.

It needs only the standard library, and nothing else of Settlement, so `settlement-ledger` ships it.
Its public names are in `settlement.crashtest`.
"""
