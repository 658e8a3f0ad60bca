"""The tables that only this folder writes."""

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Date,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from settlement.ledger.tables import (
    counter,
    flag,
    instant,
    metadata,
    one_of,
    permanent,
    required,
    serial,
    stamp,
    words,
)

# The commitment to collect a bill. A trigger fixes the amount until its intent is cancelled.
payments = Table(
    "payments",
    metadata,
    Column("bill_id", Text, ForeignKey("bills.id"), primary_key=True),
    Column("amount_minor", BigInteger, nullable=False),
    Column("balance_minor", BigInteger, nullable=False),
    required("status"),
    Column("customer", Text),
    Column("method", Text),
    Column("mandate", Text),
    Column("intent_id", Text, unique=True),
    Column("last_try", Text),
    counter("round"),
    counter("failures"),
    words("failure"),
    flag("failure_is_ours"),  # Our request was refused, so the customer isn't told.
    flag("retryable"),
    flag("given_up"),
    instant("retry_at"),
    stamp("changed_at"),
    one_of(
        "status",
        *("not_needed", "carried", "on_terms"),
        *("new", "processing", "succeeded", "declined", "cancelled"),
    ),
    CheckConstraint("amount_minor >= 0", name="collects_no_less_than_nothing"),
    CheckConstraint(
        "intent_id IS NOT NULL OR status NOT IN ('processing', 'succeeded')",
        name="money_moves_through_the_stored_intent",
    ),
)

# Imported methods that have failed, each with the customer's default at that time.
declined_methods = Table(
    "declined_methods",
    metadata,
    Column("customer", Text, primary_key=True),
    Column("method", Text, primary_key=True),
    required("default_then"),
    flag("replaced"),
)

# Money that reached the bank: one row for each invoice that a transfer pays.
transfers = Table(
    "transfers",
    metadata,
    serial(),
    required("bill_id", ForeignKey("bills.id")),
    required("key"),  # The same key for the same bill is the same payment.
    required("reference"),
    Column("day", Date, nullable=False),
    Column("amount_minor", BigInteger, nullable=False),
    Column("withheld_minor", BigInteger, nullable=False),
    Column("fee_minor", BigInteger, nullable=False, server_default="0"),
    Column("import_id", BigInteger),
    Column("line_id", BigInteger, ForeignKey("bank_lines.id", ondelete="SET NULL")),
    flag("reversed"),
    Index("transfers_line", "line_id"),
    Index("transfers_once", "bill_id", "key", unique=True, postgresql_where=text("NOT reversed")),
)

# Things that happened to money behind our back. Each is open until a person closes it.
incidents = Table(
    "incidents",
    metadata,
    serial(),
    required("kind"),
    required("provider_id"),
    required("seller"),
    required("account"),
    required("period"),
    required("detail"),
    Column("amount_minor", BigInteger),
    Column("currency", Text),
    Column("customer", Text),  # This and the next two are a stray payment's.
    Column("status", Text),
    Column("revision", Integer),
    stamp("at"),
    Column("closed_by", Text),
    words("closed_why"),
    one_of("kind", "stray_payment", "dispute", "refund_failed", "paid_twice", "stray_refund"),
    UniqueConstraint("kind", "provider_id", name="incidents_once"),
    Index("incidents_month", "account", "period"),
    Index("incidents_open", "seller", postgresql_where=text("closed_by IS NULL")),
)

# The next free moment on each of the payment provider's endpoints, for all workers.
rate_limits = Table(
    "rate_limits",
    metadata,
    Column("endpoint", Text, primary_key=True),
    stamp("next_at"),
    prefixes=["UNLOGGED"],
)

permanent(payments, "balance_minor")
