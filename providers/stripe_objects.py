"""The parts of Stripe's objects that we read, and what they mean to us."""

from datetime import UTC, date, datetime
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, StrictInt

from providers.contracts import (
    METHOD_REMOVED,
    Customer,
    Decline,
    Dispute,
    Payment,
    PaymentStatus,
    Refund,
    RefundStatus,
    SavedMethod,
)
from providers.text import printable

Text = Annotated[str, AfterValidator(printable)]

REUSABLE_TYPES: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(("card", "link", "amazon_pay", "klarna", "paypal", "revolut_pay")),
    **dict.fromkeys(("blik", "kakao_pay", "kr_card", "naver_pay", "pix")),
    "acss_debit": ("CAD", "USD"),
    "au_becs_debit": ("AUD",),
    "bacs_debit": ("GBP",),
    "cashapp": ("USD",),
    "nz_bank_account": ("NZD",),
    "payto": ("AUD",),
    "sepa_debit": ("EUR",),
    "twint": ("CHF",),
    "upi": ("INR",),
    "us_bank_account": ("USD",),
}
"""What can be saved and charged with nobody present, and the currencies that each is tied to."""

# The error codes that another day's try can mend. Any other is final, a new one too.
_PASSING_CODES = frozenset(
    {
        None,
        "balance_insufficient",
        "card_decline_rate_limit_exceeded",
        "card_declined",
        "charge_exceeds_source_limit",
        "insufficient_funds",
        "lock_timeout",
        "payment_intent_payment_attempt_expired",
        "payment_intent_payment_attempt_failed",
        "payment_intent_rate_limit_exceeded",
        "payment_method_customer_decline",
        "payment_method_not_available",
        "payment_method_provider_decline",
        "payment_method_provider_timeout",
        "processing_error",
        "rate_limit",
        "refer_to_customer",
        "three_d_secure_authentication_upstream_error",
    }
)
# The decline and advice codes that make even those final. The card networks fine retries.
_HARD_DECLINES = frozenset(
    {
        "account_closed",
        "authentication_failure",
        "authentication_required",
        "bank_account_restricted",
        "bank_account_unusable",
        "bank_ownership_changed",
        "card_not_supported",
        "confirm_card_data",
        "currency_not_supported",
        "debit_not_authorized",
        "do_not_try_again",
        "expired_card",
        "expired_payment_method",
        "fraudulent",
        "highest_risk_level",
        "incorrect_number",
        "invalid_account",
        "invalid_account_number",
        "invalid_number",
        "lost_card",
        "merchant_blacklist",
        "no_account",
        "payment_intent_authentication_failure",
        "payment_method_restricted",
        "pickup_card",
        "restricted_card",
        "revocation_of_all_authorizations",
        "revocation_of_authorization",
        "stolen_card",
        "stop_payment_order",
        "transaction_not_allowed",
        "transaction_not_approved",
    }
)
_NEEDS_THE_CUSTOMER = Decline(
    "authentication_required", "The customer's bank wants them to approve this payment.", False
)
_MANDATE_CODES = (
    "billing_invalid_mandate",
    "india_recurring_payment_mandate_canceled",
    "payment_intent_mandate_invalid",
)
# Stripe's own message is written for a programmer, and this one is mailed to the customer.
_NO_MANDATE = Decline(
    "mandate_invalid",
    "The mandate that allows automatic payments is missing or no longer valid.",
    False,
)
_REMOVED = Decline(METHOD_REMOVED, "The saved payment method has been removed.", False)
_PAYMENT_STATUSES: dict[str, PaymentStatus] = {
    "requires_payment_method": "open",
    "requires_confirmation": "open",
    "processing": "processing",
    "succeeded": "succeeded",
    "canceled": "cancelled",
}
_REFUND_STATUSES: dict[str | None, RefundStatus] = {
    "succeeded": "succeeded",
    "failed": "failed",
    "canceled": "failed",
}


class StripeObject(BaseModel):
    id: Text


class Failure(BaseModel):
    type: Text | None = None
    code: Text | None = None
    decline_code: Text | None = None
    advice_code: Text | None = None
    message: Text | None = None
    charge: Text | None = None

    @property
    def customers_doing(self) -> Decline | None:
        """What Stripe blames on our request, often with no code, and only the customer can mend."""
        message = self.message or ""
        is_coded = self.code in _MANDATE_CODES or self.decline_code in _MANDATE_CODES
        if is_coded or "must provide a mandate" in message:
            return _NO_MANDATE
        return _REMOVED if "detached from a Customer" in message else None

    def decline(self) -> Decline:
        return self.customers_doing or Decline(
            code=self.decline_code or self.code or "declined",
            message=self.message or "The payment was declined.",
            retryable=self.code in _PASSING_CODES
            and _HARD_DECLINES.isdisjoint((self.decline_code, self.advice_code)),
        )


class StripeIntent(StripeObject):
    status: Text
    amount: StrictInt
    currency: Text
    created: StrictInt
    metadata: dict[Text, Text] | None = None
    customer: Text | None = None
    latest_charge: Text | None = None
    last_payment_error: Failure | None = None

    def payment(self, *, replayed: bool = False) -> Payment:
        failure, decline = self.last_payment_error, None
        if self.status == "requires_action":
            decline = _NEEDS_THE_CUSTOMER
        elif self.status == "requires_payment_method" and failure:
            decline = failure.decline()
        return Payment(
            id=self.id,
            status="declined" if decline else _PAYMENT_STATUSES.get(self.status, "unrecognised"),
            amount_minor=self.amount,
            currency=self.currency.upper(),
            created_at=datetime.fromtimestamp(self.created, UTC),
            metadata=self.metadata or {},
            last_try=self.latest_charge or (failure.charge if failure else None),
            decline=decline,
            customer=self.customer,
            replayed=replayed,
        )


class StripeFailure(Failure):
    """The body of an error reply."""

    payment_intent: StripeIntent | None = None


class StripeRefund(StripeObject):
    amount: StrictInt
    status: Text | None = None
    payment_intent: Text | None = None
    metadata: dict[Text, Text] | None = None
    failure_reason: Text | None = None

    def refund(self, *, replayed: bool = False) -> Refund:
        # A status that we don't know may yet pay out, so it must not free the money.
        status = _REFUND_STATUSES.get(self.status, "pending")
        return Refund(
            id=self.id,
            payment_id=self.payment_intent or "",
            status=status,
            amount_minor=self.amount,
            metadata=self.metadata or {},
            failure=(self.failure_reason or self.status or "") if status == "failed" else "",
            replayed=replayed,
        )


class Money(BaseModel):
    amount: StrictInt
    currency: Text


class StripeDispute(StripeObject):
    amount: StrictInt
    currency: Text | None = None
    reason: Text
    status: Text
    payment_intent: Text | None = None
    balance_transactions: list[Money] = []

    def dispute(self) -> Dispute:
        amount_minor, status = self.amount, self.status
        if status == "prevented":  # Some are prevented by repaying the cardholder.
            taken_minor = -sum(each.amount for each in self.balance_transactions)
            status = "lost" if taken_minor > 0 else "won"
            # They are in the currency that the account settles in, which may be another.
            if taken_minor > 0 and self.balance_transactions[0].currency == self.currency:
                amount_minor = taken_minor
        return Dispute(self.id, self.payment_intent or "", amount_minor, self.reason, status)


class InvoiceSettings(BaseModel):
    default_payment_method: Text | None = None


class Address(BaseModel):
    line1: Text | None = None
    line2: Text | None = None
    city: Text | None = None
    state: Text | None = None
    postal_code: Text | None = None
    country: Text | None = None


class TaxId(BaseModel):
    type: Text
    value: Text


class TaxIds(BaseModel):
    data: list[TaxId]


class StripeCustomer(StripeObject):
    deleted: bool = False
    invoice_settings: InvoiceSettings | None = None
    default_source: Text | None = None
    name: Text | None = None
    business_name: Text | None = None
    email: Text | None = None
    address: Address | None = None
    tax_ids: TaxIds | None = None
    tax_exempt: Text | None = None
    balance: StrictInt | None = None
    invoice_credit_balance: dict[Text, StrictInt] | None = None
    discount: object = None
    metadata: dict[Text, Text] | None = None

    @property
    def default_method(self) -> str | None:
        settings = self.invoice_settings
        return (settings.default_payment_method if settings else None) or self.default_source

    def customer(self) -> Customer:
        at = self.address or Address()
        parts = (at.line1, at.line2, at.city, at.state, at.postal_code) if at.line1 else ()
        return Customer(
            id=self.id,
            name=self.business_name or self.name or "",
            email=self.email or "",
            address=", ".join(filter(None, parts)),
            country=at.country or "",
            state=at.state or "",
            tax_id="",
            metadata=self.metadata or {},
            tax_ids=tuple((e.type, e.value) for e in (self.tax_ids.data if self.tax_ids else ())),
            tax_exempt=self.tax_exempt or "none",
            has_balance=any([self.balance, *(self.invoice_credit_balance or {}).values()]),
            has_discount=bool(self.discount),
        )


class Card(BaseModel):
    country: Text | None = None
    exp_month: StrictInt
    exp_year: StrictInt


class StripeMethod(StripeObject):
    type: Text
    card: Card | None = None

    def saved(self) -> SavedMethod:
        currencies = REUSABLE_TYPES.get(self.type, ())
        if not (card := self.card):
            return SavedMethod(self.type, currencies)
        expires = date(card.exp_year + card.exp_month // 12, card.exp_month % 12 + 1, 1)
        return SavedMethod(self.type, currencies, expires, needs_mandate=card.country == "IN")


class StripeMandate(StripeObject):
    status: Text
    payment_method: Text | None = None

    def is_for(self, method: str) -> bool:
        return self.payment_method in (None, method)


Item = TypeVar("Item", bound=StripeObject)


class Page(BaseModel, Generic[Item]):
    data: list[Item]
    has_more: bool
