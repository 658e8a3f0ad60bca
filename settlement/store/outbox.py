"""Mail that is written with the fact it reports, and sent later."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from settlement.billing.drafts import Document
from settlement.ledger.sql import Sql
from settlement.store import documents

Kind = Literal["receipt", "payment_failed", "credit_note"]
Status = Literal["pending", "sending", "sent", "unknown", "failed", "dropped"]


@dataclass(frozen=True)
class Message:
    id: str
    kind: Kind
    status: Status
    detail: str
    created_at: datetime
    recipient: str
    """The account's address today, so that correcting it and resending works."""
    document: Document


async def buffer(
    sql: Sql,
    thread_id: str,
    kind: Kind,
    *,
    bill_id: str,
    document_cause: str,
    detail: str = "",
    status: Status = "pending",
) -> None:
    """A thread sends at most one message of a kind, so its id is also its effect's identity."""
    await sql.run(
        """INSERT INTO messages (id, thread_id, kind, bill_id, document_cause, detail, status)
           VALUES (%(id)s, %(thread)s, %(kind)s, %(bill_id)s, %(cause)s, %(detail)s, %(status)s)
           ON CONFLICT DO NOTHING""",
        id=f"{thread_id}/{kind}",
        thread=thread_id,
        kind=kind,
        bill_id=bill_id,
        cause=document_cause,
        detail=detail,
        status=status,
    )


async def unsent(sql: Sql, thread_id: str, kind: Kind) -> Message | None:
    row = await sql.one(
        f"""SELECT m.id, m.status, m.detail, m.created_at, a.email, {documents.COLUMNS}
            FROM messages m JOIN documents d ON d.cause = m.document_cause
                 JOIN bills b ON b.id = m.bill_id JOIN accounts a ON a.id = b.account
            WHERE m.id = %(id)s AND m.status IN ('pending', 'sending')""",
        id=f"{thread_id}/{kind}",
    )
    if row is None:
        return None
    document = documents.from_row(row)
    return Message(row.id, kind, row.status, row.detail, row.created_at, row.email, document)


async def begin_sending(sql: Sql, message_id: str) -> bool:
    """False once it has been dropped, or its bill is being cancelled."""
    return bool(
        await sql.run(
            """UPDATE messages m SET status = 'sending'
               WHERE id = %(id)s AND status IN ('pending', 'sending')
                 AND (kind = 'credit_note'
                      OR (SELECT unwinding IS NULL FROM bills WHERE id = m.bill_id))""",
            id=message_id,
        )
    )


async def mark(sql: Sql, message_id: str, status: Status, problem: str = "") -> None:
    await sql.run(
        "UPDATE messages SET status = %(status)s, problem = %(problem)s WHERE id = %(id)s",
        id=message_id,
        status=status,
        problem=problem,
    )


async def drop_unsent(sql: Sql, bill_id: str, *kinds: Kind) -> None:
    await sql.run(
        """UPDATE messages SET status = 'dropped'
           WHERE bill_id = %(id)s AND kind = ANY(%(kinds)s) AND status IN ('pending', 'failed')""",
        id=bill_id,
        kinds=list(kinds),
    )
