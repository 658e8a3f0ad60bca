"""Stripe Billing, for a company that is moving out of it.

It knows only the objects that were added to it, and it never renews or invoices them.
"""

from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from providers.sandbox.journal import BillingObject, Journal
from providers.sandbox.stripe_books import Books
from providers.sandbox.stripe_endpoints import Call, _page
from providers.sandbox.stripe_params import StripeError, invalid

Json = dict[str, Any]

_LISTING = {"ending_before", "expand", "limit", "starting_after"}
# Each operation's verb, path and parameters.
OPERATIONS: dict[str, tuple[str, str, set[str]]] = {
    "list_subscriptions": ("GET", "/v1/subscriptions", _LISTING | {"customer", "status"}),
    "list_items": ("GET", "/v1/subscription_items", _LISTING | {"subscription"}),
    "price": ("GET", "/v1/prices/{id}", {"expand"}),
    "coupon": ("GET", "/v1/coupons/{id}", {"expand"}),
    "meter": ("GET", "/v1/billing/meters/{id}", set()),
    "list_invoices": ("GET", "/v1/invoices", _LISTING | {"status"}),
    "list_invoice_items": ("GET", "/v1/invoiceitems", _LISTING | {"pending"}),
    "list_schedules": ("GET", "/v1/subscription_schedules", _LISTING | {"scheduled"}),
    "list_credit_grants": ("GET", "/v1/billing/credit_grants", _LISTING),
    "preview_invoice": ("POST", "/v1/invoices/create_preview", {"subscription"}),
    "update_subscription": ("POST", "/v1/subscriptions/{id}", {"cancel_at_period_end"}),
    "cancel_subscription": ("DELETE", "/v1/subscriptions/{id}", set()),
}
_KINDS = {
    "list_invoices": "invoice",
    "list_invoice_items": "invoiceitem",
    "list_schedules": "subscription_schedule",
    "list_credit_grants": "billing.credit_grant",
    "price": "price",
    "coupon": "coupon",
    "meter": "billing.meter",
}
_ONLY_IF_EXPANDED = ("applies_to", "invoice_credit_balance", "tiers")
_IDS_UNLESS_EXPANDED = ("coupon", "discounts", "product")
_ITEMS_SHOWN = 10
_DEEPEST = 4


class Billing:
    def __init__(self, journal: Journal, books: Books) -> None:
        self._journal = journal
        self._books = books

    def add(self, given: Json) -> None:
        """It replaces the object with its id. The prices and coupons within it are added too."""
        for each in _objects_in(given):
            self._journal.put(BillingObject(each["id"], each))

    def act(self, call: Call) -> Json:
        asked = call.params.plain
        match call.operation:
            case "list_subscriptions":
                found = [each for each in self._all("subscription") if _is_wanted(each, asked)]
                return _listed([_with_first_items(each) for each in found], call)
            case "list_items":
                items = self._one("subscription", call.params.required("subscription"))["items"]
                return _listed(items["data"][::-1], call)
            case "preview_invoice":
                return self._preview(self._one("subscription", asked.get("subscription", "")))
            case "update_subscription" | "cancel_subscription":
                return self._cancel(self._one("subscription", call.target), call)
            case "price" | "coupon" | "meter":
                return self._one(_KINDS[call.operation], call.target)
        found = self._all(_KINDS[call.operation])
        return _listed([e for e in found if asked.get("status") in (None, e.get("status"))], call)

    def _all(self, kind: str) -> list[Json]:
        rows = self._journal.table(BillingObject).values()
        return [row.json for row in rows if row.json["object"] == kind]

    def _one(self, kind: str, name: str) -> Json:
        row = self._journal.table(BillingObject).get(name)
        if row is None or row.json["object"] != kind:
            raise StripeError(404, "resource_missing", f"No such {kind}: '{name}'", saved=False)
        return row.json

    def _cancel(self, subscription: Json, call: Call) -> Json:
        now = int(self._journal.now())
        change: Json = {"status": "canceled", "canceled_at": now, "ended_at": now}
        if call.operation == "update_subscription":
            ends = call.params.required("cancel_at_period_end").lower() == "true"
            change = {
                "cancel_at_period_end": ends,
                "cancel_at": _renews_at(subscription) if ends else None,
                "canceled_at": now if ends else None,
            }
        self.add(subscription | change)
        return _with_first_items(subscription | change)

    def _preview(self, subscription: Json) -> Json:
        """The next invoice's total, with no usage."""
        renews_at = _renews_at(subscription)
        if (
            subscription["status"] == "canceled"
            or (subscription["cancel_at"] or 2**63) <= renews_at
        ):
            raise StripeError(404, "invoice_upcoming_none", "No upcoming invoices.", saved=False)
        net = Decimal(0)
        for item in subscription["items"]["data"]:
            if item["current_period_end"] == renews_at and item.get("quantity"):
                fee = Decimal(item["price"]["unit_amount_decimal"] or 0) * item["quantity"]
                net += _discounted(fee, item["discounts"], renews_at)
        customer = self._books.customer(subscription["customer"]).details
        discounts = subscription["discounts"] or filter(None, [customer.get("discount")])
        net = _discounted(net, list(discounts), renews_at)
        is_taxed = customer.get("tax_exempt", "none") == "none"
        rates = [e for e in subscription["default_tax_rates"] if is_taxed and not e["inclusive"]]
        tax = sum(_rounded(net * Decimal(str(each["percentage"])) / 100) for each in rates)
        return {
            "id": f"upcoming_in_{subscription['id']}",
            "object": "invoice",
            "created": renews_at,
            "currency": subscription["currency"],
            "customer": subscription["customer"],
            "total": int(_rounded(net) + tax),
        }


def as_asked(reply: Json, call: Call) -> Json:
    """Objects are kept whole, and cut down here to what the request expands."""
    paths = list(call.params.nested.get("expand", {}).values())
    if any(path.count(".") >= _DEEPEST for path in paths):
        raise invalid(None, f"You cannot expand more than {_DEEPEST} levels of a property.")
    shown: Json = _collapsed(reply, "", [f"{path}." for path in paths])
    return shown


def _collapsed(value: Any, path: str, expanded: list[str]) -> Any:
    if isinstance(value, list):
        return [_collapsed(each, path, expanded) for each in value]
    if not isinstance(value, dict):
        return value
    if path and path.split(".")[-2] in _IDS_UNLESS_EXPANDED and not _is_in(path, expanded):
        return value.get("id")
    return {
        name: _collapsed(member, f"{path}{name}.", expanded)
        for name, member in value.items()
        if name not in _ONLY_IF_EXPANDED or _is_in(f"{path}{name}.", expanded)
    }


def _is_in(path: str, expanded: list[str]) -> bool:
    return any(each.startswith(path) for each in expanded)


def _objects_in(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and "id" in value and "object" in value:
        yield value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(member)


def _is_wanted(subscription: Json, asked: dict[str, str]) -> bool:
    status, wanted = subscription["status"], asked.get("status")
    is_its = asked.get("customer") in (None, subscription["customer"])
    return is_its and (wanted in ("all", status) if wanted else status != "canceled")


def _listed(oldest_first: list[Json], call: Call) -> Json:
    return _page([BillingObject(each["id"], each) for each in oldest_first], call, lambda e: e.json)


def _with_first_items(subscription: Json) -> Json:
    items = subscription["items"]["data"]
    first = {"object": "list", "data": items[:_ITEMS_SHOWN], "has_more": len(items) > _ITEMS_SHOWN}
    return subscription | {"items": first}


def _renews_at(subscription: Json) -> int:
    return int(min(item["current_period_end"] for item in subscription["items"]["data"]))


def _discounted(amount: Decimal, discounts: list[Json], at: int) -> Decimal:
    for discount in (each for each in discounts if at < (each["end"] or 2**63)):
        coupon = discount["source"]["coupon"]
        off = coupon["amount_off"] or _rounded(amount * Decimal(str(coupon["percent_off"])) / 100)
        amount = max(amount - off, Decimal(0))
    return amount


def _rounded(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal(1), ROUND_HALF_UP)
