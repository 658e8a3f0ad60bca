"""The tables that only this folder writes."""

from sqlalchemy import Boolean, CheckConstraint, Column, Index, Table, Text, text
from sqlalchemy.dialects.postgresql import JSONB

from settlement.ledger.tables import metadata, one_of, required, serial, stamp, words

installation = Table(
    "installation",
    metadata,
    Column("only_row", Boolean, primary_key=True, server_default="true"),
    required("region"),
    Column("workspace", Text, nullable=False),  # Random. It ends every idempotency key.
    Column("mode", Text),
    Column("identity", Text),  # Where it was last known to live. See `old_copy.py`.
    one_of("mode", "live", "test"),
    CheckConstraint("only_row", name="there_is_one"),
)

# What is known of each restore, a sentence a row. While one is open, the database is an old copy.
restores = Table(
    "restores",
    metadata,
    serial(),
    stamp("at"),
    required("finding"),
    Column("period", Text),  # A month whose billing it may have lost.
    Column("closed_by", Text),
    words("closed_why"),
    Column("numbers", JSONB),  # How far each series had got, as in a mark.
    Index("restores_open", "finding", unique=True, postgresql_where=text("closed_by IS NULL")),
)
