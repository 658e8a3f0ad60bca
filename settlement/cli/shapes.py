"""The JSON that users' scripts rely on. Amounts are decimal strings in major units."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from settlement.billing.money import plain
from settlement.reports.needs import Need
from settlement.reports.preview import Preview
from settlement.reports.status import Summary, Totals

Json = dict[str, object]
_AMOUNTS = ("subtotal", "discount", "tax", "total")


def previewed(preview: Preview) -> Json:
    draft, last_minor = preview.draft, preview.last_month_minor
    return {
        "account": preview.account,
        **(_amounts(draft, draft.currency, draft.model_dump_json()) if draft else _amounts()),
        "last_month": plain(last_minor, draft.currency)
        if draft and last_minor is not None
        else None,
        "flags": preview.flags,
    }


def summary(bill: Summary) -> Json:
    return {
        "account": bill.account,
        "period": bill.period,
        **_amounts(bill, bill.currency, bill.draft_json),
        "state": bill.state,
        "invoice": bill.invoice,
        "receipt": bill.receipt,
        "reason": bill.reason,
        "due": bill.due,
        "owed": None if bill.owed_minor is None else plain(bill.owed_minor, bill.currency or ""),
    }


def totals(each: Totals) -> Json:
    shaped = amounts(each, each.currency)
    return shaped | {"refunded": shaped["returned"], "outstanding": shaped["owed"]}


def amounts(figures: object, currency: str) -> Json:
    """Its fields, with each `x_minor` as the decimal `x`."""
    return {
        name.removesuffix("_minor"): plain(value, currency) if name.endswith("_minor") else value
        for name, value in vars(figures).items()
    }


def need(each: Need) -> Json:
    named = ("kind", "cause", "account", "period", "ticket", "reason", "commands")
    shown = {name: getattr(each, name) for name in named} | {"since": each.since.isoformat()}
    if each.note:
        read = [adjustment.model_dump(mode="json") for adjustment in each.note.adjustments]
        shown |= {"notes": each.note.notes, "adjustments": read}
    return shown


def _amounts(
    priced: object = None, currency: str | None = None, draft_json: str | None = None
) -> Json:
    """Read from the stored JSON: building a model for each of 20,000 bills takes too long."""
    if not currency or not draft_json:
        return {
            "currency": currency,
            **dict.fromkeys(_AMOUNTS),
            "lines": [],
            "discounts": [],
            "taxes": [],
        }
    draft = json.loads(draft_json)
    return {
        "currency": currency,
        **{name: plain(getattr(priced, f"{name}_minor"), currency) for name in _AMOUNTS},
        **{
            part: [_line(line, currency) for line in draft[part]]
            for part in ("lines", "discounts", "taxes")
        },
    }


def _line(line: Mapping[str, Any], currency: str) -> Json:
    shaped = dict(line)
    for name in ("quantity", "unit_price", "percent"):
        if "E" in (shaped.get(name) or ""):
            shaped[name] = f"{Decimal(shaped[name]):f}"
    shaped["amount"] = plain(shaped.pop("amount_minor"), currency)
    return shaped
