"""The dashboard: server-rendered pages over the same operations as the command line."""
