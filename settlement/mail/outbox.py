"""Mail that is written with the fact it reports, and sent later."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from settlement.billing.drafts import Document
from settlement.bills.bills import INVOICE_CAUSE
from settlement.documents import documents
from settlement.documents.view import View
from settlement.ledger import leases
from settlement.ledger.sql import Sql

Kind = Literal["receipt", "invoice", "reminder", "payment_failed", "credit_note"]
DEMANDS: tuple[Kind, ...] = ("reminder", "payment_failed")
"""True only while the invoice is owed."""
Status = Literal["pending", "sending", "sent", "unknown", "failed", "dropped"]

IN_DOUBT = "It was being handed to the mail server, and no reply was recorded."
FORGOTTEN = "A run that the database has forgotten may have sent it."


class Withdrawn(Exception):
    """The message was dropped, or put in doubt, between loading it and sending it."""


@dataclass(frozen=True)
class Message:
    id: str
    kind: Kind
    status: Status
    detail: str
    created_at: datetime
    settled_minor: int
    """What had come off the invoice by then, apart from the amount that this is about."""
    seller: str
    recipient: str
    """The account's address today, so that correcting it and resending works."""
    has_copies: bool
    document: Document
    view: View | None = None
    """What its templates show, if that is not the document as it was issued."""


_IS_STILL_TRUE = f"""(m.kind = 'credit_note' OR EXISTS (
    SELECT FROM bills b LEFT JOIN positions p ON p.bill_id = b.id
    WHERE b.id = m.bill_id AND unwinding IS NULL
      AND (m.kind = 'receipt' OR m.document_cause = {INVOICE_CAUSE})
      AND (m.kind IN ('receipt', 'invoice') OR closing IS NULL AND owed > 0)))"""


def effect_kind(kind: Kind) -> str:
    """The name of this kind of mail as an effect, where `invoice` means issuing one."""
    return "invoice_mail" if kind == "invoice" else kind


def buffer(
    sql: Sql,
    thread_id: str,
    kind: Kind,
    bill_id: str,
    document_cause: str,
    *,
    detail: str = "",
    status: Status = "pending",
    settled_minor: int = 0,
    recipient: str | None = None,
) -> None:
    """Put a message in the outbox, for this thread to send.

    A thread sends at most one message, whose id is also its effect's identity.
    """
    sql.queue(
        """INSERT INTO messages (id, thread_id, kind, bill_id, document_cause, detail, status,
                                 problem, settled_minor, recipient)
           VALUES (%(id)s, %(thread)s, %(kind)s, %(bill_id)s, %(cause)s, %(detail)s, %(status)s,
                   %(problem)s, %(settled)s, %(recipient)s)
           ON CONFLICT DO NOTHING""",
        id=f"{thread_id}/{effect_kind(kind)}",
        thread=thread_id,
        kind=kind,
        bill_id=bill_id,
        cause=document_cause,
        detail=detail,
        status=status,
        settled=settled_minor,
        recipient=recipient,
        problem=FORGOTTEN if status == "unknown" else "",
    )


async def notify(
    sql: Sql,
    thread_id: str,
    kind: Kind,
    bill_id: str,
    document_cause: str,
    *,
    detail: str = "",
    status: Status = "pending",
    recipient: str | None = None,
) -> None:
    """Queue a message on a thread of its own.

    Mail can't be taken back, so each message is the last node of a thread.
    """
    await leases.enqueue(sql, "notice", thread_id)
    row = await sql.one(
        """SELECT total_minor + coalesce((body ->> 'balance_minor')::bigint, 0)
                  - owed - written_off AS minor
           FROM documents JOIN positions USING (bill_id)
           WHERE cause = %(cause)s AND kind = 'invoice'""",
        cause=document_cause,
    )
    about = (thread_id, kind, bill_id, document_cause)
    settled_minor = row.minor if row else 0
    buffer(
        sql, *about, detail=detail, status=status, settled_minor=settled_minor, recipient=recipient
    )


async def copy(sql: Sql, message_id: str) -> None:
    """Queue a copy for each `cc` address.

    Each copy is a message of its own, so one bad address costs nobody else theirs.
    """
    row = await sql.one(
        """SELECT kind, cc FROM messages m JOIN bills b ON b.id = bill_id
               JOIN accounts a ON a.id = account WHERE m.id = %(id)s AND recipient IS NULL""",
        id=message_id,
    )
    for number, address in enumerate(row.cc if row else (), 1):
        thread_id = f"{message_id}/copy-{number}"
        await leases.enqueue(sql, "notice", thread_id)
        sql.queue(
            """INSERT INTO messages (id, thread_id, kind, bill_id, document_cause, detail, status,
                                     settled_minor, recipient)
               SELECT %(copy)s, %(thread)s, kind, bill_id, document_cause, detail,
                      'pending', settled_minor, %(address)s
               FROM messages WHERE id = %(id)s ON CONFLICT DO NOTHING""",
            id=message_id,
            copy=f"{thread_id}/{effect_kind(row.kind)}",
            thread=thread_id,
            address=address,
        )


async def unsent(sql: Sql, thread_id: str) -> Message | None:
    """The message that this thread has still to send, if any.

    A cancelled bill's receipt doesn't count: `withdraw` deals with it.
    """
    row = await sql.one(
        f"""SELECT m.id, m.kind, m.status, m.detail, m.created_at, m.settled_minor, b.seller,
                   coalesce(m.recipient, a.email) AS recipient,
                   cardinality(a.cc) > 0 AS has_copies,
                   {documents.COLUMNS}
            FROM messages m JOIN documents d ON d.cause = m.document_cause
                 JOIN bills b ON b.id = m.bill_id JOIN accounts a ON a.id = b.account
            WHERE m.thread_id = %(id)s AND m.status IN ('pending', 'sending')
              AND (m.thread_id <> b.id OR b.unwinding IS NULL)""",
        id=thread_id,
    )
    if row is None:
        return None
    named = {each.name: getattr(row, each.name) for each in fields(Message)[:-2]}
    return Message(**named, document=documents.from_row(row))


def begin_sending(sql: Sql, message_id: str) -> None:
    sql.queue(
        f"""UPDATE messages m SET status = 'sending'
            WHERE id = %(id)s AND status IN ('pending', 'sending') AND {_IS_STILL_TRUE}""",
        or_else=Withdrawn(),
        id=message_id,
    )


def mark(sql: Sql, message_id: str, status: Status, problem: str = "") -> None:
    sql.queue(
        "UPDATE messages SET status = %(status)s, problem = %(problem)s WHERE id = %(id)s",
        id=message_id,
        status=status,
        problem=problem,
    )


async def give_up(sql: Sql, message_id: str, status: Status, problem: str) -> None:
    """Stop trying to send a message, unless an outcome has been recorded since it was loaded."""
    await sql.run(
        """UPDATE messages SET status = %(status)s, problem = %(problem)s
           WHERE id = %(id)s AND status IN ('pending', 'sending')""",
        id=message_id,
        status=status,
        problem=problem,
    )


async def decide(sql: Sql, message_id: str, *, resend: bool) -> Status | None:
    """A person's word on stuck mail. What is no longer true is dropped, whatever they said."""
    row = await sql.one(
        f"""UPDATE messages m SET problem = '',
                status = CASE WHEN %(resend)s AND {_IS_STILL_TRUE} THEN 'pending' ELSE 'dropped' END
            WHERE id = %(id)s AND status IN ('unknown', 'failed') RETURNING status""",
        id=message_id,
        resend=resend,
    )
    return row.status if row else None


async def doubt_unsent(sql: Sql, paid_intents: list[str]) -> None:
    """After a restore: mail that was waiting, and receipts for payments that have ended since."""
    await sql.run(
        """INSERT INTO messages (id, thread_id, kind, bill_id, document_cause, status)
           SELECT id || '/receipt', id, 'receipt', id, id, 'pending'
           FROM bills JOIN payments ON bill_id = id
           WHERE intent_id = ANY(%(intents)s) AND state <> 'paid' AND unwinding IS NULL
           ON CONFLICT DO NOTHING""",
        intents=paid_intents,
    )
    await sql.run(
        "UPDATE messages SET status = 'unknown', problem = %(problem)s WHERE status = 'pending'",
        problem=FORGOTTEN,
    )


async def has_told(sql: Sql, bill_id: str) -> bool:
    """Whether the customer has, or may have, any mail about this bill."""
    query = """SELECT FROM messages
               WHERE bill_id = %(id)s AND status IN ('sending', 'sent', 'unknown')"""
    return bool(await sql.run(query, id=bill_id))


def forget_receipt(sql: Sql, bill_id: str) -> None:
    """Drop the unsent receipt of a bill that isn't paid after all. It is written again later."""
    sql.queue("DELETE FROM messages WHERE thread_id = %(id)s AND status = 'pending'", id=bill_id)


async def drop_unsent(sql: Sql, bill_id: str, *kinds: Kind) -> None:
    await sql.run(
        """UPDATE messages SET status = 'dropped'
           WHERE bill_id = %(id)s AND kind = ANY(%(kinds)s) AND status IN ('pending', 'failed')""",
        id=bill_id,
        kinds=list(kinds),
    )


async def withdraw(sql: Sql, bill_id: str) -> None:
    """Drop a cancelled bill's unsent mail. A receipt that was on its way stays in doubt."""
    await drop_unsent(sql, bill_id, "receipt", "invoice", *DEMANDS)
    await sql.run(
        """UPDATE messages SET status = 'unknown', problem = %(problem)s
           WHERE thread_id = %(id)s AND status = 'sending'""",
        id=bill_id,
        problem=IN_DOUBT,
    )


def erase_addresses(sql: Sql, bill_id: str) -> None:
    """Erase who its mail went to, and the mail server's replies, which can quote the address."""
    sql.queue(
        "UPDATE messages SET recipient = NULL, problem = '' WHERE bill_id = %(id)s", id=bill_id
    )
