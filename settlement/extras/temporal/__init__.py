"""The same graphs on Temporal. Nothing imports this unless SETTLEMENT_TEMPORAL_ADDRESS is set.

Temporal decides where and when a node runs. Whether it may run is still the ledger's decision,
because an activity runs at least once: each one claims its thread in Postgres, as any worker does.
"""
