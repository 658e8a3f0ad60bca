"""The outside world: contracts, their adapters, and a sandbox that stands in for it."""
