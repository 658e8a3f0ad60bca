"""Show what a decision will do before it counts, by making it and rolling it back.

So a preview needs no arithmetic of its own, and what is confirmed is exactly what was shown.
"""

import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from settlement.billing.money import spoken
from settlement.extras.dashboard.additions import Form
from settlement.ledger.sql import Database, Sql

_FREE = ("seen", "by", "why", "at")  # The fields that may change between looking and confirming.


class Within(Database):
    """Stands in for the database, so that all that an operation does is in one open transaction."""

    def __init__(self, sql: Sql) -> None:
        self.sql = sql

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Sql]:
        yield self.sql
        await self.sql.run("SELECT")  # Sends what is queued, as a commit would.

    session = snapshot = transaction


@dataclass
class Preview(Exception):
    """The figures that a person must see. It is raised until they have."""

    database: Within
    figures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    basis: str = ""
    """Whatever else is on the page, and mustn't change before it is confirmed."""
    digest: str = ""

    def show(self, label: str, amount_minor: int, currency: str) -> None:
        self.figures[label] = spoken(amount_minor, currency)


@asynccontextmanager
async def previewing(database: Database, form: Form) -> AsyncIterator[Preview]:
    """Work on the preview's `database`, and call nothing outside it.

    It commits only if the form confirms these very figures, for these very fields.
    """
    async with database.transaction() as sql:
        yield (preview := Preview(Within(sql)))
        asked = {name: value for name, value in form.items() if value and name not in _FREE}
        shown = json.dumps([asked, preview.figures, preview.notes, preview.basis], sort_keys=True)
        preview.digest = hashlib.sha256(shown.encode()).hexdigest()
        if form.get("seen") != preview.digest:
            raise preview
