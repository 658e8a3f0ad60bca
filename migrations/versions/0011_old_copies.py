"""A database knows when it is an old copy of itself"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("installation", sa.Column("identity", sa.Text))
    op.add_column("incidents", sa.Column("status", sa.Text))
    op.create_table(
        "restores",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
        sa.Column("finding", sa.Text, nullable=False),
        sa.Column("period", sa.Text),
        sa.Column("closed_by", sa.Text),
        sa.Column("closed_why", sa.Text, nullable=False, server_default=""),
        sa.Column("numbers", JSONB),
    )
    op.create_index(
        "restores_open",
        "restores",
        ["finding"],
        unique=True,
        postgresql_where=sa.text("closed_by IS NULL"),
    )
    # Until now, only stray payments showed a restore. One that is under way stays so.
    op.execute(
        r"""
        INSERT INTO restores (at, finding, period, closed_by)
        SELECT max(at), 'Stripe has payments for ' || period || ' that it lacks.', period,
               CASE WHEN every(closed_by IS NOT NULL) THEN max(closed_by) END
        FROM incidents WHERE kind = 'stray_payment' GROUP BY period ORDER BY 1;
        UPDATE incidents SET status = substring(detail FROM ', (\w+), made '),
                             detail = regexp_replace(detail, ' --adopt makes it .*', '')
        WHERE kind = 'stray_payment';
        UPDATE threads SET hold = 'restored' WHERE hold = 'stray'
        """
    )
