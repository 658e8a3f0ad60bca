"""Payments through Stripe's PaymentIntents."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import quote
from uuid import uuid4

from providers.contracts import (
    SEVERAL_METHODS,
    UNUSABLE_METHOD,
    BalanceTransaction,
    Customer,
    Dispute,
    NoAnswer,
    Payment,
    ProviderError,
    Refund,
    Refused,
    SavedMethod,
    Throttle,
    Unavailable,
)
from providers.stripe_balance import StripeBalance, StripeTransaction
from providers.stripe_connection import Forbidden, StripeConnection, StripeRefused
from providers.stripe_objects import (
    REUSABLE_TYPES,
    Item,
    Page,
    StripeCustomer,
    StripeDispute,
    StripeIntent,
    StripeMandate,
    StripeMethod,
    StripeObject,
    StripeRefund,
)
from providers.text import quoted

_INTENTS = "/v1/payment_intents"
_REFUNDS = "/v1/refunds"
_CUSTOMERS = "/v1/customers"
_WRONG_STATE = "payment_intent_unexpected_state"
# Stripe counts these in other units than ISO 4217 does, so the amount would be out by 100 times.
_MISCOUNTED_CURRENCIES = ("ISK", "MGA", "UGX")
# Stripe leaves out the types that don't fit a payment's currency or amount.
_ANY_SAVED_METHOD = {"allowed_payment_method_types": list(REUSABLE_TYPES)}
_WITH_SOURCES = {"expand": ["data.source"]}
# Each permission, with a request that needs it. The writes are aimed at nothing.
_PROBES: dict[str, tuple[str, str, dict[str, object]]] = {
    "write PaymentIntents": ("cancel", f"{_INTENTS}/pi_missing/cancel", {}),
    "write refunds": ("refund", _REFUNDS, {"payment_intent": "pi_missing"}),
    "read customers": ("list_customers", _CUSTOMERS, {"limit": 1}),
    "read payment methods": ("list_methods", f"{_CUSTOMERS}/cus_missing/payment_methods", {}),
    "read disputes": ("list_disputes", "/v1/disputes", {"limit": 1}),
}


class StripePayments:
    key_lifetime = timedelta(hours=23)
    """Stripe may forget a key after 24 hours. The spare hour is for clocks and slow requests."""
    largest_minor: Mapping[str, int] = {"INR": 999_999_999}

    def __init__(
        self,
        api_key: str,
        *,
        base_url: str | None,
        timeout_seconds: float,
        throttle: Throttle | None = None,
        key_name: str = "STRIPE_API_KEY",
    ) -> None:
        api_key = api_key.strip()
        self._stripe = StripeConnection(api_key, key_name, base_url, timeout_seconds, throttle)
        self.live = api_key.startswith(("sk_", "rk_")) and "_test_" not in api_key[:12]
        self._is_restricted = not api_key.startswith("sk_")

    async def check(self) -> None:
        # A restricted key may be unable to read the account or its balance, but must read this.
        await self._stripe.send("list", _INTENTS, {"limit": 1}, Page[StripeIntent])

    async def default_method(self, customer: str) -> str | None:
        if chosen := (await self._customer(customer)).default_method:
            return chosen
        # Checkout saves a method without making it the customer's default.
        path = f"{_CUSTOMERS}/{quote(customer, safe='')}/payment_methods"
        saved = [m async for m in self._every("list_methods", path, Page[StripeMethod], None, {})]
        usable = [method.id for method in saved if method.type in REUSABLE_TYPES]
        if saved and not usable:
            raise Refused(
                f"The customer's saved payment method is a {quoted(saved[0].type)}, which "
                "Settlement can't charge with nobody present. Have them save another, or import "
                "the account with collection as invoice.",
                UNUSABLE_METHOD,
            )
        if len(usable) > 1:
            raise Refused(
                "The customer has several payment methods at Stripe, and no default. Choose one "
                "in Stripe's dashboard, or import the account with its payment_method.",
                SEVERAL_METHODS,
            )
        return usable[0] if usable else None

    async def create(
        self,
        key: str,
        *,
        customer: str,
        amount_minor: int,
        currency: str,
        description: str,
        metadata: Mapping[str, str],
    ) -> Payment:
        currency = currency.upper()
        if currency in _MISCOUNTED_CURRENCIES:
            raise Refused(
                f"Stripe counts {currency} in its own units. Bill in another currency.",
                "currency_not_supported",
            )
        params = {
            "customer": customer,
            "amount": amount_minor,
            "currency": currency.lower(),
            "description": description or None,
            "metadata": dict(metadata),
            **_ANY_SAVED_METHOD,
        }
        intent, replayed = await self._stripe.send(
            "create", _INTENTS, params, StripeIntent, key=key
        )
        if (intent.amount, intent.currency.upper()) != (amount_minor, currency):
            raise self._stripe.unreadable()
        return intent.payment(replayed=replayed)

    async def confirm(
        self, key: str, payment_id: str, *, method: str, mandate: str | None
    ) -> Payment:
        params = {
            "payment_method": method,
            "mandate": mandate
            if mandate and (await self._mandate(mandate)).is_for(method)
            else None,
            "off_session": "true",
            **_ANY_SAVED_METHOD,  # Again, for an intent that was made when fewer were allowed.
        }
        try:
            return await self._on_intent("confirm", payment_id, params, key)
        except StripeRefused as refusal:
            if refusal.code == _WRONG_STATE:
                payment = await self._as_it_stands(payment_id)
                if payment.status not in ("open", "declined"):
                    return payment
            elif why := refusal.failure.customers_doing:
                payment = await self._as_it_stands(payment_id)
                if payment.status in ("open", "declined"):
                    return replace(payment, status="declined", decline=why)
                return payment
            elif refusal.failure.type == "card_error":
                return await self._declined(payment_id, refusal)
            raise

    async def cancel(self, key: str, payment_id: str) -> Payment:
        try:
            return await self._on_intent("cancel", payment_id, {}, key)
        except StripeRefused as refusal:
            if refusal.code == "resource_missing":
                raise
            return await self._as_it_stands(payment_id)

    async def fetch(self, payment_id: str) -> Payment:
        return await self._on_intent("fetch", payment_id, {}, None)

    async def refund(
        self, key: str, payment_id: str, *, amount_minor: int, metadata: Mapping[str, str]
    ) -> Refund:
        params = {"payment_intent": payment_id, "amount": amount_minor, "metadata": dict(metadata)}
        made, replayed = await self._stripe.send("refund", _REFUNDS, params, StripeRefund, key=key)
        if (made.payment_intent, made.amount) != (payment_id, amount_minor):
            raise self._stripe.unreadable()
        return made.refund(replayed=replayed)

    async def payments(
        self, *, since: datetime, customer: str | None = None
    ) -> AsyncIterator[Payment]:
        filters = {"customer": customer}
        async for intent in self._every("list", _INTENTS, Page[StripeIntent], since, filters):
            yield intent.payment()

    async def refunds(
        self, *, payment_id: str | None = None, since: datetime | None = None
    ) -> AsyncIterator[Refund]:
        filters = {"payment_intent": payment_id}
        async for made in self._every("list_refunds", _REFUNDS, Page[StripeRefund], since, filters):
            # The older Charges API makes refunds and disputes that belong to no intent.
            if made.payment_intent:
                yield made.refund()

    async def disputes(self, *, since: datetime) -> AsyncIterator[Dispute]:
        shape = Page[StripeDispute]
        async for raised in self._every("list_disputes", "/v1/disputes", shape, since, {}):
            if raised.payment_intent:
                yield raised.dispute()

    async def balance(self) -> Mapping[str, int]:
        found, _ = await self._stripe.send("balance", "/v1/balance", {}, StripeBalance)
        return found.by_currency()

    async def balance_transactions(
        self, *, since: datetime | None
    ) -> AsyncIterator[BalanceTransaction]:
        path, shape = "/v1/balance_transactions", Page[StripeTransaction]
        async for each in self._every("list_balance", path, shape, since, _WITH_SOURCES):
            if each.balance_type == "payments":  # Issuing and reserves are balances of their own.
                yield each.transaction()

    async def close(self) -> None:
        await self._stripe.close()

    async def missing_permissions(self) -> list[str]:
        missing = []
        for permission, (endpoint, path, params) in _PROBES.items() if self._is_restricted else ():
            key = f"probe-{uuid4()}" if permission.startswith("write") else None
            try:
                await self._stripe.send(endpoint, path, params, Page[StripeObject], key=key)
            except Forbidden:
                missing.append(permission)
            except Refused:
                pass  # It was let in, and found that there is no such thing.
        return missing

    async def customers(self) -> AsyncIterator[Customer]:
        shape, wanted = (
            Page[StripeCustomer],
            {"expand": ["data.tax_ids", "data.invoice_credit_balance"]},
        )
        async for found in self._every("list_customers", _CUSTOMERS, shape, None, wanted):
            yield found.customer()

    async def customer(self, customer_id: str) -> Customer:
        return (await self._customer(customer_id)).customer()

    async def saved_method(self, customer: str, method: str) -> SavedMethod:
        path = f"{_CUSTOMERS}/{quote(customer, safe='')}/payment_methods/{quote(method, safe='')}"
        found, _ = await self._stripe.send("method", path, {}, StripeMethod)
        return found.saved()

    async def mandate_covers(self, mandate: str, method: str) -> bool:
        found = await self._mandate(mandate)
        return found.is_for(method) and found.status != "inactive"

    async def read(
        self, path: str, params: Mapping[str, object], shape: type[Item], *, key: str | None = None
    ) -> Item:
        """Any other object, for an extra. A `key` makes it a POST, as an invoice's preview is."""
        return (await self._stripe.send("read", path, params, shape, key=key))[0]

    def read_all(
        self, path: str, filters: Mapping[str, object], shape: type[Page[Item]]
    ) -> AsyncIterator[Item]:
        return self._every("read", path, shape, None, filters)

    async def _customer(self, customer: str) -> StripeCustomer:
        path = f"{_CUSTOMERS}/{quote(customer, safe='')}"
        found, _ = await self._stripe.send("customer", path, {}, StripeCustomer)
        if found.deleted:
            raise Refused(
                f"Customer {quoted(customer)} was deleted in Stripe. Import the account again "
                "with its current stripe_customer.",
                "resource_missing",
            )
        return found

    async def _mandate(self, mandate: str) -> StripeMandate:
        path = f"/v1/mandates/{quote(mandate, safe='')}"
        try:
            return (await self._stripe.send("mandate", path, {}, StripeMandate))[0]
        except NoAnswer as error:  # This comes before a confirm, which is in no doubt.
            raise Unavailable(str(error)) from None

    async def _on_intent(
        self, action: str, payment_id: str, params: Mapping[str, object], key: str | None
    ) -> Payment:
        path = f"{_INTENTS}/{quote(payment_id, safe='')}" + ("" if key is None else f"/{action}")
        intent, replayed = await self._stripe.send(action, path, params, StripeIntent, key=key)
        if intent.id != payment_id:
            raise self._stripe.unreadable()
        return intent.payment(replayed=replayed)

    async def _declined(self, payment_id: str, refusal: StripeRefused) -> Payment:
        intent = refusal.failure.payment_intent
        if intent and intent.id == payment_id:
            intent.last_payment_error = intent.last_payment_error or refusal.failure
            return intent.payment(replayed=refusal.replayed)
        payment = await self._as_it_stands(payment_id)
        if payment.status == "open":
            raise refusal
        return payment

    async def _as_it_stands(self, payment_id: str) -> Payment:
        """After a write: a failure to look must not pass for a failure of that write."""
        try:
            return await self.fetch(payment_id)
        except ProviderError as error:
            raise NoAnswer(f"Could not read payment {quoted(payment_id)}. {error}") from None

    async def _every(
        self,
        endpoint: str,
        path: str,
        shape: type[Page[Item]],
        since: datetime | None,
        filters: Mapping[str, object],
    ) -> AsyncIterator[Item]:
        params: dict[str, object] = {**filters, "limit": 100}
        if since:
            params["created"] = {"gte": max(0, int(since.timestamp()))}
        while True:
            page, _ = await self._stripe.send(endpoint, path, params, shape)
            for item in page.data:
                yield item
            if not page.has_more:
                return
            if not page.data or page.data[-1].id == params.get("starting_after"):
                raise self._stripe.unreadable()
            params["starting_after"] = page.data[-1].id
