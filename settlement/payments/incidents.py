"""Things that happened to money behind our back. Each stays open until a person closes it."""

import re
from typing import Literal

from providers.contracts import Payment
from settlement.billing.money import spoken
from settlement.bills.bills import Bill
from settlement.ledger.sql import Row, Sql

Kind = Literal["stray_payment", "stray_refund", "dispute", "refund_failed", "paid_twice"]


async def report_on(
    sql: Sql, bill: Bill, kind: Kind, provider_id: str, detail: str, amount_minor: int
) -> bool:
    """Report an incident on this bill, and return whether it is new."""
    about = {name: getattr(bill, name) for name in ("seller", "account", "period", "currency")}
    return await _add(
        sql, kind=kind, provider_id=provider_id, detail=detail, amount_minor=amount_minor, **about
    )


async def report_stray(sql: Sql, stray: Payment, account: str, detail: str) -> bool:
    revision = stray.metadata["settlement_bill"].rpartition("/")[2]
    return await _add(
        sql,
        kind="stray_payment",
        provider_id=stray.id,
        seller=stray.metadata.get("seller", ""),
        account=account,
        period=stray.metadata.get("period", ""),
        detail=detail,
        amount_minor=stray.amount_minor,
        currency=stray.currency,
        customer=stray.customer,
        status=stray.status,
        revision=int(revision) if re.fullmatch("[0-9]{1,6}", revision) else None,
    )


async def _add(sql: Sql, **row: object) -> bool:
    values = ", ".join(f"%({name})s" for name in row)
    query = f"INSERT INTO incidents ({', '.join(row)}) VALUES ({values}) ON CONFLICT DO NOTHING"
    return bool(await sql.run(query, **row))


async def report_paid_twice(sql: Sql, bill: Bill, intent_id: str, amount_minor: int) -> None:
    detail = (
        f"{bill.invoice} was recorded as paid another way, but {intent_id} succeeded before it "
        f"could be cancelled. That is {spoken(amount_minor, bill.currency)} too much. Send it back "
        "by transfer and use --close, or refund it in Stripe's dashboard and run `settlement "
        "reconcile`. It needs no credit note."
    )
    await report_on(sql, bill, "paid_twice", intent_id, detail, amount_minor)


async def is_paid_twice(sql: Sql, bill: Bill) -> bool:
    query = """SELECT FROM incidents
               WHERE kind = 'paid_twice' AND provider_id = %(id)s AND closed_by IS NULL"""
    return bool(bill.collection and await sql.run(query, id=bill.collection.intent_id))


def dismiss(sql: Sql, kind: Kind, provider_id: str, why: str) -> None:
    """Close one that events have overtaken."""
    sql.queue(
        """UPDATE incidents SET closed_by = '(settlement)', closed_why = %(why)s
           WHERE kind = %(kind)s AND provider_id = %(id)s AND closed_by IS NULL""",
        kind=kind,
        id=provider_id,
        why=why,
    )


def reword(sql: Sql, kind: Kind, provider_id: str, detail: str) -> None:
    sql.queue(
        "UPDATE incidents SET detail = %(detail)s WHERE kind = %(kind)s AND provider_id = %(id)s",
        kind=kind,
        id=provider_id,
        detail=detail,
    )


async def open_on(sql: Sql, bill: Bill, kind: Kind) -> dict[str, int]:
    """By the provider's id, those for which money has gone back on this bill, and how much."""
    rows = await sql.all(
        """SELECT provider_id, sum(j.amount_minor)::bigint AS amount_minor
           FROM incidents i JOIN journal j ON cause = provider_id
           WHERE i.kind = %(kind)s AND closed_by IS NULL AND bill_id = %(id)s GROUP BY 1""",
        kind=kind,
        id=bill.id,
    )
    return {row.provider_id: row.amount_minor for row in rows}


async def refunded_outside(sql: Sql, account: str, currency: str) -> int:
    """Refunds made at Stripe that are still to be adopted. They may have paid the credit out."""
    row = await sql.one(
        """SELECT coalesce(sum(amount_minor), 0)::bigint AS minor FROM incidents
           WHERE account = %(account)s AND coalesce(currency, %(currency)s) = %(currency)s
             AND kind = 'stray_refund' AND closed_by IS NULL""",
        account=account,
        currency=currency,
    )
    return int(row.minor)


async def had_stray(sql: Sql, bill: Bill) -> bool:
    """Whether a restore lost a payment for this account and month."""
    query = """SELECT FROM incidents
               WHERE kind = 'stray_payment' AND (account, period) = (%(account)s, %(period)s)"""
    return bool(await sql.run(query, account=bill.account, period=bill.period))


async def close(sql: Sql, incident_id: int, by: str, why: str) -> Row:
    """Return its row, or None if it had been closed already."""
    return await sql.one(
        """UPDATE incidents SET closed_by = %(by)s, closed_why = %(why)s
           WHERE id = %(id)s AND closed_by IS NULL RETURNING *""",
        id=incident_id,
        by=by,
        why=why,
    )
