"""The tables that only this folder writes."""

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    ForeignKey,
    Index,
    Integer,
    Numeric,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.dialects.postgresql import JSON, JSONB

from settlement.bills.states import TRANSITIONS
from settlement.ledger.tables import (
    counter,
    flag,
    metadata,
    one_of,
    permanent,
    required,
    serial,
    words,
)

bills = Table(
    "bills",
    metadata,
    Column("id", Text, ForeignKey("threads.id"), primary_key=True),
    required("account", ForeignKey("accounts.id")),
    required("period"),
    Column("revision", Integer, nullable=False),
    required("seller"),
    Column("state", Text, nullable=False, server_default="pending"),
    words("reason"),
    Column("inputs", JSON),
    Column("last_import", BigInteger),  # The last that its inputs had seen.
    Column("items", JSONB),  # Its draft's, until they are invoiced.
    counter("edition"),  # The draft's version, raised when a person changes what it is made from.
    Column("reading", JSON),
    Column("draft", JSON),
    Column("digest", Text),
    Column("currency", Text),
    Column("subtotal_minor", BigInteger),
    Column("discount_minor", BigInteger),
    Column("tax_minor", BigInteger),
    Column("total_minor", BigInteger),
    Column("closing", Text),  # A person has said that the card is no longer the way to be paid.
    Column("unwinding", Text),  # Why it is being cancelled. Never unset.
    Column("adopted_payment", Text),  # Made by a run that the database has forgotten.
    Column("adopted_number", BigInteger),
    Column("successor", Text),
    Column("joined", Text),
    Column("reissued_as", Text),  # The cause of the invoice that has replaced its first.
    one_of("state", *TRANSITIONS),
    one_of("closing", "paid", "written_off"),
    CheckConstraint("total_minor = subtotal_minor - discount_minor + tax_minor", name="adds_up"),
    CheckConstraint(
        "(state IN ('cancelling', 'cancelled')) = (unwinding IS NOT NULL)",
        name="cancelled_on_purpose",
    ),
    UniqueConstraint("account", "period", "revision", name="bills_revisions"),
    Index(
        "bills_one_a_month",
        "account",
        "period",
        unique=True,
        postgresql_where=text("state <> 'cancelled'"),
    ),
    Index("bills_period", "period", "account"),
    Index("bills_days", "period", postgresql_where=text("length(period) = 10")),
    Index(
        "bills_unusual",
        *("state", "period", "account"),
        postgresql_where=text("state NOT IN ('pending', 'paid')"),
    ),
)

# The months that have been run, with or without a bill.
months = Table("months", metadata, Column("period", Text, primary_key=True))

# A month that has been run, as it was for one account.
billed_months = Table(
    "billed_months",
    metadata,
    Column("account", Text, ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("first_day", Date, primary_key=True),
    required("timezone"),
    Column("usage_from", DateTime(timezone=True), nullable=False),
    Column("usage_until", DateTime(timezone=True), nullable=False),
    Column("plans", JSONB, nullable=False),
    Column("adjustments", JSONB),  # Read from its notes.
)

# Append-only: what has been billed. See `billing/items.py`.
items = Table(
    "items",
    metadata,
    serial(),
    required("account"),
    Column("bill_id", Text, ForeignKey("bills.id")),
    Column("cause", Text),  # Of its invoice or credit note, if it has one.
    Column("day", Date, nullable=False, server_default=text("CURRENT_DATE")),
    *map(required, ("source", "kind", "subscription", "subject", "plan")),
    *map(required, ("label", "remark", "working")),
    Column("quantity", Numeric, nullable=False),
    Column("price", Numeric),
    flag("negotiated"),
    Column("first_day", Date, nullable=False),
    Column("last_day", Date, nullable=False),
    required("cadence"),
    Column("term_start", Date, nullable=False),
    Column("term_end", Date, nullable=False),
    flag("at_renewal"),
    required("currency"),
    flag("includes_tax"),
    Column("sign", Integer, nullable=False),
    Column("amount_minor", BigInteger, nullable=False),
    Column("net_minor", BigInteger),  # Its part of its document, before tax.
    Column("tax_minor", BigInteger),
    Index("items_account", "account", "term_end"),
    Index("items_bill", "bill_id"),
)

permanent(items)
