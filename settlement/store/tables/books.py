"""What Settlement writes: bills, payments, documents, refunds and mail."""

from sqlalchemy import (
    BigInteger,
    Boolean,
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
from sqlalchemy.dialects.postgresql import JSON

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

installation = Table(
    "installation",
    metadata,
    Column("only_row", Boolean, primary_key=True, server_default="true"),
    required("region"),
    CheckConstraint("only_row", name="there_is_one"),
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
    Column("last_import", BigInteger),  # Usage from a later import is late.
    counter("edition"),  # Raised whenever a person changes what the draft is made from.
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
    one_of(
        "state",
        *("pending", "awaiting_approval", "processing", "unpaid"),
        *("paid", "carried", "written_off", "cancelled"),
    ),
    one_of("closing", "paid", "written_off"),
    CheckConstraint("total_minor = subtotal_minor - discount_minor + tax_minor", name="adds_up"),
    CheckConstraint("state <> 'cancelled' OR unwinding IS NOT NULL", name="cancelled_on_purpose"),
    UniqueConstraint("account", "period", "revision", name="bills_revisions"),
    Index(
        "bills_one_a_month",
        "account",
        "period",
        unique=True,
        postgresql_where=text("state <> 'cancelled'"),
    ),
    Index("bills_period", "period", "account"),
    Index(
        "bills_unusual",
        *("state", "period", "account"),
        postgresql_where=text("state NOT IN ('pending', 'paid')"),
    ),
)

# The commitment to collect a bill. From this row on, the amount can't change.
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
    counter("failures"),
    words("failure"),
    flag("failure_is_ours"),  # Our request was refused, so the customer isn't told.
    flag("retryable"),
    instant("retry_at"),
    stamp("changed_at"),
    one_of(
        "status",
        *("not_needed", "carried", "new", "processing", "succeeded", "declined", "cancelled"),
    ),
    CheckConstraint("amount_minor >= 0", name="collects_no_less_than_nothing"),
    CheckConstraint(
        "intent_id IS NOT NULL OR status NOT IN ('processing', 'succeeded')",
        name="money_moves_through_the_stored_intent",
    ),
)

# Append-only. An account's balance is the sum: positive is owed to us, negative is credit.
balance_entries = Table(
    "balance_entries",
    metadata,
    Column("key", Text, primary_key=True),
    required("account", ForeignKey("accounts.id")),
    required("currency"),
    Column("amount_minor", BigInteger, nullable=False),
    Column("bill_id", Text, ForeignKey("bills.id")),
    required("reason"),
    stamp("at"),
    Index("balance_entries_account", "account"),
)

series = Table(
    "series",
    metadata,
    Column("seller", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("last", BigInteger, nullable=False),
)

# Append-only: invoices and credit notes.
documents = Table(
    "documents",
    metadata,
    Column("number", Text, primary_key=True),
    required("kind"),
    Column("cause", Text, nullable=False, unique=True),  # One document for each cause.
    required("bill_id", ForeignKey("bills.id")),
    required("seller"),
    required("series"),
    Column("sequence", BigInteger, nullable=False),
    Column("issued_on", Date, nullable=False),
    stamp("issued_at"),
    Column("total_minor", BigInteger, nullable=False),
    Column("body", JSON, nullable=False),
    one_of("kind", "invoice", "credit_note"),
    CheckConstraint("kind <> 'invoice' OR cause = bill_id", name="one_invoice_a_bill"),
    UniqueConstraint("seller", "kind", "series", "sequence", name="documents_sequence"),
    Index("documents_bill", "bill_id"),
)

refunds = Table(
    "refunds",
    metadata,
    Column("id", Text, ForeignKey("threads.id"), primary_key=True),
    Column("ticket", Text, nullable=False, unique=True),
    required("bill_id", ForeignKey("bills.id")),
    Column("amount_minor", BigInteger),  # Null until the model has proposed one.
    words("reason"),
    required("requested_by"),
    Column("message", Text),
    words("quote"),
    Column("state", Text, nullable=False, server_default="requested"),
    words("detail"),
    flag("reserved"),  # Its amount counts against the payment.
    stamp("requested_at"),
    one_of(
        "state",
        *("requested", "awaiting_approval", "granted", "processing"),
        *("refunded", "failed", "refused"),
    ),
    CheckConstraint("amount_minor > 0", name="refunds_something"),
    CheckConstraint(
        "reserved OR state IN ('requested', 'failed', 'refused')", name="reserved_before_paid"
    ),
    Index("refunds_bill", "bill_id"),
)

# The outbox. A message is written with the fact that it reports, and sent later.
messages = Table(
    "messages",
    metadata,
    Column("id", Text, primary_key=True),
    required("thread_id", ForeignKey("threads.id")),
    required("bill_id", ForeignKey("bills.id")),
    required("kind"),
    required("document_cause"),
    words("detail"),
    required("status"),
    words("problem"),
    stamp("created_at"),
    one_of("kind", "receipt", "payment_failed", "credit_note"),
    one_of("status", "pending", "sending", "sent", "unknown", "failed", "dropped"),
    Index("messages_bill", "bill_id"),
    Index("messages_stuck", "status", postgresql_where=text("status IN ('unknown', 'failed')")),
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
    stamp("at"),
    Column("closed_by", Text),
    words("closed_why"),
    one_of("kind", "stray_payment", "dispute", "refund_failed", "paid_twice"),
    UniqueConstraint("kind", "provider_id", name="incidents_once"),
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
