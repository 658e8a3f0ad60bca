"""Features that billing can do without. Each folder can be deleted."""
