"""`settlement-ledger`: where a person decides on the calls of guarded tools."""
