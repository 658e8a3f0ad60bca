"""The check that stops a pipeline when a statement touches no row"""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("""
        CREATE FUNCTION require_row(touched bigint) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            IF touched = 0 THEN
                RAISE 'The statement touched no row.' USING ERRCODE = 'SE001';
            END IF;
        END $$""")
