"""The tables that only this folder writes."""

from typing import get_args

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Computed,
    Date,
    ForeignKey,
    Index,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

from settlement.books.journal import Kind
from settlement.ledger.tables import (
    counter,
    metadata,
    one_of,
    permanent,
    required,
    serial,
    stamp,
    words,
)

journal = Table(
    "journal",
    metadata,
    serial(),
    required("cause"),
    required("kind"),
    required("event"),
    required("debit"),
    required("credit"),
    Column("amount_minor", BigInteger, nullable=False),
    required("currency"),
    required("seller"),
    Column("account", Text, ForeignKey("accounts.id")),
    Column("bill_id", Text, ForeignKey("bills.id")),
    Column("document", Text),
    words("reference"),
    Column("day", Date, nullable=False),
    # A trigger dates an entry after any closed month, and after the entry that it reverses.
    Column("happened_on", Date),  # The day that it would have had.
    Column("exchange", JSONB),  # Its rate, if it has no invoice to take one from.
    Column("clears_from", Date),  # Of an entry from before 0.3.0, which took no odd penny.
    stamp("at"),
    one_of("kind", *get_args(Kind), "granted", "cash"),
    CheckConstraint("(account IS NULL) = (kind = 'cash')", name="has_account"),
    CheckConstraint("amount_minor <> 0 AND debit <> credit", name="moves_something"),
    CheckConstraint(
        "(bill_id IS NOT NULL) = ('receivable' IN (debit, credit))", name="has_invoice"
    ),
    CheckConstraint("kind <> 'granted' OR reference <> ''", name="grants_are_signed"),
    UniqueConstraint("cause", "kind", "debit", "credit", name="journal_once"),
    Index("journal_account", "account"),
    Index("journal_bill", "bill_id"),
    Index("journal_cash", "document", postgresql_where=text("kind = 'cash'")),
    Index("journal_balance", "account", postgresql_where=text("'balance' IN (debit, credit)")),
)
permanent(journal)

# Each invoice's entries, summed. A trigger on the journal keeps it, so that the checks hold.
positions = Table(
    "positions",
    metadata,
    Column("bill_id", Text, ForeignKey("bills.id"), primary_key=True),
    *(Column(kind, BigInteger, nullable=False, server_default="0") for kind in get_args(Kind)),
    Column(
        "owed",
        BigInteger,
        Computed(
            "invoiced - credited - received + returned - withheld - written_off - credit_used"
            " - carried",
            persisted=True,
        ),
        nullable=False,
    ),
    counter("entries"),
    # The first release could issue an invoice for less than nothing.
    CheckConstraint("credited <= greatest(invoiced, 0)", name="credits_no_more_than_invoiced"),
    CheckConstraint("returned BETWEEN 0 AND received", name="returns_no_more_than_received"),
    CheckConstraint("written_off >= 0", name="recovers_no_more_than_written_off"),
)

# Written by `close`. Nothing more is dated on or before a seller's latest `last_day`.
closings = Table(
    "closings",
    metadata,
    Column("seller", Text, primary_key=True),
    Column("last_day", Date, primary_key=True),
    required("closed_by"),
    stamp("at"),
    Column("rates", JSONB, nullable=False),  # For its entries that were posted with none.
)
permanent(closings)
