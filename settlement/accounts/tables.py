"""What users import."""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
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
from sqlalchemy.dialects.postgresql import JSONB

from settlement.ledger.tables import flag, metadata, one_of, required, serial, stamp, words

accounts = Table(
    "accounts",
    metadata,
    Column("id", Text, primary_key=True),
    required("name"),
    required("email"),
    required("address"),
    required("country"),
    Column("state", Text),
    Column("tax_id", Text),
    Column("timezone", Text),
    required("seller"),
    Column("stripe_customer", Text),
    Column("payment_method", Text),
    Column("mandate", Text),
    Column("hold", Text),  # Why a person has stopped all charges to it.
    Column("collection", Text, nullable=False, server_default="automatic"),
    Column("terms_days", Integer),
    Column("po_number", Text),
    Column("cc", ARRAY(Text), nullable=False, server_default="{}"),
    Column("business", Boolean),
    flag("sez"),
    Column("import_id", BigInteger),  # The last one that changed it.
    one_of("collection", "automatic", "invoice"),
    CheckConstraint(
        "collection = 'invoice' OR stripe_customer IS NOT NULL", name="can_be_collected"
    ),
)

subscriptions = Table(
    "subscriptions",
    metadata,
    serial(),
    required("account", ForeignKey("accounts.id")),
    required("plan"),
    Column("first_day", Date, nullable=False),
    Column("last_day", Date),
    Column("seats", Integer, nullable=False),
    Column("subscription", Text, nullable=False, server_default="main"),
    Column("fee", Numeric),
    Column("trial_end", Date),
    Column("billed_through", Date),
    Column("inherits", ARRAY(Text), nullable=False, server_default="{}"),
    Column("import_id", BigInteger),  # Null if it came from a note, or from the first release.
    CheckConstraint("last_day >= first_day", name="ends_after_it_starts"),
    UniqueConstraint("account", "subscription", "first_day", name="subscriptions_start"),
)

adjustments = Table(
    "adjustments",
    metadata,
    serial(),
    required("account", ForeignKey("accounts.id")),
    required("kind"),
    Column("value", Numeric),
    Column("first_day", Date, nullable=False),
    Column("last_day", Date, nullable=False),
    words("reason"),
    Column("import_id", BigInteger),
    Column("months", Integer),
    Column("reach", Text),
    one_of("reach", "term", "dates"),
    one_of("kind", "waive_days", "percent_off", "amount_off"),
    CheckConstraint("last_day >= first_day", name="ends_after_it_starts"),
    Index("adjustments_account", "account"),
)

notes = Table(
    "notes",
    metadata,
    serial(),
    required("account", ForeignKey("accounts.id")),
    required("period"),
    required("note"),
    Column("import_id", BigInteger),
    Index("notes_account", "account", "period"),
)

charges = Table(
    "charges",
    metadata,
    serial(),
    required("account", ForeignKey("accounts.id")),
    Column("day", Date, nullable=False),
    required("description"),
    Column("amount", Numeric, nullable=False),
    Column("quantity", Numeric, nullable=False),
    Column("currency", Text),
    Column("reference", Text),  # The file's id for it.
    Column("import_id", BigInteger),
    Column("copy", Integer, nullable=False, server_default="1"),
    UniqueConstraint("account", "reference", name="charges_reference"),
)

# Imports take turns, so their ids are also the order in which they became visible.
imports = Table(
    "imports",
    metadata,
    serial(),
    required("kind"),
    required("file_name"),
    required("digest"),
    Column("fingerprint", Text),  # Of its usage rows without ids, in any order or spelling.
    stamp("at"),
    Column("rows", Integer),  # The first release didn't count them.
    flag("had_duplicates"),
    flag("is_final"),  # Nor did it keep what an import replaced.
    # Taking an import back changes what is stored, so that is an import too.
    Column("undoes", BigInteger, ForeignKey("imports.id")),
    words("person"),
    words("reason"),
    UniqueConstraint("undoes", name="imports_undone_once"),
)

# What an import changed or removed, in the table that is named for its kind. A migration that
# adds a required column to one of those tables must add it to these rows too.
replaced_rows = Table(
    "replaced_rows",
    metadata,
    Column("import_id", BigInteger, ForeignKey("imports.id"), nullable=False),
    Column("account", Text),
    Column("was", JSONB, nullable=False),
    Index("replaced_rows_import", "import_id"),
    Index("replaced_rows_account", "account"),
)

usage = Table(
    "usage",
    metadata,
    required("account"),
    required("meter"),
    Column("quantity", Numeric, nullable=False),
    Column("at", DateTime(timezone=True), nullable=False),
    Column("event_id", Text),
    Column("subscription", Text),
    Column("import_id", BigInteger, nullable=False),
    Index("usage_account", "account", "at"),
    Index(
        "usage_event",
        "account",
        "event_id",
        unique=True,
        postgresql_where=text("event_id IS NOT NULL"),
    ),
)

# Terms that were invoiced from a day other than the first paid one, and go on renewing from it.
anchors = Table(
    "anchors",
    metadata,
    Column("account", Text, ForeignKey("accounts.id"), primary_key=True),
    Column("first_paid_day", Date, primary_key=True),
    Column("anchor", Date, nullable=False),
)

# See `changes.py`.
changes = Table(
    "changes",
    metadata,
    serial(),
    required("account"),
    Column("since", Date, nullable=False),
    flag("unseen"),  # It was left unbilled at the time, so it needs approval.
    Index("changes_account", "account"),
)

# The span of time in which an import added or removed usage.
usage_changes = Table(
    "usage_changes",
    metadata,
    Column("account", Text, primary_key=True),
    Column("import_id", BigInteger, ForeignKey("imports.id"), primary_key=True),
    Column("first_at", DateTime(timezone=True), nullable=False),
    Column("last_at", DateTime(timezone=True), nullable=False),
)

rates = Table(
    "rates",
    metadata,
    Column("currency", Text, primary_key=True),
    Column("to_currency", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("rate", Numeric, nullable=False),
    Column("import_id", BigInteger),
    Column("until", Date),
    CheckConstraint("rate > 0", name="is_worth_something"),
)
