"""The record of each imported file. Imports take turns."""

from dataclasses import dataclass
from datetime import datetime

from settlement.ledger.sql import Sql

_LOCK = int.from_bytes(b"imports")

KEEP_GONE = """INSERT INTO replaced_rows (import_id, account, was)
    SELECT %(import_id)s, to_jsonb(gone) ->> 'account', to_jsonb(gone) FROM gone
    WHERE %(import_id)s::bigint IS NOT NULL"""
"""Follows `WITH gone AS (DELETE ... RETURNING *)`, so that the import can be taken back."""


@dataclass(frozen=True)
class Import:
    id: int
    kind: str
    file: str
    at: datetime
    rows: int | None
    """That it added or updated."""
    had_duplicates: bool
    is_final: bool
    undone_at: datetime | None
    undone_by: str | None

    def __str__(self) -> str:
        return f"{self.id} ({self.file})"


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


async def begin_undo(sql: Sql, undone: Import, person: str, reason: str) -> int:
    undo_id = await begin(sql, undone.kind, undone.file, "")
    await sql.run(
        """UPDATE imports SET undoes = %(undoes)s, person = %(person)s, reason = %(reason)s
           WHERE id = %(id)s""",
        id=undo_id,
        undoes=undone.id,
        person=person,
        reason=reason,
    )
    return undo_id


async def load_all(sql: Sql) -> dict[int, Import]:
    """Oldest first."""
    rows = await sql.all(
        """SELECT i.id, i.kind, i.file_name AS file, i.at, i.rows, i.had_duplicates, i.is_final,
                  u.at AS undone_at, u.person AS undone_by
           FROM imports i LEFT JOIN imports u ON u.undoes = i.id
           WHERE i.undoes IS NULL ORDER BY i.id"""
    )
    return {row.id: Import(**row._asdict()) for row in rows}
