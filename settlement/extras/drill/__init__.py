"""Drills, chaos and the workshop. They only ever talk to a sandbox that they start themselves."""
