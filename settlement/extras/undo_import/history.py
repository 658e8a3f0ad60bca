"""The imports on record, and which of them have been taken back."""

from dataclasses import dataclass
from datetime import datetime

from settlement.accounts import imports
from settlement.ledger.sql import Sql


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


async def load_all(sql: Sql) -> dict[int, Import]:
    """Oldest first."""
    rows = await sql.all(
        """SELECT i.id, i.kind, i.file_name AS file, i.at, i.rows, i.had_duplicates, i.is_final,
                  u.at AS undone_at, u.person AS undone_by
           FROM imports i LEFT JOIN imports u ON u.undoes = i.id
           WHERE i.undoes IS NULL ORDER BY i.id"""
    )
    return {row.id: Import(**row._asdict()) for row in rows}


async def begin_undo(sql: Sql, undone: Import, person: str, reason: str) -> int:
    undo_id = await imports.begin(sql, undone.kind, undone.file, "")
    await sql.run(
        """UPDATE imports SET undoes = %(undoes)s, person = %(person)s, reason = %(reason)s
           WHERE id = %(id)s""",
        id=undo_id,
        undoes=undone.id,
        person=person,
        reason=reason,
    )
    return undo_id
