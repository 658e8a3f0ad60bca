"""A private Postgres for a workspace: the first user in starts it, the last one out stops it."""

from settlement.database.local.lifecycle import LocalServer, discard, has_database, local_postgres

__all__ = ["LocalServer", "discard", "has_database", "local_postgres"]
