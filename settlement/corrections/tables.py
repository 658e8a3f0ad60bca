"""The tables that only this folder writes."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ForeignKey,
    Index,
    Table,
    Text,
    text,
)

from settlement.ledger.tables import flag, metadata, one_of, required, stamp, words

refunds = Table(
    "refunds",
    metadata,
    Column("id", Text, ForeignKey("threads.id"), primary_key=True),
    Column("ticket", Text, nullable=False, unique=True),
    required("bill_id", ForeignKey("bills.id")),
    Column("amount_minor", BigInteger),  # Null until the model has proposed one.
    Column("moves_money", Boolean, nullable=False, server_default="true"),  # Else only a note.
    Column("corrects", Text),  # Set if a run opened it, for a reduction: `fees` or `usage`.
    Column("adopted", Text),  # The provider's id for a refund that was made in its dashboard.
    flag("pays_back"),  # It is for the account's credit alone, and never has a credit note.
    Column("reference", Text),  # Of the transfer that paid that credit back.
    Column("from_credit_minor", BigInteger, nullable=False, server_default="0"),
    flag("needs_no_note"),  # Credit covered all of it, and it has been paid once.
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
    Index("refunds_waiting", "bill_id", postgresql_where=text("state = 'awaiting_approval'")),
)
