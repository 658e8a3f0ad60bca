"""Write down what has been billed: the items, and each month's prices. Hold the account's lock."""

import json
from collections.abc import Sequence
from datetime import date

from settlement.accounts import changes
from settlement.billing.drafts import Draft
from settlement.billing.inclusive import shared_out
from settlement.billing.inputs import Adjustment
from settlement.billing.items import ITEMS, Item
from settlement.billing.periods import Period, day_in
from settlement.billing.pricing import Pricing
from settlement.bills.bills import Bill
from settlement.ledger.sql import Sql

_COLUMNS = ", ".join([*Item.model_fields, "net_minor", "tax_minor"])


def draft(sql: Sql, bill_id: str, items: Sequence[Item]) -> None:
    """Store a draft's items. They count as billed from now on, so no other bill takes them."""
    query = "UPDATE bills SET items = %(items)s::jsonb WHERE id = %(id)s"
    sql.queue(query, id=bill_id, items=ITEMS.dump_json(list(items)).decode())


def invoice(sql: Sql, bill: Bill) -> None:
    issue(sql, bill, bill.items, bill.draft, cause=bill.id)
    sql.queue("UPDATE bills SET items = NULL WHERE id = %(id)s", id=bill.id)


def issue(sql: Sql, bill: Bill, items: Sequence[Item], document: Draft, *, cause: str) -> None:
    """Record the items of the bill's invoice, or of a credit note against it."""
    own = [each for each in items if each.source == "document"]
    rows = ITEMS.dump_python(own, mode="json")
    parts = shared_out(document, own, 1 if cause == bill.id else -1)
    for row, (net_minor, tax_minor) in zip(rows, parts, strict=True):
        row.update(net_minor=net_minor, tax_minor=tax_minor)
    _insert(sql, bill.account, bill.id, cause, json.dumps(rows) if rows else "")
    settle(sql, bill.account, [each for each in items if each.source != "document"], bill.id)


def settle(sql: Sql, account: str, items: Sequence[Item], bill_id: str | None = None) -> None:
    """Record items that are on no document. Billing `bill_id` again reverses them."""
    _insert(sql, account, bill_id, None, ITEMS.dump_json(list(items)).decode() if items else "")


def drop(sql: Sql, bill: Bill) -> None:
    """Record the items of a bill that has nothing to charge, and so no invoice."""
    settle(sql, bill.account, [each.but(source="moved") for each in bill.items], bill.id)
    sql.queue("UPDATE bills SET items = NULL WHERE id = %(id)s", id=bill.id)


def cancel(sql: Sql, bill: Bill) -> None:
    """Settle a draft. An invoice's items stay as they are, and nothing more is given back."""
    if bill.items_json is not None:
        # A reading that was never approved is no part of the contract.
        is_unkept = bill.adjustments and not bill.collection
        items = Pricing(bill.inputs).items if is_unkept else bill.items
        settle(sql, bill.account, [each.but(source="cancelled") for each in items], bill.id)
        sql.queue("UPDATE bills SET items = NULL WHERE id = %(id)s", id=bill.id)
    changes.mark(sql, [(bill.account, _since(bill))])


def forget(sql: Sql, bill: Bill) -> None:
    """Forget a bill's items and its month's prices, before it is drafted or billed again."""
    sql.queue("UPDATE bills SET items = NULL WHERE id = %(id)s", id=bill.id)
    sql.queue(
        """DELETE FROM billed_months
           WHERE account = %(account)s AND to_char(first_day, 'YYYY-MM') = %(period)s""",
        account=bill.account,
        period=bill.period,
    )
    if bill.unwinding and not bill.is_pinned:
        changes.mark_seen(sql, bill.account, unseen_days(bill))
    changes.mark(sql, [(bill.account, _since(bill))])


def keep(sql: Sql, *pricings: Pricing, read: Sequence[Adjustment] = ()) -> None:
    """Keep the prices of each month that these have rated, and what they found billed elsewhere."""
    months = [row for pricing in pricings for row in _months(pricing, read)]
    sql.queue(
        """INSERT INTO billed_months AS kept
           SELECT * FROM jsonb_populate_recordset(NULL::billed_months, %(months)s::jsonb)
           ON CONFLICT (account, first_day) DO UPDATE SET plans = excluded.plans || kept.plans,
               adjustments = coalesce(excluded.adjustments, kept.adjustments)""",
        months=json.dumps(months, default=str),
    )
    changes.mark(sql, [(e.inputs.account, e.since) for e in pricings if read or not e.is_settled])
    for each in () if read else pricings:
        unbilled(sql, each)


def unbilled(sql: Sql, pricing: Pricing) -> None:
    """Record what needs no document: service billed elsewhere, and changes that cost nothing."""
    for bill_id, items in ((None, pricing.opening), *pricing.moved):
        settle(sql, pricing.inputs.account, items, bill_id)


def _months(pricing: Pricing, read: Sequence[Adjustment]) -> list[dict[str, object]]:
    inputs, rows = pricing.inputs, []
    for month in pricing.contract.months:
        plans = pricing.contract.plans_in(month)
        is_own = month == inputs.month and not inputs.day
        if not is_own and plans.keys() <= inputs.kept_plans(month).keys():
            continue
        window = inputs if is_own else inputs.history.months[str(month)]
        passing = [each.within(month) for each in read if is_own and not each.lasts]
        rows.append(
            {
                "account": inputs.account,
                "first_day": month.first_day,
                "timezone": window.timezone,
                "usage_from": window.usage_from,
                "usage_until": window.usage_until,
                "plans": {name: plan.model_dump(mode="json") for name, plan in plans.items()},
                "adjustments": [each.model_dump(mode="json") for each in passing] or None,
            }
        )
    return rows


def unseen_days(bill: Bill) -> list[date]:
    """The first of each month whose service a bill that was never priced might have had."""
    month = Period.holding(bill.period)
    return [month.first_day] if day_in(bill.period) else [month.first_day, month.next.first_day]


def _since(bill: Bill) -> date:
    """The earliest day that the bill has rated, or would have."""
    first_day = Period.holding(bill.period).first_day
    return (bill.is_pinned and bill.inputs.history.since) or first_day


def _insert(sql: Sql, account: str, bill_id: str | None, cause: str | None, rows: str) -> None:
    if rows:
        sql.queue(
            f"""INSERT INTO items (account, bill_id, cause, {_COLUMNS})
                SELECT %(account)s, %(bill)s, %(cause)s, {_COLUMNS}
                FROM jsonb_populate_recordset(NULL::items, %(rows)s::jsonb)""",
            account=account,
            bill=bill_id,
            cause=cause,
            rows=rows,
        )
