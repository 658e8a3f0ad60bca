"""A person's decision on something that no provider can settle."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from settlement.billing import numbering
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.ledger import attempts, leases
from settlement.ledger.sql import Database, Sql
from settlement.operations.needs import Action, Need
from settlement.operations.signing import Signature
from settlement.store import bills, documents, refunds


async def resolve(
    database: Database,
    settings: Settings,
    need: Need,
    action: Action,
    signature: Signature,
    *,
    invoice: str | None = None,
) -> None:
    """`invoice`, with `adopt`, is the number that the forgotten run gave the bill."""
    signature.need_reason()
    if action not in need.actions:
        raise SettlementError(f"{action!r} doesn't apply here. Try: {'; '.join(need.commands)}")
    async with database.transaction() as sql:
        if need.thread_id:
            await leases.lock(sql, need.thread_id)
        if need.kind == "incident":
            is_current = await _incident(sql, settings, need, action, signature, invoice)
        else:
            settle = {"mail": _mail, "refund": _failed_refund}.get(need.kind, _effect)
            is_current = await settle(sql, need, action)
            await signature.log(sql, need.thread_id or "", "resolved", action)
        if not is_current:
            raise SettlementError("That has changed since it was listed. Look again.")


async def _mail(sql: Sql, need: Need, action: Action) -> bool:
    changed = await sql.run(
        """UPDATE messages SET status = %(status)s, problem = ''
           WHERE id = %(id)s AND status IN ('unknown', 'failed')""",
        id=need.subject,
        status="pending" if action == "resend" else "dropped",
    )
    await attempts.supersede(sql, need.subject, even_if_unknown=True)
    if action == "resend":
        await leases.wake(sql, need.thread_id or "", start_over=True)
    return bool(changed)


async def _effect(sql: Sql, need: Need, action: Action) -> bool:
    is_unwind = need.kind == "held"
    identity = f"{need.subject}/refund_rest" if is_unwind else need.subject
    attempt = await attempts.current(sql, identity)
    if not attempt or attempt.outcome.status != ("rejected" if is_unwind else "unknown"):
        return False
    if action == "done":
        await attempts.overrule(sql, identity, "succeeded", "A person vouched for it.")
    else:
        await attempts.supersede(sql, identity, even_if_unknown=True)
    await leases.wake(sql, need.thread_id or "")
    return True


async def _failed_refund(sql: Sql, need: Need, action: Action) -> bool:
    ticket = await refunds.load(sql, need.subject)
    await refunds.set_state(sql, ticket.id, "refused", f"{ticket.detail} Closed by a person.")
    return ticket.state == "failed"


async def _incident(
    sql: Sql,
    settings: Settings,
    need: Need,
    action: Action,
    signature: Signature,
    invoice: str | None,
) -> bool:
    incident = await sql.one(
        """UPDATE incidents SET closed_by = %(by)s, closed_why = %(why)s
           WHERE id = %(id)s AND closed_by IS NULL RETURNING seller, provider_id""",
        id=int(need.subject),
        **vars(signature),
    )
    if incident is None:
        return False
    if action == "adopt":
        await _adopt(sql, settings, need, incident.provider_id, invoice, signature)
    if need.cause == "stray_payment":
        held = await sql.all(
            """SELECT id FROM threads JOIN bills USING (id)
               WHERE hold = 'stray' AND seller = %(seller)s AND NOT EXISTS (
                   SELECT FROM incidents WHERE seller = %(seller)s AND kind = 'stray_payment'
                   AND closed_by IS NULL)""",
            seller=incident.seller,
        )
        await leases.wake(sql, *(row.id for row in held), start_over=True)
    return True


async def _adopt(
    sql: Sql,
    settings: Settings,
    need: Need,
    payment_id: str,
    invoice: str | None,
    signature: Signature,
) -> None:
    bill = await bills.find(sql, need.account, need.period)
    await leases.lock(sql, bill.id)
    bill = await bills.load(sql, bill.id)
    stored = bill.adopted_payment or (bill.collection and bill.collection.intent_id)
    if stored not in (None, payment_id):
        raise SettlementError(
            f"The bill for {need.account} in {need.period} already has the payment {stored}. "
            f"Check {payment_id} in Stripe, refund it if it is a second one, then use --close."
        )
    sequence = await _reserve_number(sql, settings, bill.seller, invoice) if invoice else None
    await sql.run(
        """WITH collection AS (UPDATE payments SET intent_id = %(payment)s WHERE bill_id = %(id)s)
           UPDATE bills SET adopted_payment = %(payment)s, adopted_number = %(sequence)s
           WHERE id = %(id)s""",
        id=bill.id,
        payment=payment_id,
        sequence=sequence,
    )
    await signature.log(sql, bill.id, "resolved", f"adopt {payment_id}")


async def _reserve_number(sql: Sql, settings: Settings, seller: str, invoice: str) -> int:
    """Move the series past it, so that no other bill is given it first."""
    details = settings.sellers[seller]
    series = numbering.series(details, "invoice", datetime.now(ZoneInfo(details.timezone)).date())
    match = re.fullmatch(
        rf"{re.escape(series.before)}([0-9]{{1,18}}){re.escape(series.after)}", invoice
    )
    if not match or await sql.run(
        """SELECT FROM documents WHERE number = %(number)s UNION ALL
           SELECT FROM bills WHERE seller = %(seller)s AND adopted_number = %(sequence)s
             AND NOT EXISTS (SELECT FROM documents WHERE cause = bills.id)""",
        number=invoice,
        seller=seller,
        sequence=int(match[1]),
    ):
        raise SettlementError(f"{invoice} is taken, or isn't a number like {series.number(1)}.")
    await sql.run(
        """INSERT INTO series AS s VALUES (%(seller)s, 'invoice', %(name)s, %(sequence)s)
           ON CONFLICT (seller, kind, name) DO UPDATE SET last = greatest(s.last, excluded.last)""",
        seller=seller,
        name=documents.series_name(series),
        sequence=int(match[1]),
    )
    return int(match[1])
