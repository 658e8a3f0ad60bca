"""Find the days that were billed, and let the import of another system's invoice be undone"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_index(
        "bills_days", "bills", ["period"], postgresql_where=sa.text("length(period) = 10")
    )
    # Every document that we numbered stays as permanent as it was.
    op.execute("""
        DROP TRIGGER permanent ON documents;
        CREATE TRIGGER permanent BEFORE UPDATE OR TRUNCATE ON documents
            FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
        CREATE TRIGGER permanent_if_ours BEFORE DELETE ON documents
            FOR EACH ROW WHEN (OLD.series <> '') EXECUTE FUNCTION refuse_change()""")
