"""A rate's last day, and a hold on each account whose country may have been misread"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("rates", sa.Column("until", sa.Date))
    # `US` was stored as the US Virgin Islands, and `Korea` as North Korea.
    op.execute("""
        UPDATE accounts SET hold = concat_ws(' ', hold,
            'Its country is in doubt: ' || country || ' may be a misreading of ' || written
            || '. If it is, run: settlement correct-country ' || meant || ' '
            || CASE WHEN id ~ '^[A-Za-z0-9][A-Za-z0-9_.-]*$' THEN id ELSE 'ACCOUNT' END)
        FROM (VALUES ('VI', 'US', 'US'), ('KP', 'Korea', 'KR')) misread (stored, written, meant)
        WHERE country = stored AND email <> ''""")
