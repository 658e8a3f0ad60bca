"""The record of each imported file. Imports take turns."""

from settlement.ledger.sql import Sql

_LOCK = int.from_bytes(b"imports")

KEEP_GONE = """INSERT INTO replaced_rows (import_id, account, was)
    SELECT %(import_id)s, to_jsonb(gone) ->> 'account', to_jsonb(gone) FROM gone
    WHERE %(import_id)s::bigint IS NOT NULL"""
"""Follows `WITH gone AS (DELETE ... RETURNING *)`, so that the import can be taken back."""


async def take_turn(sql: Sql) -> None:
    await sql.run(f"SELECT pg_advisory_xact_lock({_LOCK})")


async def begin(sql: Sql, kind: str, file_name: str, digest: str) -> int:
    """Record a new import, and return its id.

    The id is drawn in its turn, so imports become visible in the order of their ids.
    """
    await take_turn(sql)
    row = await sql.one(
        """INSERT INTO imports (kind, file_name, digest) VALUES (%(kind)s, %(name)s, %(digest)s)
           RETURNING id""",
        kind=kind,
        name=file_name,
        digest=digest,
    )
    return int(row.id)


async def finish(sql: Sql, import_id: int, stored: int, duplicates: int) -> None:
    await sql.run(
        "UPDATE imports SET rows = %(rows)s, had_duplicates = %(any)s WHERE id = %(id)s",
        id=import_id,
        rows=stored,
        any=duplicates > 0,
    )
