"""Keep a statement's lines and a bank's charges, and let a refund come out of credit"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    # Earlier imports have no rows here. Their payments are recognised when a line comes again.
    op.create_table(
        "bank_lines",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("import_id", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("amount", sa.Numeric, nullable=False),
        sa.Column("withheld", sa.Numeric, nullable=False),
        sa.Column("currency", sa.Text),
        sa.Column("reference", sa.Text, nullable=False),
        sa.Column("invoice", sa.Text),
        sa.Column("account", sa.Text),
        sa.Column("bank_id", sa.Text),
        sa.Column("id_kind", sa.Text, nullable=False, server_default=""),
        sa.Column("balance", sa.Text, nullable=False, server_default=""),
        sa.Column("in_doubt", sa.Boolean, nullable=False, server_default="false"),
        sa.Column("reason", sa.Text, nullable=False, server_default=""),
        sa.Column("undoes", ARRAY(sa.BigInteger), nullable=False),
        sa.Column(
            "at", sa.DateTime(timezone=True), nullable=False, server_default=sa.text("now()")
        ),
        sa.Column("closed_by", sa.Text),
        sa.Column("closed_why", sa.Text, nullable=False, server_default=""),
        sa.CheckConstraint("kind IN ('payment', 'return', 'payout')", name="known_kind"),
    )
    op.create_index("bank_lines_day", "bank_lines", ["day"])
    op.create_index("bank_lines_bank_id", "bank_lines", ["bank_id"])

    line = sa.ForeignKey("bank_lines.id", ondelete="SET NULL")
    op.add_column("transfers", sa.Column("line_id", sa.BigInteger, line))
    op.create_index("transfers_line", "transfers", ["line_id"])
    op.add_column("refunds", sa.Column("reference", sa.Text))
    for table, name in (("transfers", "fee_minor"), ("refunds", "from_credit_minor")):
        op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    for name in ("pays_back", "needs_no_note"):
        op.add_column(
            "refunds", sa.Column(name, sa.Boolean, nullable=False, server_default="false")
        )
