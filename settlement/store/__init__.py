"""Postgres: tables, queries, the fenced checkpointer and the local server."""
