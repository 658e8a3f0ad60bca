"""Debts that end without the card: paid into the bank, or written off. Hold the bill's lock."""

from dataclasses import dataclass
from datetime import date
from functools import partial

from settlement.billing.money import spoken
from settlement.bills import bills, states
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.errors import SettlementError
from settlement.ledger import leases
from settlement.ledger.sql import Sql
from settlement.mail import outbox
from settlement.payments import incidents, settle

PAID_OUTSIDE = r"substring(reference FROM 'pi_\w+')"
"""Of `transfers`: the payment at Stripe that it records, if its reference names one."""


@dataclass(frozen=True)
class Transfer:
    """One invoice's share of a payment into the bank."""

    key: str
    reference: str
    day: date
    amount_minor: int
    withheld_minor: int = 0
    """Tax that the customer has paid to the government for us."""
    fee_minor: int = 0
    """What a bank took on the way. The customer paid it, and it is our expense."""
    import_id: int | None = None
    line_id: int | None = None
    id: int = 0

    @property
    def paid_minor(self) -> int:
        return self.amount_minor + self.fee_minor

    @property
    def settles_minor(self) -> int:
        return self.paid_minor + self.withheld_minor


async def unreversed(sql: Sql, bill_id: str) -> list[Transfer]:
    rows = await sql.all(
        """SELECT key, reference, day, amount_minor, withheld_minor, fee_minor, import_id, line_id,
                  id
           FROM transfers WHERE bill_id = %(id)s AND NOT reversed ORDER BY id""",
        id=bill_id,
    )
    return [Transfer(**row._asdict()) for row in rows]


async def of_month(sql: Sql, account: str, period: str) -> list[tuple[str, Transfer]]:
    """The transfers that paid any revision of this bill, each with that revision's id."""
    query = "SELECT id FROM bills WHERE (account, period) = (%(account)s, %(period)s) ORDER BY 1"
    revisions = await sql.all(query, account=account, period=period)
    return [(row.id, each) for row in revisions for each in await unreversed(sql, row.id)]


def outstanding(bill: Bill) -> int:
    """What a transfer would have to be to end the debt, as the customer last heard of it."""
    if bill.collection and _card_has_just_paid(bill):
        return bill.collection.amount_minor
    return max(bill.position.owed, 0) + bill.position.written_off


async def receive(sql: Sql, bill: Bill, transfer: Transfer) -> int:
    """Book a transfer against a bill.

    It pays what is owed, then what was written off. Return the rest, which becomes credit.
    """
    paid_minor = transfer.settles_minor
    if transfer.withheld_minor and (paid_minor > outstanding(bill) or transfer.amount_minor < 0):
        raise SettlementError(
            f"{bill.invoice} has {spoken(outstanding(bill), bill.currency)} left to pay, which is "
            "less than the payment and the tax withheld together. Check the amounts."
        )
    row = await sql.one(
        """INSERT INTO transfers
               (bill_id, key, reference, day, amount_minor, withheld_minor, fee_minor, import_id,
                line_id)
           VALUES (%(bill)s, %(key)s, %(reference)s, %(day)s, %(amount_minor)s, %(withheld_minor)s,
                   %(fee_minor)s, %(import_id)s, %(line_id)s) RETURNING id""",
        bill=bill.id,
        **vars(transfer),
    )
    beyond_minor = max(paid_minor - max(bill.position.owed, 0), 0)
    surplus_minor = max(paid_minor - outstanding(bill), 0)
    entries: dict[journal.Kind, int] = {
        "written_off": -min(beyond_minor, bill.position.written_off),
        "received": transfer.amount_minor,
        "withheld": transfer.withheld_minor,
        "credit_used": -surplus_minor,
    }
    _post(
        sql,
        bill,
        entries,
        transfer.fee_minor,
        f"transfer/{row.id}",
        transfer.reference,
        transfer.day,
    )
    if paid_minor >= outstanding(bill) and bill.state in (*states.OWING, "written_off"):
        await stop_collecting(sql, bill, "paid")
    else:
        await _catch_up(sql, bill)
    return surplus_minor


def tie_to_line(sql: Sql, transfer_ids: list[int], line_id: int) -> None:
    """Link transfers that were recorded by hand to their line of the bank statement."""
    query = "UPDATE transfers SET line_id = %(line)s WHERE id = ANY(%(ids)s)"
    sql.queue(query, line=line_id, ids=transfer_ids)


async def reverse(
    sql: Sql, bill: Bill, transfer: Transfer, day: date | None, *, promised_minor: int
) -> None:
    """Take back a transfer that was returned or entered wrongly, with any credit that it became.

    `promised_minor` is owed back for refunds that are still to be paid, so it covers none of this.
    """
    position, cause = bill.position, f"transfer/{transfer.id}"
    if position.received - transfer.paid_minor < position.returned:
        raise SettlementError(
            f"Part of {transfer.reference} has been sent back, so it can't be reversed."
        )
    paying = "bill_id = %(id)s AND state = 'processing' AND from_credit_minor > 0"
    for row in await sql.all(f"SELECT ticket FROM refunds WHERE {paying}", id=bill.id):
        raise SettlementError(f"{row.ticket} is paying its credit back. Wait until that has ended.")
    sql.queue("UPDATE transfers SET reversed = true WHERE id = %(id)s", id=transfer.id)
    withheld_minor = min(transfer.withheld_minor, position.withheld)
    owed_minor = position.owed + transfer.paid_minor + withheld_minor
    # Credit that the bill used isn't the transfer's. Nor is any that a dispute has taken back.
    used_minor = max(-bill.collection.balance_minor, 0) if bill.collection else 0
    given_minor = used_minor * (not bill.unwinding) - position.credit_used
    back_minor = max(min(given_minor, owed_minor + promised_minor), 0)
    owed_minor -= back_minor
    entries: dict[journal.Kind, int] = {
        "received": -transfer.amount_minor,
        "withheld": -withheld_minor,
        "credit_used": back_minor,
        "carried": max(owed_minor, 0) if bill.state == "carried" else 0,
    }
    if not day and (transfer.import_id or transfer.line_id):
        day = transfer.day  # Its line may be recorded afresh, and that month must have it once.
    _post(sql, bill, entries, -transfer.fee_minor, f"{cause}/reversed", transfer.reference, day)
    if bill.collection and bill.collection.intent_id and owed_minor >= 0:
        incidents.dismiss(sql, "paid_twice", bill.collection.intent_id, "It was reversed.")
    if owed_minor > 0 and not bill.unwinding and bill.closing != "written_off":
        was_written_off = await journal.entered(sql, cause, "written_off")
        states.begin_closing(sql, bill.id, "written_off" if was_written_off else None)
        if bill.state == "paid":
            on_terms = bill.collection and bill.collection.status == "on_terms"
            states.move(sql, bill.id, "invoiced" if on_terms else "unpaid")
            outbox.forget_receipt(sql, bill.id)
    await _catch_up(sql, bill)


async def stop_collecting(sql: Sql, bill: Bill, how: states.Closing) -> None:
    states.begin_closing(sql, bill.id, how)
    for dispute_id in await incidents.open_on(sql, bill, "dispute"):
        incidents.dismiss(sql, "dispute", dispute_id, "The debt was dealt with.")
    await _catch_up(sql, bill)


async def _catch_up(sql: Sql, bill: Bill) -> None:
    """Bring the bill's state up to date after a transfer.

    While a card could still pay, only the bill's own thread may change its state.
    """
    if bill.collection and not bill.collection.is_open and not bill.unwinding:
        await settle.book(sql, await bills.load(sql, bill.id), bill.collection)
    await leases.wake(sql, bill.id)


def _card_has_just_paid(bill: Bill) -> bool:
    has_paid = bill.collection and bill.collection.status == "succeeded"
    return bool(has_paid) and bill.state in states.OWING and bill.position.owed <= 0


def _post(
    sql: Sql,
    bill: Bill,
    entries: dict[journal.Kind, int],
    fee_minor: int,
    cause: str,
    reference: str,
    day: date | None,
) -> None:
    post = partial(journal.post, sql, bill.id, cause=cause, reference=reference, day=day)
    for kind, minor in entries.items():
        post(kind, minor, book="bank" if kind == "received" else "")
    post("received", fee_minor, book="bank_fees")
