"""Closed months, and what moves in the payment provider's balance"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.alter_column("journal", "account", nullable=True)
    op.add_column("journal", sa.Column("happened_on", sa.Date()))
    op.add_column("journal", sa.Column("exchange", JSONB()))
    # Only the rows that are there now get the default.
    next_month = sa.text("(date_trunc('month', now()) + interval '1 month')::date")
    op.add_column("journal", sa.Column("clears_from", sa.Date(), server_default=next_month))
    op.alter_column("journal", "clears_from", server_default=None)
    op.drop_constraint("known_kind", "journal", type_="check")
    op.create_check_constraint(
        "known_kind",
        "journal",
        "kind IN ('invoiced', 'credited', 'received', 'returned', 'withheld', 'written_off',"
        " 'credit_used', 'carried', 'granted', 'cash')",
    )
    op.create_check_constraint("has_account", "journal", "(account IS NULL) = (kind = 'cash')")
    op.create_index("journal_cash", "journal", ["document"], postgresql_where="kind = 'cash'")
    op.create_table(
        "closings",
        sa.Column("seller", sa.Text(), primary_key=True),
        sa.Column("last_day", sa.Date(), primary_key=True),
        sa.Column("closed_by", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), server_default=sa.func.now(), nullable=False),
        sa.Column("rates", JSONB(), nullable=False),
    )
    op.create_table(
        "balance_transactions",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("keys", ARRAY(sa.Text()), nullable=False),
        sa.Column("seller", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("amount_minor", sa.BigInteger(), nullable=False),
        sa.Column("fee_minor", sa.BigInteger(), nullable=False),
        sa.Column("currency", sa.Text(), nullable=False),
        sa.Column("source_minor", sa.BigInteger(), nullable=False),
        sa.Column("arrived_on", sa.Date()),
        sa.Column("bank_line", sa.BigInteger()),
        sa.Column("state", sa.Text(), server_default="new", nullable=False),
        sa.CheckConstraint(
            "state IN ('new', 'waiting', 'suspense', 'settled')", name="known_state"
        ),
    )
    op.create_index("balance_transactions_subject", "balance_transactions", ["subject"])
    op.create_table(
        "balance_checks",
        sa.Column("seller", sa.Text(), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), server_default=sa.func.now(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
    )
    op.execute(_TRIGGERS)


_TRIGGERS = """
CREATE TRIGGER permanent BEFORE UPDATE OR DELETE OR TRUNCATE ON closings
FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE FUNCTION date_entry() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    earliest date := (SELECT max(last_day) + 1 FROM closings WHERE seller = NEW.seller);
BEGIN
    IF NEW.amount_minor < 0 AND NEW.kind IN ('written_off', 'received', 'withheld', 'returned') THEN
        SELECT greatest(earliest, max(day)) INTO earliest FROM journal
        WHERE bill_id = NEW.bill_id AND kind = NEW.kind AND amount_minor > 0
          AND CASE WHEN right(NEW.cause, 9) = '/reversed' THEN cause || '/reversed' = NEW.cause
                   ELSE kind = 'written_off' OR reference = NEW.reference END;
    END IF;
    IF NEW.day < earliest THEN
        NEW.happened_on := NEW.day;
        NEW.day := earliest;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER date_entry BEFORE INSERT ON journal FOR EACH ROW EXECUTE FUNCTION date_entry();
"""
