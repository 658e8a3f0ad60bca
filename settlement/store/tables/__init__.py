"""The schema as it is today. Alembic compares this with the database to draft a migration."""

from settlement.ledger.tables import metadata
from settlement.store.tables import books, sources

__all__ = ["books", "metadata", "sources"]
