"""Money, periods, pricing, tax and approval policy. No I/O."""
