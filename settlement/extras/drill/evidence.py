"""What a drill is judged on: the sandbox's records, and beside them what our books claim."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import psycopg
from psycopg.rows import class_row

from providers.sandbox import Records
from settlement.config import Workspace
from settlement.database.connect import open_database
from settlement.extras.drill.cases import Case
from settlement.extras.drill.model import Statement
from settlement.extras.receivables.statement import statement
from settlement.reports.needs import Need, needs


@dataclass(frozen=True)
class Document:
    account: str
    bill_id: str
    kind: str
    number: str
    sequence: int
    total_minor: int
    digest: str


@dataclass(frozen=True)
class Thread:
    """A bill, a refund or a notice."""

    id: str
    kind: str
    account: str
    state: str | None
    ticket: str | None
    finished: bool
    approvals: int
    """How often a person was asked, and said yes."""
    model_calls: int


@dataclass(frozen=True)
class Evidence:
    records: Records
    documents: tuple[Document, ...]
    seen_earlier: tuple[Document, ...]
    """The documents as they stood between kills."""
    threads: tuple[Thread, ...]
    needs: tuple[Need, ...]
    statements: Mapping[str, Statement]
    """By account, for those that have one."""

    def about(self, case: Case) -> Self:
        records, customer, account = self.records, case.customer, case.account
        return replace(
            self,
            records=replace(
                records,
                intents=tuple(each for each in records.intents if each.customer == customer),
                charges=tuple(each for each in records.charges if each.customer == customer),
                refunds=tuple(each for each in records.refunds if each.customer == customer),
                requests=tuple(r for r in records.requests if r.subject in (customer, case.email)),
                mails=tuple(each for each in records.mails if each.recipient == case.email),
                model_calls=tuple(c for c in records.model_calls if case.signature in c.text),
            ),
            documents=tuple(each for each in self.documents if each.account == account),
            seen_earlier=tuple(each for each in self.seen_earlier if each.account == account),
            threads=tuple(each for each in self.threads if each.account == account),
            needs=tuple(each for each in self.needs if each.account == account),
        )


def connect(workspace: Workspace) -> psycopg.Connection:
    return psycopg.connect(workspace.environment["SETTLEMENT_DATABASE_URL"], autocommit=True)


def documents(connection: psycopg.Connection) -> list[Document]:
    return list(
        connection.cursor(row_factory=class_row(Document)).execute(
            """SELECT account, bill_id, kind, number, sequence, d.total_minor,
                      md5(d::text) AS digest
               FROM documents d JOIN bills b ON b.id = bill_id"""
        )
    )


_THREADS = """
    SELECT t.id, kind, account, r.ticket, finished_at IS NOT NULL AS finished,
           CASE kind WHEN 'bill' THEN b.state ELSE r.state END AS state,
           (SELECT count(*) FROM thread_log
            WHERE thread_id = t.id AND event = 'approved') AS approvals,
           coalesce((SELECT spent FROM budgets
                     WHERE name = 'model_calls_per_bill' AND scope = t.id), 0) AS model_calls
    FROM threads t LEFT JOIN refunds r USING (id)
         JOIN bills b ON b.id = coalesce(
             r.bill_id, (SELECT bill_id FROM messages WHERE thread_id = t.id LIMIT 1), t.id)
    -- When a day's bill and its month's race, the loser has nothing to charge, and is dropped.
    WHERE NOT (b.state = 'cancelled' AND b.total_minor IS NOT DISTINCT FROM 0)
    ORDER BY b.revision, t.id"""


async def gather(workspace: Workspace, records: Records, seen: Collection[Document]) -> Evidence:
    async with open_database(workspace) as database, database.session() as sql:
        threads = [Thread(**row._asdict()) for row in await sql.all(_THREADS)]
        waiting = await needs(sql)
        statements = {
            account: {n.removesuffix("_minor"): v for n, v in vars(each).items() if n != "currency"}
            for account in {thread.account for thread in threads}
            for each in (await statement(sql, account)).balances
        }
    with connect(workspace) as connection:
        issued = documents(connection)
    return Evidence(records, tuple(issued), tuple(seen), tuple(threads), tuple(waiting), statements)
