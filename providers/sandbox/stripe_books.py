"""Stripe's rules for payments, refunds and disputes, with no HTTP in them."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from providers.sandbox.journal import Customer, Journal, Mandate, new_id
from providers.sandbox.records import Charge, Dispute, Intent, Refund
from providers.sandbox.stripe_methods import DAY, ONLY_CURRENCY, method_named
from providers.sandbox.stripe_params import StripeError, invalid

MAIN_ACCOUNT = "main"
_LARGEST_MINOR = {"INR": 999_999_999}
_USUAL_LARGEST_MINOR = 99_999_999
_SMALLEST_MINOR = {"GBP": 30, "AED": 200, "CZK": 1500, "DKK": 250, "NOK": 300, "SEK": 300}
_USUAL_SMALLEST_MINOR = 50
_METHOD_PREFIXES = ("pm_", "card_", "src_")
_USUAL_DETAILS = {"name": "A Customer", "address": {"line1": "1 Example Street", "country": "GB"}}
_CAN_BE_TRIED = ("requires_payment_method", "requires_confirmation")


class Books:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._due: list[tuple[float, str]] = []
        self._intents_by_customer: defaultdict[str | None, list[str]] = defaultdict(list)
        self._refunds_by_intent: defaultdict[str, list[str]] = defaultdict(list)
        for intent in journal.table(Intent).values():
            self._intents_by_customer[intent.customer].append(intent.id)
        for refund in journal.table(Refund).values():
            self._refunds_by_intent[refund.intent].append(refund.id)
            self._schedule(refund)
        for charge in journal.table(Charge).values():
            self._schedule(charge)

    def customer(self, customer_id: str, *, status: int = 400) -> Customer:
        _must_exist("customer", customer_id, ("cus_",), status)
        usual = None if "nocard" in customer_id else "pm_card_visa"
        known = self._journal.table(Customer).get(customer_id)
        return known or Customer(customer_id, usual, details=_USUAL_DETAILS)

    def mandate(self, mandate_id: str, *, status: int = 400) -> Mandate:
        _must_exist("mandate", mandate_id, ("mandate_",), status)
        return self._journal.table(Mandate).get(mandate_id) or Mandate(mandate_id)

    def intent(self, intent_id: str, account: str | None = None) -> Intent:
        intent = self._journal.table(Intent).get(intent_id)
        if intent is None or account not in (None, intent.stripe_account):
            raise _no_such("payment_intent", intent_id, 404)
        return intent

    def intents(self, customer: str | None) -> list[Intent]:
        table = self._journal.table(Intent)
        if customer is None:
            return list(table.values())
        return [table[found] for found in self._intents_by_customer.get(customer, ())]

    def refunds(self, intent_id: str | None) -> list[Refund]:
        table = self._journal.table(Refund)
        if intent_id is None:
            return list(table.values())
        return [table[found] for found in self._refunds_by_intent.get(intent_id, ())]

    def create(
        self,
        customer: str | None,
        amount_minor: int,
        currency: str,
        metadata: dict[str, str],
        *,
        account: str = MAIN_ACCOUNT,
        description: str | None = None,
        method_types: Sequence[str] = ("card", "link", *ONLY_CURRENCY),
        method: str | None = None,
        key: str | None = None,
    ) -> Intent:
        currency = currency.upper()
        _check_amount(amount_minor, currency)
        if customer is not None:
            self.customer(customer)
        if method is not None:
            must_be_method(method)
        intent = Intent(
            id=new_id("pi"),
            at=self._journal.now(),
            stripe_account=account,
            customer=customer,
            amount_minor=amount_minor,
            currency=currency,
            description=description,
            metadata=metadata,
            method_types=fitting(method_types, currency),
            key=key,
            status="requires_confirmation" if method else "requires_payment_method",
            method=method,
        )
        self._intents_by_customer[customer].append(intent.id)
        return self._journal.put(intent)

    def confirm(
        self,
        intent: Intent,
        method_name: str | None,
        *,
        mandate: str | None = None,
        key: str | None = None,
        forced_decline: str | None = None,
    ) -> Charge:
        method_name = method_name or intent.method
        if intent.status not in _CAN_BE_TRIED:
            raise _wrong_state("confirm", f"it has a status of {intent.status}")
        if method_name is None:
            raise _wrong_state("confirm", "it's missing a payment method")
        _check_method(intent, method_name, self.mandate(mandate) if mandate else None)
        self._check_export(intent)
        method, now = method_named(method_name), self._journal.now()
        charge = Charge(
            id=new_id("ch"),
            at=now,
            intent=intent.id,
            customer=intent.customer,
            amount_minor=intent.amount_minor,
            currency=intent.currency,
            metadata=intent.metadata,
            method=method_name,
            mandate=mandate,
            key=key,
            status="pending",
        )
        if forced_decline or not method.processing_seconds:
            return self._finish(charge, forced_decline or method.decline_code)
        charge = self._journal.put(replace(charge, due=now + method.processing_seconds))
        self._schedule(charge)
        self._journal.put(
            replace(intent, status="processing", method=method_name, latest_charge=charge.id)
        )
        return charge

    def cancel(self, intent: Intent) -> Intent:
        if intent.status not in _CAN_BE_TRIED:
            raise _wrong_state("cancel", f"it has a status of {intent.status}")
        return self._journal.put(replace(intent, status="canceled"))

    def refund(
        self, intent: Intent, amount_minor: int | None, metadata: dict[str, str], key: str | None
    ) -> Refund:
        left_minor = self._refundable_minor(intent)
        if amount_minor is not None and amount_minor > left_minor:
            raise StripeError(
                400,
                None,
                f"Refund amount ({amount_minor}) is greater than unrefunded amount on charge "
                f"({left_minor}).",
            )
        first, later = method_named(intent.method or "").refund_statuses
        now = self._journal.now()
        refund = Refund(
            id=new_id("re"),
            at=now,
            intent=intent.id,
            customer=intent.customer,
            amount_minor=left_minor if amount_minor is None else amount_minor,
            currency=intent.currency,
            metadata=metadata,
            key=key,
            status=first,
            due=None if first == later else now + DAY,
        )
        self._refunds_by_intent[intent.id].append(refund.id)
        self._schedule(refund)
        return self._journal.put(refund)

    def fail_refund(self, refund_id: str) -> Refund:
        refund = self._journal.table(Refund).get(refund_id)
        if refund is None:
            raise _no_such("refund", refund_id, 404)
        return self._journal.put(replace(refund, status="failed", due=None))

    def dispute(
        self,
        intent: Intent,
        reason: str,
        status: str = "needs_response",
        amount_minor: int | None = None,
    ) -> Dispute:
        if intent.status != "succeeded":
            raise _wrong_state("dispute", f"it has a status of {intent.status}")
        now, amount_minor = self._journal.now(), amount_minor or self._unrefunded_minor(intent)
        if method_named(intent.method or "").type in ONLY_CURRENCY:
            status = "lost"  # A direct debit is simply taken back.
        return self._journal.put(
            Dispute(new_id("du"), now, intent.id, amount_minor, intent.currency, reason, status)
        )

    def close_dispute(self, dispute_id: str, status: str) -> Dispute:
        if (dispute := self._journal.table(Dispute).get(dispute_id)) is None:
            raise _no_such("dispute", dispute_id, 404)
        return self._journal.put(replace(dispute, status=status))

    def _check_export(self, intent: Intent) -> None:
        if intent.stripe_account != "IN" or intent.currency == "INR":
            return
        details = self.customer(intent.customer).details if intent.customer else {}
        rule = "As per Indian regulations, export transactions require a"
        if not intent.description:
            raise invalid(None, f"{rule} description.")
        if not (details.get("name") and details.get("address")):
            raise invalid(None, f"{rule} customer name and address.")

    def _unrefunded_minor(self, intent: Intent) -> int:
        live = (refund for refund in self.refunds(intent.id) if refund.status != "failed")
        return intent.amount_minor - sum(refund.amount_minor for refund in live)

    def catch_up(self) -> None:
        """Finish the slow payments and refunds whose time has come."""
        while self._due and self._due[0][0] <= self._journal.now():
            _, due_id = heapq.heappop(self._due)
            if charge := self._journal.table(Charge).get(due_id):
                self._finish(charge, method_named(charge.method).decline_code)
            elif (refund := self._journal.table(Refund)[due_id]).due:
                _, later = method_named(self.intent(refund.intent).method or "").refund_statuses
                self._journal.put(replace(refund, status=later, due=None))

    def _schedule(self, slow: Charge | Refund) -> None:
        if slow.due:
            heapq.heappush(self._due, (slow.due, slow.id))

    def _finish(self, charge: Charge, decline_code: str | None) -> Charge:
        intent = replace(
            self.intent(charge.intent),
            status="requires_payment_method" if decline_code else "succeeded",
            method=None if decline_code else charge.method,
            latest_charge=charge.id,
        )
        self._journal.put(intent)
        if not decline_code and method_named(charge.method).disputed:
            self.dispute(intent, "fraudulent")
        status = "failed" if decline_code else "succeeded"
        return self._journal.put(
            replace(charge, status=status, decline_code=decline_code, due=None)
        )

    def _refundable_minor(self, intent: Intent) -> int:
        if intent.status != "succeeded":
            raise _wrong_state("refund", "it does not have a successful charge")
        disputes = [d for d in self._journal.table(Dispute).values() if d.intent == intent.id]
        if any(not each.status.startswith(("won", "warning_")) for each in disputes):
            raise StripeError(
                400, "charge_disputed", "The charge has been charged back; cannot issue a refund."
            )
        if not (left_minor := self._unrefunded_minor(intent)):
            raise StripeError(
                400, "charge_already_refunded", "The charge has already been refunded."
            )
        return left_minor


def fitting(method_types: Iterable[str], currency: str) -> list[str]:
    return [each for each in method_types if ONLY_CURRENCY.get(each, currency) == currency]


def must_be_method(name: str, status: int = 400) -> None:
    _must_exist("PaymentMethod", name, _METHOD_PREFIXES, status)


def _check_amount(amount_minor: int, currency: str) -> None:
    if len(currency) != 3 or not currency.isalpha():
        raise invalid(None, f"Invalid currency: {currency.lower()}.")
    smallest = _SMALLEST_MINOR.get(currency, _USUAL_SMALLEST_MINOR)
    if amount_minor < smallest:
        raise invalid(
            "amount_too_small", f"Amount must be at least {smallest} minor units of {currency}."
        )
    if amount_minor > (largest := _LARGEST_MINOR.get(currency, _USUAL_LARGEST_MINOR)):
        raise invalid("amount_too_large", f"Amount must be no more than {largest:,} minor units.")


def _check_method(intent: Intent, name: str, mandate: Mandate | None) -> None:
    must_be_method(name)
    if "removed" in name:
        raise invalid(
            None, "This PaymentMethod was detached from a Customer, and may not be used again."
        )
    method = method_named(name)
    if method.type not in intent.method_types:
        raise StripeError(
            400,
            "payment_intent_incompatible_payment_method",
            f"The PaymentMethod provided ({method.type}) is not allowed for this PaymentIntent.",
        )
    if mandate and mandate.method not in (None, name):
        raise invalid(None, "The mandate does not belong to this PaymentMethod.")
    if mandate and not mandate.active and method.needs_mandate:
        code = "india_recurring_payment_mandate_canceled"
        raise StripeError(402, code, "The mandate has been cancelled.", type="card_error")
    if mandate and not mandate.active:
        raise StripeError(
            400, "payment_intent_mandate_invalid", "Only active mandates can be used."
        )
    if method.needs_mandate and not mandate:
        raise invalid(
            None, "You must provide a mandate for off-session payments with Indian cards."
        )


def _must_exist(kind: str, name: str, prefixes: tuple[str, ...], status: int = 400) -> None:
    if not name.startswith(prefixes) or "missing" in name:
        raise _no_such(kind, name, status)


def _no_such(kind: str, name: str, status: int) -> StripeError:
    return StripeError(status, "resource_missing", f"No such {kind}: '{name}'", saved=False)


def _wrong_state(action: str, reason: str) -> StripeError:
    return StripeError(
        400,
        "payment_intent_unexpected_state",
        f"You cannot {action} this PaymentIntent because {reason}.",
    )
