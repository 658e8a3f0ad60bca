"""The tables that only this folder writes."""

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Date,
    ForeignKey,
    Index,
    Table,
    Text,
    UniqueConstraint,
)
from sqlalchemy.dialects.postgresql import JSON

from settlement.ledger.tables import metadata, one_of, permanent, required, stamp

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
    Column("due_on", Date),  # If not the day of issue.
    stamp("issued_at"),
    Column("total_minor", BigInteger, nullable=False),
    Column("body", JSON, nullable=False),
    one_of("kind", "invoice", "credit_note"),
    CheckConstraint(
        "kind <> 'invoice' OR cause = bill_id OR body ->> 'replaces' IS NOT NULL",
        name="one_invoice_a_bill",
    ),
    UniqueConstraint("seller", "kind", "series", "sequence", name="documents_sequence"),
    Index("documents_bill", "bill_id"),
)

permanent(documents)  # But for another system's invoice, whose import can be undone.
