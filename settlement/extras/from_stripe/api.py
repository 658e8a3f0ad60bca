"""What we ask Stripe Billing. Nothing here changes anything at Stripe."""

from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from time import time
from typing import TypeVar
from urllib.parse import quote
from uuid import uuid4

from providers.contracts import Misconfigured, Refused
from providers.stripe_objects import Page, StripeObject
from providers.stripe_payments import StripePayments
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.from_stripe.objects import (
    OVER,
    Coupon,
    Customer,
    Discount,
    Invoice,
    Leftover,
    Meter,
    Price,
    Subscription,
    SubscriptionItem,
)
from settlement.ledger.sql import Database
from settlement.wiring import payments_for

Shape = TypeVar("Shape", bound=StripeObject)

# Stripe expands four levels at most, which is why prices and items are read by themselves.
_COUPONS = ["data.discounts.source.coupon"]
_OF_CUSTOMERS = ["data.discount.source.coupon", "data.invoice_credit_balance"]
_LEFTOVERS: dict[str, tuple[str, dict[str, object]]] = {
    "pending invoice item": ("invoiceitems", {"pending": "true"}),
    "draft invoice": ("invoices", {"status": "draft"}),
    "scheduled subscription": ("subscription_schedules", {"scheduled": "true"}),
    "credit grant": ("billing/credit_grants", {}),
}


@dataclass
class Snapshot:
    """One Stripe account, as it was read."""

    customers: dict[str, Customer] = field(default_factory=dict)
    subscriptions: list[Subscription] = field(default_factory=list)
    meters: dict[str, Meter] = field(default_factory=dict)
    unpaid: list[Invoice] = field(default_factory=list)
    next_bills: dict[str, Invoice | str] = field(default_factory=dict)
    """By subscription, or else why Stripe gave none."""
    leftovers: list[str] = field(default_factory=list)

    @property
    def with_balances(self) -> list[str]:
        return [name for name, each in self.customers.items() if each.owed_minor]

    def add(self, other: "Snapshot") -> None:
        """Another seller's. Two keys may be for one Stripe account."""
        if self.customers.keys().isdisjoint(other.customers):
            self.customers |= other.customers
            self.subscriptions += other.subscriptions
            self.meters |= other.meters
            self.unpaid += other.unpaid
            self.next_bills |= other.next_bills
            self.leftovers += other.leftovers


def key_names(workspace: Workspace) -> dict[str, list[str]]:
    """The sellers of each key that is set. One whose customers all pay on terms may have none."""
    found: dict[str, list[str]] = {}
    for name, seller in workspace.settings.sellers.items():
        found.setdefault(seller.stripe_key_env, []).append(name)
    return {key: sellers for key, sellers in found.items() if workspace.variable(key)} or found


def key_of(workspace: Workspace, seller: str) -> str | None:
    """The name of a seller's key, if it is set and is Stripe's."""
    found = workspace.settings.sellers.get(seller)
    is_set = found and not found.provider and workspace.variable(found.stripe_key_env)
    return found.stripe_key_env if found and is_set else None


@asynccontextmanager
async def connect(
    workspace: Workspace, database: Database | None, key_name: str
) -> AsyncIterator["Billing"]:
    payments = payments_for(workspace, database, key_name)
    try:
        if not isinstance(payments, StripePayments):
            raise SettlementError(f"{key_name} is for another provider than Stripe. Import a file.")
        yield Billing(payments)
    finally:
        await payments.close()


class Billing:
    def __init__(self, stripe: StripePayments) -> None:
        self._stripe = stripe
        self._prices: dict[str, Price] = {}
        self._coupons: dict[str, Coupon] = {}

    async def subscriptions(self, **filters: object) -> list[Subscription]:
        """Oldest first, cancelled ones too, and each with perhaps only its first items."""
        return (await self._all("subscriptions", Page[Subscription], status="all", **filters))[::-1]

    async def snapshot(self, imported: Container[str]) -> Snapshot:
        """A subscription that is over is read in full only if its name is in `imported`."""
        customers = await self._all("customers", Page[Customer], expand=_OF_CUSTOMERS)
        found = Snapshot({each.id: each for each in customers})
        found.subscriptions = await self.subscriptions(expand=_COUPONS)
        found.unpaid = await self._all("invoices", Page[Invoice], status="open")
        for each in found.subscriptions:
            if each.status not in OVER or each.name in imported:
                await self._fill_in(each, found)
            if each.will_renew:
                found.next_bills[each.id] = await self._next_bill(each)
        for what, (path, filters) in _LEFTOVERS.items():
            found.leftovers += await self._leftovers(what, path, filters)
        return found

    async def _fill_in(self, subscription: Subscription, found: Snapshot) -> None:
        items = subscription.items
        if items.has_more or any(item.discounts for item in items.data):
            shape, own = Page[SubscriptionItem], {"subscription": subscription.id}
            items.data = await self._all("subscription_items", shape, expand=_COUPONS, **own)
        for item in items.data:
            if (name := item.price.id) not in self._prices:
                self._prices[name] = await self._one("prices", name, Price, "product", "tiers")
            item.price = self._prices[name]
            if (meter := item.price.recurring.meter) and meter not in found.meters:
                found.meters[meter] = await self._one("billing/meters", meter, Meter)
        customer = found.customers.get(subscription.customer)
        discounts = [each for item in items.data for each in item.discounts]
        for discount in (*discounts, *subscription.discounts, customer and customer.discount):
            if isinstance(discount, Discount) and discount.source.coupon:
                discount.source.coupon = await self._with_products(discount.source.coupon)

    async def _with_products(self, coupon: Coupon) -> Coupon:
        if coupon.id not in self._coupons:
            with suppress(Refused):  # A deleted coupon still applies to those who have it.
                whole = await self._one("coupons", coupon.id, Coupon, "applies_to")
                self._coupons[coupon.id] = whole
        products = self._coupons.setdefault(coupon.id, coupon).applies_to
        return coupon.model_copy(update={"applies_to": products})

    async def _next_bill(self, subscription: Subscription) -> Invoice | str:
        """A preview is asked for with a POST, but creates nothing."""
        path, own = "/v1/invoices/create_preview", {"subscription": subscription.id}
        try:
            return await self._stripe.read(path, own, Invoice, key=f"preview-{uuid4()}")
        except (Refused, Misconfigured) as error:
            return str(error)

    async def _leftovers(self, what: str, path: str, filters: dict[str, object]) -> list[str]:
        try:
            found = await self._all(path, Page[Leftover], **filters)
        except (Refused, Misconfigured) as error:
            return [f"any {what}, since they couldn't be read. {error}"]
        in_force = (e for e in found if not e.voided_at and time() < (e.expires_at or 2**63))
        return [f"{each.customer}: the {what} {each.id}" for each in in_force]

    async def _all(self, path: str, shape: type[Page[Shape]], **filters: object) -> list[Shape]:
        return [each async for each in self._stripe.read_all(f"/v1/{path}", filters, shape)]

    async def _one(self, path: str, name: str, shape: type[Shape], *expand: str) -> Shape:
        wanted = {"expand": list(expand)} if expand else {}
        return await self._stripe.read(f"/v1/{path}/{quote(name, safe='')}", wanted, shape)
