"""Tickets: each gives part of an invoice back, with a credit note and usually with money."""

from dataclasses import dataclass
from typing import Literal

from settlement.bills import bills
from settlement.bills.bills import INVOICE_CAUSE, key_part
from settlement.books import journal
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.ledger import attempts, grants, leases
from settlement.ledger.grants import Subject
from settlement.ledger.sql import Sql
from settlement.notes.read import ERASED

State = Literal[
    "requested", "awaiting_approval", "granted", "processing", "refunded", "failed", "refused"
]
# Two ways for a ticket to end as `refused` although its money goes back.
CANCELLED = "The bill was cancelled."
CLOSED = "Closed by a person."

IS_CREDITED = "(r.needs_no_note OR EXISTS (SELECT FROM documents WHERE cause = r.id))"
"""Its invoice's side is done, so if its refund fails, the customer is still owed the money."""


@dataclass(frozen=True)
class Ticket:
    id: str
    ticket: str
    bill_id: str
    invoice: str
    first_invoice: str
    """Its number before any reissue, which an approval stays bound to."""
    currency: str
    amount_minor: int
    """Zero until the model has proposed one."""
    reason: str
    requested_by: str
    message: str | None
    quote: str
    state: State
    """`processing` from the moment that its grant is spent."""
    detail: str
    credit_note: str | None
    moves_money: bool
    corrects: str | None
    adopted: str | None
    pays_back: bool
    """It is for the account's credit alone."""
    reference: str | None
    """Of the transfer that paid that credit back."""
    from_credit_minor: int
    is_credited: bool

    @property
    def noted_minor(self) -> int:
        """What its credit note is for."""
        return self.amount_minor - self.from_credit_minor

    @property
    def subject(self) -> Subject:
        return Subject(self.id, self.amount_minor, self.currency, self.first_invoice)

    @property
    def noun(self) -> str:
        if self.pays_back:
            return "pay-back"
        return "refund" if self.moves_money else "credit note"

    def question(self, settings: Settings) -> str:
        return settings.approval.refund_question(
            self.amount_minor, self.currency, proposed=self.message is not None, noun=self.noun
        )


async def select(sql: Sql, condition: str, **params: object) -> list[Ticket]:
    rows = await sql.all(
        f"""SELECT r.id, ticket, r.bill_id,
                   (SELECT number FROM documents WHERE cause = {INVOICE_CAUSE}) AS invoice,
                   (SELECT number FROM documents WHERE cause = b.id) AS first_invoice,
                   b.currency, coalesce(amount_minor, 0) AS amount_minor, r.reason, requested_by,
                   message, quote, r.state, detail, moves_money, corrects, adopted, pays_back,
                   reference, from_credit_minor, {IS_CREDITED} AS is_credited,
                   (SELECT number FROM documents WHERE cause = r.id) AS credit_note
            FROM refunds r JOIN bills b ON b.id = r.bill_id
            WHERE {condition} ORDER BY requested_at""",
        **params,
    )
    return [Ticket(**row._asdict()) for row in rows]


async def load(sql: Sql, refund_id: str) -> Ticket:
    return (await select(sql, "r.id = %(id)s", id=refund_id))[0]


async def find(sql: Sql, ticket: str) -> Ticket:
    if found := await select(sql, "ticket = %(ticket)s", ticket=ticket):
        return found[0]
    raise SettlementError(f"There is no refund with the ticket {ticket!r}. Check its spelling.")


async def of_bill(sql: Sql, bill_id: str) -> list[Ticket]:
    return await select(sql, "r.bill_id = %(id)s", id=bill_id)


def thread_of(ticket: str) -> str:
    return f"refund/{key_part(ticket)}"


async def open_ticket(
    sql: Sql,
    ticket: str,
    bill_id: str,
    amount_minor: int | None,
    *,
    by: str,
    why: str,
    message: str | None = None,
    moves_money: bool = True,
    corrects: str | None = None,
    adopted: str | None = None,
    pays_back: bool = False,
    reference: str | None = None,
) -> Ticket:
    """Add a ticket and queue its thread.

    This replaces a ticket of the same name, so check first that nothing has come of that.
    """
    thread_id = thread_of(ticket)
    await leases.enqueue(sql, "refund", thread_id)
    sql.queue(
        """INSERT INTO refunds (id, ticket, bill_id, amount_minor, reason, requested_by, message,
                                moves_money, corrects, adopted, pays_back, reference,
                                from_credit_minor)
           VALUES (%(id)s, %(ticket)s, %(bill)s, %(amount)s, %(why)s, %(by)s, %(message)s,
                   %(moves_money)s, %(corrects)s, %(adopted)s, %(pays_back)s, %(reference)s,
                   %(from_credit)s)
           ON CONFLICT (id) DO UPDATE SET bill_id = %(bill)s, amount_minor = %(amount)s,
               reason = %(why)s, requested_by = %(by)s, message = %(message)s, quote = '',
               state = 'requested', detail = '', moves_money = %(moves_money)s,
               adopted = %(adopted)s, pays_back = %(pays_back)s, reference = %(reference)s,
               from_credit_minor = %(from_credit)s""",
        id=thread_id,
        ticket=ticket,
        bill=bill_id,
        amount=amount_minor,
        why=why,
        by=by,
        message=message,
        moves_money=moves_money,
        corrects=corrects,
        adopted=adopted,
        pays_back=pays_back,
        reference=reference,
        from_credit=amount_minor if pays_back else 0,
    )
    await leases.wake(sql, thread_id)
    return await load(sql, thread_id)


async def store_proposal(
    sql: Sql, refund_id: str, amount_minor: int | None, reason: str, quote: str
) -> None:
    await sql.run(
        """UPDATE refunds SET amount_minor = %(amount)s, reason = %(reason)s, quote = %(quote)s
           WHERE id = %(id)s AND amount_minor IS NULL""",
        id=refund_id,
        amount=amount_minor,
        reason=reason,
        quote=quote,
    )


async def set_state(sql: Sql, refund_id: str, state: State, detail: str = "") -> None:
    """Change a ticket's state.

    A refund that fails after its credit note stays reserved: the customer is still owed it.
    """
    await sql.run(
        f"""UPDATE refunds r SET state = %(state)s, detail = %(detail)s,
               adopted = CASE WHEN %(state)s <> 'failed' THEN adopted END,
               reserved = %(state)s NOT IN ('requested', 'failed', 'refused') OR {IS_CREDITED},
               needs_no_note = needs_no_note
                               OR %(state)s = 'refunded' AND from_credit_minor = amount_minor
           WHERE id = %(id)s""",
        id=refund_id,
        state=state,
        detail=detail,
    )


def set_from_credit(sql: Sql, refund_id: str, amount_minor: int) -> None:
    query = "UPDATE refunds SET from_credit_minor = %(amount)s WHERE id = %(id)s"
    sql.queue(query, id=refund_id, amount=amount_minor)


async def erase_messages(sql: Sql, ids: list[str]) -> int:
    """Erase what the customers wrote to ask for these refunds.

    The model's reason, and its failed proposals, can repeat the message.
    """
    return await sql.run(
        """UPDATE refunds SET message = %(erased)s, quote = '', reason = '',
               detail = CASE WHEN amount_minor IS NULL THEN %(erased)s ELSE detail END
           WHERE id = ANY(%(ids)s)""",
        ids=ids,
        erased=ERASED,
    )


async def reopen(sql: Sql, ticket: Ticket, why: str) -> None:
    """Mark a refund as failed, after a definite rejection.

    Asking again with the same ticket makes a new attempt.
    """
    await attempts.supersede(sql, f"{ticket.id}/refund")
    await grants.free(sql, ticket.subject)
    bill, ticket = await bills.lock(sql, ticket.bill_id), await load(sql, ticket.id)
    if ticket.state == "processing" and not ticket.is_credited:
        cause = f"{bill.next_cause}/put back"
        journal.post(sql, bill.id, "credit_used", -ticket.from_credit_minor, cause=cause)
    await set_state(sql, ticket.id, "failed", why)
