"""Items: a record of which days were billed, and at what price"""

import sqlalchemy as sa
from alembic import context, op
from alembic.util import load_python_file
from sqlalchemy.dialects import postgresql

revision = "0012"
down_revision = "0011"


def _required(name: str, kind: object = sa.Text) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def _flag(name: str) -> sa.Column:
    return sa.Column(name, sa.Boolean, nullable=False, server_default="false")


def upgrade() -> None:
    op.add_column("subscriptions", sa.Column("billed_through", sa.Date))
    op.add_column(
        "subscriptions",
        sa.Column("inherits", sa.ARRAY(sa.Text), nullable=False, server_default="{}"),
    )
    op.add_column("adjustments", sa.Column("reach", sa.Text))
    op.create_check_constraint("known_reach", "adjustments", "reach IN ('term', 'dates')")
    op.add_column("charges", sa.Column("copy", sa.Integer, nullable=False, server_default="1"))
    op.add_column("bills", sa.Column("items", postgresql.JSONB))
    op.execute("""
        UPDATE replaced_rows r SET was = was - 'bill_id' || CASE kind
            WHEN 'charges' THEN '{"copy": 1}'::jsonb ELSE '{"inherits": []}' END
        FROM imports i WHERE i.id = r.import_id AND kind IN ('charges', 'subscriptions')""")
    op.create_table(
        "anchors",
        sa.Column("account", sa.Text, sa.ForeignKey("accounts.id"), primary_key=True),
        sa.Column("first_paid_day", sa.Date, primary_key=True),
        _required("anchor", sa.Date),
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        _required("account"),
        _required("since", sa.Date),
        _flag("unseen"),
    )
    op.create_index("changes_account", "changes", ["account"])
    op.create_table(
        "billed_months",
        sa.Column(
            "account", sa.Text, sa.ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("first_day", sa.Date, primary_key=True),
        _required("timezone"),
        _required("usage_from", sa.DateTime(timezone=True)),
        _required("usage_until", sa.DateTime(timezone=True)),
        _required("plans", postgresql.JSONB),
        sa.Column("adjustments", postgresql.JSONB),
    )
    op.create_table(
        "items",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        _required("account"),
        sa.Column("bill_id", sa.Text, sa.ForeignKey("bills.id")),
        sa.Column("cause", sa.Text),
        sa.Column("day", sa.Date, nullable=False, server_default=sa.text("CURRENT_DATE")),
        *map(_required, ("source", "kind", "subscription", "subject", "plan")),
        *map(_required, ("label", "remark", "working")),
        _required("quantity", sa.Numeric),
        sa.Column("price", sa.Numeric),
        _flag("negotiated"),
        _required("first_day", sa.Date),
        _required("last_day", sa.Date),
        _required("cadence"),
        _required("term_start", sa.Date),
        _required("term_end", sa.Date),
        _flag("at_renewal"),
        _required("currency"),
        _flag("includes_tax"),
        _required("sign", sa.Integer),
        _required("amount_minor", sa.BigInteger),
        sa.Column("net_minor", sa.BigInteger),
        sa.Column("tax_minor", sa.BigInteger),
    )
    op.create_index("items_account", "items", ["account", "term_end"])
    op.create_index("items_bill", "items", ["bill_id"])
    op.execute("""CREATE TRIGGER permanent BEFORE UPDATE OR DELETE OR TRUNCATE ON items
                  FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()""")

    given = context.config.attributes
    filling = load_python_file(context.script.dir, "to_items.py")  # This folder is not a package.
    given.setdefault("notices", []).extend(filling.fill(op.get_bind(), given.get("settings")))

    op.drop_column("charges", "bill_id")
    op.drop_table("billed_fees")
    op.drop_table("restatements")
