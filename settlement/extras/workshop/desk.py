"""Settlement as a person drives it, for scripts that read from top to bottom."""

import asyncio
import csv
import signal
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from settlement.billing.periods import Period
from settlement.config import Workspace
from settlement.database.connect import open_database
from settlement.decisions import approvals
from settlement.decisions.approvals import Approval
from settlement.extras.drill.forks import Fork
from settlement.extras.workshop.practice import MONTH, Rows
from settlement.gate import Signature, Target
from settlement.importing.files import Kind, import_file
from settlement.ledger.sql import Database, Row, Sql
from settlement.reports import status

Result = TypeVar("Result")

APPROVER = "finance-lead"


class Desk:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def load(self, kind: Kind, rows: Rows) -> None:
        path = self.workspace.folder / f"{kind}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        self.do(lambda database: import_file(database, self.workspace.settings, kind, path))

    def run(self, *, for_ever: bool = False) -> Fork:
        """A new process that does what `settlement run` does. Its result counts its endings."""
        return Fork(_work, self.workspace, for_ever)

    def bills(self) -> list[status.Summary]:
        return self._read(lambda sql: status.summaries(sql, MONTH))

    def approvals(self) -> list[Approval]:
        return self._read(approvals.pending)

    def approve(self, target: Target) -> None:
        settings, by = self.workspace.settings, Signature(APPROVER)
        self.do(lambda database: approvals.decide(database, settings, target, "approved", by))

    def query(self, text: str) -> list[Row]:
        return self._read(lambda sql: sql.all(text))

    def do(self, operation: Callable[[Database], Awaitable[Result]]) -> Result:
        async def connected() -> Result:
            async with open_database(self.workspace) as database:
                return await operation(database)

        return asyncio.run(connected())

    def _read(self, query: Callable[[Sql], Awaitable[Result]]) -> Result:
        async def read(database: Database) -> Result:
            async with database.session() as sql:
                return await query(sql)

        return self.do(read)


async def _work(workspace: Workspace, for_ever: bool) -> Counter[str]:
    from settlement.agent.start import start_worker  # Only the worker needs LangGraph.

    async with start_worker(workspace) as worker:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.drain)
        await worker.open_month(Period.parse(MONTH))
        await (worker.serve() if for_ever else worker.work())
        return Counter(worker.endings.elements())
