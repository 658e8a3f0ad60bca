"""The extras' tables. They are declared here so that they stay when a folder is deleted."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    Identity,
    Index,
    Numeric,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from settlement.ledger.tables import (
    counter,
    flag,
    instant,
    metadata,
    one_of,
    required,
    serial,
    stamp,
    words,
)

# While this has its row, triggers write an event for each fact.
webhook_endpoint = Table(
    "webhook_endpoint",
    metadata,
    Column("only_row", Boolean, primary_key=True, server_default="true"),
    required("url_digest"),  # An address can hold a token.
    stamp("since"),
    instant("paused_until"),
    flag("is_gone"),
    CheckConstraint("only_row", name="there_is_one"),
)

webhook_events = Table(
    "webhook_events",
    metadata,
    Column("id", Text, primary_key=True),  # From its fact, so that a restore doesn't change it.
    Column("position", BigInteger, Identity(), nullable=False),
    *map(required, ("type", "bill_id", "account", "period", "currency")),
    Column("amount_minor", BigInteger, nullable=False),
    Column("details", JSONB, nullable=False),
    stamp("at"),
    Column("status", Text, nullable=False, server_default="pending"),
    stamp("due_at"),
    counter("attempts"),
    instant("first_tried_at"),
    words("problem"),
    one_of("status", "pending", "sent", "failed", "dismissed"),
    Index("webhook_events_pending", "position", postgresql_where=text("status = 'pending'")),
    Index("webhook_events_of_account", "account", postgresql_where=text("status = 'pending'")),
    Index("webhook_events_failed", "position", postgresql_where=text("status = 'failed'")),
)

# Who has been told of what still waits.
alerts = Table(
    "alerts",
    metadata,
    Column("need", Text, primary_key=True),
    Column("recipient", Text, primary_key=True),
    stamp("told_at"),
)

# A statement's lines, apart from ordinary money out. `bank/lines.py` explains its columns.
bank_lines = Table(
    "bank_lines",
    metadata,
    serial(),
    Column("import_id", BigInteger, nullable=False),
    required("kind"),
    Column("day", Date, nullable=False),
    Column("amount", Numeric, nullable=False),  # In major units, since its currency may be unknown.
    Column("withheld", Numeric, nullable=False),
    Column("currency", Text),
    required("reference"),
    Column("invoice", Text),
    Column("account", Text),
    Column("bank_id", Text),
    words("id_kind"),
    words("balance"),
    flag("in_doubt"),
    words("reason"),
    Column("undoes", ARRAY(BigInteger), nullable=False),
    stamp("at"),
    Column("closed_by", Text),
    words("closed_why"),
    one_of("kind", "payment", "return", "payout"),
    Index("bank_lines_day", "day"),
    Index("bank_lines_bank_id", "bank_id"),
)

# What the payment provider says has moved in its balance, for `payouts`.
balance_transactions = Table(
    "balance_transactions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("keys", ARRAY(Text), nullable=False),  # The names of the API keys that have listed it.
    required("seller"),
    required("subject"),  # Those with one subject, like a payment, are booked together.
    required("kind"),
    required("source"),
    required("description"),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("amount_minor", BigInteger, nullable=False),
    Column("fee_minor", BigInteger, nullable=False),
    required("currency"),
    Column("source_minor", BigInteger, nullable=False),
    Column("arrived_on", Date),
    Column("bank_line", BigInteger),
    Column("state", Text, nullable=False, server_default="new"),
    one_of("state", "new", "waiting", "suspense", "settled"),
    Index("balance_transactions_subject", "subject"),
)

# When `payouts` last compared each seller's books with that balance, and what it found.
balance_checks = Table(
    "balance_checks",
    metadata,
    Column("seller", Text, primary_key=True),
    stamp("at"),
    required("problem"),
)
